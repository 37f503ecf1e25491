// Checks a call of bmm_tensor_pack in the caller's terms, and chooses the layout.
#pragma once

#include "core/weights/packing.hpp"

namespace bmm {

struct PackCall {
    const View& data;
    bmm_weight_format format;
    int64_t k;
    int64_t block[2];          // at least 1
    const View *scale, *zero;  // null if absent
};

// Sets all but `to`. The data, and so the packing, may be empty.
Packing describe_packing(const PackCall& call, bool is_for_gpu);

// The packed tensor: [..., k, n] of BMM_PACKED, whose batch strides count bytes and whose other strides are
// 0.
View view_of_packed(const Packing& packing);

}  // namespace bmm
