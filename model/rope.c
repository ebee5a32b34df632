#include "model/rope.h"

#include "base/memory.h"

#include <math.h>
#include <string.h>

static const char *const ROPE_NAMES[] = {
    [ROPE_PLAIN] = "default", [ROPE_LINEAR] = "linear", [ROPE_LLAMA3] = "llama3", [ROPE_YARN] = "yarn"};

static RopeKind read_rope_kind(ConfigReader *reader, const json_t *settings) {
    const char *name =
        config_text(reader, settings, "rope_type", config_text(reader, settings, "type", "default"));
    for (size_t kind = 0; kind < LENGTH(ROPE_NAMES); kind++)
        if (strcmp(name, ROPE_NAMES[kind]) == 0)
            return (RopeKind)kind;
    REFUSE(reader, "unknown rope_type %s; Baton knows default, linear, llama3 and yarn", name);
    return ROPE_PLAIN;
}

static void read_llama3(ConfigReader *reader, RopeConfig *rope, const json_t *settings) {
    rope->low_frequency_factor = config_positive(reader, settings, "low_freq_factor", NAN);
    rope->high_frequency_factor = config_positive(reader, settings, "high_freq_factor", NAN);
    if (rope->high_frequency_factor < rope->low_frequency_factor)
        REFUSE(reader, "high_freq_factor is below low_freq_factor");
}

static double yarn_magnitude(double factor, double weight) {
    return factor <= 1 ? 1 : 0.1 * weight * log(factor) + 1;
}

static void read_yarn(ConfigReader *reader, RopeConfig *rope, const json_t *settings) {
    double above = config_number(reader, settings, "mscale", 0);
    double below = config_number(reader, settings, "mscale_all_dim", 0);
    double magnitude = above > 0 && below > 0
                           ? yarn_magnitude(rope->factor, above) / yarn_magnitude(rope->factor, below)
                           : yarn_magnitude(rope->factor, 1);
    rope->attention_factor = config_positive(reader, settings, "attention_factor", magnitude);
    rope->beta_fast = config_positive(reader, settings, "beta_fast", 32);
    rope->beta_slow = config_positive(reader, settings, "beta_slow", 1);
    rope->truncate = config_flag(reader, settings, "truncate", true);
}

static const json_t *rope_settings(ConfigReader *reader, const json_t *json) {
    const json_t *older = config_lookup(json, "rope_scaling"),
                 *newer = config_lookup(json, "rope_parameters");
    if ((older && !json_is_object(older)) || (newer && !json_is_object(newer)))
        REFUSE(reader, "rope_scaling and rope_parameters must be objects");
    const json_t *settings = json_object_size(older) ? older : newer;
    if (config_lookup(settings, "full_attention"))
        REFUSE(reader, "rope_parameters for each layer type are not supported");
    const char *partial = "partial_rotary_factor";
    if (config_number(reader, settings, partial, config_number(reader, json, partial, 1)) != 1)
        REFUSE(reader, "a %s other than 1 is not supported", partial);
    return settings;
}

RopeConfig rope_read(ConfigReader *reader, const json_t *json, int32_t max_positions) {
    const json_t *settings = rope_settings(reader, json);
    RopeConfig rope = {.kind = read_rope_kind(reader, settings), .factor = 1, .attention_factor = 1};
    rope.theta =
        config_number(reader, settings, "rope_theta",
                      config_number(reader, json, "rope_theta", config_default(reader, "rope_theta", 10000)));
    if (rope.theta <= 1)
        REFUSE(reader, "rope_theta must be above 1");
    const char *original = "original_max_position_embeddings";
    rope.original_positions = config_size(reader, config_lookup(json, original) ? json : settings, original,
                                          max_positions, MAX_POSITIONS);
    double stretch = (double)max_positions / rope.original_positions;
    if (rope.kind != ROPE_PLAIN)
        rope.factor = config_positive(reader, settings, "factor", rope.kind == ROPE_YARN ? stretch : NAN);
    if (rope.kind == ROPE_LLAMA3)
        read_llama3(reader, &rope, settings);
    if (rope.kind == ROPE_YARN)
        read_yarn(reader, &rope, settings);
    return rope;
}

// A frequency's last bit is multiplied by the position, so each step below is rounded to fp32 where
// transformers rounds it. Powers and sines go through fp64, so that they do not vary with the libm.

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
