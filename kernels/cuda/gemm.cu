// Chooses the GEMMs that gain by Baton's own kernel, and a tiling for each. The rest go to cuBLASLt.
#include "kernels/cuda/gemm_epilogues.cuh"

#include <algorithm>

// Up to here a GEMM waits on its weights and on its launch more than on tensor cores.
constexpr int FEW_ROWS = 512;

// What a tiling makes of a GEMM.
struct Estimate {
    int64_t waves, cycles;
};

// By rates that were fitted to an H100's times. For each panel of k, what is slowest counts: the tensor
// cores, the way into one multiprocessor, or the L2 cache that all share, which gives less to blocks that
// drift apart.
template <typename T> static Estimate estimate(Device *device, const Matmul &gemm) {
    constexpr bool IS_ALONE = T::TEAM == ALONE;
    constexpr int MULTIPLY_ADDS = 2048, OWN_BYTES = 77, ALL_BYTES = IS_ALONE ? 7900 : 6000;
    constexpr int LAST_EPILOGUE = IS_ALONE ? 0 : T::ROWS * T::COLS / 3;
    int64_t row_tiles = CEIL_DIV(gemm.m, T::ROWS * T::BLOCKS), col_tiles = CEIL_DIV(gemm.n, T::COLS);
    int64_t waves = CEIL_DIV(row_tiles * col_tiles, cuda_of(device)->multiprocessors / T::BLOCKS);
    int64_t panel = std::max({waves * T::ROWS * T::COLS * PANEL_COLS / MULTIPLY_ADDS,
                              waves * (SMALLER(gemm.m, T::ROWS) + T::COLS) * PANEL_ROW_BYTES / OWN_BYTES,
                              (col_tiles * gemm.m + row_tiles * gemm.n) * PANEL_ROW_BYTES / ALL_BYTES});
    return {waves, panel * (gemm.k / PANEL_COLS) + LAST_EPILOGUE};
}

// The fastest of some tilings for one GEMM, and of equals the first.
template <typename... T> struct Fastest {
    Estimate cost;
    ptrdiff_t index;

    Fastest(Device *device, const Matmul &gemm) {
        const Estimate all[] = {estimate<T>(device, gemm)...};
        auto is_faster = [](Estimate a, Estimate b) { return a.cycles < b.cycles; };
        index = std::min_element(all, all + sizeof...(T), is_faster) - all;
        cost = all[index];
    }

    template <typename TileEpilogue>
    void launch(Device *device, const Matmul &gemm, const TileEpilogue &tile_epilogue) const {
        void (*const launchers[])(Device *, const Matmul &,
                                  const TileEpilogue &) = {launch_gemm<T, TileEpilogue>...};
        launchers[index](device, gemm, tile_epilogue);
    }
};

using PlainTiling = Fastest<Tiling<ALONE, 1, 16, 4>, Tiling<ALONE, 1, 32, 2>, Tiling<ALONE, 1, 48, 2>,
                            Tiling<ALONE, 1, 64, 2>, Tiling<ALONE, 1, 96, 2>>;
using ManyGates = Tiling<ALTERNATE, 2, 192, 1, true>;
using GateTiling = Fastest<Tiling<ALTERNATE, 1, 96>, Tiling<ALTERNATE, 1, 144>, Tiling<ALTERNATE, 2, 80>,
                           Tiling<ALTERNATE, 2, 144>, ManyGates>;
using ManyLogits = Tiling<ALTERNATE, 2, VOCAB_BLOCK, 1, true>;
using HeadTiling = Fastest<Tiling<ALTERNATE, 1, VOCAB_BLOCK>, Tiling<ALTERNATE, 2, VOCAB_BLOCK>, ManyLogits,
                           Tiling<ALTERNATE, 3, VOCAB_BLOCK, 1, true>>;

// cuBLASLt starts 2 µs later, but its blocks share more of what they fetch.
static bool beats_library(Estimate cost, const Matmul &gemm) {
    constexpr int LONGEST_CYCLES = 40000;
    return cost.waves == 1 && (gemm.m <= GROUP_ROWS || cost.cycles <= LONGEST_CYCLES);
}

static bool suits(Device *device, const Matmul &gemm, MatmulForm form) {
    return cuda_of(device)->has_wgmma && gemm.form == form && gemm.m > 0 && gemm.n > 0 && gemm.n % 8 == 0 &&
           gemm.k % PANEL_COLS == 0;
}

static TileEpilogue bounds_of(const Matmul &gemm) {
    return {gemm.m, gemm.n, gemm.out_stride};
}

bool cuda_own_matmul(Device *device, const Matmul *wanted) {
    const Matmul &gemm = *wanted;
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

bool cuda_matmul_fused(Device *device, const Matmul *gemm, const Epilogue *epilogue) {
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
