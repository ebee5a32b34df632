// Chooses among tilings of Hopper's GEMM.
#pragma once

#include "kernels/cuda/gemm_epilogues.cuh"

#include <algorithm>

// What a tiling makes of a GEMM.
struct Estimate {
    int64_t waves, cycles;
};

// By rates that were fitted to Hopper's times. For each panel of k, what is slowest counts: the latency of a
// step, the tensor cores, the way into one multiprocessor, or the L2 cache that all share, which gives less
// to blocks that drift apart.
template <typename T> static Estimate estimate(Device *device, const Matmul &gemm) {
    constexpr bool IS_ALONE = T::TEAM != ALTERNATE;
    constexpr int MULTIPLY_ADDS = 2048, OWN_BYTES = 77, ALL_BYTES = IS_ALONE ? 7900 : 6000;
    constexpr int NARROWNESS = T::TEAM == TOGETHER ? 32 : 0; // wider tiles multiply faster
    constexpr int LEAST_CYCLES = 60 + 250 / T::DEPTH;
    constexpr int LAST_EPILOGUE = IS_ALONE ? 0 : T::ROWS * T::COLS / 3;
    int64_t row_tiles = CEIL_DIV(gemm.m, T::ROWS * T::BLOCKS), col_tiles = CEIL_DIV(gemm.n, T::COLS);
    int64_t parts = gemm.leaves ? gemm.parts : 1;
    int64_t waves = CEIL_DIV(row_tiles * col_tiles * parts, cuda_of(device)->multiprocessors / T::BLOCKS);
    int64_t panel =
        std::max({waves * LEAST_CYCLES, waves * T::ROWS * (T::COLS + NARROWNESS) * PANEL_COLS / MULTIPLY_ADDS,
                  waves * (SMALLER(gemm.m, T::ROWS) + T::COLS) * PANEL_ROW_BYTES / OWN_BYTES,
                  (col_tiles * gemm.m + row_tiles * gemm.n) * parts * PANEL_ROW_BYTES / ALL_BYTES});
    return {waves, panel * (gemm.k / PANEL_COLS) / parts + LAST_EPILOGUE};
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

// For a GEMM with leaves. Returns false, having done nothing, unless they are whole panels.
bool multiply_leaves(Device *device, const Matmul &gemm);

inline bool suits(Device *device, const Matmul &gemm, MatmulForm form) {
    return cuda_of(device)->has_wgmma && gemm.form == form && gemm.m > 0 && gemm.n > 0 && gemm.n % 8 == 0 &&
           gemm.k % PANEL_COLS == 0;
}

inline TileEpilogue bounds_of(const Matmul &gemm) {
    return {gemm.m, gemm.n, gemm.out_stride};
}
