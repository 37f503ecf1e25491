// libbmm inside a CUDA program that has its own stream, memory and kernel, and captures them all in a graph.
// Each launch multiplies a batch of column vectors by a shared rotation, then adds 1 to every element.
#include <bmm/bmm.h>
#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

constexpr int kSize = 32, kBatch = 8, kLaunches = 5, kCount = kSize * kBatch;

void stop_if(bool failed, const char* reason) {
    if (!failed) return;
    std::fprintf(stderr, "%s\n", reason);
    std::exit(EXIT_FAILURE);
}

void check(cudaError_t error) {
    stop_if(error != cudaSuccess, cudaGetErrorString(error));
}

void check(bmm_status status) {
    stop_if(status != BMM_OK, bmm_last_error());
}

__global__ void add_one(const float* from, float* to) {
    to[threadIdx.x] = from[threadIdx.x] + 1;
}

float* to_device(const std::vector<float>& values, cudaStream_t stream) {
    float* memory = nullptr;
    check(cudaMalloc(&memory, values.size() * sizeof(float)));
    check(cudaMemcpyAsync(memory, values.data(), values.size() * sizeof(float), cudaMemcpyHostToDevice,
                          stream));
    check(cudaStreamSynchronize(stream));
    return memory;
}

}  // namespace

int main() {
    cudaStream_t cuda_stream = nullptr;
    check(cudaStreamCreateWithFlags(&cuda_stream, cudaStreamNonBlocking));
    bmm_context* context = nullptr;
    bmm_stream* stream = nullptr;
    check(bmm_context_create("cuda:0", nullptr, &context));
    check(bmm_stream_wrap_cuda(context, cuda_stream, &stream));

    // Column-major, as in cuBLAS: row i of the rotation picks element i + 1.
    std::vector<float> rotation(kSize * kSize), vectors(kCount);
    for (int i = 0; i < kSize; ++i) rotation[i + (i + 1) % kSize * kSize] = 1;
    for (int i = 0; i < kCount; ++i) vectors[i] = static_cast<float>(i);
    float* const a = to_device(rotation, cuda_stream);
    float* const x = to_device(vectors, cuda_stream);
    float* const y = to_device(vectors, cuda_stream);

    cudaGraph_t graph = nullptr;
    check(cudaStreamBeginCapture(cuda_stream, cudaStreamCaptureModeGlobal));
    check(bmm_sgemm_strided_batched(stream, BMM_COL_MAJOR, BMM_NO_TRANS, BMM_NO_TRANS, kSize, 1, kSize, 1, a,
                                    kSize, 0, x, kSize, kSize, 0, y, kSize, kSize, kBatch));
    add_one<<<1, kCount, 0, cuda_stream>>>(y, x);
    check(cudaStreamEndCapture(cuda_stream, &graph));

    cudaGraphExec_t executable = nullptr;
    check(cudaGraphInstantiate(&executable, graph, 0));
    for (int launch = 0; launch < kLaunches; ++launch) check(cudaGraphLaunch(executable, cuda_stream));

    check(cudaMemcpyAsync(vectors.data(), x, kCount * sizeof(float), cudaMemcpyDeviceToHost, cuda_stream));
    check(cudaStreamSynchronize(cuda_stream));
    for (int i = 0; i < kCount; ++i) {
        const int source = i / kSize * kSize + (i + kLaunches) % kSize;
        stop_if(vectors[i] != static_cast<float>(source + kLaunches), "an element is wrong");
    }
    std::printf("%d launches of a graph with %s, on %s: right\n", kLaunches, bmm_last_kernel(),
                bmm_context_model(context));

    check(cudaGraphExecDestroy(executable));
    check(cudaGraphDestroy(graph));
    bmm_stream_release(stream);
    bmm_context_release(context);
    for (float* memory : {a, x, y}) check(cudaFree(memory));
    check(cudaStreamDestroy(cuda_stream));
    return 0;
}
