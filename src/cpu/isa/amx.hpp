// Intel's matrix unit. It has eight registers, each of up to 16 rows of 64 bytes, which the compiler knows
// nothing of. Only a process that has called require_amx_state() may use them.
#pragma once

#include "cpu/isa/vector.hpp"

#define BMM_AMX

namespace bmm::cpu::BMM_ISA::amx {

constexpr int kMostRows = 16, kMostRowBytes = 64;

// The shape of each register, as `ldtilecfg` reads it.
struct alignas(64) Shapes {
    uint8_t palette, first_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
};

// All zeros while the unit is released.
BMM_INLINE Shapes shapes() {
    Shapes present;
    asm volatile("sttilecfg %0" : "=m"(present));
    return present;
}
// It clears the registers too.
BMM_INLINE void set_shapes(const Shapes& wanted) {
    asm volatile("ldtilecfg %0" : : "m"(wanted));
}
// Until then, the system saves 8 KiB more whenever it switches from this thread.
inline void release() {
    asm volatile("tilerelease");
}

template <int kRegister>
BMM_INLINE void clear() {
    asm volatile("tilezero %%tmm%c0" : : "i"(kRegister));
}
template <int kRegister>
BMM_INLINE void load(const void* from, int64_t row_stride) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(row_stride), "i"(kRegister) : "memory");
}
template <int kRegister>
BMM_INLINE void store(void* to, int64_t row_stride) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(row_stride), "i"(kRegister) : "memory");
}

// Each adds A @ B to the sums. A row of A holds one cell for each row of B, and a row of B one for each
// column.

struct SignedBytes {
    template <int kSums, int kA, int kB>
    static BMM_INLINE void multiply() {
        asm volatile("tdpbssd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kA), "i"(kB));
    }
};

// B's bytes are unsigned.
struct MixedBytes {
    template <int kSums, int kA, int kB>
    static BMM_INLINE void multiply() {
        asm volatile("tdpbsud %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kA), "i"(kB));
    }
};

// It flushes subnormal numbers, and always rounds to nearest.
struct BFloats {
    template <int kSums, int kA, int kB>
    static BMM_INLINE void multiply() {
        asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kA), "i"(kB));
    }
};

}  // namespace bmm::cpu::BMM_ISA::amx
