// The tiles for packed i8 and bf16 on Arm's 2 x 2 matrix instructions: 8 x 12, for large products. A vector
// holds the 8-byte cells of two rows or of two columns, or four sums:
//
//                       B  [ c0 c1 ] [ c2 c3 ] ...  six pairs of columns
//        A  [ r0 r1 ]  ->  [ 2 x 2 ] [ 2 x 2 ] ...
//           [ r2 r3 ]  ->  [ 2 x 2 ] [ 2 x 2 ] ...
//           ...  four pairs of rows
#include <array>

#include "cpu/tiles/unit_tile.hpp"

#ifdef BMM_MMLA
namespace bmm::cpu::BMM_ISA {
namespace {

template <class Product, class T, class StoredType>
struct MmlaUnit {
    using Lane = T;
    using Stored = StoredType;
    static constexpr int kRows = 8, kColumns = 12, kCellBytes = 8, kStepUnit = 1;
    static constexpr Grouping::Order kOrder = Grouping::Order::kBySteps;

    static void sum(const TileRun& run, int rows, const char* a, const char* b, T (*sums)[kColumns]) {
        static constexpr auto kBySize = []<int... kSize>(std::integer_sequence<int, kSize...>) {
            return std::array{sum_in<kSize % kRows + 1, kSize / kRows + 1>...};
        }(std::make_integer_sequence<int, kRows * kColumns / kLanes<T>>{});
        kBySize[(run.columns - 1) / kLanes<T> * kRows + rows - 1](run, a, b, sums);
    }

    // Each of kVectors is four columns.
    template <int kHeight, int kVectors>
    static void sum_in(const TileRun& run, const char* a, const char* b, T (*to)[kColumns]) {
        constexpr int kPairs = (kHeight + 1) / 2;
        const int64_t a_depth = run.a_depth, b_depth = run.b_depth;
        Vector<T> sums[kPairs][2 * kVectors] = {};
        int64_t left = run.depth;
        do {
            Words rows[kPairs];
            BMM_UNROLL for (int pair = 0; pair < kPairs; ++pair) {
                const char* const cells = a + pair * kVectorBytes;
                rows[pair] = 2 * pair + 1 < kHeight ? load<Words>(cells)
                                                    : (Words)Vector<uint64_t>{load<uint64_t>(cells)};
            }
            BMM_UNROLL for (int j = 0; j < 2 * kVectors; ++j) {
                const Words columns = load<Words>(b + j * kVectorBytes);
                BMM_UNROLL for (int pair = 0; pair < kPairs; ++pair) sums[pair][j] =
                    Product::step(rows[pair], columns, sums[pair][j]);
            }
            a += a_depth;
            b += b_depth;
        } while (--left != 0);
        BMM_UNROLL for (int row = 0; row < kHeight; ++row) {
            BMM_UNROLL for (int v = 0; v < kVectors; ++v)
                store(to[row] + v * kLanes<T>,
                      row_of_squares(row % 2, sums[row / 2][2 * v], sums[row / 2][2 * v + 1]));
        }
    }
};

}  // namespace

constinit const TileSet kIntegerUnit =
    unit_set<MmlaUnit<ByteSquares, uint32_t, int8_t>>(Extension::kArmByteMatrix, "i8mm");
constinit const TileSet kBFloatUnit =
    bfloat_unit_set<MmlaUnit<BFloatSquares, float, uint16_t>>(Extension::kArmBFloatMatrix, "bf16");

}  // namespace bmm::cpu::BMM_ISA
#endif
