// The CUDA backend's kernel table, gathered from its families.
#pragma once

#include <span>

#include "core/kernel.hpp"

namespace bmm::cuda {

using Rows = std::span<const Kernel>;

Rows kernel_table();

Rows simt_rows();
Rows generic_rows();
Rows cublas_rows();

}  // namespace bmm::cuda
