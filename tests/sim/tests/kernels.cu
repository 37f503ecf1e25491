// Small kernels that are correct until asked to plant a fault.
#include "kernels.hpp"

namespace test {
namespace {

__device__ unsigned shared_address(const void* pointer) {
    return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

__device__ void start_mbarrier(uint64_t& barrier, int arrivals) {
    if (threadIdx.x == 0)
        asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(&barrier)), "r"(arrivals)
                     : "memory");
    __syncthreads();
}

__device__ void wait_for_first_phase(uint64_t& barrier) {
    asm volatile(
        "{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra again; }" ::"r"(
            shared_address(&barrier))
        : "memory");
}

__device__ void copy_async(float* to, const float* from) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared_address(to)), "l"(from) : "memory");
}

__device__ void fence_proxy() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

__device__ void meet_cluster() {
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

__device__ unsigned mirrored() {
    return kThreads - 1 - threadIdx.x;
}

__global__ void reverse_with_barrier(Arguments a) {
    __shared__ float tile[kThreads];
    tile[threadIdx.x] = a.in[threadIdx.x];
    if (a.fault != 1) __syncthreads();
    a.out[threadIdx.x] = tile[mirrored()];
    if (a.fault != 2) __syncthreads();
    tile[threadIdx.x] = 0;
}

__global__ void reverse_with_async(Arguments a) {
    __shared__ float tile[kThreads];
    copy_async(&tile[threadIdx.x], &a.in[threadIdx.x]);
    asm volatile("cp.async.commit_group;" ::: "memory");
    if (a.fault == 2) __syncthreads();
    if (a.fault != 1) asm volatile("cp.async.wait_group 0;" ::: "memory");
    if (a.fault != 2) __syncthreads();
    a.out[threadIdx.x] = tile[mirrored()];
}

__global__ void reverse_with_bulk(Arguments a) {
    alignas(16) __shared__ float tile[kThreads];
    __shared__ uint64_t barrier;
    start_mbarrier(barrier, 1);
    if (threadIdx.x == 0) {
        constexpr int kHalf = sizeof tile / 2;
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared_address(&barrier)),
                     "r"(2 * kHalf + a.fault)
                     : "memory");
        for (int first = 0; first < kThreads; first += kThreads / 2) {
            asm volatile(
                "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
                    "r"(shared_address(tile + first)),
                "l"(a.in + first), "n"(kHalf), "r"(shared_address(&barrier))
                : "memory");
        }
    }
    wait_for_first_phase(barrier);
    a.out[threadIdx.x] = tile[mirrored()];
}

__global__ void reverse_and_bulk_store(Arguments a) {
    alignas(16) __shared__ float tile[kThreads];
    tile[mirrored()] = a.in[threadIdx.x];
    if (a.fault != 1) fence_proxy();
    __syncthreads();
    if (threadIdx.x != 0) return;
    asm volatile(
        "cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2; cp.async.bulk.commit_group;" ::"l"(
            a.out),
        "r"(shared_address(tile)), "n"(sizeof tile)
        : "memory");
    if (a.fault == 2) tile[1] = -1;
    if (a.fault != 3) asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}

__global__ void reverse_with_copy_arrival(Arguments a) {
    __shared__ float tile[kThreads];
    __shared__ uint64_t barrier;
    start_mbarrier(barrier, kThreads);
    copy_async(&tile[threadIdx.x], &a.in[threadIdx.x]);
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(shared_address(&barrier))
                 : "memory");
    wait_for_first_phase(barrier);
    a.out[threadIdx.x] = tile[mirrored()];
}

__global__ void swap_in_warp(Arguments a) {
    __shared__ float tile[kThreads];
    tile[threadIdx.x] = a.in[threadIdx.x];
    if (a.fault != 1) __syncwarp();
    a.out[threadIdx.x] = tile[threadIdx.x ^ 1];
}

__global__ void copy(Arguments a) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < a.n + a.fault) a.out[i] = a.in[i];
}

__global__ void copy_vectors(Arguments a) {
    const int i = threadIdx.x;
    if (i < a.n) reinterpret_cast<float4*>(a.out)[i] = reinterpret_cast<const float4*>(a.in + a.fault)[i];
}

__global__ void named_barriers(Arguments a) {
    asm volatile("bar.sync %0, %1;" ::"r"(threadIdx.x < kThreads / 2 ? 1 : 1 + a.fault), "n"(kThreads)
                 : "memory");
    a.out[threadIdx.x] = a.in[threadIdx.x];
}

// With offsets of zero, every core matrix of A and B is the same 8 x 8 of ones.
__global__ void wgmma_of_ones(Arguments a) {
    alignas(128) __shared__ uint32_t ones[32];
    if (threadIdx.x < 32) ones[threadIdx.x] = 0x3C003C00;
    if (a.fault != 2) fence_proxy();
    __syncthreads();
    const uint64_t descriptor = shared_address(ones) >> 4;
    float sums[4] = {};
    asm volatile(
        "wgmma.fence.sync.aligned;"
        "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;"
        "wgmma.commit_group.sync.aligned;"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "l"(descriptor)
        : "memory");
    if (a.fault == 3) ones[threadIdx.x % 32] = 0;
    if (a.fault != 1) asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    a.out[threadIdx.x] = sums[0];
}

__global__ __cluster_dims__(2) void swap_blocks(Arguments a) {
    __shared__ float tile[kThreads];
    const unsigned i = blockIdx.x * kThreads + threadIdx.x;
    tile[threadIdx.x] = a.in[i];
    meet_cluster();
    a.out[i] = static_cast<const float*>(__cluster_map_shared_rank(tile, blockIdx.x ^ 1))[threadIdx.x];
    if (a.fault != 1) meet_cluster();
}

__global__ void turnstile(Arguments a) {
    if (threadIdx.x != 0) return;
    volatile float* turn = a.out;
    while (*turn != static_cast<float>(blockIdx.x)) __nanosleep(20);
    atomicAdd(a.out, 1.0F);
}

__global__ void strided(Arguments a) {
    __shared__ float tile[32 * kThreads];
    tile[threadIdx.x * a.n] = a.in[threadIdx.x * a.n];
    __syncthreads();
    a.out[threadIdx.x] = tile[0];
}

}  // namespace

const void* kernel(Kernel which) {
    void (*const kernels[])(Arguments) = {reverse_with_barrier,
                                          reverse_with_async,
                                          reverse_with_bulk,
                                          reverse_and_bulk_store,
                                          reverse_with_copy_arrival,
                                          swap_in_warp,
                                          copy,
                                          copy_vectors,
                                          named_barriers,
                                          wgmma_of_ones,
                                          swap_blocks,
                                          turnstile,
                                          strided};
    return reinterpret_cast<const void*>(kernels[static_cast<int>(which)]);
}

namespace {

struct Table {
    long long entries[500];
};

struct Pair {
    double sum;
    int steps;
};

__device__ const float kWeights[4] = {0.5F, -1.25F, 3, 7};

// Has a call frame, a local array, a divergent loop and a pointer to the kernel's parameter.
__host__ __device__ __noinline__ Pair walk(const Table& table, unsigned start, signed char bias) {
    int visits[8] = {};
    Pair pair{0, 0};
    for (unsigned at = start % 400 + 1; at != 1; at = at % 2 == 0 ? at / 2 : 3 * at + 1, ++pair.steps) {
        pair.sum += static_cast<double>(table.entries[at % 500] * bias + visits[at % 8]++);
    }
    return pair;
}

__host__ __device__ void math(const Table& table, const float* weights, double x, double* out) {
    const auto f = static_cast<float>(x);
    const auto wide = static_cast<long long>(x * 1e12);
    const auto i = static_cast<int>(wide >> 14);
    const auto u = static_cast<unsigned>(wide);
    const auto s = static_cast<short>(i);
    const Pair first = walk(table, u, -3), second = u % 3 == 0 ? walk(table, u / 7, 5) : first;
    const auto list = [&out](auto... values) { ((*out++ = static_cast<double>(values)), ...); };
    list(erff(f), expf(f), tanhf(f), logf(f * f + 1), sqrtf(f + 9), sinf(f * 1e6F), 1 / f, floorf(f),
         fmaxf(f, 1), f * weights[u % 4]);
    list(erf(x), exp(x), tanh(x), log(x * x + 1), sqrt(x + 9), sin(x * 1e9), cos(x), 1 / x, rint(x),
         pow(x + 9, x));
    list(i / 7, i % (s | 1), u / (u % 97 + 1), wide / (i | 1), wide % 1000003, u << u % 32 | u >> 9,
         i >> u % 31, s / 3, s < i % 999, static_cast<signed char>(u),
         static_cast<unsigned>(static_cast<unsigned __int128>(wide) * u * u >> 64), table.entries[u % 500]);
    list(first.sum, first.steps, second.sum, second.steps);
}

__global__ void math_kernel(const __grid_constant__ Table table, const double* inputs, int count,
                            double* results) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) math(table, kWeights, inputs[i], results + i * kMathResults);
}

Table squares() {
    Table table{};
    for (long long i = 0; i < 500; ++i) table.entries[i] = i * i - 1000;
    return table;
}

}  // namespace

void math_on_host(const double* inputs, int count, double* results) {
    const float weights[4] = {0.5F, -1.25F, 3, 7};
    for (int i = 0; i < count; ++i) math(squares(), weights, inputs[i], results + i * kMathResults);
}

void math_on_device(const double* inputs, int count, double* results) {
    math_kernel<<<(count + 47) / 48, 48>>>(squares(), inputs, count, results);
}

}  // namespace test
