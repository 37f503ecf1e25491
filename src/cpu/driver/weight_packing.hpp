// Shares the packing and decoding of weights among threads.
#pragma once

#include "core/weights/packing.hpp"
#include "cpu/device/pool.hpp"

namespace bmm::cpu {

// Also sets the layout's least_exponent and has_wide_zeros.
void pack_weights(Packing& packing, Pool& pool);

void unpack_weights(const Unpacking& unpacking, Pool& pool);

// The least exponent field among bf16 numbers that are not zero, or a greater number than any if all are.
int least_exponent_of(const uint16_t* codes, int64_t count);

}  // namespace bmm::cpu
