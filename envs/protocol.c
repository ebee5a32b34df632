#include "envs/protocol.h"

#include "base/memory.h"

#include <math.h>
#include <string.h>

enum { PROTOCOL_VERSION = 1 };

static int append(void *buffer, const char *bytes, size_t size) {
    buffer_append(buffer, bytes, size);
    return 0;
}

static void pack_text(msgpack_packer *packer, const char *text) {
    msgpack_pack_str(packer, strlen(text));
    msgpack_pack_str_body(packer, text, strlen(text));
}

static void pack_text_field(msgpack_packer *packer, const char *key, const char *text) {
    pack_text(packer, key);
    pack_text(packer, text);
}

static void pack_count_field(msgpack_packer *packer, const char *key, int32_t count) {
    pack_text(packer, key);
    msgpack_pack_int32(packer, count);
}

static void pack_bytes_field(msgpack_packer *packer, const char *key, const char *bytes, size_t size) {
    pack_text(packer, key);
    msgpack_pack_bin(packer, size);
    if (size > 0)
        msgpack_pack_bin_body(packer, bytes, size);
}

static void pack_list_field(msgpack_packer *packer, const char *key, int32_t count) {
    pack_text(packer, key);
    msgpack_pack_array(packer, (size_t)count);
}

// Empties `out` and begins a message that has `fields` besides its type.
static msgpack_packer begin(Buffer *out, const char *type, size_t fields) {
    buffer_truncate(out, 0);
    msgpack_packer packer = {out, append};
    msgpack_pack_map(&packer, fields + 1);
    pack_text_field(&packer, "type", type);
    return packer;
}

static bool is_text(const msgpack_object *value, const char *text) {
    return value->type == MSGPACK_OBJECT_STR && value->via.str.size == strlen(text) &&
           memcmp(value->via.str.ptr, text, value->via.str.size) == 0;
}

// A nil if there is none.
static const msgpack_object *field(const msgpack_object *map, const char *key) {
    static const msgpack_object nil = {.type = MSGPACK_OBJECT_NIL};
    for (uint32_t i = 0; map->type == MSGPACK_OBJECT_MAP && i < map->via.map.size; i++)
        if (is_text(&map->via.map.ptr[i].key, key))
            return &map->via.map.ptr[i].val;
    return &nil;
}

static bool read_count(const msgpack_object *value, int32_t *out) {
    if (value->type != MSGPACK_OBJECT_POSITIVE_INTEGER || value->via.u64 > INT32_MAX)
        return false;
    *out = (int32_t)value->via.u64;
    return true;
}

static bool read_number(const msgpack_object *value, double *out) {
    if (value->type == MSGPACK_OBJECT_POSITIVE_INTEGER)
        *out = (double)value->via.u64;
    else if (value->type == MSGPACK_OBJECT_NEGATIVE_INTEGER)
        *out = (double)value->via.i64;
    else if (value->type == MSGPACK_OBJECT_FLOAT32 || value->type == MSGPACK_OBJECT_FLOAT64)
        *out = value->via.f64;
    else
        return false;
    return isfinite(*out);
}

static bool read_bytes(const msgpack_object *value, const char **bytes, size_t *size) {
    if (value->type != MSGPACK_OBJECT_BIN)
        return false;
    *bytes = value->via.bin.ptr;
    *size = value->via.bin.size;
    return true;
}

// The index of the value among `names`, or -1.
static int read_choice(const msgpack_object *value, const char *const *names) {
    for (int i = 0; names[i]; i++)
        if (is_text(value, names[i]))
            return i;
    return -1;
}

void protocol_write_setup(Buffer *out, const RewardSpec *rewards, int32_t count, const TaskSpec *task) {
    msgpack_packer packer = begin(out, "setup", 3);
    pack_count_field(&packer, "version", PROTOCOL_VERSION);
    pack_text(&packer, "task");
    msgpack_pack_map(&packer, 2);
    pack_text_field(&packer, "name", task_names[task->kind]);
    pack_count_field(&packer, "length", task->length);
    pack_list_field(&packer, "rewards", count);
    for (int32_t i = 0; i < count; i++) {
        msgpack_pack_map(&packer, 3);
        pack_text_field(&packer, "type", reward_type_names[rewards[i].type]);
        pack_text_field(&packer, "pattern", rewards[i].pattern ? rewards[i].pattern : "");
        pack_text(&packer, "strict");
        (rewards[i].strict ? msgpack_pack_true : msgpack_pack_false)(&packer);
    }
}

static bool read_reward(const msgpack_object *map, RewardSpec *spec) {
    int type = read_choice(field(map, "type"), reward_type_names);
    const msgpack_object *pattern = field(map, "pattern"), *strict = field(map, "strict");
    if (type < 0 || pattern->type != MSGPACK_OBJECT_STR || strict->type != MSGPACK_OBJECT_BOOLEAN)
        return false;
    spec->type = (RewardType)type;
    spec->strict = strict->via.boolean;
    spec->pattern = string_format("%.*s", (int)pattern->via.str.size, pattern->via.str.ptr);
    return true;
}

bool protocol_read_setup(const msgpack_object *map, EnvSetup *setup) {
    *setup = (EnvSetup){0};
    const msgpack_object *task = field(map, "task"), *rewards = field(map, "rewards");
    int kind = read_choice(field(task, "name"), task_names);
    int32_t version;
    if (!is_text(field(map, "type"), "setup") || !read_count(field(map, "version"), &version) ||
        version != PROTOCOL_VERSION || kind < 0 || !read_count(field(task, "length"), &setup->task.length) ||
        rewards->type != MSGPACK_OBJECT_ARRAY)
        return false;
    setup->task.kind = (TaskKind)kind;
    setup->count = (int32_t)rewards->via.array.size;
    setup->rewards = NEW(RewardSpec, setup->count);
    for (int32_t i = 0; i < setup->count; i++)
        if (!read_reward(&rewards->via.array.ptr[i], &setup->rewards[i]))
            return false;
    return true;
}

void env_setup_free(EnvSetup *setup) {
    for (int32_t i = 0; i < setup->count; i++)
        free(setup->rewards[i].pattern);
    free(setup->rewards);
}

void protocol_write_ready(Buffer *out) {
    begin(out, "ready", 0);
}

bool protocol_read_ready(const msgpack_object *map) {
    return is_text(field(map, "type"), "ready");
}

void protocol_write_score(Buffer *out, const Attempt *attempt) {
    msgpack_packer packer = begin(out, "score", 4);
    pack_bytes_field(&packer, "prompt", attempt->prompt, attempt->prompt_size);
    pack_bytes_field(&packer, "completion", attempt->completion, attempt->completion_size);
    pack_bytes_field(&packer, "answer", attempt->answer, attempt->answer_size);
    pack_list_field(&packer, "completion_ids", attempt->completion_count);
    for (int32_t i = 0; i < attempt->completion_count; i++)
        msgpack_pack_int32(&packer, attempt->completion_ids[i]);
}

bool protocol_read_score(const msgpack_object *map, Attempt *attempt, int32_t **ids) {
    const msgpack_object *list = field(map, "completion_ids");
    if (!is_text(field(map, "type"), "score") || list->type != MSGPACK_OBJECT_ARRAY)
        return false;
    *ids = memory_resize(*ids, list->via.array.size, sizeof **ids);
    *attempt = (Attempt){.completion_ids = *ids, .completion_count = (int32_t)list->via.array.size};
    for (int32_t i = 0; i < attempt->completion_count; i++)
        if (!read_count(&list->via.array.ptr[i], *ids + i))
            return false;
    return read_bytes(field(map, "prompt"), &attempt->prompt, &attempt->prompt_size) &&
           read_bytes(field(map, "completion"), &attempt->completion, &attempt->completion_size) &&
           read_bytes(field(map, "answer"), &attempt->answer, &attempt->answer_size);
}

void protocol_write_scores(Buffer *out, const double *values, int32_t count) {
    msgpack_packer packer = begin(out, "scores", 1);
    pack_list_field(&packer, "values", count);
    for (int32_t i = 0; i < count; i++)
        msgpack_pack_double(&packer, values[i]);
}

bool protocol_read_scores(const msgpack_object *map, double *values, int32_t count) {
    const msgpack_object *list = field(map, "values");
    if (!is_text(field(map, "type"), "scores") || list->type != MSGPACK_OBJECT_ARRAY ||
        list->via.array.size != (uint32_t)count)
        return false;
    for (int32_t i = 0; i < count; i++)
        if (!read_number(&list->via.array.ptr[i], &values[i]))
            return false;
    return true;
}
