/* Prints the kernel that the CPU gives to a small product, which names its instruction set. */
#include <bmm/bmm.h>
#include <stdio.h>

int main(void) {
    enum { SIZE = 32 };
    static float a[SIZE * SIZE], c[SIZE * SIZE];
    bmm_context* context = NULL;
    const int failed = bmm_context_create("cpu", NULL, &context) != BMM_OK ||
                       bmm_sgemm(bmm_context_default_stream(context), BMM_ROW_MAJOR, BMM_NO_TRANS,
                                 BMM_NO_TRANS, SIZE, SIZE, SIZE, 1, a, SIZE, a, SIZE, 0, c, SIZE) != BMM_OK;
    puts(failed ? bmm_last_error() : bmm_last_kernel());
    bmm_context_release(context);
    return failed;
}
