// Reads callers' option structs, of this release's size or another's.
#pragma once

#include "runtime/handles.hpp"

namespace bmm {

bmm_context_options read_context_options(const bmm_context_options* given);

// Its blocks are at least 1.
bmm_pack_options read_pack_options(const bmm_pack_options* given);

// Falls back on the settings of the stream's context.
ProductOptions read_product_options(const bmm_stream& stream, const bmm_matmul_options* given);

}  // namespace bmm
