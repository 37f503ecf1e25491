// Builds the TileSet of a dot instruction whose 32-bit lanes each hold a group of terms.
#pragma once

#include "cpu/tiles/tile_sets.hpp"

namespace bmm::cpu::BMM_ISA {

// Both groupings are plain loops that the compiler vectorises.
template <class Stored, class Narrow, int kGroup>
void group_columns(const BlockMove& move) {
    const int64_t columns = move.columns, padded = round_up(columns, kGroup);
    for (int64_t row = 0; row < move.rows; ++row) {
        const auto* __restrict from = reinterpret_cast<const Stored*>(move.from + row * move.from_row);
        auto* __restrict to = reinterpret_cast<Narrow*>(move.to + row * move.to_row);
        for (int64_t i = 0; i < columns; ++i) to[i] = from[i];  // NOLINT(bugprone-signed-char-misuse)
        for (int64_t i = columns; i < padded; ++i) to[i] = 0;
    }
}

template <class Stored, class Narrow, int kGroup>
void group_rows(const BlockMove& move) {
    const int64_t columns = move.columns;
    for (int64_t row = 0; row < move.rows; row += kGroup) {
        const Stored* from[kGroup];
        Narrow keep[kGroup];
        for (int g = 0; g < kGroup; ++g) {
            const bool exists = row + g < move.rows;
            from[g] = reinterpret_cast<const Stored*>(move.from + (exists ? row + g : row) * move.from_row);
            keep[g] = static_cast<Narrow>(exists ? -1 : 0);
        }
        auto* __restrict to = reinterpret_cast<Narrow*>(move.to + row / kGroup * move.to_row);
        for (int64_t i = 0; i < columns; ++i) {
            BMM_UNROLL for (int g = 0; g < kGroup; ++g) to[i * kGroup + g] = from[g][i] & keep[g];
        }
    }
}

template <class Stored, class Narrow, int kCellBytes>
consteval Grouping grouping() {
    constexpr int kTerms = kCellBytes / sizeof(Narrow);
    return {.terms = kTerms,
            .cell_bytes = kCellBytes,
            .from_rows = group_rows<Stored, Narrow, kTerms>,
            .from_columns = group_columns<Stored, Narrow, kTerms>};
}

// The steps of AVX-512's bf16 dot, the upper element first, as ordinary multiply-adds.
struct CarefulBFloatDot {
    using Narrow = uint16_t;
    static BMM_INLINE Floats step(Floats a, Floats b, Floats sum) {
        sum = multiply_add((Floats)((Words)a & 0xffff0000), (Floats)((Words)b & 0xffff0000), sum);
        return multiply_add((Floats)((Words)a << 16), (Floats)((Words)b << 16), sum);
    }
};

inline int least_exponent(const uint32_t* lanes, int64_t count) {
    using Codes = Vector<uint16_t>;
    // Doubling drops the sign, and subtracting 1 makes zero the largest.
    Codes least = ~Codes{};
    const auto take = [&](Words words) {
        const Codes codes = ((Codes)words << 1) - 1;
        least = codes < least ? codes : least;
    };
    int64_t at = 0;
    for (; at + kLanes<uint32_t> <= count; at += kLanes<uint32_t>) take(load<Words>(lanes + at));
    take(load_first(lanes + at, static_cast<int>(count - at)));
    uint16_t smallest = UINT16_MAX;
    for (int i = 0; i < kLanesOf<Codes>; ++i) smallest = least[i] < smallest ? least[i] : smallest;
    return (smallest + 1) >> 8;
}

template <class T, class Dot>
consteval TileSet group_set(Extension extension, const char* suffix) {
    using Stored = std::conditional_t<std::is_integral_v<T>, int8_t, uint16_t>;
    constexpr bmm_dtype kStoredType = std::is_integral_v<T> ? BMM_I8 : BMM_BF16;
    TileSetBuilder<GroupArithmetic<T, Dot>> builder(Form::kOuter, kSumTypeOf<T>, kStoredType, kStoredType);
    builder.every_outer_width();
    TileSet set = builder.build();
    set.suffix = suffix;
    set.extension = extension;
    set.group = grouping<Stored, typename Dot::Narrow, 4>();
    return set;
}

}  // namespace bmm::cpu::BMM_ISA
