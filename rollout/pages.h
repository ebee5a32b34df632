// Hands out the pages of a KV cache. A page is known by its first slot.
#pragma once

#include "base/memory.h"
#include "kernels/batch.h"

typedef VECTOR(int32_t) PageList;

typedef struct {
    PageList free;
    int32_t total;
} PagePool;

PagePool page_pool_create(int32_t pages);
// Every page must have come back.
void page_pool_free(PagePool *pool);

// The pages that `list` lacks to hold `tokens`.
int32_t pages_missing(const PageList *list, int32_t tokens);
// Grows the list to hold `tokens`, or changes nothing and returns false.
bool pages_reserve(PagePool *pool, PageList *list, int32_t tokens);
void pages_release(PagePool *pool, PageList *list);
