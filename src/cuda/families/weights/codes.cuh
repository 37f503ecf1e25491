// Widens a cell of packed codes, in registers and exactly, to pairs of f16 or bf16.
//
// Eight terms become four pairs. Integer codes come out as terms (0, 2), (1, 3), (4, 6) and (5, 7), which
// costs the fewest instructions, and fp4 codes in order.
#pragma once

#include "core/weights/layout.hpp"
#include "cuda/tile/chunk.cuh"

namespace bmm::cuda::weights {

// (bits & mask) | fixed, or the same of ~bits. The compiler would spend an instruction on each constant.
template <bool kInverts = false>
BMM_DEVICE uint32_t masked_into(uint32_t bits, uint32_t mask, uint32_t fixed) {
    uint32_t result;
    asm("lop3.b32 %0, %1, %2, %3, %4;"
        : "=r"(result)
        : "r"(bits), "r"(mask), "r"(fixed), "n"(kInverts ? 0xae : 0xea));
    return result;
}

// Four bytes of a table of eight, chosen by the low four nibbles of `indices`. It is volatile so that it
// stays beside its products, where the budget of instructions counts it.
BMM_DEVICE uint32_t look_up(uint64_t table, uint32_t indices) {
    uint32_t bytes;
    asm volatile("prmt.b32 %0, %1, %2, %3;"
                 : "=r"(bytes)
                 : "r"(static_cast<uint32_t>(table)), "r"(static_cast<uint32_t>(table >> 32)), "r"(indices));
    return bytes;
}

template <class T>
struct Widener {
    static constexpr bool kIsHalf = std::is_same_v<T, Half>;
    // A code that is put in the mantissa of this number is added to it.
    static constexpr float kCarrier = kIsHalf ? 1024 : 128;
    static constexpr uint32_t kCarriers = kIsHalf ? 0x64006400 : 0x43004300;

    // What widen() adds to take off a whole zero point, which is one of the codes.
    BMM_DEVICE static uint32_t addend_for(Codes codes, float zero) {
        const float addend = !kIsHalf && codes == Codes::kByte ? 128 - zero : -kCarrier - zero;
        return from_float<T>(addend).bits * 0x10001U;
    }

    // Only bytes have a second word.
    template <Codes kCodes>
    BMM_DEVICE static void widen(uint32_t word, uint32_t second_word, uint32_t addend, uint32_t (&pairs)[4]) {
        if constexpr (kCodes == Codes::kFp4) {
            widen_fp4(word, pairs);
        } else {
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                const uint32_t carried =
                    kCodes == Codes::kNibble
                        ? masked_into(word >> (i % 2 * 8 + i / 2 * 4), 0x000f000f, kCarriers)
                        : carry_bytes(i < 2 ? word : second_word, i % 2);
                pairs[i] = add_pairs(carried, addend);
            }
        }
    }

private:
    BMM_DEVICE static uint32_t add_pairs(uint32_t left, [[maybe_unused]] uint32_t right) {
        if constexpr (kIsHalf) {
            asm("add.rn.f16x2 %0, %0, %1;" : "+r"(left) : "r"(right));
        } else if constexpr (kCodeArchitecture >= 80) {
            asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(left) : "r"(0x3f803f80), "r"(right));
        }
        return left;
    }

    // bf16's mantissa holds only seven bits, so the eighth chooses between taking off 128 and 256. That
    // leaves each code less 128.
    BMM_DEVICE static uint32_t carry_bytes(uint32_t four, int first) {
        if (kIsHalf) return __byte_perm(four, kCarriers, first == 0 ? 0x5250 : 0x5351);
        const uint32_t two = four >> (8 * first);
        return add_pairs(masked_into(two, 0x007f007f, kCarriers),
                         masked_into<true>(two, 0x00800080, 0xc300c300));
    }

    BMM_DEVICE static void widen_fp4(uint32_t word, uint32_t (&pairs)[4]) {
        // Of 0, 0.5, 1, 1.5, 2, 3, 4 and 6.
        constexpr uint64_t kHighBytes = kIsHalf ? 0x464442403e3c3800 : 0x404040403f3f3f00,
                           kLowBytes = 0xc0804000c0800000;
        const uint32_t magnitudes = word & 0x77777777;
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const uint32_t indices = magnitudes >> (16 * half),
                           signs = __byte_perm(word << 4, word, half == 0 ? 0x5140 : 0x7362);
            const uint32_t high = masked_into(signs, 0x80808080, look_up(kHighBytes, indices)),
                           low = kIsHalf ? 0 : look_up(kLowBytes, indices);
            pairs[half] = __byte_perm(low, high, 0x6240);
            pairs[2 + half] = __byte_perm(low, high, 0x7351);
        }
    }
};

}  // namespace bmm::cuda::weights
