// Logits on a device, ready to be scored or sampled.
#pragma once

#include "kernels/device.h"

// Takes dense [rows, vocab] values, pads them with NaN and huge numbers, and fills the blocks.
Logits upload_logits(Device *device, const float *values, int32_t rows, int32_t vocab, float scale);
