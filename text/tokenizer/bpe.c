#include "text/tokenizer/bpe.h"

#include "base/random.h"
#include "text/tokenizer/fields.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/unicode.h"

#include <stdio.h>

static int32_t find_spelling(const json_t *vocabulary, const char *spelling, size_t size) {
    const json_t *id = json_object_getn(vocabulary, spelling, size);
    return id ? (int32_t)json_integer_value(id) : -1;
}

static int32_t find_id(const json_t *vocabulary, const char *spelling) {
    return find_spelling(vocabulary, spelling, strlen(spelling));
}

static int32_t find_bytes(const json_t *vocabulary, const char *bytes, size_t size) {
    Buffer spelling = {0};
    spelling_append(&spelling, bytes, size);
    int32_t id = find_id(vocabulary, buffer_text(&spelling));
    buffer_free(&spelling);
    return id;
}

static uint64_t pair_of(int32_t left, int32_t right) {
    return ((uint64_t)left + 1) << 32 | (uint32_t)right;
}

// The pair's slot, or the empty one where it would go.
static Merge *find_slot(const Bpe *bpe, uint64_t pair) {
    size_t slot = random_mix(pair) & bpe->slot_mask;
    while (bpe->merges[slot].pair && bpe->merges[slot].pair != pair)
        slot = (slot + 1) & bpe->slot_mask;
    return &bpe->merges[slot];
}

// A merge is "left right" or ["left", "right"].
static bool read_merge(Bpe *bpe, const json_t *vocabulary, const json_t *merge, Buffer *joined,
                       Error *error) {
    const char *left = json_string_value(json_array_get(merge, 0));
    const char *right = json_string_value(json_array_get(merge, 1));
    const char *line = json_string_value(merge), *space = line ? strchr(line, ' ') : NULL;
    buffer_truncate(joined, 0);
    if (space) {
        buffer_append(joined, line, (size_t)(space - line));
        right = space + 1;
    } else if (left && right && json_array_size(merge) == 2) {
        buffer_append_text(joined, left);
    } else {
        return error_set(error, "not a pair of tokens");
    }
    int32_t left_id = find_id(vocabulary, joined->data), right_id = find_id(vocabulary, right);
    buffer_append_text(joined, right);
    int32_t id = find_id(vocabulary, joined->data);
    if (left_id < 0 || right_id < 0 || id < 0)
        return error_set(error, "the vocabulary lacks \"%s\" or a part of it", joined->data);
    uint64_t pair = pair_of(left_id, right_id);
    *find_slot(bpe, pair) = (Merge){pair, (int32_t)bpe->merge_count++, id};
    return true;
}

static bool read_merges(Bpe *bpe, const json_t *vocabulary, const json_t *merges, Error *error) {
    if (!json_is_array(merges))
        return error_set(error, "the model has no list of merges");
    size_t slots = 1;
    while (slots <= 2 * json_array_size(merges))
        slots *= 2;
    bpe->merges = NEW(Merge, slots);
    bpe->slot_mask = slots - 1;
    Buffer joined = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(merges); i++)
        ok = read_merge(bpe, vocabulary, json_array_get(merges, i), &joined, error) ||
             error_wrap(error, "merge %zu", i + 1);
    buffer_free(&joined);
    return ok;
}

static bool check_options(const json_t *options, bool byte_level, Error *error) {
    static const struct {
        const char *name;
        bool with_characters;
    } UNSUPPORTED[] = {{"byte_fallback", true},
                       {"unk_token", true},
                       {"dropout"},
                       {"continuing_subword_prefix"},
                       {"end_of_word_suffix"}};
    for (size_t i = 0; i < LENGTH(UNSUPPORTED); i++) {
        const json_t *value = json_object_get(options, UNSUPPORTED[i].name);
        if ((json_is_true(value) || json_string_length(value) || json_number_value(value) > 0) &&
            (byte_level || !UNSUPPORTED[i].with_characters))
            return error_set(error, "%sBPE with %s is not supported", byte_level ? "byte-level " : "",
                             UNSUPPORTED[i].name);
    }
    return true;
}

static bool read_fallbacks(Bpe *bpe, const json_t *options, Error *error) {
    for (unsigned byte = 0; byte < LENGTH(bpe->byte_ids); byte++) {
        char spelling[sizeof "<0x00>"];
        snprintf(spelling, sizeof spelling, "<0x%02X>", byte);
        bpe->byte_ids[byte] =
            field_flag(options, "byte_fallback", false) ? find_id(bpe->vocabulary, spelling) : -1;
    }
    const char *unknown = field_text(options, "unk_token");
    bpe->unknown = *unknown ? find_id(bpe->vocabulary, unknown) : -1;
    bpe->fuses_unknown = field_flag(options, "fuse_unk", false);
    if (*unknown && bpe->unknown < 0)
        return error_set(error, "the vocabulary lacks the unk_token \"%s\"", unknown);
    return find_id(bpe->vocabulary, SPACE_MARK) >= 0 ||
           error_set(error, "the vocabulary lacks " SPACE_MARK ", which stands for a space");
}

bool bpe_read(Bpe *bpe, const json_t *model, const json_t *options, bool byte_level, Error *error) {
    json_t *vocabulary = json_object_get(model, "vocab");
    bpe->ignore_merges = field_flag(options, "ignore_merges", false);
    bpe->by_characters = !byte_level;
    if (bpe->ignore_merges || bpe->by_characters)
        bpe->vocabulary = json_incref(vocabulary);
    for (int byte = 0; byte_level && byte < 256; byte++)
        bpe->byte_ids[byte] = find_bytes(vocabulary, &(char){(char)byte}, 1);
    return check_options(options, byte_level, error) && (byte_level || read_fallbacks(bpe, options, error)) &&
           read_merges(bpe, vocabulary, json_object_get(model, "merges"), error);
}

void bpe_free(Bpe *bpe) {
    free(bpe->merges);
    json_decref(bpe->vocabulary);
}

typedef struct {
    int32_t id;             // -1 once it is merged into its left neighbour
    int32_t previous, next; // -1 at the ends
} Symbol;

// A word while it is merged: a linked list of symbols, and a min-heap of the pairs that can merge.
// An entry is rank << 32 | position, so the leftmost of equal pairs goes first.
typedef struct {
    const Bpe *bpe;
    Symbol *symbols; // [bytes]
    uint64_t *heap;  // [3 * bytes]: the first pairs, and two more for each merge
    size_t heap_size;
    int32_t count; // of the first symbols
} Word;

static const Merge *merge_at(const Word *word, int32_t position) {
    if (position < 0)
        return NULL;
    const Symbol *left = &word->symbols[position];
    if (left->id < 0 || left->next < 0)
        return NULL;
    const Merge *merge = find_slot(word->bpe, pair_of(left->id, word->symbols[left->next].id));
    return merge->pair ? merge : NULL;
}

static void offer_pair(Word *word, int32_t position) {
    const Merge *merge = merge_at(word, position);
    if (!merge)
        return;
    uint64_t entry = (uint64_t)merge->rank << 32 | (uint32_t)position;
    size_t at = word->heap_size++;
    for (; at > 0 && word->heap[(at - 1) / 2] > entry; at = (at - 1) / 2)
        word->heap[at] = word->heap[(at - 1) / 2];
    word->heap[at] = entry;
}

static uint64_t take_first_pair(Word *word) {
    uint64_t *heap = word->heap, first = heap[0], last = heap[--word->heap_size];
    size_t at = 0;
    for (size_t child = 1; child < word->heap_size; at = child, child = 2 * at + 1) {
        child += child + 1 < word->heap_size && heap[child + 1] < heap[child];
        if (last <= heap[child])
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return first;
}

static void merge_all(Word *word) {
    for (int32_t position = 0; position < word->count; position++)
        offer_pair(word, position);
    while (word->heap_size) {
        uint64_t entry = take_first_pair(word);
        int32_t position = (int32_t)(entry & UINT32_MAX);
        const Merge *merge = merge_at(word, position);
        if (!merge || (uint64_t)merge->rank != entry >> 32)
            continue; // an earlier merge took one of the two
        Symbol *left = &word->symbols[position], *right = &word->symbols[left->next];
        left->id = merge->id;
        left->next = right->next;
        right->id = -1;
        if (left->next >= 0)
            word->symbols[left->next].previous = position;
        offer_pair(word, left->previous);
        offer_pair(word, position);
    }
}

// Like transformers, it drops what a vocabulary lacks. SmolLM2's lacks a few controls.
static void add_symbol(Word *word, int32_t id) {
    if (id < 0)
        return;
    word->symbols[word->count] = (Symbol){id, word->count - 1, word->count + 1};
    word->count++;
}

static void add_bytes(Word *word, const char *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        add_symbol(word, word->bpe->byte_ids[(uint8_t)bytes[i]]);
}

static bool has_bytes(const Bpe *bpe, const char *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (bpe->byte_ids[(uint8_t)bytes[i]] < 0)
            return false;
    return true;
}

// As in transformers, the token for an unknown character comes after any bytes that follow it.
static void add_characters(Word *word, const char *text, size_t size) {
    const Bpe *bpe = word->bpe;
    int32_t owed = -1;
    for (size_t at = 0, next = 0; at < size; at = next) {
        utf8_next(text, size, &next);
        int32_t id = find_spelling(bpe->vocabulary, text + at, next - at);
        if (id < 0 && has_bytes(bpe, text + at, next - at)) {
            add_bytes(word, text + at, next - at);
            continue;
        }
        if (id >= 0 || !bpe->fuses_unknown)
            add_symbol(word, owed);
        add_symbol(word, id);
        owed = id < 0 ? bpe->unknown : -1;
    }
    add_symbol(word, owed);
}

static void encode_by_merging(Word *word, const char *bytes, size_t size, TokenList *out) {
    (word->bpe->by_characters ? add_characters : add_bytes)(word, bytes, size);
    if (word->count == 0)
        return;
    word->symbols[word->count - 1].next = -1;
    merge_all(word);
    for (int32_t at = 0; at >= 0; at = word->symbols[at].next)
        PUSH(out, word->symbols[at].id);
}

// A vocabulary with no merges is an alphabet that somebody chose, and dropping what is outside it
// would hide their mistake.
static bool encode_by_alphabet(const Bpe *bpe, const char *bytes, size_t size, TokenList *out, Error *error) {
    for (size_t i = 0; i < size; i++) {
        uint8_t byte = (uint8_t)bytes[i];
        if (bpe->byte_ids[byte] >= 0)
            PUSH(out, bpe->byte_ids[byte]);
        else if (byte >= ' ' && byte <= '~')
            return error_set(error, "'%c' is not in the tokenizer's alphabet", byte);
        else
            return error_set(error, "the byte 0x%02x is not in the tokenizer's alphabet", byte);
    }
    return true;
}

bool bpe_encode(const Bpe *bpe, const char *word, size_t size, TokenList *out, Error *error) {
    enum { SHORT_WORD = 64 };
    REQUIRE(size < INT32_MAX);
    int32_t whole = bpe->ignore_merges
                        ? (bpe->by_characters ? find_spelling : find_bytes)(bpe->vocabulary, word, size)
                        : -1;
    if (whole >= 0) {
        PUSH(out, whole);
    } else if (bpe->merge_count == 0 && !bpe->by_characters) {
        return encode_by_alphabet(bpe, word, size, out, error);
    } else if (size <= SHORT_WORD) {
        Symbol symbols[SHORT_WORD];
        uint64_t heap[3 * SHORT_WORD];
        encode_by_merging(&(Word){bpe, symbols, heap}, word, size, out);
    } else {
        Word long_word = {bpe, NEW(Symbol, size), NEW(uint64_t, 3 * size)};
        encode_by_merging(&long_word, word, size, out);
        free(long_word.symbols);
        free(long_word.heap);
    }
    return true;
}
