#include "orchestrator/spec/schema.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <yaml.h>

static bool made_of(const char *text, const char *characters) {
    return *text && !text[strspn(text, characters)];
}

bool schema_flag(const char *text, bool *out) {
    static const char *const spellings[] = {"false", "true", "False", "True", "FALSE", "TRUE"};
    for (size_t i = 0; i < LENGTH(spellings); i++) {
        if (strcmp(text, spellings[i]) == 0) {
            *out = i % 2;
            return true;
        }
    }
    return false;
}

bool schema_integer(const char *text, int64_t *out) {
    errno = 0;
    if (strncmp(text, "0x", 2) == 0 && made_of(text + 2, "0123456789abcdefABCDEF"))
        *out = strtoll(text + 2, NULL, 16);
    else if (strncmp(text, "0o", 2) == 0 && made_of(text + 2, "01234567"))
        *out = strtoll(text + 2, NULL, 8);
    else if (made_of(text + (*text == '-' || *text == '+'), "0123456789"))
        *out = strtoll(text, NULL, 10);
    else
        return false;
    return errno == 0;
}

bool schema_real(const char *text, double *out) {
    if (!made_of(text, "0123456789+-.eE"))
        return false;
    char *end;
    *out = strtod(text, &end);
    return !*end && isfinite(*out);
}

static json_t *scalar_to_json(const Node *node) {
    bool flag;
    int64_t integer;
    double real;
    if (node->quoted)
        return json_string(node->text);
    if (node_is_null(node))
        return json_null();
    if (schema_flag(node->text, &flag))
        return json_boolean(flag);
    if (schema_integer(node->text, &integer))
        return json_integer(integer);
    return schema_real(node->text, &real) ? json_real(real) : json_string(node->text);
}

json_t *schema_to_json(const Node *node) {
    if (node->kind == NODE_SCALAR)
        return scalar_to_json(node);
    json_t *json = node->kind == NODE_MAP ? json_object() : json_array();
    for (size_t i = 0; i < node->children.count; i++) {
        const Node *child = node->children.items[i];
        if (node->kind == NODE_MAP)
            json_object_set_new(json, child->key->text, schema_to_json(child));
        else
            json_array_append_new(json, schema_to_json(child));
    }
    return json;
}

void schema_write_real(double value, Buffer *out) {
    char text[32];
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, NULL) == value)
            break;
    }
    // Without a point, 1 would be an integer, and 1e-06 would be text to YAML 1.1.
    int mantissa = (int)strcspn(text, "e");
    buffer_format(out, "%.*s%s%s", mantissa, text, strchr(text, '.') ? "" : ".0", text + mantissa);
}

// Whether no version of YAML takes it for a number, a date, a flag or a null.
static bool is_plainly_text(const char *text) {
    static const char *const words[] = {"null", "true", "false", "yes", "no", "on", "off", "y", "n"};
    for (size_t i = 0; i < LENGTH(words); i++)
        if (strcasecmp(text, words[i]) == 0)
            return false;
    return isalpha((unsigned char)*text) || *text == '/';
}

static int add_scalar(yaml_document_t *document, const char *text, yaml_scalar_style_t style) {
    int node = yaml_document_add_scalar(document, NULL, (const yaml_char_t *)text, -1, style);
    REQUIRE(node);
    return node;
}

static int add_text(yaml_document_t *document, const char *text) {
    if (strchr(text, '\n'))
        return add_scalar(document, text, YAML_DOUBLE_QUOTED_SCALAR_STYLE);
    return add_scalar(document, text,
                      is_plainly_text(text) ? YAML_ANY_SCALAR_STYLE : YAML_SINGLE_QUOTED_SCALAR_STYLE);
}

static int add_literal(yaml_document_t *document, const json_t *value) {
    Buffer text = {0};
    if (json_is_real(value))
        schema_write_real(json_real_value(value), &text);
    else if (json_is_integer(value))
        buffer_format(&text, "%lld", json_integer_value(value));
    else if (json_is_boolean(value))
        buffer_append_text(&text, json_is_true(value) ? "true" : "false");
    else
        buffer_append_text(&text, "null");
    int node = add_scalar(document, buffer_text(&text), YAML_PLAIN_SCALAR_STYLE);
    buffer_free(&text);
    return node;
}

static int add_value(yaml_document_t *document, json_t *value) {
    if (json_is_object(value)) {
        int map = yaml_document_add_mapping(document, NULL, YAML_BLOCK_MAPPING_STYLE);
        for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
            int key = add_text(document, json_object_iter_key(at));
            REQUIRE(yaml_document_append_mapping_pair(document, map, key,
                                                      add_value(document, json_object_iter_value(at))));
        }
        return map;
    }
    if (json_is_array(value)) {
        int list = yaml_document_add_sequence(document, NULL, YAML_BLOCK_SEQUENCE_STYLE);
        for (size_t i = 0; i < json_array_size(value); i++)
            REQUIRE(yaml_document_append_sequence_item(document, list,
                                                       add_value(document, json_array_get(value, i))));
        return list;
    }
    return json_is_string(value) ? add_text(document, json_string_value(value))
                                 : add_literal(document, value);
}

static int append_output(void *buffer, unsigned char *bytes, size_t size) {
    buffer_append(buffer, bytes, size);
    return 1;
}

void schema_write(json_t *value, Buffer *out) {
    yaml_document_t document;
    REQUIRE(yaml_document_initialize(&document, NULL, NULL, NULL, true, true));
    add_value(&document, value);
    yaml_emitter_t emitter;
    REQUIRE(yaml_emitter_initialize(&emitter));
    yaml_emitter_set_output(&emitter, append_output, out);
    yaml_emitter_set_unicode(&emitter, true);
    yaml_emitter_set_width(&emitter, -1);
    REQUIRE(yaml_emitter_dump(&emitter, &document)); // which frees the document
    REQUIRE(yaml_emitter_close(&emitter));
    yaml_emitter_delete(&emitter);
}
