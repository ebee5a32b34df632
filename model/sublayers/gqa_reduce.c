#include "model/sublayers/gqa_reduce.h"

#include "base/integers.h"

// The shards that hold each KV head.
static int32_t sharers(const Model *model) {
    return LARGER(model_shards(model) / model->config->kv_heads, 1);
}

static int64_t head_gains_size(const ModelConfig *config) {
    return (int64_t)(config->heads + config->kv_heads) * config->head_dim;
}

GqaReduce gqa_reduce_allocate(const Model *model, int64_t rows, Arena *arena) {
    const ModelConfig *config = model->config;
    GqaReduce memory = {.gains = TAKE(arena, float, head_gains_size(config) + config->head_dim)};
    if (sharers(model) > 1)
        memory.kv = TAKE(arena, float, (1 + model_heads(model).heads) * rows * 2 * config->head_dim);
    return memory;
}

static void copy_floats(Device *device, float *to, int64_t to_stride, const float *from, int64_t from_stride,
                        int64_t rows, int64_t cols) {
    device->ops->copy_boxes(
        device, &(BoxCopy){to, from, rows, cols, to_stride, from_stride, DTYPE_F32, DTYPE_F32}, 1);
}

static void transfer(const Model *model, Transfer one) {
    model->peers->ops->start(model->peers, &one, 1);
    model->peers->ops->finish(model->peers);
}

// The sum goes from shard to shard and comes back finished, so each sends at most two entries' bytes.
void gqa_reduce_kv(const Model *model, GqaReduce memory, float *d_kv, const Batch *batch) {
    int32_t count = sharers(model), me = model_shard(model);
    if (count == 1)
        return;
    Device *device = model->device;
    int64_t rows = batch->rows, entries = d_kv_entries(model_heads(model), batch),
            width = 2 * (int64_t)model->config->head_dim, size = rows * width;
    size_t bytes = sizeof(float) * (size_t)size;
    bool is_first = me % count == 0, is_last = me % count == count - 1;
    float *own = is_first ? memory.kv : memory.kv + size;
    for (int64_t entry = 0; entry < entries; entry++)
        copy_floats(device, own + entry * size, width, d_kv + entry * width, entries * width, rows, width);
    if (!is_first)
        transfer(model, (Transfer){me - 1, false, memory.kv, bytes});
    device->ops->add_parts(device, memory.kv, NULL, memory.kv, (int32_t)entries + !is_first, size, size);
    if (!is_last) {
        transfer(model, (Transfer){me + 1, true, memory.kv, bytes});
        transfer(model, (Transfer){me + 1, false, memory.kv, bytes});
    }
    if (!is_first)
        transfer(model, (Transfer){me - 1, true, memory.kv, bytes});
    device->ops->fill(device, d_kv, 0, sizeof(float) * (size_t)(entries * size));
    copy_floats(device, d_kv, entries * width, memory.kv, width, rows, width);
}

void gqa_begin_gains(const Model *model, GqaReduce memory, RopeGradients *gradients) {
    const ModelConfig *config = model->config;
    int64_t shard = model_shard(model), shards = model_shards(model);
    int64_t first_key =
        shard % sharers(model) == 0 ? part_start(config->kv_heads, shards, shard) : config->kv_heads;
    gradients->d_q_gains = memory.gains + part_start(config->heads, shards, shard) * config->head_dim;
    gradients->d_k_gains = memory.gains + (config->heads + first_key) * config->head_dim;
}

static void add_heads(const Model *model, void *d_gain, float *of_heads, int32_t heads) {
    Device *device = model->device;
    int32_t width = model->config->head_dim;
    device->ops->add_parts(device, of_heads, NULL, of_heads, heads, width, width);
    device->ops->narrow(device, d_gain, of_heads, width);
}

void gqa_reduce_gains(const Model *model, GqaReduce memory, void *d_q_gain, void *d_k_gain) {
    const ModelConfig *config = model->config;
    int64_t shards = model_shards(model), of_queries[MAX_LEAVES + 1] = {0}, of_keys[MAX_LEAVES + 1] = {0};
    for (int64_t shard = 0; shard <= shards; shard++) {
        of_queries[shard] = part_start(config->heads, shards, shard) * config->head_dim;
        of_keys[shard] = (config->heads + CEIL_DIV(shard * config->kv_heads, shards)) * config->head_dim;
    }
    parallel_all_gather(model, memory.gains, of_queries);
    parallel_all_gather(model, memory.gains, of_keys);
    add_heads(model, d_q_gain, memory.gains, config->heads);
    add_heads(model, d_k_gain, memory.gains + (int64_t)config->heads * config->head_dim, config->kv_heads);
}
