#include "rollout/pages.h"

#include "base/integers.h"

PagePool page_pool_create(int32_t pages) {
    PagePool pool = {.total = pages};
    for (int32_t page = pages - 1; page >= 0; page--)
        PUSH(&pool.free, page * PAGE_TOKENS);
    return pool;
}

void page_pool_free(PagePool *pool) {
    REQUIRE(pool->free.count == (size_t)pool->total);
    free(pool->free.items);
    *pool = (PagePool){0};
}

int32_t pages_missing(const PageList *list, int32_t tokens) {
    return LARGER(CEIL_DIV(tokens, PAGE_TOKENS) - (int32_t)list->count, 0);
}

bool pages_reserve(PagePool *pool, PageList *list, int32_t tokens) {
    int32_t missing = pages_missing(list, tokens);
    if ((size_t)missing > pool->free.count)
        return false;
    while (missing-- > 0)
        PUSH(list, pool->free.items[--pool->free.count]);
    return true;
}

void pages_release(PagePool *pool, PageList *list) {
    while (list->count > 0)
        PUSH(&pool->free, list->items[--list->count]);
    free(list->items);
    *list = (PageList){0};
}
