// The outer-product tile, for every shape whose B has adjacent columns, in place or packed:
//
//                 B  [ vector ][ vector ]      one row for each step of k
//        A  a ->     [  sums  ][  sums  ]
//           a ->     [  sums  ][  sums  ]      each a is broadcast, so A may have any strides
//
// On NEON an instruction takes a from a lane, so tall tiles load adjacent rows or terms of A as vectors.
//
// A sum takes its terms in order of k whatever the tile's shape, so shapes can be mixed without changing a
// bit.
#pragma once

#include "cpu/isa/instruction_set.hpp"
#include "cpu/tiles/columns.hpp"

namespace bmm::cpu::BMM_ISA {

// Widening a line of bytes takes so many instructions that the core never looks far enough ahead to keep
// memory busy, so a matrix-vector kernel asks for the line this many bytes on.
constexpr int kNarrowLead = 512;
// A tile that fetches B asks for its own columns this many rows on, a stride that the hardware follows
// poorly.
constexpr int kRowsOfLead = 8;
// A vector as long as a cache line straddles two of them unless it is aligned, and few such accesses can wait
// for L2 at once. So kernels with those vectors ask for their lines beforehand.
constexpr bool kFetchesLines = kVectorBytes == kCacheLine;

template <int kCount, int kBytes = kVectorBytes>
BMM_INLINE void fetch_lines(const char* vectors) {
    BMM_UNROLL for (int at = 0; at < kCount * kBytes; at += kCacheLine) __builtin_prefetch(vectors + at);
}

// Sums in T of A in T times B in StoredType, which is converted in registers.
template <class T, class StoredType = T>
struct RealArithmetic {
    using Lane = T;
    using Stored = StoredType;
    template <class V>
    static BMM_INLINE V step(V a, V b, V sum) {
        return multiply_add(a, b, sum);
    }
#ifdef BMM_LANE_FORMS
    template <int kLane, class A, class V>
        requires std::is_floating_point_v<T>
    static BMM_INLINE V step_by_lane(A a, V b, V sum) {
        return multiply_add_lane<kLane>(a, b, sum);
    }
#endif
};

// Lanes that hold several terms each.
template <class T, class Dot>
struct GroupArithmetic : Dot {
    using Lane = T;
    using Stored = T;
};

// a * b is re(a) * b + im(a) * (i * b), and i * b is a swap and a change of sign.
template <class T>
struct ComplexArithmetic : RealArithmetic<T> {
    static constexpr bool kComplex = true;
};

// Applies alpha and beta to sums, as the epilogue would.
template <class V>
BMM_INLINE V times(double factor, V value) {
    return splat<V>(static_cast<LaneOf<V>>(factor)) * value;
}
template <class V>
BMM_INLINE V plus_multiple(V sum, double factor, V value) {
    return multiply_add(splat<V>(static_cast<LaneOf<V>>(factor)), value, sum);
}

template <class V, class LoadC>
BMM_INLINE V updated(const Update& update, V sum, LoadC load_c) {
    if (update.scales) [[unlikely]]
        sum = times(update.alpha, sum);
    if (update.adds) [[unlikely]]
        sum = plus_multiple(sum, update.beta, load_c());
    return sum;
}

template <class Arithmetic, class Columns, int kRows>
class OuterTile {
public:
    static void run(const TileRun& run) {
        const char* a = run.a;
        const char* b = run.b;
        char* c = run.c;
        Lines<kRows> rows(run.a_row);
        const Columns columns{run.columns};
        int64_t left = run.steps.count;
        do {
            OuterTile tile(columns);
            const bool resumes = run.update.resumes;
            if (resumes) [[unlikely]]
                tile.resume(c + run.update.resume_offset, run.c_row);
            rows.start_at(a);
            fetch_c(c, run.c_row);
            if (fetches_b(run)) {
                tile.template accumulate<true, kLoadsVectorsOfA>(run, resumes, rows, b);
            } else {
                tile.template accumulate<false, kLoadsVectorsOfA>(run, resumes, rows, b);
            }
            tile.update(run.update, c, run.c_row);
            tile.write(c, run.c_row);
            a += run.steps.a;
            b += run.steps.b;
            c += run.steps.c;
        } while (--left != 0);
    }

    // One tile, which does not resume, in the caller's own loop.
    template <bool kFetchesB>
    static BMM_INLINE void run_one(const TileRun& run, Columns columns, const char* a, const char* b,
                                   char* c) {
        OuterTile tile(columns);
        Lines<kRows> rows(opaque(run.a_row));
        rows.start_at(a);
        fetch_c(c, run.c_row);
        tile.template accumulate<kFetchesB, false>(run, false, rows, b);
        tile.update(run.update, c, run.c_row);
        tile.write(c, run.c_row);
    }

private:
    using T = typename Arithmetic::Lane;
    using V = typename Columns::V;
    static constexpr int kVectors = Columns::kVectors;
    // On AMD cores a store displaces a multiply-add but not a multiply, so a tile that starts with multiplies
    // hides the stores of the tile before it: 9 cycles in 33 at k = 4.
    static constexpr bool kStartsWithMultiplies =
        kVectors > 1 && std::is_same_v<Arithmetic, RealArithmetic<T>>;
    static constexpr bool kTakesLanes = requires { Arithmetic::template step_by_lane<0>(T{}, V{}, V{}); };
    static constexpr bool kLoadsVectorsOfA = kTakesLanes && kRows >= 4 && kVectors > 1 &&
                                             std::is_same_v<typename Arithmetic::Stored, T> &&
                                             !requires { Arithmetic::kComplex; };
    using Factor = std::conditional_t<kTakesLanes, T, V>;

    static BMM_INLINE Factor factor_at(const char* a) {
        if constexpr (kTakesLanes) {
            return load<T>(a);
        } else {
            return splat<V>(load<T>(a));
        }
    }

    BMM_INLINE explicit OuterTile(Columns columns) : columns_(columns) {
        BMM_UNROLL for (V& sum : sums_) sum = -V{};  // -0 + x is x, even for x = -0
    }

    // Short tiles always wait for B. Taller ones do if its vectors straddle lines.
    static BMM_INLINE bool fetches_b(const TileRun& run) {
        if constexpr (!kFetchesLines || (kRows > 3 && kVectors == 1)) return false;
        if (run.leaves_b_to_hardware) return false;
        return kRows <= 3 || (reinterpret_cast<intptr_t>(run.b) | run.b_depth) % kCacheLine != 0;
    }

    static BMM_INLINE void fetch_c(const char* c, int64_t c_row) {
        if constexpr (kFetchesLines && kVectors > 1) {
            BMM_UNROLL for (int row = 0; row < kRows; ++row, c = opaque(c + c_row)) fetch_lines<kVectors>(c);
        }
    }

    BMM_INLINE void resume(const char* c, int64_t c_row) {
        BMM_UNROLL for (int row = 0; row < kRows; ++row, c = opaque(c + c_row)) {
            BMM_UNROLL for (int v = 0; v < kVectors; ++v) sums_[row * kVectors + v] = columns_.get(c, v);
        }
    }

    // Holds whichever of A's column and B's row takes fewer registers, and streams the other through one.
    template <bool kIsFirst = false, class LoadB>
    BMM_INLINE void add_outer_product(const Lines<kRows>& a, int a_offset, LoadB load_b) {
        constexpr bool kHoldsA = kRows < kVectors;
        std::conditional_t<kHoldsA, Factor, V> held[kHoldsA ? kRows : kVectors];
        if constexpr (kHoldsA) {
            BMM_UNROLL for (int row = 0; row < kRows; ++row) held[row] = factor_at(a[row] + a_offset);
            BMM_UNROLL for (int v = 0; v < kVectors; ++v) {
                V b = load_b(v);
                if constexpr (kRows > 1) keep_in_register(b);
                BMM_UNROLL for (int row = 0; row < kRows; ++row) add<kIsFirst>(row, v, held[row], b);
            }
        } else {
            BMM_UNROLL for (int v = 0; v < kVectors; ++v) {
                V b = load_b(v);
                keep_in_register(b);  // on held[v], this can keep the array in memory
                held[v] = b;
            }
            BMM_UNROLL for (int row = 0; row < kRows; ++row) {
                const Factor factor = factor_at(a[row] + a_offset);
                BMM_UNROLL for (int v = 0; v < kVectors; ++v) add<kIsFirst>(row, v, factor, held[v]);
            }
        }
    }

    template <bool kIsFirst, int kLane = 0, class A>
    BMM_INLINE void add(int row, int v, A a, V b) {
        V& sum = sums_[row * kVectors + v];
        if constexpr (kIsFirst) {
            sum = a * b;
        } else if constexpr (kTakesLanes) {
            sum = Arithmetic::template step_by_lane<kLane>(a, b, sum);
        } else {
            sum = Arithmetic::step(a, b, sum);
        }
    }

    // For an A with adjacent rows.
    BMM_INLINE void add_column_of_a(const char* a, const char* b) {
        V rows[kRows / kLanes<T>];
        BMM_UNROLL for (int i = 0; i < kRows / kLanes<T>; ++i) rows[i] = load<V>(a + i * sizeof(V));
        BMM_UNROLL for (int v = 0; v < kVectors; ++v) {
            const V of_b = columns_.get(b, v);
            for_each_constant<kRows>([&]<int kRow>() __attribute__((always_inline)) {
                add<false, kRow % kLanes<T>>(kRow, v, rows[kRow / kLanes<T>], of_b);
            });
        }
    }

    // For an A with adjacent terms. Holding four of each row would leave no register for B.
    BMM_INLINE void add_two_terms(const Lines<kRows>& a, const char* b, const char* next_b) {
        using Pair = Vector<T, 2 * sizeof(T)>;
        if constexpr (kRows <= 2 * kVectors) {
            Pair rows[kRows];
            BMM_UNROLL for (int row = 0; row < kRows; ++row) rows[row] = load<Pair>(a[row]);
            for_each_constant<2>([&]<int kTerm>() __attribute__((always_inline)) {
                BMM_UNROLL for (int v = 0; v < kVectors; ++v) {
                    const V of_b = columns_.get(kTerm == 0 ? b : next_b, v);
                    BMM_UNROLL for (int row = 0; row < kRows; ++row)
                        add<false, kTerm>(row, v, rows[row], of_b);
                }
            });
        } else {
            V first[kVectors], second[kVectors];
            BMM_UNROLL for (int v = 0; v < kVectors; ++v) first[v] = columns_.get(b, v);
            BMM_UNROLL for (int v = 0; v < kVectors; ++v) second[v] = columns_.get(next_b, v);
            BMM_UNROLL for (int row = 0; row < kRows; ++row) {
                const Pair terms = load<Pair>(a[row]);
                BMM_UNROLL for (int v = 0; v < kVectors; ++v) add<false, 0>(row, v, terms, first[v]);
                BMM_UNROLL for (int v = 0; v < kVectors; ++v) add<false, 1>(row, v, terms, second[v]);
            }
        }
    }

    // Takes as many of the `left` terms as it can with vectors of A, and returns how many remain.
    BMM_INLINE int64_t add_vectors_of_a(const TileRun& run, Lines<kRows>& a, const char*& b, int64_t left) {
        const int64_t a_depth = run.a_depth, b_depth = run.b_depth;
        if (a_depth == sizeof(T)) {
            for (; left >= 2; left -= 2, a.advance(2 * sizeof(T)), b = opaque(b + 2 * b_depth))
                add_two_terms(a, b, opaque(b + b_depth));
        } else if constexpr (kRows % kLanes<T> == 0) {
            if (run.a_row != sizeof(T)) return left;
            for (const char* column = a[0]; left > 0; --left, column += a_depth, b += b_depth)
                add_column_of_a(column, b);
        }
        return left;
    }

    template <bool kFetchesB, bool kTriesVectorsOfA>
    BMM_INLINE void accumulate(const TileRun& run, bool resumes, Lines<kRows>& a, const char* b) {
        const int64_t a_depth = run.a_depth, b_depth = run.b_depth;
        const auto load_b = [&](int v) __attribute__((always_inline)) {
            return columns_.template get<typename Arithmetic::Stored>(b, v);
        };
        // Rows that are pages apart are each read as a sequence.
        const int64_t b_lead = kFetchesLines && b_depth > 4096 ? kNarrowLead : kRowsOfLead * b_depth;
        int64_t left = run.depth;
        const auto next_term = [&]() __attribute__((always_inline)) {
            if constexpr (kFetchesB)
                fetch_lines<kVectors, sizeof(V) / sizeof(T) * sizeof(typename Arithmetic::Stored)>(
                    opaque(b + b_lead));
            a.advance(a_depth);
            b = opaque(b + b_depth);
            return --left != 0;
        };
        if (kStartsWithMultiplies && !resumes) [[likely]] {
            add_outer_product<true>(a, 0, load_b);
            if (!next_term()) return;
        }
        if constexpr (kTriesVectorsOfA) {
            left = add_vectors_of_a(run, a, b, left);
            if (left == 0) return;
        }
        do {
            if constexpr (requires { Arithmetic::kComplex; }) {
                const auto straight = sign_bits<V>(false, run.conjugate_b);
                const auto swapped = sign_bits<V>(run.conjugate_a == run.conjugate_b, run.conjugate_a);
                add_outer_product(a, 0, [&](int v) { return flip_signs(load_b(v), straight); });
                add_outer_product(a, sizeof(T),
                                  [&](int v) { return flip_signs(swap_pairs(load_b(v)), swapped); });
            } else {
                // A longer vector's tile spans two lines, and asking for only one of them is slower than for
                // neither.
                if constexpr (!kFetchesLines && kRows == 1 && sizeof(typename Arithmetic::Stored) == 1)
                    __builtin_prefetch(b + kNarrowLead);
                add_outer_product(a, 0, load_b);
            }
        } while (next_term());
    }

    // Reads all of C before any is written, as vectors may overlap.
    BMM_INLINE void update(const Update& update, const char* c, int64_t c_row) {
        if (!update.scales && !update.adds) [[likely]]
            return;
        if (update.scales) {
            BMM_UNROLL for (V& sum : sums_) sum = times(update.alpha, sum);
        }
        if (!update.adds) return;
        BMM_UNROLL for (int row = 0; row < kRows; ++row, c = opaque(c + c_row)) {
            BMM_UNROLL for (int v = 0; v < kVectors; ++v) {
                V& sum = sums_[row * kVectors + v];
                sum = plus_multiple(sum, update.beta, columns_.get(c, v));
            }
        }
    }

    BMM_INLINE void write(char* c, int64_t c_row) const {
        BMM_UNROLL for (int row = 0; row < kRows; ++row, c = opaque(c + c_row)) {
            BMM_UNROLL for (int v = 0; v < kVectors; ++v) columns_.put(c, v, sums_[row * kVectors + v]);
        }
    }

    Columns columns_;
    V sums_[kRows * kVectors];
};

}  // namespace bmm::cpu::BMM_ISA
