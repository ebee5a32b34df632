// Equations and inequalities, in normalized LaTeX.
#pragma once

#include "base/buffer.h"
#include "envs/builtin/math/parts.h"

typedef enum {
    SIGN_EQUAL,
    SIGN_IN,
    SIGN_ABOUT,
    SIGN_UNEQUAL,
    SIGN_LESS,
    SIGN_AT_MOST,
    SIGN_GREATER,
    SIGN_AT_LEAST,
} RelationSign;

// Such as a < x \le b. What has no sign, or too many, is one side.
typedef struct {
    Formula sides[MAX_PARTS];
    RelationSign signs[MAX_PARTS]; // each comes before the side of its index
    int count;
} Relation;

// A chain of > and \ge is turned around.
void relation_read(Formula whole, Relation *out);
// Whether it has signs, and all of them are =, \in or \approx.
bool relation_gives_value(const Relation *relation);
// Such as x, a_1, PQ, f(2), (m, n) and \text{Area}, but not 2x or x + y.
bool relation_is_name(Formula side);
// Whether two relations of two sides hold for the same values: y = 2x + 1 and 4x - 2y = -2.
bool relation_equivalent(const Relation *given, const Relation *expected);
// Writes x \in (1, 2] for 1 < x \le 2. False if the relation does not bound one name.
bool relation_write_interval(const Relation *relation, Buffer *out);
