// The time that a call should need: that of the plain contiguous product with the same sizes, and of a pass
// over whatever else it has to touch.
#pragma once

#include <string>

#include "platform.hpp"

namespace bench {

struct Comparison {
    Shape shape;
    double seconds = 0, bound_seconds = 0;
    std::string kernel;

    double ratio() const { return seconds / bound_seconds; }
};

// In f32 unless the call's type is wider, with one batch dimension and no other word.
Shape plain_product(const Shape& shape);

// Checks the call's result too, and throws std::runtime_error if it is wrong. Each is timed for `rounds`
// turns.
Comparison compare_with_bound(Platform& platform, const Shape& shape, uint64_t seed, int rounds);

}  // namespace bench
