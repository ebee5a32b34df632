// Which queries a block of the attention kernels holds, and which keys they see.
#pragma once

#include "kernels/cuda/attention_pipeline.cuh"

// A sequence's keys as tiles: those of its prefix, and then its own. So a tile has whole pages, and the
// prefix's tiles are the same for every sample of a group.
template <int D> struct KeyTiles {
    static_assert(PAGE_TOKENS % WARP_ROWS == 0, "a warp's keys lie in one page");
    Sequence sequence;
    const int32_t *pages;
    const Source &cache;
    int first_slot; // of the KV head
    int key_end;    // keys from here on are absent
    int slot;       // of this warp's first key in the next tile

    __device__ int prefix_tiles() const {
        return CEIL_DIV(sequence.prefix_length, TILE);
    }
    __device__ int count() const {
        return prefix_tiles() + CEIL_DIV(key_end - sequence.prefix_length, TILE);
    }
    // The position of its first key, and the end of its part.
    __device__ int first(int tile) const {
        return tile < prefix_tiles() ? tile * TILE : sequence.prefix_length + (tile - prefix_tiles()) * TILE;
    }
    __device__ int end(int tile) const {
        return tile < prefix_tiles() ? sequence.prefix_length : key_end;
    }
    __device__ int first_of_segment(int segment) const {
        int own = segment - segment_count(sequence.prefix_length);
        return own < 0 ? segment * (SEGMENT / TILE) : prefix_tiles() + own * (SEGMENT / TILE);
    }

    __device__ int warp_key(int tile) const {
        return first(tile) + warp_row();
    }
    __device__ void look_up(int tile) {
        slot = warp_key(tile) < end(tile) ? key_slot(&sequence, pages, warp_key(tile)) : 0;
    }
    // Tiles come in order, so that each is looked up one tile ahead.
    __device__ void fetch(int tile, Tile<D> &into, Barrier done) {
        into.fetch({cache, 0}, {cache, D}, first_slot + slot, end(tile) - warp_key(tile), done);
        look_up(tile + 1);
    }
};

template <typename T> struct ForGroups { T of[TASK_ROWS / TILE]; };

// What all kinds of work are given.
struct AttentionWork {
    Source cache;
    Attention attention;
    Batch batch;
    float scale; // scores are kept in base 2

    AttentionWork(Device *device, const Attention &of, const Batch &in)
        : cache(device, of.kv.data, of.kv.slots * of.shape.kv_heads, 2 * of.shape.head_dim,
                of.shape.head_dim),
          attention(of), batch(in), scale(LOG2_E / sqrtf(float(of.shape.head_dim))) {
        REQUIRE(of.kv.slots * of.shape.kv_heads <= INT32_MAX);
    }

    __device__ const AttentionPlan &plan() const {
        return *(const AttentionPlan *)batch.plan;
    }
    // Each item of a list of queries is one task for each KV head.
    __device__ int tasks_in(const WorkList &list) const {
        return list.count * attention.shape.kv_heads;
    }
    __device__ WorkItem item_of(const WorkList &list, int task) const {
        return list.items[task / attention.shape.kv_heads];
    }
};

// Consecutive query pairs of a sequence, for one KV head.
struct Pairs {
    int first, last; // `last` is the sequence's
    int group, heads;
    int start;           // the position of the sequence's first row,
    int64_t first_index; // and the index into [rows, heads] of its first pair

    __device__ Pairs(const Sequence &sequence, int first_pair, HeadShape shape, int kv_head)
        : first(first_pair), group(shape.heads / shape.kv_heads), heads(shape.heads),
          start(sequence.length - sequence.rows) {
        last = sequence.rows * group - 1;
        first_index = int64_t(sequence.first_row) * heads + kv_head * group;
    }

    // These count from `first`. A pair past the sequence repeats its last.
    __device__ bool exists(int pair) const {
        return first + pair <= last;
    }
    __device__ int position(int pair) const {
        return start + unsigned(min(first + pair, last)) / group;
    }
    __device__ int64_t index(int pair) const {
        unsigned at = min(first + pair, last);
        return first_index + at / group * (heads - group) + at;
    }

    // Tile `tile` of them, from operand [rows, heads, D].
    template <int D> __device__ void fetch(Vectors<D> &into, const void *tensor, int tile) const {
        constexpr int CHUNKS = Vectors<D>::CHUNKS;
        int lane = threadIdx.x % 32,
            mine = int(index(tile * TILE + warp_row() + lane % WARP_ROWS) - first_index);
#pragma unroll
        for (int step = 0; step < WARP_ROWS; step += 32 / CHUNKS) {
            int row = step + lane / CHUNKS;
            const bf16 *from = (const bf16 *)tensor + (first_index + __shfl_sync(ALL_LANES, mine, row)) * D +
                               lane % CHUNKS * 8;
            copy_chunk(into.chunk(row, lane % CHUNKS) + warp_row() * PANEL_ROW_BYTES, from,
                       exists(tile * TILE + warp_row() + row));
        }
    }
};

// A task that holds GROUPS tiles of queries, and streams the keys that they see.
template <int D, int GROUPS> struct QueryTask {
    Pairs pairs;
    KeyTiles<D> keys;
    int first, end, settled = 0;

    __device__ QueryTask(const AttentionWork &work, int task)
        : QueryTask(work, task, work.item_of(work.plan().query_tiles, task)) {
    }
    __device__ QueryTask(const AttentionWork &work, int task, WorkItem item)
        : pairs(item.sequence, item.first, work.attention.shape, task % work.attention.shape.kv_heads),
          keys{item.sequence, work.batch.pages, work.cache,
               int(task % work.attention.shape.kv_heads * work.attention.kv.slots),
               pairs.position(GROUPS * TILE - 1) + 1},
          first(0), end(keys.count()) {
    }

    __device__ void look_up(int tile) {
        keys.look_up(tile);
    }
    __device__ void fetch(int tile, Tile<D> &into, Barrier done) {
        keys.fetch(tile, into, done);
    }
};

// What the queries of one group of warps see.
struct Sight {
    int position[2]; // of the thread's two
    int lowest, highest;

    __device__ Sight(const Pairs &pairs, int group)
        : position{pairs.position(group * TILE + own_row(0)), pairs.position(group * TILE + own_row(1))},
          lowest(pairs.position(group * TILE)),
          highest(pairs.exists(group * TILE) ? pairs.position(group * TILE + TILE - 1) : -1) {
    }

    template <int D> __device__ bool reaches(const KeyTiles<D> &keys, int tile) const {
        return keys.first(tile) <= highest;
    }

    // Gives the keys that a query does not see a score of -∞.
    template <int D> __device__ void mask(Sums<TILE> &scores, const KeyTiles<D> &keys, int tile) const {
        int first = keys.first(tile), last = keys.end(tile) - 1;
        if (first + TILE - 1 <= min(lowest, last))
            return;
        int seen[2] = {min(position[0], last) - first - first_column(),
                       min(position[1], last) - first - first_column()};
        each_element(scores,
                     [&](float &score, int half, int col) { score = col > seen[half] ? -INFINITY : score; });
    }
};

inline int64_t query_task_bound(const Batch &batch, HeadShape shape) {
    return int64_t(batch.rows) * shape.heads / TASK_ROWS + int64_t(batch.sequence_count) * shape.kv_heads;
}
