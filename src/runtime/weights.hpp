// Makes packed weights, and decodes them again.
#pragma once

#include "runtime/tensor.hpp"

namespace bmm {

TensorHandle pack(bmm_stream& stream, const bmm_tensor* data, const bmm_pack_options* options);

// The destination is writable and not empty, and `broadcast` is the source's view with its shape.
void unpack(bmm_stream& stream, const View& destination, const bmm_tensor& source, const View& broadcast);

}  // namespace bmm
