// Takes two answers apart in step: lists, sets, unions, relations, tuples, intervals and matrices.
#include "envs/builtin/math/structure.h"

#include "base/memory.h"
#include "envs/builtin/math/numeral.h"
#include "envs/builtin/math/relation.h"
#include "envs/builtin/math/scalar.h"

enum { MAX_DEPTH = 8 };

static bool equal(Formula given, Formula expected, int depth);

static Formula formula_of(const Buffer *text, int sign) {
    return (Formula){span_trim(span_of(text->data, text->size)), sign};
}

static bool is_among(Formula given, const Parts *expected, int depth) {
    for (int i = 0; i < expected->count; i++)
        if (equal(given, expected->items[i], depth))
            return true;
    return false;
}

// An item may be given more often than it is expected, but not less: it may be a double root.
static bool equal_in_any_order(const Parts *given, const Parts *expected, int depth) {
    bool used[LENGTH(given->items)] = {0};
    if (given->count < expected->count)
        return false;
    for (int i = 0; i < expected->count; i++) {
        int match = 0;
        while (match < given->count &&
               (used[match] || !equal(given->items[match], expected->items[i], depth)))
            match++;
        if (match == given->count)
            return false;
        used[match] = true;
    }
    for (int i = 0; i < given->count; i++)
        if (!used[i] && !is_among(given->items[i], expected, depth))
            return false;
    return true;
}

// A matrix's last row may end like the others.
static void split_cells(Formula whole, const char *separator, Parts *out) {
    parts_split(whole, separator, out);
    out->count -=
        out->count > 1 && *separator == LATEX_ROW[0] && span_size(out->items[out->count - 1].text) == 0;
}

// Each separator cuts what the one before it left.
static bool equal_in_order(Formula given, Formula expected, const char *const *separators, int depth) {
    if (!*separators)
        return equal(given, expected, depth);
    Parts a, b;
    split_cells(given, *separators, &a);
    split_cells(expected, *separators, &b);
    bool same = a.count == b.count;
    for (int i = 0; same && i < a.count; i++)
        same = equal_in_order(a.items[i], b.items[i], separators + 1, depth);
    return same;
}

static bool equal_as_arrays(Formula given, Formula expected, int depth) {
    static const struct {
        const char *open, *close, *separators[3];
    } shapes[] = {{"(", ")", {","}},
                  {"[", "]", {","}},
                  {"(", "]", {","}},
                  {"[", ")", {","}},
                  {"\\begin{pmatrix}", "\\end{pmatrix}", {LATEX_ROW, "&"}}};
    for (size_t i = 0; i < LENGTH(shapes); i++) {
        Formula a = given, b = expected;
        if (parts_unwrap(&a, shapes[i].open, shapes[i].close) &&
            parts_unwrap(&b, shapes[i].open, shapes[i].close))
            return equal_in_order(a, b, shapes[i].separators, depth);
    }
    return false;
}

// Takes off brackets that hold one thing. Square ones around a formula may mean its floor.
static Formula without_brackets(Formula whole) {
    for (;;) {
        Formula inside = whole;
        Parts parts;
        if (!parts_unwrap(&inside, "(", ")") &&
            !(parts_unwrap(&inside, "[", "]") && span_find(inside.text, "\\begin")))
            return whole;
        parts_split(inside, ",", &parts);
        if (parts.count > 1)
            return whole;
        whole = inside;
    }
}

// \{x | x > 1\} is x > 1.
static bool unwrap_set(Formula *set) {
    if (!parts_unwrap(set, "\\{", "\\}"))
        return parts_unwrap(set, "{", "}");
    RegexMatch match;
    if (regex_find(set->text, "^[A-Za-z] *[|:] *", &match))
        set->text.start = match.group[0].end;
    return true;
}

// 58,500 is one number, also in "x = 58,500 metres".
static bool has_only_thousands(Formula whole) {
    return span_find(whole.text, ",") &&
           regex_occurs(whole.text, "^[^,]*(?<![\\d.])[1-9]\\d{0,2}(?:,\\d{3})++(?!\\d)[^,]*$");
}

// A set and a bare list are the same, and an item with \pm stands for two.
static void list_members(Formula whole, Parts *out) {
    bool is_set = unwrap_set(&whole);
    out->items[0] = whole;
    out->count = 1;
    if (is_set || !has_only_thousands(whole))
        parts_split(whole, ",", out);
    for (int i = out->count - 1; i >= 0 && whole.sign == 0; i--)
        if (span_find(out->items[i].text, "\\pm")) {
            out->items[i].sign = 1;
            out->items[out->count++] = (Formula){out->items[i].text, -1};
        }
}

// The value that a chain such as x = 2 + 3 = 5 ends in, before any \approx.
static int last_exact_side(const Relation *relation) {
    int side = relation->count - 1;
    while (side > 0 && relation->signs[side] == SIGN_ABOUT && span_size(relation->sides[side - 1].text) > 0 &&
           !relation_is_name(relation->sides[side - 1]))
        side--;
    return side;
}

// "x = 4  x = 5" is two guesses with only a space between them, and no chain.
static bool starts_again(const Relation *chain) {
    TextSpan name = chain->sides[0].text;
    for (int i = 1; i < chain->count - 1; i++) {
        TextSpan side = chain->sides[i].text;
        if (span_size(side) > span_size(name) && side.end[-1 - (ptrdiff_t)span_size(name)] == ' ' &&
            scalar_same_text((TextSpan){side.end - span_size(name), side.end}, name))
            return true;
    }
    return false;
}

// In 70/9 \approx 7.78 the rounded value counts too, if it is that.
static bool ends_in(const Relation *given, Formula expected, int depth) {
    int exact = last_exact_side(given), last = given->count - 1;
    if (starts_again(given))
        return false;
    if (equal(given->sides[exact], expected, depth))
        return true;
    Numeral rounded;
    return exact < last && numeral_read(given->sides[last], &rounded) &&
           numeral_rounds(rounded, formula_value(given->sides[exact], 0)) &&
           equal(given->sides[last], expected, depth);
}

// "m + n = 5" and "2 + 3 = 5" give 5. "x^2 + 2y = 5" is a curve, and "4 = 5" is two guesses.
static bool works_out_a_value(const Relation *given) {
    Formula first = given->sides[0], last = given->sides[last_exact_side(given)];
    if (numeral_read(first, &(Numeral){0}))
        return scalar_equal(first, last);
    if (given->count > 2 || relation_is_name(first) || !formula_has_variables(first))
        return true;
    return !regex_occurs(first.text, "(?<!_)\\d") && !formula_has_variables(last);
}

static bool is_assignment(const Relation *relation) {
    return relation_gives_value(relation) && relation_is_name(relation->sides[0]);
}

static bool same_sides(const Relation *given, const Relation *expected, int depth) {
    bool same = given->count == expected->count;
    for (int i = 0; same && i < given->count; i++)
        same = (i == 0 || given->signs[i] == expected->signs[i]) &&
               equal(given->sides[i], expected->sides[i], depth);
    return same;
}

// An interval passes for an inequality. Not the reverse: (1, 2) may be a point, or the notation be asked for.
static bool equal_as_interval(Formula given, const Relation *expected, int depth) {
    Buffer interval = {0};
    bool same = relation_write_interval(expected, &interval) &&
                equal(given, formula_of(&interval, given.sign), depth);
    buffer_free(&interval);
    return same;
}

// A name may be left out on one side, but may not differ.
static bool equal_as_relations(Formula given, const Relation *a, const Relation *b, int depth) {
    if (b->count == 1)
        return relation_gives_value(a) && works_out_a_value(a) && ends_in(a, b->sides[0], depth);
    if (is_assignment(b) &&
        (a->count == 1 || (is_assignment(a) && scalar_same_text(a->sides[0].text, b->sides[0].text))))
        return ends_in(a, b->sides[last_exact_side(b)], depth);
    if (a->count == 1 || a->signs[1] == SIGN_IN)
        return equal_as_interval(given, b, depth);
    if (same_sides(a, b, depth) || relation_equivalent(a, b))
        return true;
    return a->count == 2 && (a->signs[1] == SIGN_EQUAL || a->signs[1] == SIGN_UNEQUAL) &&
           same_sides(&(Relation){{a->sides[1], a->sides[0]}, {[1] = a->signs[1]}, 2}, b, depth);
}

static bool equal_as_one(Formula given, Formula expected, int depth) {
    Relation a, b;
    relation_read(given, &a);
    relation_read(expected, &b);
    if (a.count > 1 || b.count > 1)
        return equal_as_relations(given, &a, &b, depth);
    Parts a_sets, b_sets;
    parts_split(given, "\\cup", &a_sets);
    parts_split(expected, "\\cup", &b_sets);
    if (a_sets.count > 1 || b_sets.count > 1)
        return equal_in_any_order(&a_sets, &b_sets, depth);
    return scalar_same_text(given.text, expected.text) && !span_find(given.text, "\\pm")
               ? span_size(given.text) > 0
               : equal_as_arrays(given, expected, depth) || scalar_equal(given, expected);
}

static int compare_starts(const void *a, const void *b) {
    return span_peek(((const Formula *)a)->text, 0) - span_peek(((const Formula *)b)->text, 0);
}

// Whether the list is like "x = 4, y = 9". In "x_1 = 4, x_2 = 9" either value could have either name.
static bool names_each_item(const Parts *list) {
    for (int i = 0; i < list->count; i++) {
        Relation item;
        relation_read(list->items[i], &item);
        if (!is_assignment(&item))
            return false;
        for (int other = 0; other < i; other++)
            if (compare_starts(&list->items[i], &list->items[other]) == 0)
                return false;
    }
    return list->count > 1;
}

// Writes (x,y)=(4,9) for "y = 9, x = 4".
static Formula as_tuple(Parts list, Buffer *out) {
    qsort(list.items, (size_t)list.count, sizeof *list.items, compare_starts);
    for (int values = 0; values < 2; values++)
        for (int i = 0; i < list.count; i++) {
            Relation item;
            relation_read(list.items[i], &item);
            TextSpan side = item.sides[values ? last_exact_side(&item) : 0].text;
            buffer_format(out, "%s%.*s", i ? "," : values ? ")=(" : "(", (int)span_size(side), side.start);
        }
    buffer_append_text(out, ")");
    return formula_of(out, list.items[0].sign);
}

// The set of "x \in \{1, 2\}".
static bool strip_name(Formula *formula) {
    Relation relation;
    relation_read(*formula, &relation);
    if (!is_assignment(&relation))
        return false;
    *formula = relation.sides[last_exact_side(&relation)];
    return true;
}

// One of the two is a single item, and the other is not.
static bool equal_in_other_form(Formula given, Formula expected, Parts *a, const Parts *b, int depth) {
    if (names_each_item(a) || names_each_item(b)) {
        Buffer tuple = {0};
        bool same = a->count > 1 ? equal(as_tuple(*a, &tuple), expected, depth)
                                 : equal(given, as_tuple(*b, &tuple), depth);
        buffer_free(&tuple);
        return same;
    }
    if (strip_name(a->count == 1 ? &given : &expected))
        return equal(given, expected, depth);
    // A union of intervals, for "x < 1 or x > 2".
    Relation first;
    relation_read(b->items[0], &first);
    parts_split(given, "\\cup", a);
    return b->count > 1 && first.count > 1 && !relation_gives_value(&first) &&
           equal_in_any_order(a, b, depth);
}

static bool equal(Formula given, Formula expected, int depth) {
    if (span_size(given.text) == 0)
        return false;
    if (scalar_same_text(given.text, expected.text) &&
        !has_only_thousands(given) == !has_only_thousands(expected) &&
        (given.sign == expected.sign || !span_find(given.text, "\\pm")))
        return true;
    if (depth++ == MAX_DEPTH)
        return false;
    Parts a, b;
    list_members(without_brackets(given), &a);
    list_members(without_brackets(expected), &b);
    if (a.count == 1 && b.count == 1)
        return equal_as_one(a.items[0], b.items[0], depth);
    if (a.count == 1 || b.count == 1)
        return equal_in_other_form(given, expected, &a, &b, depth);
    if (names_each_item(&b) && !span_find(given.text, "="))
        return equal_in_order(given, expected, (const char *const[]){",", NULL}, depth);
    return equal_in_any_order(&a, &b, depth);
}

bool structure_equal(Formula given, Formula expected) {
    return equal(given, expected, 0);
}
