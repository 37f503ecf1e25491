// The empty kernel.
#include <cuda_runtime.h>

#include "gpu/bare_launch.hpp"

namespace bench {
namespace {

__global__ void empty_kernel() {}

}  // namespace

cudaError_t launch_empty_kernel(cudaStream_t stream) {
    return cudaLaunchKernel(empty_kernel, dim3(1), dim3(32), nullptr, 0, stream);
}

}  // namespace bench
