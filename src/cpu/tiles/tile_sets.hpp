// Builds a TileSet at compile time: one line for each shape gives its kernels for every number of rows.
#pragma once

#include "cpu/tiles/banded.hpp"
#include "cpu/tiles/dot_tile.hpp"
#include "cpu/tiles/folded.hpp"
#include "cpu/tiles/shallow.hpp"

namespace bmm::cpu::BMM_ISA {

extern const TileSet kOuterF32, kOuterF64, kIntegerDot, kExtendedIntegerDot, kBFloatDot, kIntegerUnit,
    kBFloatUnit;
extern const TileSet kStreamF16, kStreamBF16, kStreamI8, kStreamE4M3, kStreamE5M2, kStreamI32, kStreamC64,
    kStreamC128;
extern const TileSet kDotF32, kDotF64, kDotF16, kDotBF16, kDotI8, kDotE4M3, kDotE5M2, kDotI32;

constexpr bool kManyRegisters = kRegisters == 32;

template <TileKernel... kKernels>
constexpr TileKernel kListOf[] = {kKernels...};

template <class Arithmetic>
class TileSetBuilder {
public:
    consteval TileSetBuilder(Form form, bmm_dtype sum_type, bmm_dtype a_type, bmm_dtype b_type) {
        set_.suffix = "";
        set_.form = form;
        set_.sum_type = sum_type;
        set_.a_type = a_type;
        set_.b_type = b_type;
        set_.lanes = kLanes<T>;
    }

    template <class Columns, int kRows>
    consteval void outer() {
        [&]<int... kRow>(std::integer_sequence<int, kRow...>) {
            set_.shapes[set_.shape_count++] = {Columns::kLeast,
                                               Columns::kMost,
                                               kRows,
                                               Columns::kVectors,
                                               kListOf<OuterTile<Arithmetic, Columns, kRow + 1>::run...>,
                                               {}};
        }(std::make_integer_sequence<int, kRows>{});
        if constexpr (std::is_same_v<Arithmetic, RealArithmetic<T>> && Columns::kVectors <= 3) {
            constexpr int kDepths = Columns::kVectors == 3 ? kWideShallowDepth : kShallowDepth;
            [&]<int... kTerm>(std::integer_sequence<int, kTerm...>) {
                ((set_.shapes[set_.shape_count - 1].shallow[kTerm] = shallow<Columns, kTerm + 1>), ...);
            }(std::make_integer_sequence<int, kDepths>{});
        }
    }

    template <int kVectors, int kRows>
    consteval void vectors() {
        outer<WholeVectors<T, kVectors>, kRows>();
    }

    template <int kColumns, int kRows>
    consteval void dot() {
        [&]<int... kRow>(std::integer_sequence<int, kRow...>) {
            set_.shapes[set_.shape_count++] = {
                kColumns, kColumns, kRows, kColumns, kListOf<DotTile<Arithmetic, kColumns, kRow + 1>::run...>,
                {}};
        }(std::make_integer_sequence<int, kRows>{});
    }

    // Every width up to the main shape's. That fills the registers with sums, but for a row of B and a
    // broadcast; narrower shapes stop at eight rows, which is enough sums to hide a multiply-add's latency.
    consteval void every_outer_width() {
        if constexpr (kHasMasks) {
            if constexpr (std::is_same_v<Arithmetic, RealArithmetic<T>>) {
                outer<MaskedVector<T, 16>, 8>();
                outer<MaskedVector<T, 32>, 8>();
            }
            outer<MaskedVector<T>, 8>();
        } else {
            if constexpr (sizeof(T) == 4) outer<OnePiece<T, 4>, 8>();
            outer<OnePiece<T, 8>, 8>();
            if constexpr (sizeof(T) == 4) outer<TwoPieces<T, 8>, 8>();
            if constexpr (kVectorBytes == 32) {
                outer<OnePiece<T, 16>, 8>();
                outer<TwoPieces<T, 16>, 8>();
            }
        }
        vectors<1, 8>();
        vectors<2, kManyRegisters ? 8 : 6>();
        if constexpr (kManyRegisters) vectors<3, 8>();
        last_is_main();
    }

    consteval void last_is_main() { set_.main_shape = set_.shape_count - 1; }

    consteval TileSet build() {
        for (int columns = 1, shape = 0; columns <= kMostTileColumns; ++columns) {
            const bool next_fits =
                shape + 1 < set_.shape_count && set_.shapes[shape + 1].least_columns <= columns;
            if (columns > set_.shapes[shape].most_columns && next_fits) ++shape;
            set_.shape_index[columns] = static_cast<uint8_t>(shape);
        }
        for (int rows = 1; rows <= kFewRows; ++rows) {
            for (int shape = 0, best = 0; shape < set_.shape_count; ++shape) {
                const TileShape& tile = set_.shapes[shape];
                const int row_tiles = ceil_div(rows, tile.most_rows);
                // Each further row of tiles is a further pass over B.
                const int merit = 12 * rows * tile.vectors / row_tiles - 6 * row_tiles;
                if (tile.vectors == 1 || merit <= best) continue;
                best = merit;
                set_.few_rows_index[rows] = static_cast<uint8_t>(shape);
            }
        }
        return set_;
    }

private:
    using T = typename Arithmetic::Lane;
    TileSet set_{};
};

template <class T>
consteval TileSet outer_set() {
    TileSetBuilder<RealArithmetic<T>> set(Form::kOuter, kTypeOf<T>, kTypeOf<T>, kTypeOf<T>);
    set.every_outer_width();
    if constexpr (!kManyRegisters) set.template vectors<3, 4>();
    // 4 x 3 takes fewer loads than 6 x 2, but leaves no register for a separate multiply.
    if constexpr (kFuses) set.last_is_main();
    set.template vectors<4, kManyRegisters ? 6 : 3>();
    if constexpr (kVectorBytes == 64) set.last_is_main();
    set.template vectors<8, kManyRegisters ? 3 : 1>();
    TileSet built = set.build();
    if constexpr (kVectorBytes == 64) {
        built.banded = tall_banded<T, false>;
        built.banded_fetching = tall_banded<T, true>;
        built.least_banded_columns = kLanes<T> / 2 + 1;
    } else {
        built.banded = banded<T, false>;
        built.banded_fetching = banded<T, true>;
        built.least_banded_columns = 2 * kLanes<T> + 1;
    }
    if constexpr (kHasMasks) built.folded = folded_kernel<T>;
    return built;
}

// The type in which lanes of T sum.
template <class T>
constexpr bmm_dtype kSumTypeOf = std::is_integral_v<T> ? BMM_I32 : kTypeOf<T>;

}  // namespace bmm::cpu::BMM_ISA
