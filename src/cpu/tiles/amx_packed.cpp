// AMX's tiles for packed i8 and bf16: 32 x 32, for large products. amx_tile.hpp has the picture.
#include "cpu/tiles/unit_tile.hpp"

#ifdef BMM_AMX
#include "cpu/tiles/amx_tile.hpp"

namespace bmm::cpu::BMM_ISA {
namespace {

template <class Product, class T, class StoredType>
struct AmxUnit {
    using Lane = T;
    using Stored = StoredType;
    static constexpr int kRows = kAmxSide, kColumns = kAmxSide, kCellBytes = 4, kStepUnit = amx::kMostRows;
    static constexpr Grouping::Order kOrder = Grouping::Order::kByRows;

    static void sum(const TileRun& run, int rows, const char* a, const char* b, T (*sums)[kColumns]) {
        shape_amx_registers(rows < amx::kMostRows ? rows : amx::kMostRows, kStepUnit);
        const bool is_tall = rows > amx::kMostRows, is_wide = run.columns > kColumns / 2;
        const auto of_this_size = is_tall   ? is_wide ? sum_in<true, true> : sum_in<true, false>
                                    : is_wide ? sum_in<false, true>
                                            : sum_in<false, false>;
        of_this_size(run, rows - amx::kMostRows, a, b, sums);
    }

    template <bool kIsTall, bool kIsWide>
    [[gnu::noinline]] static void sum_in(const TileRun& run, int second_row, const char* a, const char* b,
                                         T (*sums)[kColumns]) {
        using Tile = AmxTile<Product, kIsTall, kIsWide>;
        const AmxStrides of_a{run.a_row, second_row * run.a_row}, of_b{run.b_depth, amx::kMostRowBytes};
        Tile::clear();
        for (const char* const end = a + run.depth * kCellBytes; a != end; a += amx::kMostRowBytes) {
            Tile::add(a, of_a, b, of_b);
            b += kStepUnit * of_b.row;
        }
        Tile::write(sums, second_row);
    }
};

consteval TileSet on_amx(TileSet set) {
    set.leave = amx::release;
    set.group.rows_at_once = amx::kMostRows;
    return set;
}

}  // namespace

constinit const TileSet kIntegerUnit =
    on_amx(unit_set<AmxUnit<amx::SignedBytes, uint32_t, int8_t>>(Extension::kAmx, "amx"));
constinit const TileSet kBFloatUnit =
    on_amx(bfloat_unit_set<AmxUnit<amx::BFloats, float, uint16_t>>(Extension::kAmx, "amx"));

}  // namespace bmm::cpu::BMM_ISA
#endif
