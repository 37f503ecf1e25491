// The tile for packed operands on a matrix unit, whose instruction makes sums of several rows and columns at
// once. It is for large products of i8 or bf16.
//
//                 B  [ cells of a panel ]
//        A  cells -> [      sums        ]  ->  a buffer  ->  C, with alpha and beta
//           cells -> [                  ]
//
// A `Unit` has the types Lane and Stored; kRows, kColumns, kCellBytes, kStepUnit and kOrder; and
// sum(run, rows, a, b, sums), which may read the whole width of B's panel, whatever the run's columns.
#pragma once

#include "core/support/float_mode.hpp"
#include "cpu/tiles/group_sets.hpp"

namespace bmm::cpu::BMM_ISA {

template <class Unit>
using UnitSums = typename Unit::Lane[Unit::kRows][Unit::kColumns];

// The units flush subnormal bf16 numbers and ignore the rounding mode. This does the sums which that might
// spoil again, with multiply-adds. It gives other bits, so it judges each sum by its own row and column, and
// not by a block, whose bounds depend on the threads.
template <class Unit>
class CarefulSums {
public:
    CarefulSums(const TileRun& run, const char* b) : run_(run), b_(b) {
        for (Ints& least : of_columns_) least = splat<Ints>(kNoExponent);
        for_each_word([&](int64_t step, int word) {
            for (int v = 0; v < kVectors; ++v) lower(of_columns_[v], of_b(step, word, v));
        });
    }

    void mend(const char* a, float* sums) const {
        Ints of_row = splat<Ints>(kNoExponent), is_spoilt[kVectors] = {};
        for_each_word([&](int64_t step, int word) { lower(of_row, of_a(a, step, word)); });
        bool is_any_spoilt = false;
        for (int column = 0; column < Unit::kColumns; ++column) {
            const int v = column / kLanes<float>, lane = column % kLanes<float>;
            const bool is_this_one =
                !rounds_to_nearest_ || bfloat_dot_may_flush(of_row[0], of_columns_[v][lane]);
            is_spoilt[v][lane] = is_this_one ? -1 : 0;
            is_any_spoilt |= is_this_one;
        }
        if (!is_any_spoilt) return;
        Floats again[kVectors];
        for (Floats& sum : again) sum = -Floats{};
        for_each_word([&](int64_t step, int word) {
            BMM_UNROLL for (int v = 0; v < kVectors; ++v) again[v] =
                CarefulBFloatDot::step((Floats)of_a(a, step, word), (Floats)of_b(step, word, v), again[v]);
        });
        for (int v = 0; v < kVectors; ++v, sums += kLanes<float>)
            store(sums, is_spoilt[v] != 0 ? again[v] : load<Floats>(sums));
    }

private:
    static constexpr int kVectors = Unit::kColumns / kLanes<float>, kWords = Unit::kCellBytes / 4;

    template <class Action>
    BMM_INLINE void for_each_word(Action action) const {
        for (int64_t step = 0; step < run_.depth; ++step) {
            BMM_UNROLL for (int word = 0; word < kWords; ++word) action(step, word);
        }
    }

    BMM_INLINE Words of_a(const char* a, int64_t step, int word) const {
        return splat<Words>(load<uint32_t>(a + step * run_.a_depth + word * sizeof(uint32_t)));
    }

    // Past the last column a panel holds anything, so those lanes are cleared.
    BMM_INLINE Words of_b(int64_t step, int word, int v) const {
        const char* const cells = b_ + step * run_.b_depth + v * kWords * kVectorBytes;
        Words words = load<Words>(cells);
        if constexpr (kWords == 2) {
            const Words rest = load<Words>(cells + kVectorBytes);
            words =
                word == 0 ? shuffle<AlternateLanes<0>>(words, rest) : shuffle<AlternateLanes<1>>(words, rest);
        }
        return words & (Words)(lane_numbers<Words>() < static_cast<int>(run_.columns) - v * kLanes<float>);
    }

    // Keeps the least exponent field of the numbers that are not zero.
    static BMM_INLINE void lower(Ints& least, Words pairs) {
        BMM_UNROLL for (int shift = 0; shift < 32; shift += 16) {
            const auto size = (Ints)(pairs >> shift & 0x7fff);
            least = ((size != 0) & (size >> 7 < least)) != 0 ? size >> 7 : least;
        }
    }

    const TileRun& run_;
    const char* const b_;
    const bool rounds_to_nearest_ = rounds_to_nearest();
    Ints of_columns_[kVectors];
};

template <class T>
BMM_INLINE void update_row(const Update& update, const T* sums, T* c, int columns) {
    using V = Vector<T>;
    int at = 0;
    for (; at + kLanes<T> <= columns; at += kLanes<T>)
        store(c + at, updated(update, load<V>(sums + at), [&] { return load<V>(c + at); }));
    if (const int left = columns - at; left > 0) {
        store_first(c + at, left,
                    updated(update, load_first(sums + at, left), [&] { return load_first(c + at, left); }));
    }
}

// Its sums never resume: integers add up alike in any order, and bf16 is not offered in batch-invariant mode.
template <class Unit, bool kIsCareful>
[[gnu::noinline]] void run_unit_tiles(const TileRun& run, int rows) {
    using T = typename Unit::Lane;
    const Update update = run.update;
    const auto columns = static_cast<int>(run.columns);
    const int64_t c_row = run.c_row;
    alignas(kCacheLine) UnitSums<Unit> sums;
    for (int64_t tile = 0; tile < run.steps.count; ++tile) {
        const char *const a = run.a + tile * run.steps.a, *const b = run.b + tile * run.steps.b;
        char* const c = run.c + tile * run.steps.c;
        for (int row = 0; row < rows; ++row) fetch_lines<Unit::kColumns, sizeof(T)>(c + row * c_row);
        Unit::sum(run, rows, a, b, sums);
        if constexpr (kIsCareful) {
            const CarefulSums<Unit> careful(run, b);
            for (int row = 0; row < rows; ++row) careful.mend(a + row * run.a_row, sums[row]);
        }
        for (int row = 0; row < rows; ++row)
            update_row(update, sums[row], reinterpret_cast<T*>(c + row * c_row), columns);
    }
}

template <class Unit, bool kIsCareful, int kRows>
void run_unit_tiles(const TileRun& run) {
    run_unit_tiles<Unit, kIsCareful>(run, kRows);
}

template <class Unit, bool kIsCareful = false>
consteval TileSet unit_set(Extension extension, const char* suffix) {
    using T = typename Unit::Lane;
    TileSet set{};
    set.suffix = suffix;
    set.extension = extension;
    set.sum_type = kSumTypeOf<T>;
    set.a_type = set.b_type = std::is_integral_v<T> ? BMM_I8 : BMM_BF16;
    set.lanes = kLanes<T>;
    set.group = grouping<typename Unit::Stored, typename Unit::Stored, Unit::kCellBytes>();
    set.group.step_unit = Unit::kStepUnit;
    set.group.a_order = Unit::kOrder;
    [&]<int... kRow>(std::integer_sequence<int, kRow...>) {
        set.shapes[set.shape_count++] = {1,
                                         Unit::kColumns,
                                         Unit::kRows,
                                         Unit::kColumns / kLanes<T>,
                                         kListOf<run_unit_tiles<Unit, kIsCareful, kRow + 1>...>,
                                         {}};
    }(std::make_integer_sequence<int, Unit::kRows>{});
    return set;
}

template <class Unit>
constexpr TileSet kCarefulUnitSet = unit_set<Unit, true>(Extension::kNone, "");

template <class Unit>
consteval TileSet bfloat_unit_set(Extension extension, const char* suffix) {
    TileSet set = unit_set<Unit>(extension, suffix);
    set.careful = &kCarefulUnitSet<Unit>;
    set.least_exponent = least_exponent;
    return set;
}

}  // namespace bmm::cpu::BMM_ISA
