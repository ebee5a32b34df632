#include "reshard/checkpoint/manifest.h"

#include "base/files.h"
#include "model/files/disk.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

static const char *const SET_NAMES[CHECKPOINT_SETS] = {"master", "first_moment", "second_moment"};

char *part_stem(const char *part, int set) {
    return strcmp(part, PART_POLICY) == 0 ? string_clone(SET_NAMES[set])
                                          : string_format("%s.%s", part, SET_NAMES[set]);
}

json_t *json_hash(uint64_t hash) {
    return json_sprintf("%016" PRIx64, hash);
}

static bool parse_hash(uint64_t *hash, const json_t *json) {
    const char *digits = json_string_value(json);
    if (!digits || strlen(digits) != 16 || strspn(digits, "0123456789abcdef") != 16)
        return false;
    *hash = strtoull(digits, NULL, 16);
    return true;
}

PartRecord *parts_find(const PartRecords *parts, const char *name) {
    for (size_t i = 0; i < parts->count; i++)
        if (strcmp(parts->items[i].name, name) == 0)
            return &parts->items[i];
    return NULL;
}

json_t *parts_to_json(const PartRecords *parts) {
    json_t *json = json_object();
    for (size_t i = 0; i < parts->count; i++) {
        const PartRecord *part = &parts->items[i];
        json_t *checksums = json_object();
        for (int set = 0; set < CHECKPOINT_SETS; set++)
            json_object_set_new(checksums, SET_NAMES[set], json_hash(part->checksums[set]));
        json_object_set_new(
            json, part->name,
            json_pack("{s:I, s:o}", "updates", (json_int_t)part->updates, "checksums", checksums));
    }
    return json;
}

static bool add_part(PartRecords *parts, const char *name, const json_t *updates, const json_t *checksums) {
    PartRecord share = {.updates = json_integer_value(updates)};
    size_t size = strlen(name);
    if (size == 0 || size >= sizeof share.name || strspn(name, "abcdefghijklmnopqrstuvwxyz_") != size ||
        !json_is_integer(updates) || share.updates < 0)
        return false;
    memcpy(share.name, name, size);
    for (int set = 0; set < CHECKPOINT_SETS; set++)
        if (!parse_hash(&share.checksums[set], json_object_get(checksums, SET_NAMES[set])))
            return false;
    PartRecord *sum = parts_find(parts, name);
    if (!sum) {
        PUSH(parts, share);
        return true;
    }
    for (int set = 0; set < CHECKPOINT_SETS; set++)
        sum->checksums[set] += share.checksums[set];
    return sum->updates == share.updates;
}

bool parts_add(PartRecords *parts, json_t *json) {
    const char *name;
    json_t *part;
    json_object_foreach(json, name, part) {
        if (!add_part(parts, name, json_object_get(part, "updates"), json_object_get(part, "checksums")))
            return false;
    }
    return json_is_object(json);
}

// Of the values and their places, so that neither spacing nor the order of keys changes it.
static uint64_t hash_json(json_t *json, uint64_t place) {
    uint64_t sum = 0;
    const char *key;
    size_t index;
    json_t *item;
    if (json_is_object(json)) {
        json_object_foreach(json, key, item) {
            sum += hash_json(item, XXH3_64bits_withSeed(key, strlen(key), place));
        }
    } else if (json_is_array(json)) {
        json_array_foreach(json, index, item) {
            sum += hash_json(item, XXH3_64bits_withSeed(&(uint64_t){index}, sizeof(uint64_t), place));
        }
    } else if (json_is_string(json)) {
        sum = XXH3_64bits(json_string_value(json), json_string_length(json));
    } else if (json_is_real(json)) {
        sum = XXH3_64bits(&(double){json_real_value(json)}, sizeof(double));
    } else {
        sum = (uint64_t)json_integer_value(json);
    }
    return XXH3_64bits_withSeed((uint64_t[]){sum, json_typeof(json)}, 2 * sizeof(uint64_t), place);
}

bool manifest_write(const Manifest *manifest, const char *folder, Error *error) {
    REQUIRE(json_is_object(manifest->inputs) && json_is_object(manifest->state));
    json_t *json = json_pack("{s:i, s:I, s:o, s:O, s:O}", "format", CHECKPOINT_FORMAT, "step",
                             (json_int_t)manifest->step, "parts", parts_to_json(&manifest->parts), "inputs",
                             manifest->inputs, "state", manifest->state);
    json_object_set_new(json, "checksum", json_hash(hash_json(json, 0)));
    bool ok = disk_write_json(folder, MANIFEST_FILE, json, error);
    json_decref(json);
    return ok;
}

static bool parse_format_1(Manifest *manifest, const json_t *json) {
    const json_t *state = json_object_get(json, "state");
    manifest->inputs = json_incref(json_object_get(state, "inputs"));
    manifest->state = json_object();
    return add_part(&manifest->parts, PART_POLICY, json_object_get(state, "updates"),
                    json_object_get(json, "checksums"));
}

// Format 3 differs from 2 only in keys that the older one lacks.
static bool parse_format_2(Manifest *manifest, const json_t *json) {
    manifest->inputs = json_incref(json_object_get(json, "inputs"));
    manifest->state = json_incref(json_object_get(json, "state"));
    return parts_add(&manifest->parts, json_object_get(json, "parts"));
}

// It takes the checksum out.
static bool matches_checksum(json_t *json) {
    uint64_t expected;
    return parse_hash(&expected, json_object_get(json, "checksum")) &&
           json_object_del(json, "checksum") == 0 && hash_json(json, 0) == expected;
}

static bool parse(Manifest *manifest, json_t *json, json_int_t format, Error *error) {
    if (format >= 2 && !matches_checksum(json))
        return error_set(error, "damaged: the contents do not match their checksum");
    const json_t *step = json_object_get(json, "step");
    manifest->step = json_integer_value(step);
    bool ok = format == 1 ? parse_format_1(manifest, json) : format >= 2 && parse_format_2(manifest, json);
    return (ok && json_is_integer(step) && json_is_object(manifest->inputs) &&
            json_is_object(manifest->state)) ||
           error_set(error, "damaged: its format, step, parts, inputs or state is missing or wrong");
}

ManifestVerdict manifest_read(Manifest *manifest, const char *folder, Error *error) {
    *manifest = (Manifest){0};
    char *path = path_join(folder, MANIFEST_FILE);
    json_t *json = disk_read_json(path, error);
    json_int_t format = json_integer_value(json_object_get(json, "format"));
    ManifestVerdict verdict = MANIFEST_DAMAGED;
    if (format > CHECKPOINT_FORMAT) {
        error_format(error,
                     "%s: it has format %lld, and this version of Baton reads up to %d; use a newer one",
                     path, format, CHECKPOINT_FORMAT);
        verdict = MANIFEST_TOO_NEW;
    } else if (json && (parse(manifest, json, format, error) || error_wrap(error, "%s", path))) {
        verdict = MANIFEST_WHOLE;
    }
    if (verdict != MANIFEST_WHOLE)
        manifest_free(manifest);
    json_decref(json);
    free(path);
    return verdict;
}

void manifest_free(Manifest *manifest) {
    free(manifest->parts.items);
    json_decref(manifest->inputs);
    json_decref(manifest->state);
    *manifest = (Manifest){0};
}
