// Chooses a tiling for each GEMM that goes through mma.sync.
#include "kernels/cuda/mma_gemm_kernel.cuh"

#include <algorithm>

// Any GEMM's own output, so that one kernel serves them all.
struct StoreProduct : TileEpilogue {
    static constexpr bool HAS_LEAVES = true;
    void *out;
    const float *addend;
    bool wide;

    template <int N> __device__ void finish(Sums<N> &sums, int row, int col, Nothing, bool) const {
        int64_t part = blockIdx.y * stride * rows;
        TileEpilogue whole_runs = {rows, cols / 8 * 8, stride};
        if (cols % 8 != 0)
            finish_ragged_run(sums, row, col, part);
        if (addend) {
            AddAndStore adding = {{whole_runs, (float *)out}, addend};
            Sums<N> addends = adding.prepare<N>(row, col);
            adding.finish(sums, row, col, addends, false);
        } else if (wide) {
            StoreWide{whole_runs, (float *)out}.finish(sums, row, col);
        } else {
            StoreOperand{whole_runs}.put((bf16 *)out + part, sums, row, col);
        }
    }

    template <int N> __device__ void finish_ragged_run(Sums<N> &sums, int row, int col, int64_t part) const {
        int first = cols / 8 * 8;
#pragma unroll
        for (int i = 0; i < 4; i++) {
            int own = first + first_column() + i % 2;
            float sum = 0;
#pragma unroll
            for (int at = 0; at < N; at += 8)
                sum = col + at == first ? sums.at[at / 8][i] : sum;
            if (unsigned(first - col) >= N || own >= cols || row + own_row(i / 2) >= rows)
                continue;
            int64_t index = part + (row + own_row(i / 2)) * stride + own;
            if (wide)
                ((float *)out)[index] = addend ? sum + addend[index] : sum;
            else
                ((bf16 *)out)[index] = __float2bfloat16_rn(sum);
        }
    }
};

// Tenths of a cycle on the busiest multiprocessor, by the costs of a warp's instructions, which were fitted
// to an H200's times. Four warps alone there hide less of their waits, and eight leave no room for a second
// block, behind which their start and their epilogue could hide.
template <typename T> static int64_t cost(Device *device, const Matmul &gemm) {
    constexpr int MULTIPLY = 12, LOAD = 24, COPY = 35, LOOP = 80, WAITS = 350, PAUSE = 4;
    constexpr int SLICE = MULTIPLY * T::ROWS * T::COLS / 128 +
                          LOAD * (T::ROWS * T::ACROSS + T::COLS * T::DOWN) / 16 +
                          COPY * (T::ROWS + T::COLS) / 16 + LOOP;
    if (T::BYTES > cuda_of(device)->block_shared_bytes)
        return INT64_MAX;
    int64_t blocks = busiest_share<T>(device, gemm), slices = gemm.k / parts_of(gemm) / 16 + 1;
    if (T::THREADS > GROUP_THREADS)
        return blocks * slices * SLICE + (blocks - 1) * PAUSE * T::ROWS * T::COLS;
    return slices * (blocks * SLICE + (blocks == 1 ? WAITS : 0));
}

template <MatmulForm FORM, typename... T, typename TileEpilogue>
static void launch_fastest(Device *device, const Matmul &gemm, const TileEpilogue &tile_epilogue) {
    static_assert(((T::BYTES <= ADA_SHARED_BYTES) || ...), "every GPU needs a tiling");
    const int64_t costs[] = {cost<T>(device, gemm)...};
    void (*const launchers[])(Device *, const Matmul &,
                              const TileEpilogue &) = {launch_warp_gemm<T, FORM, TileEpilogue>...};
    launchers[std::min_element(costs, costs + sizeof...(T)) - costs](device, gemm, tile_epilogue);
}

using Tile160x256 = WarpTiling<2, 4, 5, 64, 3>;
using Tile256x160 = WarpTiling<4, 2, 4, 80, 3>;
using Tile160x128 = WarpTiling<2, 2, 5, 64, 2>;
using Tile128x128 = WarpTiling<2, 2, 4, 64, 3>;
using Tile128x64 = WarpTiling<2, 2, 4, 32, 3>;
using Tile64x96 = WarpTiling<2, 2, 2, 48, 4>;
using Tile64x64 = WarpTiling<2, 2, 2, 32, 4>;
using Tile32x32 = WarpTiling<2, 2, 1, 16, 4, 128>;
// A warp needs a whole block of the vocabulary.
using ManyLogitRows = WarpTiling<4, 1, 2, VOCAB_BLOCK, 3>;
using FewLogitRows = WarpTiling<4, 1, 1, VOCAB_BLOCK, 4>;

void cuda_mma_matmul(Device *device, const Matmul *gemm) {
    StoreProduct product = {{gemm->m, gemm->n, gemm->out_stride}, gemm->out, gemm->addend, gemm->wide};
    if (gemm->form == MATMUL_FORWARD)
        launch_fastest<MATMUL_FORWARD, Tile160x256, Tile128x128, Tile64x96, Tile64x64, Tile32x32>(
            device, *gemm, product);
    else if (gemm->form == MATMUL_INPUT_GRADIENT)
        launch_fastest<MATMUL_INPUT_GRADIENT, Tile160x256, Tile128x128, Tile128x64>(device, *gemm, product);
    else
        launch_fastest<MATMUL_WEIGHT_GRADIENT, Tile128x128, Tile128x64>(device, *gemm, product);
}

bool cuda_mma_matmul_fused(Device *device, const Matmul *wanted, const Epilogue *epilogue) {
    const Matmul &gemm = *wanted;
    if (gemm.m == 0 || gemm.n == 0 || gemm.n % 8 != 0 || gemm.leaves)
        return false;
    TileEpilogue bounds = {gemm.m, gemm.n, gemm.out_stride};
    bool is_forward = gemm.form == MATMUL_FORWARD;
    if (epilogue->kind == EPILOGUE_SWIGLU && is_forward && gemm.n % 16 == 0)
        launch_fastest<MATMUL_FORWARD, Tile256x160, Tile160x128, Tile128x128, Tile64x64>(
            device, gemm,
            SwigluEpilogue{{gemm.m, gemm.n / 2, gemm.n / 2},
                           (bf16 *)epilogue->out,
                           epilogue->is_last_reader ? nullptr : (bf16 *)gemm.out});
    else if (epilogue->kind == EPILOGUE_SWIGLU_BACKWARD && gemm.form == MATMUL_INPUT_GRADIENT &&
             epilogue->is_last_reader)
        launch_warp_gemm<Tile128x128, MATMUL_INPUT_GRADIENT>(
            device, gemm,
            SwigluBackwardEpilogue{bounds, (bf16 *)epilogue->out, (const bf16 *)epilogue->gate_up});
    else if (epilogue->kind == EPILOGUE_SOFTMAX_BLOCKS && is_forward &&
             ROUND_UP(gemm.n, VOCAB_BLOCK) == epilogue->logits->stride)
        launch_fastest<MATMUL_FORWARD, ManyLogitRows, FewLogitRows>(
            device, gemm, SoftmaxEpilogue{{bounds, (float *)gemm.out}, *epilogue->logits, epilogue->tokens});
    else
        return false;
    return true;
}
