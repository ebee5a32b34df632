#include "text/tokenizer/bpe.h"

#include "base/random.h"
#include "text/tokenizer/fields.h"
#include "text/tokenizer/unicode.h"

static int32_t find_id(const json_t *vocabulary, const char *spelling) {
    const json_t *id = json_object_get(vocabulary, spelling);
    return id ? (int32_t)json_integer_value(id) : -1;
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

bool bpe_read(Bpe *bpe, const json_t *model, bool ignore_merges, Error *error) {
    static const char *const UNSUPPORTED[] = {"byte_fallback", "dropout", "unk_token",
                                              "continuing_subword_prefix", "end_of_word_suffix"};
    for (size_t i = 0; i < LENGTH(UNSUPPORTED); i++) {
        const json_t *value = json_object_get(model, UNSUPPORTED[i]);
        if (json_is_true(value) || json_string_length(value) || json_number_value(value) > 0)
            return error_set(error, "BPE with %s is not supported", UNSUPPORTED[i]);
    }
    json_t *vocabulary = json_object_get(model, "vocab");
    for (int byte = 0; byte < 256; byte++)
        bpe->byte_ids[byte] = find_bytes(vocabulary, &(char){(char)byte}, 1);
    if (ignore_merges)
        bpe->whole_words = json_incref(vocabulary);
    return read_merges(bpe, vocabulary, json_object_get(model, "merges"), error);
}

void bpe_free(Bpe *bpe) {
    free(bpe->merges);
    json_decref(bpe->whole_words);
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

static void merge_all(Word *word, int32_t count) {
    for (int32_t position = 0; position < count; position++)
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

static void encode_by_merging(Word *word, const char *bytes, size_t size, TokenList *out) {
    int32_t count = 0;
    for (size_t i = 0; i < size; i++) {
        // Like transformers, drop the bytes that a vocabulary lacks. SmolLM2's lacks a few controls.
        int32_t id = word->bpe->byte_ids[(uint8_t)bytes[i]];
        if (id >= 0) {
            word->symbols[count] = (Symbol){id, count - 1, count + 1};
            count++;
        }
    }
    if (count == 0)
        return;
    word->symbols[count - 1].next = -1;
    merge_all(word, count);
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
    int32_t whole = bpe->whole_words ? find_bytes(bpe->whole_words, word, size) : -1;
    if (whole >= 0) {
        PUSH(out, whole);
    } else if (bpe->merge_count == 0) {
        return encode_by_alphabet(bpe, word, size, out, error);
    } else if (size <= SHORT_WORD) {
        Symbol symbols[SHORT_WORD];
        uint64_t heap[3 * SHORT_WORD];
        encode_by_merging(&(Word){bpe, symbols, heap, 0}, word, size, out);
    } else {
        Word long_word = {bpe, NEW(Symbol, size), NEW(uint64_t, 3 * size), 0};
        encode_by_merging(&long_word, word, size, out);
        free(long_word.symbols);
        free(long_word.heap);
    }
    return true;
}
