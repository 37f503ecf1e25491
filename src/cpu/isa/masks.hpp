// Masked access to bytes and pairs of bytes, for sets with kHasMasks. Lanes that are masked off are not
// touched.
#pragma once

#include BMM_ISA_HEADER

namespace bmm::cpu::BMM_ISA {

using UnitPicks = Vector<uint16_t, 64>;

#ifdef __AVX512BW__

template <int kBytes>
BMM_INLINE Vector<char, kBytes> load_bytes(const char* from, uint64_t mask) {
    using V = Vector<char, kBytes>;
    if constexpr (kBytes == 16) return (V)_mm_maskz_loadu_epi8(static_cast<__mmask16>(mask), from);
    if constexpr (kBytes == 32) return (V)_mm256_maskz_loadu_epi8(static_cast<__mmask32>(mask), from);
    if constexpr (kBytes == 64) return (V)_mm512_maskz_loadu_epi8(mask, from);
}

template <class V>
BMM_INLINE void store_bytes(char* to, uint64_t mask, V value) {
    if constexpr (sizeof(V) == 16) _mm_mask_storeu_epi8(to, static_cast<__mmask16>(mask), (__m128i)value);
    if constexpr (sizeof(V) == 32) _mm256_mask_storeu_epi8(to, static_cast<__mmask32>(mask), (__m256i)value);
    if constexpr (sizeof(V) == 64) _mm512_mask_storeu_epi8(to, mask, (__m512i)value);
}

// Unit i of `to`, if it is in `writes`, gets unit picks[i] of `from`, which is in `reads`.
template <int kUnitBytes>
BMM_INLINE void move_units(const char* from, uint32_t reads, char* to, uint32_t writes, UnitPicks picks) {
    const auto permuted = [=](__m512i units) { return _mm512_permutexvar_epi16((__m512i)picks, units); };
    if constexpr (kUnitBytes == 2) {
        _mm512_mask_storeu_epi16(to, writes, permuted(_mm512_maskz_loadu_epi16(reads, from)));
    } else {
        const __m512i units = permuted(_mm512_cvtepu8_epi16(_mm256_maskz_loadu_epi8(reads, from)));
        _mm256_mask_storeu_epi8(to, writes, _mm512_maskz_cvtepi16_epi8(~0U, units));
    }
}

#else  // the stand-ins of the emulated set

template <int kBytes>
Vector<char, kBytes> load_bytes(const char* from, uint64_t mask) {
    Vector<char, kBytes> value{};
    for (int i = 0; i < kBytes; ++i) value[i] = (mask >> i & 1) != 0 ? from[i] : char{0};
    return value;
}

template <class V>
void store_bytes(char* to, uint64_t mask, V value) {
    for (int i = 0; i < kLanesOf<V>; ++i) {
        if ((mask >> i & 1) != 0) to[i] = value[i];
    }
}

template <int kUnitBytes>
void move_units(const char* from, uint32_t reads, char* to, uint32_t writes, const UnitPicks& picks) {
    char units[kLanesOf<UnitPicks>][kUnitBytes] = {};
    for (int64_t i = 0; i < kLanesOf<UnitPicks>; ++i) {
        if ((reads >> i & 1) != 0) memcpy(units[i], from + i * kUnitBytes, kUnitBytes);
    }
    for (int64_t i = 0; i < kLanesOf<UnitPicks>; ++i) {
        if ((writes >> i & 1) != 0) memcpy(to + i * kUnitBytes, units[picks[i]], kUnitBytes);
    }
}

#endif

}  // namespace bmm::cpu::BMM_ISA
