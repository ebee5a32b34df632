#include "envs/builtin/packed_text.h"

#include "base/buffer.h"
#include "base/memory.h"

#include <openssl/evp.h>
#include <zlib.h>

enum { MOST_BYTES = 256 << 20 };

static bool inflate_all(unsigned char *bytes, int size, Buffer *out) {
    z_stream stream = {.next_in = bytes, .avail_in = (uInt)size};
    int status = inflateInit(&stream);
    while (status == Z_OK && out->size <= MOST_BYTES) {
        unsigned char piece[1 << 16];
        stream.next_out = piece;
        stream.avail_out = sizeof piece;
        status = inflate(&stream, Z_NO_FLUSH);
        buffer_append(out, piece, sizeof piece - stream.avail_out);
    }
    inflateEnd(&stream);
    return status == Z_STREAM_END;
}

// The pickle of a text is its protocol, perhaps a frame's size, and the text after its own size. Nothing is
// run.
static json_t *unpickle(TextSpan pickle) {
    enum { PROTOCOL = 0x80, FRAME = 0x95, SHORT_TEXT = 0x8c, TEXT = 'X' };
    if (span_peek(pickle, 0) != PROTOCOL)
        return NULL;
    ptrdiff_t at = span_peek(pickle, 2) == FRAME ? 11 : 2;
    unsigned char kind = span_peek(pickle, at++);
    size_t size = 0;
    for (int i = 0; i < (kind == TEXT ? 4 : 1); i++)
        size |= (size_t)span_peek(pickle, at++) << 8 * i;
    bool is_whole = (kind == TEXT || kind == SHORT_TEXT) && (size_t)at + size <= span_size(pickle);
    return is_whole ? json_stringn(pickle.start + at, size) : NULL;
}

json_t *packed_text_read(TextSpan packed) {
    if (span_peek(packed, 0) != 'e' || span_size(packed) > MOST_BYTES) // zlib's first byte
        return NULL;
    unsigned char *bytes = NEW(unsigned char, span_size(packed));
    int size = EVP_DecodeBlock(bytes, (const unsigned char *)packed.start, (int)span_size(packed));
    Buffer pickle = {0};
    json_t *text =
        size > 0 && inflate_all(bytes, size, &pickle) ? unpickle(span_of(pickle.data, pickle.size)) : NULL;
    buffer_free(&pickle);
    free(bytes);
    return text;
}
