// The kernel for sums of only a few terms, where the time goes into writing C. It holds one operand in
// registers and writes a whole block in the order of memory, instead of tile by tile:
//
//        wide    a a a ->  [ vector ][ vector ][ vector ] ...     two rows of A are held, and B streams from
//        L1
//                a a a ->  [ vector ][ vector ][ vector ] ...
//
//        narrow  a a a ->  [ vector ][ vector ]                   all of B is held, and A streams
//
// Its sums have the outer-product tile's order and bits.
#pragma once

#include "cpu/kernels/outer_tile.hpp"

namespace bmm::cpu::BMM_ISA {

template <int kDepth, class V>
BMM_INLINE V short_sum(const V (&a)[kDepth], const V (&b)[kDepth]) {
    V sum = a[0] * b[0];
    BMM_UNROLL for (int term = 1; term < kDepth; ++term) sum = multiply_add(a[term], b[term], sum);
    return sum;
}

template <int kDepth, class V>
BMM_INLINE void broadcast_row(V (&row)[kDepth], const char* a, int64_t a_depth) {
    BMM_UNROLL for (int term = 0; term < kDepth; ++term) row[term] =
        splat<V>(load<LaneOf<V>>(a + term * a_depth));
}

// `given` is copied so that stores cannot seem to change it.
template <class Columns, int kDepth, bool kUpdates>
BMM_INLINE void run_narrow(const TileRun& given, int64_t rows) {
    using V = typename Columns::V;
    constexpr int kVectors = Columns::kVectors;
    const TileRun run = given;
    const Columns columns{run.columns};
    for (int64_t item = 0; item < run.steps.count; ++item) {
        V b[kVectors][kDepth], row[kDepth], sums[kVectors];
        const char* b_row = run.b + item * run.steps.b;
        BMM_UNROLL for (int term = 0; term < kDepth; ++term, b_row = opaque(b_row + run.b_depth)) {
            BMM_UNROLL for (int v = 0; v < kVectors; ++v) b[v][term] = columns.get(b_row, v);
        }
        const char* a = run.a + item * run.steps.a;
        char* c = run.c + item * run.steps.c;
        int64_t left = rows;
        do {
            broadcast_row(row, a, run.a_depth);
            BMM_UNROLL for (int v = 0; v < kVectors; ++v) {
                sums[v] = short_sum(row, b[v]);
                if constexpr (kUpdates)
                    sums[v] = updated(run.update, sums[v], [&] { return columns.get(c, v); });
            }
            BMM_UNROLL for (int v = 0; v < kVectors; ++v) columns.put(c, v, sums[v]);
            a = opaque(a + run.a_row);
            c += run.c_row;
        } while (--left != 0);
    }
}

// An odd last row is computed twice.
template <class T, int kDepth, bool kUpdates>
BMM_INLINE void run_wide(const TileRun& given, int64_t rows) {
    using V = Vector<T>;
    const TileRun run = given;
    const int64_t last = run.columns * sizeof(T) - sizeof(V);
    Lines<kDepth> b(run.b_depth);
    for (int64_t item = 0; item < run.steps.count; ++item) {
        const char* a = run.a + item * run.steps.a;
        const char* const b_start = run.b + item * run.steps.b;
        char* c = run.c + item * run.steps.c;
        for (int64_t left = rows; left > 0; left -= 2, a += 2 * run.a_row, c += 2 * run.c_row) {
            V upper[kDepth], lower[kDepth];
            broadcast_row(upper, a, run.a_depth);
            broadcast_row(lower, left > 1 ? a + run.a_row : a, run.a_depth);
            char* const below = left > 1 ? c + run.c_row : c;
            const auto sums_at = [&](int64_t at) __attribute__((always_inline)) {
                V terms[kDepth];
                b.start_at(opaque(b_start + at));
                BMM_UNROLL for (int term = 0; term < kDepth; ++term) {
                    terms[term] = load<V>(b[term]);
                    keep_in_register(terms[term]);
                }
                const V first = short_sum(upper, terms), second = short_sum(lower, terms);
                if constexpr (!kUpdates) return std::pair{first, second};
                return std::pair{updated(run.update, first, [&] { return load<V>(c + at); }),
                                 updated(run.update, second, [&] { return load<V>(below + at); })};
            };
            const auto put = [&](int64_t at, std::pair<V, V> sums) __attribute__((always_inline)) {
                store(c + at, sums.first);
                store(below + at, sums.second);
            };
            // The last vector may overlap the one before it, so it reads C first.
            const std::pair<V, V> edge = sums_at(last);
            int64_t at = 0;
            do {
                put(at, sums_at(at));
                at += sizeof(V);
            } while (at < last);
            put(last, edge);
        }
    }
}

template <class Columns, int kDepth>
void shallow(const TileRun& run, int64_t rows) {
    const bool updates = run.update.scales || run.update.adds;
    if constexpr (Columns::kVectors <= 2) {
        updates ? run_narrow<Columns, kDepth, true>(run, rows)
                : run_narrow<Columns, kDepth, false>(run, rows);
    } else {
        using T = LaneOf<typename Columns::V>;
        updates ? run_wide<T, kDepth, true>(run, rows) : run_wide<T, kDepth, false>(run, rows);
    }
}

}  // namespace bmm::cpu::BMM_ISA
