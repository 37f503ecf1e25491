// Dot products of a few rows with unpacked weights whose terms are adjacent, and which have a scale for each
// block:
//
//        A  row     [ block    ][ block    ] ...       each block gives a vector of partial sums, which is
//        B  column  [ block    ][ block    ] ...       scaled and added to the totals in registers; the
//           scales      s           s                  totals' lanes are added at the end
#include "cpu/tiles/dot_tile.hpp"
#include "cpu/tiles/weight_tile.hpp"

namespace bmm::cpu::BMM_ISA {
namespace {

// A tile's columns are `step` apart, so that each reads a long sequence as the tiles move along. Past the
// last column, it reads that column again.
template <class Stored, int kRows, int kColumns>
void add_tile(const ScaledDots& job, const float* a, int64_t first_column, int64_t step, float* sums) {
    constexpr int kLeadBytes = 1024;
    const char* b[kColumns];
    const float* const scales = job.scales + first_column * kScaledDotBlocks;
    BMM_UNROLL for (int j = 0; j < kColumns; ++j) b[j] =
        job.b +
        (first_column + j * step < job.columns ? first_column + j * step : job.columns - 1) * job.b_column;
    Floats scaled[kRows * kColumns] = {};
    for (int64_t block = 0, term = 0; block < job.blocks; ++block) {
        Floats partial[kRows * kColumns] = {};
        BMM_UNROLL for (int j = 0; j < kColumns; ++j) fetch_to_l2(b[j] + term * sizeof(Stored) + kLeadBytes);
        const int64_t end = term + job.block_terms;
        do {
            BMM_UNROLL for (int j = 0; j < kColumns; ++j) {
                const Floats weights = load_as<float, Stored>(b[j] + term * sizeof(Stored));
                BMM_UNROLL for (int i = 0; i < kRows; ++i) partial[i * kColumns + j] =
                    multiply_add(load<Floats>(a + i * job.a_row + term), weights, partial[i * kColumns + j]);
            }
        } while ((term += kLanes<float>) != end);
        BMM_UNROLL for (int at = 0; at < kRows * kColumns; ++at) scaled[at] = multiply_add(
            partial[at], splat<Floats>(scales[at % kColumns * step * kScaledDotBlocks + block]), scaled[at]);
    }
    BMM_UNROLL for (int i = 0; i < kRows; ++i) {
        const auto of_row = totals<kColumns>(scaled + i * kColumns);
        BMM_UNROLL for (int j = 0; j < kColumns; ++j) {
            if (first_column + j * step < job.columns)
                sums[i * job.columns + first_column + j * step] += of_row[j];
        }
    }
}

template <class Stored>
void add_scaled_dots(const ScaledDots& job) {
    if (job.rows == 1) {
        const int64_t step = ceil_div(job.columns, 4);
        for (int64_t column = 0; column < step; ++column)
            add_tile<Stored, 1, 4>(job, job.a, column, step, job.sums);
        return;
    }
    const int64_t step = ceil_div(job.columns, 2);
    for (int64_t column = 0; column < step; ++column) {
        // Bands of three rows and of two cover any other number.
        for (int64_t row = 0, rows = 0; row < job.rows; row += rows) {
            rows = (job.rows - row) % 3 == 0 ? 3 : 2;
            (rows == 3 ? add_tile<Stored, 3, 2> : add_tile<Stored, 2, 2>)(job, job.a + row * job.a_row,
                                                                          column, step,
                                                                          job.sums + row * job.columns);
        }
    }
}

}  // namespace

void add_scaled_dots(bmm_dtype type, const ScaledDots& job) {
    switch (type) {
        case BMM_F16: return add_scaled_dots<Half>(job);
        case BMM_BF16: return add_scaled_dots<BFloat16>(job);
        case BMM_I8: return add_scaled_dots<int8_t>(job);
        case BMM_F8E4M3: return add_scaled_dots<Float8E4M3>(job);
        case BMM_F8E5M2: return add_scaled_dots<Float8E5M2>(job);
        default: return add_scaled_dots<float>(job);
    }
}

}  // namespace bmm::cpu::BMM_ISA
