// Whatever 16-byte vectors the compiler's default target has, with separate multiplies and adds.
#pragma once

#include "cpu/isa/vector.hpp"

namespace bmm::cpu::BMM_ISA {

constexpr int kRegisters = 16;
constexpr bool kFuses = false, kHasMasks = false;

struct IntegerDot {
    using Narrow = int16_t;
    template <class V>
    static BMM_INLINE V step(V a, V b, V sum) {
#ifdef __SSE2__
        using Pairs = Vector<int16_t>;
        return sum + (V)__builtin_ia32_pmaddwd128((Pairs)a, (Pairs)b);
#else
        return dot_lanes<Narrow>(a, b, sum);
#endif
    }
};

}  // namespace bmm::cpu::BMM_ISA
