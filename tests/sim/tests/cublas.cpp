// The stand-in cuBLAS: its products, and the rules that it enforces.
#include <cublas_v2.h>

#include <algorithm>
#include <cstdlib>

#include "support.hpp"

namespace test {
namespace {

// A call that is valid until a test changes it: two products of 2 x 4 by 4 x 2, of ones.
struct Gemm {
    cublasHandle_t handle = nullptr;
    Buffer<float> a{32}, b{32}, c{16};
    cublasOperation_t op_a = CUBLAS_OP_N;
    int m = 2, n = 2, k = 4, lda = 2, ldb = 4, ldc = 2, batch = 2;
    long long stride = 8, stride_c = 4;
    cudaDataType input = CUDA_R_32F, output = CUDA_R_32F;
    cublasComputeType_t compute = CUBLAS_COMPUTE_32F;
    alignas(16) float alpha[2] = {1, 0}, beta[4] = {};

    Gemm() {
        REQUIRE(cublasCreate(&handle) == CUBLAS_STATUS_SUCCESS);
        std::ranges::fill(a, 1);
        std::ranges::fill(b, 1);
    }
    Gemm(const Gemm&) = delete;
    Gemm& operator=(const Gemm&) = delete;
    ~Gemm() {
        bmm_sim_reset();
        cublasDestroy(handle);
    }

    cublasStatus_t call() const {
        return cublasGemmStridedBatchedEx(handle, op_a, CUBLAS_OP_N, m, n, k, alpha, a.data(), input, lda,
                                          stride, b.data(), input, ldb, stride, beta, c.data(), output, ldc,
                                          stride_c, batch, compute, CUBLAS_GEMM_DEFAULT);
    }
    void run() const {
        REQUIRE(call() == CUBLAS_STATUS_SUCCESS);
        REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
    }
};

TEST_CASE_FIXTURE(Gemm, "cuBLAS computes column-major products as stream work") {
    for (int i = 0; i < 16; ++i) a[i] = static_cast<float>(i);
    REQUIRE(call() == CUBLAS_STATUS_SUCCESS);
    CHECK(c[0] != c[0]);  // still poison
    REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
    CHECK(c[1] == 1 + 3 + 5 + 7);
    CHECK(c[4] == 8 + 10 + 12 + 14);

    op_a = CUBLAS_OP_T;
    lda = 4;
    alpha[0] = 2;
    beta[0] = -1;
    run();
    CHECK(c[1] == 2 * (4 + 5 + 6 + 7) - 16);
}

TEST_CASE_FIXTURE(Gemm, "cuBLAS handles complex, integer and reduced-precision types") {
    m = n = batch = ldc = 1;
    lda = 4;
    op_a = CUBLAS_OP_C;
    SUBCASE("conjugation") {
        input = output = CUDA_C_32F;
        alpha[1] = 2;
        run();
        CHECK((c[0] == 8 && c[1] == 16));  // (1 + 2i) * 4 * (1 - i) * (1 + i)
    }
    SUBCASE("int8") {
        input = CUDA_R_8I;
        run();
        CHECK(c[0] == 128 * 128 + 63 * 63);  // the bytes of 1.0F
    }
    SUBCASE("bf16") {
        input = CUDA_R_16BF;
        run();
        CHECK(c[0] == 2);
    }
    SUBCASE("tf32 only on request") {
        a[0] = 1024.25F;
        run();
        CHECK(c[0] == 1027.25F);
        compute = CUBLAS_COMPUTE_32F_FAST_TF32;
        run();
        CHECK(c[0] == 1027);
    }
    SUBCASE("or when the environment forces it") {
        a[0] = 1024.25F;
        setenv("NVIDIA_TF32_OVERRIDE", "1", 1);
        run();
        unsetenv("NVIDIA_TF32_OVERRIDE");
        CHECK(c[0] == 1027);
    }
}

TEST_CASE_FIXTURE(Gemm, "cuBLAS refuses what the manual forbids") {
    cublasStatus_t expected = CUBLAS_STATUS_INVALID_VALUE;
    SUBCASE("a short leading dimension") {
        ldb = 3;
    }
    SUBCASE("a leading dimension of zero, even when empty") {
        m = lda = 0;
    }
    SUBCASE("a negative size") {
        k = -1;
    }
    SUBCASE("overlapping outputs") {
        stride_c = 0;
    }
    SUBCASE("a combination of types that is not listed") {
        output = CUDA_R_16F;
        expected = CUBLAS_STATUS_NOT_SUPPORTED;
    }
    SUBCASE("int8 with a leading dimension off 4") {
        input = CUDA_R_8I;
        output = CUDA_R_32I;
        compute = CUBLAS_COMPUTE_32I;
        expected = CUBLAS_STATUS_NOT_SUPPORTED;
    }
    SUBCASE("another current context") {
        REQUIRE(cudaSetDevice(1) == cudaSuccess);
        expected = CUBLAS_STATUS_EXECUTION_FAILED;
    }
    SUBCASE("a planned failure") {
        bmm_sim_fail_call("cublasGemmStridedBatchedEx", 1, 0);
        expected = CUBLAS_STATUS_ALLOC_FAILED;
    }
    CHECK(call() == expected);
    REQUIRE(cudaSetDevice(0) == cudaSuccess);
    CHECK(cublasSetWorkspace(handle, a.data() + 4, 16) == CUBLAS_STATUS_INVALID_VALUE);
}

TEST_CASE_FIXTURE(Gemm, "cuBLAS checks its memory when it runs") {
    SUBCASE("a matrix that leaves its allocation") {
        batch = 5;
        REQUIRE(call() == CUBLAS_STATUS_SUCCESS);
        CHECK(cudaDeviceSynchronize() == cudaErrorIllegalAddress);
    }
    SUBCASE("entries of a pointer array, which fast modes need aligned") {
        const Buffer<void*> entries(3);
        entries[0] = a.data() + 1;
        entries[1] = b.data();
        entries[2] = c.data();
        for (const cublasComputeType_t mode : {CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_32F_FAST_TF32}) {
            REQUIRE(cublasGemmBatchedEx(handle, op_a, CUBLAS_OP_N, m, n, k, alpha, &entries[0], input, lda,
                                        &entries[1], input, ldb, beta, &entries[2], output, ldc, 1, mode,
                                        CUBLAS_GEMM_DEFAULT) == CUBLAS_STATUS_SUCCESS);
            CHECK(cudaDeviceSynchronize() ==
                  (mode == CUBLAS_COMPUTE_32F ? cudaSuccess : cudaErrorMisalignedAddress));
            CHECK(c[3] == 4);
        }
    }
}

TEST_CASE_FIXTURE(Gemm, "cuBLAS products can be captured, but creating a handle cannot") {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    REQUIRE(cublasSetStream(handle, cudaStreamPerThread) == CUBLAS_STATUS_SUCCESS);
    REQUIRE(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal) == cudaSuccess);
    REQUIRE(call() == CUBLAS_STATUS_SUCCESS);
    REQUIRE(cudaStreamEndCapture(cudaStreamPerThread, &graph) == cudaSuccess);
    REQUIRE(cudaGraphInstantiate(&executable, graph, 0) == cudaSuccess);
    REQUIRE(cudaGraphLaunch(executable, nullptr) == cudaSuccess);
    REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
    CHECK(c[7] == 4);
    CHECK((cudaGraphExecDestroy(executable) == cudaSuccess && cudaGraphDestroy(graph) == cudaSuccess));

    cublasHandle_t late = nullptr;
    REQUIRE(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal) == cudaSuccess);
    CHECK(cublasCreate(&late) == CUBLAS_STATUS_NOT_INITIALIZED);
    CHECK(cudaStreamEndCapture(cudaStreamPerThread, &graph) == cudaErrorStreamCaptureInvalidated);
    CHECK(usage().live_cublas_handles == 1);
}

}  // namespace
}  // namespace test
