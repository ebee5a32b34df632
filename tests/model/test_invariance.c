// The start-up check, on a CPU whose GEMMs are made to misbehave in one way at a time.
#include "model/files/source.h"
#include "model/invariance.h"
#include "tests/support/suite.h"

#include <math.h>

enum { HIDDEN = 32, FFN = 48, ROWS = 40 };

typedef enum {
    SOUND,
    SMALL_BATCH,
    SMALL_BATCH_WITH_ADDEND,
    FUSED_SWIGLU,
    FUSED_SWIGLU_BACKWARD,
    FUSED_SOFTMAX,
    CUT_FORWARD,
    CUT_INPUT_GRADIENT,
    CUT_WEIGHT_GRADIENT,
    ADAPTER_BATCH,
    LEAF_FORWARD,
    LEAF_INPUT_GRADIENT,
    FLAWS
} Flaw;

static Flaw flaw;
static const DeviceOps *sound;

static void nudge(float *value) {
    *value = nextafterf(*value, INFINITY);
}

static void flawed_matmul(Device *device, const Matmul *p) {
    sound->matmul(device, p);
    bool is_forward = p->form == MATMUL_FORWARD;
    const bool strikes[FLAWS] = {
        [SMALL_BATCH] = is_forward && p->m == 8,
        [SMALL_BATCH_WITH_ADDEND] = is_forward && p->m == 8 && p->addend,
        [CUT_FORWARD] = is_forward && p->n == FFN,
        [CUT_INPUT_GRADIENT] = p->form == MATMUL_INPUT_GRADIENT && p->n == FFN / 2,
        [CUT_WEIGHT_GRADIENT] = p->form == MATMUL_WEIGHT_GRADIENT && p->m == FFN,
        [LEAF_FORWARD] = is_forward && p->leaves,
        [LEAF_INPUT_GRADIENT] = !is_forward && p->leaves,
        [ADAPTER_BATCH] = is_forward && p->m == 8 && p->k == LORA_RANK_UNIT,
    };
    if (strikes[flaw])
        nudge(p->out);
}

static bool flawed_fusion(Device *device, const Matmul *p, const Epilogue *epilogue) {
    sound->matmul(device, p);
    epilogue_run(device, epilogue, p->out, p->m, p->n);
    if ((flaw == FUSED_SWIGLU && epilogue->kind == EPILOGUE_SWIGLU) ||
        (flaw == FUSED_SWIGLU_BACKWARD && epilogue->kind == EPILOGUE_SWIGLU_BACKWARD))
        nudge(epilogue->out);
    if (flaw == FUSED_SOFTMAX && epilogue->kind == EPILOGUE_SOFTMAX_BLOCKS)
        nudge(&epilogue->logits->blocks->sum);
    return true;
}

START_TEST(each_flaw_is_found) {
    flaw = (Flaw)_i;
    json_t *config =
        json_pack("{s:s, s:i, s:i, s:i, s:i, s:i}", "model_type", "llama", "vocab_size", 300, "hidden_size",
                  HIDDEN, "intermediate_size", FFN, "num_hidden_layers", 1, "num_attention_heads", 2);
    ModelSource source;
    Error error;
    ck_assert_msg(model_source_from_config(&source, config, &error), "%s", error.message);
    model_source_add_adapters(&source, (Lora){4, 8, 0x7f});
    Device *device = device_open((DeviceRequest){DEVICE_CPU, .threads = 1, .exact = true}, &error);
    sound = device->ops;
    DeviceOps flawed = *sound;
    flawed.matmul = flawed_matmul;
    flawed.matmul_fused = flawed_fusion;
    device->ops = &flawed;

    Shards weights = shards_create(device, &source.table, ONE_DEVICE, 0, DTYPE_F32);
    Shards adapters = shards_create(device, &source.adapters, weights.mesh, 0, DTYPE_F32);
    Model model = {device, &source.config, &weights, .leaves = 2,
                   .adapters = flaw == ADAPTER_BATCH || flaw == SMALL_BATCH_WITH_ADDEND ? &adapters : NULL};
    ck_assert(model_is_invariant(&model, ROWS, ROWS) == (flaw == SOUND));

    shards_free(&adapters);
    shards_free(&weights);
    sound->close(device);
    model_source_close(&source);
    json_decref(config);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("invariance");
    tcase_add_loop_test(tests, each_flaw_is_found, SOUND, FLAWS);
    return suite_run("invariance", tests);
}
