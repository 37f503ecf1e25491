// The kernel for a C that is at most a vector wide, with short sums. It folds several rows into each
// vector, and permutes A and B to match, so either may be transposed at no cost:
//
//        A   [ a0 a0 a0 | a1 a1 a1 | a2 a2 a2 ]      one term of each row
//        B   [ b0 b1 b2 | b0 b1 b2 | b0 b1 b2 ]      that term's row; all of B is held
//        C   [  row 0   |  row 1   |  row 2   ]      as it lies in memory
//
// Its sums have the outer-product tile's order and bits.
#pragma once

#include "cpu/tiles/outer_tile.hpp"

namespace bmm::cpu::BMM_ISA {

// Spreads each term of a few lines (A's rows or B's columns) over a vector.
template <class T, int kDepth, Window kWindow>
class Spreader {
public:
    using V = Vector<T>;

    // Lane i takes line `line_of_lane[i]`. Strides count elements.
    BMM_INLINE Spreader(Ints line_of_lane, int line_stride, int64_t depth_stride)
        : line_stride_(line_stride), depth_stride_(depth_stride) {
        // Lanes are picked as words, of which a double has two.
        const Ints word = lane_numbers<Ints>() & (kWords - 1);
        BMM_UNROLL for (int term = 0; term < kDepth; ++term) picks_[term] =
            line_of_lane * (line_stride * kWords) + word +
            static_cast<int>(term * depth_stride * kWords % 64);
    }

    // The elements from the first to the last that one load must cover.
    BMM_INLINE int span(int lines) const {
        return (lines - 1) * line_stride_ +
               (kWindow == Window::kEachTerm ? 0 : (kDepth - 1) * static_cast<int>(depth_stride_)) + 1;
    }

    template <class Take>
    BMM_INLINE void spread(const char* start, int span, Take take) const {
        const auto* from = reinterpret_cast<const T*>(start);
        if constexpr (kWindow == Window::kEachTerm) {
            BMM_UNROLL for (int term = 0; term < kDepth; ++term, from = opaque(from + depth_stride_))
                take(term, (V)pick_words((Ints)load_first(from, span), picks_[0]));
        } else if constexpr (kWindow == Window::kOneVector) {
            const auto all = (Ints)load_first(from, span);
            BMM_UNROLL for (int term = 0; term < kDepth; ++term) take(term, (V)pick_words(all, picks_[term]));
        } else {
            const int low_span = span < kLanes<T> ? span : kLanes<T>;
            const auto low = (Ints)load_first(from, low_span),
                       high = (Ints)load_first(from + kLanes<T>, span - low_span);
            BMM_UNROLL for (int term = 0; term < kDepth; ++term)
                take(term, (V)pick_words(low, high, picks_[term]));
        }
    }

private:
    static constexpr int kWords = sizeof(T) / 4;
    int line_stride_;
    int64_t depth_stride_;
    Ints picks_[kDepth];
};

// `given` is copied so that stores cannot seem to change it.
template <class T, int kDepth, Window kWindowA, Window kWindowB>
void folded(const TileRun& given, int64_t rows, int fold_rows) {
    using V = Vector<T>;
    constexpr int64_t kSize = sizeof(T), kLead = 512;
    const TileRun run = given;
    const auto columns = static_cast<int>(run.columns);
    const Ints element = lane_numbers<Ints>() / int{kSize / 4};
    const Ints row_of_lane = element * ((255 + columns) / columns) >> 8;  // exact, for numbers up to 16
    const Spreader<T, kDepth, kWindowA> a(
        row_of_lane, fold_rows == 1 ? 0 : static_cast<int>(run.a_row / kSize), run.a_depth / kSize);
    const Spreader<T, kDepth, kWindowB> b(element - row_of_lane * columns,
                                          columns == 1 ? 0 : static_cast<int>(run.b_column / kSize),
                                          run.b_depth / kSize);
    const int64_t whole_folds = (rows - 1) / fold_rows;
    const auto last_rows = static_cast<int>(rows - whole_folds * fold_rows);
    const int b_span = b.span(columns), a_span = a.span(fold_rows), last_a_span = a.span(last_rows);
    const bool updates = run.update.scales || run.update.adds;
    // C is read a fold early, as a load that follows a masked store into the same vector's width has to wait.
    const int first_outputs = (whole_folds > 0 ? fold_rows : last_rows) * columns;
    V old = load_first(reinterpret_cast<const T*>(run.c), run.update.adds ? first_outputs : 0);

    for (int64_t item = 0; item < run.steps.count; ++item) {
        V held[kDepth];
        b.spread(run.b + item * run.steps.b, b_span,
                 [&](int term, V value) __attribute__((always_inline)) { held[term] = value; });
        const char* a_start = run.a + item * run.steps.a;
        char* c = run.c + item * run.steps.c;
        const auto run_fold = [&](int span, int outputs, const char* next_c,
                                  int next_outputs) __attribute__((always_inline)) {
            T* const out = reinterpret_cast<T*>(c);
            V sum;
            a.spread(a_start, span, [&](int term, V value) __attribute__((always_inline)) {
                sum = term == 0 ? value * held[0] : multiply_add(value, held[term], sum);
            });
            if (updates) [[unlikely]] {
                sum = updated(run.update, sum, [&] { return old; });
                if (run.update.adds) old = load_first(reinterpret_cast<const T*>(next_c), next_outputs);
            }
            store_first(out, outputs, sum);
        };
        for (int64_t left = whole_folds; left > 0; --left) {
            fetch_lines<kWindowA == Window::kTwoVectors ? 2 : 1>(a_start + kLead);
            fetch_lines<1>(c + kLead);
            run_fold(a_span, fold_rows * columns, c + fold_rows * run.c_row,
                     (left > 1 ? fold_rows : last_rows) * columns);
            a_start += fold_rows * run.a_row;
            c += fold_rows * run.c_row;
        }
        const bool is_last = item + 1 == run.steps.count;
        run_fold(last_a_span, last_rows * columns, is_last ? c : run.c + (item + 1) * run.steps.c,
                 is_last ? 0 : first_outputs);
    }
}

template <class T>
FoldedKernel folded_kernel(int64_t depth, Window a, Window b) {
    return [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) {
        static constexpr FoldedKernel kKernels[] = {
            folded<T, kIndex % kFoldedDepth + 1, Window{kIndex / kFoldedDepth % kWindowCount},
                   Window{kIndex / kFoldedDepth / kWindowCount}>...};
        return kKernels[(static_cast<int>(b) * kWindowCount + static_cast<int>(a)) * kFoldedDepth + depth -
                        1];
    }(std::make_integer_sequence<int, kFoldedDepth * kWindowCount * kWindowCount>{});
}

}  // namespace bmm::cpu::BMM_ISA
