// Each duty in turn is taken back and poured over its least loaded candidates. That is coordinate
// descent on the sum of squared loads, whose minimum also has the least possible largest load.
#include "reshard/balance.h"

#include "base/integers.h"

enum { MAX_SWEEPS = 16, SETTLED_FRACTION = 1024 };

static void pour(const Duty *duty, Candidate *candidates, int32_t count, int64_t *loads) {
    for (int32_t left = duty->units; left > 0;) {
        Candidate *least = candidates;
        for (int32_t i = 1; i < count; i++)
            if (loads[candidates[i].device] < loads[least->device])
                least = &candidates[i];
        // The least loaded would get at least its even part if the units were dealt one by one.
        int32_t units = LARGER(left / count, 1);
        least->units += units;
        loads[least->device] += units * duty->unit_bytes;
        left -= units;
    }
}

// Returns the bytes that changed hands. `before` has room for the candidates.
static int64_t pour_again(const Duty *duty, Candidate *candidates, int64_t *loads, int32_t *before) {
    for (int32_t i = 0; i < duty->count; i++) {
        before[i] = candidates[i].units;
        loads[candidates[i].device] -= before[i] * duty->unit_bytes;
        candidates[i].units = 0;
    }
    pour(duty, candidates, duty->count, loads);
    int64_t moved = 0;
    for (int32_t i = 0; i < duty->count; i++)
        moved += LARGER(candidates[i].units - before[i], 0) * duty->unit_bytes;
    return moved;
}

void duties_balance(Duties *duties, int32_t devices) {
    int64_t *loads = NEW(int64_t, devices), total = 0;
    int32_t *before = NEW(int32_t, devices);
    for (size_t i = 0; i < duties->list.count; i++) {
        const Duty *duty = &duties->list.items[i];
        pour(duty, &duties->candidates.items[duty->first], duty->preferred ? duty->preferred : duty->count,
             loads);
        total += duty->units * duty->unit_bytes;
    }
    int64_t moved = total;
    for (int sweep = 0; sweep < MAX_SWEEPS && moved > total / SETTLED_FRACTION; sweep++) {
        moved = 0;
        for (size_t i = 0; i < duties->list.count; i++) {
            const Duty *duty = &duties->list.items[i];
            if (duty->count > 1 && duty->unit_bytes > 0)
                moved += pour_again(duty, &duties->candidates.items[duty->first], loads, before);
        }
    }
    free(before);
    free(loads);
}
