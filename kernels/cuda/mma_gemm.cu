// Chooses a tiling for each GEMM that goes through mma.sync.
#include "kernels/cuda/mma_gemm_kernel.cuh"

#include <algorithm>

// For 16 values of k on the busiest multiprocessor, by rates that were fitted to an H100's times: its tensor
// cores and its shared memory take turns more than they overlap.
template <typename T> static int64_t cycles(Device *device, const Matmul &gemm) {
    constexpr int MULTIPLY_ADDS = 2048, SHARED_BYTES = 256, LATENCY = 16;
    constexpr int BYTES = 32 * (T::ROWS * (T::ACROSS + 1) + T::COLS * (T::DOWN + 1));
    int64_t tiles = int64_t(CEIL_DIV(gemm.m, T::ROWS)) * CEIL_DIV(gemm.n, T::COLS) * parts_of(gemm);
    return CEIL_DIV(tiles, cuda_of(device)->multiprocessors) *
           (T::ROWS * T::COLS * 16 / MULTIPLY_ADDS + BYTES / SHARED_BYTES + LATENCY);
}

template <MatmulForm FORM, typename... T, typename TileEpilogue>
static void launch_fastest(Device *device, const Matmul &gemm, const TileEpilogue &tile_epilogue) {
    const int64_t costs[] = {cycles<T>(device, gemm)...};
    void (*const launchers[])(Device *, const Matmul &,
                              const TileEpilogue &) = {launch_warp_gemm<T, FORM, TileEpilogue>...};
    launchers[std::min_element(costs, costs + sizeof...(T)) - costs](device, gemm, tile_epilogue);
}

using Large = WarpTiling<2, 2, 4, 64, 64, 3>;
using Medium = WarpTiling<2, 2, 2, 32, 64, 4>;
using Small = WarpTiling<2, 2, 1, 16, 128, 4>;
using LargeHead = WarpTiling<4, 1, 2, VOCAB_BLOCK, 64, 3>;
using SmallHead = WarpTiling<4, 1, 1, VOCAB_BLOCK, 64, 4>;

void cuda_mma_matmul(Device *device, const Matmul *gemm) {
    StoreProduct product = {{gemm->m, gemm->n, gemm->out_stride}, gemm->out, gemm->addend, gemm->wide};
    if (gemm->form == MATMUL_FORWARD)
        launch_fastest<MATMUL_FORWARD, Large, Medium, Small>(device, *gemm, product);
    else if (gemm->form == MATMUL_INPUT_GRADIENT)
        launch_fastest<MATMUL_INPUT_GRADIENT, Large, Medium>(device, *gemm, product);
    else
        launch_fastest<MATMUL_WEIGHT_GRADIENT, Large, Medium>(device, *gemm, product);
}

bool cuda_mma_matmul_fused(Device *device, const Matmul *wanted, const Epilogue *epilogue) {
    const Matmul &gemm = *wanted;
    if (gemm.m == 0 || gemm.n == 0 || gemm.n % 8 != 0 || gemm.leaves)
        return false;
    TileEpilogue bounds = {gemm.m, gemm.n, gemm.out_stride};
    bool is_forward = gemm.form == MATMUL_FORWARD;
    if (epilogue->kind == EPILOGUE_SWIGLU && is_forward && gemm.n % 16 == 0)
        launch_fastest<MATMUL_FORWARD, Large, Medium>(
            device, gemm,
            SwigluEpilogue{{gemm.m, gemm.n / 2, gemm.n / 2},
                           (bf16 *)epilogue->out,
                           epilogue->is_last_reader ? nullptr : (bf16 *)gemm.out});
    else if (epilogue->kind == EPILOGUE_SWIGLU_BACKWARD && gemm.form == MATMUL_INPUT_GRADIENT &&
             epilogue->is_last_reader)
        launch_warp_gemm<Large, MATMUL_INPUT_GRADIENT>(
            device, gemm,
            SwigluBackwardEpilogue{bounds, (bf16 *)epilogue->out, (const bf16 *)epilogue->gate_up});
    else if (epilogue->kind == EPILOGUE_SOFTMAX_BLOCKS && is_forward &&
             ROUND_UP(gemm.n, VOCAB_BLOCK) == epilogue->logits->stride)
        launch_fastest<MATMUL_FORWARD, LargeHead, SmallHead>(
            device, gemm, SoftmaxEpilogue{{bounds, (float *)gemm.out}, *epilogue->logits, epilogue->tokens});
    else
        return false;
    return true;
}
