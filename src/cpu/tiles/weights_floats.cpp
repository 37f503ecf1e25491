// The tiles that multiply weights by an A that is not rounded.
#include "cpu/tiles/weight_tile.hpp"

namespace bmm::cpu::BMM_ISA {
namespace {

struct FloatArithmetic {
    using Sum = Floats;
    static constexpr int kTermBytes = 4, kPanels = kVectorBytes == 64 ? 4 : 1;
    static BMM_INLINE Floats step(Words a, Words cells, Floats sum) {
        return multiply_add((Floats)a, (Floats)cells, sum);
    }
#ifdef BMM_LANE_FORMS
    template <int kLane>
    static BMM_INLINE Floats step_by_lane(Words a, Words cells, Floats sum) {
        return multiply_add_lane<kLane>(a, (Floats)cells, sum);
    }
#endif
};

constexpr bool kLooksUp = kLanes<float> == 16;
using Nibbles = std::conditional_t<kLooksUp, LookedUpFloats<false>, AsFloats<NibbleCodes>>;
using Fp4s = std::conditional_t<kLooksUp, LookedUpFloats<true>, AsFloats<Fp4Codes>>;

constexpr int kAffineRows = kReadingRows < 3 ? kReadingRows : 3;

consteval WeightTileSet float_set() {
    WeightTileSet set =
        weight_tile_set<FloatArithmetic>(WeightArithmetic::kFloats, Extension::kNone, "", 0.5);
    tiles_for(set.reading, Codes::kF32) = set.ready;
    tiles_for(set.reading, Codes::kNibble) = weight_tiles<FloatArithmetic, Nibbles>();
    tiles_for(set.reading, Codes::kFp4) = weight_tiles<FloatArithmetic, Fp4s>();
    tiles_for(set.reading, Codes::kByte) = weight_tiles<FloatArithmetic, AsFloats<ByteCodes>>();
    tiles_for(set.reading, Codes::kF16) = weight_tiles<FloatArithmetic, ConvertedFloats<Half>, kReadyRows>();
    tiles_for(set.reading, Codes::kBF16) = weight_tiles<FloatArithmetic, ConvertedFloats<BFloat16>>();
    tiles_for(set.reading, Codes::kE4M3) = weight_tiles<FloatArithmetic, ConvertedFloats<Float8E4M3>>();
    tiles_for(set.reading, Codes::kE5M2) = weight_tiles<FloatArithmetic, ConvertedFloats<Float8E5M2>>();
    tiles_for(set.affine, Codes::kNibble) = weight_tiles<FloatArithmetic, Affine<Nibbles>, kAffineRows>();
    tiles_for(set.affine, Codes::kByte) =
        weight_tiles<FloatArithmetic, Affine<AsFloats<ByteCodes>>, kAffineRows>();
    return set;
}

#ifdef BMM_BFLOAT_DOT
struct BFloatArithmetic : FloatArithmetic {
    static constexpr int kTermBytes = 2;
    static BMM_INLINE Floats step(Words a, Words cells, Floats sum) {
        return BFloatDot::step((Floats)a, (Floats)cells, sum);
    }
};

consteval WeightTileSet bfloat_set() {
    WeightTileSet set =
        weight_tile_set<BFloatArithmetic>(WeightArithmetic::kBFloats, Extension::kBf16Dot, "bf16", 0.5);
    tiles_for(set.reading, Codes::kBF16) = set.ready;
    return set;
}
#endif

}  // namespace

constinit const WeightTileSet kFloatWeights = float_set();
#ifdef BMM_BFLOAT_DOT
constinit const WeightTileSet kBFloatWeights = bfloat_set();
#endif

}  // namespace bmm::cpu::BMM_ISA
