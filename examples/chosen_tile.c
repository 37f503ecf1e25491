/* Choosing the kernel: z += x @ y with a tile picked by name, and then a matrix times a vector.
 * Usage: chosen_tile [part of a kernel's name, such as 64x64x32] */
#include <string.h>

#include "example.h"

enum { kSize = 1024, kCheckStep = 31 };

/* The first kernel with `part` in its name that can multiply these operands. Writes `scratch`. */
static const char* find_kernel(bmm_stream* stream, const char* part, const bmm_tensor* x, const bmm_tensor* y,
                               bmm_tensor* scratch) {
    bmm_matmul_options options = {.struct_size = sizeof options};
    for (int64_t i = 0; (options.kernel = bmm_context_kernel(bmm_stream_context(stream), i)) != NULL; ++i) {
        if (strstr(options.kernel, part) == NULL) continue;
        const bmm_status status = bmm_matmul(stream, 1, x, y, 0, scratch, &options);
        if (status == BMM_ERROR_UNSUPPORTED) continue;
        check(status);
        return options.kernel;
    }
    fprintf(stderr, "no kernel with '%s' in its name serves this product; bmm-bench --list names them\n",
            part);
    exit(EXIT_FAILURE);
}

static void accumulate(bmm_stream* stream, const bmm_tensor* x, const float* host_x, const char* tile) {
    bmm_tensor* y = new_normal(stream, BMM_F32, 2, DIMS(kSize, kSize), 2);
    bmm_tensor* z = new_tensor(stream, BMM_F32, 2, DIMS(kSize, kSize));
    const bmm_matmul_options options = {.struct_size = sizeof options,
                                        .kernel = find_kernel(stream, tile, x, y, z)};
    check(bmm_tensor_fill_normal(stream, z, 0, 1, 3));
    float* before = download(stream, z);

    Stopwatch watch = new_stopwatch(stream);
    while (another_lap(&watch)) check(bmm_matmul(stream, 1, x, y, 1, z, &options));

    float* host_y = download(stream, y);
    float* after = download(stream, z);
    for (int row = 0; row < kSize; row += kCheckStep) {
        for (int column = 0; column < kSize; column += kCheckStep) {
            const double product = dot(host_x + row * kSize, 1, host_y + column, kSize, kSize);
            const int i = row * kSize + column;
            expect_near("an element of z", after[i], before[i] + kLaps * product, 5e-3);
        }
    }
    printf("z += x @ y, %d cubed, on normal data, %d times: z[0, 0] went from %.4f to %.4f\n", kSize, kLaps,
           before[0], after[0]);
    print_speed(&watch, 2.0 * kSize * kSize * kSize);

    free(before);
    free(host_y);
    free(after);
    bmm_tensor_release(y);
    bmm_tensor_release(z);
}

static void multiply_vector(bmm_stream* stream, const bmm_tensor* x, const float* host_x) {
    bmm_tensor* v = new_normal(stream, BMM_F32, 1, DIMS(kSize), 4);
    bmm_tensor* w = new_tensor(stream, BMM_F32, 1, DIMS(kSize));

    Stopwatch watch = new_stopwatch(stream);
    while (another_lap(&watch)) check(bmm_matmul(stream, 1, x, v, 0, w, NULL));

    float* host_v = download(stream, v);
    float* host_w = download(stream, w);
    for (int row = 0; row < kSize; ++row) {
        expect_near("an element of w", host_w[row], dot(host_x + row * kSize, 1, host_v, 1, kSize), 1e-3);
    }
    printf("w = x @ v, %d squared, on normal data: w[0] is %.4f\n", kSize, host_w[0]);
    print_speed(&watch, 2.0 * kSize * kSize);

    free(host_v);
    free(host_w);
    bmm_tensor_release(v);
    bmm_tensor_release(w);
}

int main(int argc, char** argv) {
    bmm_context* context = open_device();
    bmm_stream* stream = bmm_context_default_stream(context);
    const char* usual_tile = strcmp(bmm_context_device(context), "cpu") == 0 ? "packed" : "64x64x32";
    bmm_tensor* x = new_normal(stream, BMM_F32, 2, DIMS(kSize, kSize), 1);
    float* host_x = download(stream, x);

    accumulate(stream, x, host_x, argc > 1 ? argv[1] : usual_tile);
    multiply_vector(stream, x, host_x);

    free(host_x);
    bmm_tensor_release(x);
    bmm_context_release(context);
    return 0;
}
