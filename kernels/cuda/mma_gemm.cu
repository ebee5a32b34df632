// Chooses a tiling for each GEMM that goes through mma.sync.
#include "kernels/cuda/mma_gemm_kernel.cuh"

#include <algorithm>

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
