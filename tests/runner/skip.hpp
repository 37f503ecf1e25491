// How a test says that it cannot run.
#pragma once

#include <string>

namespace runner {

// Prints why the running test case, or a part of it, cannot run here. The case then counts as skipped.
void skip(const std::string& reason);

}  // namespace runner
