// Loads and stores that convert a vector's worth of elements, rounding as core/types/numbers.hpp does.
// Both need the thread to round to nearest, which CpuQueue sees to.
#pragma once

#include BMM_ISA_HEADER

namespace bmm::cpu::BMM_ISA {

// kLanes<T> elements of type Stored.
template <class T, class Stored>
BMM_INLINE Vector<T> load_as(const char* from) {
    const auto* bytes = reinterpret_cast<const int8_t*>(from);
    if constexpr (std::is_same_v<Stored, int8_t>) {
        return __builtin_convertvector((Ints)load_words(bytes), Vector<T>);
    } else if constexpr (std::is_same_v<Stored, uint8_t>) {
        return __builtin_convertvector((Ints)load_words(bytes) & 255, Vector<T>);
    } else if constexpr (std::is_same_v<Stored, BFloat16>) {
        return (Floats)(load_words(reinterpret_cast<const uint16_t*>(from)) << 16);
    } else if constexpr (std::is_same_v<Stored, Half>) {
        return from_halves(load<Shorts>(from));
    } else if constexpr (std::is_same_v<Stored, Float8E5M2>) {
        return from_halves(load_shorts(bytes) << 8);
    } else if constexpr (std::is_same_v<Stored, Float8E4M3>) {
        // Read as an f16 with the top exponent bit clear, a code is 256 times too small. That bit holds a
        // copy of the sign, which only NaN's code changes when 1 is added.
        const Shorts shifted = load_shorts(bytes) << 7;
        return from_halves(shifted ^ ((shifted + 0x80) & 0x4000)) * 256.0F;
    } else {
        return __builtin_convertvector(load<Vector<Stored, kLanes<T> * sizeof(Stored)>>(from), Vector<T>);
    }
}

template <class V>
BMM_INLINE MaskOf<V> is_nan(V value) {
    return value != value;  // NOLINT(misc-redundant-expression)
}

// Rounds a value of modest size to an integer, by adding a number whose last place is 1.
template <class V>
BMM_INLINE V to_whole(V value) {
    constexpr auto kAligner = static_cast<LaneOf<V>>(sizeof(LaneOf<V>) == 4 ? 0x1.8p23 : 0x1.8p52);
    return value + kAligner - kAligner;
}

// Clamps, turns NaN into 0, and rounds to an integer.
template <class V>
BMM_INLINE V saturated(V value, LaneOf<V> lowest, LaneOf<V> highest) {
    value = is_nan(value) ? V{} : value;
    value = value < lowest ? splat<V>(lowest) : value;
    value = value > highest ? splat<V>(highest) : value;
    return to_whole(value);
}

template <int kExponentBits, int kMantissaBits>
BMM_INLINE Bytes to_float8(Floats value, int largest_code) {
    const Ints code = encode_magnitude<kExponentBits, kMantissaBits>(value);
    const Ints with_sign = (code < largest_code ? code : largest_code) | ((Ints)value >> 31 & -128);
    return to_bytes(is_nan(value) ? 0x7f : with_sign);
}

template <class Stored, class V>
BMM_INLINE void store_as(char* to, V value) {
    using Narrowed = Vector<std::conditional_t<std::is_arithmetic_v<Stored>, Stored, int8_t>,
                            kLanesOf<V> * sizeof(Stored)>;
    if constexpr (std::is_same_v<Stored, int8_t>) {
        store(to, to_bytes(__builtin_convertvector(saturated(value, -128, 127), Ints)));
    } else if constexpr (std::is_same_v<Stored, uint8_t>) {
        store(to, to_bytes(__builtin_convertvector(saturated(value, 0, 255), Ints) - 128) ^ -128);
    } else if constexpr (std::is_same_v<Stored, int32_t>) {
        store(to, __builtin_convertvector(saturated(value, -0x1p31, 0x1p31 - 1), Narrowed));
    } else if constexpr (std::is_same_v<Stored, BFloat16>) {
        const auto bits = (Words)value;
        store(to, to_shorts(is_nan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16));
    } else if constexpr (std::is_same_v<Stored, Half>) {
        const Shorts nan = to_shorts((Words)is_nan(value) >> 16);
        store(to, (to_halves(value) & ~nan) | nan >> 1);
    } else if constexpr (std::is_same_v<Stored, Float8E4M3>) {
        store(to, to_float8<4, 3>(value, 0x7e));
    } else if constexpr (std::is_same_v<Stored, Float8E5M2>) {
        store(to, to_float8<5, 2>(value, 0x7b));
    } else {
        store(to, __builtin_convertvector(value, Narrowed));
    }
}

}  // namespace bmm::cpu::BMM_ISA
