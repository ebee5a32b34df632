#include "rollout/engine.h"

#include "base/clock.h"
#include "base/random.h"
#include "model/forward.h"

#include <string.h>
#include <xxhash.h>

// A GPU replays one recorded graph for each size of decode batch, so it gets few sizes.
static int32_t padded_rows(const Device *device, int32_t rows) {
    if (device->kind == DEVICE_CPU || rows <= 2)
        return rows;
    return ROUND_UP(rows, rows <= 4 ? 4 : rows <= 64 ? 8 : rows <= 256 ? 16 : 32);
}

enum { REQUEST_BYTES = sizeof(uint64_t) + sizeof(int32_t) };

Engine engine_allocate(const Model *model, SchedulerLimits limits, Arena *arena) {
    int32_t draws = padded_rows(model->device, limits.sequences);
    BatchLimits batch = scheduler_batch_limits(limits);
    batch.rows = LARGER(batch.rows, draws);
    batch.sequences = LARGER(batch.sequences, draws);
    batch.pages++; // for padding
    Engine engine = {.model = model, .limits = limits};
    engine.activations = activations_allocate(model, batch, (Retention){.kv = true},
                                              (int64_t)batch.pages * PAGE_TOKENS, arena);
    engine.head = head_allocate(model, draws, HEAD_SAMPLES, arena);
    engine.requests = arena_take(arena, (size_t)draws * REQUEST_BYTES);
    engine.results = arena_take(arena, (size_t)draws * SAMPLED_BYTES);
    if (limits.parks)
        engine.swap = swap_allocate(model, &engine.activations, arena);
    return engine;
}

void engine_free(Engine *engine) {
    activations_free(&engine->activations);
}

// The arrays of a batch's draws. They share two blocks, so that a batch costs one copy each way.
typedef struct {
    uint64_t *bits;
    int32_t *rows;
    TokenScore *scores;
    int32_t *tokens;
} DrawArrays;

static DrawArrays draw_arrays(void *requests, void *results, int32_t count) {
    DrawArrays arrays = {.bits = requests, .scores = results};
    arrays.rows = (int32_t *)(arrays.bits + count);
    arrays.tokens = (int32_t *)(arrays.scores + count);
    return arrays;
}

static void compute(void *context) {
    const Generation *run = context;
    const Engine *engine = run->engine;
    model_forward(engine->model, &engine->activations, &run->batch);
    if (run->draws == 0)
        return;
    DrawArrays arrays = draw_arrays(engine->requests, engine->results, run->draws);
    head_sample(engine->model, &engine->head, (HeadChunk){&engine->activations, arrays.rows, run->draws},
                run->sampling.temperature, run->sampling.keep, arrays.bits, arrays.scores);
}

// Padding is one-token texts in a page that the scheduler does not know. They all write the same key.
static void pad_batch(Generation *run) {
    BatchBuilder *batch = &run->scheduler.batch;
    int32_t slot = run->engine->limits.pages * PAGE_TOKENS, token = 0;
    Sequence padding = {.rows = 1, .length = 1, .own_pages = batch_add_pages(batch, &slot, 1)};
    for (int32_t rows = padded_rows(run->engine->model->device, run->draws); run->draws < rows; run->draws++)
        batch_add_sequence(batch, padding, &token);
}

static void upload_requests(const Generation *run) {
    size_t bytes = (size_t)run->draws * REQUEST_BYTES;
    memset(run->requests, 0, bytes);
    DrawArrays arrays = draw_arrays(run->requests, run->results, run->draws);
    for (size_t i = 0; i < run->scheduler.draws.count; i++) {
        Draw draw = run->scheduler.draws.items[i];
        uint64_t key =
            random_at(random_at(run->sampling.key, (uint64_t)draw.episode->id), (uint64_t)draw.episode->turn);
        arrays.bits[i] = random_at(key, (uint64_t)draw.episode->completion_length);
        arrays.rows[i] = draw.row;
    }
    Device *device = run->engine->model->device;
    device->ops->upload(device, run->engine->requests, run->requests, bytes);
}

// All that `compute` depends on, for a decode batch.
static uint64_t replay_key(const Generation *run) {
    const Engine *engine = run->engine;
    struct {
        const void *weights, *memory;
        int64_t pages;
        int32_t rows;
        float temperature;
        Truncation keep;
    } key = {engine->model->weights,    engine->requests,  engine->limits.pages, run->draws,
             run->sampling.temperature, run->sampling.keep};
    return XXH3_64bits(&key, sizeof key);
}

static void start_batch(Generation *run) {
    const Engine *engine = run->engine;
    Device *device = engine->model->device;
    run->draws = (int32_t)run->scheduler.draws.count;
    bool is_replayed = run->scheduler.batch.tokens.count == (size_t)run->draws;
    if (is_replayed)
        pad_batch(run);
    run->batch = model_stage(engine->model, &engine->activations, &run->scheduler.batch);
    upload_requests(run);
    if (run->unread.count > 0)
        device->ops->resolve_tokens(device, (int32_t *)run->batch.tokens,
                                    draw_arrays(engine->requests, engine->results, run->unread_draws).tokens,
                                    run->batch.rows);
    if (is_replayed)
        group_replay(engine->model->peers, device, replay_key(run), compute, run);
    else
        compute(run);
}

static Ending ending_after(const Generation *run, const Episode *episode, int32_t token) {
    for (int32_t i = 0; i < run->sampling.eos_count; i++)
        if (token == run->sampling.eos_ids[i])
            return ENDING_EOS;
    if (run->hooks.meets_stop && run->hooks.meets_stop(run->hooks.context, episode))
        return ENDING_STOP;
    return episode->completion_length >= run->sampling.max_new_tokens ? ENDING_LENGTH : ENDING_NONE;
}

// Each of the batch's draws gets a token that stands for it, as DeviceOps.resolve_tokens reads them. Returns
// whether any of them is sure to be its sample's last.
static bool expect_tokens(Generation *run) {
    Device *device = run->engine->model->device;
    device->ops->download_begin(device, run->engine->results, (size_t)run->draws * SAMPLED_BYTES);
    run->unread_draws = run->draws;
    bool ends_any = false;
    for (int32_t i = 0; i < (int32_t)run->scheduler.draws.count; i++) {
        Episode *episode = run->scheduler.draws.items[i].episode;
        bool has_ended = episode->ending != ENDING_NONE;
        PUSH(&run->unread, has_ended ? NULL : episode);
        if (has_ended)
            continue;
        episode_append(episode, ~i, 0, run->sampling.version);
        ends_any |= episode->completion_length >= run->sampling.max_new_tokens;
    }
    return ends_any;
}

static void take_token(const Generation *run, Episode *episode, int32_t token, TokenScore score) {
    episode->tokens[episode->prompt_length + episode->completion_length - 1] = token;
    episode->logprobs[episode->completion_length - 1] = score.logprob;
    episode->entropy += score.entropy;
    episode->ending = ending_after(run, episode, token);
    if (episode->ending != ENDING_NONE && run->hooks.ended)
        run->hooks.ended(run->hooks.context, episode);
}

// The tokens also replace their stand-ins in the host's copy of the batch that has been started since.
static void read_tokens(Generation *run) {
    if (run->unread.count == 0)
        return;
    Device *device = run->engine->model->device;
    device->ops->download_end(device, run->results, (size_t)run->unread_draws * SAMPLED_BYTES);
    DrawArrays arrays = draw_arrays(run->requests, run->results, run->unread_draws);
    for (size_t i = 0; i < run->unread.count; i++)
        if (run->unread.items[i])
            take_token(run, run->unread.items[i], arrays.tokens[i], arrays.scores[i]);
    run->unread.count = 0;
    int32_t *tokens = run->scheduler.batch.tokens.items;
    for (size_t row = 0; row < run->scheduler.batch.tokens.count; row++)
        tokens[row] = tokens[row] < 0 ? arrays.tokens[~tokens[row]] : tokens[row];
}

void generation_begin(Generation *run, const Engine *engine, Sampling sampling, SamplingHooks hooks) {
    *run = (Generation){.engine = engine,
                        .sampling = sampling,
                        .hooks = hooks,
                        .swap = engine->swap,
                        .requests = memory_zeroed((size_t)engine->head.capacity, REQUEST_BYTES),
                        .results = memory_zeroed((size_t)engine->head.capacity, SAMPLED_BYTES)};
    Parking parking = {PARKING_AUTO};
    if (engine->limits.parks)
        parking = (Parking){sampling.parking,
                            (int64_t)(sampling.host_bytes / (double)swap_page_bytes(engine->model))};
    run->scheduler = scheduler_create(
        engine->limits, paged_cache_open(engine->limits.pages, swap_mover(&run->swap)), parking);
}

void generation_add(Generation *run, Episode *episodes, int32_t count) {
    scheduler_add(&run->scheduler, episodes, count);
}

bool generation_step(Generation *run) {
    Scheduler *scheduler = &run->scheduler;
    if (!scheduler_next(scheduler))
        return false;
    double began = clock_now(), rows = (double)scheduler->batch.tokens.count;
    start_batch(run);
    read_tokens(run);
    // The next batch starts before this one's tokens are read, so that the device never waits for the host. A
    // sample that ends early then costs one row more. Samples that park cannot do this.
    bool must_wait = expect_tokens(run) || run->engine->limits.parks;
    if (must_wait && run->draws > 0) {
        read_tokens(run);
        run->token_seconds = quickest(run->token_seconds, (clock_now() - began) / rows);
    }
    scheduler_retire(scheduler);
    return true;
}

bool generation_is_busy(const Generation *run) {
    return run->scheduler.samples.count + run->scheduler.parked.count > 0;
}

ParkingCosts generation_costs(const Generation *run) {
    return (ParkingCosts){run->swap.page_seconds, run->token_seconds};
}

void generation_end(Generation *run) {
    read_tokens(run);
    scheduler_retire(&run->scheduler);
    for (size_t i = 0; run->hooks.ended && i < run->scheduler.samples.count; i++)
        run->hooks.ended(run->hooks.context, run->scheduler.samples.items[i].episode);
    scheduler_drop_all(&run->scheduler);
    scheduler_free(&run->scheduler);
    free(run->unread.items);
    free(run->requests);
    free(run->results);
}
