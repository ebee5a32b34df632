// Draws a token from each row of logits. All sums are of integers, so their order does not matter.
#include "kernels/cuda/softmax.cuh"

constexpr int THREADS = 512, WARPS = THREADS / 32;
constexpr int DIGIT_BITS = 11, BINS = 1 << DIGIT_BITS;
constexpr uint64_t LAST_KEY = (uint64_t(1) << RANK_BITS) - 1;

// Picks an index of [first, end) in proportion to its mass, or `first` if none has any. Each round
// narrows the range to one warp's part of it. `bits` becomes the draw's place within the index's mass.
template <typename Mass> static __device__ int pick(int first, int end, uint64_t &bits, Mass mass_of) {
    __shared__ uint64_t of_warp[WARPS];
    uint64_t target = 0;
    for (bool is_first_round = true; end - first > 1; is_first_round = false) {
        int part = CEIL_DIV(end - first, WARPS), start = first + part * int(threadIdx.x / 32);
        uint64_t mass = 0;
#pragma unroll 4
        for (int i = start + int(threadIdx.x % 32); i < min(start + part, end); i += 32)
            mass += mass_of(i);
        mass = lanes_reduce(mass, Sum());
        __syncthreads();
        if (threadIdx.x % 32 == 0)
            of_warp[threadIdx.x / 32] = mass;
        __syncthreads();
        uint64_t total = lanes_reduce<WARPS>(of_warp[threadIdx.x % WARPS], Sum());
        if (total == 0)
            break;
        if (is_first_round)
            target = __umul64hi(bits, total);
        int warp = 0;
        for (; target >= of_warp[warp]; warp++, first += part)
            target -= of_warp[warp];
        bits = __float2ull_rz(float(target) / float(of_warp[warp]) * 0x1p64F); // it saturates
        end = min(first + part, end);
    }
    return first;
}

struct Candidates {
    LogitRow row;
    int vocab;
    float scale, top;

    __device__ float distance(int id) const {
        return top - row.values[id] * scale;
    }

    // Visits the tokens whose key may be at most `last`. A block's largest logit rules most blocks out.
    template <typename Visit> __device__ void visit_up_to(uint64_t last, Visit visit) const {
        int lane = threadIdx.x % 32;
        for (int first = threadIdx.x / 32; first < row.block_count; first += THREADS) {
            int mine = first + lane * WARPS;
            bool is_near = mine < row.block_count && rank_key(top - row.blocks[mine].max, 0) <= last;
            for (unsigned near = __ballot_sync(ALL_LANES, is_near); near != 0; near &= near - 1) {
                int id = (first + (__ffs(near) - 1) * WARPS) * VOCAB_BLOCK + 4 * lane;
                Floats<4> values = load<4>(row.values + id);
                for (int i = 0; i < 4 && id + i < vocab; i++)
                    visit(top - values.at[i] * scale, id + i);
            }
        }
    }
};

// 64-bit counts as two halves, since shared memory has only 32-bit atomic adds.
struct Histogram {
    uint32_t low[BINS], high[BINS];
    uint64_t of_run[32];

    __device__ void add(int bin, uint64_t weight) {
        uint32_t before = atomicAdd(&low[bin], uint32_t(weight));
        uint32_t carried = uint32_t(weight >> 32) + (before + uint32_t(weight) < before);
        if (carried)
            atomicAdd(&high[bin], carried);
    }
    __device__ uint64_t operator[](int bin) const {
        return uint64_t(high[bin]) << 32 | low[bin];
    }
    // Sums each run of BINS / 32 bins, and returns the total.
    __device__ uint64_t sum_runs() {
        __syncthreads();
        for (int run = threadIdx.x / 32; run < 32; run += WARPS) {
            int bin = run * (BINS / 32) + threadIdx.x % 32;
            uint64_t sum = lanes_reduce((*this)[bin] + (*this)[bin + 32], Sum());
            if (threadIdx.x % 32 == 0)
                of_run[run] = sum;
        }
        __syncthreads();
        return lanes_reduce(of_run[threadIdx.x % 32], Sum());
    }
    // The bin in which the running sum reaches `goal`. The bins before it are taken off the goal.
    __device__ int reach(uint64_t &goal) const {
        int run = 0;
        for (; goal > of_run[run]; run++)
            goal -= of_run[run];
        int bin = run * (BINS / 32);
        for (; goal > (*this)[bin]; bin++)
            goal -= (*this)[bin];
        return bin;
    }
};
static_assert(BINS / 32 == 64 && RANK_BITS % DIGIT_BITS == 0, "sum_runs and select_last rely on these");

// Of the tokens up to the key `last`, in rank order: the key at which their weights reach the goal
// that `goal_of` gives for their total. It is found a digit at a time.
template <typename Weight, typename Goal>
static __device__ uint64_t select_last(const Candidates &candidates, Histogram &histogram, uint64_t last,
                                       Weight weight_of, Goal goal_of) {
    uint64_t known = 0, goal = 0;
    for (int shift = RANK_BITS - DIGIT_BITS; shift >= 0; shift -= DIGIT_BITS) {
        __syncthreads();
        for (int bin = threadIdx.x; bin < BINS; bin += THREADS)
            histogram.low[bin] = histogram.high[bin] = 0;
        __syncthreads();
        candidates.visit_up_to(last, [&](float distance, int id) {
            uint64_t key = rank_key(distance, id);
            if (key >= known && key <= last)
                histogram.add(int((key >> shift) % BINS), weight_of(distance));
        });
        uint64_t total = histogram.sum_runs();
        if (total == 0)
            break;
        goal = min(shift == RANK_BITS - DIGIT_BITS ? goal_of(total) : goal, total);
        known |= uint64_t(histogram.reach(goal)) << shift;
        last = min(last, known | ((uint64_t(1) << shift) - 1));
    }
    return last;
}

static __device__ uint64_t mass_at(float distance) {
    return integer_mass(fast_exp(-distance));
}

static __global__ void __launch_bounds__(THREADS)
    sample_truncated_kernel(int32_t *tokens, Logits logits, const uint64_t *draws, Truncation keep) {
    __shared__ Histogram histogram;
    await_earlier_kernels();
    LogitRow row(logits, blockIdx.x);
    Candidates candidates = {row, logits.vocab, logits.scale, row.largest<THREADS>()};
    uint64_t last = keep.top_k == 1 ? rank_key(0, logits.vocab - 1) : LAST_KEY;
    if (keep.top_k > 0)
        last = select_last(
            candidates, histogram, last, [](float) { return uint64_t(1); },
            [&](uint64_t) { return uint64_t(keep.top_k); });
    if (keep.top_p < 1)
        last = select_last(
            candidates, histogram, last, [](float distance) { return mass_at(distance); },
            [&](uint64_t total) { return nucleus_mass(total, keep.top_p); });
    uint64_t bits = draws[blockIdx.x];
    int token = pick(0, logits.vocab, bits, [&](int id) {
        float distance = candidates.distance(id);
        return rank_key(distance, id) <= last ? mass_at(distance) : 0;
    });
    if (threadIdx.x == 0)
        tokens[blockIdx.x] = token;
}

// Picks a block by its mass and then a token in it, so it reads one block of the logits.
static __global__ void __launch_bounds__(THREADS)
    sample_kernel(int32_t *tokens, Logits logits, const uint64_t *draws) {
    await_earlier_kernels();
    LogitRow row(logits, blockIdx.x);
    uint64_t bits = draws[blockIdx.x];
    float top = row.largest<THREADS>();
    int block = pick(0, row.block_count, bits, [&](int i) {
        return integer_mass(row.blocks[i].sum * fast_exp(row.blocks[i].max - top));
    });
    Candidates within = {row, logits.vocab, logits.scale, row.blocks[block].max};
    int first = block * VOCAB_BLOCK - logits.first;
    if (first < 0 || first >= logits.vocab)
        return;
    int column = pick(first, min(first + VOCAB_BLOCK, logits.vocab), bits,
                      [&](int id) { return mass_at(within.distance(id)); });
    if (threadIdx.x == 0)
        tokens[blockIdx.x] = logits.first + column;
}

void cuda_sample(Device *device, int32_t *tokens, const Logits *logits, const uint64_t *draws,
                 Truncation keep) {
    Grid grid = {unsigned(logits->rows), THREADS};
    if (keep.top_k > 0 || keep.top_p < 1)
        launch(device, sample_truncated_kernel, grid, tokens, *logits, draws, keep);
    else
        launch(device, sample_kernel, grid, tokens, *logits, draws);
}
