#include "text/data/encoding.h"

#include "base/memory.h"

#include <errno.h>
#include <iconv.h>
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

const char *encoding_detect(const char *start, size_t size) {
    static const Signature marks[] = {{"\xff\xfe\0\0", 4, "UTF-32LE"},
                                      {"\0\0\xfe\xff", 4, "UTF-32BE"},
                                      {"\xff\xfe", 2, "UTF-16LE"},
                                      {"\xfe\xff", 2, "UTF-16BE"}};
    const char *marked = find_signature(marks, LENGTH(marks), start, size);
    if (marked || size < 2)
        return marked;
    if (size >= 4 && !start[1] && !start[2] && !start[0] != !start[3])
        return start[0] ? "UTF-32LE" : "UTF-32BE";
    if (!start[0] != !start[1])
        return start[0] ? "UTF-16LE" : "UTF-16BE";
    return NULL;
}

// Returns errno, or 0. It counts the lines that it has written.
static int convert_all(iconv_t converter, FILE *in, FILE *out, int64_t *lines) {
    enum { CHUNK = 16 << 10 };
    char wide[CHUNK], narrow[2 * CHUNK];
    size_t left = 0;
    for (size_t got; !feof(in) && !ferror(in) && (got = fread(wide + left, 1, CHUNK - left, in)) > 0;) {
        char *from = wide, *to = narrow;
        size_t room = sizeof narrow;
        left += got;
        bool broken = iconv(converter, &from, &left, &to, &room) == (size_t)-1 && errno != EINVAL;
        for (const char *at = narrow; at < to; at++)
            *lines += *at == '\n';
        if (broken)
            return EILSEQ;
        if (fwrite(narrow, 1, sizeof narrow - room, out) != sizeof narrow - room)
            return errno;
        memmove(wide, from, left);
    }
    if (ferror(in) || fflush(out) != 0)
        return errno;
    return left ? EILSEQ : 0;
}

bool encoding_convert(FILE *in, FILE *out, const char *encoding, const char *label, Error *error) {
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return error_set(error, "%s: this system cannot read %s; save the file as UTF-8", label, encoding);
    int64_t lines = 0;
    int code = convert_all(converter, in, out, &lines);
    iconv_close(converter);
    if (code == EILSEQ)
        return error_set(error, "%s:%lld: the file is %s, but this line is not", label, (long long)lines + 1,
                         encoding);
    return code == 0 || error_set(error, "%s: cannot convert from %s: %s", label, encoding, strerror(code));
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
    return !format || error_set(error, "the file is %s", format);
}
