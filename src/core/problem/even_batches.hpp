// Pointer arrays and ragged offsets often spell out an ordinary strided batch, which every kernel serves.
#pragma once

#include "core/problem/problem.hpp"

namespace bmm {

// Restates such a problem as strided, and returns whether it was one. Its arrays or offsets must lie in host
// memory, and have been checked. It needs normalising afterwards.
bool restate_if_even(Problem& problem);

}  // namespace bmm
