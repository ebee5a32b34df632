#include "model/params.h"

#include <stdio.h>
#include <stdlib.h>

void param_add(ParamTable *table, int32_t kind, const char *prefix, ParamSpec spec) {
    if (spec.rows == 0)
        return;
    Param *param = &table->params[table->count++];
    *param = (Param){.kind = kind,
                     .block = table->blocks,
                     .rows = spec.rows,
                     .cols = spec.cols ? spec.cols : 1,
                     .is_vector = spec.cols == 0,
                     .cut = spec.cut,
                     .unit = spec.unit,
                     .repeats_units = spec.repeats_units,
                     .is_fused = spec.is_fused,
                     .init = spec.init,
                     .first = table->elements,
                     .scale = 1};
    snprintf(param->name, sizeof param->name, "%s%s", prefix, spec.name);
    table->elements += param->rows * param->cols;
}

void param_end_block(ParamTable *table) {
    table->block_starts[++table->blocks] = table->count;
}

void param_table_free(ParamTable *table) {
    free(table->params);
    free(table->block_starts);
    *table = (ParamTable){0};
}

int32_t param_find(const ParamTable *table, int32_t block, int32_t kind) {
    for (int32_t i = table->block_starts[block]; i < table->block_starts[block + 1]; i++)
        if (table->params[i].kind == kind)
            return i;
    return -1;
}

int32_t param_run(const ParamTable *table, int32_t first) {
    int32_t end = first + 1;
    while (end < table->count && table->params[end].is_fused)
        end++;
    return end - first;
}
