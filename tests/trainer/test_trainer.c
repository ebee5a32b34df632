// The trainer and the optimizer on several replicas. They are threads, which need host memory.
#include "base/random.h"
#include "model/architecture.h"
#include "tests/support/suite.h"
#include "tests/support/thread_group.h"
#include "tests/trainer/learner.h"

#include <math.h>

enum { VOCAB = 131, MICRO_TOKENS = 48, GROUP = 2, MOST_REPLICAS = 4 };

static const LearnerSettings SETTINGS = {
    MICRO_TOKENS, .temperature = 0.7F,
    .algorithm = {
        .clip_low = 0.2, .clip_high = 0.2, .dual_clip = 3, .clamp = true, .kl = 0.1, .kl_estimator = KL_K3}};
static const AdamSettings ADAM = {1e-2, 0.9, 0.999, 1e-8, 0.1, 1};

// Qwen2 is tied and Qwen3 is not. Few sizes divide by a number of replicas, and a head's norm has
// fewer rows than there may be replicas.
static ModelSource open_source(bool tied, int32_t vocab) {
    json_t *config =
        json_pack("{s:s, s:b, s:i, s:i, s:i, s:i, s:i, s:i, s:i, s:f}", "model_type",
                  tied ? "qwen2" : "qwen3", "tie_word_embeddings", tied, "vocab_size", vocab, "hidden_size",
                  14, "intermediate_size", 19, "num_hidden_layers", 3, "num_attention_heads", 2,
                  "num_key_value_heads", 1, "head_dim", tied ? 8 : 2, "initializer_range", 0.2);
    ModelSource source;
    Error error;
    ck_assert_msg(model_source_from_config(&source, config, &error), "%s", error.message);
    json_decref(config);
    return source;
}

static Device *open_cpu(void) {
    Error error;
    Device *device = device_open((DeviceRequest){DEVICE_CPU, .threads = 1, .exact = true}, &error);
    REQUIRE(device);
    return device;
}

// Each group fills more than half of a micro-batch, and so has its own.
static Episode *make_episodes(int32_t micro_batches) {
    Episode *episodes = NEW(Episode, (size_t)micro_batches * GROUP);
    for (int32_t i = 0; i < micro_batches * GROUP; i++) {
        int32_t group = i / GROUP, prompt[] = {group, 7, VOCAB - 1, 7, 0};
        Episode *episode = &episodes[i];
        *episode = episode_create(i, group, prompt, 1 + group % 5);
        for (int32_t t = 0; t < (i % GROUP ? 1 + group : 25 + group % 3); t++)
            episode_append(episode, (int32_t)random_below(random_at((uint64_t)i, (uint64_t)t), VOCAB), -5, 0);
        episode->advantage = i % GROUP ? 0.9F : -1.1F;
        episode->weight = 0.01F;
    }
    return episodes;
}

enum { MASTER, FIRST_MOMENT, SECOND_MOMENT, GRADIENT, SETS };

typedef struct {
    const ModelSource *source;
    int32_t replicas;
    // One update for each of these lists of episodes.
    Episode *const *updates;
    int32_t update_count, micro_batches;

    float *state; // [SETS, elements] after the last update, with the gradient that it took
    double norms[MOST_REPLICAS];
    int64_t applied[MOST_REPLICAS];
    uint64_t copies[MOST_REPLICAS]; // the hash of each replica's whole weights
} Run;

static float *set_of(const Run *run, int set) {
    return run->state + set * run->source->table.elements;
}

static void run_replica(Group *group, void *context) {
    Run *run = context;
    Device *device = open_cpu();
    LearnerSettings settings = SETTINGS;
    settings.in_rounds = run->replicas == 3;
    Learner *learner = learner_create(device, group, run->source, settings);
    Optimizer *optimizer = &learner->optimizer;
    for (int32_t i = 0; i < run->update_count; i++) {
        MicroBatchList micro = pack_episodes(run->updates[i], run->micro_batches * GROUP, MICRO_TOKENS);
        REQUIRE((int32_t)micro.count == run->micro_batches);
        learner_accumulate(learner, micro);
        download_gradient(set_of(run, GRADIENT), &learner->trainer.gradient);
        run->norms[group->member] = learner->report.norm;
        learner_update(learner, ADAM);
        free(micro.items);
    }
    download_rows(set_of(run, MASTER), &optimizer->master);
    download_rows(set_of(run, FIRST_MOMENT), &optimizer->first_moment);
    download_rows(set_of(run, SECOND_MOMENT), &optimizer->second_moment);
    run->applied[group->member] = optimizer->updates;
    run->copies[group->member] = shards_hash(&learner->weights, optimizer->stats);
    learner_free(learner);
    device->ops->close(device);
}

// The caller frees the result's `state`.
static Run train(const ModelSource *source, int32_t replicas, int32_t micro_batches, Episode *const *updates,
                 int32_t update_count) {
    Run run = {source,       replicas,      updates,
               update_count, micro_batches, NEW(float, SETS * source->table.elements)};
    thread_group_run(replicas, run_replica, &run);
    return run;
}

// Compares the sets before `end`, and what every replica holds.
static void assert_same_state(const Run *run, const Run *expected, int end) {
    size_t bytes = (size_t)run->source->table.elements * sizeof(float);
    for (int set = 0; set < end; set++)
        ck_assert_msg(memcmp(set_of(run, set), set_of(expected, set), bytes) == 0, "set %d differs", set);
    for (int32_t i = 0; i < run->replicas; i++) {
        ck_assert_int_eq(run->applied[i], expected->applied[0]);
        ck_assert_uint_eq(run->copies[i], expected->copies[0]);
    }
}

static double gradient_norm(const Run *run) {
    const float *gradient = set_of(run, GRADIENT);
    double squares = 0;
    for (int64_t i = 0; i < run->source->table.elements; i++)
        squares += (double)gradient[i] * gradient[i];
    return sqrt(squares);
}

static const int32_t MICRO_BATCHES[] = {1, 2, 9, 10};

START_TEST(any_number_of_replicas_gives_the_bits_of_one) {
    ModelSource source = open_source(_i % 2, VOCAB);
    int32_t micro_batches = MICRO_BATCHES[_i / 2];
    Episode *episodes = make_episodes(micro_batches), *updates[] = {episodes, episodes};
    Run alone = train(&source, 1, micro_batches, updates, 2);
    ck_assert_double_eq_tol(alone.norms[0] / gradient_norm(&alone), 1, 1e-6);
    for (int32_t replicas = 2; replicas <= MOST_REPLICAS; replicas++) {
        Run run = train(&source, replicas, micro_batches, updates, 2);
        assert_same_state(&run, &alone, SETS);
        for (int32_t i = 0; i < replicas; i++)
            ck_assert_double_eq(run.norms[i], alone.norms[0]);
        free(run.state);
    }
    free(alone.state);
    episodes_free(episodes, micro_batches * GROUP);
    model_source_close(&source);
}
END_TEST

START_TEST(a_gap_of_100_leaves_the_gradient_finite) {
    ModelSource source = open_source(false, VOCAB);
    Episode *episodes = make_episodes(1);
    float old_gap = _i % 2 ? 100 : -100, reference_gap = _i / 2 ? 100 : -100;
    for (Episode *episode = episodes; episode < episodes + GROUP; episode++) {
        episode->reference_logprobs = CLONE(float, episode->logprobs, episode->completion_length);
        episode->logprobs[0] += old_gap;
        episode->reference_logprobs[0] += reference_gap;
    }
    Run run = train(&source, 1, 1, &episodes, 1);
    ck_assert(isfinite(gradient_norm(&run)) && gradient_norm(&run) > 0);
    ck_assert_int_eq(run.applied[0], 1);
    free(run.state);
    episodes_free(episodes, GROUP);
    model_source_close(&source);
}
END_TEST

START_TEST(nan_on_one_replica_makes_all_skip_the_update_and_leaves_no_trace) {
    enum { REPLICAS = 3 };
    ModelSource source = open_source(true, VOCAB);
    Episode *good = make_episodes(REPLICAS), *bad = make_episodes(REPLICAS);
    bad[(ptrdiff_t)_i * GROUP].logprobs[3] = NAN;
    Run runs[] = {train(&source, REPLICAS, REPLICAS, (Episode *[]){good, bad}, 2),
                  train(&source, REPLICAS, REPLICAS, (Episode *[]){good}, 1),
                  train(&source, REPLICAS, REPLICAS, (Episode *[]){good, bad, good}, 3),
                  train(&source, REPLICAS, REPLICAS, (Episode *[]){good, good}, 2)};
    for (int32_t i = 0; i < REPLICAS; i++)
        ck_assert(!isfinite(runs[0].norms[i]));
    ck_assert_int_eq(runs[0].applied[0], 1);
    assert_same_state(&runs[0], &runs[1], GRADIENT);
    assert_same_state(&runs[2], &runs[3], SETS);
    for (size_t i = 0; i < LENGTH(runs); i++)
        free(runs[i].state);
    episodes_free(good, REPLICAS * GROUP);
    episodes_free(bad, REPLICAS * GROUP);
    model_source_close(&source);
}
END_TEST

// A GPU's kernels give the heartbeat nothing else to show.
START_TEST(each_slice_of_a_long_sample_shows_as_progress) {
    enum { SLICE = 5, ROWS = 25 };
    ModelSource source = open_source(false, VOCAB);
    Episode *episodes = make_episodes(1);
    ck_assert_int_eq(packed_rows(episodes, 1), ROWS);
    Device *device = open_cpu();
    LearnerSettings settings = SETTINGS;
    settings.micro_tokens = SLICE;
    settings.length = ROWS + 1;
    Learner *learner = learner_create(device, group_alone(), &source, settings);
    int64_t before = scorer_passes;
    free(scorer_score(&learner->trainer.scorer, (MicroBatch){episodes, 1}, 1, 1));
    ck_assert_int_eq(scorer_passes - before, 5);
    learner_free(learner);
    device->ops->close(device);
    episodes_free(episodes, GROUP);
    model_source_close(&source);
}
END_TEST

// By dry run, for one sequence that fills the micro-batch.
static int64_t trainer_bytes(DeviceKind kind, int32_t vocab, int32_t tokens) {
    ModelSource source = open_source(false, vocab);
    Device *cpu = open_cpu(), device = *cpu;
    device.kind = kind; // sizes follow from these two fields
    device.operand = kind == DEVICE_CUDA ? DTYPE_BF16 : DTYPE_F32;
    Group *group = group_alone();
    Shards weights = shards_create(&device, &source.table, ONE_DEVICE, 0, device.operand);
    Model model = {&device, &source.config, &weights, .leaves = 1};
    Arena arena = {0};
    Trainer trainer = trainer_allocate(&model, group, false, tokens, tokens, 0, &arena);
    trainer_free(&trainer);
    shards_free(&weights);
    group->ops->close(group);
    cpu->ops->close(cpu);
    model_source_close(&source);
    return (int64_t)arena.used;
}

START_TEST(memory_for_logits_stays_flat_as_sequences_grow) {
    // Twice the vocabulary would cost more at each length if any buffer had both as its sides.
    DeviceKind kind = (DeviceKind)_i;
    const int32_t vocab = 150000, shortest = 4096;
    int64_t base = trainer_bytes(kind, vocab, shortest),
            wider_base = trainer_bytes(kind, 2 * vocab, shortest);
    for (int32_t tokens = 2 * shortest; tokens <= 32 * shortest; tokens *= 2) {
        int64_t growth = trainer_bytes(kind, vocab, tokens) - base;
        ck_assert_int_eq(trainer_bytes(kind, 2 * vocab, tokens) - wider_base, growth);
        ck_assert_int_lt(growth / (tokens - shortest), vocab / 10);
    }
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("trainer");
    tcase_add_loop_test(tests, any_number_of_replicas_gives_the_bits_of_one, 0, 2 * LENGTH(MICRO_BATCHES));
    tcase_add_loop_test(tests, a_gap_of_100_leaves_the_gradient_finite, 0, 4);
    tcase_add_loop_test(tests, nan_on_one_replica_makes_all_skip_the_update_and_leaves_no_trace, 0, 3);
    tcase_add_test(tests, each_slice_of_a_long_sample_shows_as_progress);
    tcase_add_loop_test(tests, memory_for_logits_stays_flat_as_sequences_grow, DEVICE_CPU, DEVICE_CUDA + 1);
    return suite_run("trainer", tests);
}
