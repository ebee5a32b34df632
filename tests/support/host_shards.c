#include "tests/support/host_shards.h"

#include "base/convert.h"
#include "base/memory.h"
#include "kernels/formulas.h"

#include <string.h>

static void narrow_to_bf16(Device *device, void *operand, const float *wide, int64_t count) {
    (void)device;
    dtype_narrow(operand, DTYPE_BF16, wide, (size_t)count);
}

Shards host_shards_create(const ParamTable *table, Mesh mesh, int32_t member, Dtype dtype) {
    Error error;
    Device *device = device_open((DeviceRequest){DEVICE_CPU, .threads = 1, .exact = true}, &error);
    REQUIRE(device && dtype != DTYPE_F16);
    DeviceOps *ops = CLONE(DeviceOps, device->ops, 1);
    if (dtype == DTYPE_BF16)
        ops->narrow = narrow_to_bf16;
    device->ops = ops;
    device->operand = dtype;
    Shards shards = shards_create(device, table, mesh, member, dtype);
    // Each tensor lies apart, so that a sanitizer sees a write past its box.
    for (int32_t i = 0; i < table->count; i++) {
        size_t bytes = (size_t)box_size(shards_box(&shards, i)) * dtype_size(dtype);
        shards.data[i] = memset(NEW(char, bytes), 0xff, bytes);
    }
    return shards;
}

void host_shards_free(Shards *shards) {
    for (int32_t i = 0; i < shards->table->count; i++)
        free(shards->data[i]);
    const DeviceOps *ops = shards->device->ops;
    ops->close(shards->device);
    free((void *)ops);
    shards_free(shards);
}

static float value_at(Region region, uint64_t key, int64_t at) {
    return initial_weight(key,
                          (uint64_t)(region.first + at / region.cols * region.stride + at % region.cols));
}

void host_shards_fill(Shards *shards, uint64_t key) {
    REQUIRE(shards->dtype == DTYPE_F32);
    for (int32_t i = 0; i < shards->table->count; i++) {
        Region region = box_region(shards_box(shards, i), &shards->table->params[i]);
        for (int64_t at = 0; at < region.rows * region.cols; at++)
            ((float *)shards->data[i])[at] = value_at(region, key, at);
    }
}

bool host_shards_hold(const Shards *shards, uint64_t key, Dtype stored) {
    size_t width = dtype_size(shards->dtype);
    for (int32_t i = 0; i < shards->table->count; i++) {
        Region region = box_region(shards_box(shards, i), &shards->table->params[i]);
        for (int64_t at = 0; at < region.rows * region.cols; at++) {
            float value = value_at(region, key, at);
            char bytes[sizeof value];
            dtype_narrow(bytes, stored, &value, 1);
            dtype_widen(&value, bytes, stored, 1);
            dtype_narrow(bytes, shards->dtype, &value, 1);
            if (memcmp(bytes, (const char *)shards->data[i] + (size_t)at * width, width) != 0)
                return false;
        }
    }
    return true;
}
