// Which instruction sets were built, and which of them this processor runs.
#include "cpu/isa/instruction_set.hpp"

#include <sys/auxv.h>

#include "core/support/fail.hpp"
#include "cpu/device/x86_features.hpp"
#include "cpu/isa/built_sets.hpp"

namespace bmm::cpu {
namespace {

bool processor_runs(std::string_view name) {
#if defined(__x86_64__)
    if (name == "avx2") return x86_features().avx2;
    if (name == "avx512") return kEmulatesAvx512 ? x86_features().avx2 : x86_features().avx512;
    if (name == "amx") return processor_runs("avx512") && x86_features().amx;
#elif defined(__aarch64__)
    if (name == "neon") return true;
#endif
    return name == "portable";
}

std::string_view name_of(const InstructionSet& set) {
    return set.chosen_extension == Extension::kAmx ? "amx" : set.name;
}

}  // namespace

bool InstructionSet::uses(Extension extension) const {
    return extension == chosen_extension || has_extension(extension);
}

bool has_extension(Extension extension) {
#if defined(__x86_64__)
    if (extension == Extension::kVnni) return kEmulatesAvx512 || x86_features().vnni;
    if (extension == Extension::kBf16Dot) return kEmulatesAvx512 || x86_features().bf16_dot;
    if (extension == Extension::kAvxVnni) return x86_features().avx_vnni;
#elif defined(__aarch64__)
    if (extension == Extension::kArmDot) return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
    if (extension == Extension::kArmByteMatrix) return (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0;
    if (extension == Extension::kArmBFloatMatrix) return (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0;
#endif
    return extension == Extension::kNone;
}

const InstructionSet& choose_instruction_set(std::string_view name) {
    for (const InstructionSet* set : kBuiltSets) {
        if ((name.empty() || name == name_of(*set)) && processor_runs(name_of(*set))) return *set;
    }
    if (name != "portable" && name != "avx2" && name != "avx512" && name != "amx" && name != "neon")
        reject("BMM_CPU_ISA is \"{}\", but must be portable, avx2, avx512, amx or neon", name);
    fail(BMM_ERROR_NO_DEVICE, "BMM_CPU_ISA is \"{}\", but {}", name,
         processor_runs(name) ? "this build of libbmm leaves it out" : "this processor lacks it");
}

}  // namespace bmm::cpu
