/* Ordinary arrays on the CPU, as with MKL or OpenBLAS: a strided batch, then options, then groups. */
#include "../example.h"

static void expect_values(const char* what, const float* found, const float* expected, int count) {
    for (int i = 0; i < count; ++i) expect_near(what, found[i], expected[i], 0);
    printf("%s: right, by %s\n", what, bmm_last_kernel());
}

int main(void) {
    bmm_context* cpu;
    const bmm_context_options settings = {.struct_size = sizeof settings, .threads = 2};
    check(bmm_context_create("cpu", &settings, &cpu));
    bmm_stream* stream = bmm_context_default_stream(cpu);

    /* Two row-major 2x2 @ 2x1 products. A stride of 0 shares b. */
    const float a[] = {1, 2, 3, 4, 5, 6, 7, 8}, b[] = {10, 1};
    float c[4];
    check(bmm_sgemm_strided_batched(stream, BMM_ROW_MAJOR, BMM_NO_TRANS, BMM_NO_TRANS, 2, 1, 2, 1, a, 2, 4, b,
                                    1, 0, 0, c, 1, 2, 2));
    expect_values("a strided batch", c, (float[]){12, 34, 56, 78}, 4);

    /* The same with int8 weights, a bias and a ReLU. */
    const int8_t weights[] = {10, 1};
    float shift = -40;
    bmm_tensor* bias;
    check(bmm_tensor_wrap(cpu, &shift, BMM_F32, 0, NULL, NULL, &bias));
    const bmm_matmul_options options = {
        .struct_size = sizeof options, .activation = BMM_ACTIVATION_RELU, .bias = bias};
    check(bmm_gemm_strided_batched_ex(stream, BMM_ROW_MAJOR, BMM_NO_TRANS, BMM_NO_TRANS, 2, 1, 2, 1, a,
                                      BMM_F32, 2, 4, weights, BMM_I8, 1, 0, 0, c, BMM_F32, 1, 2, 2,
                                      &options));
    expect_values("an epilogue", c, (float[]){0, 0, 16, 38}, 4);

    /* Two sizes in one call. The fields: transposes, m, n, k, lda, ldb, ldc, count, alpha, beta. */
    const bmm_gemm_group groups[] = {{BMM_NO_TRANS, BMM_NO_TRANS, 2, 1, 2, 2, 1, 1, 1, 1, 0, 0, 0},
                                     {BMM_NO_TRANS, BMM_NO_TRANS, 1, 1, 1, 1, 1, 1, 2, 2, 0, 0, 0}};
    const void *a_list[] = {a, a + 4, a + 5}, *b_list[] = {b, b, b + 1};
    void* c_list[] = {c, c + 2, c + 3};
    check(bmm_gemm_grouped_ex(stream, BMM_ROW_MAJOR, groups, 2, a_list, BMM_F32, b_list, BMM_F32, c_list,
                              BMM_F32, NULL));
    expect_values("two groups", c, (float[]){12, 34, 100, 12}, 4);

    bmm_tensor_release(bias);
    bmm_context_release(cpu);
    return 0;
}
