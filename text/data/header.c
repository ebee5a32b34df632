#include "text/data/header.h"

#include "text/data/encoding.h"

#include <ctype.h>
#include <jansson.h>
#include <string.h>

// One line, read with one delimiter.
typedef struct {
    Stretch record;
    char delimiter;
    size_t known, filled; // cells that name a key, and cells that hold anything
} Candidate;

static Stretch trim(const char *cell) {
    Stretch name = {cell, cell + strlen(cell)};
    while (stretch_skip(&name, " ") || stretch_skip(&name, "\t") || stretch_skip(&name, "\u00a0"))
        continue;
    for (;;) {
        if (name.at < name.end && isspace((uint8_t)name.end[-1]))
            name.end--;
        else if (stretch_size(name) >= 2 && memcmp(name.end - 2, "\u00a0", 2) == 0)
            name.end -= 2;
        else
            return name;
    }
}

static int fold(char byte) {
    return byte == ' ' || byte == '-' ? '_' : tolower((uint8_t)byte);
}

// The key that "Ground Truth" stands for is ground_truth. NULL if there is none.
static const char *key_for(Stretch name, const char *const *keys) {
    const char *similar = NULL;
    for (size_t size = stretch_size(name); size && *keys; keys++) {
        size_t same = 0;
        while (same < size && (*keys)[same] && fold((*keys)[same]) == fold(name.at[same]))
            same++;
        if (same < size || (*keys)[same])
            continue;
        if (memcmp(*keys, name.at, size) == 0)
            return *keys;
        similar = similar ? similar : *keys;
    }
    return similar;
}

static Candidate try_delimiter(Stretch text, char delimiter, const char *const *keys) {
    Candidate candidate = {text, delimiter};
    Cells cells = {0};
    Error ignored;
    if (cells_read(&cells, &text, (Dialect){delimiter, true}, &ignored)) {
        candidate.filled = cells_filled(&cells);
        for (size_t i = 0; i < cells.starts.count; i++)
            candidate.known += key_for(trim(cells_at(&cells, i)), keys) != NULL;
    }
    candidate.record.end = text.at;
    cells_free(&cells);
    return candidate;
}

static Candidate try_line(Stretch text, char usual, const char *const *keys) {
    Candidate best = try_delimiter(text, usual, keys);
    for (const char *delimiter = "\t,;|"; *delimiter; delimiter++) {
        Candidate other = try_delimiter(text, *delimiter, keys);
        if (other.known > best.known || (other.known == best.known && other.filled > best.filled))
            best = other;
    }
    return best;
}

static void skip_line(Stretch *text) {
    while (text->at < text->end && *text->at != '\n' && *text->at != '\r')
        text->at++;
    stretch_skip(text, "\r");
    stretch_skip(text, "\n");
}

static void skip_blank_lines(Stretch *text) {
    for (const char *at = text->at; at < text->end && *at && strchr(" \t,;|\r\n", *at); at++)
        if (*at == '\n' || *at == '\r')
            text->at = at + 1;
}

// Where no line names a key, the first with several cells will do: the caller can then list the columns.
static Candidate choose(Stretch text, char usual, const char *const *keys) {
    Candidate best = {text, usual};
    for (int line = 0; line < HEADER_MAX_LINES && text.at < text.end; line++) {
        skip_blank_lines(&text);
        Candidate next = try_line(text, usual, keys);
        // A title may be a key's name, but then the header below it names more of them.
        if (best.known > 0 && next.known <= best.known)
            break;
        if (line == 0 || next.known > best.known || (best.filled < 2 && next.filled >= 2))
            best = next;
        if (next.known > 0)
            text.at = next.record.end;
        else
            skip_line(&text);
    }
    return best;
}

static bool has_cell(const Cells *cells, const char *text) {
    for (size_t i = 0; i < cells->starts.count; i++)
        if (strcmp(cells_at(cells, i), text) == 0)
            return true;
    return false;
}

static bool name_columns(Header *header, const char *const *keys, Error *error) {
    json_t *seen = json_object();
    bool ok = true;
    for (size_t i = 0; ok && i < header->written.starts.count; i++) {
        Stretch written = trim(cells_at(&header->written, i));
        const char *key = key_for(written, keys);
        char *name = key && !has_cell(&header->written, key)
                         ? string_clone(key)
                         : string_format("%.*s", (int)stretch_size(written), written.at);
        PUSH(&header->names, name);
        if (*name && json_object_get(seen, name))
            ok = error_set(error, "two columns are named \"%.80s\"", name);
        json_object_set_new(seen, name, json_true());
    }
    json_decref(seen);
    while (header->names.count > 0 && !*header->names.items[header->names.count - 1])
        free(header->names.items[--header->names.count]);
    return ok;
}

// Whether a space follows every delimiter, as in "prompt, answer".
static bool is_padded(Stretch record, char delimiter) {
    bool padded = false;
    for (const char *at = record.at; at + 1 < record.end; at++) {
        if (*at == delimiter && at[1] != ' ' && at[1] != '\n' && at[1] != '\r' && at[1] != delimiter)
            return false;
        padded = padded || (*at == delimiter && at[1] == ' ');
    }
    return padded;
}

bool header_find(Header *header, Stretch *text, const char *const *keys, char usual, Error *error) {
    while (stretch_skip(text, BYTE_ORDER_MARK))
        continue;
    // Excel's way to name the delimiter.
    if (stretch_skip(text, "sep=")) {
        if (text->at < text->end && *text->at && strchr("\t,;|", *text->at))
            usual = *text->at;
        skip_line(text);
    }
    Candidate found = choose(*text, usual, keys);
    *header = (Header){{found.delimiter, is_padded(found.record, found.delimiter)}};
    Stretch rest = {found.record.at, text->end};
    bool ok =
        cells_read(&header->written, &rest, header->dialect, error) && name_columns(header, keys, error);
    text->at = ok ? rest.at : found.record.at;
    return ok;
}

void header_free(Header *header) {
    for (size_t i = 0; i < header->names.count; i++)
        free(header->names.items[i]);
    free(header->names.items);
    cells_free(&header->written);
    *header = (Header){0};
}
