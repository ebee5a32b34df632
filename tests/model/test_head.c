// The shards of a head give the results of a whole one, to the bit, and send little.
#include "base/memory.h"
#include "comm/counted.h"
#include "model/architecture.h"
#include "model/head.h"
#include "tests/support/host_shards.h"
#include "tests/support/suite.h"
#include "tests/support/thread_group.h"

#include <math.h>

enum { HIDDEN = 16, ROWS = 61, MOST_VOCAB = 2000 };

// Some leave shards with no token, or end in part of a block.
static const int32_t vocabularies[] = {1, 100, 128, 300, 1153, MOST_VOCAB}, layouts[] = {2, 3, 4, 8, 9};
static const Truncation truncations[] = {{0, 1}, {1, 1}, {5, 1}, {0, 0.9F}, {40, 0.7F}};
static const int32_t counts[] = {1, 3, ROWS}; // of rows; some leave shards with none

typedef struct {
    char sampled[LENGTH(truncations)][LENGTH(counts)][ROWS * SAMPLED_BYTES];
    TokenScore scores[2][ROWS]; // with and without keeping the logits
    float values[ROWS];
} Results;

typedef struct {
    ModelConfig config;
    ParamTable table;
    Results of_shard[MAX_LEAVES];
    float d_logits[ROWS][MOST_VOCAB];
    int64_t sent_bytes[MAX_LEAVES][PURPOSE_COUNT]; // to draw ROWS tokens with no truncation
} Trial;

static void sample(Results *results, const Model *model, const Head *head, HeadChunk chunk,
                   int64_t *sent_bytes) {
    uint64_t draws[ROWS];
    for (int32_t row = 0; row < ROWS; row++)
        draws[row] = row == 1 ? UINT64_MAX : random_at(1, (uint64_t)row);
    head_sample(model, head, chunk, 3, truncations[0], draws, (TokenScore *)results->sampled[0][2]);
    counted_collect(model->peers, sent_bytes);
    for (size_t i = 0; i < LENGTH(truncations); i++) {
        for (size_t j = 0; j < LENGTH(counts); j++) {
            chunk.count = counts[j];
            head_sample(model, head, chunk, 3, truncations[i], draws, (TokenScore *)results->sampled[i][j]);
        }
    }
}

static void score(Trial *trial, const Model *model, const Head *head, HeadChunk chunk) {
    Results *results = &trial->of_shard[model_shard(model)];
    int32_t tokens[ROWS];
    TokenLoss losses[ROWS];
    for (int32_t row = 0; row < ROWS; row++) {
        tokens[row] = row * (trial->config.vocab - 1) / (ROWS - 1);
        losses[row] = (TokenLoss){.d_logprob = 0.5F, .d_entropy = (float)(row % 2)};
    }
    head_score(model, head, chunk, 0.7F, tokens, results->scores[0], false);
    Logits logits = head_score(model, head, chunk, 0.7F, tokens, results->scores[1], true);
    model->device->ops->logits_backward(model->device, head->logits, &logits, tokens, results->scores[1],
                                        losses);
    for (int32_t row = 0; row < ROWS; row++)
        memcpy(trial->d_logits[row] + logits.first, head->logits + row * logits.stride,
               (size_t)logits.vocab * sizeof(float));
}

static void run_shard(Group *group, void *context) {
    Trial *trial = context;
    Shards weights =
        shards_create(NULL, &trial->table, (Mesh){.tp = group->size, .dp = 1}, group->member, DTYPE_F32);
    Error error;
    weights.device = device_open((DeviceRequest){DEVICE_CPU, .threads = 1, .exact = true}, &error);
    char *weight_memory = shards_allocate_on_host(&weights);
    host_shards_fill(&weights, 7);
    Model model = {weights.device, &trial->config, &weights, .peers = counted_open(group, PURPOSE_TP)};
    Arena needed = {0};
    head_allocate(&model, ROWS, HEAD_SAMPLES, &needed);
    Arena arena = {weights.device->ops->allocate(weights.device, needed.used), .capacity = needed.used};
    memset(arena.base, 0xff, arena.capacity);
    Head head = head_allocate(&model, ROWS, HEAD_SAMPLES, &arena);

    float hidden[ROWS * HIDDEN];
    int32_t rows[ROWS];
    for (int32_t i = 0; i < ROWS * HIDDEN; i++) {
        hidden[i] = i / HIDDEN == 5 ? NAN : (float)random_unit(random_at(2, (uint64_t)i)) * 4 - 2;
        rows[i / HIDDEN] = ROWS - 1 - i / HIDDEN;
    }
    HeadChunk chunk = {&(Activations){.hidden = hidden}, rows, ROWS};
    if (trial->config.value_head) {
        head_values(&model, &head, chunk, trial->of_shard[group->member].values);
    } else {
        sample(&trial->of_shard[group->member], &model, &head, chunk, trial->sent_bytes[group->member]);
        score(trial, &model, &head, chunk);
    }

    model.peers->ops->close(model.peers);
    weights.device->ops->release(weights.device, arena.base);
    weights.device->ops->close(weights.device);
    free(weight_memory);
    shards_free(&weights);
}

static Trial *run_trial(int32_t vocab, bool value_head, int32_t shards) {
    json_t *json = json_pack("{s:s, s:i, s:i, s:i, s:i, s:i, s:i}", "model_type", "llama", "vocab_size",
                             vocab, "hidden_size", HIDDEN, "intermediate_size", 72, "num_hidden_layers", 1,
                             "num_attention_heads", shards, "head_dim", 2);
    Trial *trial = NEW(Trial, 1);
    Error error;
    ck_assert_msg(model_config_parse(&trial->config, json, &error), "%s", error.message);
    trial->config.value_head = value_head;
    trial->config.layers = 0; // so that the head's weights do not depend on the number of heads
    trial->table = param_table_create(&trial->config);
    thread_group_run(shards, run_shard, trial);
    param_table_free(&trial->table);
    json_decref(json);
    return trial;
}

static void check_layouts(int32_t vocab, bool value_head) {
    Trial *whole = run_trial(vocab, value_head, 1);
    const Results *wanted = whole->of_shard;
    ck_assert(value_head ? wanted->values[0] != 0 : vocab == 1 || wanted->scores[0][0].logprob < 0);
    for (size_t i = 0; i < LENGTH(layouts); i++) {
        Trial *cut = run_trial(vocab, value_head, layouts[i]);
        for (int32_t shard = 0; shard < layouts[i]; shard++)
            ck_assert_msg(memcmp((char *)&cut->of_shard[shard], (const char *)wanted, sizeof *wanted) == 0,
                          "shard %d of %d differs", shard, layouts[i]);
        ck_assert_mem_eq((char *)cut->d_logits, (char *)whole->d_logits, sizeof whole->d_logits);
        free(cut);
    }
    free(whole);
}

START_TEST(shards_sample_and_score_as_one) {
    check_layouts(vocabularies[_i], false);
}
END_TEST

START_TEST(shards_give_the_values_of_one) {
    check_layouts(300, true);
}
END_TEST

// Gathering the logits, each shard would send its own to all others.
START_TEST(shards_send_a_small_part_of_their_logits) {
    int32_t shards = layouts[_i];
    Trial *trial = run_trial(MOST_VOCAB, false, shards);
    int64_t sent_bytes = 0, gathered = (int64_t)sizeof(float) * ROWS * MOST_VOCAB * (shards - 1);
    for (int32_t shard = 0; shard < shards; shard++)
        sent_bytes += trial->sent_bytes[shard][PURPOSE_TP];
    ck_assert_int_gt(sent_bytes, 0);
    ck_assert_int_lt(sent_bytes, gathered / 20);
    free(trial);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("head");
    tcase_add_loop_test(tests, shards_sample_and_score_as_one, 0, LENGTH(vocabularies));
    tcase_add_test(tests, shards_give_the_values_of_one);
    tcase_add_loop_test(tests, shards_send_a_small_part_of_their_logits, 0, LENGTH(layouts));
    return suite_run("head", tests);
}
