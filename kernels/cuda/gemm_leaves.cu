// The tilings of Hopper's GEMMs with leaves, which no library computes.
#include "kernels/cuda/gemm_tilings.cuh"

using Large = Tiling<TOGETHER, 1, 256, 1, true>;
using ForwardTiling = Fastest<Tiling<ALONE, 1, 48>, Tiling<ALONE, 1, 96>, Tiling<TOGETHER, 1, 64>,
                              Tiling<TOGETHER, 1, 96, 1, true>, Tiling<TOGETHER, 1, 96>,
                              Tiling<TOGETHER, 1, 128>, Tiling<TOGETHER, 1, 192, 1, true>, Large>;
using BackwardTiling =
    Fastest<Tiling<TOGETHER, 1, 64>, Tiling<TOGETHER, 1, 128>, Tiling<TOGETHER, 1, 192, 1, true>, Large>;

static bool has_whole_panels(const Leaves &leaves) {
    for (int leaf = 0; leaf < leaves.count; leaf++) {
        int length = 0;
        for (Span span : leaves.spans[leaf]) {
            if (span.count > 0 && (span.first | span.count) % PANEL_COLS != 0)
                return false;
            length += span.count;
        }
        if (length == 0)
            return false;
    }
    return true;
}

static Matmul some_rows(Matmul gemm, int64_t first, int32_t count) {
    gemm.a = (const bf16 *)gemm.a + first * gemm.a_stride;
    gemm.out = (bf16 *)gemm.out + first * gemm.out_stride;
    gemm.m = count;
    return gemm;
}

// The rows that fill whole waves of the largest tiles may go apart from the rest, which gets smaller ones.
template <Weights LAYOUT, typename Choice> static void multiply(Device *device, const Matmul &gemm) {
    auto launch_best = [&](const Matmul &part) {
        Choice(device, part).launch(device, part, StoreSubtree<LAYOUT>{{bounds_of(part), (bf16 *)part.out}});
    };
    constexpr int ROWS = Large::ROWS * Large::BLOCKS, LAUNCH_CYCLES = 4000;
    int clusters = cuda_of(device)->multiprocessors / Large::BLOCKS, across = CEIL_DIV(gemm.n, Large::COLS);
    int rows = gemm.m / ROWS * across / clusters * clusters / across * ROWS;
    Matmul most = some_rows(gemm, 0, rows), rest = some_rows(gemm, rows, gemm.m - rows);
    if (gemm.parts > 1 || most.m == 0 || rest.m == 0 ||
        Choice(device, most).cost.cycles + Choice(device, rest).cost.cycles + LAUNCH_CYCLES >=
            Choice(device, gemm).cost.cycles)
        return launch_best(gemm);
    launch_best(most);
    launch_best(rest);
}

bool multiply_leaves(Device *device, const Matmul &gemm) {
    if (!suits(device, gemm, gemm.form) || !has_whole_panels(*gemm.leaves))
        return false;
    if (gemm.form == MATMUL_FORWARD)
        multiply<BY_ROWS, ForwardTiling>(device, gemm);
    else if (gemm.n % PANEL_COLS == 0)
        multiply<BY_COLUMNS, BackwardTiling>(device, gemm);
    else
        return false;
    return true;
}
