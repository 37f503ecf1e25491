// The cuBLAS and cuBLASLt calls that only the benchmark makes, restated as the stand-in's own gemm calls.
#include <cublasLt.h>
#include <cublas_v2.h>

#include <cstring>

namespace {

template <class T, class Scalar>
cublasStatus_t gemv(cudaDataType type, cublasComputeType_t compute, cublasHandle_t handle,
                    cublasOperation_t op, int m, int n, const Scalar* alpha, const T* a, int lda,
                    long long a_stride, const T* x, int incx, long long x_stride, const Scalar* beta, T* y,
                    int incy, long long y_stride, int batch) {
    // As rows, whose leading dimensions are the increments: y' = x' op(A)'.
    if (op == CUBLAS_OP_C) return CUBLAS_STATUS_NOT_SUPPORTED;
    const bool plain = op == CUBLAS_OP_N;
    return cublasGemmStridedBatchedEx(handle, CUBLAS_OP_N, plain ? CUBLAS_OP_T : CUBLAS_OP_N, 1,
                                      plain ? m : n, plain ? n : m, alpha, x, type, incx, x_stride, a, type,
                                      lda, a_stride, beta, y, type, incy, y_stride, batch, compute,
                                      CUBLAS_GEMM_DEFAULT);
}

struct Matrix {
    cudaDataType type;
    uint64_t rows, columns;
    int64_t ld, stride = 0;
    int32_t batch = 1;
};

struct Matmul {
    cublasComputeType_t compute;
    int32_t op_a = CUBLAS_OP_N, op_b = CUBLAS_OP_N;
};

const Matrix& matrix(cublasLtMatrixLayout_t layout) {
    return *reinterpret_cast<Matrix*>(layout);
}

template <class T>
cublasStatus_t set(T& field, const void* value, size_t bytes) {
    if (bytes != sizeof field) return CUBLAS_STATUS_INVALID_VALUE;
    std::memcpy(&field, value, bytes);
    return CUBLAS_STATUS_SUCCESS;
}

template <class Opaque, class T>
cublasStatus_t create(Opaque** handle, const T& value) {
    *handle = reinterpret_cast<Opaque*>(new T(value));
    return CUBLAS_STATUS_SUCCESS;
}

template <class T>
cublasStatus_t destroy(void* handle) {
    delete static_cast<T*>(handle);
    return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define DEFINE_GEMV(name, T, Scalar, type, compute)                                                        \
    cublasStatus_t name(cublasHandle_t handle, cublasOperation_t op, int m, int n, const Scalar* alpha,    \
                        const T* a, int lda, long long a_stride, const T* x, int incx, long long x_stride, \
                        const Scalar* beta, T* y, int incy, long long y_stride, int batch) {               \
        return gemv(type, compute, handle, op, m, n, alpha, a, lda, a_stride, x, incx, x_stride, beta, y,  \
                    incy, y_stride, batch);                                                                \
    }
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_GEMV(cublasSgemvStridedBatched, float, float, CUDA_R_32F, CUBLAS_COMPUTE_32F)
DEFINE_GEMV(cublasDgemvStridedBatched, double, double, CUDA_R_64F, CUBLAS_COMPUTE_64F)
DEFINE_GEMV(cublasCgemvStridedBatched, cuComplex, cuComplex, CUDA_C_32F, CUBLAS_COMPUTE_32F)
DEFINE_GEMV(cublasZgemvStridedBatched, cuDoubleComplex, cuDoubleComplex, CUDA_C_64F, CUBLAS_COMPUTE_64F)
DEFINE_GEMV(cublasHSHgemvStridedBatched, __half, float, CUDA_R_16F, CUBLAS_COMPUTE_32F)
DEFINE_GEMV(cublasTSTgemvStridedBatched, __nv_bfloat16, float, CUDA_R_16BF, CUBLAS_COMPUTE_32F)

cublasStatus_t cublasGemmGroupedBatchedEx(cublasHandle_t handle, const cublasOperation_t op_a[],
                                          const cublasOperation_t op_b[], const int m[], const int n[],
                                          const int k[], const void* alphas, const void* const a[],
                                          cudaDataType a_type, const int lda[], const void* const b[],
                                          cudaDataType b_type, const int ldb[], const void* betas,
                                          void* const c[], cudaDataType c_type, const int ldc[], int groups,
                                          const int counts[], cublasComputeType_t compute) {
    if (a_type != CUDA_R_16F && a_type != CUDA_R_16BF && a_type != CUDA_R_32F && a_type != CUDA_R_64F) {
        return CUBLAS_STATUS_NOT_SUPPORTED;
    }
    const size_t scalar_bytes = a_type == CUDA_R_64F ? 8 : 4;
    for (int g = 0, first = 0; g < groups; first += counts[g++]) {
        const cublasStatus_t status = cublasGemmBatchedEx(
            handle, op_a[g], op_b[g], m[g], n[g], k[g], static_cast<const char*>(alphas) + g * scalar_bytes,
            a + first, a_type, lda[g], b + first, b_type, ldb[g],
            static_cast<const char*>(betas) + g * scalar_bytes, c + first, c_type, ldc[g], counts[g], compute,
            CUBLAS_GEMM_DEFAULT);
        if (status != CUBLAS_STATUS_SUCCESS) return status;
    }
    return CUBLAS_STATUS_SUCCESS;
}

// cuBLASLt has one algorithm here, for the types that cuBLAS has.

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
    return cublasCreate_v2(reinterpret_cast<cublasHandle_t*>(handle));
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
    return cublasDestroy_v2(reinterpret_cast<cublasHandle_t>(handle));
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t ld) {
    return create(layout, Matrix{type, rows, columns, ld});
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
    return destroy<Matrix>(layout);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t attribute, const void* value,
                                                size_t bytes) {
    Matrix& changed = *reinterpret_cast<Matrix*>(layout);
    if (attribute == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) return set(changed.batch, value, bytes);
    if (attribute == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET) return set(changed.stride, value, bytes);
    return CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* matmul, cublasComputeType_t compute,
                                        cudaDataType) {
    return create(matmul, Matmul{compute});
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t matmul) {
    return destroy<Matmul>(matmul);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmul,
                                              cublasLtMatmulDescAttributes_t attribute, const void* value,
                                              size_t bytes) {
    Matmul& changed = *reinterpret_cast<Matmul*>(matmul);
    if (attribute == CUBLASLT_MATMUL_DESC_TRANSA) return set(changed.op_a, value, bytes);
    if (attribute == CUBLASLT_MATMUL_DESC_TRANSB) return set(changed.op_b, value, bytes);
    return CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
    return create(preference, cublasLtMatmulPreferenceOpaque_t{});
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
    return destroy<cublasLtMatmulPreferenceOpaque_t>(preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void*, size_t bytes) {
    const size_t expected = attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES ? 8 : 4;
    return bytes == expected ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t, int,
                                              cublasLtMatmulHeuristicResult_t results[], int* count) {
    if (matrix(a).type == CUDA_R_8F_E4M3 || matrix(a).type == CUDA_R_8F_E5M2)
        return CUBLAS_STATUS_NOT_SUPPORTED;
    results[0] = {};
    *count = 1;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t lt_handle, cublasLtMatmulDesc_t matmul, const void* alpha,
                              const void* a_data, cublasLtMatrixLayout_t a_layout, const void* b_data,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c_data,
                              cublasLtMatrixLayout_t c_layout, void* d_data, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t*, void*, size_t, cudaStream_t stream) {
    if (c_data != d_data || c_layout != d_layout) return CUBLAS_STATUS_NOT_SUPPORTED;
    const auto [compute, op_a, op_b] = *reinterpret_cast<Matmul*>(matmul);
    const Matrix &a = matrix(a_layout), &b = matrix(b_layout), &d = matrix(d_layout);
    const bool plain_a = op_a == CUBLAS_OP_N, plain_b = op_b == CUBLAS_OP_N;
    const uint64_t k = plain_a ? a.columns : a.rows;
    if ((plain_a ? a.rows : a.columns) != d.rows || (plain_b ? b.columns : b.rows) != d.columns ||
        (plain_b ? b.rows : b.columns) != k || a.batch != d.batch || b.batch != d.batch) {
        return CUBLAS_STATUS_INVALID_VALUE;
    }
    auto* handle = reinterpret_cast<cublasHandle_t>(lt_handle);
    if (const cublasStatus_t status = cublasSetStream_v2(handle, stream)) return status;
    return cublasGemmStridedBatchedEx(handle, static_cast<cublasOperation_t>(op_a),
                                      static_cast<cublasOperation_t>(op_b), d.rows, d.columns, k, alpha,
                                      a_data, a.type, a.ld, a.stride, b_data, b.type, b.ld, b.stride, beta,
                                      d_data, d.type, d.ld, d.stride, d.batch, compute, CUBLAS_GEMM_DEFAULT);
}
