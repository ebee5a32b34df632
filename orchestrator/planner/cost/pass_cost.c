#include "orchestrator/planner/cost/pass_cost.h"

typedef struct {
    double matrix_flops, attention_flops;
    double memory_bytes, stream_bytes;
    double kernels;
    double exchanges, exchanged_bytes; // with the other shards
} Work;

// The work of each unit of a PassCost.
typedef struct {
    Work pass, row, logits, pair, key, query;
} PassWork;

Shard shard_alone(const RoleProfile *profile, int32_t tp, const DeviceType *type) {
    return (Shard){
        profile->config, tp,

        type->kind,      type->rates, (Wire){INFINITY}, profile->adapters != NULL, learning_share(profile)};
}

double operand_bytes(DeviceKind kind) {
    return kind == DEVICE_CUDA ? 2 : 4;
}

static double head_weights(const ModelConfig *config, int32_t tp) {
    return (double)head_outputs(config) * config->hidden / tp;
}

double shard_kv_bytes(const ModelConfig *config, int32_t tp, DeviceKind kind) {
    return model_cost(config, tp).cached * operand_bytes(kind);
}

// Each sublayer has a reduce-scatter and an all-gather, in either direction: see model/parallel.h.
static void add_sharded_sums(PassWork *work, const Shard *shard) {
    if (shard->tp == 1)
        return;
    double sums = model_sublayers(shard->config),
           row_bytes = operand_bytes(shard->kind) * shard->config->hidden;
    work->pass.exchanges += sums * 2;
    work->row.stream_bytes += sums * row_bytes;
    work->row.exchanged_bytes += sums * 2 * row_bytes * (shard->tp - 1) / shard->tp;
}

static PassWork forward_work(const Shard *shard) {
    const ModelConfig *config = shard->config;
    int32_t tp = shard->tp;
    double operand = operand_bytes(shard->kind),
           logit_bytes = sizeof(float) * (double)head_outputs(config) / tp;
    SublayerCost cost = model_cost(config, tp);
    double head = head_weights(config, tp), sublayers = model_sublayers(config);
    // Each sublayer has a norm and a residual sum, on the shard's own rows. A GPU computes gates and the
    // softmax in its GEMMs' epilogues, and hides most of what those store.
    bool is_gpu = shard->kind == DEVICE_CUDA;
    double stream = sublayers * config->hidden * (8 + operand) / tp +
                    (cost.streamed + (is_gpu ? 0 : 5) * cost.gated) * operand;
    PassWork work = {.pass = {.memory_bytes = (cost.weights + head) * operand, .kernels = cost.kernels + 8},
                     .row = {.matrix_flops = 2 * cost.weights, .stream_bytes = stream},
                     .logits = {.matrix_flops = 2 * head, .stream_bytes = (is_gpu ? 0.5 : 2) * logit_bytes},
                     .pair = {.attention_flops = cost.pair_flops},
                     .key = {.memory_bytes = cost.cached * operand}};
    if (is_gpu) {
        const double flops_a_launch =
            280e3; // of a decoded query, whose parts take as long to fold as a launch
        work.query.kernels = cost.pair_flops / flops_a_launch;
        // A score's softmax takes as long as its GEMMs in a head of 128.
        work.pair.attention_flops = (cost.pair_flops + 4 * 128 * cost.scores) / 2;
    }
    if (shard->has_adapters) { // two thin GEMMs for each matrix, and sums where those are cut
        work.pass.kernels += 2 * cost.matrices;
        work.pass.exchanges += tp > 1 ? sublayers : 0;
    }
    if (tp > 1) { // the embedding is a sum too, and the shards swap their blocks' softmax and their draws
        work.pass.exchanges += 4;
        work.logits.exchanged_bytes =
            (double)sizeof(BlockSoftmax) * head_outputs(config) / VOCAB_BLOCK * (tp - 1) / tp;
    }
    return work;
}

static double seconds_of(Work work, const Shard *shard) {
    Rates rates = shard->rates;
    return work.matrix_flops / rates.matrix_flops + work.attention_flops / rates.attention_flops +
           work.memory_bytes / rates.memory_bandwidth + work.stream_bytes / rates.stream_bandwidth +
           work.kernels * rates.kernel_seconds + work.exchanges * shard->wire.latency +
           work.exchanged_bytes / shard->wire.bandwidth;
}

static PassCost cost_of(PassWork work, const Shard *shard) {
    add_sharded_sums(&work, shard);
    Rates rates = shard->rates;
    double overlap = weights_overlap(shard->kind);
    return (PassCost){seconds_of(work.pass, shard),
                      seconds_of(work.row, shard),
                      seconds_of(work.logits, shard),
                      seconds_of(work.pair, shard),
                      seconds_of(work.key, shard),
                      seconds_of(work.query, shard),
                      .hideable = overlap * work.pass.memory_bytes / rates.memory_bandwidth,
                      .hiding =
                          overlap * (work.row.matrix_flops + work.logits.matrix_flops) / rates.matrix_flops};
}

PassCost pass_cost_forward(const Shard *shard) {
    return cost_of(forward_work(shard), shard);
}

static PassCost pass_cost_backward(const Shard *shard) {
    double trained_share = shard->trained_share;
    PassWork work = forward_work(shard);
    work.pass.memory_bytes *= 1 + trained_share;
    work.pass.kernels *= 2;
    work.row.matrix_flops *= 1 + trained_share;
    work.row.stream_bytes *= 2;
    if (shard->kind == DEVICE_CUDA) // the gate's inputs and their gradients are too much to hide
        work.row.stream_bytes += 2 * model_cost(shard->config, shard->tp).gated * operand_bytes(shard->kind);
    work.logits =
        (Work){.matrix_flops = work.logits.matrix_flops * (1 + trained_share),
               .stream_bytes = head_outputs(shard->config) * (4 + operand_bytes(shard->kind)) / shard->tp};
    work.pair.attention_flops *= 3.5; // with no atomics, scores are computed for queries and again for keys
    return cost_of(work, shard);
}

// What the passes take beyond their rows.
static double pass_overhead(PassCost cost, Volume volume) {
    return volume.passes * cost.pass - fmin(volume.passes * cost.hideable, volume.rows * cost.hiding);
}

double forward_seconds(PassCost cost, Volume volume) {
    return pass_overhead(cost, volume) + volume.rows * cost.row + volume.logits * cost.logits +
           volume.pairs * cost.pair;
}

double decoding_seconds(PassCost cost, Volume volume) {
    if (cost.query > 0) // a GPU multiplies while it waits for the KV
        volume.pairs = 0;
    return forward_seconds(cost, volume) + volume.rows * cost.query + volume.keys * cost.key;
}

double learning_seconds(const Shard *shard, double recomputed, Volume volume) {
    PassCost forward = pass_cost_forward(shard);
    double seconds = forward_seconds(forward, volume) + forward_seconds(pass_cost_backward(shard), volume);
    double sum_bytes =
        operand_bytes(shard->kind) + 2 * sizeof(int32_t); // to add a weight's gradient to its sum
    seconds += volume.passes * shard_weights(shard->config, shard->tp) * shard->trained_share * sum_bytes /
               shard->rates.state_bandwidth;
    volume.logits = 0; // the head is not computed again
    return seconds + recomputed * forward_seconds(forward, volume);
}
