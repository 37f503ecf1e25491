// mma.sync and ldmatrix.
//
// Every type is multiplied as a 16 x 8 block of sums over one step of k. With lane = 4 g + t, a lane holds
//   a[2 q + h]   row g + 8 h,  part t of half q of the step
//   b[q]         column g,     part t of half q of the step
//   sums[2 h + e]  row g + 8 h,  column 2 t + e
// where a part is one register: one f64 or f32, two 16-bit values, or four of 8 bits.
#pragma once

#include "cuda/ptx/memory.cuh"

namespace bmm::cuda {

// Lanes 8 i to 8 i + 7 give the addresses of matrix i's 16-byte rows; lane (g, t) gets word t of row g of
// each matrix. Transposed, it gets the 16-bit element g of rows 2 t and 2 t + 1.
template <bool kTransposed>
BMM_DEVICE void load_matrices(uint32_t address, uint32_t (&words)[4]) {
    // NOLINTNEXTLINE(bugprone-branch-clone): it does not compare the assembly
    if constexpr (kTransposed) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                     : "r"(address)
                     : "memory");
    } else {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                     : "r"(address)
                     : "memory");
    }
}

// NOLINTBEGIN(bugprone-macro-parentheses): the parameters are pieces of string literals
#define BMM_MMA(instruction, sum, part)                                                                    \
    asm("mma.sync.aligned." instruction " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
        : "+" sum(sums[0]), "+" sum(sums[1]), "+" sum(sums[2]), "+" sum(sums[3])                           \
        : part(a[0]), part(a[1]), part(a[2]), part(a[3]), part(b[0]), part(b[1]))

// The same from four 8 x 8 products, for GPUs without the larger shape.
#define BMM_MMA_IN_QUARTERS(instruction, sum, part)                        \
    for (int i = 0; i < 4; ++i)                                            \
    asm("mma.sync.aligned." instruction " {%0, %1}, {%2}, {%3}, {%0, %1};" \
        : "+" sum(sums[i % 2 * 2]), "+" sum(sums[i % 2 * 2 + 1])           \
        : part(a[i]), part(b[i / 2]))

#if __CUDA_ARCH__ >= 800
#define BMM_MMA_OF_BYTES(types) BMM_MMA("m16n8k32.row.col.s32." types ".s32", "r", "r")
#else
#define BMM_MMA_OF_BYTES(types) \
    _Pragma("unroll") BMM_MMA_IN_QUARTERS("m8n8k16.row.col.s32." types ".s32", "r", "r")
#endif
// NOLINTEND(bugprone-macro-parentheses)

BMM_DEVICE void mma_f16(float (&sums)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
#if __CUDA_ARCH__ >= 800
    BMM_MMA("m16n8k16.row.col.f32.f16.f16.f32", "f", "r");
#else
#pragma unroll
    for (int q = 0; q < 2; ++q) {
        asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, "
            "%3};"
            : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
            : "r"(a[2 * q]), "r"(a[2 * q + 1]), "r"(b[q]));
    }
#endif
}

// Wraps on overflow.
template <class A = int8_t, class B = int8_t>
BMM_DEVICE void mma_i8(int32_t (&sums)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
    // NOLINTBEGIN(bugprone-branch-clone): it does not compare the assembly
    if constexpr (std::is_signed_v<A> && std::is_signed_v<B>) {
        BMM_MMA_OF_BYTES("s8.s8");
    } else if constexpr (std::is_signed_v<A>) {
        BMM_MMA_OF_BYTES("s8.u8");
    } else if constexpr (std::is_signed_v<B>) {
        BMM_MMA_OF_BYTES("u8.s8");
    } else {
        BMM_MMA_OF_BYTES("u8.u8");
    }
    // NOLINTEND(bugprone-branch-clone)
}

// The rest need sm_80.
BMM_DEVICE void mma_bf16(float (&sums)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
    BMM_MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "f", "r");
}

BMM_DEVICE void mma_tf32(float (&sums)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
    BMM_MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "f", "r");
}

BMM_DEVICE void mma_f64(double (&sums)[4], const double (&a)[4], const double (&b)[2]) {
#if __CUDA_ARCH__ >= 900
    BMM_MMA("m16n8k8.row.col.f64.f64.f64.f64", "d", "d");
#else
#pragma unroll
    BMM_MMA_IN_QUARTERS("m8n8k4.row.col.f64.f64.f64.f64", "d", "d");
#endif
}

#undef BMM_MMA
#undef BMM_MMA_IN_QUARTERS
#undef BMM_MMA_OF_BYTES

// The unit itself would cut the low bits off. Never overflows, so it is not for an infinity.
BMM_DEVICE uint32_t round_finite_to_tf32(float value) {
    uint32_t rounded;
    asm("cvt.rna.satfinite.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(value));
    return rounded;
}

// Adding zero sets a NaN's top mantissa bit; with only low ones, the conversion could make it an infinity.
BMM_DEVICE uint32_t round_to_tf32(float value) {
    uint32_t rounded;
#if __CUDA_ARCH__ >= 900
    asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(value + 0.0F));  // one instruction; rna takes several
#else
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(value + 0.0F));
#endif
    return rounded;
}

// The low (half 0) or high two of four fp8 values, exactly, as a pair of f16.
BMM_DEVICE uint32_t widen_fp8_pair(uint32_t four, int half, bool is_e4m3) {
    const uint32_t high_bytes = __byte_perm(four, 0, half == 0 ? 0x1404 : 0x3424);  // e5m2 is f16's high byte
    uint32_t e4m3;
#if __CUDA_ARCH__ >= 890
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(e4m3) : "h"(static_cast<uint16_t>(four >> (16 * half))));
#else
    // One place to the right it is an f16 of 2^-8 times the value. Only NaN's code carries, and so fills the
    // exponent.
    const uint32_t magnitudes = high_bytes & 0x7f007f00, nan_bits = (magnitudes + 0x01000100) & 0x80008000;
    const uint32_t shifted = (high_bytes & 0x80008000) | (magnitudes | nan_bits) >> 1;
    asm("mul.rn.f16x2 %0, %1, %2;" : "=r"(e4m3) : "r"(shifted), "r"(0x5c005c00));
#endif
    return is_e4m3 ? e4m3 : high_bytes;
}

}  // namespace bmm::cuda
