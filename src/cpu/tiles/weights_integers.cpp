// The tiles that multiply integer codes by an A of integers. None of their sums can saturate.
#include "cpu/tiles/rounding.hpp"
#include "cpu/tiles/weight_tile.hpp"

namespace bmm::cpu::BMM_ISA {
namespace {

// Blocks are short, so it pays to leave room in registers for the totals.
constexpr int kIntegerPanels = kVectorBytes == 64 ? 2 : 1;

template <class Dot, int kBytes, uint32_t kFlipped = 0>
struct WholeLanes : Dot {
    using Sum = Words;
    static constexpr int kTermBytes = kBytes, kPanels = kIntegerPanels;
    static constexpr uint32_t kFlip = kFlipped;
    static constexpr bool kSumsHalves = false;
    static BMM_INLINE Words widened(Words sum) { return sum; }
};

template <class Dot>
consteval WeightTileSet short_set(Extension extension, const char* suffix, double cycles) {
    using Arithmetic = WholeLanes<Dot, 2>;
    WeightTileSet set = weight_tile_set<Arithmetic>(WeightArithmetic::kShorts, extension, suffix, cycles);
    tiles_for(set.reading, Codes::kNibble) = weight_tiles<Arithmetic, AsShorts<NibbleCodes>>();
    tiles_for(set.reading, Codes::kFp4) = weight_tiles<Arithmetic, AsShorts<Fp4Codes>>();
    tiles_for(set.reading, Codes::kByte) = weight_tiles<Arithmetic, AsShorts<ByteCodes>>();
    set.round = Rounder<Arithmetic>::run;
    return set;
}

template <class Arithmetic, int kRows = kReadingRows>
consteval WeightTileSet nibble_set(Extension extension, const char* suffix, double cycles) {
    WeightTileSet set = weight_tile_set<Arithmetic>(WeightArithmetic::kBytes, extension, suffix, cycles);
    tiles_for(set.reading, Codes::kNibble) =
        weight_tiles<Arithmetic, AsBytes<NibbleCodes, Arithmetic::kFlip>, kRows>();
    tiles_for(set.reading, Codes::kFp4) =
        weight_tiles<Arithmetic, AsBytes<Fp4Codes, Arithmetic::kFlip>, kRows>();
    set.round = Rounder<Arithmetic>::run;
    return set;
}

// For an instruction that takes signed bytes of A, and unsigned or signed codes.
template <class Dot, bool kTakesSignedCodes>
consteval WeightTileSet byte_set(Extension extension, const char* suffix, double cycles) {
    using Arithmetic = WholeLanes<Dot, 1, kTakesSignedCodes ? 0x80 : 0>;
    WeightTileSet set = nibble_set < Arithmetic,
                  kVectorBytes == 64 ? kReadyRows : kReadingRows > (extension, suffix, cycles);
    tiles_for(set.reading, Codes::kByte) = set.ready;
    if constexpr (kTakesSignedCodes)
        tiles_for(set.reading, Codes::kByte) = weight_tiles<Arithmetic, AsBytes<ByteCodes, 0x80>>();
    return set;
}

#if defined(BMM_MIXED_BYTE_DOT) && BMM_VECTOR_BYTES == 64
// Where totals are seldom touched, their registers are better spent on sums.
struct WideBytes : WholeLanes<MixedByteDot, 1> {
    static constexpr int kPanels = kMostPanels;
};

constinit const WeightTileSet kWideByteWeights = []() consteval {
    WeightTileSet set = weight_tile_set<WideBytes>(WeightArithmetic::kBytes, Extension::kVnni, "", 0.5);
    tiles_for(set.reading, Codes::kByte) = set.ready;
    set.round = Rounder<WholeLanes<MixedByteDot, 1>>::run;
    return set;
}();
#endif

#ifdef BMM_MIXED_BYTE_DOT
consteval WeightTileSet mixed_byte_set() {
    WeightTileSet set =
        byte_set<MixedByteDot, false>(ExtendedIntegerDot::kExtension, ExtendedIntegerDot::kSuffix, 0.5);
#if BMM_VECTOR_BYTES == 64
    set.for_long_blocks = &kWideByteWeights;
#endif
    return set;
}
#endif

#ifdef BMM_SMALL_BYTE_DOT
// Whole bytes would saturate this instruction, but 32 terms of 4-bit codes add up within 16 bits.
struct HalfLanes {
    using Sum = Vector<uint16_t>;
    static constexpr int kTermBytes = 1, kPanels = kIntegerPanels;
    static constexpr uint32_t kFlip = 0;
    static constexpr bool kSumsHalves = true;
    static BMM_INLINE Sum step(Words a, Words cells, Sum sums) {
        return sums + (Sum)SmallByteDot::step(a, cells, Words{});
    }
    static BMM_INLINE Words widened(Sum sums) { return SmallByteDot::widened((Words)sums); }
};

consteval WeightTileSet small_byte_set() {
    WeightTileSet set = nibble_set<HalfLanes>(Extension::kNone, "", 0.65);
    set.most_block_terms = kTermsInRun;
    return set;
}
#endif

}  // namespace

#ifdef BMM_DOTS_TAKE_BYTES
constinit const WeightTileSet kByteWeights = byte_set<IntegerDot, true>(Extension::kNone, "", 3);
constinit const WeightTileSet kExtendedByteWeights =
    byte_set<ExtendedIntegerDot, true>(ExtendedIntegerDot::kExtension, ExtendedIntegerDot::kSuffix, 0.5);
#else
constinit const WeightTileSet kShortWeights = short_set<IntegerDot>(Extension::kNone, "", 0.65);
#endif
#ifdef BMM_SMALL_BYTE_DOT
constinit const WeightTileSet kByteWeights = small_byte_set();
#endif
#ifdef BMM_MIXED_BYTE_DOT
constinit const WeightTileSet kExtendedShortWeights =
    short_set<ExtendedIntegerDot>(ExtendedIntegerDot::kExtension, ExtendedIntegerDot::kSuffix, 0.5);
constinit const WeightTileSet kExtendedByteWeights = mixed_byte_set();
#endif

}  // namespace bmm::cpu::BMM_ISA
