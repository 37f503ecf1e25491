// The search for cliffs: calls that take far longer than their bound (bound.hpp).
#pragma once

#include <vector>

#include "platform.hpp"

namespace bench {

struct CliffOptions {
    int64_t calls = 0;   // 0 if there is no search
    int64_t shown = 20;  // of the worst
};

// Compares the given shapes with their bounds or, if there are none, searches random calls. Throws
// std::runtime_error at the end if any gave a wrong result.
void find_cliffs(Platform& platform, const std::vector<Shape>& given, const CliffOptions& options,
                 uint64_t seed);

}  // namespace bench
