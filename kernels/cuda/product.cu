// Chooses the products that gain by Baton's own kernel, and a tiling for each. The rest go to cuBLASLt.
#include "kernels/cuda/product_endings.cuh"

#include <algorithm>

// Up to here a product waits on its weights and on its launch more than on tensor cores.
constexpr int FEW_ROWS = 512;

// What a tiling makes of a product.
struct Estimate {
    int64_t waves, cycles;
};

// By rates that were fitted to an H100's times. For each panel of k, what is slowest counts: the tensor
// cores, the way into one multiprocessor, or the L2 cache that all share, which gives less to blocks that
// drift apart.
template <typename T> static Estimate estimate(Device *device, const Matmul &product) {
    constexpr bool IS_ALONE = T::TEAM == ALONE;
    constexpr int PRODUCTS = 2048, OWN_BYTES = 77, ALL_BYTES = IS_ALONE ? 7900 : 6000;
    constexpr int LAST_ENDING = IS_ALONE ? 0 : T::ROWS * T::COLS / 3;
    int64_t row_tiles = CEIL_DIV(product.m, T::ROWS * T::BLOCKS), col_tiles = CEIL_DIV(product.n, T::COLS);
    int64_t waves = CEIL_DIV(row_tiles * col_tiles, cuda_of(device)->multiprocessors / T::BLOCKS);
    int64_t panel = std::max({waves * T::ROWS * T::COLS * PANEL_COLS / PRODUCTS,
                              waves * (SMALLER(product.m, T::ROWS) + T::COLS) * PANEL_ROW_BYTES / OWN_BYTES,
                              (col_tiles * product.m + row_tiles * product.n) * PANEL_ROW_BYTES / ALL_BYTES});
    return {waves, panel * (product.k / PANEL_COLS) + LAST_ENDING};
}

// The fastest of some tilings for one product, and of equals the first.
template <typename... T> struct Fastest {
    Estimate cost;
    ptrdiff_t index;

    Fastest(Device *device, const Matmul &product) {
        const Estimate all[] = {estimate<T>(device, product)...};
        auto is_faster = [](Estimate a, Estimate b) { return a.cycles < b.cycles; };
        index = std::min_element(all, all + sizeof...(T), is_faster) - all;
        cost = all[index];
    }

    template <typename Ending>
    void launch(Device *device, const Matmul &product, const Ending &ending) const {
        void (*const launchers[])(Device *, const Matmul &, const Ending &) = {launch_product<T, Ending>...};
        launchers[index](device, product, ending);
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
static bool beats_library(Estimate cost, const Matmul &product) {
    constexpr int LONGEST_CYCLES = 40000;
    return cost.waves == 1 && (product.m <= GROUP_ROWS || cost.cycles <= LONGEST_CYCLES);
}

static bool suits(Device *device, const Matmul &product, MatmulForm form) {
    return cuda_of(device)->has_wgmma && product.form == form && product.m > 0 && product.n > 0 &&
           product.n % 8 == 0 && product.k % PANEL_COLS == 0;
}

static Ending bounds_of(const Matmul &product) {
    return {product.m, product.n, product.out_stride};
}

bool cuda_own_matmul(Device *device, const Matmul *wanted) {
    const Matmul &product = *wanted;
    if (!suits(device, product, MATMUL_FORWARD) || product.m > FEW_ROWS)
        return false;
    PlainTiling tiling(device, product);
    if (!beats_library(tiling.cost, product))
        return false;
    StoreWide wide = {bounds_of(product), (float *)product.out};
    if (product.addend)
        tiling.launch(device, product, AddAndStore{wide, product.addend});
    else if (product.wide)
        tiling.launch(device, product, wide);
    else
        tiling.launch(device, product, StoreOperand{bounds_of(product), (bf16 *)product.out});
    return true;
}

static bool end_in_swiglu(Device *device, const Matmul &product, const Epilogue &epilogue) {
    if (!suits(device, product, MATMUL_FORWARD) || product.n % 16 != 0)
        return false;
    EndInSwiglu ending = {{product.m, product.n / 2, product.n / 2},
                          (bf16 *)epilogue.out,
                          epilogue.is_last_reader ? nullptr : (bf16 *)product.out};
    if (product.m > FEW_ROWS)
        launch_product<ManyGates>(device, product, ending);
    else
        GateTiling(device, product).launch(device, product, ending);
    return true;
}

static bool end_in_swiglu_backward(Device *device, const Matmul &product, const Epilogue &epilogue) {
    if (!suits(device, product, MATMUL_INPUT_GRADIENT) || product.n % PANEL_COLS != 0 ||
        !epilogue.is_last_reader)
        return false;
    EndInSwigluBackward ending = {bounds_of(product), (bf16 *)epilogue.out, (const bf16 *)epilogue.gate_up};
    launch_product<Tiling<ALTERNATE, 2, 128, 1, true>>(device, product, ending);
    return true;
}

static bool end_in_softmax(Device *device, const Matmul &product, const Epilogue &epilogue) {
    const Logits &logits = *epilogue.logits;
    if (!suits(device, product, MATMUL_FORWARD) || ROUND_UP(product.n, VOCAB_BLOCK) != logits.stride)
        return false;
    EndInSoftmax ending = {{bounds_of(product), (float *)product.out}, logits, epilogue.tokens};
    if (product.m > FEW_ROWS)
        launch_product<ManyLogits>(device, product, ending);
    else
        HeadTiling(device, product).launch(device, product, ending);
    return true;
}

bool cuda_matmul_fused(Device *device, const Matmul *product, const Epilogue *epilogue) {
    switch (epilogue->kind) {
    case EPILOGUE_SWIGLU:
        return end_in_swiglu(device, *product, *epilogue);
    case EPILOGUE_SWIGLU_BACKWARD:
        return end_in_swiglu_backward(device, *product, *epilogue);
    case EPILOGUE_SOFTMAX_BLOCKS:
        return end_in_softmax(device, *product, *epilogue);
    default:
        return false;
    }
}
