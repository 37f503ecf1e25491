// AMX's tiles for weights in panels, from five rows up. Sixteen lines of a panel are a register of B as they
// lie, so a tile is 32 rows by two panels; amx_tile.hpp has the picture. Each block's sums pass through
// memory to vectors, which scale them while the unit sums the next block.
#include "cpu/tiles/rounding.hpp"
#include "cpu/tiles/unit_weights.hpp"

#ifdef BMM_AMX
#include "cpu/tiles/amx_tile.hpp"

namespace bmm::cpu::BMM_ISA {
namespace {

constexpr int kPanels = 2;

template <class Product, class Arithmetic>
class AmxWeights {
public:
    static void run(const WeightRun& run, int rows) {
        AmxWeights strip(run, rows);
        for (int row = 0; row < rows; row += kAmxSide) {
            if (rows - row > amx::kMostRows) {
                strip.add_band<true>(row, rows - row < kAmxSide ? rows - row : kAmxSide);
            } else {
                strip.add_band<false>(row, rows - row);
            }
        }
        strip.end_block();
    }

private:
    using Sum = typename Arithmetic::Sum;
    static constexpr int64_t kRowBytes = kStripTerms * Arithmetic::kTermBytes;

    // Of a band, whose sums wait in `sums_` from row `skipped` on.
    struct Block {
        int first_row, rows, skipped, index;
    };

    BMM_INLINE AmxWeights(const WeightRun& run, int rows)
        : run_(run),
          fetch_(run.fetch),
          register_rows_(rows < amx::kMostRows ? rows : amx::kMostRows),
          register_steps_(run.steps_in_block < amx::kMostRows ? run.steps_in_block : amx::kMostRows),
          whole_steps_(run.steps & -register_steps_) {
        shape_amx_registers(register_rows_, register_steps_);
        // The last steps may not fill a register, and nothing may be read after them. A is padded already.
        if (whole_steps_ == run.steps) return;
        memset(last_steps_, 0, sizeof last_steps_);
        for (int p = 0; p < kPanels; ++p) {
            memcpy(last_steps_[p], run.codes + p * run.panel_stride + whole_steps_ * kStepBytes,
                   (run.steps - whole_steps_) * size_t{kStepBytes});
        }
    }

    // A register that the band's last rows do not fill starts early, so that all keep one shape.
    template <bool kIsTall>
    [[gnu::noinline]] void add_band(int first_row, int rows) {
        using Tile = AmxTile<Product, kIsTall, true>;
        const int skipped = kIsTall ? 0 : register_rows_ - rows, second_row = rows - register_rows_;
        const AmxStrides of_a{kRowBytes, second_row * kRowBytes}, of_codes{kStepBytes, run_.panel_stride};
        const int64_t steps = register_steps_, fetch_stride = run_.fetch_panel_stride,
                      fetch_step = run_.fetch_step * steps / amx::kMostRows;
        const char *a = run_.a + (first_row - skipped) * kRowBytes, *codes = run_.codes;
        for (int index = 0, first = 0; first < run_.steps; ++index, first += run_.steps_in_block) {
            const bool is_cut = first + run_.steps_in_block > whole_steps_;
            const char* const end =
                codes + (is_cut ? whole_steps_ - first : run_.steps_in_block) * kStepBytes;
            const char* fetch = fetch_;
            Tile::clear();
            for (; codes != end; a += 4 * steps, codes += steps * kStepBytes) {
                Tile::add(a, of_a, codes, of_codes);
                BMM_UNROLL for (int line = 0; line < amx::kMostRows;
                                ++line, fetch = opaque(fetch + fetch_step)) {
                    BMM_UNROLL for (int p = 0; p < kPanels; ++p) fetch_to_l2(fetch + p * fetch_stride);
                }
            }
            fetch_ = fetch;
            if (is_cut && whole_steps_ != run_.steps)
                Tile::add(a, of_a, last_steps_[0], {kStepBytes, sizeof last_steps_[0]});
            end_block();
            Tile::write(sums_, second_row);
            waiting_ = {first_row, rows, skipped, index};
        }
    }

    [[gnu::noinline]] void end_block() const {
        constexpr int kRowsAtOnce = 4;
        const Block block = waiting_;
        int row = 0;
        for (; row + kRowsAtOnce <= block.rows; row += kRowsAtOnce) end_rows<kRowsAtOnce>(block, row);
        for (; row < block.rows; ++row) end_rows<1>(block, row);
    }

    template <int kRows>
    BMM_INLINE void end_rows(const Block& block, int first) const {
        const WeightRun rows = from_row<Arithmetic>(run_, block.first_row + first);
        WeightTile<Arithmetic, ReadyCells, kRows, kPanels>::add_block(
            rows, block.index, [&](int row, int v) __attribute__((always_inline)) {
                const Sum sum = load<Sum>(sums_[block.skipped + first + row] + v * kPanelColumns);
                if constexpr (std::is_same_v<Sum, Floats>)
                    return sum;
                else
                    return sum + static_cast<uint32_t>(rows.of_a.starts[row * rows.blocks + block.index]);
            });
    }

    const WeightRun& run_;
    const char* fetch_;
    const int register_rows_, register_steps_, whole_steps_;
    Block waiting_{};
    alignas(kCacheLine) LaneOf<Sum> sums_[kAmxSide][kAmxSide];
    alignas(kCacheLine) char last_steps_[kPanels][amx::kMostRows * kStepBytes];
};

// The unit's peak is 16 vectors of cells in a cycle. Half of that is a guess at what a strip keeps.
constexpr WeightUnit kAmx{.rows_at_once = amx::kMostRows, .cycles_to_end_block = 1, .leave = amx::release};
constexpr double kCycles = 0.125;

consteval WeightTileSet byte_set() {
    using Arithmetic = UnitBytes<0>;
    WeightTileSet set = unit_weight_set<Arithmetic, kAmxSide, kPanels>(
        Extension::kAmx, "amx", kCycles, kAmx, AmxWeights<amx::MixedBytes, Arithmetic>::run);
    tiles_for(set.reading, Codes::kByte) = set.ready;
    tiles_for(set.reading, Codes::kNibble) = {kAmxSide, {}, widen_panels<AsBytes<NibbleCodes, 0>>};
    tiles_for(set.reading, Codes::kFp4) = {kAmxSide, {}, widen_panels<AsBytes<Fp4Codes, 0>>};
    set.round = Rounder<Arithmetic>::run;
    return set;
}

consteval WeightTileSet bfloat_set() {
    WeightTileSet set = unit_weight_set<UnitBFloats, kAmxSide, kPanels>(
        Extension::kAmx, "amx", kCycles, kAmx, AmxWeights<amx::BFloats, UnitBFloats>::run);
    tiles_for(set.reading, Codes::kBF16) = set.ready;
    return set;
}

}  // namespace

constinit const WeightTileSet kUnitByteWeights = byte_set();
constinit const WeightTileSet kUnitBFloatWeights = bfloat_set();

}  // namespace bmm::cpu::BMM_ISA
#endif
