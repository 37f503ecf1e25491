// AArch64's Advanced SIMD. The 8-bit dot is assembly, so that the compiler cannot use that extension anywhere
// else.
#pragma once

#include <arm_neon.h>

#include "cpu/isa/instruction_set.hpp"
#include "cpu/isa/vector.hpp"

namespace bmm::cpu::BMM_ISA {

constexpr int kRegisters = 32;
constexpr bool kFuses = true, kHasMasks = false;

BMM_INLINE Floats multiply_add(Floats a, Floats b, Floats sum) {
    return vfmaq_f32(sum, a, b);
}
BMM_INLINE Vector<double> multiply_add(Vector<double> a, Vector<double> b, Vector<double> sum) {
    return vfmaq_f64(sum, a, b);
}

BMM_INLINE Floats from_halves(Shorts halves) {
    return vcvt_f32_f16((float16x4_t)halves);
}
BMM_INLINE Shorts to_halves(Floats value) {
    return (Shorts)vcvt_f16_f32(value);
}

BMM_INLINE Octets look_up(Octets table, Octets picks) {
    return vqtbl1q_u8(table, picks);
}

// Both dots take signed bytes.
#define BMM_DOTS_TAKE_BYTES
struct IntegerDot {
    using Narrow = int8_t;
    static BMM_INLINE Words step(Words a, Words b, Words sum) {
        const int16x8_t low = vmull_s8(vget_low_s8((int8x16_t)a), vget_low_s8((int8x16_t)b));
        const int16x8_t high = vmull_high_s8((int8x16_t)a, (int8x16_t)b);
        return sum + (Words)vpaddq_s32(vpaddlq_s16(low), vpaddlq_s16(high));
    }
};

#define BMM_EXTENDED_INTEGER_DOT
struct ExtendedIntegerDot {
    using Narrow = int8_t;
    static constexpr Extension kExtension = Extension::kArmDot;
    static constexpr const char* kSuffix = "sdot";
    static BMM_INLINE Words step(Words a, Words b, Words sum) {
        asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b));
        return sum;
    }
};

}  // namespace bmm::cpu::BMM_ISA
