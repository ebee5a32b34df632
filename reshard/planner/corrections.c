// An error that appears just when a role takes a new TP belongs to that TP. Any other is taken to hold
// for every layout, so a machine that slows down does not make the layouts left behind look better.
#include "reshard/planner/corrections.h"

#include <math.h>

enum { STEPS_TO_NOTICE = 3, STEPS_TO_SETTLE = 16 };

static const double NOISE = 1.1; // a step within this factor of its forecast tells of no change
static const double QUICK_GAIN = 0.2, CALM_GAIN = 0.05;

static double or_one(double correction) {
    return correction > 0 ? correction : 1;
}

static void correct(double *correction, double measured, double predicted, double gain) {
    if (measured <= 0 || predicted <= 0)
        return;
    // Once there is a history, one stalled step may not count for much.
    double limit = gain < 1 ? 2 : 100, ratio = fmin(fmax(measured / predicted, 1 / limit), limit);
    *correction = fmin(fmax(or_one(*correction) * pow(ratio, gain), 1e-3), 1e3);
}

// Near equals differ by less than the noise of a step, so small errors are averaged over many.
static void learn_part(Problem *problem, Experience *experience, const Lineup *lineup, int32_t index,
                       double measured, double predicted) {
    Part *part = &problem->parts[index];
    Size *size = &part->sizes[part_size(part, lineup->teams[index].tp) - part->sizes];
    size->correction = or_one(size->correction); // it has now been timed
    int32_t learned = ++experience->lessons[index], tp_learned = ++experience->tp_lessons[index];
    bool is_calm = measured < NOISE * predicted && predicted < NOISE * measured;
    if (learned > tp_learned && tp_learned <= (is_calm ? STEPS_TO_SETTLE : STEPS_TO_NOTICE))
        correct(&size->correction, measured, predicted, 1.0 / (tp_learned + 1));
    else
        correct(&part->correction, measured, predicted,
                fmax(1.0 / learned, is_calm ? CALM_GAIN : QUICK_GAIN));
}

void corrections_learn(Problem *problem, Experience *experience, const Lineup *lineup,
                       const Timings *timings) {
    if (experience->steps++ == 0) // the first step pays for page faults and recordings
        return;
    Forecast expected = forecast(problem, lineup);
    for (int32_t index = 0; index < MAX_PARTS; index++)
        if (problem->parts[index].task != PART_ABSENT && timings->seconds[index] > 0)
            learn_part(problem, experience, lineup, index, timings->seconds[index], expected.seconds[index]);
    // The phase also hashes the weights, which swamps a small sync.
    if (expected.sync > 0.01 * expected.step)
        correct(&problem->sync_correction, timings->sync, expected.sync, QUICK_GAIN);
}

void corrections_learn_move(Problem *problem, Experience *experience, const Lineup *from, const Lineup *to,
                            double overrun) {
    correct(&problem->move_correction, overrun, 1, 0.7);
    experience->steps = 0;
    for (int32_t part = 0; part < MAX_PARTS; part++)
        if (from->teams[part].tp != to->teams[part].tp)
            experience->tp_lessons[part] = 0;
}

Problem corrections_hope(const Problem *problem) {
    const double hoped = 0.95;
    Problem hopeful = *problem;
    for (Part *part = hopeful.parts; part < hopeful.parts + MAX_PARTS; part++)
        for (Size *size = part->sizes; size < part->sizes + part->size_count; size++)
            size->correction = size->correction > 0 ? size->correction : hoped;
    return hopeful;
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
