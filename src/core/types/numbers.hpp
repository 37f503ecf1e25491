// The C++ type of each dtype, and conversions between them: to nearest even, saturating for integers and fp8.
#pragma once

#include <cmath>
#include <type_traits>

#include "core/types/dtype.hpp"

namespace bmm {

struct Half {
    uint16_t bits;
};
struct BFloat16 {
    uint16_t bits;
};
struct Float8E4M3 {
    uint8_t bits;
};
struct Float8E5M2 {
    uint8_t bits;
};
struct Float8E8M0 {
    uint8_t bits;
};
template <class Real>
struct Complex {
    Real re, im;
};

template <class T>
constexpr bmm_dtype kTypeOf = std::is_same_v<T, float>             ? BMM_F32
                              : std::is_same_v<T, double>          ? BMM_F64
                              : std::is_same_v<T, Half>            ? BMM_F16
                              : std::is_same_v<T, BFloat16>        ? BMM_BF16
                              : std::is_same_v<T, int8_t>          ? BMM_I8
                              : std::is_same_v<T, int32_t>         ? BMM_I32
                              : std::is_same_v<T, Complex<float>>  ? BMM_C64
                              : std::is_same_v<T, Complex<double>> ? BMM_C128
                              : std::is_same_v<T, Float8E4M3>      ? BMM_F8E4M3
                              : std::is_same_v<T, Float8E5M2>      ? BMM_F8E5M2
                              : std::is_same_v<T, uint8_t>         ? BMM_U8
                              : std::is_same_v<T, Float8E8M0>      ? BMM_F8E8M0
                              : std::is_same_v<T, int64_t>         ? BMM_I64
                                                                   : kNoType;

template <class T>
constexpr bool kIsComplex = is_complex(kTypeOf<T>);

static_assert(kF32Types == set_of(BMM_F32, BMM_F16, BMM_BF16, BMM_I8, BMM_U8, BMM_F8E4M3, BMM_F8E5M2),
              "with_narrow_type() needs a case for each type that widens to f32");

// Calls `action` with a value of the C++ type of `type`, which widens to f32 or is i32.
template <class Action>
BMM_INLINE auto with_narrow_type(bmm_dtype type, Action action) {
    switch (type) {
        case BMM_F16: return action(Half{});
        case BMM_BF16: return action(BFloat16{});
        case BMM_I8: return action(int8_t{});
        case BMM_U8: return action(uint8_t{});
        case BMM_I32: return action(int32_t{});
        case BMM_F8E4M3: return action(Float8E4M3{});
        case BMM_F8E5M2: return action(Float8E5M2{});
        default: return action(float{});
    }
}

namespace minifloat {

// The value of a finite, unsigned code.
template <int kExponentBits, int kMantissaBits>
BMM_INLINE float decode(uint32_t code) {
    constexpr uint32_t kBias = (1U << (kExponentBits - 1)) - 1;
    if (code >> kMantissaBits != 0)
        return bits_as<float>((code << (23 - kMantissaBits)) + ((127 - kBias) << 23));
    return static_cast<float>(code) * bits_as<float>((128 - kBias - kMantissaBits) << 23);
}

// The nearest unsigned code to the f32 with these bits, as if the exponent had no upper limit.
template <int kExponentBits, int kMantissaBits>
BMM_INLINE uint32_t encode(uint32_t magnitude) {
    constexpr uint32_t kBias = (1U << (kExponentBits - 1)) - 1;
    constexpr int kDropped = 23 - kMantissaBits;
    if (magnitude < (128 - kBias) << 23) {
        // Adding a number whose last place is the subnormal step makes the adder do the rounding.
        constexpr uint32_t kAligner = (128 - kBias + kDropped) << 23;
        return bits_as<uint32_t>(bits_as<float>(magnitude) + bits_as<float>(kAligner)) - kAligner;
    }
    const uint32_t half_to_even = (1U << (kDropped - 1)) - 1 + ((magnitude >> kDropped) & 1);
    return (magnitude - ((127 - kBias) << 23) + half_to_even) >> kDropped;
}

template <int kExponentBits, int kMantissaBits>
BMM_INLINE uint32_t round(float value, uint32_t largest_code, uint32_t nan_code) {
    const auto bits = bits_as<uint32_t>(value);
    const uint32_t magnitude = bits & 0x7fffffff;
    if (magnitude > 0x7f800000) return nan_code;
    const uint32_t code = encode<kExponentBits, kMantissaBits>(magnitude);
    return (bits >> 31 << (kExponentBits + kMantissaBits)) | (code < largest_code ? code : largest_code);
}

BMM_INLINE float with_sign(float magnitude, uint32_t negative) {
    return bits_as<float>(bits_as<uint32_t>(magnitude) | (negative << 31));
}

}  // namespace minifloat

BMM_INLINE float to_float(float value) {
    return value;
}
BMM_INLINE float to_float(int8_t value) {
    return static_cast<float>(value);
}
BMM_INLINE float to_float(uint8_t value) {
    return static_cast<float>(value);
}
// The least value is a subnormal f32.
BMM_INLINE float to_float(Float8E8M0 value) {
    return bits_as<float>(uint32_t{value.bits} << 23 | (value.bits == 0 || value.bits == 255 ? 1U << 22 : 0));
}
BMM_INLINE float to_float(int32_t value) {
    return static_cast<float>(value);
}
BMM_INLINE float to_float(BFloat16 value) {
    return bits_as<float>(uint32_t{value.bits} << 16);
}
BMM_INLINE float to_float(Half value) {
#ifdef __CUDA_ARCH__
    float result;
    asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(value.bits));
    return result;
#else
    const uint32_t code = value.bits & 0x7fffU;
    const float magnitude =
        code >= 0x7c00 ? bits_as<float>(0x7f800000 | (code << 13)) : minifloat::decode<5, 10>(code);
    return minifloat::with_sign(magnitude, value.bits >> 15);
#endif
}
BMM_INLINE float to_float(Float8E5M2 value) {
    return to_float(Half{static_cast<uint16_t>(value.bits << 8)});
}
BMM_INLINE float to_float(Float8E4M3 value) {
#if __CUDA_ARCH__ >= 890
    uint32_t pair;
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(uint16_t{value.bits}));
    return to_float(Half{static_cast<uint16_t>(pair)});
#else
    const uint32_t code = value.bits & 0x7fU;
    const float magnitude = code == 0x7f ? bits_as<float>(0x7fc00000) : minifloat::decode<4, 3>(code);
    return minifloat::with_sign(magnitude, value.bits >> 7);
#endif
}

template <class Integer, class Real>
BMM_INLINE Integer saturate(Real value) {
    constexpr int kSignBits = std::is_signed_v<Integer> ? 1 : 0;
    constexpr auto kLargest = static_cast<Integer>((uint64_t{1} << (8 * sizeof(Integer) - kSignBits)) - 1);
    constexpr auto kBound = static_cast<Real>(uint64_t{kLargest} + 1);
    const Real rounded = std::rint(value);
    if (rounded >= kBound) return kLargest;
    if (rounded >= -kBound * kSignBits) return static_cast<Integer>(rounded);
    return static_cast<Integer>(rounded < 0 ? (-kLargest - 1) * kSignBits : 0);
}

template <class T>
BMM_INLINE T from_float(float value) {
    [[maybe_unused]] uint16_t code;
    if constexpr (std::is_same_v<T, Half>) {
#ifdef __CUDA_ARCH__
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(code) : "f"(value));
#else
        code = static_cast<uint16_t>(minifloat::round<5, 10>(value, 0x7c00, 0x7fff));
#endif
        return {code};
    } else if constexpr (std::is_same_v<T, BFloat16>) {
#if __CUDA_ARCH__ >= 800
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(code) : "f"(value));
#else
        const auto bits = bits_as<uint32_t>(value);
        const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
        code = static_cast<uint16_t>(is_nan ? 0x7fff : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
#endif
        return {code};
    } else if constexpr (std::is_same_v<T, Float8E4M3>) {
#if __CUDA_ARCH__ >= 890
        asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(code) : "f"(value));
#else
        code = static_cast<uint16_t>(minifloat::round<4, 3>(value, 0x7e, 0x7f));
#endif
        return {static_cast<uint8_t>(code)};
    } else if constexpr (std::is_same_v<T, Float8E5M2>) {
#if __CUDA_ARCH__ >= 890
        asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %1;" : "=h"(code) : "f"(value));
#else
        code = static_cast<uint16_t>(minifloat::round<5, 2>(value, 0x7b, 0x7f));
#endif
        return {static_cast<uint8_t>(code)};
    } else if constexpr (std::is_same_v<T, Float8E8M0>) {
        // The nearest power of two, and of two such the larger. It has no zero, and no sign.
        const auto bits = bits_as<uint32_t>(value);
        if (!(value >= 0)) return {255};
        const uint32_t exponent = value < 0x1.8p-127F ? 0 : (bits + (1U << 22)) >> 23;
        return {static_cast<uint8_t>(exponent < 254 ? exponent : 254)};
    } else if constexpr (std::is_integral_v<T>) {
        return saturate<T>(value);
    } else {
        return value;
    }
}

// Rounds to odd, so that a second rounding to a narrower type gives what a single one would.
BMM_INLINE float to_odd_float(double value) {
    const auto nearest = static_cast<float>(value);
    const double error = std::fabs(static_cast<double>(nearest)) - std::fabs(value);
    auto bits = bits_as<uint32_t>(nearest);
    if (error > 0) bits = (bits - 1) | 1;
    if (error < 0) bits |= 1;
    return bits_as<float>(bits);
}

// Converts between any two element types, with one rounding. Complex does not convert to real.
template <class To, class From>
BMM_INLINE To convert(From value) {
    if constexpr (std::is_same_v<To, From>) {
        return value;
    } else if constexpr (kIsComplex<To> && kIsComplex<From>) {
        return {convert<decltype(To::re)>(value.re), convert<decltype(To::re)>(value.im)};
    } else if constexpr (kIsComplex<To>) {
        return {convert<decltype(To::re)>(value), 0};
    } else if constexpr (std::is_floating_point_v<To> && std::is_arithmetic_v<From>) {
        return static_cast<To>(value);
    } else if constexpr (std::is_same_v<From, int32_t> || std::is_same_v<From, int64_t>) {
        return convert<To>(static_cast<double>(value));
    } else if constexpr (!std::is_same_v<From, double>) {
        return from_float<To>(to_float(value));
    } else if constexpr (std::is_integral_v<To>) {
        return saturate<To>(value);
    } else {
        return from_float<To>(to_odd_float(value));
    }
}

// Element `index` of an array of `type`, as the Value in which a product computes. A float comes from a
// narrow type, a double from any real type but i64, and a complex Value from its own type.
template <class Value>
BMM_INLINE Value load_as(const void* data, bmm_dtype type, int64_t index) {
    if constexpr (kIsComplex<Value>) {
        return static_cast<const Value*>(data)[index];
    } else {
        if constexpr (std::is_same_v<Value, double>) {
            if (type == BMM_F64) return static_cast<const double*>(data)[index];
        }
        return with_narrow_type(type, [=](auto stored) {
            return convert<Value>(static_cast<const decltype(stored)*>(data)[index]);
        });
    }
}

// An element of any real type, such as a scale.
BMM_INLINE double load_real(const void* data, bmm_dtype type, int64_t index) {
    if (type == BMM_I64) return static_cast<double>(static_cast<const int64_t*>(data)[index]);
    if (type != BMM_F8E8M0) return load_as<double>(data, type, index);
    const Float8E8M0 value = static_cast<const Float8E8M0*>(data)[index];
    return value.bits == 0 ? 0x1p-127 : to_float(value);
}

}  // namespace bmm
