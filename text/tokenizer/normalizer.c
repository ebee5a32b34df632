#include "text/tokenizer/normalizer.h"

#include "text/tokenizer/fields.h"
#include "text/tokenizer/unicode.h"

bool step_replaces(const json_t *step, const char *from, const char *to) {
    return field_equals(step, "type", "Replace") &&
           field_equals(json_object_get(step, "pattern"), "String", from) &&
           field_equals(step, "content", to);
}

bool normalizer_read(Normalizer *normalizer, const json_t *description, Error *error) {
    const char *type = field_text(description, "type");
    if (strcmp(type, "NFC") == 0) {
        normalizer->nfc = true;
    } else if (strcmp(type, "Replace") == 0) {
        if (!step_replaces(description, " ", SPACE_MARK))
            return error_set(error, "the normalizer \"Replace\" may only put " SPACE_MARK " for a space");
        normalizer->marks_spaces = true;
    } else if (strcmp(type, "Prepend") == 0) {
        if (normalizer->prepends || !field_equals(description, "prepend", SPACE_MARK))
            return error_set(error, "the normalizer \"Prepend\" may only add one " SPACE_MARK);
        normalizer->prepends = true;
    } else if (description && strcmp(type, "Sequence") != 0) {
        return error_set(error, "the normalizer \"%s\" is not supported", type);
    }
    const json_t *steps = json_object_get(description, "normalizers");
    for (size_t i = 0; i < json_array_size(steps); i++)
        if (!normalizer_read(normalizer, json_array_get(steps, i), error))
            return false;
    return true;
}

void append_replaced(Buffer *out, const char *text, size_t size, const char *from, const char *to) {
    const char *end = text + size;
    for (const char *found; (found = memmem(text, (size_t)(end - text), from, strlen(from)));
         text = found + strlen(from)) {
        buffer_append(out, text, (size_t)(found - text));
        buffer_append_text(out, to);
    }
    buffer_append(out, text, (size_t)(end - text));
}

void normalizer_apply(Normalizer normalizer, Follows follows, const char *text, size_t size, Buffer *out) {
    if (normalizer.prepends && size > 0 && follows != FOLLOWS_TEXT)
        buffer_append_text(out, SPACE_MARK);
    Buffer marked = {0};
    if (normalizer.marks_spaces) {
        append_replaced(&marked, text, size, " ", SPACE_MARK);
        text = buffer_text(&marked);
        size = marked.size;
    }
    if (normalizer.nfc)
        utf8_append_nfc(out, text, size);
    else
        buffer_append(out, text, size);
    buffer_free(&marked);
}
