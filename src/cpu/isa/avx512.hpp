// AVX-512 F, BW, DQ and VL. The VNNI and bf16 dots are assembly, so that the compiler cannot use those
// extensions anywhere else.
#pragma once

#include <immintrin.h>

#include "cpu/isa/amx.hpp"
#include "cpu/isa/instruction_set.hpp"
#include "cpu/isa/vector.hpp"

namespace bmm::cpu::BMM_ISA {

constexpr int kRegisters = 32;
constexpr bool kFuses = true, kHasMasks = true;

BMM_INLINE Floats multiply_add(Floats a, Floats b, Floats sum) {
    return _mm512_fmadd_ps(a, b, sum);
}
BMM_INLINE Vector<double> multiply_add(Vector<double> a, Vector<double> b, Vector<double> sum) {
    return _mm512_fmadd_pd(a, b, sum);
}
BMM_INLINE Vector<float, 32> multiply_add(Vector<float, 32> a, Vector<float, 32> b, Vector<float, 32> sum) {
    return _mm256_fmadd_ps(a, b, sum);
}
BMM_INLINE Vector<double, 32> multiply_add(Vector<double, 32> a, Vector<double, 32> b,
                                           Vector<double, 32> sum) {
    return _mm256_fmadd_pd(a, b, sum);
}
BMM_INLINE Vector<float, 16> multiply_add(Vector<float, 16> a, Vector<float, 16> b, Vector<float, 16> sum) {
    return _mm_fmadd_ps(a, b, sum);
}
BMM_INLINE Vector<double, 16> multiply_add(Vector<double, 16> a, Vector<double, 16> b,
                                           Vector<double, 16> sum) {
    return _mm_fmadd_pd(a, b, sum);
}

BMM_INLINE __mmask16 first_lanes(int count) {
    return static_cast<__mmask16>((1U << count) - 1);
}
template <int kBytes = kVectorBytes, class T>
    requires(sizeof(T) >= 4)
BMM_INLINE Vector<T, kBytes> load_first(const T* from, int count) {
    using V = Vector<T, kBytes>;
    const __mmask16 mask = first_lanes(count * (sizeof(T) / 4));
    if constexpr (kBytes == 16) return (V)_mm_maskz_loadu_epi32(mask, from);
    if constexpr (kBytes == 32) return (V)_mm256_maskz_loadu_epi32(mask, from);
    if constexpr (kBytes == 64) return (V)_mm512_maskz_loadu_epi32(mask, from);
}
template <class T, class V>
    requires(sizeof(T) >= 4)
BMM_INLINE void store_first(T* to, int count, V value) {
    const __mmask16 mask = first_lanes(count * (sizeof(T) / 4));
    if constexpr (sizeof(V) == 16) _mm_mask_storeu_epi32(to, mask, (__m128i)value);
    if constexpr (sizeof(V) == 32) _mm256_mask_storeu_epi32(to, mask, (__m256i)value);
    if constexpr (sizeof(V) == 64) _mm512_mask_storeu_epi32(to, mask, (__m512i)value);
}

// The forms with a full mask are the same instructions; the plain ones trip g++ 12's -Wmaybe-uninitialized.
constexpr __mmask16 kAllLanes = 0xffff;

BMM_INLINE Ints pick_words(Ints low, Ints picks) {
    return (Ints)_mm512_maskz_permutexvar_epi32(kAllLanes, (__m512i)picks, (__m512i)low);
}
BMM_INLINE Ints pick_words(Ints low, Ints high, Ints picks) {
    return (Ints)_mm512_permutex2var_epi32((__m512i)low, (__m512i)picks, (__m512i)high);
}

BMM_INLINE Words load_words(const int8_t* from) {
    return (Words)_mm512_maskz_cvtepi8_epi32(kAllLanes, load<__m128i>(from));
}
BMM_INLINE Words load_words(const uint16_t* from) {
    return (Words)_mm512_maskz_cvtepu16_epi32(kAllLanes, load<__m256i>(from));
}
BMM_INLINE Shorts load_shorts(const int8_t* from) {
    return (Shorts)_mm256_cvtepi8_epi16(load<__m128i>(from));
}
BMM_INLINE Floats from_halves(Shorts halves) {
    return _mm512_maskz_cvtph_ps(kAllLanes, (__m256i)halves);
}
BMM_INLINE Shorts to_halves(Floats value) {
    return (Shorts)_mm512_maskz_cvtps_ph(kAllLanes, value, _MM_FROUND_TO_NEAREST_INT);
}

BMM_INLINE Bytes to_bytes(Ints ints) {
    return (Bytes)_mm512_maskz_cvtepi32_epi8(kAllLanes, (__m512i)ints);
}

BMM_INLINE Octets look_up(Octets table, Octets picks) {
    return (Octets)_mm512_shuffle_epi8((__m512i)table, (__m512i)picks);
}

// Signed bytes times small unsigned ones, into two 16-bit sums in each lane.
#define BMM_SMALL_BYTE_DOT
struct SmallByteDot {
    static BMM_INLINE Words step(Words a, Words codes, Words sums) {
        return (Words)_mm512_add_epi16((__m512i)sums, _mm512_maddubs_epi16((__m512i)codes, (__m512i)a));
    }
    static BMM_INLINE Words widened(Words sums) {
        return (Words)_mm512_madd_epi16((__m512i)sums, _mm512_set1_epi16(1));
    }
};

// Signed bytes times any unsigned ones, with VNNI.
#define BMM_MIXED_BYTE_DOT
struct MixedByteDot {
    static BMM_INLINE Words step(Words a, Words codes, Words sum) {
        asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(codes), "v"(a));
        return sum;
    }
};

struct IntegerDot {
    using Narrow = int16_t;
    static BMM_INLINE Words step(Words a, Words b, Words sum) {
        return sum + (Words)_mm512_madd_epi16((__m512i)a, (__m512i)b);
    }
};

#define BMM_EXTENDED_INTEGER_DOT
struct ExtendedIntegerDot {
    using Narrow = int16_t;
    static constexpr Extension kExtension = Extension::kVnni;
    static constexpr const char* kSuffix = "vnni";
    static BMM_INLINE Words step(Words a, Words b, Words sum) {
        asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
        return sum;
    }
};

#define BMM_BFLOAT_DOT
struct BFloatDot {
    using Narrow = uint16_t;
    static BMM_INLINE Floats step(Floats a, Floats b, Floats sum) {
        asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
        return sum;
    }
};

}  // namespace bmm::cpu::BMM_ISA
