/* Lends OpenMP's threads to libbmm, so that the program has one pool and not two that compete for the cores.
 */
#include <omp.h>

#include "../example.h"

static void openmp_for(void* user, int64_t count, void (*task)(void* job, int64_t index), void* job) {
    (void)user;
#pragma omp parallel for schedule(static, 1)
    for (int64_t index = 0; index < count; ++index) task(job, index);
}

enum { kSize = 384 };

int main(void) {
    const bmm_context_options options = {
        .struct_size = sizeof options, .threads = omp_get_max_threads(), .parallel_for = openmp_for};
    bmm_context* context;
    check(bmm_context_create("cpu", &options, &context));
    bmm_stream* stream = bmm_context_default_stream(context);
    bmm_tensor* a = new_normal(stream, BMM_F32, 2, DIMS(kSize, kSize), 1);
    bmm_tensor* b = new_normal(stream, BMM_F32, 2, DIMS(kSize, kSize), 2);
    bmm_tensor* c = new_tensor(stream, BMM_F32, 2, DIMS(kSize, kSize));
    check(bmm_matmul(stream, 1, a, b, 0, c, NULL));

    /* The same threads go on to the program's own loop. */
    const float *left = bmm_tensor_data(a), *right = bmm_tensor_data(b), *product = bmm_tensor_data(c);
    double worst = 0;
#pragma omp parallel for reduction(max : worst)
    for (int64_t row = 0; row < kSize; ++row) {
        for (int64_t column = 0; column < kSize; ++column) {
            const double expected = dot(left + row * kSize, 1, right + column, kSize, kSize);
            const double error = fabs(product[row * kSize + column] - expected);
            worst = fmax(worst, isnan(error) ? INFINITY : error);
        }
    }
    expect_near("the largest error", worst, 0, 1e-3);
    printf("one product on %d of OpenMP's threads: checked against a plain loop\n  kernel %s\n",
           (int)bmm_context_threads(context), bmm_last_kernel());

    bmm_tensor_release(a);
    bmm_tensor_release(b);
    bmm_tensor_release(c);
    bmm_context_release(context);
    return 0;
}
