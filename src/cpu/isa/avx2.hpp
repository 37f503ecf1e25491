// AVX2 with FMA and F16C. AVX-VNNI's dots are assembly, so that the compiler cannot use that extension
// anywhere else.
#pragma once

#include <immintrin.h>

#include "cpu/isa/instruction_set.hpp"
#include "cpu/isa/vector.hpp"

namespace bmm::cpu::BMM_ISA {

constexpr int kRegisters = 16;
// AVX2's masked stores take a dozen cycles on AMD cores, so tiles overlap their edges instead.
constexpr bool kFuses = true, kHasMasks = false;

BMM_INLINE Floats multiply_add(Floats a, Floats b, Floats sum) {
    return _mm256_fmadd_ps(a, b, sum);
}
BMM_INLINE Vector<double> multiply_add(Vector<double> a, Vector<double> b, Vector<double> sum) {
    return _mm256_fmadd_pd(a, b, sum);
}
BMM_INLINE Vector<float, 16> multiply_add(Vector<float, 16> a, Vector<float, 16> b, Vector<float, 16> sum) {
    return _mm_fmadd_ps(a, b, sum);
}
BMM_INLINE Vector<double, 16> multiply_add(Vector<double, 16> a, Vector<double, 16> b,
                                           Vector<double, 16> sum) {
    return _mm_fmadd_pd(a, b, sum);
}

BMM_INLINE Floats load_first(const float* from, int count) {
    return _mm256_maskload_ps(from, (__m256i)(lane_numbers<Floats>() < count));
}
BMM_INLINE Vector<double> load_first(const double* from, int count) {
    return _mm256_maskload_pd(from, (__m256i)(lane_numbers<Vector<double>>() < count));
}

BMM_INLINE Words load_words(const int8_t* from) {
    return (Words)_mm256_cvtepi8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from)));
}
BMM_INLINE Words load_words(const uint16_t* from) {
    return (Words)_mm256_cvtepu16_epi32(load<__m128i>(from));
}
BMM_INLINE Shorts load_shorts(const int8_t* from) {
    return (Shorts)_mm_cvtepi8_epi16(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from)));
}

BMM_INLINE Shorts to_shorts(Words words) {
    return (Shorts)_mm_packus_epi32((__m128i)half<false>(words), (__m128i)half<true>(words));
}
BMM_INLINE Bytes to_bytes(Ints ints) {
    const __m128i shorts = _mm_packs_epi32((__m128i)half<false>(ints), (__m128i)half<true>(ints));
    return bits_as<Bytes>(_mm_packs_epi16(shorts, shorts)[0]);
}

BMM_INLINE Floats from_halves(Shorts halves) {
    return _mm256_cvtph_ps((__m128i)halves);
}
BMM_INLINE Shorts to_halves(Floats value) {
    return (Shorts)_mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT);
}

BMM_INLINE Octets look_up(Octets table, Octets picks) {
    return (Octets)_mm256_shuffle_epi8((__m256i)table, (__m256i)picks);
}

// Signed bytes times small unsigned ones, into two 16-bit sums in each lane.
#define BMM_SMALL_BYTE_DOT
struct SmallByteDot {
    static BMM_INLINE Words step(Words a, Words codes, Words sums) {
        return (Words)_mm256_add_epi16((__m256i)sums, _mm256_maddubs_epi16((__m256i)codes, (__m256i)a));
    }
    static BMM_INLINE Words widened(Words sums) {
        return (Words)_mm256_madd_epi16((__m256i)sums, _mm256_set1_epi16(1));
    }
};

// Pairs of 16-bit numbers, as the 8-bit multiply-add saturates.
struct IntegerDot {
    using Narrow = int16_t;
    static BMM_INLINE Words step(Words a, Words b, Words sum) {
        return sum + (Words)_mm256_madd_epi16((__m256i)a, (__m256i)b);
    }
    static BMM_INLINE Vector<uint32_t, 16> step(Vector<uint32_t, 16> a, Vector<uint32_t, 16> b,
                                                Vector<uint32_t, 16> sum) {
        return sum + (Vector<uint32_t, 16>)_mm_madd_epi16((__m128i)a, (__m128i)b);
    }
};

// Signed bytes times any unsigned ones, with AVX-VNNI. Without {vex}, the assembler would choose AVX-512's
// encoding.
#define BMM_MIXED_BYTE_DOT
struct MixedByteDot {
    static BMM_INLINE Words step(Words a, Words codes, Words sum) {
        asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(codes), "x"(a));
        return sum;
    }
};

#define BMM_EXTENDED_INTEGER_DOT
struct ExtendedIntegerDot {
    using Narrow = int16_t;
    static constexpr Extension kExtension = Extension::kAvxVnni;
    static constexpr const char* kSuffix = "vnni";
    template <class V>
    static BMM_INLINE V step(V a, V b, V sum) {
        asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
        return sum;
    }
};

}  // namespace bmm::cpu::BMM_ISA
