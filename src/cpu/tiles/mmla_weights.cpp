// The tiles for weights in panels on Arm's 2 x 2 matrix instructions, from five rows up. Those take eight
// bytes of a column at a time, so each strip is widened first, with two steps' cells side by side. A band of
// six rows is paired likewise, and then meets four panels in turn:
//
//                       panel  [ c0 c1 ] [ c2 c3 ] ...  eight pairs of columns
//        A  [ r0 r1 ]  ->      [ 2 x 2 ] [ 2 x 2 ] ...
//           [ r2 r3 ]  ->      [ 2 x 2 ] [ 2 x 2 ] ...
//           [ r4 r5 ]  ->      [ 2 x 2 ] [ 2 x 2 ] ...
#include "cpu/tiles/rounding.hpp"
#include "cpu/tiles/unit_weights.hpp"

#ifdef BMM_MMLA
namespace bmm::cpu::BMM_ISA {
namespace {

constexpr int kBandRows = 6, kColumnPairs = kPanelColumns / 2;

// An odd last step is paired with zeros.
template <class Reader>
void widen_in_pairs(const WeightRun& run, int panels, char* to, int64_t to_stride) {
    constexpr int kSteps = 2 / Reader::kCells;
    const Reader reader(run, 0);
    const int steps = run.steps;
    for (int p = 0; p < panels; ++p) {
        const char* codes = run.codes + p * run.panel_stride;
        char* cells = to + p * to_stride;
        for (int step = 0; step < steps; step += kSteps, codes += kSteps * kStepBytes) {
            BMM_UNROLL for (int part = 0; part < kVectorsInPanel; ++part, cells += 2 * kVectorBytes) {
                const Words first = reader.cell(codes, part, part, 0);
                const Words second = kSteps == 1        ? reader.cell(codes, part, part, 1)
                                     : step + 1 < steps ? reader.cell(codes + kStepBytes, part, part, 0)
                                                        : Words{};
                store(cells, interleave<1, false>(first, second));
                store(cells + kVectorBytes, interleave<1, true>(first, second));
            }
        }
    }
}

template <class Product, class Arithmetic>
class MmlaWeights {
public:
    static void run(const WeightRun& run, int rows) {
        static constexpr void (*kByRows[kBandRows])(WeightRun) = {add_band<1>, add_band<2>, add_band<3>,
                                                                  add_band<4>, add_band<5>, add_band<6>};
        for (int row = 0; row < rows; row += kBandRows) {
            WeightRun band = from_row<Arithmetic>(run, row);
            band.fetch += row / kBandRows * run.fetch_step * run.steps;
            kByRows[(rows - row < kBandRows ? rows - row : kBandRows) - 1](band);
        }
    }

private:
    using Sum = typename Arithmetic::Sum;
    static constexpr int kRowBytes = kStripTerms * Arithmetic::kTermBytes;

    // An odd last row is paired with itself.
    static constexpr int partner_of(int row, int rows) { return row + 1 < rows ? row + 1 : row; }

    template <int kRows>
    static void add_band(WeightRun run) {
        constexpr int kPairs = (kRows + 1) / 2;
        Words paired[kRowBytes / 8 * kPairs];
        Words* to = paired;
        for (int at = 0; at < 4 * run.steps; at += kVectorBytes, to += 2 * kPairs) {
            BMM_UNROLL for (int pair = 0; pair < kPairs; ++pair) {
                const Words upper = load<Words>(run.a + 2 * pair * kRowBytes + at),
                            lower = load<Words>(run.a + partner_of(2 * pair, kRows) * kRowBytes + at);
                to[pair] = interleave<2, false>(upper, lower);
                to[kPairs + pair] = interleave<2, true>(upper, lower);
            }
        }
        for (int p = 0; p < kMostPanels; ++p, move_to_next_panel(run)) add_panel<kRows>(run, paired);
    }

    static BMM_INLINE void move_to_next_panel(WeightRun& run) {
        run.codes += run.panel_stride;
        run.fetch += run.fetch_panel_stride;
        run.totals += kPanelColumns * sizeof(float);
        run.half_scales += run.half_scales_stride;
        for (const float** numbers : {&run.scales, &run.zeros, &run.offsets}) {
            if (*numbers != nullptr) *numbers += kPanelColumns;
        }
    }

    template <int kRows>
    [[gnu::noinline]] static void add_panel(const WeightRun& run, const Words* a) {
        constexpr int kPairs = (kRows + 1) / 2;
        const char *codes = run.codes, *fetch = run.fetch;
        const int64_t fetch_step = run.fetch_step;
        for (int block = 0, left = run.steps; left > 0; ++block, left -= run.steps_in_block) {
            Sum sums[kPairs][kColumnPairs];
            BMM_UNROLL for (int pair = 0; pair < kPairs; ++pair) {
                const Sum first = first_sums(run, block, 2 * pair, partner_of(2 * pair, kRows));
                BMM_UNROLL for (Sum& sum : sums[pair]) sum = first;
            }
            const char* const end =
                codes + (left < run.steps_in_block ? left : run.steps_in_block) * kStepBytes;
            do {
                fetch_to_l2(fetch);
                fetch_to_l2(fetch + fetch_step);
                BMM_UNROLL for (int j = 0; j < kColumnPairs; ++j) {
                    const Words columns = load<Words>(codes + j * kVectorBytes);
                    BMM_UNROLL for (int pair = 0; pair < kPairs; ++pair) sums[pair][j] =
                        Product::step(a[pair], columns, sums[pair][j]);
                }
                fetch = opaque(fetch + 2 * fetch_step);
                a = opaque(a + kPairs);
                codes = opaque(codes + 2 * kStepBytes);
            } while (codes < end);
            WeightTile<Arithmetic, ReadyCells, kRows, 1>::add_block(
                run, block, [&](int row, int v) __attribute__((always_inline)) {
                    return row_of_squares(row % 2, sums[row / 2][2 * v], sums[row / 2][2 * v + 1]);
                });
        }
    }

    static BMM_INLINE Sum first_sums(const WeightRun& run, int block, int upper, int lower) {
        if constexpr (std::is_same_v<Sum, Floats>) {
            return -Floats{};
        } else {
            const int32_t* const starts = run.of_a.starts + block;
            return (Words)interleave<2, false>(splat<Ints>(starts[upper * run.blocks]),
                                               splat<Ints>(starts[lower * run.blocks]));
        }
    }
};

// An instruction does the work of two dots, but its sums must be put back in rows.
constexpr WeightUnit kMmla{.rows_at_once = 2, .cycles_to_end_block = 0.5};
constexpr double kCycles = 0.25;

consteval WeightTileSet byte_set() {
    using Arithmetic = UnitBytes<0x80>;
    WeightTileSet set = unit_weight_set<Arithmetic, kBandRows, kMostPanels>(
        Extension::kArmByteMatrix, "i8mm", kCycles, kMmla, MmlaWeights<ByteSquares, Arithmetic>::run);
    tiles_for(set.reading, Codes::kByte) = {kBandRows, {}, widen_in_pairs<AsBytes<ByteCodes, 0x80>>};
    tiles_for(set.reading, Codes::kNibble) = {kBandRows, {}, widen_in_pairs<AsBytes<NibbleCodes, 0x80>>};
    tiles_for(set.reading, Codes::kFp4) = {kBandRows, {}, widen_in_pairs<AsBytes<Fp4Codes, 0x80>>};
    set.round = Rounder<Arithmetic>::run;
    return set;
}

consteval WeightTileSet bfloat_set() {
    WeightTileSet set = unit_weight_set<UnitBFloats, kBandRows, kMostPanels>(
        Extension::kArmBFloatMatrix, "bf16", kCycles, kMmla, MmlaWeights<BFloatSquares, UnitBFloats>::run);
    tiles_for(set.reading, Codes::kBF16) = {kBandRows, {}, widen_in_pairs<ReadyCells>};
    return set;
}

}  // namespace

constinit const WeightTileSet kUnitByteWeights = byte_set();
constinit const WeightTileSet kUnitBFloatWeights = bfloat_set();

}  // namespace bmm::cpu::BMM_ISA
#endif
