#include "text/jinja/compare.h"

#include "base/integers.h"

#include <string.h>

static bool list_less(Pass *pass, const List *a, const List *b) {
    size_t at = value_common_prefix(pass, a, b);
    if (at == a->count || at == b->count)
        return a->count < b->count;
    pass_enter(pass);
    bool less = value_less(pass, a->items[at], b->items[at]);
    pass_leave(pass);
    return less;
}

bool value_less(Pass *pass, Value a, Value b) {
    if (value_is_number(a) && value_is_number(b))
        return value_exact(a) < value_exact(b);
    if (a.kind == VALUE_STRING && b.kind == VALUE_STRING) {
        // UTF-8 bytes sort as their code points do.
        size_t shared = SMALLER(a.string.size, b.string.size);
        pass_spend(pass, shared / JINJA_BYTES_PER_STEP);
        int order = memcmp(a.string.data, b.string.data, shared);
        return order ? order < 0 : a.string.size < b.string.size;
    }
    if (a.kind == b.kind && (a.kind == VALUE_LIST || a.kind == VALUE_TUPLE))
        return list_less(pass, a.list, b.list);
    value_need_defined(pass, a);
    value_need_defined(pass, b);
    pass_fail(pass, "%s and %s have no order", value_type_name(a), value_type_name(b));
}

bool value_contains(Pass *pass, Value container, Value item) {
    if (container.kind == VALUE_STRING)
        return str_find(container.string, value_need_string(pass, item)) >= 0;
    List items = value_iterate(pass, container);
    for (size_t i = 0; i < items.count; i++)
        if (value_equal(pass, items.items[i], item))
            return true;
    return false;
}

typedef struct {
    Pass *pass;
    const Value *keys;
    bool descending;
    size_t *spare;
} Sorting;

// A comparison may jump out of the pass, which qsort would not survive.
static void merge_sort(const Sorting *sorting, size_t *order, size_t count) {
    if (count < 2)
        return;
    size_t half = count / 2;
    merge_sort(sorting, order, half);
    merge_sort(sorting, order + half, count - half);
    pass_spend(sorting->pass, count);
    size_t left = 0;
    size_t right = half;
    size_t merged = 0;
    while (left < half && right < count) {
        Value a = sorting->keys[order[left]];
        Value b = sorting->keys[order[right]];
        bool overtakes =
            sorting->descending ? value_less(sorting->pass, a, b) : value_less(sorting->pass, b, a);
        sorting->spare[merged++] = order[overtakes ? right++ : left++];
    }
    while (left < half)
        sorting->spare[merged++] = order[left++];
    memcpy(order, sorting->spare, merged * sizeof *order);
}

List value_sort(Pass *pass, List items, List keys, bool descending) {
    REQUIRE(items.count == keys.count);
    size_t *order = pass_allocate(pass, 2 * items.count * sizeof *order);
    for (size_t i = 0; i < items.count; i++)
        order[i] = i;
    merge_sort(&(Sorting){pass, keys.items, descending, order + items.count}, order, items.count);
    List sorted = {0};
    for (size_t i = 0; i < items.count; i++)
        value_push(pass, &sorted, items.items[order[i]]);
    return sorted;
}
