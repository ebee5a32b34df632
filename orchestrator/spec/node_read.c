#include "orchestrator/spec/node_read.h"

#include "base/files.h"
#include "text/data/encoding.h"

#include <stdio.h>
#include <string.h>
#include <yaml.h>

// Aliases can make a small file stand for a huge one.
enum { MAX_TEXT_BYTES = 8 * NODE_MAX_FILE_BYTES };

typedef struct {
    char *name;
    const Node *node;
} Anchor;

typedef struct {
    yaml_parser_t parser;
    yaml_event_t event;
    const char *bytes, *name;
    bool in_file;
    VECTOR(Anchor) anchors;
    size_t nodes, text_bytes;
    Error *error;
} Reader;

static char *place_of(const Reader *reader, size_t line_index) {
    return reader->in_file ? string_format("%s:%zu", reader->name, line_index + 1)
                           : string_clone(reader->name);
}

static bool refuse_at(Reader *reader, size_t line_index) {
    char *place = place_of(reader, line_index);
    error_prepend(reader->error, "%s", place);
    free(place);
    return false;
}

#define refuse(reader, ...)                                                                                  \
    (error_format((reader)->error, __VA_ARGS__), refuse_at(reader, (reader)->event.start_mark.line))

// Editors do not show these characters, and the parser may stumble only at the next line that holds a value.
static void hint_at_invisibles(const Reader *reader, size_t line_index) {
    const char *line = reader->bytes, *found = NULL;
    size_t found_index = 0;
    for (size_t i = 0; i <= line_index && *line; i++) {
        size_t size = strcspn(line, "\n");
        char first = line[strspn(line, " ")];
        if (!strchr("#\r\n", first) && (i < line_index || !found)) {
            found = first == '\t'                     ? "a tab in its indentation"
                    : memmem(line, size, "\u00a0", 2) ? "a no-break space"
                                                      : NULL;
            found_index = i;
        }
        line += size + (line[size] == '\n');
    }
    if (found)
        error_format(reader->error, "%s (line %zu has %s: use plain spaces)", reader->error->message,
                     found_index + 1, found);
}

static bool advance(Reader *reader) {
    const yaml_parser_t *parser = &reader->parser;
    yaml_event_delete(&reader->event);
    if (yaml_parser_parse(&reader->parser, &reader->event))
        return true;
    size_t line_index = parser->problem_mark.line;
    if (parser->error == YAML_READER_ERROR) // these come with an offset alone
        for (size_t i = 0; i < parser->problem_offset; i++)
            line_index += reader->bytes[i] == '\n';
    const char *problem = parser->problem ? parser->problem : "out of memory";
    if (parser->error == YAML_READER_ERROR && strstr(problem, "UTF-8"))
        error_format(reader->error, "the text is not UTF-8; save it as UTF-8");
    else if (parser->context && reader->in_file)
        error_format(reader->error, "bad YAML: %s, %s from line %zu", problem, parser->context,
                     parser->context_mark.line + 1);
    else
        error_format(reader->error, "bad YAML: %s", problem);
    if (strncmp(reader->bytes, "//", 2) == 0)
        error_format(reader->error, "%s (a comment begins with #, not //)", reader->error->message);
    hint_at_invisibles(reader, line_index);
    return refuse_at(reader, line_index);
}

static Node *create(const Reader *reader) {
    Node *node = NEW(Node, 1);
    node->place = place_of(reader, reader->event.start_mark.line);
    node->in_file = reader->in_file;
    return node;
}

static bool admit(Reader *reader, int depth) {
    if (depth > NODE_MAX_DEPTH)
        return refuse(reader, "values are nested more than %d deep", NODE_MAX_DEPTH);
    if (++reader->nodes > NODE_MAX_COUNT || reader->text_bytes > MAX_TEXT_BYTES)
        return refuse(reader, "too large: more than %d values or %d bytes of text", NODE_MAX_COUNT,
                      MAX_TEXT_BYTES);
    return true;
}

static void set_text(Reader *reader, Node *node, const char *text) {
    node->text = string_clone(text);
    reader->text_bytes += strlen(text);
}

static bool copy(Reader *reader, Node *node, const Node *source, int depth) {
    node->kind = source->kind;
    node->quoted = source->quoted;
    if (source->kind == NODE_SCALAR)
        set_text(reader, node, source->text);
    bool ok = admit(reader, depth);
    for (size_t i = 0; ok && i < source->children.count; i++) {
        const Node *original = source->children.items[i];
        Node *child = create(reader);
        PUSH(&node->children, child);
        if (original->key) {
            child->key = create(reader);
            set_text(reader, child->key, original->key->text);
        }
        ok = copy(reader, child, original, depth + 1);
    }
    return ok;
}

static bool read_alias(Reader *reader, Node *node, int depth) {
    const char *name = (const char *)reader->event.data.alias.anchor;
    for (size_t i = reader->anchors.count; i-- > 0;)
        if (strcmp(reader->anchors.items[i].name, name) == 0)
            return copy(reader, node, reader->anchors.items[i].node, depth);
    return refuse(reader, "the alias *%.80s has no finished anchor before it; quote text that begins with *",
                  name);
}

static bool read_scalar(Reader *reader, Node *node) {
    const yaml_event_t *event = &reader->event;
    set_text(reader, node, (const char *)event->data.scalar.value);
    node->quoted = event->data.scalar.style != YAML_PLAIN_SCALAR_STYLE || event->data.scalar.tag;
    return strlen(node->text) == event->data.scalar.length || refuse(reader, "text may not hold a NUL");
}

static bool read_node(Reader *reader, Node *node, int depth);

static bool read_list(Reader *reader, Node *list, int depth) {
    list->kind = NODE_LIST;
    while (advance(reader)) {
        if (reader->event.type == YAML_SEQUENCE_END_EVENT)
            return true;
        Node *item = create(reader);
        PUSH(&list->children, item);
        if (!read_node(reader, item, depth + 1))
            break;
    }
    return false;
}

static bool check_key(Reader *reader, const Node *map, const Node *key) {
    if (key->kind != NODE_SCALAR)
        return refuse(reader, "a key must be text");
    if (!key->quoted && strcmp(key->text, "<<") == 0)
        return refuse(reader, "merging with << is not supported; write the keys out");
    const Node *first = node_member(map, key->text);
    return !first ||
           refuse(reader, "the key \"%.80s\" is given twice, first at %s", key->text, first->key->place);
}

static bool read_map(Reader *reader, Node *map, int depth) {
    map->kind = NODE_MAP;
    while (advance(reader)) {
        if (reader->event.type == YAML_MAPPING_END_EVENT)
            return true;
        Node *key = create(reader);
        if (!read_node(reader, key, depth + 1) || !check_key(reader, map, key) || !advance(reader)) {
            node_free(key);
            break;
        }
        Node *value = create(reader);
        value->key = key;
        PUSH(&map->children, value);
        if (!read_node(reader, value, depth + 1))
            break;
    }
    return false;
}

// Reads the value that the current event begins.
static bool read_node(Reader *reader, Node *node, int depth) {
    const yaml_event_t *event = &reader->event;
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(reader, node, depth);
    bool scalar = event->type == YAML_SCALAR_EVENT, list = event->type == YAML_SEQUENCE_START_EVENT;
    // Scalars, lists and maps all begin with these two fields.
    const char *anchor = (const char *)event->data.scalar.anchor, *tag = (const char *)event->data.scalar.tag;
    if (tag && !(scalar && strcmp(tag, YAML_STR_TAG) == 0))
        return refuse(reader, "the tag %.80s is not supported; quote text that begins with !", tag);
    if (!admit(reader, depth))
        return false;
    char *name = anchor ? string_clone(anchor) : NULL;
    bool ok = scalar ? read_scalar(reader, node) : (list ? read_list : read_map)(reader, node, depth);
    if (name)
        PUSH(&reader->anchors, (Anchor){name, node});
    return ok;
}

static bool skip(Reader *reader, int events) {
    while (events-- > 0)
        if (!advance(reader))
            return false;
    return true;
}

static Node *read_document(Reader *reader) {
    if (!skip(reader, 2)) // to the start of the document, or the end of the stream
        return NULL;
    bool empty = reader->event.type == YAML_STREAM_END_EVENT;
    if (!empty && !advance(reader))
        return NULL;
    Node *root = create(reader);
    if (empty)
        set_text(reader, root, "");
    if (empty ||
        (read_node(reader, root, 0) && skip(reader, 2) &&
         (reader->event.type == YAML_STREAM_END_EVENT || refuse(reader, "a second YAML document begins"))))
        return root;
    node_free(root);
    return NULL;
}

static Node *read_bytes(const char *bytes, size_t size, const char *name, bool in_file, Error *error) {
    Reader reader = {.bytes = bytes, .name = name, .in_file = in_file, .error = error};
    REQUIRE(yaml_parser_initialize(&reader.parser));
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)bytes, size);
    Node *root = read_document(&reader);
    for (size_t i = 0; i < reader.anchors.count; i++)
        free(reader.anchors.items[i].name);
    free(reader.anchors.items);
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    return root;
}

Node *node_read_text(const char *text, const char *place, Error *error) {
    return read_bytes(text, strlen(text), place, false, error);
}

// Reads no further than the limit, since the path may be a model's weights or an endless pipe.
static bool read_limited(const char *path, Buffer *text, Error *error) {
    FILE *file = fopen(path, "rbe");
    if (!file)
        return file_error(error, path, "open");
    char *bytes = NEW(char, NODE_MAX_FILE_BYTES + 1);
    buffer_append(text, bytes, fread(bytes, 1, NODE_MAX_FILE_BYTES + 1, file));
    bool ok = !ferror(file) || file_error(error, path, "read");
    fclose(file);
    free(bytes);
    return ok && (text->size <= NODE_MAX_FILE_BYTES ||
                  error_set(error, "%s: too large: more than %d bytes", path, NODE_MAX_FILE_BYTES));
}

Node *node_read_file(const char *path, Error *error) {
    Buffer text = {0};
    bool ok = read_limited(path, &text, error) && encoding_convert(&text, path, error) &&
              (encoding_check_text(buffer_text(&text), text.size, error) || error_wrap(error, "%s:1", path));
    Node *root = ok ? read_bytes(buffer_text(&text), text.size, path, true, error) : NULL;
    buffer_free(&text);
    return root;
}
