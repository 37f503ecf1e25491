// Narrow floating-point formats: exact widening, and narrowing in every rounding mode.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace sim {

enum class Rounding : uint8_t { kNearestEven, kTowardZero, kDown, kUp, kNearestAway };

struct FloatFormat {
    uint8_t exponent_bits, fraction_bits;
    bool has_infinity;
};

constexpr FloatFormat kHalf{5, 10, true};
constexpr FloatFormat kBfloat{8, 7, true};
constexpr FloatFormat kTensorFloat{8, 10, true};
constexpr FloatFormat kSingle{8, 23, true};
constexpr FloatFormat kE4m3{4, 3, false};
constexpr FloatFormat kE5m2{5, 2, true};

// The widenings have no branches, so that loops over them vectorise.
inline float from_half(uint16_t bits) {
    const uint32_t magnitude = (bits & 0x7FFFU) << 13;
    const uint32_t scaled = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) * 0x1p112F);
    const uint32_t special = magnitude >= (0x7C00U << 13) ? 0x7F800000U : 0;
    return std::bit_cast<float>(scaled | special | (bits & 0x8000U) << 16);
}

inline float from_bfloat(uint16_t bits) {
    return std::bit_cast<float>(uint32_t{bits} << 16);
}

inline float from_e5m2(uint8_t bits) {
    return from_half(bits << 8);
}

inline float from_e4m3(uint8_t bits) {
    const uint32_t magnitude = (bits & 0x7FU) << 20;
    const uint32_t scaled = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) * 0x1p120F);
    const uint32_t nan = magnitude == (0x7FU << 20) ? 0x7FC00000U : 0;
    return std::bit_cast<float>(scaled | nan | (bits & 0x80U) << 24);
}

// With `saturate`, infinities and overflows become the largest finite value.
inline uint32_t narrow(double value, FloatFormat to, Rounding rounding = Rounding::kNearestEven,
                       bool saturate = false) {
    const uint32_t nan = (1U << (to.exponent_bits + to.fraction_bits)) - 1;
    if (value != value) return nan;
    const auto bits = std::bit_cast<uint64_t>(value);
    const bool negative = (bits >> 63) != 0;
    const int field = static_cast<int>(bits >> 52 & 0x7FF);
    const uint64_t significand = (bits & ((1ULL << 52) - 1)) | (field != 0 ? 1ULL << 52 : 0);

    const int above_subnormal = field - 1023 - (2 - (1 << (to.exponent_bits - 1)));
    const int shift = std::min(62, 52 - to.fraction_bits + std::max(0, -above_subnormal));
    const uint64_t half = 1ULL << (shift - 1);
    const bool outward = rounding == (negative ? Rounding::kDown : Rounding::kUp);
    uint64_t bias = outward ? 2 * half - 1 : 0;
    if (rounding == Rounding::kNearestEven) bias = half - 1 + (significand >> shift & 1);
    if (rounding == Rounding::kNearestAway) bias = half;
    uint64_t magnitude = (static_cast<uint64_t>(std::max(0, above_subnormal)) << to.fraction_bits) +
                         ((significand + bias) >> shift);

    const uint32_t overflow = to.has_infinity ? nan >> to.fraction_bits << to.fraction_bits : nan;
    if (magnitude >= overflow) {
        const bool truncated = bias == 0 && field != 0x7FF;
        magnitude = saturate || truncated ? overflow - 1 : overflow;
    }
    return static_cast<uint32_t>(magnitude) | (negative ? nan + 1 : 0);
}

}  // namespace sim
