/* Broken stand-ins, to show that the benchmark of layers notices: an MKL whose f32 product writes nothing and
 * which dies on bf16, and a bmm_tensor_pack that loses the weights. */
#include <bmm/bmm.h>
#include <stdio.h>
#include <stdlib.h>

void MKL_Get_Version_String(char* text, int length) {
    snprintf(text, (size_t)length, "faulty");
}

size_t cblas_sgemm_pack_get_size(void) {
    return 1;
}

void cblas_sgemm_pack(void) {}

void cblas_sgemm_compute(void) {}

size_t cblas_gemm_bf16bf16f32_pack_get_size(void) {
    _Exit(EXIT_FAILURE);
}

void cblas_gemm_bf16bf16f32_compute(void) {}

bmm_status bmm_tensor_pack(bmm_stream* stream, const bmm_tensor* data, const bmm_pack_options* options,
                           bmm_tensor** out) {
    const int64_t shape[] = {options->k, bmm_tensor_shape(data)[0]};
    return bmm_tensor_create(stream, BMM_F32, 2, shape, out);
}
