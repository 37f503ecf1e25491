// The arithmetic of the epilogue, which every kernel family shares. Each element goes through the same vector
// operations wherever it lies in a block, so its bits do not depend on the block's shape.
#pragma once

#include <limits>

#include "cpu/tiles/activations.hpp"
#include "cpu/tiles/outer_tile.hpp"

namespace bmm::cpu::BMM_ISA {

constexpr int kLeadOfOutput = 2048;  // bytes

// The scales meet first, so that swapping A and B changes nothing. If their product leaves the normal range,
// they lie on one side of 1, so one after the other is safe.
template <class V>
struct BothScales {
    V first, second;

    BMM_INLINE BothScales(V of_a, V of_b) {
        using Limits = std::numeric_limits<LaneOf<V>>;
        constexpr LaneOf<V> kLeast = Limits::min(), kMost = Limits::max();
        const V both = of_a * of_b, size = both < 0 ? -both : both;
        const auto is_normal = (size >= kLeast) & (size <= kMost);
        const V lower = of_a < of_b ? of_a : of_b, higher = of_a < of_b ? of_b : of_a;
        first = is_normal ? both : lower;
        second = is_normal ? splat<V>(1) : higher;
    }
    BMM_INLINE V applied_to(V sums) const { return sums * first * second; }
};

// Several vectors at a time share the tests for absent terms.
template <class T, int kVectors, bool kIsPartial>
BMM_INLINE void combine_piece(const Combination& job, int64_t row, int64_t column) {
    using V = Vector<T>;
    const int lanes = static_cast<int>(job.columns - column);
    V values[kVectors];
    // Calls action(vector of the term, v) for each v.
    const auto with = [&](const Term& term, auto action) __attribute__((always_inline)) {
        const auto* start = reinterpret_cast<const T*>(term.data + row * term.row_stride);
        if (term.is_one_column) {
            BMM_UNROLL for (int v = 0; v < kVectors; ++v) action(splat<V>(load<T>(start)), v);
        } else if constexpr (kIsPartial) {
            action(load_first(start + column, lanes), 0);
        } else {
            BMM_UNROLL for (int v = 0; v < kVectors; ++v) action(load<V>(start + column + v * kLanes<T>), v);
        }
    };
    // A real factor does not mix the parts, so that an infinity in one does not become NaN in the other.
    const auto plus_imaginary = [](V sum, double factor, V value) {
        return plus_multiple(sum, factor, flip_signs(swap_pairs(value), sign_bits<V>(true, false)));
    };

    with(job.sums, [&](V sum, int v) { values[v] = sum; });
    if (job.has_integer_sums) {
        BMM_UNROLL for (V& value : values) value += V{};
    }
    if (job.scale_a.is_one_column && job.scale_b.is_one_column) {
        const auto of_row = [&](const Term& term) {
            return splat<V>(load<T>(term.data + row * term.row_stride));
        };
        const BothScales<V> scales(of_row(job.scale_a), of_row(job.scale_b));
        BMM_UNROLL for (V& value : values) value = scales.applied_to(value);
    } else if (job.scale_a.data != nullptr && job.scale_b.data != nullptr) {
        V of_a[kVectors];
        with(job.scale_a, [&](V scale, int v) { of_a[v] = scale; });
        with(job.scale_b,
             [&](V of_b, int v) { values[v] = BothScales<V>(of_a[v], of_b).applied_to(values[v]); });
    } else if (job.scale_a.data != nullptr || job.scale_b.data != nullptr) {
        with(job.scale_a.data != nullptr ? job.scale_a : job.scale_b,
             [&](V scale, int v) { values[v] *= scale; });
    }
    if (job.alpha.im != 0) {
        BMM_UNROLL for (V& value : values) value =
            plus_imaginary(times(job.alpha.re, value), job.alpha.im, value);
    } else {
        BMM_UNROLL for (V& value : values) value = times(job.alpha.re, value);
    }
    if (job.addend.data != nullptr) {
        with(job.addend, [&](V addend, int v) { values[v] = plus_multiple(values[v], job.beta.re, addend); });
        if (job.beta.im != 0)
            with(job.addend,
                 [&](V addend, int v) { values[v] = plus_imaginary(values[v], job.beta.im, addend); });
    }
    if (job.bias.data != nullptr) with(job.bias, [&](V bias, int v) { values[v] += bias; });
    if (job.activation == BMM_ACTIVATION_RELU) {
        BMM_UNROLL for (V& value : values) value = value < 0 ? V{} : value;  // keeps NaN
    } else if (job.activation != BMM_ACTIVATION_NONE) {
        BMM_UNROLL for (V& value : values) value = activate_smoothly(job.activation, value);
    }
    if (job.scale_c.data != nullptr) with(job.scale_c, [&](V scale, int v) { values[v] *= scale; });

    T* out = reinterpret_cast<T*>(job.out + row * job.out_row) + column;
    if constexpr (kIsPartial) return store_first(out, lanes, values[0]);
    if constexpr (kFetchesLines) fetch_lines<kVectors>(reinterpret_cast<const char*>(out) + kLeadOfOutput);
    BMM_UNROLL for (int v = 0; v < kVectors; ++v) store(out + v * kLanes<T>, values[v]);
}

template <class T>
void combine(const Combination& given) {
    const Combination job = given;  // so that stores cannot seem to change it
    for (int64_t row = 0; row < job.rows; ++row) {
        int64_t column = 0;
        if constexpr (kRegisters == 32) {
            for (; column + 8 * kLanes<T> <= job.columns; column += 8 * kLanes<T>)
                combine_piece<T, 8, false>(job, row, column);
        }
        for (; column + 4 * kLanes<T> <= job.columns; column += 4 * kLanes<T>)
            combine_piece<T, 4, false>(job, row, column);
        for (; column + kLanes<T> <= job.columns; column += kLanes<T>)
            combine_piece<T, 1, false>(job, row, column);
        if (column < job.columns) combine_piece<T, 1, true>(job, row, column);
    }
}

}  // namespace bmm::cpu::BMM_ISA
