// See support.hpp. Each kernel gives a thread one element at a time; none has tiles.
#include "cuda/kernels/support.hpp"
#include "cuda/tile/epilogue.cuh"

namespace bmm::cuda {
namespace {

__global__ void __launch_bounds__(kSupportThreads, 4)
    set_elements(const __grid_constant__ ElementwiseParams params) {
    const int64_t stride = int64_t{gridDim.x} * kSupportThreads;
    wait_for_earlier_kernels();
#pragma unroll 1
    for (int64_t index = params.first + int64_t{blockIdx.x} * kSupportThreads + thread_index();
         index < params.end; index += stride) {
        apply(params.operation, index);
    }
}

// The order of the additions depends only on the number of pieces. Scratch is small, so 32-bit indices
// suffice.
template <class Sum>
__global__ void __launch_bounds__(kSupportThreads) sum_pieces(const __grid_constant__ Tiling tiling) {
    __shared__ Sum shares[kSupportThreads];
    const Problem& problem = tiling.problem;
    const auto m = static_cast<uint32_t>(problem.m), n = static_cast<uint32_t>(problem.n);
    const uint32_t outputs = static_cast<uint32_t>(problem.batch_count()) * m * n;
    const int width = outputs_per_sum_block(tiling.pieces), sharers = kSupportThreads / width;
    const uint32_t output = blockIdx.x * width + thread_index() % width;

    Sum sum{};
    wait_for_earlier_kernels();
    if (output < outputs) {
        const Sum* const partial = as_global<Sum>(tiling.partial_sums) + output;
#pragma unroll 8
        for (int piece = thread_index() / width; piece < tiling.pieces; piece += sharers)
            sum = add(sum, partial[piece * outputs]);
    }
    shares[thread_index()] = sum;
    __syncthreads();
    if (thread_index() >= width || output >= outputs) return;
#pragma unroll 1
    for (int sharer = 1; sharer < sharers; ++sharer) sum = add(sum, shares[sharer * width + thread_index()]);
    finish_run(problem, Item{problem, output / n / m}, output / n % m, output % n, 1, Vector<Sum, 1>{{sum}});
}

template <int kCapacity>
__global__ void __launch_bounds__(kSupportThreads)
    upload_groups(const __grid_constant__ GroupUpload<kCapacity> upload) {
    const int word = static_cast<int>(blockIdx.x) * kSupportThreads + thread_index();
    wait_for_earlier_kernels();
    if (word >= upload.count * int{sizeof(GroupEntry) / 8}) return;
    as_global<uint64_t>(upload.destination)[word] = reinterpret_cast<const uint64_t*>(upload.entries)[word];
}

template <class Params>
const void* address_of(void (*kernel)(Params)) {
    return reinterpret_cast<const void*>(kernel);
}

}  // namespace

std::span<const int> built_architectures() {
    static constexpr int kArchitectures[] = {__CUDA_ARCH_LIST__};
    return kArchitectures;
}

const void* elementwise_kernel() {
    return address_of(set_elements);
}

const void* sum_pieces_kernel(bmm_dtype sum_type) {
    switch (sum_type) {
        case BMM_F64: return address_of(sum_pieces<double>);
        case BMM_I32: return address_of(sum_pieces<int32_t>);
        case BMM_C64: return address_of(sum_pieces<Complex<float>>);
        case BMM_C128: return address_of(sum_pieces<Complex<double>>);
        default: return address_of(sum_pieces<float>);
    }
}

const void* group_upload_kernel(int capacity) {
    return capacity == kFewGroups ? address_of(upload_groups<kFewGroups>)
                                  : address_of(upload_groups<kManyGroups>);
}

}  // namespace bmm::cuda
