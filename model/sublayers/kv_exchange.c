#include "model/sublayers/kv_exchange.h"

#include "base/memory.h"

typedef VECTOR(Transfer) Transfers;

int32_t kv_summed_heads(const Model *model) {
    return model->config->heads / LARGER(model->config->kv_heads, model->leaves);
}

// The floats of one key's gradient.
static int64_t key_size(const Model *model) {
    return (int64_t)model_heads(model).heads / kv_summed_heads(model) * 2 * model->config->head_dim;
}

int64_t kv_gradient_size(const Model *model, const Slices *slices) {
    return slices ? slices->slots * key_size(model) : 0;
}

// A member has every cp-th slice. Each has room for micro_tokens keys.
static int64_t place_of(const Model *model, const Slices *slices, int32_t slice) {
    return (int64_t)(slice / slices->cp) * slices->micro_tokens * key_size(model);
}

static int64_t sums_size(const Model *model, const Slices *slices) {
    return place_of(model, slices, slice_count(slices->slots, slices->micro_tokens) - 1 + slices->cp);
}

float *kv_sums_allocate(const Model *model, const Slices *slices, Arena *arena) {
    return TAKE(arena, float, sums_size(model, slices));
}

float *kv_inbox_allocate(const Model *model, const Slices *slices, Arena *arena) {
    return slices ? TAKE(arena, float, (slices->cp - 1) * sums_size(model, slices)) : NULL;
}

static void exchange(Group *team, Transfers transfers) {
    if (transfers.count > 0) {
        team->ops->start(team, transfers.items, (int32_t)transfers.count);
        team->ops->finish(team);
    }
    free(transfers.items);
}

static void add_keys(Transfers *transfers, const Model *model, KvCache kv, Span rows, int32_t peer,
                     bool is_send) {
    HeadShape shape = model_heads(model);
    size_t bytes = 2 * (size_t)shape.head_dim * dtype_size(model->device->operand);
    for (int64_t head = 0; head < shape.kv_heads; head++)
        PUSH(transfers,
             (Transfer){peer, is_send, (char *)kv.data + (size_t)(head * kv.slots + rows.first) * bytes,
                        (size_t)rows.count * bytes});
}

// A member lacks the slices between its last and this one: one of each other member's.
void kv_exchange(const Model *model, const Slices *slices, KvCache kv) {
    if (!slices_are_several(slices) || slices->is_repeat)
        return;
    int32_t members = slices_members(slices), me = slices_member(slices);
    Transfers transfers = {0};
    for (int32_t peer = 0; peer < members; peer++) {
        int32_t sent = slice_of_member(slices, me) - (peer < me ? members : 0);
        int32_t received = slice_of_member(slices, peer) - (peer > me ? members : 0);
        if (peer != me && sent >= 0)
            add_keys(&transfers, model, kv, slice_rows(slices, sent), peer, true);
        if (peer != me && received >= 0)
            add_keys(&transfers, model, kv, slice_rows(slices, received), peer, false);
    }
    exchange(slices->team, transfers);
}

// Of the slices that `owner` has, the last that the slice of `reader` sees. The others lie cp apart below it.
static int32_t last_seen(const Slices *slices, int32_t owner, int32_t reader) {
    return slice_of_member(slices, owner) - (owner > reader ? slices->cp : 0);
}

// Where this member has what the slice of `reader` gives to the keys of `slice`.
static float *part_of(const Model *model, const Slices *slices, float *inbox, float *d_kv, int32_t reader,
                      int32_t slice) {
    int32_t me = slices_member(slices);
    if (reader == me)
        return d_kv + slice_rows(slices, slice).first * key_size(model);
    return inbox + (reader - (reader > me)) * sums_size(model, slices) + place_of(model, slices, slice);
}

static void send_to_owners(const Model *model, const Slices *slices, float *inbox, float *d_kv) {
    int32_t me = slices_member(slices);
    Transfers transfers = {0};
    for (int32_t peer = 0; peer < slices->cp; peer++) {
        for (int32_t is_send = 0; peer != me && is_send < 2; is_send++) {
            int32_t owner = is_send ? peer : me, reader = is_send ? me : peer;
            for (int32_t slice = last_seen(slices, owner, reader); slice >= 0; slice -= slices->cp)
                PUSH(&transfers,
                     (Transfer){peer, is_send, part_of(model, slices, inbox, d_kv, reader, slice),
                                (size_t)(slice_rows(slices, slice).count * key_size(model)) * sizeof(float)});
        }
    }
    exchange(slices->team, transfers);
}

float *kv_gradient_exchange(const Model *model, const Slices *slices, KvGradients memory, float *d_kv) {
    if (!slices_are_several(slices))
        return d_kv;
    REQUIRE(slices_members(slices) == slices->cp);
    send_to_owners(model, slices, memory.inbox, d_kv);
    Device *device = model->device;
    int32_t me = slices_member(slices);
    for (int32_t reader = slices->cp - 1; reader >= 0; reader--) {
        bool begins = slices->wave == slices->waves - 1 && reader == slices->cp - 1;
        for (int32_t slice = last_seen(slices, me, reader); slice >= 0; slice -= slices->cp) {
            float *sum = memory.sums + place_of(model, slices, slice),
                  *part = part_of(model, slices, memory.inbox, d_kv, reader, slice);
            device->ops->add_parts(device, sum, begins ? NULL : part, begins ? part : sum, 1, 0,
                                   slice_rows(slices, slice).count * key_size(model));
        }
    }
    return memory.sums + place_of(model, slices, slice_of_member(slices, me));
}
