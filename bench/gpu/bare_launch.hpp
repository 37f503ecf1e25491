// The least that any library could spend on the host: launching a kernel that does nothing.
#pragma once

#include <cuda_runtime_api.h>

namespace bench {

cudaError_t launch_empty_kernel(cudaStream_t stream);

}  // namespace bench
