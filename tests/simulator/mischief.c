#include "tests/simulator/mischief.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

// Of 1 to `most`, one that divides `whole`, except now and then.
static int32_t random_part(Dice *dice, int32_t whole, int32_t most) {
    int32_t part = dice_between(dice, 1, most);
    while (whole % part != 0 && dice_chance(dice, 0.97))
        part = dice_between(dice, 1, most);
    return part;
}

static json_t *random_rescale(const Fleet *fleet, Dice *dice) {
    int32_t workers = dice_between(dice, 1, fleet->count + 1), power_of_two = workers & -workers;
    int32_t rollout_tp = random_part(dice, power_of_two, MOST_RANKS);
    int32_t trainer_tp = random_part(dice, power_of_two, MOST_RANKS);
    int32_t trainer_cp = random_part(dice, workers / trainer_tp, 4), env_workers = dice_between(dice, 1, 4);
    bool shards = dice_chance(dice, 0.4);
    return json_pack("{s:s, s:i, s:i, s:i, s:i, s:b, s:i, s:b}", "command", "rescale", "workers", workers,
                     "rollout_tp", rollout_tp, "trainer_tp", trainer_tp, "trainer_cp", trainer_cp,
                     "shard_weights", shards, "env_workers", env_workers, "dry_run", dice_chance(dice, 0.2));
}

static void command(Mischief *mischief, json_t *command) {
    mischief->unanswered |= (uint64_t)1 << mischief->commands;
    message_send_json(mischief->link, controller_address, (Message){MESSAGE_COMMAND, mischief->commands++},
                      command);
    json_decref(command);
}

static void freeze(Fleet *fleet, SimRank *rank, double seconds) {
    rank->frozen_until = fmax(rank->frozen_until, fleet->network.now + seconds);
}

static void end_launch(Mischief *mischief, SimRank *victim) {
    Coverage *coverage = &mischief->fleet->ledger->coverage;
    mischief->may_end_launch = false;
    switch (dice_between(&mischief->fleet->dice, 0, 2)) {
    case 0:
        coverage->kills++;
        _exit(EXIT_KILLED);
    case 1:
        coverage->hangs++;
        fprintf(stderr, "hangs: rank %d\n", victim->number);
        freeze(mischief->fleet, victim, INFINITY);
        break;
    default:
        coverage->stops++;
        command(mischief, json_pack("{s:s}", "command", "stop"));
    }
}

static void strike(void *context, Buffer *data) {
    enum { MOST_COMMANDS = 63 };
    (void)data;
    Mischief *mischief = context;
    Fleet *fleet = mischief->fleet;
    Dice *dice = &fleet->dice;
    if (mischief->is_over || mischief->commands == MOST_COMMANDS)
        return;
    SimRank *victim = &fleet->ranks[dice_between(dice, 0, fleet->count - 1)];
    int32_t roll = dice_between(dice, 0, 9);
    if (roll < 2 && mischief->may_end_launch) {
        end_launch(mischief, victim);
    } else if (roll == 2) {
        fleet->ledger->coverage.pauses++;
        freeze(fleet, victim, 2);
    } else if (roll < 5) {
        command(mischief, json_pack("{s:s}", "command", roll == 3 ? "checkpoint" : "status"));
    } else {
        command(mischief, random_rescale(fleet, dice));
    }
    network_after(&fleet->network, dice_seconds(dice, 0.7), strike, mischief, NULL);
}

// Each command gets one answer. One that crosses the job's end gets none, and so only the last few may lack
// it.
static void hear(void *context) {
    Mischief *mischief = context;
    for (Message message; network_take(mischief->link, &message); message_free(&message)) {
        uint64_t bit = (uint64_t)1 << message.tag, unanswered = mischief->unanswered;
        if (message.kind == MESSAGE_QUIT) {
            mischief->is_over = true;
            REQUIRE(unanswered == 0 || unanswered + (unanswered & -unanswered) == (uint64_t)1
                                                                                      << mischief->commands);
        } else {
            REQUIRE(!mischief->is_over && unanswered & bit);
            mischief->unanswered ^= bit;
        }
    }
}

void mischief_start(Mischief *mischief, Fleet *fleet, bool may_end_launch) {
    *mischief =
        (Mischief){fleet, network_join(&fleet->network, operator_address, hear, mischief), may_end_launch};
    if (!fleet->is_calm)
        network_after(&fleet->network, random_unit(dice_bits(&fleet->dice)), strike, mischief, NULL);
}
