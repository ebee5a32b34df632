// The seam between the model and a device: one flat table of operations.
//
// Pointers are to device memory unless they say otherwise. "operand" is Device.operand: bf16 on a
// GPU, fp32 on a CPU. Sums are always fp32. Operations run in the order of their calls, possibly
// after they return; a count of 0 does nothing.
//
// The rule for every operation: the order of each sum is fixed by the shapes alone, never by
// threads or timing. Forward operations are batch-invariant: a row's result does not depend on
// the other rows, nor on how many there are.
#pragma once

#include "base/dtype.h"
#include "base/fail.h"
#include "kernels/batch.h"
#include "kernels/leaves.h"
#include "kernels/loss.h"

typedef struct Device Device;

typedef enum {
    MATMUL_FORWARD,         // out[m, n] = a[m, k] · b[n, k]ᵀ
    MATMUL_INPUT_GRADIENT,  // out[m, n] = a[m, k] · b[k, n]
    MATMUL_WEIGHT_GRADIENT, // out[m, n] = a[k, m]ᵀ · b[k, n]
} MatmulForm;

// Strides count elements from row to row; on a GPU they are multiples of 8.
typedef struct {
    MatmulForm form;
    int32_t m, n, k;
    const void *a, *b; // operand
    void *out;
    int64_t a_stride, b_stride, out_stride;
    bool wide; // `out` is fp32, not operand
    const float
        *addend; // NULL, or added to the finished GEMM; needs `wide`, has the shape of `out`, may be `out`
    bool b_is_settled; // nothing has written `b` since the last upload or wait of any kind: it may be read
                       // early
    // NULL, or how the sum over k is cut, on the host. Then the form is not the weight gradient, nor is `out`
    // wide: it is [parts, m, out_stride], the sums of that many equal subtrees.
    const Leaves *leaves;
    int32_t parts;
} Matmul;

// RMS norm.
typedef struct {
    int32_t rows, width;
    float epsilon;
    float *x;         // [rows, width]
    const void *gain; // operand [width]
    TreeSum input;    // if it has parts, the forward pass first writes it to x, which may be its addend
} Norm;

// The gain's gradient is summed apart for each band of rows, so that shards can share out the bands.
typedef struct {
    TreeSum d_out;
    float *d_x;        // [rows, width] is added to,
    void *d_x_operand; // and written again as operand
    float *d_gains;    // [bands, width]; a band past the rows gets 0
    int32_t band_rows, bands;
    int32_t all_bands; // of all shards
} NormGradients;

// What lies between the QKV GEMM and attention: the bias, the RMS norm of each query and key
// head, and the rotation, which pairs element i of a head with element i + head_dim / 2.
typedef struct {
    HeadShape shape;
    float epsilon;
    const void *qkv;             // operand [rows, heads + 2 kv_heads, head_dim]
    const void *bias;            // operand [heads + 2 kv_heads, head_dim], or NULL
    const void *q_gain, *k_gain; // operand [head_dim], or both NULL
    const float *angles;         // [positions, 2, head_dim / 2]: cosines, then sines; NULL turns nothing
} Rope;

typedef struct {
    const float *d_q;  // [rows, heads, head_dim]
    const float *d_kv; // [rows, d_kv_entries, 2, head_dim], as attention_backward leaves its rows
    void *d_qkv;       // operand, like Rope.qkv
    void *d_bias;      // operand; each of these three is written where its parameter exists
    float *d_q_gains;  // [heads, head_dim] each head's part of the gain's gradient
    float *d_k_gains;  // [kv_heads, head_dim]
} RopeGradients;

// Causal attention, with scores scaled by 1 / sqrt(head_dim). It reads no slot that the batch
// does not name: the others may hold NaN.
typedef struct {
    HeadShape shape;
    const void *q; // operand [rows, heads, head_dim]
    KvCache kv;
    void *out;      // operand [rows, heads, head_dim]
    float *log_sum; // [rows, heads] the softmax's normaliser, in a form of the back end's own
} Attention;

typedef struct {
    const void *d_out; // operand [rows, heads, head_dim]
    float *d_q;        // [rows, heads, head_dim]
    float *d_kv;       // [earlier_slots + rows, d_kv_entries, 2, head_dim]; rope_backward adds the entries
    float *scratch;    // [rows, heads]
} AttentionGradients;

// Rows sorted by token, so that each token's gradient is summed in the order of its rows.
typedef struct {
    int32_t count;
    const int32_t *tokens; // [count] all different
    const int32_t *starts; // [count + 1] each token's range in `rows`
    const int32_t *rows;
} TokenRows;

// Copies [rows, cols] elements between two dense tensors, narrowing fp32 to operand if asked.
typedef struct {
    void *to;
    const void *from;
    int64_t rows, cols;
    int64_t to_stride, from_stride; // in elements
    Dtype to_dtype, from_dtype;     // equal, or operand and fp32
} BoxCopy;

enum { VOCAB_BLOCK = 128 };

// The softmax of one block of scaled logits z.
typedef struct {
    float max;
    float sum;    // Σ exp(z - max)
    float moment; // Σ exp(z - max) (z - max)
} BlockSoftmax;

typedef struct {
    int32_t rows, vocab;
    int64_t stride;       // a multiple of VOCAB_BLOCK; columns past `vocab` may hold anything
    float scale;          // z = logit × scale, which is 1 / temperature
    const float *values;  // [rows, stride]
    BlockSoftmax *blocks; // [rows, stride / VOCAB_BLOCK], with stride - vocab < VOCAB_BLOCK
    // A shard of the head has the `vocab` tokens from `first` on, which starts a block.
    int32_t first;
    int32_t all_blocks; // 0, or a row of `blocks` has this many: those of all shards
} Logits;

typedef enum {
    EPILOGUE_NONE,
    EPILOGUE_SWIGLU,          // the GEMM is gate_up
    EPILOGUE_SWIGLU_BACKWARD, // it is d_out
    EPILOGUE_SOFTMAX_BLOCKS,  // it is Logits.values
} EpilogueKind;

// The operation that reads a GEMM next. The GEMM has no addend, and for SwiGLU no gaps between rows.
typedef struct {
    EpilogueKind kind;
    bool is_last_reader;   // so the GEMM itself need not be written
    void *out;             // of either SwiGLU
    const void *gate_up;   // of its backward
    const Logits *logits;  // on the host
    const int32_t *tokens; // NULL, or for each row the only one whose logit will be read
} Epilogue;

typedef struct {
    float logprob, entropy;
    float log_sum; // log Σ exp(z)
} TokenScore;

// Keeps the first top_k tokens by rank_key, then of those the fewest that hold nucleus_mass.
typedef struct {
    int32_t top_k; // 0 keeps all
    float top_p;   // 1 keeps all
} Truncation;

typedef struct {
    float gradient_scale; // the unit of the gradient's sums, times the factor from clipping
    float one_minus_beta1, one_minus_beta2;
    float step_size;         // learning rate / (1 - beta1^t)
    float second_correction; // 1 / sqrt(1 - beta2^t)
    float epsilon;
    float decay;           // learning rate × weight decay
    uint64_t rounding_key; // with the logical index, it decides how moments of one byte round
} AdamStep;

// Dense [rows, cols] values, of which (r, c) has the logical index first + r × stride + c.
typedef struct {
    int64_t rows, cols, first, stride;
} Region;

// Integer totals, which no order of addition changes. Each operation adds to what is there.
typedef struct {
    uint64_t largest;                   // magnitude_bits
    uint64_t squares_high, squares_low; // Σ square_term, in 128 bits
    uint64_t hash;                      // Σ hash_term, or Σ carry_term
} TensorStats;

static inline __uint128_t stats_squares_sum(TensorStats stats) {
    return (__uint128_t)stats.squares_high << 64 | stats.squares_low;
}

static inline void stats_add(TensorStats *total, TensorStats part) {
    __uint128_t squares = stats_squares_sum(*total) + stats_squares_sum(part);
    total->largest = total->largest > part.largest ? total->largest : part.largest;
    total->squares_high = (uint64_t)(squares >> 64);
    total->squares_low = (uint64_t)squares;
    total->hash += part.hash;
}

// A run of the gradient's integer sums, which wrap around, and what is to be added to them.
typedef struct {
    int32_t *sums;
    const void *terms;
    int64_t count;
    int64_t first;      // carry_term's index of the first
    TensorStats *stats; // receives the carries, and the largest term if they are operands
    float scale;        // fixed_point's, for operands
} Accumulation;

// One pass does all of an update, so that state in host memory crosses the bus once each way.
typedef struct {
    Region region;
    float *master;
    void *first_moment, *second_moment; // fp32, or else DTYPE_SIGNED8 and DTYPE_UNSIGNED8
    const int32_t *gradient;
    void *weights;      // operand: receives the new master weights; on a CPU it may be `master`
    TensorStats *stats; // NULL, or receives their hash, as from stats_hash
    bool has_byte_moments;
} AdamState;

// Host memory that every operation also takes as device memory, and then reaches across the bus.
typedef struct {
    char *base; // aligned to 256 bytes
    size_t bytes;
    bool is_drivers; // the back end's own note of where it came from
} HostBlock;

typedef struct {
    void (*close)(Device *device);
    size_t (*free_bytes)(Device *device);
    void *(*allocate)(Device *device, size_t bytes); // aligned to 256 bytes; NULL if they are not there
    void (*release)(Device *device, void *memory);
    void (*upload)(Device *device, void *to, const void *host,
                   size_t bytes); // `host` is free again on return
    void (*download)(Device *device, void *host, const void *from, size_t bytes); // waits
    // The same in two halves, of which the second waits for no later operation. One may be open at a time.
    void (*download_begin)(Device *device, const void *from, size_t bytes);
    void (*download_end)(Device *device, void *host, size_t bytes);
    // Readies whole pages of host memory for downloads at the bus's full speed. If it cannot, they still
    // work. What was pinned must be unpinned before it is freed, and before the device closes.
    bool (*pin)(Device *device, void *host, size_t bytes);
    void (*unpin)(Device *device, void *host);
    HostBlock (*allocate_host)(Device *device, size_t bytes); // with no base if they are not there
    void (*release_host)(Device *device, HostBlock block);
    // Copies from a HostBlock, after the operations before it but beside later ones. Those may touch
    // neither end until await_fetches, which holds up the device and not its caller.
    void (*fetch)(Device *device, void *to, const void *from, size_t bytes);
    void (*await_fetches)(Device *device);
    void (*fill)(Device *device, void *to, int byte, size_t bytes);
    void (*wait)(Device *device);

    // Calls `work`, or repeats what it did when last given this key. It must be the same operations
    // on the same addresses each time, with no upload, download, stage or wait among them.
    void (*replay)(Device *device, uint64_t key, void (*work)(void *context), void *context);

    // Copies a host batch into `storage`, which has staged_bytes, and returns the copy that the
    // operations below take. Batches with one row a sequence and equal rows get equal addresses.
    size_t (*staged_bytes)(HeadShape shape, BatchLimits limits);
    Batch (*stage)(Device *device, void *storage, const Batch *host, HeadShape shape);

    void (*matmul)(Device *device, const Matmul *gemm);
    // Does both in one pass, to the same bits, or does nothing and returns false. See matmul_with_epilogue.
    bool (*matmul_fused)(Device *device, const Matmul *gemm, const Epilogue *epilogue);

    // A token t below 0 stands for drawn[~t], which the host has not seen yet. This puts that in its place.
    void (*resolve_tokens)(Device *device, int32_t *tokens, const int32_t *drawn, int32_t rows);
    // x[row] = table[tokens[row] - held.first], with `table` [held.count, width], both operand. A token that
    // is not held gives -0, which changes no bit of what it is added to.
    void (*embed)(Device *device, void *x, const void *table, Span held, const int32_t *tokens, int32_t rows,
                  int32_t width);
    // d_table[token] += Σ d_x[row], of operand d_x.
    void (*embed_backward)(Device *device, float *d_table, const void *d_x, TokenRows index, int32_t width);

    void (*norm)(Device *device, void *out, const Norm *norm); // out: operand [rows, width]
    void (*norm_backward)(Device *device, const NormGradients *gradients, const Norm *norm);
    // Writes a sum with no addend as operand. On a GPU `size` is a multiple of 8.
    void (*add_tree)(Device *device, void *out, const TreeSum *sum, int64_t size);

    // Writes operand q [rows, heads, head_dim], and each row's key and value to its slot.
    void (*rope)(Device *device, void *q, KvCache kv, const Rope *rope, const Batch *batch);
    void (*rope_backward)(Device *device, const RopeGradients *gradients, const Rope *rope,
                          const Batch *batch);

    void (*attention)(Device *device, const Attention *attention, const Batch *batch);
    void (*attention_backward)(Device *device, const AttentionGradients *gradients,
                               const Attention *attention, const Batch *batch);

    // All operand: out and d_out [rows, width]; gate_up and d_gate_up [rows, 2, width].
    void (*swiglu)(Device *device, void *out, const void *gate_up, int32_t rows, int32_t width);
    void (*swiglu_backward)(Device *device, void *d_gate_up, const void *d_out, const void *gate_up,
                            int32_t rows, int32_t width);

    // out[i] = in[index[i]], and out[index[i]] = in[i], on rows of `row_bytes`.
    void (*gather)(Device *device, void *out, const void *in, const int32_t *index, int32_t rows,
                   size_t row_bytes);
    void (*scatter)(Device *device, void *out, const void *in, const int32_t *index, int32_t rows,
                    size_t row_bytes);

    // All of a host array of copies at once. None may write what another reads or writes.
    void (*copy_boxes)(Device *device, const BoxCopy *copies, int32_t count);
    // out[i] &= parts[part, i], with `parts` [count, size].
    void (*bitwise_and)(Device *device, uint32_t *out, const uint32_t *parts, int32_t count, int64_t size);

    // Fills Logits.blocks, which the next two read. Those write nothing for a token of another shard.
    void (*softmax_blocks)(Device *device, const Logits *logits);
    // Picks tokens[row] by the random bits draws[row]. It is in the vocabulary even if logits are NaN. A
    // truncation needs whole rows.
    void (*sample)(Device *device, int32_t *tokens, const Logits *logits, const uint64_t *draws,
                   Truncation keep);
    void (*score)(Device *device, TokenScore *scores, const Logits *logits, const int32_t *tokens);
    void (*loss)(Device *device, TokenLoss *losses, const TokenScore *scores, const LossInputs *inputs,
                 int32_t rows, LossSettings settings);
    // Writes operand d_logits [rows, stride], with zeros past `vocab`. On a CPU it may be Logits.values.
    void (*logits_backward)(Device *device, void *d_logits, const Logits *logits, const int32_t *tokens,
                            const TokenScore *scores, const TokenLoss *losses);

    // The rest work on runs that are aligned only to their element.
    void (*narrow)(Device *device, void *operand, const float *wide,
                   int64_t count); // on a CPU they may be one
    // Adds the operands of each of a host array of runs. With `is_first` the sums count as 0, and are not
    // read.
    void (*accumulate)(Device *device, const Accumulation *runs, int32_t count, bool is_first);
    // Adds terms that are int32 [parts, stride].
    void (*add_sums)(Device *device, const Accumulation *run, int32_t parts, int64_t stride);
    // out = parts[0] + parts[stride] + ... in that order, and then `addend`, unless it is NULL. Each
    // is `size` long, and `out` may be the first.
    void (*add_parts)(Device *device, float *out, const float *addend, const float *parts, int32_t count,
                      int64_t stride, int64_t size);
    void (*adamw)(Device *device, const AdamState *state, AdamStep step);
    // values = mean + deviation × initial_weight(key, logical index).
    void (*initialize)(Device *device, float *values, Region region, uint64_t key, float mean,
                       float deviation);
    // The largest and the squares of the sums, each taken as a float.
    void (*stats_sums)(Device *device, TensorStats *stats, const int32_t *sums, int64_t count, float scale);
    void (*stats_hash)(Device *device, TensorStats *stats, const float *values, Region region);
    // The same, of the fp32 values that codes of one byte stand for.
    void (*stats_hash_bytes)(Device *device, TensorStats *stats, const uint8_t *codes, Dtype dtype,
                             Region region);
} DeviceOps;

// The entries that compute, from which each back end declares and lists its own.
#define EACH_KERNEL(APPLY)                                                                                   \
    APPLY(matmul)                                                                                            \
    APPLY(resolve_tokens)                                                                                    \
    APPLY(embed)                                                                                             \
    APPLY(embed_backward)                                                                                    \
    APPLY(norm)                                                                                              \
    APPLY(norm_backward)                                                                                     \
    APPLY(add_tree)                                                                                          \
    APPLY(rope)                                                                                              \
    APPLY(rope_backward)                                                                                     \
    APPLY(attention)                                                                                         \
    APPLY(attention_backward)                                                                                \
    APPLY(swiglu)                                                                                            \
    APPLY(swiglu_backward)                                                                                   \
    APPLY(gather)                                                                                            \
    APPLY(scatter)                                                                                           \
    APPLY(copy_boxes)                                                                                        \
    APPLY(bitwise_and)                                                                                       \
    APPLY(softmax_blocks)                                                                                    \
    APPLY(sample)                                                                                            \
    APPLY(score)                                                                                             \
    APPLY(loss)                                                                                              \
    APPLY(logits_backward)                                                                                   \
    APPLY(narrow)                                                                                            \
    APPLY(add_parts)                                                                                         \
    APPLY(accumulate)                                                                                        \
    APPLY(adamw)                                                                                             \
    APPLY(initialize)                                                                                        \
    APPLY(add_sums)                                                                                          \
    APPLY(stats_sums)                                                                                        \
    APPLY(stats_hash_bytes)                                                                                  \
    APPLY(stats_hash)

typedef enum { DEVICE_CPU, DEVICE_CUDA } DeviceKind;

// A back end's own state follows this struct.
struct Device {
    const DeviceOps *ops;
    DeviceKind kind;
    Dtype operand;
    char name[128];      // "NVIDIA H100 80GB HBM3", "CPU (avx2, 2 threads)"
    char libraries[128]; // the versions of whatever else decides the bits
};

typedef struct {
    DeviceKind kind;
    int index;   // among the visible GPUs
    int threads; // for a CPU; 0 is one for each core that the process may use
    bool exact;  // false lets libraries sum in their own order
} DeviceRequest;

// A GEMM and its epilogue, in one pass where the back end gains by it.
void matmul_with_epilogue(Device *device, const Matmul *gemm, const Epilogue *epilogue);
// The epilogue alone, of a [rows, cols] GEMM that is finished.
void epilogue_run(Device *device, const Epilogue *epilogue, const void *gemm, int32_t rows, int32_t cols);

// Returns NULL, and why, if there is no such device.
Device *device_open(DeviceRequest request, Error *error);
// 0 without the CUDA module, a driver or a GPU.
int device_gpu_count(void);
// What `auto` means. A GPU that cannot be used still counts, so that opening it says why.
DeviceKind device_best_kind(void);
// Whether the CUDA module and its libraries load, and the driver can run them.
bool device_check_cuda(Error *error);
// A symbol of the CUDA module, which an open GPU has loaded.
void *device_cuda_symbol(const char *name);
