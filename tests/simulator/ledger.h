// What the simulated model has learned, in memory that outlives a launch. A "model" is a hash of all that it
// was trained on, and the tokens that it samples follow from that hash. So a sample that is lost, repeated,
// reordered or drawn from the wrong weights changes every later hash, as it would change real weights.
#pragma once

#include "base/episode.h"
#include "orchestrator/spec/job.h"

enum { MOST_STEPS = 12, MOST_EPISODES = 4096 };

// Ids of configs/lookup/model. Those below TOKEN_CALL are plain text.
enum { TOKEN_CALL = 5, TOKEN_END = 13 };

// How often each thing happened, so that a test can tell that its seeds reach it.
typedef struct {
    int64_t kills, hangs, pauses, stops, moves, refusals, saves, failed_saves;
    int64_t stale_tokens, given_tokens, recalled_episodes, preemptions, restored_keys, repeated_updates;
    int64_t widest_passes, sliced_passes, team_passes, team_rounds, idle_rounds, cp_moves, sharding_moves;
} Coverage;

typedef struct {
    uint64_t weights[MOST_STEPS + 1]; // after each step
    struct {
        int32_t step, times;
        bool is_in_gradient;  // which no update has taken yet
    } trained[MOST_EPISODES]; // by id
    Coverage coverage;
} Ledger;

// The next token of an episode under a version of the weights.
int32_t ledger_draw(const Ledger *ledger, const Episode *episode, int32_t position, int32_t version);
// Checks an episode that the weights of `version` are trained on, counts it, and returns its hash.
uint64_t ledger_train(Ledger *ledger, const Job *job, const Episode *episode, int32_t version);
// For a launch that resumes: later steps are undone.
void ledger_rewind(Ledger *ledger, int32_t step);
// What a role that scores makes of a token.
float ledger_score(const Episode *episode, int32_t token);
