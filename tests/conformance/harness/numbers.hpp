// The element types, converted from their definitions and not by any code of the library's.
#pragma once

#include <bmm/bmm.h>

#include <array>
#include <complex>
#include <cstdint>
#include <limits>

namespace conformance {

using Number = std::complex<double>;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

inline constexpr std::array<bmm_dtype, 7> kMixingTypes = {BMM_F32, BMM_F16,    BMM_BF16,  BMM_I8,
                                                          BMM_U8,  BMM_F8E4M3, BMM_F8E5M2};
inline constexpr std::array<bmm_dtype, 7> kScaleTypes = {BMM_F32,    BMM_F64,    BMM_F16,   BMM_BF16,
                                                         BMM_F8E4M3, BMM_F8E5M2, BMM_F8E8M0};
inline constexpr std::array<bmm_dtype, 4> kBlasTypes = {BMM_F32, BMM_F64, BMM_C64, BMM_C128};
// Without e8m0, which is only for scales.
inline constexpr std::array<bmm_dtype, 12> kAllTypes = {BMM_F32,    BMM_F64,    BMM_F16, BMM_BF16,
                                                        BMM_I8,     BMM_I32,    BMM_C64, BMM_C128,
                                                        BMM_F8E4M3, BMM_F8E5M2, BMM_I64, BMM_U8};

struct Format {
    const char* name;
    int64_t bytes;      // of a whole element
    int parts;          // 2 if complex
    int exponent_bits;  // 0 for an integer
    int mantissa_bits;  // stored ones
    double largest;
};

const Format& format_of(bmm_dtype type);

inline int64_t size_of(bmm_dtype type) {
    return format_of(type).bytes;
}
inline bool is_complex(bmm_dtype type) {
    return format_of(type).parts == 2;
}
inline bool is_integer(bmm_dtype type) {
    return format_of(type).exponent_bits == 0;
}
inline bool is_fp8(bmm_dtype type) {
    return type == BMM_F8E4M3 || type == BMM_F8E5M2;
}
inline bool is_byte(bmm_dtype type) {
    return type == BMM_I8 || type == BMM_U8;
}
inline bool mixes(bmm_dtype type) {
    return type == BMM_F32 || size_of(type) == 2 || is_byte(type) || is_fp8(type);
}

// The gap between 1 and the next value.
double epsilon_of(bmm_dtype type);

// Rounds to nearest even. Integers and fp8 saturate, and NaN becomes integer 0. For e8m0, ties go up
// and negative values become NaN.
double round_to(bmm_dtype type, double value);

void encode(bmm_dtype type, Number value, void* element);
Number decode(bmm_dtype type, const void* element);

// Equality under which NaN equals NaN.
inline bool same(double left, double right) {
    return left == right || (std::isnan(left) && std::isnan(right));
}

// The finaliser of SplitMix64.
inline uint64_t scramble(uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return bits ^ (bits >> 31);
}

// Unlike <random>'s distributions, gives the same values with every standard library.
class Random {
public:
    explicit Random(uint64_t seed) : state_(scramble(seed)) {}

    uint64_t bits() { return scramble(state_ += 0x9E3779B97F4A7C15); }
    int64_t between(int64_t low, int64_t high) {
        return low + static_cast<int64_t>(bits() % static_cast<uint64_t>(high - low + 1));
    }
    bool one_in(int64_t count) { return between(1, count) == 1; }
    double uniform(double low, double high) {
        return low + (high - low) * static_cast<double>(bits() >> 11) * 0x1p-53;
    }
    template <class Choices>
    typename Choices::value_type among(const Choices& choices) {
        return *(choices.begin() + between(0, static_cast<int64_t>(choices.size()) - 1));
    }
    template <class Value>
    Value among(std::initializer_list<Value> choices) {
        return among<std::initializer_list<Value>>(choices);
    }

private:
    uint64_t state_;
};

}  // namespace conformance
