// Exchanges tensors through DLPack 1.x, without copying.
#pragma once

#include "runtime/tensor.hpp"

namespace bmm {

// Takes ownership of `source` only if it returns.
TensorHandle import_dlpack(bmm_context& context, DLManagedTensorVersioned& source);

DLManagedTensorVersioned* export_dlpack(const bmm_tensor& tensor);

}  // namespace bmm
