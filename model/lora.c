#include "model/lora.h"

#include "base/memory.h"
#include "base/random.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

const char *const lora_target_names[] = {"q_proj",  "k_proj",    "v_proj",     "o_proj", "gate_proj",
                                         "up_proj", "down_proj", "all-linear", NULL};

// As in PEFT, a target names the last part of a module's name.
static bool is_target(Lora lora, const Param *param) {
    for (int i = 0; i < LORA_TARGETS; i++) {
        char ending[32];
        snprintf(ending, sizeof ending, ".%s.weight", lora_target_names[i]);
        if (strstr(param->name, ending))
            return lora.targets >> i & 1;
    }
    return false;
}

// The stored names differ from PEFT's, so that no program takes a checkpoint for an adapter.
static void name_factor(Param *param, const Param *target, LoraForm form) {
    int module = (int)(strlen(target->name) - strlen(".weight"));
    bool is_a = param->factor == FACTOR_A;
    if (form == LORA_AS_PEFT)
        snprintf(param->name, sizeof param->name, "base_model.model.%.*s.lora_%c.weight", module,
                 target->name, is_a ? 'A' : 'B');
    else
        snprintf(param->name, sizeof param->name, "%.*s.%s", module, target->name,
                 is_a ? "lora_A" : "scaled_lora_B");
}

static void add_factor(ParamTable *table, const Param *target, Factor factor, Lora lora, LoraForm form) {
    Param *param = &table->params[table->count++];
    *param = *target;
    param->factor = factor;
    param->is_fused = factor == FACTOR_A && table->count > 1 && param[-1].factor == FACTOR_A;
    param->first = table->elements;
    *(factor == FACTOR_A ? &param->rows : &param->cols) =
        form == LORA_AS_PEFT ? lora.rank : lora_padded_rank(lora);
    *(factor == FACTOR_A ? &param->cut.rows : &param->cut.cols) = AXIS_NONE;
    param->repeats_units &= factor == FACTOR_B;
    if (factor == FACTOR_B && form == LORA_AS_STORED)
        param->scale = lora.alpha / lora.rank;
    name_factor(param, target, form);
    table->elements += param->rows * param->cols;
}

ParamTable lora_table_create(const ParamTable *weights, Lora lora, LoraForm form) {
    ParamTable table = {.params = NEW(Param, 2 * weights->count),
                        .block_starts = NEW(int32_t, weights->blocks + 1)};
    for (int32_t block = 0; block < weights->blocks; block++) {
        for (int32_t first = weights->block_starts[block], end; first < weights->block_starts[block + 1];
             first = end) {
            end = first + param_run(weights, first);
            for (Factor factor = FACTOR_A; factor <= FACTOR_B; factor++)
                for (int32_t i = first; i < end; i++)
                    if (is_target(lora, &weights->params[i]))
                        add_factor(&table, &weights->params[i], factor, lora, form);
        }
        param_end_block(&table);
    }
    return table;
}

int32_t lora_find(const ParamTable *adapters, int32_t block, int32_t kind, Factor factor) {
    for (int32_t i = adapters->block_starts[block]; i < adapters->block_starts[block + 1]; i++)
        if (adapters->params[i].kind == kind && adapters->params[i].factor == factor)
            return i;
    return -1;
}

// A has the variance of PEFT's, which is uniform within 1 / sqrt(inputs).
void lora_initialize(const Shards *adapters, Lora lora, uint64_t seed) {
    REQUIRE(adapters->dtype == DTYPE_F32);
    Device *device = adapters->device;
    for (int32_t i = 0; i < adapters->table->count; i++) {
        const Param *param = &adapters->table->params[i];
        Box box = shards_box(adapters, i);
        device->ops->fill(device, adapters->data[i], 0, (size_t)box_size(box) * sizeof(float));
        box.rows = SMALLER(box.rows, lora.rank - box.row); // not the padding
        if (param->factor == FACTOR_A && box.rows > 0)
            device->ops->initialize(device, adapters->data[i], box_region(box, param),
                                    random_at(seed, STREAM_ADAPTERS), 0,
                                    (float)(1 / sqrt(3.0 * (double)param->cols)));
    }
}
