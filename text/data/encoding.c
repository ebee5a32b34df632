#include "text/data/encoding.h"

#include "base/memory.h"
#include "text/data/window.h"

#include <iconv.h>
#include <inttypes.h>
#include <string.h>

typedef struct {
    const char *bytes;
    size_t size;
    const char *meaning;
} Signature;

static const char *find_signature(const Signature *list, size_t count, const char *start, size_t size) {
    for (size_t i = 0; i < count; i++)
        if (size >= list[i].size && memcmp(start, list[i].bytes, list[i].size) == 0)
            return list[i].meaning;
    return NULL;
}

const char *encoding_of_mark(const char *start, size_t size) {
    static const Signature marks[] = {{"\xff\xfe\0\0", 4, "UTF-32"},
                                      {"\0\0\xfe\xff", 4, "UTF-32"},
                                      {"\xff\xfe", 2, "UTF-16"},
                                      {"\xfe\xff", 2, "UTF-16"}};
    return find_signature(marks, LENGTH(marks), start, size);
}

bool encoding_convert(Buffer *text, const char *label, Error *error) {
    const char *encoding = encoding_of_mark(text->data, text->size);
    if (!encoding)
        return true;
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return error_set(error, "%s: this system cannot read %s; save the file as UTF-8", label, encoding);
    size_t room = 2 * text->size;
    char *utf8 = NEW(char, room), *from = text->data, *to = utf8;
    bool ok = iconv(converter, &from, &(size_t){text->size}, &to, &room) != (size_t)-1 ||
              error_set(error, "%s:%" PRId64 ": the file is %s, but this line is not", label,
                        stretch_line_ends((Stretch){utf8, to}) + 1, encoding);
    iconv_close(converter);
    buffer_truncate(text, 0);
    buffer_append(text, utf8, (size_t)(to - utf8));
    free(utf8);
    return ok;
}

bool encoding_is_parquet(const char *start, size_t size) {
    return size >= 4 && memcmp(start, "PAR1", 4) == 0;
}

bool encoding_check_text(const char *start, size_t size, Error *error) {
    static const Signature formats[] = {
        {"\x1f\x8b", 2, "compressed with gzip; unpack it"},
        {"\x28\xb5\x2f\xfd", 4, "compressed with zstd; unpack it"},
        {"\3757zXZ", 5, "compressed with xz; unpack it"},
        {"PK\3\4", 4, "a workbook or a zip archive; save it as CSV, or unpack it"},
        {"\xd0\xcf\x11\xe0", 4, "an Excel workbook; save it as CSV"},
        {"ARROW1", 6, "in Arrow's format; save it as Parquet or JSONL"},
        {"\xff\xff\xff\xff", 4, "in Arrow's format; save it as Parquet or JSONL"},
        {"{\\rtf", 5, "rich text; save it as plain text"},
        {"```", 3, "in a Markdown fence; remove its first and last lines"},
        {"<!DOCTYPE html", 14, "a web page; download the raw file"},
        {"<!doctype html", 14, "a web page; download the raw file"},
        {"version https://git-lfs", 23, "a Git LFS pointer; run `git lfs pull`"},
    };
    if (encoding_is_parquet(start, size))
        return error_set(error, "the file is Parquet, which cannot be read here");
    const char *format = find_signature(formats, LENGTH(formats), start, size);
    if (!format && memchr(start, '\0', size < 2 ? size : 2))
        format = "not UTF-8, and has no byte-order mark to say what it is; save it as UTF-8";
    return !format || error_set(error, "the file is %s", format);
}
