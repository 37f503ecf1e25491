#include "cpu/device/x86_features.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace bmm::cpu {
namespace {

#if defined(__x86_64__)
struct Leaf {
    // One that the processor lacks reads as zeros.
    explicit Leaf(unsigned leaf, unsigned subleaf = 0) {
        __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx);
    }

    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
};

bool has_all(unsigned bits, unsigned wanted) {
    return (bits & wanted) == wanted;
}

unsigned registers_that_the_system_saves() {
    unsigned low = 0, high = 0;
    asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

X86Features read_features() {
    constexpr unsigned kYmmRegisters = 0x06, kZmmRegisters = 0xe6, kTileRegisters = 0x60000;
    // Compilers' headers differ in their names for these.
    constexpr unsigned kAmxBf16 = 1U << 22, kAmxTile = 1U << 24, kAmxInt8 = 1U << 25;
    const Leaf basic(1), extended(7);
    const unsigned later = extended.eax >= 1 ? Leaf(7, 1).eax : 0;
    const unsigned saved = has_all(basic.ecx, bit_OSXSAVE) ? registers_that_the_system_saves() : 0;
    X86Features features;
    features.avx2 = has_all(saved, kYmmRegisters) && has_all(basic.ecx, bit_AVX | bit_FMA | bit_F16C) &&
                    has_all(extended.ebx, bit_AVX2 | bit_BMI2);
    features.avx512 = features.avx2 && has_all(saved, kZmmRegisters) &&
                      has_all(extended.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
    features.vnni = features.avx512 && has_all(extended.ecx, bit_AVX512VNNI);
    features.bf16_dot = features.avx512 && has_all(later, bit_AVX512BF16);
    features.avx_vnni = features.avx2 && has_all(later, bit_AVXVNNI);
    features.amx = features.avx512 && has_all(saved, kTileRegisters) &&
                   has_all(extended.edx, kAmxBf16 | kAmxTile | kAmxInt8);
    features.is_amd = Leaf(0).ebx == signature_AMD_ebx;
    return features;
}
#else
X86Features read_features() {
    return {};
}
#endif

}  // namespace

const X86Features& x86_features() {
    static const X86Features features = read_features();
    return features;
}

}  // namespace bmm::cpu
