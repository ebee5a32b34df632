// Rotary position embeddings: what a config says of them, and the angles that follow.
#pragma once

#include "model/config.h"
#include "model/config_reader.h"

RopeConfig rope_read(ConfigReader *reader, const json_t *json, int32_t max_positions);

// Fills host memory [positions, 2, head_dim / 2] with cosines, then sines.
void rope_angles(float *angles, const ModelConfig *config, int32_t positions);
