// bmm-bench --layers: rows of activations against a layer's weights, as in inference.
#pragma once

#include <vector>

#include "arguments.hpp"

namespace bench::layers {

void list(const Arguments& arguments);
// `context` is of the device that the arguments name.
void run(const Context& context, const std::vector<int64_t>& thread_counts, const Arguments& arguments);

}  // namespace bench::layers
