// AArch64's Advanced SIMD. The extensions are assembly, so that the compiler cannot use them anywhere else.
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

// Takes one lane of `a`, which may be a scalar or half a vector, and so saves a broadcast. As an intrinsic,
// g++ 12 often keeps the broadcast.
#define BMM_LANE_FORMS
template <int kLane, class A>
BMM_INLINE Floats multiply_add_lane(A a, Floats b, Floats sum) {
    asm("fmla %0.4s, %1.4s, %2.s[%3]" : "+w"(sum) : "w"(b), "w"(a), "i"(kLane));
    return sum;
}
template <int kLane, class A>
BMM_INLINE Vector<double> multiply_add_lane(A a, Vector<double> b, Vector<double> sum) {
    asm("fmla %0.2d, %1.2d, %2.d[%3]" : "+w"(sum) : "w"(b), "w"(a), "i"(kLane));
    return sum;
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
    template <int kLane, class A>
    static BMM_INLINE Words step_by_lane(A a, Words b, Words sum) {
        asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.4b[%3]"
            : "+w"(sum)
            : "w"(b), "w"(a), "i"(kLane));
        return sum;
    }
};

// These take eight bytes of each of two rows, and of each of two columns, and add to a square of four sums,
// in the order of rows.
#define BMM_MMLA
struct ByteSquares {
    static BMM_INLINE Words step(Words rows, Words columns, Words sums) {
        asm(".arch armv8.2-a+i8mm\n\tsmmla %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(rows), "w"(columns));
        return sums;
    }
};

// It flushes subnormal numbers, and rounds to odd in any mode.
struct BFloatSquares {
    static BMM_INLINE Floats step(Words rows, Words columns, Floats sums) {
        asm(".arch armv8.2-a+bf16\n\tbfmmla %0.4s, %1.8h, %2.8h" : "+w"(sums) : "w"(rows), "w"(columns));
        return sums;
    }
};

// Row 0 or 1 of two squares that lie side by side.
template <class V>
BMM_INLINE V row_of_squares(int row, V left, V right) {
    return row == 0 ? interleave<2, false>(left, right) : interleave<2, true>(left, right);
}

}  // namespace bmm::cpu::BMM_ISA
