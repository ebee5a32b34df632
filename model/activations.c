#include "model/activations.h"

#include "base/memory.h"
#include "model/architecture.h"

#include <string.h>

size_t activations_slot_bytes(const Model *model) {
    return (size_t)model_cost(model->config, model_shards(model)).cached * dtype_size(model->device->operand);
}

static Sublayer *list_sublayers(const Model *model) {
    Sublayer *sublayers = NEW(Sublayer, model_sublayers(model->config));
    for (int32_t i = 0; i < model_sublayers(model->config); i++)
        sublayers[i] =
            (Sublayer){model_sublayer(model->config, i).type, model, i / SUBLAYERS, sublayer_first_kind(i)};
    return sublayers;
}

// The last sublayer before this one that has its type, or NULL.
static const Sublayer *predecessor(const Activations *activations, const Sublayer *self) {
    for (const Sublayer *other = self; other > activations->sublayers;)
        if ((--other)->type == self->type)
            return other;
    return NULL;
}

static ProjectionScratch allocate_scratch(Activations *activations, const Model *model, Arena *arena) {
    int64_t rows = activations->limits.rows, wide = 0;
    for (const Sublayer *each = activations->sublayers; each < activations->sublayers + activations->count;
         each++) {
        int32_t projections = predecessor(activations, each) ? 0 : each->type->projection_count;
        for (int32_t i = 0; i < projections; i++) {
            Projection projection = sublayer_projection(each, i);
            activations->low_rank_width = LARGER(activations->low_rank_width, projection.a.outputs);
            wide = LARGER(wide, projection_wide_columns(&projection));
        }
    }
    int64_t widest_sum = LARGER(model->config->hidden, activations->low_rank_width);
    activations->sums = sum_scratch_allocate(model, activations->limits.rows, widest_sum, arena);
    return (ProjectionScratch){activations->sums, TAKE(arena, float, rows *wide)};
}

float *take_stream(const Model *model, BatchLimits limits, Arena *arena) {
    return TAKE(arena, float, most_own_rows(model, limits.rows) * model->config->hidden);
}

static void share_memory(Sublayer *self, const Sublayer *other) {
    self->y = other->y;
    self->normed = other->normed;
    self->kv = other->kv;
    memcpy(self->low_rank, other->low_rank, sizeof self->low_rank);
    memcpy(self->buffers, other->buffers, self->type->buffers_size);
}

// It shares its predecessor's memory, but for what that one must keep.
static void allocate_sublayer(const Activations *activations, Sublayer *self, float *x, int64_t slots,
                              Arena *arena) {
    const Sublayer *before = predecessor(activations, self);
    Retention retention = activations->retention;
    int64_t rows = activations->limits.rows, stream = rows * self->model->config->hidden;
    bool is_apart = before && before->layer >= retention.recomputed;
    BufferNeeds needs = {rows,
                         slots,
                         .transient = !before,
                         .saved = !before || (retention.inputs && is_apart),
                         .kv = !before || (retention.kv && is_apart) || retention.slices,
                         .kv_gradients = retention.inputs && retention.slices};
    self->buffers = memory_zeroed(1, self->type->buffers_size);
    if (before)
        share_memory(self, before);
    self->x = x;
    bool ends_layer = (self - activations->sublayers + 1) % SUBLAYERS == 0;
    if (!retention.inputs)
        self->y = x;
    else if (ends_layer || needs.saved)
        self->y = take_stream(self->model, activations->limits, arena);
    if (needs.saved)
        self->normed = take_operands(arena, self->model, stream);
    for (int32_t i = 0; needs.saved && i < self->type->projection_count; i++)
        self->low_rank[i] = take_operands(arena, self->model, rows * sublayer_projection(self, i).a.outputs);
    self->type->allocate(self, needs, arena);
}

Activations activations_allocate(const Model *model, BatchLimits limits, Retention retention, int64_t slots,
                                 Arena *arena) {
    REQUIRE(retention.recomputed <= most_recomputed(model->config));
    int64_t stream = (int64_t)limits.rows * model->config->hidden;
    Activations activations = {limits, retention, list_sublayers(model), model_sublayers(model->config)};
    ProjectionScratch scratch = allocate_scratch(&activations, model, arena);
    float *x = take_stream(model, limits, arena);
    for (Sublayer *each = activations.sublayers; each < activations.sublayers + activations.count; each++) {
        each->scratch = scratch;
        each->slices = retention.slices;
        allocate_sublayer(&activations, each, x, slots, arena);
        x = each->y;
    }
    activations.hidden = take_operands(arena, model, stream);
    activations.staging = arena_take(arena, model->device->ops->staged_bytes(model_heads(model), limits));
    return activations;
}

void activations_free(Activations *activations) {
    for (int32_t i = 0; i < activations->count; i++)
        free(activations->sublayers[i].buffers);
    free(activations->sublayers);
    activations->sublayers = NULL;
    activations->count = 0;
}
