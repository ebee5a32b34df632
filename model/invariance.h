// The start-up check of exact numerics: tries each GEMM of a model as it will run.
#pragma once

#include "model/model.h"

// Whether they give a row the same bits in any batch up to `rows`, and at any higher TP that divides the
// leaves. `trained_rows` is a micro-batch's, for the backward GEMMs, or 0. It reads no weights.
bool model_is_invariant(const Model *model, int32_t rows, int32_t trained_rows);
