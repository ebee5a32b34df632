#include "reshard/planner/work.h"

#include "base/integers.h"

typedef struct {
    double matrix_flops, attention_flops;
    double memory_bytes, stream_bytes;
    double kernels;
    double exchanges, exchanged_bytes; // with the other shards
} Work;

// The work of each unit of a Tariff.
typedef struct {
    Work pass, row, logits, pair, key, query;
} PassWork;

double operand_bytes(DeviceKind kind) {
    return kind == DEVICE_CUDA ? 2 : 4;
}

static double query_width(const ModelConfig *config, int32_t tp) {
    return (double)config->heads * config->head_dim / tp;
}

// Keys and values together. Where shards outnumber KV heads, each holds a whole one.
static double key_width(const ModelConfig *config, int32_t tp) {
    int32_t heads = LARGER(config->kv_heads / tp, 1);
    return 2.0 * heads * config->head_dim;
}

static double layer_weights(const ModelConfig *config, int32_t tp) {
    double widths = 2 * query_width(config, tp) + key_width(config, tp) + 3.0 * config->ffn / tp;
    return config->layers * widths * config->hidden;
}

static double head_weights(const ModelConfig *config, int32_t tp) {
    return (double)head_outputs(config) * config->hidden / tp;
}

double shard_weights(const ModelConfig *config, int32_t tp) {
    double embedding = (double)config->vocab * config->hidden / tp;
    return layer_weights(config, tp) + embedding + (config->tied ? 0 : head_weights(config, tp));
}

double shard_pair_flops(const ModelConfig *config, int32_t tp) {
    return 4 * config->layers * query_width(config, tp);
}

double shard_key_bytes(const ModelConfig *config, int32_t tp, DeviceKind kind) {
    return config->layers * key_width(config, tp) * operand_bytes(kind);
}

// Each layer has two sums that tensor parallelism may cut, in either direction: see model/parallel.h.
static void add_sharded_sums(PassWork *work, const Shard *shard) {
    double sums = 2.0 * shard->config->layers, row_bytes = sizeof(float) * (double)shard->config->hidden;
    double more_leaves = (double)shard->leaves / shard->tp - 1;
    work->pass.kernels += sums * 2 * more_leaves;
    work->row.stream_bytes += sums * 4 * more_leaves * row_bytes;
    if (shard->tp == 1)
        return;
    work->pass.kernels += sums * 2;
    work->pass.exchanges += sums * 2;
    work->row.stream_bytes += sums * 2 * row_bytes;
    work->row.exchanged_bytes += sums * 2 * row_bytes * (shard->tp - 1) / shard->tp;
}

static PassWork forward_work(const Shard *shard) {
    const ModelConfig *config = shard->config;
    int32_t tp = shard->tp;
    double operand = operand_bytes(shard->kind), logit_bytes = sizeof(float) * (double)head_outputs(config);
    double layers = layer_weights(config, tp), head = head_weights(config, tp);
    // Two norms and two residual sums; the rotation and attention; the gate. A GPU ends its products in the
    // gate and the softmax, and hides most of what they store.
    bool is_gpu = shard->kind == DEVICE_CUDA;
    double stream =
        config->hidden * (16 + 2 * operand) +
        (4 * query_width(config, tp) + 2 * key_width(config, tp) + (is_gpu ? 0 : 5.0) * config->ffn / tp) *
            operand;
    PassWork work = {.pass = {.memory_bytes = (layers + head) * operand, .kernels = 9.0 * config->layers + 8},
                     .row = {.matrix_flops = 2 * layers, .stream_bytes = config->layers * stream},
                     .logits = {.matrix_flops = 2 * head, .stream_bytes = (is_gpu ? 0.5 : 2) * logit_bytes},
                     .pair = {.attention_flops = shard_pair_flops(config, tp)},
                     .key = {.memory_bytes = shard_key_bytes(config, tp, shard->kind)}};
    if (is_gpu) {
        const double width_a_launch =
            70e3; // of decoded queries, whose parts take as long to fold as a launch
        work.query.kernels = config->layers * query_width(config, tp) / width_a_launch;
        // A score's softmax takes as long as its products in a head of 128.
        work.pair.attention_flops *= (config->head_dim + 128.0) / (2 * config->head_dim);
    }
    if (shard->has_adapters) { // two thin products for each of seven, and sums where those are cut
        work.pass.kernels += 14.0 * config->layers;
        work.pass.exchanges += tp > 1 ? 2.0 * config->layers : 0;
    }
    if (tp > 1) { // every shard gets all logits
        work.pass.exchanges += 3;
        work.logits.stream_bytes += 2 * logit_bytes;
        work.logits.exchanged_bytes = logit_bytes * (tp - 1) / tp;
    }
    return work;
}

static double seconds_of(Work work, const Shard *shard) {
    Rates rates = shard->rates;
    // A GPU's sharded passes are not replayed as graphs, so the host launches each kernel.
    double launch = shard->kind == DEVICE_CUDA && shard->tp > 1 ? 1.5 : 1;
    return work.matrix_flops / rates.matrix_flops + work.attention_flops / rates.attention_flops +
           work.memory_bytes / rates.memory_bandwidth + work.stream_bytes / rates.stream_bandwidth +
           work.kernels * rates.kernel_seconds * launch + work.exchanges * shard->wire.latency +
           work.exchanged_bytes / shard->wire.bandwidth;
}

static Tariff tariff_of(PassWork work, const Shard *shard) {
    add_sharded_sums(&work, shard);
    Rates rates = shard->rates;
    double overlap = weights_overlap(shard->kind);
    return (Tariff){seconds_of(work.pass, shard),
                    seconds_of(work.row, shard),
                    seconds_of(work.logits, shard),
                    seconds_of(work.pair, shard),
                    seconds_of(work.key, shard),
                    seconds_of(work.query, shard),
                    .hideable = overlap * work.pass.memory_bytes / rates.memory_bandwidth,
                    .hiding =
                        overlap * (work.row.matrix_flops + work.logits.matrix_flops) / rates.matrix_flops};
}

Tariff tariff_forward(const Shard *shard) {
    return tariff_of(forward_work(shard), shard);
}

Tariff tariff_backward(const Shard *shard, double trained_share) {
    PassWork work = forward_work(shard);
    work.pass.memory_bytes *= 1 + trained_share;
    work.pass.kernels *= 2;
    work.row.matrix_flops *= 1 + trained_share;
    work.row.stream_bytes *= 2;
    if (shard->kind == DEVICE_CUDA) // the gate's inputs and their gradients are too much to hide
        work.row.stream_bytes +=
            2.0 * shard->config->layers * shard->config->ffn / shard->tp * operand_bytes(shard->kind);
    work.logits = (Work){.matrix_flops = work.logits.matrix_flops * (1 + trained_share),
                         .stream_bytes = head_outputs(shard->config) * (4 + operand_bytes(shard->kind))};
    work.pair.attention_flops *= 3.5; // with no atomics, scores are computed for queries and again for keys
    return tariff_of(work, shard);
}
