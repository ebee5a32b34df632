#include "rollout/swap.h"

#include "base/clock.h"
#include "rollout/parking.h"

enum { STAGED_PAGES = 8 };

size_t swap_page_bytes(const Model *model) {
    return PAGE_TOKENS * activations_slot_bytes(model);
}

Swap swap_allocate(const Model *model, const Activations *activations, Arena *arena) {
    return (Swap){model, activations->sublayers, activations->count,
                  arena_take(arena, STAGED_PAGES * swap_page_bytes(model))};
}

typedef enum { INTO_STAGING, INTO_CACHE } Direction;

static void copy_staged(const Swap *swap, const int32_t *pages, int32_t count, Direction direction) {
    Device *device = swap->model->device;
    HeadShape shape = model_heads(swap->model);
    int64_t slot = 2 * (int64_t)shape.head_dim, page = PAGE_TOKENS * slot; // in elements, for one head
    int64_t element = (int64_t)dtype_size(device->operand);
    VECTOR(BoxCopy) copies = {0};
    for (int32_t i = 0; i < count * swap->count; i++) {
        KvCache kv = swap->sublayers[i % swap->count].kv;
        if (kv.slots == 0)
            continue;
        char *cached = (char *)kv.data + pages[i / swap->count] * slot * element;
        char *staged = (char *)swap->staging + (int64_t)copies.count * page * shape.kv_heads * element;
        BoxCopy copy = direction == INTO_STAGING
                           ? (BoxCopy){staged, cached, shape.kv_heads, page, page, kv.slots * slot}
                           : (BoxCopy){cached, staged, shape.kv_heads, page, kv.slots * slot, page};
        copy.to_dtype = copy.from_dtype = device->operand;
        PUSH(&copies, copy);
    }
    device->ops->copy_boxes(device, copies.items, (int32_t)copies.count);
    free(copies.items);
}

static void *save(void *context, const int32_t *pages, int32_t count) {
    Swap *swap = context;
    Device *device = swap->model->device;
    size_t bytes = swap_page_bytes(swap->model);
    double began = clock_now();
    char *stash = memory_resize(NULL, (size_t)count, bytes);
    for (int32_t first = 0; first < count; first += STAGED_PAGES) {
        int32_t staged = SMALLER(count - first, STAGED_PAGES);
        copy_staged(swap, pages + first, staged, INTO_STAGING);
        device->ops->download(device, stash + first * bytes, swap->staging, staged * bytes);
    }
    swap->page_seconds = quickest(swap->page_seconds, (clock_now() - began) / count);
    return stash;
}

static void load(void *context, const int32_t *pages, int32_t count, const void *stash) {
    const Swap *swap = context;
    Device *device = swap->model->device;
    size_t bytes = swap_page_bytes(swap->model);
    for (int32_t first = 0; first < count; first += STAGED_PAGES) {
        int32_t staged = SMALLER(count - first, STAGED_PAGES);
        device->ops->upload(device, swap->staging, (const char *)stash + first * bytes, staged * bytes);
        copy_staged(swap, pages + first, staged, INTO_CACHE);
    }
}

PageMover swap_mover(Swap *swap) {
    return (PageMover){save, load, swap};
}
