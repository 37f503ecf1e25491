#include "refusals.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <span>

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
    {"!(groups_*|generic_f32|packed_f32_*|scaled*)", kBlockScales},
    {"tiny_*|folded_*", "bias *|addend *|output scale|whole epilogue|scales *|[BC] without a unit stride|*pointer arrays"},
    {"tiny_*|folded_*", "three batch dimensions"},
    {"folded_*", "split *|negative leading strides|interleaved heads"},
    {"tiny_*|folded_*|direct*|scaled*|groups_*", "reduction*"},
    {"scaled*", "scales per *|scales in odd blocks"},
    {"folded_*|directdot_*|dot_[fc]*|scaled*|packed_bf16_*", "batch-invariant"},
    {"groups_*", "shared ?|crossed broadcast|three batch dimensions|interleaved heads|* batch strides|*pointer arrays"},
};

constexpr Rule kGpuRules[] = {
    {"!(generic_f32|*_8bit*|*_scaled|wgmma_e*)", kBlockScales},
    {"*_scaled", "grouped|ragged k|scales per *|scales in odd blocks"},
    {"tiny_*|wgmma_*|gemv_*|skinny_*|cublas", "reduction within a batch"},
    {"tiny_*|cublas", kUnevenBatches},
    {"tiny_!(*_dot)", "split in ?"},
    {"tiny_*_outer", "reduction"},
    {"tiny_*_dot", "shared ?|crossed broadcast|three batch dimensions"},
    {"gemv_*", "crossed broadcast"},
    {"tiny_*_dot|tiny_?(b)f16_@(4|32|outer)|gemv_*|skinny_*8bit_16|skinny_*_deep_*|mma_f64_*|mma_tf32x3_*|wgmma_!(i8*)|cublas",
     "batch-invariant"},
    {"wgmma_*", "[AB] without a unit stride|negative leading strides|*pointer arrays|grouped|ragged k|reduction"},
    {"wgmma_*_t?*", "ragged m"},
    {"wgmma_*_?n*", "ragged n"},
    {"cublas", "bias *|addend *|output scale|whole epilogue|scales *|? without a unit stride|negative *|three batch dimensions"},
};
// clang-format on

bool matches(const char* patterns, const char* name) {
    return fnmatch(("@(" + std::string(patterns) + ")").c_str(), name, FNM_EXTMATCH) == 0;
}

}  // namespace

bool is_meant_to_refuse(const Device& device, const std::string& kernel, const Feature& feature) {
    const std::span<const Rule> rules = device.is_gpu() ? std::span<const Rule>(kGpuRules) : kCpuRules;
    return std::ranges::any_of(rules, [&](const Rule& rule) {
        return matches(rule.kernels, kernel.c_str()) && matches(rule.features, feature.name);
    });
}

}  // namespace conformance
