// The kernels that accept every valid problem.
#pragma once

#include <span>

#include "core/kernel.hpp"

namespace bmm::cpu {

std::span<const Kernel> generic_kernels();

}  // namespace bmm::cpu
