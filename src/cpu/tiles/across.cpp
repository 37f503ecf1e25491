// The kernel for small items whose batch is innermost. Each lane is an item, so no lane is idle however
// narrow C is, and nothing is broadcast or shuffled:
//
//        A[i, l]  [ item 0 | item 1 | item 2 | ... ]
//        B[l, j]  [ item 0 | item 1 | item 2 | ... ]      a tile holds up to 3 x 3 such vectors of C
//
// Its sums have the outer-product tile's order and bits.
#include "cpu/tiles/outer_tile.hpp"
#include "cpu/tiles/pass_contract.hpp"

namespace bmm::cpu::BMM_ISA {
namespace {

template <int kPart>
struct PartOfPairs {
    static constexpr int lane(int i, int /*lanes*/) { return i / 2 * 2 + kPart; }
};

template <class T, bool kIsComplex, int kRows, int kColumns, class Lanes>
BMM_INLINE void run_vector(const TileRun& run, Lanes lanes, const char* a, const char* b, char* c) {
    using V = Vector<T>;
    V sums[kRows * kColumns];
    BMM_UNROLL for (V& sum : sums) sum = -V{};
    const auto straight = sign_bits<V>(false, run.conjugate_b);
    const auto swapped = sign_bits<V>(run.conjugate_a == run.conjugate_b, run.conjugate_a);
    for (int64_t left = run.depth; left > 0;
         --left, a = opaque(a + run.a_depth), b = opaque(b + run.b_depth)) {
        V of_b[kColumns];
        BMM_UNROLL for (int j = 0; j < kColumns; ++j) of_b[j] = lanes.get(b + j * run.b_column, 0);
        BMM_UNROLL for (int i = 0; i < kRows; ++i) {
            V of_a = lanes.get(a + i * run.a_row, 0);
            if constexpr (kColumns > 1) keep_in_register(of_a);
            BMM_UNROLL for (int j = 0; j < kColumns; ++j) {
                V& sum = sums[i * kColumns + j];
                if constexpr (kIsComplex) {
                    sum =
                        multiply_add(shuffle<PartOfPairs<0>>(of_a, of_a), flip_signs(of_b[j], straight), sum);
                    sum = multiply_add(shuffle<PartOfPairs<1>>(of_a, of_a),
                                       flip_signs(swap_pairs(of_b[j]), swapped), sum);
                } else {
                    sum = multiply_add(of_a, of_b[j], sum);
                }
            }
        }
    }
    BMM_UNROLL for (int i = 0; i < kRows; ++i, c = opaque(c + run.c_row)) {
        BMM_UNROLL for (int j = 0; j < kColumns; ++j) {
            char* const at = c + j * run.c_column;
            lanes.put(at, 0, updated(run.update, sums[i * kColumns + j], [&] { return lanes.get(at, 0); }));
        }
    }
}

// `given` is copied so that stores cannot seem to change it.
template <class T, bool kIsComplex, int kRows, int kColumns>
void run_tile(const TileRun& given, const char* a, const char* b, char* c) {
    const TileRun run = given;
    int64_t left = run.steps.count * (kIsComplex ? 2 : 1);
    for (; left >= kLanes<T>; left -= kLanes<T>, a += kVectorBytes, b += kVectorBytes, c += kVectorBytes)
        run_vector<T, kIsComplex, kRows, kColumns>(run, WholeVectors<T, 1>{kLanes<T>}, a, b, c);
    if (left > 0) run_vector<T, kIsComplex, kRows, kColumns>(run, MaskedVector<T>{left}, a, b, c);
}

template <class T, bool kIsComplex>
void run_items(const TileRun& run, int64_t rows, const char* a, const char* b, char* c) {
    static constexpr int kSide = kIsComplex ? kMostComplexAcrossSide : kMostAcrossSide;
    using Tile = void (*)(const TileRun&, const char*, const char*, char*);
    const Tile* const tiles = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
        static constexpr Tile kTiles[] = {run_tile<T, kIsComplex, kIndex / kSide + 1, kIndex % kSide + 1>...};
        return kTiles;
    }(std::make_integer_sequence<int, kSide * kSide>{});
    // Four are two and two, as one line alone has too few sums.
    const auto side_for = [](int64_t left) { return left == 4 ? 2 : left < kSide ? left : kSide; };
    for (int64_t row = 0; row < rows; row += side_for(rows - row)) {
        for (int64_t column = 0; column < run.columns; column += side_for(run.columns - column)) {
            tiles[(side_for(rows - row) - 1) * kSide + side_for(run.columns - column) - 1](
                run, a + row * run.a_row, b + column * run.b_column,
                c + row * run.c_row + column * run.c_column);
        }
    }
}

}  // namespace

BlockKernel across_kernel(bmm_dtype type) {
    switch (type) {
        case BMM_F32: return run_items<float, false>;
        case BMM_F64: return run_items<double, false>;
        case BMM_C64: return run_items<float, true>;
        default: return run_items<double, true>;
    }
}

}  // namespace bmm::cpu::BMM_ISA
