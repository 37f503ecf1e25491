/* A program of release 1.0, with that release's header: it calls every function, and sets every field. Every
 * libbmm.so.1 must run it as it is, so nothing in this folder may change. */
#define _DEFAULT_SOURCE /* NOLINT(bugprone-reserved-identifier): for MAP_ANONYMOUS */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "bmm.h"

static void expect(int holds, const char* text, int line) {
    if (holds) return;
    fprintf(stderr, "client.c:%d: %s does not hold (last error: %s)\n", line, text, bmm_last_error());
    exit(1);
}

#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define OK(call) EXPECT((call) == BMM_OK)
#define IS(text, expected) (strcmp(text, expected) == 0)

/* Moves a struct to the end of accessible memory, so that a library that reads its own longer one crashes. */
static const void* fenced(const void* fields, size_t size) {
    enum { kPage = 1 << 16 };
    static char* pages;
    if (pages == NULL) {
        pages = mmap(NULL, 2 * kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        EXPECT(pages != MAP_FAILED && mprotect(pages + kPage, kPage, PROT_NONE) == 0);
    }
    return memcpy(pages + kPage - size, fields, size);
}

static bmm_context* context;
static bmm_stream* stream;

static bmm_tensor* matrix(int64_t rows, int64_t columns, float* values) {
    const int64_t shape[] = {rows, columns};
    bmm_tensor* tensor;
    OK(bmm_tensor_wrap(context, values, BMM_F32, 2, shape, NULL, &tensor));
    return tensor;
}

static int equal(const float* values, float v0, float v1, float v2, float v3) {
    return values[0] == v0 && values[1] == v1 && values[2] == v2 && values[3] == v3;
}

static void count_error(void* user, bmm_log_level level, const char* message) {
    *(int*)user += level == BMM_LOG_ERROR && strstr(message, "no such device") != NULL;
}

static void count_done(void* user, bmm_status status, const char* message) {
    *(int*)user += status == BMM_OK && message != NULL;
}

static void use_library(void) {
    EXPECT(bmm_version() >= BMM_VERSION && bmm_version() / 10000 == 1);
    EXPECT(IS(bmm_status_name(BMM_ERROR_IO), "BMM_ERROR_IO"));
    EXPECT(IS(bmm_dtype_name(BMM_BF16), "bf16"));
    static const size_t kSizes[] = {4, 8, 2, 2, 1, 4, 8, 16, 1, 1, 8};
    for (bmm_dtype type = BMM_F32; type <= BMM_I64; ++type) EXPECT(bmm_dtype_size(type) == kSizes[type - 1]);
    EXPECT(bmm_device_count() >= 1 && IS(bmm_device_name(0), "cpu"));

    int errors = 0;
    bmm_set_log_callback(count_error, &errors);
    OK(bmm_set_log_level(BMM_LOG_ERROR));
    EXPECT(bmm_context_create("no such device", NULL, &context) == BMM_ERROR_INVALID_ARGUMENT);
    EXPECT(errors == 1 && strstr(bmm_last_error(), "no such device") != NULL);
    OK(bmm_set_log_level(BMM_LOG_OFF));
    bmm_set_log_callback(NULL, NULL);
}

static void open_context(void) {
    const bmm_context_options options = {
        sizeof options, "/no such folder/tuning.json", 3, BMM_PRECISION_TF32X3, BMM_ON, BMM_OFF, BMM_OFF};
    EXPECT(sizeof options == 40);
    OK(bmm_context_create("cpu", fenced(&options, sizeof options), &context));
    EXPECT(IS(bmm_context_device(context), "cpu") && bmm_context_model(context) != NULL);
    EXPECT(bmm_context_threads(context) == 3 && bmm_context_kernel(context, 0) != NULL);
    EXPECT(bmm_context_save_tuning(context, NULL) == BMM_ERROR_IO &&
           strstr(bmm_last_error(), "no such folder") != NULL);
    EXPECT(bmm_stream_wrap_cuda(context, NULL, &stream) == BMM_ERROR_UNSUPPORTED);
    OK(bmm_stream_create(context, &stream));
}

static void use_streams(void) {
    int done = 0;
    EXPECT(bmm_stream_context(stream) == context && bmm_stream_native_handle(stream) == NULL);
    OK(bmm_stream_set_workspace(stream, NULL, 0));
    OK(bmm_stream_notify(stream, count_done, &done));
    OK(bmm_stream_synchronize(stream));

    bmm_event* event;
    int32_t complete = 0;
    double milliseconds = -1;
    OK(bmm_event_create(context, &event));
    OK(bmm_event_record(event, stream));
    OK(bmm_stream_wait_event(bmm_context_default_stream(context), event));
    OK(bmm_event_synchronize(event));
    OK(bmm_event_query(event, &complete));
    OK(bmm_event_elapsed_ms(event, event, &milliseconds));
    EXPECT(done == 1 && complete == 1 && milliseconds == 0);
    bmm_event_release(event);
}

static void use_tensors(void) {
    const int64_t shape[] = {2, 2}, transposed[] = {1, 2};
    float host[] = {1, 2, 3, 4};
    bmm_tensor *halves, *view, *imported, *wrapped = matrix(2, 2, host);
    struct DLManagedTensorVersioned* exported;
    OK(bmm_tensor_create(stream, BMM_F16, 2, shape, &halves));
    OK(bmm_tensor_copy(stream, halves, wrapped));
    OK(bmm_tensor_view(halves, 0, 2, shape, transposed, &view));
    OK(bmm_tensor_to_dlpack(view, &exported));
    OK(bmm_tensor_from_dlpack(context, exported, &imported));
    EXPECT(bmm_tensor_data(imported) == bmm_tensor_data(halves) && bmm_tensor_dtype(imported) == BMM_F16);
    EXPECT(bmm_tensor_rank(imported) == 2 && bmm_tensor_shape(imported)[1] == 2 &&
           bmm_tensor_strides(imported)[1] == 2);
    EXPECT(!bmm_tensor_is_read_only(imported) && bmm_tensor_context(imported) == context);
    bmm_tensor_release(halves);
    bmm_tensor_release(view);
    OK(bmm_tensor_copy(stream, wrapped, imported));
    EXPECT(equal(host, 1, 3, 2, 4));
    bmm_tensor_release(imported);

    float other[] = {5, 6, 7, 8};
    OK(bmm_tensor_upload(stream, wrapped, other, sizeof other));
    EXPECT(equal(host, 5, 6, 7, 8));
    OK(bmm_tensor_fill(stream, wrapped, 9));
    OK(bmm_tensor_download(stream, wrapped, other, sizeof other));
    EXPECT(equal(other, 9, 9, 9, 9));
    OK(bmm_tensor_fill_uniform(stream, wrapped, 2, 3, 1));
    EXPECT(host[0] >= 2 && host[0] <= 3 && host[0] != host[1]);
    OK(bmm_tensor_fill_normal(stream, wrapped, 5, 0, 1));
    EXPECT(equal(host, 5, 5, 5, 5));
    bmm_tensor_release(wrapped);
}

static void use_products(void) {
    float a[] = {1, 2, 3, 4}, b[] = {5, 6, 7, 8}, c[4] = {0}, addend[] = {1, 2, 3, 4}, bias[] = {-200, 10};
    float of_a[] = {1, 2}, of_b[] = {2, 4}, of_c[] = {0.5F};
    int32_t ends[] = {1, 2};
    const int64_t stack[] = {1, 2, 2};
    bmm_tensor* t[] = {matrix(2, 2, a),
                       matrix(2, 2, b),
                       matrix(2, 2, c),
                       matrix(2, 2, addend),
                       matrix(1, 2, bias),
                       matrix(2, 1, of_a),
                       matrix(1, 2, of_b),
                       matrix(1, 1, of_c),
                       NULL,
                       NULL};
    const bmm_matmul_options options = {sizeof options,
                                        NULL,
                                        1,
                                        BMM_PRECISION_FULL,
                                        BMM_OFF,
                                        BMM_ACTIVATION_RELU,
                                        BMM_REDUCE_BATCH,
                                        0,
                                        0,
                                        t[3],
                                        t[4],
                                        t[5],
                                        t[6],
                                        t[7],
                                        {1, 2},
                                        {2, 1}};
    EXPECT(sizeof options == 128);
    OK(bmm_matmul(stream, 2, t[0], t[1], 4, t[2], fenced(&options, sizeof options)));
    EXPECT(equal(c, 0, 97, 78, 413));
    EXPECT(!IS(bmm_last_kernel(), ""));
    OK(bmm_matmul_tune(stream, 1, t[0], t[1], 0, t[2], NULL));

    OK(bmm_tensor_view(t[1], 0, 3, stack, NULL, &t[8]));
    OK(bmm_tensor_wrap(context, ends, BMM_I32, 1, &stack[1], NULL, &t[9]));
    OK(bmm_matmul_ragged(stream, 1, t[0], t[8], 0, t[2], t[9], NULL));
    EXPECT(equal(c, 0, 97, 43, 50));
    for (size_t i = 0; i < sizeof t / sizeof t[0]; ++i) bmm_tensor_release(t[i]);
}

/* Each call turns c[0], a complex number or its real part, into 2 * (a[0] * b[0] + a[1] * b[1]) + c[0]. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the parameters are types */
#define USE_BLAS(t, Real, Element, parts, alpha, beta)                                                     \
    do {                                                                                                   \
        Real a[4] = {0}, b[4] = {0}, c[2] = {1, 0};                                                        \
        a[0] = 1, a[parts] = 2, b[0] = 3, b[parts] = 4;                                                    \
        const Element *as[] = {a}, *bs[] = {b};                                                            \
        Element* cs[] = {c};                                                                               \
        OK(bmm_##t##gemm(stream, BMM_ROW_MAJOR, BMM_NO_TRANS, BMM_TRANS, 1, 1, 2, alpha, a, 2, b, 2, beta, \
                         c, 1));                                                                           \
        OK(bmm_##t##gemm_strided_batched(stream, BMM_COL_MAJOR, BMM_CONJ_TRANS, BMM_NO_TRANS, 1, 1, 2,     \
                                         alpha, a, 2, 0, b, 2, 0, beta, c, 1, 0, 1));                      \
        OK(bmm_##t##gemm_batched(stream, BMM_ROW_MAJOR, BMM_NO_TRANS, BMM_NO_TRANS, 1, 1, 2, alpha, as, 2, \
                                 bs, 1, beta, cs, 1, 1));                                                  \
        OK(bmm_##t##gemv(stream, BMM_ROW_MAJOR, BMM_NO_TRANS, 1, 2, alpha, a, 2, b, 1, beta, c, 1));       \
        OK(bmm_##t##gemv_strided_batched(stream, BMM_COL_MAJOR, BMM_TRANS, 2, 1, alpha, a, 2, 0, b, 1, 0,  \
                                         beta, c, 1, 0, 1));                                               \
        OK(bmm_##t##gemv_batched(stream, BMM_ROW_MAJOR, BMM_NO_TRANS, 1, 2, alpha, as, 2, bs, 1, beta, cs, \
                                 1, 1));                                                                   \
        EXPECT(c[0] == 6 * 22 + 1 && c[1] == 0);                                                           \
    } while (0)
/* NOLINTEND(bugprone-macro-parentheses) */

static void use_blas(void) {
    const float narrow[] = {2, 0, 1, 0};
    const double wide[] = {2, 0, 1, 0};
    USE_BLAS(s, float, float, 1, 2, 1);
    USE_BLAS(d, double, double, 1, 2, 1);
    USE_BLAS(c, float, void, 2, narrow, narrow + 2);
    USE_BLAS(z, double, void, 2, wide, wide + 2);
}

static void use_extended_blas(void) {
    const int8_t bytes[] = {1, 2, 3, 4};
    int32_t sum = 0;
    OK(bmm_gemm_strided_batched_ex(stream, BMM_ROW_MAJOR, BMM_NO_TRANS, BMM_NO_TRANS, 1, 1, 2, 1, bytes,
                                   BMM_I8, 2, 0, bytes + 2, BMM_I8, 1, 0, 0, &sum, BMM_I32, 1, 0, 1, NULL));
    EXPECT(sum == 11);

    const float a[] = {1, 2}, b[] = {3, 4};
    float c[] = {1, 0, 1, 0};
    const void *as[] = {a, a}, *bs[] = {b, b};
    void* cs[] = {c, c + 2};
    const bmm_matmul_options options = {
        .struct_size = sizeof options, .flags = BMM_CONJ_A, .alpha_imag = 1, .beta_imag = 2};
    OK(bmm_gemm_batched_ex(stream, BMM_ROW_MAJOR, BMM_NO_TRANS, BMM_NO_TRANS, 1, 1, 1, 0, as, BMM_C64, 1, bs,
                           BMM_C64, 1, 0, cs, BMM_C64, 1, 1, &options));
    EXPECT(equal(c, 2, 13, 1, 0));
    const bmm_gemm_group groups[] = {{BMM_NO_TRANS, BMM_NO_TRANS, 1, 1, 1, 1, 1, 1, 1, 2, 1, 0, 0},
                                     {BMM_NO_TRANS, BMM_CONJ_TRANS, 1, 1, 1, 1, 1, 1, 1, 0, 0, 1, 3}};
    OK(bmm_gemm_grouped_ex(stream, BMM_COL_MAJOR, fenced(groups, sizeof groups), 2, as, BMM_C64, bs, BMM_C64,
                           cs, BMM_C64, NULL));
    EXPECT(equal(c, -8, 33, -2, 14));
}

int main(void) {
    use_library();
    open_context();
    use_streams();
    use_tensors();
    use_products();
    use_blas();
    use_extended_blas();
    bmm_context_release(context);
    bmm_stream_release(stream);
    return 0;
}
