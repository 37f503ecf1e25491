// Vector types, and plain C++ for every operation that an instruction set's header may overload. CMake
// defines BMM_ISA and BMM_VECTOR_BYTES; the namespace keeps the linker from mixing two sets' copies of a
// function.
#pragma once

#include <utility>

#include "core/types/numbers.hpp"

#define BMM_UNROLL _Pragma("GCC unroll 32")

namespace bmm::cpu::BMM_ISA {

constexpr int kVectorBytes = BMM_VECTOR_BYTES;

template <class T, int kBytes>
struct VectorOf {
    typedef T Type __attribute__((vector_size(kBytes)));
};
template <class T, int kBytes = kVectorBytes>
using Vector = typename VectorOf<T, kBytes>::Type;

template <class V>
using LaneOf = std::remove_cvref_t<decltype(std::declval<V>()[0])>;
template <class V>
constexpr int kLanesOf = sizeof(V) / sizeof(LaneOf<V>);
template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

using Floats = Vector<float>;
using Ints = Vector<int32_t>;
using Words = Vector<uint32_t>;  // also i32 sums, which wrap
using Octets = Vector<uint8_t>;
// As many lanes as Floats.
using Shorts = Vector<uint16_t, kVectorBytes / 2>;
using Bytes = Vector<int8_t, kVectorBytes / 4>;

template <class V>
BMM_INLINE V load(const void* from) {
    V value;
    memcpy(&value, from, sizeof value);
    return value;
}

template <class V>
BMM_INLINE void store(void* to, V value) {
    memcpy(to, &value, sizeof value);
}

template <class V>
BMM_INLINE V splat(LaneOf<V> value) {
    return value - V{};  // unlike adding 0, keeps the sign of -0
}

// Calls action.template operator()<i>() for each i below kCount, for instructions that need i as a constant.
template <int kCount, class Action>
BMM_INLINE void for_each_constant(const Action& action) {
    if constexpr (kCount > 0) {
        for_each_constant<kCount - 1>(action);
        action.template operator()<kCount - 1>();
    }
}

// Lane i of the result is lane Pick::lane(i, lanes) of `first` followed by `second`.
template <class Pick, class V, size_t... kLane>
BMM_INLINE auto shuffle_lanes(V first, V second, std::index_sequence<kLane...> /*lanes*/) {
    return __builtin_shufflevector(first, second, Pick::lane(kLane, kLanesOf<V>)...);
}
template <class Pick, int kCount = 0, class V>
BMM_INLINE auto shuffle(V first, V second) {
    return shuffle_lanes<Pick>(first, second,
                               std::make_index_sequence < kCount != 0 ? kCount : kLanesOf < V >> {});
}

template <int kFirst>
struct LanesFrom {
    static constexpr int lane(int i, int /*lanes*/) { return kFirst + i; }
};
template <int kFirst>
struct AlternateLanes {
    static constexpr int lane(int i, int /*lanes*/) { return 2 * i + kFirst; }
};
struct SwappedPairs {
    static constexpr int lane(int i, int /*lanes*/) { return i ^ 1; }
};
// Within each 16 bytes, which hold kQuad lanes, alternates runs of kRun lanes from the low or high halves.
template <int kQuad, int kRun, bool kHigh>
struct Interleaved {
    static constexpr int lane(int i, int lanes) {
        const int run = i % kQuad / kRun;
        return run % 2 * lanes + i / kQuad * kQuad + (kHigh ? kQuad / 2 : 0) + run / 2 * kRun + i % kRun;
    }
};

template <int kRun, bool kHigh, class V>
BMM_INLINE V interleave(V first, V second) {
    return shuffle<Interleaved<16 / sizeof(LaneOf<V>), kRun, kHigh>>(first, second);
}
template <class V>
BMM_INLINE auto join(V low, V high) {
    return shuffle<LanesFrom<0>, 2 * kLanesOf<V>>(low, high);
}
template <bool kHigh, class V>
BMM_INLINE auto half(V value) {
    return shuffle<LanesFrom<kHigh ? kLanesOf<V> / 2 : 0>, kLanesOf<V> / 2>(value, value);
}
template <class V>
BMM_INLINE V swap_pairs(V value) {
    return shuffle<SwappedPairs>(value, value);
}

// A vector of integers as wide as V's lanes, which is what comparisons give.
template <class V>
using MaskOf = decltype(V{} < V{});

template <class V>
BMM_INLINE MaskOf<V> lane_numbers() {
    MaskOf<V> numbers{};
    BMM_UNROLL for (int i = 0; i < kLanesOf<V>; ++i) numbers[i] = i;
    return numbers;
}

// The sign bits of the chosen parts of each complex number.
template <class V>
BMM_INLINE MaskOf<V> sign_bits(bool re, bool im) {
    using Lane = LaneOf<MaskOf<V>>;
    const MaskOf<V> chosen = (lane_numbers<V>() & 1) == 0 ? splat<MaskOf<V>>(re ? Lane{-1} : Lane{0})
                                                          : splat<MaskOf<V>>(im ? Lane{-1} : Lane{0});
    return chosen & (MaskOf<V>)(-V{});
}
template <class V>
BMM_INLINE V flip_signs(V value, MaskOf<V> signs) {
    return (V)((MaskOf<V>)value ^ signs);
}

// ---- What an instruction set overloads ----

// Never contracted by the compiler, so that the bits are the same at every level of optimisation.
template <class V>
BMM_INLINE V multiply_add(V a, V b, V sum) {
    return a * b + sum;
}

// The first `count` lanes, and zeros; no other memory is touched.
template <int kBytes = kVectorBytes, class T>
BMM_INLINE Vector<T, kBytes> load_first(const T* from, int count) {
    Vector<T, kBytes> value{};
    for (int i = 0; i < count; ++i) value[i] = load<T>(from + i);
    return value;
}
template <class T, class V>
BMM_INLINE void store_first(T* to, int count, V value) {
    for (int i = 0; i < count; ++i) store<T>(to + i, value[i]);
}

// Each lane is the word of `low`, or of `low` followed by `high`, that the low bits of its pick number.
template <class V>
BMM_INLINE V pick_words(V low, V high, V picks) {
    V picked;
    for (int i = 0; i < kLanesOf<V>; ++i)
        picked[i] = ((picks[i] & kLanesOf<V>) == 0 ? low : high)[picks[i] & (kLanesOf<V> - 1)];
    return picked;
}
template <class V>
BMM_INLINE V pick_words(V low, V picks) {
    return pick_words(low, low, picks);
}

// Each pick is below 16, and the table repeats every 16 bytes.
template <class V>
BMM_INLINE V look_up(V table, V picks) {
    V picked;
    for (int i = 0; i < kLanesOf<V>; ++i) picked[i] = table[picks[i]];
    return picked;
}

// Bytes are signed, and shorts are not.
template <class Narrow>
BMM_INLINE Words load_words(const Narrow* from) {
    using Wide = Vector<std::conditional_t<sizeof(Narrow) == 1, int16_t, uint16_t>, sizeof(Shorts)>;
    const Wide shorts =
        __builtin_convertvector(load<Vector<Narrow, kLanes<float> * sizeof(Narrow)>>(from), Wide);
    return (Words) __builtin_convertvector(shorts, Ints);
}
template <class Byte>
BMM_INLINE Shorts load_shorts(const Byte* from) {
    return __builtin_convertvector(load<Bytes>(from), Shorts);
}

// Each lane fits the narrower type.
template <class V>
BMM_INLINE Shorts to_shorts(V words) {
    return __builtin_convertvector(words, Shorts);
}
template <class V>
BMM_INLINE Bytes to_bytes(V ints) {
    return __builtin_convertvector(__builtin_convertvector(ints, Shorts), Bytes);
}

// The nearest code of a small float format, without its sign, as if its exponent had no upper limit.
template <int kExponentBits, int kMantissaBits>
BMM_INLINE Ints encode_magnitude(Floats value) {
    constexpr int kBias = (1 << (kExponentBits - 1)) - 1, kDropped = 23 - kMantissaBits;
    const Ints magnitude = (Ints)value & 0x7fffffff;
    const Ints aligner = splat<Ints>((128 - kBias + kDropped) << 23);
    const Ints subnormal = (Ints)((Floats)magnitude + (Floats)aligner) - aligner;
    const Ints half_to_even = ((magnitude >> kDropped) & 1) + ((1 << (kDropped - 1)) - 1);
    // In one expression, g++ reorders the sum and then its own sanitizer sees an overflow.
    const Ints rebiased = magnitude - ((127 - kBias) << 23);
    const Ints normal = (rebiased + half_to_even) >> kDropped;
    return magnitude < (128 - kBias) << 23 ? subnormal : normal;
}

template <class V>
BMM_INLINE Floats from_halves(V halves) {
    const Words codes = __builtin_convertvector(halves, Words);
    const Ints magnitude = (Ints)(codes & 0x7fff);
    const Ints normal = (magnitude << 13) + ((127 - 15) << 23);
    const Ints subnormal = (Ints)(__builtin_convertvector(magnitude, Floats) * 0x1p-24F);
    const Ints finite = magnitude < 0x400 ? subnormal : normal;
    return (Floats)((Words)(finite | ((magnitude >= 0x7c00) & 0x7f800000)) | (codes >> 15 << 31));
}
// The caller deals with NaN.
template <class V>
BMM_INLINE Shorts to_halves(V value) {
    const Ints code = encode_magnitude<5, 10>(value);
    return to_shorts((Words)(code < 0x7c00 ? code : 0x7c00) | ((Words)value >> 31 << 15));
}

// Adds to each lane the dot product of the Narrow numbers in that lane of `a` and `b`.
template <class Narrow, class V>
BMM_INLINE V dot_lanes(V a, V b, V sum) {
    using Signed = Vector<int32_t, sizeof(V)>;
    constexpr int kBits = 8 * sizeof(Narrow);
    BMM_UNROLL for (int shift = 0; shift < 32; shift += kBits) {
        sum += (V)(((Signed)(a << shift) >> (32 - kBits)) * ((Signed)(b << shift) >> (32 - kBits)));
    }
    return sum;
}

}  // namespace bmm::cpu::BMM_ISA
