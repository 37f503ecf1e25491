/* The BLAS form, as ported from cuBLAS or MKL: three column-major 2x3 @ 3x2 products in one call. */
#include "example.h"

enum { kBatch = 3, kM = 2, kN = 2, kK = 3 };

int main(void) {
    static const float kA[kBatch][kM * kK] = {
        {1, 4, 2, 5, 3, 6}, {0.5F, -1, 1.5F, 2, -2, 0.25F}, {1, 0, 0, 1, 1, 1}};
    static const float kB[kBatch][kK * kN] = {
        {7, 9, 11, 8, 10, 12}, {2, 4, 1, -2, 0, 8}, {0.1F, 0.2F, 0.3F, 1, 2, 3}};
    static const float kExpected[kBatch][kM * kN] = {
        {58, 139, 64, 154}, {5, 6.25F, -17, 4}, {0.4F, 0.5F, 4, 5}};

    /* The call takes pointers into the device's memory. Tensors provide it on any device; on the CPU,
     * ordinary arrays do as well. */
    bmm_context* context = open_device();
    bmm_stream* stream = bmm_context_default_stream(context);
    bmm_tensor* a = new_tensor(stream, BMM_F32, 2, DIMS(kBatch, kM * kK));
    bmm_tensor* b = new_tensor(stream, BMM_F32, 2, DIMS(kBatch, kK * kN));
    bmm_tensor* c = new_tensor(stream, BMM_F32, 2, DIMS(kBatch, kM * kN));
    check(bmm_tensor_upload(stream, a, kA, sizeof kA));
    check(bmm_tensor_upload(stream, b, kB, sizeof kB));

    Stopwatch watch = new_stopwatch(stream);
    while (another_lap(&watch)) {
        check(bmm_sgemm_strided_batched(stream, BMM_COL_MAJOR, BMM_NO_TRANS, BMM_NO_TRANS, kM, kN, kK, 1,
                                        bmm_tensor_data(a), kM, kM * kK, bmm_tensor_data(b), kK, kK * kN, 0,
                                        bmm_tensor_data(c), kM, kM * kN, kBatch));
    }

    float result[kBatch][kM * kN];
    check(bmm_tensor_download(stream, c, result, sizeof result));
    printf("%d column-major 2x3 @ 3x2 products by bmm_sgemm_strided_batched, checked to 1e-4:\n", kBatch);
    for (int product = 0; product < kBatch; ++product) {
        const float* found = result[product];
        for (int i = 0; i < kM * kN; ++i)
            expect_near("an element of c", found[i], kExpected[product][i], 1e-4);
        printf("  [[%g, %g], [%g, %g]]\n", found[0], found[2], found[1], found[3]);
    }
    print_speed(&watch, 2.0 * kBatch * kM * kN * kK);

    bmm_tensor_release(a);
    bmm_tensor_release(b);
    bmm_tensor_release(c);
    bmm_context_release(context);
    return 0;
}
