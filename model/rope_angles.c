// A frequency's last bit is multiplied by the position, so each step here is rounded to fp32 where
// transformers rounds it. Powers and sines go through fp64, so that they do not vary with the libm.
#include "model/config.h"

#include "base/memory.h"

#include <math.h>

// Slow waves are stretched by the factor, fast ones are kept, and those between are blended.
static float llama3_frequency(const RopeConfig *rope, float frequency) {
    double low = rope->low_frequency_factor, high = rope->high_frequency_factor;
    float wavelength = 1 / frequency * (float)(2 * M_PI);
    if (wavelength > (float)(rope->original_positions / low))
        return frequency / (float)rope->factor;
    if (wavelength < (float)(rope->original_positions / high) || high == low)
        return frequency;
    float kept = (1 / wavelength * (float)rope->original_positions - (float)low) / (float)(high - low);
    return (1 - kept) * frequency / (float)rope->factor + kept * frequency;
}

// The pair that turns so many times within the original context.
static double pair_with_turns(const ModelConfig *config, double turns) {
    const RopeConfig *rope = &config->rope;
    return config->head_dim * log(rope->original_positions / (turns * 2 * M_PI)) / (2 * log(rope->theta));
}

static float yarn_frequency(const ModelConfig *config, int32_t pair, float period) {
    const RopeConfig *rope = &config->rope;
    double low = pair_with_turns(config, rope->beta_fast), high = pair_with_turns(config, rope->beta_slow);
    low = fmax(rope->truncate ? floor(low) : low, 0);
    high = fmin(rope->truncate ? ceil(high) : high, config->head_dim - 1);
    float ramp = ((float)pair - (float)low) / (float)(high == low ? 0.001 : high - low);
    float kept = 1 - fminf(fmaxf(ramp, 0), 1);
    return 1 / ((float)rope->factor * period) * (1 - kept) + 1 / period * kept;
}

static float pair_frequency(const ModelConfig *config, int32_t pair) {
    const RopeConfig *rope = &config->rope;
    float exponent = (float)(2 * pair) / (float)config->head_dim;
    float period = (float)pow((double)(float)rope->theta, (double)exponent); // positions a radian
    switch (rope->kind) {
    case ROPE_LINEAR:
        return 1 / period / (float)rope->factor;
    case ROPE_LLAMA3:
        return llama3_frequency(rope, 1 / period);
    case ROPE_YARN:
        return yarn_frequency(config, pair, period);
    default:
        return 1 / period;
    }
}

void rope_angles(float *angles, const ModelConfig *config, int32_t positions) {
    int32_t pairs = config->head_dim / 2;
    float scale = config->rope.kind == ROPE_YARN ? (float)config->rope.attention_factor : 1;
    float *frequencies = NEW(float, pairs);
    for (int32_t pair = 0; pair < pairs; pair++)
        frequencies[pair] = pair_frequency(config, pair);
    for (int32_t position = 0; position < positions; position++) {
        float *cosines = angles + (int64_t)position * config->head_dim, *sines = cosines + pairs;
        for (int32_t pair = 0; pair < pairs; pair++) {
            double angle = (double)((float)position * frequencies[pair]);
            cosines[pair] = (float)cos(angle) * scale;
            sines[pair] = (float)sin(angle) * scale;
        }
    }
    free(frequencies);
}
