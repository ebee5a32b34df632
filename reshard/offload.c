#include "reshard/offload.h"

// A GPU takes about as long to fetch a model as to run this many tokens through it. Both times grow with
// the model, so this is the ratio of its GEMMs' multiply-adds to the weights that its bus carries meanwhile.
static const double tokens_a_fetch = 16384;

static bool is_better(OffloadOutcome visiting, OffloadOutcome staying) {
    if (!staying.fits_device)
        return visiting.fits_device;
    return visiting.fits_device && visiting.fits_host &&
           staying.recomputed - visiting.recomputed > tokens_a_fetch;
}

Offload offload_choose(Offload least, Offload most, OffloadTrial trial, void *context) {
    if (least.optimizer == most.optimizer && least.reference == most.reference)
        return most;
    for (int optimizer = least.optimizer; optimizer <= most.optimizer; optimizer++) {
        Offload staying = {optimizer, least.reference}, visiting = {optimizer, most.reference};
        OffloadOutcome outcome = trial(context, staying);
        bool can_gain = least.reference != most.reference && (!outcome.fits_device || outcome.recomputed > 0);
        if (can_gain && is_better(trial(context, visiting), outcome))
            return visiting;
        if (outcome.fits_device)
            return staying;
    }
    return most;
}
