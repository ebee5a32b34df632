#include "orchestrator/supervisor/roll_call.h"

#include "base/clock.h"
#include "base/integers.h"
#include "base/memory.h"
#include "orchestrator/supervisor/sentinel.h"

// The job's own watchdog knows more, and gets this long to speak first.
enum { DEFERENCE_SECONDS = 3 };
// However short `timeout` is, ssh and a scheduler get this long to start a rank.
enum { LAUNCH_SECONDS = 60 };

RollCall roll_call_create(const Job *job, int32_t ranks) {
    return (RollCall){NEW(Answerer, ranks), ranks, job->timeout + sentinel_period(job) + DEFERENCE_SECONDS,
                      clock_now()};
}

void roll_call_hear(RollCall *roll, const json_t *note) {
    json_int_t rank = json_integer_value(json_object_get(note, "rank"));
    const char *phase = json_string_value(json_object_get(note, "phase"));
    if (rank < 0 || rank >= roll->count || !phase)
        return;
    roll->ranks[rank].silence = 0;
    snprintf(roll->ranks[rank].phase, sizeof roll->ranks[rank].phase, "%s", phase);
}

bool roll_call_check(RollCall *roll, Error *error) {
    // A longer gap means that we were suspended ourselves, and could not have heard anyone.
    const double longest_gap = 2;
    double now = clock_now(), gap = SMALLER(now - roll->called_at, longest_gap), worst = 0;
    roll->called_at = now;
    Buffer silent = {0};
    for (int32_t rank = 0; rank < roll->count; rank++) {
        Answerer *answerer = &roll->ranks[rank];
        answerer->silence += gap;
        if (answerer->silence <= (answerer->phase[0] ? roll->limit : LARGER(roll->limit, LAUNCH_SECONDS)))
            continue;
        worst = LARGER(worst, answerer->silence);
        buffer_format(&silent, "; rank %d, %s%s", rank,
                      answerer->phase[0] ? "last seen in " : "which never started", answerer->phase);
    }
    bool ok =
        silent.size == 0 || error_set(error, "no sign of life for %.0f s (see the setting `timeout`) from%s",
                                      worst, silent.data + 1);
    buffer_free(&silent);
    return ok;
}
