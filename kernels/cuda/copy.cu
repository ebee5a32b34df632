// Many strided copies in one launch. Their descriptions travel as the kernel's arguments.
#include "kernels/cuda/common.cuh"

constexpr int THREADS = 256, PER_THREAD = 4, PIECES = 48;

enum Move : int32_t {
    MOVE_16,
    MOVE_4,
    MOVE_2,
    MOVE_1,
    NARROW_4,
    NARROW_1
}; // bytes, or elements that are narrowed

// All in units of its move.
struct Piece {
    void *to;
    const void *from;
    int64_t count, cols, to_stride, from_stride;
    Move move;
    int32_t end_block; // of the launch
};

struct Pieces {
    Piece at[PIECES];
};

template <typename To, typename From, typename Convert>
static __device__ void move_block(const Piece &piece, int64_t block, Convert convert) {
    int64_t first = block * THREADS * PER_THREAD, first_row = first / piece.cols,
            first_col = first % piece.cols;
    // A block passes a row's end by little, so 32 bits are enough to find its other rows.
    uint32_t cols = uint32_t(min(piece.cols, int64_t(1) << 30));
    From values[PER_THREAD];
    int64_t to[PER_THREAD];
#pragma unroll
    for (int i = 0; i < PER_THREAD; i++) {
        int offset = i * THREADS + threadIdx.x;
        int64_t col = first_col + offset, row = first_row;
        if (col >= piece.cols) {
            uint32_t past = uint32_t(col - piece.cols);
            row += 1 + past / cols;
            col = past % cols;
        }
        to[i] = first + offset < piece.count ? row * piece.to_stride + col : -1;
        if (to[i] >= 0)
            values[i] = ((const From *)piece.from)[row * piece.from_stride + col];
    }
#pragma unroll
    for (int i = 0; i < PER_THREAD; i++)
        if (to[i] >= 0)
            ((To *)piece.to)[to[i]] = convert(values[i]);
}

static __global__ void copy_kernel(const __grid_constant__ Pieces pieces) {
    int index = 0;
    while (int(blockIdx.x) >= pieces.at[index].end_block)
        index++;
    const Piece &piece = pieces.at[index];
    int64_t block = blockIdx.x - (index > 0 ? pieces.at[index - 1].end_block : 0);
    auto same = [](auto value) { return value; };
    await_earlier_kernels();
    switch (piece.move) {
    case MOVE_16:
        return move_block<uint4, uint4>(piece, block, same);
    case MOVE_4:
        return move_block<uint32_t, uint32_t>(piece, block, same);
    case MOVE_2:
        return move_block<uint16_t, uint16_t>(piece, block, same);
    case MOVE_1:
        return move_block<uint8_t, uint8_t>(piece, block, same);
    case NARROW_4:
        return move_block<Packet<bf16, 4>, float4>(piece, block, [](float4 v) {
            return Packet<bf16, 4>{{rounded_pair(v.x, v.y), rounded_pair(v.z, v.w)}};
        });
    case NARROW_1:
        return move_block<bf16, float>(piece, block, [](float value) { return bf16(value); });
    }
}

static bool moves_in_runs(const BoxCopy &copy, int64_t run) {
    return copy.cols % run == 0 && copy.to_stride % run == 0 && copy.from_stride % run == 0 &&
           uintptr_t(copy.to) % (run * dtype_size(copy.to_dtype)) == 0 &&
           uintptr_t(copy.from) % (run * dtype_size(copy.from_dtype)) == 0;
}

static Piece piece_of(BoxCopy copy) {
    if (copy.rows == 1 || (copy.cols == copy.to_stride && copy.cols == copy.from_stride)) {
        copy.to_stride = copy.from_stride = copy.cols *= copy.rows;
        copy.rows = 1;
    }
    bool narrows = copy.to_dtype != copy.from_dtype;
    int64_t size = dtype_size(copy.from_dtype), run = moves_in_runs(copy, 16 / size) ? 16 / size : 1;
    Move single = size == 4 ? MOVE_4 : size == 2 ? MOVE_2 : MOVE_1;
    Move move = narrows ? (run > 1 ? NARROW_4 : NARROW_1) : run > 1 ? MOVE_16 : single;
    return {copy.to,
            copy.from,
            copy.rows * copy.cols / run,
            copy.cols / run,
            copy.to_stride / run,
            copy.from_stride / run,
            move};
}

void cuda_copy_boxes(Device *device, const BoxCopy *copies, int32_t count) {
    for (int32_t first = 0; first < count; first += PIECES) {
        Pieces pieces = {};
        int32_t blocks = 0;
        for (int32_t i = 0; i < SMALLER(count - first, PIECES); i++) {
            pieces.at[i] = piece_of(copies[first + i]);
            pieces.at[i].end_block = blocks += int32_t(CEIL_DIV(pieces.at[i].count, THREADS * PER_THREAD));
        }
        launch(device, copy_kernel, {unsigned(blocks), THREADS}, pieces);
    }
}

static __global__ void bitwise_and_kernel(uint32_t *out, const uint32_t *parts, int32_t count, int64_t size) {
    await_earlier_kernels();
    int64_t i = thread_index();
    if (i >= size)
        return;
    uint32_t bits = out[i];
    for (int64_t part = 0; part < count; part++)
        bits &= parts[part * size + i];
    out[i] = bits;
}

void cuda_bitwise_and(Device *device, uint32_t *out, const uint32_t *parts, int32_t count, int64_t size) {
    launch(device, bitwise_and_kernel, grid_for(size), out, parts, count, size);
}
