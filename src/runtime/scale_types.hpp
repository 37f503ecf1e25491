// Scales may have any real floating type, but a GPU's kernels read f32, and f64 in f64 and c128 products.
#pragma once

#include "core/problem/separation.hpp"
#include "runtime/handles.hpp"

namespace bmm {

// Points a described product at f32 copies of the scales that its device cannot read. Keep the copies until
// the product is queued.
std::vector<TemporaryView> convert_scales(bmm_stream& stream, Problem& problem);

}  // namespace bmm
