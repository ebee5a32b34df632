// Chooses the GEMMs that gain by Baton's own kernel, and a tiling for each. The rest go to cuBLASLt.
#include "kernels/cuda/gemm_tilings.cuh"

// Up to here a GEMM waits on its weights and on its launch more than on tensor cores.
constexpr int FEW_ROWS = 512;

using PlainTiling =
    Fastest<Tiling<ALONE, 1, 16, 4>, Tiling<ALONE, 1, 32, 2>, Tiling<ALONE, 1, 48, 2>,
            Tiling<ALONE, 1, 64, 2>, Tiling<ALONE, 1, 96, 2>, Tiling<TOGETHER, 1, 80, 1, true>>;
using ManyGates = Tiling<ALTERNATE, 2, 192, 1, true>;
using GateTiling =
    Fastest<Tiling<ALONE, 1, 64>, Tiling<ALTERNATE, 1, 96>, Tiling<ALTERNATE, 1, 144>,
            Tiling<ALTERNATE, 2, 80>, Tiling<TOGETHER, 1, 112>, Tiling<ALTERNATE, 2, 144>, ManyGates>;
using ManyLogits = Tiling<ALTERNATE, 2, VOCAB_BLOCK, 1, true>;
using HeadTiling = Fastest<Tiling<ALTERNATE, 1, VOCAB_BLOCK>, Tiling<ALTERNATE, 2, VOCAB_BLOCK>, ManyLogits,
                           Tiling<ALTERNATE, 3, VOCAB_BLOCK, 1, true>>;

// cuBLASLt starts 2 µs later, but its blocks share more of what they fetch.
static bool beats_library(Estimate cost, const Matmul &gemm) {
    constexpr int LONGEST_CYCLES = 40000;
    return gemm.m <= GROUP_ROWS || (cost.waves == 1 && cost.cycles <= LONGEST_CYCLES);
}

bool cuda_own_matmul(Device *device, const Matmul *wanted) {
    const Matmul &gemm = *wanted;
    if (gemm.leaves)
        return multiply_leaves(device, gemm);
    if (!suits(device, gemm, MATMUL_FORWARD) || gemm.m > FEW_ROWS)
        return false;
    PlainTiling tiling(device, gemm);
    if (!beats_library(tiling.cost, gemm))
        return false;
    StoreWide wide = {bounds_of(gemm), (float *)gemm.out};
    if (gemm.addend)
        tiling.launch(device, gemm, AddAndStore{wide, gemm.addend});
    else if (gemm.wide)
        tiling.launch(device, gemm, wide);
    else
        tiling.launch(device, gemm, StoreOperand{bounds_of(gemm), (bf16 *)gemm.out});
    return true;
}

static bool fuse_swiglu(Device *device, const Matmul &gemm, const Epilogue &epilogue) {
    if (!suits(device, gemm, MATMUL_FORWARD) || gemm.n % 16 != 0)
        return false;
    SwigluEpilogue tile_epilogue = {{gemm.m, gemm.n / 2, gemm.n / 2},
                                    (bf16 *)epilogue.out,
                                    epilogue.is_last_reader ? nullptr : (bf16 *)gemm.out};
    if (gemm.m > FEW_ROWS)
        launch_gemm<ManyGates>(device, gemm, tile_epilogue);
    else
        GateTiling(device, gemm).launch(device, gemm, tile_epilogue);
    return true;
}

static bool fuse_swiglu_backward(Device *device, const Matmul &gemm, const Epilogue &epilogue) {
    if (!suits(device, gemm, MATMUL_INPUT_GRADIENT) || gemm.n % PANEL_COLS != 0 || !epilogue.is_last_reader)
        return false;
    SwigluBackwardEpilogue tile_epilogue = {bounds_of(gemm), (bf16 *)epilogue.out,
                                            (const bf16 *)epilogue.gate_up};
    launch_gemm<Tiling<ALTERNATE, 2, 128, 1, true>>(device, gemm, tile_epilogue);
    return true;
}

static bool fuse_softmax(Device *device, const Matmul &gemm, const Epilogue &epilogue) {
    const Logits &logits = *epilogue.logits;
    if (!suits(device, gemm, MATMUL_FORWARD) || ROUND_UP(gemm.n, VOCAB_BLOCK) != logits.stride)
        return false;
    SoftmaxEpilogue tile_epilogue = {{bounds_of(gemm), (float *)gemm.out}, logits, epilogue.tokens};
    if (gemm.m > FEW_ROWS)
        launch_gemm<ManyLogits>(device, gemm, tile_epilogue);
    else
        HeadTiling(device, gemm).launch(device, gemm, tile_epilogue);
    return true;
}

bool cuda_own_matmul_fused(Device *device, const Matmul *gemm, const Epilogue *epilogue) {
    switch (epilogue->kind) {
    case EPILOGUE_SWIGLU:
        return fuse_swiglu(device, *gemm, *epilogue);
    case EPILOGUE_SWIGLU_BACKWARD:
        return fuse_swiglu_backward(device, *gemm, *epilogue);
    case EPILOGUE_SOFTMAX_BLOCKS:
        return fuse_softmax(device, *gemm, *epilogue);
    default:
        return false;
    }
}
