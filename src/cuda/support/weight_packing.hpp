// Packs weights and decodes them again, in a stream's order.
#pragma once

#include "core/weights/packing.hpp"
#include "cuda/device/launch.hpp"

namespace bmm::cuda {

// Its memory must have been zeroed.
void pack_weights(Queue& queue, const Packing& packing);

void unpack_weights(Queue& queue, const Unpacking& unpacking);

}  // namespace bmm::cuda
