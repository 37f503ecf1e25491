/* A first program: a batch of two matrices times a shared one, on a GPU if there is one. */
#include <bmm/bmm.h>
#include <stdio.h>
#include <stdlib.h>

static void check(bmm_status status) {
    if (status == BMM_OK) return;
    fprintf(stderr, "%s: %s\n", bmm_status_name(status), bmm_last_error());
    exit(EXIT_FAILURE);
}

int main(void) {
    const float a_values[] = {1, 2, 3, 4, 5, 6, 7, 8}, b_values[] = {10, 1};
    float result[4];

    bmm_context* context;
    check(bmm_context_create("auto", NULL, &context));
    bmm_stream* stream = bmm_context_default_stream(context);

    bmm_tensor *a, *b, *c;
    check(bmm_tensor_create(stream, BMM_F32, 3, (int64_t[]){2, 2, 2}, &a));
    check(bmm_tensor_create(stream, BMM_F32, 2, (int64_t[]){2, 1}, &b));
    check(bmm_tensor_create(stream, BMM_F32, 3, (int64_t[]){2, 2, 1}, &c));
    check(bmm_tensor_upload(stream, a, a_values, sizeof a_values));
    check(bmm_tensor_upload(stream, b, b_values, sizeof b_values));

    check(bmm_matmul(stream, 1, a, b, 0, c, NULL));
    check(bmm_tensor_download(stream, c, result, sizeof result));
    printf("%g %g %g %g on %s\n", result[0], result[1], result[2], result[3], bmm_context_device(context));

    bmm_tensor_release(a);
    bmm_tensor_release(b);
    bmm_tensor_release(c);
    bmm_context_release(context);
    return result[0] == 12 && result[1] == 34 && result[2] == 56 && result[3] == 78 ? 0 : 1;
}
