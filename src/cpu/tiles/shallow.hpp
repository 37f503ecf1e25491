// The kernel for sums of only a few terms, where the time goes into writing C. It holds one operand in
// registers and writes a whole block in the order of memory, instead of tile by tile:
//
//        wide    a a a ->  [ vector ][ vector ][ vector ] ...     one or two rows of A are held,
//                a a a ->  [ vector ][ vector ][ vector ] ...     and B streams from L1
//
//        narrow  a a a ->  [ vector ][ vector ]                   all of B is held, and A streams
//
// Its sums have the outer-product tile's order and bits.
#pragma once

#include "cpu/tiles/outer_tile.hpp"

namespace bmm::cpu::BMM_ISA {

// How far ahead C's lines are asked for, in bytes.
constexpr int kLeadOfC = 768;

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
BMM_INLINE void run_narrow(const TileRun& given, int64_t rows, const char* first_a, const char* first_b,
                           char* first_c) {
    using V = typename Columns::V;
    constexpr int kVectors = Columns::kVectors;
    const TileRun run = given;
    constexpr bool kReadsAhead = kUpdates && kHasMasks && kVectors == 1;
    const Columns columns{run.columns};
    V upcoming = kReadsAhead && run.update.adds ? columns.get(first_c, 0) : V{};
    for (int64_t item = 0; item < run.steps.count; ++item) {
        V b[kVectors][kDepth], row[kDepth], sums[kVectors];
        const char* b_row = first_b + item * run.steps.b;
        BMM_UNROLL for (int term = 0; term < kDepth; ++term, b_row = opaque(b_row + run.b_depth)) {
            BMM_UNROLL for (int v = 0; v < kVectors; ++v) b[v][term] = columns.get(b_row, v);
        }
        const char* a = first_a + item * run.steps.a;
        char* c = first_c + item * run.steps.c;
        int64_t left = rows;
        do {
            // A load that follows a masked store into the same vector's width has to wait for it.
            const V old = upcoming;
            if (kReadsAhead && run.update.adds && (left > 1 || item + 1 < run.steps.count))
                upcoming = columns.get(left > 1 ? c + run.c_row : first_c + (item + 1) * run.steps.c, 0);
            if constexpr (sizeof(V) == kCacheLine) fetch_lines<kVectors>(c + kLeadOfC);
            broadcast_row(row, a, run.a_depth);
            BMM_UNROLL for (int v = 0; v < kVectors; ++v) {
                sums[v] = short_sum(row, b[v]);
                if constexpr (kUpdates)
                    sums[v] =
                        updated(run.update, sums[v], [&] { return kReadsAhead ? old : columns.get(c, v); });
            }
            BMM_UNROLL for (int v = 0; v < kVectors; ++v) columns.put(c, v, sums[v]);
            a = opaque(a + run.a_row);
            c += run.c_row;
        } while (--left != 0);
    }
}

// Takes the terms of B one at a time, so that A can fill the registers.
template <class T, int kDepth, bool kUpdates, int kRows>
BMM_INLINE void run_wide_rows(const TileRun& run, const char* a, const char* b_start, char* c) {
    using V = Vector<T>;
    const int64_t last = run.columns * sizeof(T) - sizeof(V);
    const int64_t lead = kRows == 1 || 2 * run.c_row < kLeadOfC ? kLeadOfC : 2 * run.c_row;
    Lines<kDepth> b(run.b_depth);
    V held[kRows][kDepth];
    char* out[kRows];
    BMM_UNROLL for (int row = 0; row < kRows; ++row) {
        broadcast_row(held[row], a + row * run.a_row, run.a_depth);
        out[row] = c + row * run.c_row;
    }
    const auto sum_at = [&](int64_t at, V(&sums)[kRows]) __attribute__((always_inline)) {
        b.start_at(opaque(b_start + at));
        BMM_UNROLL for (int term = 0; term < kDepth; ++term) {
            V loaded = load<V>(b[term]);
            if constexpr (kRows > 1) keep_in_register(loaded);
            BMM_UNROLL for (int row = 0; row < kRows; ++row) {
                sums[row] =
                    term == 0 ? held[row][0] * loaded : multiply_add(held[row][term], loaded, sums[row]);
            }
        }
        if constexpr (kUpdates) {
            BMM_UNROLL for (int row = 0; row < kRows; ++row) sums[row] =
                updated(run.update, sums[row], [&] { return load<V>(out[row] + at); });
        }
    };
    const auto put = [&](int64_t at, const V(&sums)[kRows]) __attribute__((always_inline)) {
        BMM_UNROLL for (int row = 0; row < kRows; ++row) {
            if constexpr (kFetchesLines) fetch_lines<1>(out[row] + at + lead);
            store(out[row] + at, sums[row]);
        }
    };
    // The last vector may overlap the one before it, so it reads C first.
    V edge[kRows], sums[kRows];
    if constexpr (kUpdates) sum_at(last, edge);
    int64_t at = 0;
    do {
        sum_at(at, sums);
        put(at, sums);
        at += sizeof(V);
    } while (at < last);
    if constexpr (!kUpdates) sum_at(last, edge);
    put(last, edge);
}

template <class T, int kDepth, bool kUpdates>
BMM_INLINE void run_wide(const TileRun& given, int64_t rows, const char* a, const char* b, char* c) {
    const TileRun run = given;
    const int64_t next_a = run.steps.a - rows * run.a_row, next_c = run.steps.c - rows * run.c_row;
    for (int64_t items = run.steps.count; items > 0; --items, a += next_a, b += run.steps.b, c += next_c) {
        int64_t left = opaque(rows);
        // With one term there is no load of B to save, and single rows keep the stores in order.
        for (; kDepth > 1 && left > 1;
             left -= 2, a = opaque(a + 2 * run.a_row), c = opaque(c + 2 * run.c_row))
            run_wide_rows<T, kDepth, kUpdates, 2>(run, a, b, c);
        for (; left > 0; --left, a = opaque(a + run.a_row), c = opaque(c + run.c_row))
            run_wide_rows<T, kDepth, kUpdates, 1>(run, a, b, c);
    }
}

template <class Columns, int kDepth>
void shallow(const TileRun& run, int64_t rows, const char* a, const char* b, char* c) {
    const bool updates = run.update.scales || run.update.adds;
    if constexpr (Columns::kVectors <= 2) {
        updates ? run_narrow<Columns, kDepth, true>(run, rows, a, b, c)
                : run_narrow<Columns, kDepth, false>(run, rows, a, b, c);
    } else {
        using T = LaneOf<typename Columns::V>;
        updates ? run_wide<T, kDepth, true>(run, rows, a, b, c)
                : run_wide<T, kDepth, false>(run, rows, a, b, c);
    }
}

}  // namespace bmm::cpu::BMM_ISA
