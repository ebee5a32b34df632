#include "kernels/cpu/norm.h"

#include <string.h>

// Up to LANES elements of the tree of `count` parts.
static Vec subtree_at(const void *const *parts, int32_t count, int64_t at, int64_t left) {
    Vec stack[TREE_DEPTH + 1] = {0};
    for (int32_t part = 0, top = 0; part < count; part++, top++) {
        stack[top] = vec_load_up_to((const float *)parts[part] + at, left);
        for (int32_t pops = tree_pops(count, part); pops > 0; pops--, top--)
            stack[top - 1] += stack[top];
    }
    return stack[0];
}

// Elements [first, first + size) of a sum.
static void read_sum(float *out, const TreeSum *sum, int64_t first, int64_t size) {
    for (int64_t i = 0; i < size; i += LANES) {
        Vec value = subtree_at(sum->parts, sum->count, first + i, size - i);
        if (sum->addend)
            value += vec_load_up_to(sum->addend + first + i, size - i);
        vec_store_up_to(out + i, value, size - i);
    }
}

void KERNEL(add_tree)(Device *device, void *out, const TreeSum *sum, int64_t size) {
    (void)device;
    read_sum(out, sum, 0, size);
}

void KERNEL(norm)(Device *device, void *out, const Norm *norm) {
    int64_t width = norm->width;
    PARALLEL_FOR(device, 3 * width * norm->rows)
    for (int64_t at = 0; at < norm->rows * width; at += width) {
        if (norm->input.count > 0)
            read_sum(norm->x + at, &norm->input, at, width);
        normalize((float *)out + at, norm->x + at, norm->gain, width, norm->epsilon);
    }
}

// `d_row` is memory to work in.
static void rows_backward(const NormGradients *gradients, const Norm *norm, int64_t first, int64_t end,
                          float *d_gain, float *d_row) {
    int64_t width = norm->width;
    memset(d_gain, 0, (size_t)width * sizeof *d_gain);
    for (int64_t at = first * width; at < end * width; at += width) {
        read_sum(d_row, &gradients->d_out, at, width);
        normalize_backward(d_row, d_gain, d_row, norm->x + at, norm->gain, width, norm->epsilon);
        for (int64_t i = 0; i < width; i++)
            ((float *)gradients->d_x_operand)[at + i] = gradients->d_x[at + i] += d_row[i];
    }
}

// Threads share a band in pieces of BAND_ROWS.
void KERNEL(norm_backward)(Device *device, const NormGradients *gradients, const Norm *norm) {
    int64_t width = norm->width, pieces = CEIL_DIV(gradients->band_rows, BAND_ROWS);
    size_t row_bytes = (size_t)width * sizeof(float);
    Scratch scratch = cpu_scratch(device, (size_t)(gradients->bands * pieces) * row_bytes, row_bytes);
    float *d_gains = scratch.shared; // [bands, pieces, width]
    PARALLEL_FOR(device, 4 * width * norm->rows)
    for (int64_t i = 0; i < gradients->bands * pieces; i++) {
        int64_t start = i / pieces * gradients->band_rows, first = start + i % pieces * BAND_ROWS;
        int64_t end = SMALLER(SMALLER(first + BAND_ROWS, start + gradients->band_rows), norm->rows);
        rows_backward(gradients, norm, first, end, d_gains + i * width, scratch_slice(scratch));
    }
    for (int64_t band = 0; band < gradients->bands; band++)
        add_bands(gradients->d_gains + band * width, d_gains + band * pieces * width, pieces, width, width);
}
