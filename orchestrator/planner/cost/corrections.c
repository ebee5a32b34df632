// An error that appears just when a role takes a new replica size, or shards its weights, belongs to that.
// Any other is taken to hold for every layout, so a machine that slows down does not make the layouts left
// behind look better.
#include "orchestrator/planner/cost/corrections.h"

#include <math.h>

enum { STEPS_AT_NEW_SIZE = 4 };

static const double GAIN = 0.2;

static void correct(double *correction, double measured, double predicted, double gain) {
    if (measured <= 0 || predicted <= 0)
        return;
    double limit = gain < 1 ? 2 : 100; // once there is a history, one stalled step may not count for much
    *correction += gain * log(fmin(fmax(measured / predicted, 1 / limit), limit));
    *correction = fmin(fmax(*correction, log(1e-3)), log(1e3));
}

static void learn_role(Problem *problem, Role role, Mesh mesh, double measured, double predicted) {
    Corrections *corrections = &problem->corrections;
    const RoleProfile *profile = &problem->roles[role];
    int32_t timed = ++corrections->timed[role], at_size = ++corrections->timed_at_size[role];
    if (timed > at_size && at_size <= STEPS_AT_NEW_SIZE)
        correct(&corrections->sizes[role][mesh.partitioned][replica_size(profile, mesh) - profile->sizes],
                measured, predicted, 1.0 / (at_size + 1));
    else
        correct(&corrections->roles[role], measured, predicted, fmax(1.0 / timed, GAIN));
}

void corrections_learn(Problem *problem, const Placement *placement, const Timings *timings) {
    if (problem->corrections.steps++ == 0) // the first step pays for page faults and CUDA graphs
        return;
    Forecast expected = forecast(problem, placement);
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (placement->pools[role].count > 0 && timings->seconds[role] > 0)
            learn_role(problem, role, placement->pools[role].mesh, timings->seconds[role],
                       expected.seconds[role]);
    // The phase also hashes the weights, which swamps a small sync.
    if (expected.sync > 0.01 * expected.step)
        correct(&problem->corrections.sync, timings->sync, expected.sync, GAIN);
}

void corrections_learn_move(Corrections *corrections, const Placement *from, const Placement *to,
                            double overrun) {
    correct(&corrections->move, overrun, 1, 0.7);
    corrections->steps = 0;
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (!meshes_cut_alike(from->pools[role].mesh, to->pools[role].mesh) ||
            from->pools[role].mesh.partitioned != to->pools[role].mesh.partitioned)
            corrections->timed_at_size[role] = 0;
}
