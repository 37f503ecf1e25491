/* Broken stand-ins, to show that the benchmark notices: an OpenBLAS whose sgemm writes nothing and whose
 * dgemm dies, and a bmm_sgemm that fills C with ones. */
#include <bmm/bmm.h>
#include <stdlib.h>

const char* openblas_get_config(void) {
    return "faulty";
}

void cblas_sgemm(void) {}

void cblas_dgemm(void) {
    _Exit(EXIT_FAILURE);
}

bmm_status bmm_sgemm(bmm_stream* stream, bmm_layout layout, bmm_transpose trans_a, bmm_transpose trans_b,
                     int64_t m, int64_t n, int64_t k, float alpha, const float* a, int64_t lda,
                     const float* b, int64_t ldb, float beta, float* c, int64_t ldc) {
    for (int64_t i = 0; i < m * n; ++i) c[i] = 1;
    return BMM_OK;
}
