// How a user of cuBLAS would cut a shape into strided-batched calls.
#pragma once

#include <vector>

#include "blas_call.hpp"
#include "shapes/layout.hpp"

namespace bench {

struct PlacedCall {
    BlasCall call;
    int64_t a_offset, b_offset, c_offset;
};

// As few calls as cover the shape: one, if a single stride spans its whole batch.
std::vector<PlacedCall> plan_calls(const Layout& layout);

// The same, with a batch dimension that shares an operand folded into the rows of one taller product. Empty
// if the shape has none that folds. If `swapped` comes back set, the calls' first operand is B and their
// second is A.
std::vector<PlacedCall> plan_folded_calls(const Layout& layout, bool& swapped);

// cuBLAS cannot see the entries of a pointer array, and its tensor-core kernels fault on misaligned ones.
bool suits_pointer_arrays(const Layout& layout);

}  // namespace bench
