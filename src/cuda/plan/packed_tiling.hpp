// The parameter of a tiled kernel that can read packed weights, whose layout the problem keeps on the host.
#pragma once

#include "core/weights/layout.hpp"
#include "cuda/plan/tiling.hpp"

namespace bmm::cuda {

struct PackedTiling : Tiling {
    WeightLayout layout;  // set only for packed weights
};

}  // namespace bmm::cuda
