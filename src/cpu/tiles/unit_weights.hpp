// What the weight tiles of matrix units share. A unit sums a block, and the usual tile scales those sums, so
// integer arithmetic gives the same bits with a unit as without.
#pragma once

#include "cpu/tiles/weight_tile.hpp"

namespace bmm::cpu::BMM_ISA {

// kFlipped is 0x80 for a unit that takes signed codes.
template <uint32_t kFlipped>
struct UnitBytes {
    using Sum = Words;
    static constexpr WeightArithmetic kKind = WeightArithmetic::kBytes;
    static constexpr int kTermBytes = 1;
    static constexpr uint32_t kFlip = kFlipped;
    static constexpr bool kSumsHalves = false;
    static BMM_INLINE Words widened(Words sum) { return sum; }
};

struct UnitBFloats {
    using Sum = Floats;
    static constexpr WeightArithmetic kKind = WeightArithmetic::kBFloats;
    static constexpr int kTermBytes = 2;
};

// The run that starts at a later row.
template <class Arithmetic>
BMM_INLINE WeightRun from_row(WeightRun run, int64_t row) {
    run.a += row * kStripTerms * Arithmetic::kTermBytes;
    run.totals += row * kMostGroupColumns * sizeof(float);
    if constexpr (Arithmetic::kKind == WeightArithmetic::kBytes) {
        const int64_t numbers = row * run.blocks;
        run.of_a = {run.of_a.scales + numbers, run.of_a.starts + numbers, run.of_a.sums + numbers};
    }
    return run;
}

// A set that reads no codes yet.
template <class Arithmetic, int kRows, int kPanels>
consteval WeightTileSet unit_weight_set(Extension extension, const char* suffix, double cycles,
                                        WeightUnit unit, decltype(WeightUnit::run) run) {
    WeightTileSet set{};
    set.arithmetic = Arithmetic::kKind;
    set.suffix = suffix;
    set.extension = extension;
    set.term_bytes = Arithmetic::kTermBytes;
    set.most_block_terms = kStripTerms;
    set.cycles = cycles;
    set.panels = set.one_row_panels = kPanels;
    set.ready.most_rows = kRows;
    set.unit = unit;
    set.unit.run = run;
    return set;
}

}  // namespace bmm::cpu::BMM_ISA
