/* The smallest use of tensors: four products of matrices of ones. */
#include "example.h"

enum { kBatch = 4, kM = 128, kN = 256, kK = 64 };

int main(void) {
    bmm_context* context = open_device();
    bmm_stream* stream = bmm_context_default_stream(context);
    bmm_tensor* a = new_tensor(stream, BMM_F32, 3, DIMS(kBatch, kM, kK));
    bmm_tensor* b = new_tensor(stream, BMM_F32, 3, DIMS(kBatch, kK, kN));
    bmm_tensor* c = new_tensor(stream, BMM_F32, 3, DIMS(kBatch, kM, kN));
    check(bmm_tensor_fill(stream, a, 1));
    check(bmm_tensor_fill(stream, b, 1));

    Stopwatch watch = new_stopwatch(stream);
    while (another_lap(&watch)) check(bmm_matmul(stream, 1, a, b, 0, c, NULL));

    float* result = download(stream, c);
    for (int i = 0; i < kBatch * kM * kN; ++i) expect_near("an element of c", result[i], kK, 0);
    printf("%d x (%dx%d @ %dx%d) of ones: every element is %g\n", kBatch, kM, kK, kK, kN, result[0]);
    print_speed(&watch, 2.0 * kBatch * kM * kN * kK);

    free(result);
    bmm_tensor_release(a);
    bmm_tensor_release(b);
    bmm_tensor_release(c);
    bmm_context_release(context);
    return 0;
}
