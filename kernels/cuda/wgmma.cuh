// Hopper's warpgroup GEMMs. Four warps multiply [64, 16] by [16, N] while they go on with other work.
// A step gives each sum the bits that mma.m16n8k16 gives it.
#pragma once

#include "kernels/cuda/fragments.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
constexpr bool HAS_WGMMA = true;
#else
constexpr bool HAS_WGMMA = false;
#endif

// A row of shared memory holds 64 operands, and each 8 rows are swizzled in units of 16 bytes. Such a
// panel starts at a multiple of PANEL_ALIGNMENT.
constexpr int PANEL_COLS = 64, PANEL_ROW_BYTES = 128, PANEL_ALIGNMENT = 8 * PANEL_ROW_BYTES;

// Describes an operand in shared memory. `panel_bytes` counts only where the sum runs down its rows.
__device__ __forceinline__ uint64_t describe_panels(uint32_t address, uint32_t panel_bytes = 0) {
    constexpr uint64_t SWIZZLE_128 = uint64_t(1) << 62;
    return SWIZZLE_128 | uint64_t(PANEL_ALIGNMENT >> 4) << 32 | (panel_bytes >> 4) << 16 |
           (address & 0x3ffff) >> 4;
}

// Before GEMMs whose registers other instructions have touched.
__device__ __forceinline__ void products_begin() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void products_commit() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Until at most PENDING commits are unfinished.
template <int PENDING = 0> __device__ __forceinline__ void products_wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Keeps the compiler from moving a use of the sums across a wait.
template <int N> __device__ __forceinline__ void hold(Sums<N> &sums) {
    each_element(sums, [](float &sum, int, int) { asm volatile("" : "+f"(sum)::"memory"); });
}

// The instruction names each register, so each width needs its own text.
#define WGMMA_FOUR(i) "+f"(sums.at[i][0]), "+f"(sums.at[i][1]), "+f"(sums.at[i][2]), "+f"(sums.at[i][3])
#define WGMMA_EIGHT(i) WGMMA_FOUR(i), WGMMA_FOUR(i + 1)
#define WGMMA_TIES_16 WGMMA_EIGHT(0)
#define WGMMA_TIES_32 WGMMA_TIES_16, WGMMA_EIGHT(2)
#define WGMMA_TIES_48 WGMMA_TIES_32, WGMMA_EIGHT(4)
#define WGMMA_TIES_64 WGMMA_TIES_48, WGMMA_EIGHT(6)
#define WGMMA_TIES_80 WGMMA_TIES_64, WGMMA_EIGHT(8)
#define WGMMA_TIES_96 WGMMA_TIES_80, WGMMA_EIGHT(10)
#define WGMMA_TIES_112 WGMMA_TIES_96, WGMMA_EIGHT(12)
#define WGMMA_TIES_128 WGMMA_TIES_112, WGMMA_EIGHT(14)
#define WGMMA_TIES_144 WGMMA_TIES_128, WGMMA_EIGHT(16)
#define WGMMA_TIES_160 WGMMA_TIES_144, WGMMA_EIGHT(18)
#define WGMMA_TIES_176 WGMMA_TIES_160, WGMMA_EIGHT(20)
#define WGMMA_TIES_192 WGMMA_TIES_176, WGMMA_EIGHT(22)
#define WGMMA_TIES_256 WGMMA_TIES_192, WGMMA_EIGHT(24), WGMMA_EIGHT(26), WGMMA_EIGHT(28), WGMMA_EIGHT(30)
#define WGMMA_SUMS_16 "%0,%1,%2,%3,%4,%5,%6,%7"
#define WGMMA_SUMS_32 WGMMA_SUMS_16 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define WGMMA_SUMS_48 WGMMA_SUMS_32 ",%16,%17,%18,%19,%20,%21,%22,%23"
#define WGMMA_SUMS_64 WGMMA_SUMS_48 ",%24,%25,%26,%27,%28,%29,%30,%31"
#define WGMMA_SUMS_80 WGMMA_SUMS_64 ",%32,%33,%34,%35,%36,%37,%38,%39"
#define WGMMA_SUMS_96 WGMMA_SUMS_80 ",%40,%41,%42,%43,%44,%45,%46,%47"
#define WGMMA_SUMS_112 WGMMA_SUMS_96 ",%48,%49,%50,%51,%52,%53,%54,%55"
#define WGMMA_SUMS_128 WGMMA_SUMS_112 ",%56,%57,%58,%59,%60,%61,%62,%63"
#define WGMMA_SUMS_144 WGMMA_SUMS_128 ",%64,%65,%66,%67,%68,%69,%70,%71"
#define WGMMA_SUMS_160 WGMMA_SUMS_144 ",%72,%73,%74,%75,%76,%77,%78,%79"
#define WGMMA_SUMS_176 WGMMA_SUMS_160 ",%80,%81,%82,%83,%84,%85,%86,%87"
#define WGMMA_SUMS_192 WGMMA_SUMS_176 ",%88,%89,%90,%91,%92,%93,%94,%95"
#define WGMMA_SUMS_224                                                                                       \
    WGMMA_SUMS_192 ",%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111"
#define WGMMA_SUMS_256                                                                                       \
    WGMMA_SUMS_224 ",%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127"

#define WGMMA_TEXT(N, adds, operands)                                                                        \
    "{.reg .pred p; setp.ne.b32 p, %" #adds ", 0; wgmma.mma_async.sync.aligned.m64n" #N                      \
    "k16.f32.bf16.bf16 {" WGMMA_SUMS_##N "}, " operands ";}"

// sums = a · bᵀ, or a · b if DOWN_ROWS, plus what they were if `adds`. The numbers are those of the operands.
#define WGMMA_FROM_SHARED(N, at_a, at_b, at_adds, at_down)                                                   \
    template <bool DOWN_ROWS>                                                                                \
    __device__ __forceinline__ void wgmma(Sums<N> &sums, uint64_t a, uint64_t b, bool adds) {                \
        asm volatile(WGMMA_TEXT(N, at_adds, "%" #at_a ", %" #at_b ", p, 1, 1, 0, %" #at_down)                \
                     : WGMMA_TIES_##N                                                                        \
                     : "l"(a), "l"(b), "r"(int(adds)), "n"(int(DOWN_ROWS)));                                 \
    }

#define WGMMA_FROM_REGISTERS(N, at_a, at_b, at_adds, at_down)                                                \
    template <bool DOWN_ROWS>                                                                                \
    __device__ __forceinline__ void wgmma(Sums<N> &sums, const uint32_t(&a)[4], uint64_t b, bool adds) {     \
        asm volatile(WGMMA_TEXT(N, at_adds, at_a ", %" #at_b ", p, 1, 1, %" #at_down)                        \
                     : WGMMA_TIES_##N                                                                        \
                     : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int(adds)),                   \
                       "n"(int(DOWN_ROWS)));                                                                 \
    }

WGMMA_FROM_SHARED(16, 8, 9, 10, 11)
WGMMA_FROM_SHARED(32, 16, 17, 18, 19)
WGMMA_FROM_SHARED(48, 24, 25, 26, 27)
WGMMA_FROM_SHARED(64, 32, 33, 34, 35)
WGMMA_FROM_SHARED(80, 40, 41, 42, 43)
WGMMA_FROM_SHARED(96, 48, 49, 50, 51)
WGMMA_FROM_SHARED(112, 56, 57, 58, 59)
WGMMA_FROM_SHARED(128, 64, 65, 66, 67)
WGMMA_FROM_SHARED(144, 72, 73, 74, 75)
WGMMA_FROM_SHARED(192, 96, 97, 98, 99)
WGMMA_FROM_SHARED(256, 128, 129, 130, 131)
WGMMA_FROM_REGISTERS(64, "{%32,%33,%34,%35}", 36, 37, 38)
WGMMA_FROM_REGISTERS(128, "{%64,%65,%66,%67}", 68, 69, 70)
