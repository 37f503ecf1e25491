#include "refusals.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "harness/product.hpp"

namespace conformance {
namespace {

// Each is a list of the shell's extended patterns, parted by |.
struct Rule {
    const char *kernels, *features;
};

constexpr const char *kBlockScales = "scales 1x128 *|scales of ? in groups",
                     *kUnevenBatches = "ragged ?|grouped";

// clang-format off
constexpr Rule kCpuRules[] = {
    {"!(groups_*|generic_*)", kUnevenBatches},
    {"!(groups_*|generic_f32|packed_f32_*|staged_f32_*|scaled*|bytes_!(*_exact_*))", kBlockScales},
    {"bytes_int!(*_exact_*)", "scales !(of B in groups)"},
    {"bytes_!(*_exact_*)", "B without a unit stride|batch-invariant"},
    {"tiny_*|folded_*|square_*", "bias *|addend *|output scale|whole epilogue|scales *|[BC] without a unit stride|*pointer arrays"},
    {"tiny_*|folded_*", "three batch dimensions"},
    {"square_*", "A without a unit stride|negative leading strides|negative strides|shared B|crossed broadcast|split *"},
    {"square_*", "three batch dimensions|interleaved heads|odd batch strides|reduction*"},
    {"joined_*", "batch-invariant|interleaved heads|* batch strides|*pointer arrays"},
    {"staged_f64_*", "shared ?|* batch strides"},
    {"folded_*", "split *|negative leading strides|interleaved heads"},
    {"tiny_*|folded_*|direct*|scaled*|groups_*", "reduction*"},
    {"scaled*", "scales per *|scales in odd blocks"},
    {"folded_*|directdot_*|dot_[fc]*|scaled*|packed_bf16_*", "batch-invariant"},
    {"groups_*", "shared ?|crossed broadcast|three batch dimensions|interleaved heads|* batch strides|*pointer arrays"},
};

constexpr Rule kGpuRules[] = {
    {"!(generic_f32|converted_f32|*_8bit*|*_scaled|wgmma_e*|narrow_fp8_*)", kBlockScales},
    {"*_scaled", "grouped|ragged k|scales per *|scales in odd blocks"},
    {"tiny_*|wgmma_*|gemv_*|skinny_*", "reduction within a batch"},
    {"tiny_*|cublas|cublaslt*", kUnevenBatches},
    {"tiny_!(*_dot)", "split in ?"},
    {"tiny_*_outer", "reduction"},
    {"tiny_*_dot", "shared ?|crossed broadcast|three batch dimensions"},
    {"gemv_*", "crossed broadcast"},
    {"tiny_*_dot|tiny_f16_@(4|32|outer)|gemv_*|skinny_*8bit_16|skinny_*_deep_*|mma_f64_*|mma_tf32x3_*|wgmma_!(i8*)|cublas*",
     "batch-invariant"},
    {"wgmma_*", "[AB] without a unit stride|negative leading strides|*pointer arrays|grouped|ragged k|reduction"},
    {"flat_*", "*beta*|bias *|addend *|output scale|whole epilogue|scales *|? without a unit stride|negative strides"},
    {"flat_*", "reduction*|ragged ?|grouped|split in ?"},
    {"converted_*", "*pointer arrays|grouped|batch-invariant"},
    {"dmma_*", "batch-invariant"},
    {"dmma_f64_64x64x16*", "reduction within a batch"},
    {"wgmma_*_t[nt]?(_pair)", "ragged m"},
    {"wgmma_*_[nt]n?(_pair)", "ragged n"},
    {"cublas*", "[AB] without a unit stride|negative *|reduction*"},
    {"cublas!(lt_two_pass)", "bias *|output scale|whole epilogue|scales *|C without a unit stride"},
    {"cublas|cublas_grouped", "addend *"},
    {"cublaslt*", "*pointer arrays|crossed broadcast|three batch dimensions"},
    {"cublas_grouped", "shared ?|crossed broadcast|three batch dimensions|interleaved heads|* batch strides|*pointer arrays|ragged ?"},
    {"narrow_*|dots_*|small_*", "[AB] without a unit stride|crossed broadcast|three batch dimensions|*pointer arrays|reduction*"},
    {"narrow_*|dots_*|small_*", kUnevenBatches},
    {"narrow_!(i8*)|dots_*", "batch-invariant"},
    {"narrow_*", "negative leading strides"},
};

// In batch-invariant mode, these types sum on tensor cores from sm_80, and one term at a time before.
constexpr Rule kRuleFromSm80{"tiny_bf16_@(4|32|outer)", "batch-invariant"}, kRuleBeforeSm80{"mma_i8_*_scaled", "batch-invariant"};
// Whether these are taken depends on the operands' order or sizes, which are drawn at random.
constexpr Rule kRulesByChance[] = {{"cublas*", "conjugate *"}, {"across_*", "split in ?"}};
// clang-format on

bool is_before_sm80(const Device& device) {
    return Product(device, {.types = all(BMM_BF16), .m = 8, .n = 8, .k = 8, .kernel = "mma_bf16_64x64x32_nn"})
               .call() != BMM_OK;
}

bool matches(const char* patterns, const char* name) {
    return fnmatch(("@(" + std::string(patterns) + ")").c_str(), name, FNM_EXTMATCH) == 0;
}

}  // namespace

bool may_go_either_way(const std::string& kernel, const Feature& feature) {
    return std::ranges::any_of(kRulesByChance, [&](const Rule& rule) {
        return matches(rule.kernels, kernel.c_str()) && matches(rule.features, feature.name);
    });
}

bool is_meant_to_refuse(const Device& device, const std::string& kernel, const Feature& feature) {
    const auto applies = [&](const Rule& rule) {
        return matches(rule.kernels, kernel.c_str()) && matches(rule.features, feature.name);
    };
    if (!device.is_gpu()) return std::ranges::any_of(kCpuRules, applies);
    if (applies(kRuleFromSm80) || applies(kRuleBeforeSm80))
        return applies(kRuleBeforeSm80) == is_before_sm80(device);
    return std::ranges::any_of(kGpuRules, applies);
}

}  // namespace conformance
