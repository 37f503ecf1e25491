// The structs of DLPack 1.x, as its specification lays them out.
#pragma once

#include "harness/numbers.hpp"

struct DLTensor {
    void* data;
    int32_t device_type, device_id;
    int32_t ndim;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
};

struct DLManagedTensorVersioned {
    uint32_t major, minor;
    void* manager_ctx;
    void (*deleter)(DLManagedTensorVersioned*);
    uint64_t flags;
    DLTensor dl_tensor;
};

namespace conformance {

// DLPack's type codes, for each bmm_dtype from 1.
constexpr std::array<uint8_t, BMM_F8E8M0> kDlpackCodes = {2, 2, 2, 4, 0, 0, 5, 5, 10, 12, 0, 1, 14};

}  // namespace conformance
