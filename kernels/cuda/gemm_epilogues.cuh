// What becomes of a GEMM's sums. `prepare` asks for what the first 64 rows of a tile will need, before
// its GEMMs. `finish` takes 64 rows from `row` and the tile's columns from `col`, which may reach past
// the matrix, and if `more` follow, it leaves what those need.
#pragma once

#include "kernels/cuda/gemm_kernel.cuh"
#include "kernels/cuda/softmax.cuh"
#include "kernels/cuda/swiglu.cuh"

// Where a run lies in a matrix.
template <int BLOCKS> struct Place : Runs<BLOCKS> {
    int row, col;
    bool exists;

    __device__ Place(int run, int first_row, int first_col, int rows, int cols)
        : Runs<BLOCKS>(run), row(first_row + own_row(this->half)), col(first_col + 8 * this->block),
          exists(this->half < 2 && row < rows && col < cols) {
    }
};

struct TileEpilogue {
    static constexpr Weights WEIGHTS = BY_ROWS;
    static constexpr bool HAS_LEAVES = false;
    int rows, cols;
    int64_t stride;

    struct Nothing {};
    template <int N> __device__ Nothing prepare(int, int) const {
        return {};
    }
};

struct StoreOperand : TileEpilogue {
    bf16 *out;

    template <int N, template <int> class Matrix>
    __device__ void put(bf16 *to, const Matrix<N> &sums, int row, int col) const {
#pragma unroll
        for (int run = 0; run < Runs<N / 8>::COUNT; run++) {
            Place<N / 8> at(run, row, col, rows, cols);
            Packet<bf16, 8> values = at.values(sums, run);
            if (at.exists)
                store_packet(to + at.row * stride + at.col, values);
        }
    }

    template <int N> __device__ void finish(const Sums<N> &sums, int row, int col, Nothing, bool) const {
        put(out, sums, row, col);
    }
};

template <Weights LAYOUT> struct StoreSubtree : StoreOperand {
    static constexpr Weights WEIGHTS = LAYOUT;
    static constexpr bool HAS_LEAVES = true;

    template <int N> __device__ void finish(const Operand<N> &sums, int row, int col, int part) const {
        put(out + int64_t(part) * rows * stride, sums, row, col);
    }
};

struct StoreWide : TileEpilogue {
    float *out;

    // Calls `visit(half, column, index)` on each of the thread's pairs.
    template <int N, typename Visit> __device__ void each_pair(int row, int col, Visit visit) const {
#pragma unroll
        for (int half = 0; half < 2; half++) {
            int64_t start = (row + own_row(half)) * stride + col + first_column();
#pragma unroll
            for (int at = 0; at < N; at += 8)
                if (row + own_row(half) < rows && col + at < cols)
                    visit(half, at, start + at);
        }
    }

    template <int N>
    __device__ void finish(Sums<N> &sums, int row, int col, Nothing = {}, bool = false) const {
        each_pair<N>(row, col, [&](int half, int at, int64_t index) {
            store(out + index, Floats<2>{{element(sums, half, at), element(sums, half, at + 1)}});
        });
    }
};

struct AddAndStore : StoreWide {
    const float *addend;

    template <int N> __device__ Sums<N> prepare(int row, int col) const {
        Sums<N> addends = {};
        each_pair<N>(row, col, [&](int half, int at, int64_t index) {
            Floats<2> two = load<2>(addend + index);
            element(addends, half, at) = two.at[0], element(addends, half, at + 1) = two.at[1];
        });
        return addends;
    }

    template <int N>
    __device__ void finish(Sums<N> &sums, int row, int col, Sums<N> &addends, bool more) const {
        each_element(sums, [&](float &sum, int half, int at) { sum += element(addends, half, at); });
        if (more)
            addends = prepare<N>(row + GROUP_ROWS, col);
        StoreWide::finish(sums, row, col);
    }
};

// `cols` and `stride` are those of `out`.
struct SwigluEpilogue : TileEpilogue {
    static constexpr Weights WEIGHTS = GATE_AND_UP;
    bf16 *out, *gate_up; // the second may be NULL

    template <int N> __device__ void finish(const Sums<N> &sums, int row, int col, Nothing, bool) const {
#pragma unroll
        for (int run = 0; run < Runs<N / 16>::COUNT; run++) {
            Place<N / 16> at(run, row, col, rows, cols);
            Packet<bf16, 8> gate = at.values(sums, run), up = at.values(sums, run, N / 16);
            Floats<8> gated = swiglu(widen(gate), widen(up));
            if (at.exists)
                store(out + at.row * stride + at.col, gated);
            if (at.exists && gate_up) {
                store_packet(gate_up + 2 * at.row * stride + at.col, gate);
                store_packet(gate_up + 2 * at.row * stride + at.col + cols, up);
            }
        }
    }
};

struct SwigluBackwardEpilogue : TileEpilogue {
    static constexpr Weights WEIGHTS = BY_COLUMNS;
    bf16 *d_gate_up;
    const bf16 *gate_up;

    struct Inputs {
        Packet<bf16, 8> gate, up;
    };
    template <int N> struct TileInputs { Inputs of_run[Runs<N / 8>::COUNT]; };

    template <int N> __device__ Inputs fetch(int run, int row, int col) const {
        Place<N / 8> at(run, row, col, rows, cols);
        const bf16 *from = gate_up + 2 * at.row * stride + at.col;
        Inputs inputs = {};
        if (at.exists)
            inputs = {load_packet<8>(from), load_packet<8>(from + cols)};
        return inputs;
    }

    template <int N> __device__ TileInputs<N> prepare(int row, int col) const {
        TileInputs<N> inputs;
#pragma unroll
        for (int run = 0; run < Runs<N / 8>::COUNT; run++)
            inputs.of_run[run] = fetch<N>(run, row, col);
        return inputs;
    }

    template <int N>
    __device__ void finish(const Sums<N> &sums, int row, int col, TileInputs<N> &inputs, bool more) const {
#pragma unroll
        for (int run = 0; run < Runs<N / 8>::COUNT; run++) {
            Place<N / 8> at(run, row, col, rows, cols);
            Floats<8> gate = widen(inputs.of_run[run].gate), up = widen(inputs.of_run[run].up);
            swiglu_backward(gate, up, widen(at.values(sums, run)));
            if (at.exists) {
                store(d_gate_up + 2 * at.row * stride + at.col, gate);
                store(d_gate_up + 2 * at.row * stride + at.col + cols, up);
            }
            if (more)
                inputs.of_run[run] = fetch<N>(run, row + GROUP_ROWS, col);
        }
    }
};

struct SoftmaxEpilogue : StoreWide {
    Logits logits;
    const int32_t *tokens; // if set, only the blocks that hold them are stored

    __device__ void finish(Sums<VOCAB_BLOCK> &sums, int row, int col, Nothing, bool) const {
        bool is_wanted = !tokens;
        for (int half = 0; tokens && half < 2; half++)
            is_wanted |=
                unsigned(tokens[min(row + own_row(half), rows - 1)] - logits.first - col) < VOCAB_BLOCK;
        if (is_wanted)
            StoreWide::finish(sums, row, col);
#pragma unroll
        for (int half = 0; half < 2; half++) {
            BlockSoftmax block =
                block_softmax(logits, col, [&](int i) { return sums.at[i / 2][2 * half + i % 2]; });
            if (first_column() == 0 && row + own_row(half) < rows)
                LogitRow(logits, row + own_row(half)).blocks[col / VOCAB_BLOCK] = block;
        }
    }
};
