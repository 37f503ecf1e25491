// The one epilogue: from finished sums to C. Output type and options are run-time values, so a kernel should
// call it from one place, in a loop that is not unrolled.
#pragma once

#include <cfloat>

#include "core/types/arithmetic.hpp"
#include "cuda/tile/item.cuh"

namespace bmm::cuda {
namespace epilogue {

template <class Value>
using RealOf = std::conditional_t<alignof(Value) == 8, double, float>;

template <class Value, int kCount>
BMM_DEVICE Vector<Value, kCount> load_run(const Operand& operand, int64_t row, int64_t column, int count) {
    const int64_t first = row * operand.row_stride + column * operand.col_stride;
    Vector<Value, kCount> values{};
    const auto load = [&](auto stored) {
        const auto* const data = as_global<decltype(stored)>(operand.data) + first;
#pragma unroll
        for (int i = 0; i < kCount; ++i) {
            if (i < count) values[i] = convert<Value>(data[i * operand.col_stride]);
        }
    };
    if (kIsComplex<Value> || (sizeof(Value) == 8 && operand.type == BMM_F64)) {
        load(Value{});
    } else if constexpr (!kIsComplex<Value>) {
        with_narrow_type(operand.type, load);
    }
    return values;
}

template <class Value, int kCount>
BMM_DEVICE void store_run(const Operand& c, int64_t row, int64_t column, int count,
                          const Vector<Value, kCount>& values) {
    const int64_t first = row * c.row_stride + column * c.col_stride;
    const auto store = [&](auto stored) {
        using Stored = decltype(stored);
        Vector<Stored, kCount> run;
#pragma unroll
        for (int i = 0; i < kCount; ++i) run[i] = convert<Stored>(values[i]);
        Stored* const data = as_global<Stored>(c.data) + first;
        if (kCount > 1 && count == kCount && c.col_stride == 1 && is_aligned(data, alignof(decltype(run))))
            return store_vector(data, run);
#pragma unroll
        for (int i = 0; i < kCount; ++i) {
            if (i < count) data[i * c.col_stride] = run[i];
        }
    };
    if constexpr (std::is_same_v<Value, float>) {
        with_narrow_type(c.type, [&](auto stored) {
            if constexpr (!std::is_same_v<decltype(stored), int32_t>) store(stored);
        });
    } else if constexpr (std::is_same_v<Value, double>) {
        c.type == BMM_I32 ? store(int32_t{}) : store(double{});
    } else {
        store(Value{});
    }
}

// Points into an array of scales. They are f32, or f64 where values are too.
template <class Value>
struct ScaleCursor {
    const float* at;
    int words;  // in a scale

    BMM_DEVICE explicit ScaleCursor(const Operand& scale)
        : at(as_global<float>(scale.data)), words(alignof(Value) == 8 && scale.type == BMM_F64 ? 2 : 1) {}

    BMM_DEVICE void skip(int64_t scales) { at += scales * words; }
    BMM_DEVICE RealOf<Value> operator[](int64_t index) const {
        if constexpr (alignof(Value) == 8) {
            if (words == 2) return reinterpret_cast<const double*>(at)[index];
        }
        return at[index];
    }
};

// The product of the two scales is taken first, so that swapping A and B keeps the bits. If it leaves the
// normal range, they lie on one side of 1, so one after the other is safe.
template <class Value, int kCount, class Source>
BMM_DEVICE void scale_sums(const Problem& problem, const Source& item, int64_t row, int64_t column, int count,
                           Vector<Value, kCount>& values) {
    RealOf<Value> of_row = 1;
    if (item.has(kScaleA)) {
        const Operand scale = item.operand(kScaleA);
        of_row = ScaleCursor<Value>(scale)[ScaleGrid(problem, kScaleA, scale).line_offset(row)];
    }
    const bool has_columns = item.has(kScaleB);
    const Operand scale = has_columns ? item.operand(kScaleB) : Operand{};
    const int64_t block = problem.block_b[1], first = block_index(column, block);
    ScaleCursor<Value> of_column(scale);
    of_column.skip(first * scale.col_stride);
    int64_t within = column - first * block;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
        const RealOf<Value> other = has_columns && i < count ? of_column[0] : 1, both = of_row * other;
        const bool is_normal = sizeof both == 8 ? fabs(both) >= DBL_MIN && fabs(both) <= DBL_MAX
                                                : fabs(both) >= FLT_MIN && fabs(both) <= FLT_MAX;
        values[i] = scaled(values[i], is_normal ? both : of_row < other ? of_row : other);
        if (!is_normal) values[i] = scaled(values[i], of_row < other ? other : of_row);
        if (++within == block) {
            within = 0;
            of_column.skip(scale.col_stride);
        }
    }
}

// Rotates the values through one copy of the code, since registers cannot be indexed.
template <class Real, int kCount>
BMM_DEVICE void activate_run(bmm_activation activation, Vector<Real, kCount>& values) {
    if (activation == BMM_ACTIVATION_RELU) {
#pragma unroll
        for (int i = 0; i < kCount; ++i) values[i] = activate(BMM_ACTIVATION_RELU, values[i]);
        return;
    }
#pragma unroll 1
    for (int turn = 0; turn < kCount; ++turn) {
        const Real result = activate(activation, values[0]);
#pragma unroll
        for (int i = 1; i < kCount; ++i) values[i - 1] = values[i];
        values[kCount - 1] = result;
    }
}

template <class Value, int kCount, class Source>
BMM_DEVICE void finish_values(const Problem& problem, const Source& item, int64_t row, int64_t column,
                              int count, Vector<Value, kCount> values) {
    if (item.scales_the_sum()) scale_sums(problem, item, row, column, count, values);
    const auto alpha = scalar_as<Value>(item.alpha());
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = times_alpha(alpha, values[i]);

    // The addend and then the bias, through one copy of the code.
    const Complex<double> beta = item.beta();
    const int end = item.has(kBias) ? kBias + 1 : kBias;
#pragma unroll 1
    for (int role = beta.re != 0 || beta.im != 0 ? kAddend : kBias; role < end; ++role) {
        const auto factor = scalar_as<Value>(role == kAddend ? beta : Complex<double>{1, 0});
        const Role source = role == kBias ? kBias : item.has(kAddend) ? kAddend : kC;
        const auto terms = load_run<Value, kCount>(item.operand(source), row, column, count);
#pragma unroll
        for (int i = 0; i < kCount; ++i) values[i] = add_multiple(factor, terms[i], values[i]);
    }
    if constexpr (!kIsComplex<Value>) {
        if (item.activation() != BMM_ACTIVATION_NONE) activate_run(item.activation(), values);
    }
    if (item.has(kScaleC)) {
        const Operand scale = item.operand(kScaleC);
        ScaleCursor<Value> scales(scale);
        scales.skip(row * scale.row_stride + column * scale.col_stride);
#pragma unroll
        for (int i = 0; i < kCount; ++i) {
            if (i < count) values[i] = scaled(values[i], scales[i * scale.col_stride]);
        }
    }
    store_run(item.operand(kC), row, column, count, values);
}

}  // namespace epilogue

// Finishes the first `count` of these sums, which belong to adjacent columns of one row of `item`: an Item or
// a Work.
template <class Sum, int kCount, class Source>
BMM_DEVICE void finish_run(const Problem& problem, const Source& item, int64_t row, int64_t column, int count,
                           Vector<Sum, kCount> sums) {
    if constexpr (!std::is_same_v<Sum, int32_t>) {
        epilogue::finish_values(problem, item, row, column, count, sums);
    } else if (item.operand(kC).type == BMM_I32) {
#pragma unroll 1
        for (int at = 0; at < count; ++at) {
            epilogue::finish_values(problem, item, row, column + at, 1,
                                    Vector<double, 1>{{static_cast<double>(sums[0])}});
#pragma unroll
            for (int i = 1; i < kCount; ++i) sums[i - 1] = sums[i];
        }
    } else {
        Vector<float, kCount> values;
#pragma unroll
        for (int i = 0; i < kCount; ++i) values[i] = static_cast<float>(sums[i]);
        epilogue::finish_values(problem, item, row, column, count, values);
    }
}

}  // namespace bmm::cuda
