// What an x86 processor and its operating system can run, whoever made the processor. g++ 12's
// __builtin_cpu_supports answers only for Intel's and AMD's.
#pragma once

namespace bmm::cpu {

// All false on other architectures.
struct X86Features {
    bool avx2 = false;    // with FMA, F16C and BMI2
    bool avx512 = false;  // F, BW, DQ and VL, with all of the above
    bool vnni = false, bf16_dot = false;
    bool avx_vnni = false;  // the same dots in AVX2's encodings
    bool amx = false;       // for bytes and bf16, once the process has asked for it
    bool is_amd = false;
};

const X86Features& x86_features();

}  // namespace bmm::cpu
