#include "reshard/offload.h"

// A GPU takes about as long to fetch a model as to run this many tokens through it. Both times grow with
// the model, so this is the ratio of its GEMMs' multiply-adds to the weights that its bus carries meanwhile.
static const double tokens_a_fetch = 16384;

static bool is_better(OffloadOutcome offloaded, OffloadOutcome resident) {
    if (!resident.fits_device)
        return offloaded.fits_device;
    return offloaded.fits_device && offloaded.fits_host &&
           resident.recomputed - offloaded.recomputed > tokens_a_fetch;
}

Offload offload_choose(Offload least, Offload most, OffloadTrial trial, void *context) {
    if (least.optimizer == most.optimizer && least.frozen == most.frozen)
        return most;
    for (int optimizer = least.optimizer; optimizer <= most.optimizer; optimizer++) {
        Offload resident = {optimizer, least.frozen}, offloaded = {optimizer, most.frozen};
        OffloadOutcome outcome = trial(context, resident);
        bool can_gain = least.frozen != most.frozen && (!outcome.fits_device || outcome.recomputed > 0);
        if (can_gain && is_better(trial(context, offloaded), outcome))
            return offloaded;
        if (outcome.fits_device)
            return resident;
    }
    return most;
}
