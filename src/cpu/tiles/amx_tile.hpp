// The sums of up to 32 rows by 32 columns, in AMX's eight registers:
//
//                    [ B: 6 ] [ B: 7 ]      up to 16 steps of 16 columns each
//          [ A: 4 ]  [  0   ] [  1   ]      up to 16 rows
//          [ A: 5 ]  [  2   ] [  3   ]      as many again, which may overlap those
//
// Four loads serve four products, and four sums in flight hide a product's latency.
#pragma once

#include "cpu/tiles/columns.hpp"

namespace bmm::cpu::BMM_ISA {

constexpr int kAmxSide = 2 * amx::kMostRows;

// Changing shapes is reported to take 200 cycles, so it is done only if they differ.
BMM_INLINE void shape_amx_registers(int rows, int steps) {
    amx::Shapes wanted{};
    wanted.palette = 1;
    BMM_UNROLL for (int i = 0; i < 8; ++i) {
        wanted.rows[i] = static_cast<uint8_t>(i < 6 ? rows : steps);
        wanted.row_bytes[i] = static_cast<uint16_t>(i == 4 || i == 5 ? 4 * steps : amx::kMostRowBytes);
    }
    const amx::Shapes present = amx::shapes();
    if (memcmp(&present, &wanted, sizeof wanted) != 0) amx::set_shapes(wanted);
}

// An operand's rows are `row` bytes apart, and its second register starts `second` bytes after its first.
struct AmxStrides {
    int64_t row, second;
};

// kIsTall uses the second register of A, and kIsWide that of B.
template <class Product, bool kIsTall, bool kIsWide>
struct AmxTile {
    static BMM_INLINE void clear() {
        amx::clear<0>();
        if constexpr (kIsWide) amx::clear<1>();
        if constexpr (kIsTall) amx::clear<2>();
        if constexpr (kIsTall && kIsWide) amx::clear<3>();
    }

    static BMM_INLINE void add(const char* a, AmxStrides of_a, const char* b, AmxStrides of_b) {
        amx::load<4>(a, of_a.row);
        amx::load<6>(b, of_b.row);
        Product::template multiply<0, 4, 6>();
        if constexpr (kIsWide) {
            amx::load<7>(b + of_b.second, of_b.row);
            Product::template multiply<1, 4, 7>();
        }
        if constexpr (kIsTall) {
            amx::load<5>(a + of_a.second, of_a.row);
            Product::template multiply<2, 5, 6>();
            if constexpr (kIsWide) Product::template multiply<3, 5, 7>();
        }
    }

    // A's second register began at `second_row`.
    template <class T>
    static BMM_INLINE void write(T (*sums)[kAmxSide], int second_row) {
        constexpr int kRight = kAmxSide / 2;
        amx::store<0>(sums[0], sizeof *sums);
        if constexpr (kIsWide) amx::store<1>(sums[0] + kRight, sizeof *sums);
        if constexpr (kIsTall) amx::store<2>(sums[second_row], sizeof *sums);
        if constexpr (kIsTall && kIsWide) amx::store<3>(sums[second_row] + kRight, sizeof *sums);
    }
};

}  // namespace bmm::cpu::BMM_ISA
