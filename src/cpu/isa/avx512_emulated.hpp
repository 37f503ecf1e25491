// For tests on a processor with only AVX2: AVX-512's tile shapes on generic vectors, with scalar stand-ins
// for its masks and dots.
#pragma once

#include <xmmintrin.h>

#include "cpu/isa/amx.hpp"
#include "cpu/isa/instruction_set.hpp"
#include "cpu/isa/vector.hpp"

namespace bmm::cpu::BMM_ISA {

constexpr int kRegisters = 32;
constexpr bool kFuses = true, kHasMasks = true;

template <class V>
    requires std::is_floating_point_v<LaneOf<V>>
[[gnu::noinline]] V multiply_add(V a, V b, V sum) {
    for (int i = 0; i < kLanesOf<V>; ++i) sum[i] = std::fma(a[i], b[i], sum[i]);
    return sum;
}

struct IntegerDot {
    using Narrow = int16_t;
    [[gnu::noinline]] static Words step(Words a, Words b, Words sum) { return dot_lanes<Narrow>(a, b, sum); }
};

#define BMM_EXTENDED_INTEGER_DOT
struct ExtendedIntegerDot : IntegerDot {
    static constexpr Extension kExtension = Extension::kVnni;
    static constexpr const char* kSuffix = "vnni";
};

#define BMM_MIXED_BYTE_DOT
struct MixedByteDot {
    [[gnu::noinline]] static Words step(Words a, Words codes, Words sum) {
        for (int shift = 0; shift < 32; shift += 8)
            sum += (Words)((Ints)(a << shift) >> 24) * (codes << shift >> 24);
        return sum;
    }
};

#define BMM_BFLOAT_DOT
struct BFloatDot {
    using Narrow = uint16_t;
    // As the instruction does, it flushes subnormal inputs and results, and rounds to nearest.
    [[gnu::noinline]] static Floats step(Floats a, Floats b, Floats sum) {
        constexpr unsigned kFlushingToNearest = 0x9fc0;
        const unsigned callers_mode = _mm_getcsr();
        _mm_setcsr(kFlushingToNearest);
        asm volatile("" : "+m"(sum));
        sum = multiply_add((Floats)((Words)a & 0xffff0000), (Floats)((Words)b & 0xffff0000), sum);
        sum = multiply_add((Floats)((Words)a << 16), (Floats)((Words)b << 16), sum);
        asm volatile("" : "+m"(sum));
        _mm_setcsr(callers_mode);
        return sum;
    }
};

}  // namespace bmm::cpu::BMM_ISA
