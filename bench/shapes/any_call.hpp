// Random legal calls that mix every word of a shape, however seldom programs do, for the search for cliffs.
#pragma once

#include <cstdint>

#include "shapes/shape.hpp"

namespace bench {

// Depends only on its arguments. `scale` multiplies the work, which at 1 takes a core from about 5 to 500 µs.
Shape any_call(uint64_t seed, int64_t index, double scale = 1);

// Whether its words go together, and libbmm has a product for its types.
bool is_legal(const Shape& shape);

}  // namespace bench
