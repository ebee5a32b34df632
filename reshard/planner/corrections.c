// An error that appears just when a role takes a new TP belongs to that TP. Any other is taken to hold
// for every layout, so a machine that slows down does not make the layouts left behind look better.
#include "reshard/planner/corrections.h"

#include <math.h>

enum { STEPS_TO_SETTLE = 3 };

static void correct(double *correction, double measured, double predicted, double gain) {
    if (measured <= 0 || predicted <= 0)
        return;
    // Once there is a history, one stalled step may not count for much.
    double limit = gain < 1 ? 2 : 100, ratio = fmin(fmax(measured / predicted, 1 / limit), limit);
    *correction = fmin(fmax((*correction > 0 ? *correction : 1) * pow(ratio, gain), 1e-3), 1e3);
}

// Beside other work a sampler shows only how long it was waited for. If it was not, it may have taken
// any time up to theirs.
static double sampling_time(const Problem *problem, const Forecast *expected, const Timings *timings) {
    double waited = timings->seconds[problem->sampler];
    if (!expected->overlaps)
        return waited;
    double all = forecast_step(problem, timings->seconds, 0, false);
    return waited > 0.05 * all ? all : fmin(all, expected->seconds[problem->sampler]);
}

void corrections_learn(Problem *problem, Experience *experience, const Lineup *lineup,
                       const Timings *timings) {
    if (experience->steps++ == 0) // the first step pays for page faults and recordings
        return;
    const double least_gain = 0.2;
    Forecast expected = forecast(problem, lineup);
    double gain = fmax(least_gain, 1.0 / ++experience->lessons);
    for (int32_t index = 0; index < MAX_PARTS; index++) {
        Part *part = &problem->parts[index];
        if (part->task == PART_ABSENT)
            continue;
        double measured =
            index == problem->sampler ? sampling_time(problem, &expected, timings) : timings->seconds[index];
        Size *size = &part->sizes[part_size(part, lineup->teams[index].tp) - part->sizes];
        int32_t settled = experience->steps - 1;
        if (experience->with_new_tp >> index & 1 && settled <= STEPS_TO_SETTLE &&
            experience->lessons > settled)
            correct(&size->correction, measured, expected.seconds[index], 1.0 / (settled + 1));
        else
            correct(&part->correction, measured, expected.seconds[index], gain);
    }
    // The phase also hashes the weights, which swamps a small sync.
    if (expected.sync > 0.01 * expected.step)
        correct(&problem->sync_correction, timings->sync, expected.sync, least_gain);
}

void corrections_learn_move(Problem *problem, Experience *experience, const Lineup *from, const Lineup *to,
                            double overrun) {
    correct(&problem->move_correction, overrun, 1, 0.7);
    *experience = (Experience){.lessons = experience->lessons};
    for (int32_t part = 0; part < MAX_PARTS; part++)
        experience->with_new_tp |= (PartSet)(from->teams[part].tp != to->teams[part].tp) << part;
}

static double or_one(double correction) {
    return correction > 0 ? correction : 1;
}

void corrections_inherit(Problem *problem, const Problem *earlier) {
    problem->sync_correction = or_one(earlier->sync_correction);
    problem->move_correction = or_one(earlier->move_correction);
    for (int32_t index = 0; index < MAX_PARTS; index++) {
        Part *part = &problem->parts[index];
        part->correction = or_one(earlier->parts[index].correction);
        for (Size *size = part->sizes; size < part->sizes + part->size_count; size++) {
            const Size *known = part_size(&earlier->parts[index], size->tp);
            size->correction = known ? known->correction : 0;
        }
    }
}
