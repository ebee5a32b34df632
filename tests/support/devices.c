#include "tests/support/devices.h"

#include "base/convert.h"
#include "base/memory.h"

#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct {
    Device *device; // NULL for host memory
    void *memory;
} Owned;

static VECTOR(Owned) owned;
static int open_devices;

static DeviceRequest requested_device(void) {
    const char *name = getenv("BATON_TEST_DEVICE");
    bool cuda = name && strcmp(name, "cuda") == 0;
    if (name && !cuda && strcmp(name, "cpu") != 0)
        fatal("BATON_TEST_DEVICE is \"%s\", not cpu or cuda", name);
    return (DeviceRequest){.kind = cuda ? DEVICE_CUDA : DEVICE_CPU, .exact = true};
}

bool test_device_available(void) {
    DeviceRequest request = requested_device();
    if (request.kind == DEVICE_CPU)
        return true;
    pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0) {
        Error error;
        bool opened = device_open(request, &error) != NULL;
        if (!opened)
            fprintf(stderr, "%s\n", error.message);
        _exit(opened ? EXIT_DONE : EXIT_FAILED);
    }
    int status = 0;
    REQUIRE(waitpid(child, &status, 0) == child);
    REQUIRE(WIFEXITED(status)); // a crash is no reason to skip
    return WEXITSTATUS(status) == EXIT_DONE;
}

Device *test_device_open(void) {
    Error error;
    Device *device = device_open(requested_device(), &error);
    if (!device)
        fatal("%s", error.message);
    open_devices++;
    return device;
}

void test_device_close(Device *device) {
    device->ops->wait(device);
    bool last = --open_devices <= 0;
    size_t kept = 0;
    for (size_t i = 0; i < owned.count; i++) {
        Owned item = owned.items[i];
        if (item.device == device)
            device->ops->release(device, item.memory);
        else if (!item.device && last)
            free(item.memory);
        else
            owned.items[kept++] = item;
    }
    owned.count = kept;
    device->ops->close(device);
}

static void *allocate(Device *device, size_t bytes) {
    void *memory = device->ops->allocate(device, bytes ? bytes : 1);
    REQUIRE(memory);
    PUSH(&owned, (Owned){device, memory});
    return memory;
}

void *test_host_zeroed(size_t count, size_t size) {
    void *memory = memory_zeroed(count, size);
    PUSH(&owned, (Owned){NULL, memory});
    return memory;
}

void *test_upload(Device *device, const void *host, size_t bytes) {
    void *memory = allocate(device, bytes);
    device->ops->upload(device, memory, host, bytes);
    return memory;
}

float *test_upload_floats(Device *device, const float *host, size_t count) {
    return test_upload(device, host, count * sizeof(float));
}

void *test_upload_operand(Device *device, const float *host, size_t count) {
    void *narrow = memory_zeroed(count, dtype_size(device->operand));
    dtype_narrow(narrow, device->operand, host, count);
    void *memory = test_upload(device, narrow, count * dtype_size(device->operand));
    free(narrow);
    return memory;
}

void *test_poisoned(Device *device, size_t bytes) {
    void *memory = allocate(device, bytes);
    device->ops->fill(device, memory, 0xff, bytes);
    return memory;
}

float *test_poisoned_floats(Device *device, size_t count) {
    return test_poisoned(device, count * sizeof(float));
}

void *test_poisoned_operand(Device *device, size_t count) {
    return test_poisoned(device, count * dtype_size(device->operand));
}

void *test_download(Device *device, const void *from, size_t bytes) {
    void *host = test_host_zeroed(bytes, 1);
    device->ops->download(device, host, from, bytes);
    return host;
}

float *test_download_floats(Device *device, const float *from, size_t count) {
    return test_download(device, from, count * sizeof(float));
}

float *test_download_operand(Device *device, const void *from, size_t count) {
    void *narrow = memory_zeroed(count, dtype_size(device->operand));
    device->ops->download(device, narrow, from, count * dtype_size(device->operand));
    float *host = test_host_zeroed(count, sizeof(float));
    dtype_widen(host, narrow, device->operand, count);
    free(narrow);
    return host;
}

void test_round_to_operand(const Device *device, float *values, size_t count) {
    void *narrow = memory_zeroed(count, dtype_size(device->operand));
    dtype_narrow(narrow, device->operand, values, count);
    dtype_widen(values, narrow, device->operand, count);
    free(narrow);
}

Batch test_stage(Device *device, const Batch *host, HeadShape shape) {
    BatchLimits limits = {host->rows, host->sequence_count, host->page_count, host->length_limit};
    void *storage = test_poisoned(device, device->ops->staged_bytes(shape, limits));
    return device->ops->stage(device, storage, host, shape);
}
