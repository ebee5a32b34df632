#include "tests/simulator/ledger.h"

#include "orchestrator/spec/roles.h"

#include "base/random.h"

#include <string.h>

int32_t ledger_draw(const Ledger *ledger, const Episode *episode, int32_t position, int32_t version) {
    if (episode_completion(episode)[position - 1] == TOKEN_CALL)
        return TOKEN_END;
    uint64_t bits = random_at(random_at(ledger->weights[version], (uint64_t)episode->id), (uint64_t)position);
    int32_t roll = (int32_t)random_below(bits, 12);
    return roll == 0 ? TOKEN_END : roll < 3 ? TOKEN_CALL : roll % TOKEN_CALL;
}

float ledger_score(const Episode *episode, int32_t token) {
    return -(float)random_unit(random_at((uint64_t)episode->id, (uint64_t)token));
}

static uint64_t hash_float(uint64_t hash, float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return random_at(hash, bits);
}

static void check_token(Ledger *ledger, const Job *job, const Episode *episode, int32_t token,
                        int32_t version) {
    int32_t sampled_by = episode_version(episode, token);
    REQUIRE(sampled_by <= version && version - sampled_by <= job->rollout.max_lag);
    REQUIRE(episode_completion(episode)[token] == ledger_draw(ledger, episode, token, sampled_by));
    REQUIRE(!job_needs_role(job, ROLE_REFERENCE) ||
            episode->reference_logprobs[token] == ledger_score(episode, token));
    ledger->coverage.stale_tokens += sampled_by < version;
}

uint64_t ledger_train(Ledger *ledger, const Job *job, const Episode *episode, int32_t version) {
    REQUIRE(episode->id < MOST_EPISODES && episode->ending != ENDING_NONE);
    int32_t *step = &ledger->trained[episode->id].step;
    REQUIRE(*step == 0 || *step == version + 1);
    *step = version + 1;
    REQUIRE(++ledger->trained[episode->id].times <= job->trainer.epochs);

    uint64_t hash = hash_float(hash_float((uint64_t)episode->id, episode->advantage), episode->weight);
    for (int32_t i = 0; i < episode->prompt_length + episode->completion_length; i++)
        hash = random_at(hash, (uint64_t)episode->tokens[i]);
    for (int32_t token = 0; token < episode->completion_length; token++) {
        if (episode_is_given(episode, token))
            ledger->coverage.given_tokens++;
        else
            check_token(ledger, job, episode, token, version);
    }
    return hash;
}

void ledger_rewind(Ledger *ledger, int32_t step) {
    for (int32_t id = 0; id < MOST_EPISODES; id++)
        if (ledger->trained[id].step > step)
            memset(&ledger->trained[id], 0, sizeof ledger->trained[id]);
}
