// Shares the packing and decoding of weights among threads.
#pragma once

#include "core/weights/packing.hpp"
#include "cpu/device/pool.hpp"

namespace bmm::cpu {

// Also sets the layout's has_whole_zeros.
void pack_weights(Packing& packing, Pool& pool);

void unpack_weights(const Unpacking& unpacking, Pool& pool);

}  // namespace bmm::cpu
