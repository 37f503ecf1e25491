/* A strict C99 program that knows libbmm only through its installed header and library. */
#include <bmm/bmm.h>
#include <stdio.h>
#include <string.h>

static int fail(const char* what) {
    fprintf(stderr, "%s (last error: %s)\n", what, bmm_last_error());
    return 1;
}

int main(void) {
    static const float kA[] = {1, 2, 3, 4, 5, 6, 7, 8};
    static const float kB[] = {1, 2, 3, 4};
    static const float kExpected[] = {7, 10, 15, 22, 23, 34, 31, 46};
    float c[8];
    bmm_context* context;
    if (bmm_version() != BMM_VERSION) return fail("the library and the header differ in version");
    if (bmm_context_create("cpu", NULL, &context) != BMM_OK) return fail("no CPU context");
    bmm_stream* stream = bmm_context_default_stream(context);

    if (bmm_sgemm_strided_batched(stream, BMM_ROW_MAJOR, BMM_NO_TRANS, BMM_NO_TRANS, 2, 2, 2, 1, kA, 2, 4, kB,
                                  2, 0, 0, c, 2, 4, 2) != BMM_OK) {
        return fail("the product failed");
    }
    for (int i = 0; i < 8; ++i) {
        if (c[i] != kExpected[i]) return fail("the product is wrong");
    }

    /* The library throws and catches within itself, which must work in a program with no C++ of its own. */
    const bmm_status refused =
        bmm_sgemm(stream, BMM_ROW_MAJOR, BMM_NO_TRANS, BMM_NO_TRANS, 2, 2, 2, 1, kA, 1, kB, 2, 0, c, 2);
    if (refused != BMM_ERROR_INVALID_ARGUMENT || strstr(bmm_last_error(), "lda is 1") == NULL) {
        return fail("a short lda was not refused by name");
    }
    bmm_context_release(context);
    return 0;
}
