#include "reshard/planner/recent.h"

#include "reshard/planner/forecast.h"

#include <string.h>

void recent_add(Recent *recent, Lengths lengths) {
    if (recent->count == STEPS_REMEMBERED)
        memmove(recent->lengths, recent->lengths + 1, (size_t)--recent->count * sizeof lengths);
    recent->lengths[recent->count++] = lengths;
}

double recent_replay(const Recent *recent, const Problem *problem, const Lineup *lineup,
                     double seconds[STEPS_REMEMBERED]) {
    Problem then = *problem;
    double sum = 0;
    for (int32_t step = 0; step < recent->count; step++) {
        then.work.lengths = recent->lengths[step];
        sum += seconds[step] = forecast(&then, lineup).step;
    }
    return sum;
}

Lengths lengths_average(const Lengths *lengths, int32_t count) {
    Lengths sum = {0};
    for (const Lengths *step = lengths; step < lengths + count; step++)
        sum = (Lengths){sum.prompt + step->prompt, sum.mean + step->mean, sum.mean_square + step->mean_square,
                        sum.longest + step->longest};
    return (Lengths){sum.prompt / count, sum.mean / count, sum.mean_square / count, sum.longest / count};
}
