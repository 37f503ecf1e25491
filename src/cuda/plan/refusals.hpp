// Reasons for refusing a problem that several kernel families share. Each returns null if it has none.
#pragma once

#include <initializer_list>

#include "core/backend/kernel.hpp"

namespace bmm::cuda {

// The k of the mma tiles that take block scales.
constexpr int kScaledTileDepth = 128;

// What the shared epilogue does for a kernel that computes in T. Only f64 and c128 meet scales that are not
// f32.
template <class T>
constexpr Features kEpilogueOf =
    feature::kEpilogue | feature::scales_of(set_of(BMM_F64)).only_if(alignof(T) == sizeof(double));

// How a kernel adds an output's terms.
enum class SumOrder {
    kSequential,  // one fused multiply-add after another, from k = 0
    kMmaSync,     // one mma.sync instruction after another
    kWeights,     // the `weights` family's, which scales the sum of each run of packed codes
    kOther,
};

// In batch-invariant mode the types, options and GPU fix the order, and only kernels with that order compete.
// A kernel that declares this feature must also ask order_refusal().
constexpr Features feature_of(SumOrder order) {
    return feature::kFixedOrder.only_if(order != SumOrder::kOther);
}
const char* order_refusal(const Problem& problem, const DeviceProperties& device, SumOrder order);

// Whether the `weights` family can read these packed weights. Sizes, strides and alignment play no part.
const char* weight_codes_refusal(const Problem& problem);

// For kernels that cannot cut a long sum into spans.
const char* length_refusal(const Problem& problem);

const char* architecture_refusal(const DeviceProperties& device, int oldest_architecture, int shared_bytes);

// For tensor-core kernels that add one tile of k at a time into scaled sums.
const char* block_scale_refusal(const Problem& problem, int tile_k);

inline const char* first_refusal(std::initializer_list<const char*> reasons) {
    for (const char* reason : reasons) {
        if (reason != nullptr) return reason;
    }
    return nullptr;
}

}  // namespace bmm::cuda
