// The instruction sets in this build, best first. CMake defines the macros.
#pragma once

#include "cpu/isa/instruction_set.hpp"

namespace bmm::cpu {

extern const InstructionSet avx512_set, amx_set, avx2_set, neon_set, portable_set;

inline constexpr const InstructionSet* kBuiltSets[] = {
#ifdef BMM_WITH_AVX512
    &avx512_set, &amx_set,
#endif
#ifdef BMM_WITH_AVX2
    &avx2_set,
#endif
#ifdef BMM_WITH_NEON
    &neon_set,
#endif
    &portable_set};

#ifdef BMM_EMULATE_AVX512
constexpr bool kEmulatesAvx512 = true;
#else
constexpr bool kEmulatesAvx512 = false;
#endif

}  // namespace bmm::cpu
