// Runs one test on either back end. BATON_TEST_DEVICE names it: cpu (the default) or cuda.
#pragma once

#include "kernels/device.h"

// Tries in a child process, since CUDA does not survive the fork that Check makes for each test.
bool test_device_available(void);
Device *test_device_open(void);
// Releases the buffers that the functions below made, and closes the device.
void test_device_close(Device *device);

// Each buffer is an allocation of exactly its size, so that a sanitizer sees an overrun.
void *test_upload(Device *device, const void *host, size_t bytes);
float *test_upload_floats(Device *device, const float *host, size_t count);
void *test_upload_operand(Device *device, const float *host, size_t count);
// Every bit is set, which is NaN in each number format.
void *test_poisoned(Device *device, size_t bytes);
float *test_poisoned_floats(Device *device, size_t count);
void *test_poisoned_operand(Device *device, size_t count);

// These return host memory, which also lasts until test_device_close.
void *test_host_zeroed(size_t count, size_t size);
void *test_download(Device *device, const void *from, size_t bytes);
float *test_download_floats(Device *device, const float *from, size_t count);
float *test_download_operand(Device *device, const void *from, size_t count);

// Rounds host values to what the device's operand type can hold.
void test_round_to_operand(const Device *device, float *values, size_t count);
// The copy of a host batch that the device's operations take.
Batch test_stage(Device *device, const Batch *host, HeadShape shape);
