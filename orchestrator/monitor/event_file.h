// TensorBoard's file format: protocol buffers of the type tensorflow.Event, framed as TFRecords.
#pragma once

#include "base/buffer.h"

#include <stdint.h>
#include <stdio.h>

// A summary is the values of one step. These append one to it.
void summary_add_scalar(Buffer *summary, const char *tag, float value);
void summary_add_markdown(Buffer *summary, const char *tag, const Buffer *markdown);

// The header comes first.
void event_file_write_header(FILE *file, double wall_time);
void event_file_write_summary(FILE *file, double wall_time, int64_t step, const Buffer *summary);
