// The exported names: gemm and gemv, alone and in MKL's two kinds of batch, for Fortran and for CBLAS.
// Fortran's hidden lengths of strings are not needed.
#include "calls.hpp"

using namespace bmm::blas;

// NOLINTBEGIN(bugprone-macro-parentheses,readability-identifier-naming): T is a type, and the names are
// BLAS's
#define BMM_FORTRAN_ROUTINES(t, LETTER, T)                                                                   \
    void t##gemm_(const char* trans_a, const char* trans_b, const int* m, const int* n, const int* k,        \
                  const T* alpha, const T* a, const int* lda, const T* b, const int* ldb, const T* beta,     \
                  T* c, const int* ldc) noexcept {                                                           \
        run_one({LETTER "GEMM ", false},                                                                     \
                Gemm<T>{BMM_COL_MAJOR, transpose_of(*trans_a), transpose_of(*trans_b), *m, *n, *k, *alpha,   \
                        *lda, *ldb, *beta, *ldc},                                                            \
                a, b, c);                                                                                    \
    }                                                                                                        \
    void t##gemm_batch_strided_(                                                                             \
        const char* trans_a, const char* trans_b, const int* m, const int* n, const int* k, const T* alpha,  \
        const T* a, const int* lda, const int* stride_a, const T* b, const int* ldb, const int* stride_b,    \
        const T* beta, T* c, const int* ldc, const int* stride_c, const int* count) noexcept {               \
        run_strided({LETTER "GEMM_BATCH_STRIDED", false},                                                    \
                    Gemm<T>{BMM_COL_MAJOR, transpose_of(*trans_a), transpose_of(*trans_b), *m, *n, *k,       \
                            *alpha, *lda, *ldb, *beta, *ldc},                                                \
                    a, b, c, {*stride_a, *stride_b, *stride_c}, *count);                                     \
    }                                                                                                        \
    void t##gemm_batch_(const char* trans_a, const char* trans_b, const int* m, const int* n, const int* k,  \
                        const T* alpha, const T* const* a, const int* lda, const T* const* b,                \
                        const int* ldb, const T* beta, T* const* c, const int* ldc, const int* count,        \
                        const int* sizes) noexcept {                                                         \
        gemm_groups({LETTER "GEMM_BATCH", false}, BMM_COL_MAJOR, trans_a, trans_b, m, n, k, alpha, a, lda,   \
                    b, ldb, beta, c, ldc, *count, sizes);                                                    \
    }                                                                                                        \
    void t##gemv_(const char* trans, const int* m, const int* n, const T* alpha, const T* a, const int* lda, \
                  const T* x, const int* incx, const T* beta, T* y, const int* incy) noexcept {              \
        run_one({LETTER "GEMV ", false},                                                                     \
                Gemv<T>{BMM_COL_MAJOR, transpose_of(*trans), *m, *n, *alpha, *lda, *incx, *beta, *incy}, a,  \
                x, y);                                                                                       \
    }                                                                                                        \
    void t##gemv_batch_strided_(const char* trans, const int* m, const int* n, const T* alpha, const T* a,   \
                                const int* lda, const int* stride_a, const T* x, const int* incx,            \
                                const int* stride_x, const T* beta, T* y, const int* incy,                   \
                                const int* stride_y, const int* count) noexcept {                            \
        run_strided({LETTER "GEMV_BATCH_STRIDED", false},                                                    \
                    Gemv<T>{BMM_COL_MAJOR, transpose_of(*trans), *m, *n, *alpha, *lda, *incx, *beta, *incy}, \
                    a, x, y, {*stride_a, *stride_x, *stride_y}, *count);                                     \
    }                                                                                                        \
    void t##gemv_batch_(const char* trans, const int* m, const int* n, const T* alpha, const T* const* a,    \
                        const int* lda, const T* const* x, const int* incx, const T* beta, T* const* y,      \
                        const int* incy, const int* count, const int* sizes) noexcept {                      \
        gemv_groups({LETTER "GEMV_BATCH", false}, BMM_COL_MAJOR, trans, m, n, alpha, a, lda, x, incx, beta,  \
                    y, incy, *count, sizes);                                                                 \
    }

#define BMM_CBLAS_ROUTINES(t, T)                                                                             \
    void cblas_##t##gemm(int layout, int trans_a, int trans_b, int m, int n, int k, Scalar<T> alpha,         \
                         const T* a, int lda, const T* b, int ldb, Scalar<T> beta, T* c, int ldc) noexcept { \
        run_one({__func__, true},                                                                            \
                Gemm<T>{layout, trans_a, trans_b, m, n, k, value_of(alpha), lda, ldb, value_of(beta), ldc},  \
                a, b, c);                                                                                    \
    }                                                                                                        \
    void cblas_##t##gemm_batch_strided(int layout, int trans_a, int trans_b, int m, int n, int k,            \
                                       Scalar<T> alpha, const T* a, int lda, int stride_a, const T* b,       \
                                       int ldb, int stride_b, Scalar<T> beta, T* c, int ldc, int stride_c,   \
                                       int count) noexcept {                                                 \
        run_strided(                                                                                         \
            {__func__, true},                                                                                \
            Gemm<T>{layout, trans_a, trans_b, m, n, k, value_of(alpha), lda, ldb, value_of(beta), ldc}, a,   \
            b, c, {stride_a, stride_b, stride_c}, count);                                                    \
    }                                                                                                        \
    void cblas_##t##gemm_batch(int layout, const int* trans_a, const int* trans_b, const int* m,             \
                               const int* n, const int* k, const T* alpha, const T* const* a,                \
                               const int* lda, const T* const* b, const int* ldb, const T* beta,             \
                               T* const* c, const int* ldc, int count, const int* sizes) noexcept {          \
        gemm_groups({__func__, true}, layout, trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c,     \
                    ldc, count, sizes);                                                                      \
    }                                                                                                        \
    void cblas_##t##gemv(int layout, int trans, int m, int n, Scalar<T> alpha, const T* a, int lda,          \
                         const T* x, int incx, Scalar<T> beta, T* y, int incy) noexcept {                    \
        run_one({__func__, true},                                                                            \
                Gemv<T>{layout, trans, m, n, value_of(alpha), lda, incx, value_of(beta), incy}, a, x, y);    \
    }                                                                                                        \
    void cblas_##t##gemv_batch_strided(int layout, int trans, int m, int n, Scalar<T> alpha, const T* a,     \
                                       int lda, int stride_a, const T* x, int incx, int stride_x,            \
                                       Scalar<T> beta, T* y, int incy, int stride_y, int count) noexcept {   \
        run_strided({__func__, true},                                                                        \
                    Gemv<T>{layout, trans, m, n, value_of(alpha), lda, incx, value_of(beta), incy}, a, x, y, \
                    {stride_a, stride_x, stride_y}, count);                                                  \
    }                                                                                                        \
    void cblas_##t##gemv_batch(int layout, const int* trans, const int* m, const int* n, const T* alpha,     \
                               const T* const* a, const int* lda, const T* const* x, const int* incx,        \
                               const T* beta, T* const* y, const int* incy, int count,                       \
                               const int* sizes) noexcept {                                                  \
        gemv_groups({__func__, true}, layout, trans, m, n, alpha, a, lda, x, incx, beta, y, incy, count,     \
                    sizes);                                                                                  \
    }

extern "C" {
BMM_FORTRAN_ROUTINES(s, "S", float)
BMM_FORTRAN_ROUTINES(d, "D", double)
BMM_FORTRAN_ROUTINES(c, "C", std::complex<float>)
BMM_FORTRAN_ROUTINES(z, "Z", std::complex<double>)
BMM_CBLAS_ROUTINES(s, float)
BMM_CBLAS_ROUTINES(d, double)
BMM_CBLAS_ROUTINES(c, std::complex<float>)
BMM_CBLAS_ROUTINES(z, std::complex<double>)
}
// NOLINTEND(bugprone-macro-parentheses,readability-identifier-naming)
