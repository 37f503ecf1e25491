// The things that a product can do beyond C = A @ B, each as a change to a Case, so that the kernel sweep can
// try them all on every kernel and the property tests can combine them.
#pragma once

#include "harness/case.hpp"

namespace conformance {

struct Feature {
    enum class Kind { kScalars, kEpilogue, kScales, kStrides, kBatching, kSumming };

    const char* name;
    Kind kind;  // features of different kinds combine, applied in the order of Kind from last to first
    // Returns false if the case's types or form rule the feature out.
    bool (*apply)(Case& spec, Random& random);
};

const std::vector<Feature>& features();

// The features' scales are f32. This gives some of them another type.
void vary_scale_types(Case& spec, Random& random);

// A case of any types, sizes up to `largest`, layouts and features.
Case random_case(uint64_t seed, int64_t largest);

}  // namespace conformance
