// The rows that `baton reward` reads. Parts: two rows as JSON, which may be of one group.
#include "orchestrator/cli/rehearsal.h"
#include "tests/fuzz/fuzz.h"

static void take_row(Rehearsal *rehearsal, FuzzBytes text) {
    static RewardSpec reward = {REWARD_PYTHON};
    static const Job job = {.env.rewards = {&reward, 1}};
    json_t *row = json_loadb(text.data, text.size, JSON_ALLOW_NUL, NULL);
    Error error;
    if (!json_is_object(row) || !rehearsal_check_row(row, &error) ||
        (rehearsal->samples.count > 0 && !rehearsal_fits(rehearsal, row))) {
        json_decref(row);
        return;
    }
    rehearsal_add(rehearsal, &(PromptSet){&job}, (Prompt){.row = row});
    REQUIRE(rehearsal_fits(rehearsal, row));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    FuzzBytes rest = fuzz_bytes(data, size);
    Rehearsal rehearsal = {0};
    take_row(&rehearsal, fuzz_part(&rest));
    take_row(&rehearsal, rest);
    rehearsal_free(&rehearsal);
    return 0;
}
