#include "base/convert.h"
#include "kernels/formulas.h"
#include "model/files/export.h"
#include "model/files/folder.h"
#include "tests/model/exporters.h"
#include "tests/support/host_shards.h"
#include "tests/support/suite.h"

static const Mesh WHOLE = {.tp = 1, .dp = 1};
static const Mesh LAYOUTS[] = {{.tp = 1, .dp = 1},
                               {.tp = 1, .dp = 3, .partitioned = true},
                               {.tp = 2, .dp = 1},
                               {.tp = 2, .dp = 2, .partitioned = true}};

static ModelSource inline_source(int vocab, int hidden, int ffn) {
    json_t *json =
        json_pack("{s:[s], s:i, s:i, s:i, s:i, s:i, s:i, s:i, s:b, s:i}", "architectures", "Qwen2ForCausalLM",
                  "vocab_size", vocab, "hidden_size", hidden, "intermediate_size", ffn, "num_hidden_layers",
                  1, "num_attention_heads", 4, "num_key_value_heads", 1, "head_dim", 6, "tie_word_embeddings",
                  true, "eos_token_id", 2);
    ModelSource source;
    Error error;
    ck_assert_msg(model_source_from_config(&source, json, &error), "%s", error.message);
    json_decref(json);
    return source;
}

static ModelSource small_source(void) {
    return inline_source(257, 10, 24);
}

static void assert_initial(const Shards *shards, int32_t index, uint64_t seed) {
    const Param *param = &shards->table->params[index];
    Region region = box_region(shards_box(shards, index), param);
    size_t width = dtype_size(shards->dtype);
    int64_t wrong = 0;
    for (int64_t at = 0; at < region.rows * region.cols; at++) {
        uint64_t logical = (uint64_t)(region.first + at / region.cols * region.stride + at % region.cols);
        float value = param->init == INIT_ONES ? 1 : 0, held;
        if (param->init == INIT_NORMAL)
            value = 0.02F * initial_weight(random_at(seed, STREAM_WEIGHTS), logical);
        char rounded[sizeof value];
        dtype_narrow(rounded, shards->dtype, &value, 1);
        dtype_widen(&value, rounded, shards->dtype, 1);
        dtype_widen(&held, (const char *)shards->data[index] + (size_t)at * width, shards->dtype, 1);
        wrong += held != value;
    }
    ck_assert_msg(wrong == 0, "%s", param->name);
}

static void check_random(const ModelSource *source, Mesh mesh, Dtype dtype) {
    void *scratch = NEW(char, MODEL_LOAD_SCRATCH);
    for (int32_t member = 0; member < mesh_members(mesh); member++) {
        Shards shards = host_shards_create(&source->table, mesh, member, dtype);
        model_source_load(source, &shards, 7, scratch);
        for (int32_t i = 0; i < source->table.count; i++)
            assert_initial(&shards, i, 7);
        host_shards_free(&shards);
    }
    free(scratch);
}

START_TEST(random_weights_depend_on_the_seed_and_on_no_layout) {
    ModelSource source = small_source();
    check_random(&source, LAYOUTS[_i], DTYPE_F32);
    check_random(&source, LAYOUTS[_i], DTYPE_BF16);
    model_source_close(&source);
}
END_TEST

START_TEST(a_random_tensor_may_be_larger_than_the_scratch) {
    ModelSource source = inline_source(MODEL_LOAD_SCRATCH / 4 / 1000 + 9, 1000, 8);
    check_random(&source, WHOLE, DTYPE_BF16);
    model_source_close(&source);
}
END_TEST

typedef struct {
    const ModelSource *source;
    const char *folder;
    Mesh mesh;
    Dtype dtype;
    uint64_t key;
    int64_t file_bytes; // if set, only the tensors are written, in files of this size
    bool (*add_files)(void *context, const char *folder, Error *error);
    Error error;
} Writing;

static void fill(Shards *master, const void *key) {
    host_shards_fill(master, *(const uint64_t *)key);
}

static bool write_model(Writing *w) {
    const ParamTable *table = &w->source->table;
    Exporters members = exporters_create(table, w->mesh, fill, &w->key);
    bool ok = w->file_bytes
                  ? exporters_write(
                        &members, &(TensorSet){w->folder, "model", table, w->dtype, w->file_bytes}, &w->error)
                  : exporters_export(&members, (ModelExport){w->source, w->dtype, .add_files = w->add_files},
                                     w->folder, &w->error);
    exporters_free(&members);
    return ok;
}

// Returns the fingerprint.
static uint64_t assert_loads(const char *folder, Mesh mesh, uint64_t key, Dtype stored) {
    ModelSource source;
    Error error;
    ck_assert_msg(model_source_open(&source, folder, false, &error), "%s", error.message);
    ck_assert(source.dtype == stored && source.eos_ids.count == 1 && source.eos_ids.items[0] == 2);
    for (int32_t member = 0; member < mesh_members(mesh); member++) {
        for (Dtype dtype = DTYPE_F32; dtype <= DTYPE_BF16; dtype++) {
            Shards shards = host_shards_create(&source.table, mesh, member, dtype);
            model_source_load(&source, &shards, 0, NULL);
            ck_assert(host_shards_hold(&shards, key, stored));
            host_shards_free(&shards);
        }
    }
    uint64_t fingerprint = source.fingerprint;
    model_source_close(&source);
    return fingerprint;
}

START_TEST(any_layout_loads_what_any_other_wrote) {
    ModelSource source = small_source();
    char *folder = suite_folder();
    for (Dtype dtype = DTYPE_F32; dtype <= DTYPE_F16; dtype++) {
        ck_assert(write_model(&(Writing){&source, folder, LAYOUTS[_i], dtype, 5}));
        for (size_t i = 0; i < LENGTH(LAYOUTS); i++)
            assert_loads(folder, LAYOUTS[i], 5, dtype);
    }
    free(folder);
    model_source_close(&source);
}
END_TEST

START_TEST(a_box_of_columns_may_span_several_pieces) {
    ModelSource source = inline_source(257, 750, 3000);
    char *folder = suite_folder();
    ck_assert(write_model(&(Writing){&source, folder, {.tp = 2, .dp = 1}, DTYPE_BF16, 5}));
    assert_loads(folder, (Mesh){.tp = 2, .dp = 1}, 5, DTYPE_BF16);
    free(folder);
    model_source_close(&source);
}
END_TEST

// Some members have no rows of a tensor, shards repeat the KV head, and the last layout has more pieces than
// are kept open.
START_TEST(assembled_files_equal_those_of_one_member) {
    const Mesh layouts[] = {{.tp = 1, .dp = 3, .partitioned = true},
                            {.tp = 4, .dp = 2, .partitioned = true},
                            {.tp = 2, .dp = 140, .partitioned = true}};
    ModelSource source = small_source();
    char *alone = suite_folder(), *shared = suite_folder();
    int64_t file_bytes = _i < 2 ? 1000 : INT64_MAX;
    ck_assert(write_model(&(Writing){&source, alone, WHOLE, DTYPE_F16, 5, file_bytes}));
    ck_assert(write_model(&(Writing){&source, shared, layouts[_i], DTYPE_F16, 5, file_bytes}));
    char *compare = string_format("diff -r %s %s", alone, shared);
    ck_assert_int_eq(system(compare), 0); // NOLINT(cert-env33-c)
    free(compare);
    free(shared);
    free(alone);
    model_source_close(&source);
}
END_TEST

START_TEST(files_are_spread_over_their_owners) {
    const size_t counts[] = {1, 5, 128, 188};
    SetFiles files = {.count = counts[_i]};
    size_t total = 0;
    for (int32_t host = 0; host < 16; host++) {
        size_t of_host = 0;
        for (int32_t rank = 8 * host; rank < 8 * (host + 1); rank++)
            for (size_t i = 0; i < files.count; i++)
                of_host += set_file_falls_to(&files, i, (FileOwner){rank, 128});
        ck_assert_uint_le(of_host, CEIL_DIV(files.count, 16));
        total += of_host;
    }
    ck_assert_uint_eq(total, files.count);
}
END_TEST

static uint64_t fingerprint_with_no_rope_every(int layers) {
    json_t *config = json_pack("{s:s, s:i}", "model_type", "smollm3", "no_rope_layer_interval", layers);
    ModelSource source;
    Error error;
    ck_assert(model_source_from_config(&source, config, &error));
    uint64_t fingerprint = source.fingerprint;
    model_source_close(&source);
    json_decref(config);
    return fingerprint;
}

START_TEST(the_fingerprint_follows_the_layers_without_rope) {
    ck_assert(fingerprint_with_no_rope_every(4) == fingerprint_with_no_rope_every(4));
    ck_assert(fingerprint_with_no_rope_every(4) != fingerprint_with_no_rope_every(3));
}
END_TEST

START_TEST(the_fingerprint_follows_the_weights_and_not_the_files) {
    ModelSource source = small_source();
    char *whole = suite_folder(), *split = suite_folder();
    Error error;
    ck_assert(write_model(&(Writing){&source, whole, WHOLE, DTYPE_F32, 5}));
    ck_assert(write_model(&(Writing){&source, split, LAYOUTS[1], DTYPE_F32, 5, .file_bytes = 2000}));
    ck_assert(disk_write_json(split, CONFIG_FILE, source.config_json, &error));
    ck_assert(folder_holds(split, WEIGHTS_INDEX) && !folder_holds(split, WEIGHTS_FILE));
    uint64_t fingerprint = assert_loads(whole, WHOLE, 5, DTYPE_F32);
    ck_assert(assert_loads(split, LAYOUTS[3], 5, DTYPE_F32) == fingerprint);

    ck_assert(write_model(&(Writing){&source, whole, WHOLE, DTYPE_F32, 6}));
    ck_assert(assert_loads(whole, WHOLE, 6, DTYPE_F32) != fingerprint);
    json_object_set_new(source.config_json, "rope_theta", json_real(5e5));
    ck_assert(disk_write_json(split, CONFIG_FILE, source.config_json, &error));
    ck_assert(assert_loads(split, WHOLE, 5, DTYPE_F32) != fingerprint);
    free(whole);
    free(split);
    model_source_close(&source);
}
END_TEST

static bool add_note(void *context, const char *folder, Error *error) {
    (void)context;
    char *path = path_join(folder, "tokenizer.json");
    bool ok = file_write_atomic(path, "", 0, error);
    free(path);
    return ok;
}

static bool add_nothing(void *context, const char *folder, Error *error) {
    (void)context, (void)folder;
    return error_set(error, "out of ink");
}

START_TEST(an_older_export_gives_way_only_to_a_whole_one) {
    ModelSource source = small_source();
    char *parent = suite_folder(), *folder = path_join(parent, "new/model/");
    char *partial = path_join(parent, "new/model.partial");
    Writing writing = {&source, folder, LAYOUTS[1], DTYPE_F32, 5, .add_files = add_note};
    ck_assert(write_model(&writing) && folder_holds(folder, "tokenizer.json"));
    writing.key = 6;
    writing.add_files = add_nothing;
    ck_assert(!write_model(&writing) && !folder_exists(partial));
    assert_contains(writing.error.message, "out of ink");
    assert_loads(folder, WHOLE, 5, DTYPE_F32);
    writing.add_files = NULL;
    ck_assert(write_model(&writing) && !folder_holds(folder, "tokenizer.json") && !folder_exists(partial));
    assert_loads(folder, WHOLE, 6, DTYPE_F32);
    free(partial);
    free(folder);
    free(parent);
    model_source_close(&source);
}
END_TEST

START_TEST(an_export_replaces_neither_other_files_nor_its_source) {
    ModelSource source = small_source(), stored;
    char *other = suite_folder(), *folder = suite_folder();
    free(suite_write(other, "thesis.tex", "mine"));
    Writing writing = {&source, other, LAYOUTS[1]};
    ck_assert(!write_model(&writing) && folder_holds(other, "thesis.tex"));
    assert_contains(writing.error.message, "not a model's folder");
    writing.folder = folder;
    Error error;
    ck_assert(write_model(&writing) && model_source_open(&stored, folder, false, &error));
    ck_assert(!model_export_check(&stored, folder, &error));
    assert_contains(error.message, "started from");
    free(other);
    free(folder);
    model_source_close(&stored);
    model_source_close(&source);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("source");
    tcase_add_loop_test(tests, random_weights_depend_on_the_seed_and_on_no_layout, 0, LENGTH(LAYOUTS));
    tcase_add_test(tests, a_random_tensor_may_be_larger_than_the_scratch);
    tcase_add_loop_test(tests, any_layout_loads_what_any_other_wrote, 0, LENGTH(LAYOUTS));
    tcase_add_test(tests, a_box_of_columns_may_span_several_pieces);
    tcase_add_loop_test(tests, assembled_files_equal_those_of_one_member, 0, 3);
    tcase_add_loop_test(tests, files_are_spread_over_their_owners, 0, 4);
    tcase_add_test(tests, the_fingerprint_follows_the_layers_without_rope);
    tcase_add_test(tests, the_fingerprint_follows_the_weights_and_not_the_files);
    tcase_add_test(tests, an_older_export_gives_way_only_to_a_whole_one);
    tcase_add_test(tests, an_export_replaces_neither_other_files_nor_its_source);
    return suite_run("source", tests);
}
