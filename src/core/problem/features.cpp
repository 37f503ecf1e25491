#include "core/problem/features.hpp"

#include <fmt/format.h>

#include <bit>
#include <span>

namespace bmm {
namespace {

constexpr const char* kRoles[] = {
    "a", "b", "c", "an addend", "a bias", "scales for a", "scales for b", "an output scale"};
static_assert(std::size(kRoles) == kRoleCount);

constexpr const char* kAddressings[] = {"a strided batch",       "pointer arrays",
                                        "a product ragged in m", "a product ragged in n",
                                        "a product ragged in k", "a grouped call"};
constexpr const char* kPrecisions[] = {"",
                                       "BMM_PRECISION_FULL",
                                       "BMM_PRECISION_TF32",
                                       "BMM_PRECISION_TF32X3",
                                       "BMM_PRECISION_INT16",
                                       "BMM_PRECISION_INT8"};
constexpr const char* kActivations[] = {"", "BMM_ACTIVATION_RELU", "BMM_ACTIVATION_GELU",
                                        "BMM_ACTIVATION_GELU_TANH", "BMM_ACTIVATION_SILU"};
constexpr const char* kNeeds[] = {"batch dimensions that do not merge into one",
                                  "a sum over batch dimensions that cannot be folded into k",
                                  "a product with nothing to multiply",
                                  "scales that change along k",
                                  "a beta other than 0",
                                  "batch-invariant mode"};
constexpr std::span<const char* const> kOfOtherAspects[] = {kAddressings, kPrecisions, kActivations, kNeeds};
static_assert(kRoleCount + std::size(kOfOtherAspects) == kAspectCount);

}  // namespace

std::string Features::first_lacking(const Features& needed) const {
    for (int aspect = 0; aspect < kAspectCount; ++aspect) {
        const ValueSet lacking = needed.values_[aspect] & ~values_[aspect];
        if (lacking == 0) continue;
        const int value = std::countr_zero(lacking);
        if (aspect >= kRoleCount) {
            const std::span names = kOfOtherAspects[aspect - kRoleCount];
            return value < std::ssize(names) ? names[value] : fmt::format("option {}", value);
        }
        if (values_[aspect] == 0) return kRoles[aspect];
        if (value == BMM_PACKED) return "packed weights";
        return is_dtype(value) ? fmt::format("{} of {}", kRoles[aspect], name_of(value))
                               : fmt::format("{} of type {}", kRoles[aspect], value);
    }
    return {};
}

}  // namespace bmm
