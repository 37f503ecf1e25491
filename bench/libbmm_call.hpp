// The call that a user would write for a workload.
#pragma once

#include <functional>
#include <string>

#include "build.hpp"
#include "workload.hpp"

namespace bench {

// `kernel` forces one, unless it is empty. The build and the workload must outlive the call.
std::function<void()> libbmm_call(const Build& build, Workload& workload, const std::string& kernel);

// False for the shapes that bmm_matmul_tune cannot describe: ragged ones, and pointer arrays.
bool tune(const Build& build, Workload& workload);

}  // namespace bench
