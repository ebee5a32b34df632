// Strided copies.
#include "base/convert.h"
#include "tests/kernels/cases.h"

// Returns a copy between the middles of two new tensors, and in `wanted` what all of the target must
// then hold. `skew` elements before each row put it off any alignment.
static BoxCopy make_copy(Device *device, int64_t rows, int64_t cols, int64_t skew, int form, char **wanted) {
    Dtype from = form == 0 ? device->operand : DTYPE_F32, to = form == 1 ? DTYPE_F32 : device->operand;
    size_t from_width = dtype_size(from), to_width = dtype_size(to);
    int64_t from_stride = cols + skew, to_stride = cols + 2 * skew;
    size_t from_count = (size_t)(rows * from_stride + 1),
           to_bytes = (size_t)(rows * to_stride + 1) * to_width;
    float *values = random_floats(from_count, 1);
    char *source = HOST(char, from_width *from_count);
    dtype_narrow(source, from, values, from_count);
    *wanted = memset(HOST(char, to_bytes), 0xff, to_bytes);
    for (int64_t row = 0; row < rows; row++)
        dtype_narrow(*wanted + (row * to_stride + skew) * to_width, to, values + row * from_stride + skew,
                     (size_t)cols);
    return (BoxCopy){(char *)test_poisoned(device, to_bytes) + skew * to_width,
                     (char *)test_upload(device, source, from_count * from_width) + skew * from_width,
                     rows,
                     cols,
                     to_stride,
                     from_stride,
                     to,
                     from};
}

void copy_boxes_writes_its_boxes_alone(Device *device) {
    const int64_t shapes[][2] = {{0, 8}, {3, 0}, {1, 1}, {77, 1}, {5, 13}, {64, 64}, {300, 520}, {1, 70001}};
    const int64_t skews[] = {0, 1, 8};
    enum { FORMS = 3, COPIES = LENGTH(shapes) * LENGTH(skews) * FORMS };
    BoxCopy copies[COPIES];
    char *wanted[COPIES];
    for (size_t i = 0; i < COPIES; i++) {
        const int64_t *shape = shapes[i / FORMS / LENGTH(skews)];
        copies[i] = make_copy(device, shape[0], shape[1], skews[i / FORMS % LENGTH(skews)], (int)(i % FORMS),
                              &wanted[i]);
    }
    device->ops->copy_boxes(device, copies, 0);
    device->ops->copy_boxes(device, copies, COPIES);
    for (size_t i = 0; i < COPIES; i++) {
        BoxCopy copy = copies[i];
        size_t width = dtype_size(copy.to_dtype), bytes = (size_t)(copy.rows * copy.to_stride + 1) * width;
        const char *target = (char *)copy.to - (copy.from_stride - copy.cols) * width;
        EXPECT(memcmp(test_download(device, target, bytes), wanted[i], bytes) == 0, "copy %zu differs", i);
    }
}
