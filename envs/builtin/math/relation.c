#include "envs/builtin/math/relation.h"

#include "base/memory.h"

static const char *const SIGNS[] = {"=", "\\in", "\\approx", "\\ne", "<", "\\le", ">", "\\ge"};

static bool eat_sign(TextSpan *text, RelationSign *sign) {
    for (size_t i = 0; i < LENGTH(SIGNS) && is_one_of(span_peek(*text, 0), "=<>\\"); i++)
        if (latex_eat(text, SIGNS[i])) {
            *sign = (RelationSign)i;
            return true;
        }
    return false;
}

static bool has_only(const Relation *relation, RelationSign first, RelationSign last) {
    for (int i = 1; i < relation->count; i++)
        if (relation->signs[i] < first || relation->signs[i] > last)
            return false;
    return relation->count > 1;
}

static void turn_around(Relation *relation) {
    Relation old = *relation;
    for (int i = 0; i < old.count; i++) {
        relation->sides[i] = old.sides[old.count - 1 - i];
        if (i > 0)
            relation->signs[i] = old.signs[old.count - i] == SIGN_GREATER ? SIGN_LESS : SIGN_AT_MOST;
    }
}

void relation_read(Formula whole, Relation *out) {
    out->count = 0;
    int depth = 0;
    const char *start = whole.text.start;
    for (TextSpan rest = whole.text; span_size(rest) > 0;) {
        const char *at = rest.start;
        RelationSign sign;
        if (depth != 0 || !eat_sign(&rest, &sign)) {
            depth += bracket_step((unsigned char)*rest.start++);
        } else if (out->count == MAX_PARTS - 1) {
            *out = (Relation){{whole}, .count = 1};
            return;
        } else {
            out->sides[out->count++] = (Formula){span_trim((TextSpan){start, at}), whole.sign};
            out->signs[out->count] = sign;
            start = rest.start;
        }
    }
    out->sides[out->count++] = (Formula){span_trim((TextSpan){start, whole.text.end}), whole.sign};
    if (has_only(out, SIGN_GREATER, SIGN_AT_LEAST))
        turn_around(out);
}

bool relation_gives_value(const Relation *relation) {
    return has_only(relation, SIGN_EQUAL, SIGN_ABOUT);
}

bool relation_is_name(Formula side) {
    int depth = 0; // of subscripts and arguments, which may hold anything
    bool has_letter = false, in_text = false;
    unsigned char before = ' ';
    for (const char *at = side.text.start; at < side.text.end; before = (unsigned char)*at++) {
        unsigned char byte = (unsigned char)*at;
        in_text ^= byte == LATEX_TEXT[0];
        has_letter |= isalpha(byte) != 0;
        if (depth > 0 || (byte == '{' && before == '_') || (byte == '(' && has_letter))
            depth += bracket_step(byte);
        else if (!in_text && before != '_' && (isdigit(byte) || is_one_of(byte, "+-^")))
            return false;
    }
    // \pi has letters too.
    return has_letter && (formula_has_variables(side) || !amount_exists(formula_value(side, 0)) ||
                          span_size(side.text) == 1);
}

static Amount difference(const Relation *relation, int point) {
    return amount_subtract(formula_value(relation->sides[0], point),
                           formula_value(relation->sides[1], point));
}

// Such as x < 3, for which the question's own 2x < 6 must not pass.
static bool is_solved(const Relation *relation) {
    for (int i = 0; i < 2; i++)
        if (relation_is_name(relation->sides[i]) && !formula_has_variables(relation->sides[1 - i]))
            return true;
    return false;
}

// One difference of sides must be a multiple of the other.
bool relation_equivalent(const Relation *given, const Relation *expected) {
    if (given->count != 2 || expected->count != 2 || given->signs[1] != expected->signs[1] ||
        is_solved(expected) || amount_equal(difference(expected, 0), difference(expected, 1)))
        return false;
    Amount factor = amount_divide(difference(expected, 0), difference(given, 0));
    for (int point = 1; point < FORMULA_POINTS; point++) {
        Amount wanted = difference(expected, point);
        if ((point < FORMULA_NEAR_POINTS || isfinite(cabs(wanted.rounded))) &&
            !amount_equal(amount_multiply(factor, difference(given, point)), wanted))
            return false;
    }
    return expected->signs[1] < SIGN_LESS || creal(factor.rounded) > 0;
}

static void append_side(const char *before, Formula side, const char *after, Buffer *out) {
    buffer_format(out, "%s%.*s%s", before, (int)span_size(side.text), side.text.start, after);
}

bool relation_write_interval(const Relation *relation, Buffer *out) {
    if (relation->count > 3 || !has_only(relation, SIGN_LESS, SIGN_AT_MOST))
        return false;
    int name = relation->count == 3 || !relation_is_name(relation->sides[0]);
    if (!relation_is_name(relation->sides[name]) || span_find(relation->sides[name].text, "|"))
        return false;
    append_side("", relation->sides[name], "\\in ", out);
    if (name == 0)
        buffer_append_text(out, "(-\\infty,");
    else
        append_side(relation->signs[name] == SIGN_LESS ? "(" : "[", relation->sides[0], ",", out);
    if (name == relation->count - 1)
        buffer_append_text(out, "\\infty)");
    else
        append_side("", relation->sides[name + 1], relation->signs[name + 1] == SIGN_LESS ? ")" : "]", out);
    return true;
}
