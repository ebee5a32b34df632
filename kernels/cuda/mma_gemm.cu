// Chooses a tiling for each GEMM that goes through mma.sync.
#include "kernels/cuda/mma_gemm_kernel.cuh"

#include <algorithm>

// Tenths of a cycle for 16 values of k on the busiest multiprocessor, by the costs of a warp's instructions,
// which were fitted to an H200's times. A block that is alone there hides less of its waits.
template <typename T> static int64_t cost(Device *device, const Matmul &gemm) {
    constexpr int MULTIPLY = 12, LOAD = 24, COPY = 35, LOOP = 80, ALONE_THERE = 350;
    constexpr int BLOCK = MULTIPLY * T::ROWS * T::COLS / 128 +
                          LOAD * (T::ROWS * T::ACROSS + T::COLS * T::DOWN) / 16 +
                          COPY * (T::ROWS + T::COLS) / 16 + LOOP;
    int64_t blocks = busiest_share<T>(device, gemm);
    return blocks * BLOCK + (blocks == 1 ? ALONE_THERE : 0);
}

template <MatmulForm FORM, typename... T, typename TileEpilogue>
static void launch_fastest(Device *device, const Matmul &gemm, const TileEpilogue &tile_epilogue) {
    const int64_t costs[] = {cost<T>(device, gemm)...};
    void (*const launchers[])(Device *, const Matmul &,
                              const TileEpilogue &) = {launch_warp_gemm<T, FORM, TileEpilogue>...};
    launchers[std::min_element(costs, costs + sizeof...(T)) - costs](device, gemm, tile_epilogue);
}

using Large = WarpTiling<2, 2, 4, 64, 64, 3, 4>;
using Tall = WarpTiling<2, 2, 4, 32, 64, 3, 4>;
using Wide = WarpTiling<2, 2, 2, 48, 64, 4, 2>;
using Medium = WarpTiling<2, 2, 2, 32, 64, 4, 2>;
using Small = WarpTiling<2, 2, 1, 16, 128, 4, 1>;
using Gates = WarpTiling<4, 1, 2, 96, 64, 3, 2>;
using LargeHead = WarpTiling<4, 1, 2, VOCAB_BLOCK, 64, 3, 2>;
using SmallHead = WarpTiling<4, 1, 1, VOCAB_BLOCK, 64, 4, 1>;

void cuda_mma_matmul(Device *device, const Matmul *gemm) {
    StoreProduct product = {{gemm->m, gemm->n, gemm->out_stride}, gemm->out, gemm->addend, gemm->wide};
    if (gemm->form == MATMUL_FORWARD)
        launch_fastest<MATMUL_FORWARD, Large, Wide, Medium, Small>(device, *gemm, product);
    else if (gemm->form == MATMUL_INPUT_GRADIENT)
        launch_fastest<MATMUL_INPUT_GRADIENT, Large, Tall>(device, *gemm, product);
    else
        launch_fastest<MATMUL_WEIGHT_GRADIENT, Large, Tall, Medium>(device, *gemm, product);
}

bool cuda_mma_matmul_fused(Device *device, const Matmul *wanted, const Epilogue *epilogue) {
    const Matmul &gemm = *wanted;
    if (gemm.m == 0 || gemm.n == 0 || gemm.n % 8 != 0 || gemm.leaves)
        return false;
    TileEpilogue bounds = {gemm.m, gemm.n, gemm.out_stride};
    bool is_forward = gemm.form == MATMUL_FORWARD;
    if (epilogue->kind == EPILOGUE_SWIGLU && is_forward && gemm.n % 16 == 0)
        launch_fastest<MATMUL_FORWARD, Large, Gates, Medium>(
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
