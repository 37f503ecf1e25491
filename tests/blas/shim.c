/* Preloaded into the reference BLAS testers: gemm and gemv, by their Fortran and CBLAS names, on libbmm's CPU
 * backend. libbmm checks the arguments, and the one that its message names is reported as BLAS would. */
#include <bmm/bmm.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The testers define these; only CBLAS's have the last two. */
void xerbla_(const char* routine, const int* position, size_t routine_length);
void cblas_xerbla(int position, const char* routine, const char* format, ...) __attribute__((weak));
extern int RowMajorStrg __attribute__((weak));

/* scripts/check-blas defines this as alpha, to see that the testers notice. */
#ifndef BETA
#define BETA beta
#endif

/* CBLAS's arguments in order. Fortran's lack the first. */
static const char* const kGemm[] = {"layout", "trans_a", "trans_b", "m",    "n", "k",   "alpha", "a",
                                    "lda",    "b",       "ldb",     "beta", "c", "ldc", NULL};
static const char* const kGemv[] = {"layout", "trans", "m",    "n", "alpha", "a", "lda",
                                    "x",      "incx",  "beta", "y", "incy",  NULL};

static void give_up(void) {
    fprintf(stderr, "%s\n", bmm_last_error());
    exit(1);
}

static bmm_stream* stream(void) {
    static bmm_context* context;
    if (context == NULL && bmm_context_create("cpu", NULL, &context) != BMM_OK) give_up();
    return bmm_context_default_stream(context);
}

/* The position, from 1, of the argument in "bmm_sgemm: lda is 2, ...". */
static int blamed_position(bmm_status status, const char* const* arguments) {
    char name[16] = "";
    if (status != BMM_ERROR_INVALID_ARGUMENT || sscanf(bmm_last_error(), "%*s %15s", name) != 1) give_up();
    for (int i = 0; arguments[i] != NULL; ++i) {
        if (strcmp(name, arguments[i]) == 0) return i + 1;
    }
    give_up();
    return 0;
}

static void report_to_fortran(const char* routine, const char* const* arguments, bmm_status status) {
    if (status == BMM_OK) return;
    const int position = blamed_position(status, arguments) - 1;
    xerbla_(routine, &position, strlen(routine));
}

static void report_to_cblas(const char* routine, const char* const* arguments, bmm_status status) {
    if (status == BMM_OK) return;
    RowMajorStrg = 0; /* else the tester undoes a swap of operands that only the reference CBLAS makes */
    cblas_xerbla(blamed_position(status, arguments), routine, "");
}

static bmm_transpose transpose_of(const char* letter) {
    return *letter == 'N' ? BMM_NO_TRANS : *letter == 'T' ? BMM_TRANS : *letter == 'C' ? BMM_CONJ_TRANS : 0;
}

static const float kFloatOne[] = {1, 0};
static const double kDoubleOne[] = {1, 0};

/* SCALAR turns a pointer into what CBLAS and libbmm take. Unlike libbmm, BLAS leaves y alone if A is empty.
 */
/* NOLINTBEGIN(bugprone-macro-parentheses): the parameters are types */
#define DEFINE_ROUTINES(t, NAME, Element, Scalar, SCALAR, one)                                               \
    static bmm_status t##gemv(int layout, int trans, int m, int n, Scalar alpha, const Element* a, int lda,  \
                              const Element* x, int incx, Scalar beta, Element* y, int incy) {               \
        return bmm_##t##gemv(stream(), layout, trans, m, n, alpha, a, lda, x, incx,                          \
                             m == 0 || n == 0 ? SCALAR(one) : beta, y, incy);                                \
    }                                                                                                        \
    void t##gemv_(const char* trans, const int* m, const int* n, const Element* alpha, const Element* a,     \
                  const int* lda, const Element* x, const int* incx, const Element* beta, Element* y,        \
                  const int* incy) {                                                                         \
        report_to_fortran(NAME "GEMV ", kGemv,                                                               \
                          t##gemv(BMM_COL_MAJOR, transpose_of(trans), *m, *n, SCALAR(alpha), a, *lda, x,     \
                                  *incx, SCALAR(BETA), y, *incy));                                           \
    }                                                                                                        \
    void cblas_##t##gemv(int layout, int trans, int m, int n, Scalar alpha, const Element* a, int lda,       \
                         const Element* x, int incx, Scalar beta, Element* y, int incy) {                    \
        report_to_cblas(__func__, kGemv,                                                                     \
                        t##gemv(layout, trans, m, n, alpha, a, lda, x, incx, BETA, y, incy));                \
    }                                                                                                        \
    void t##gemm_(const char* trans_a, const char* trans_b, const int* m, const int* n, const int* k,        \
                  const Element* alpha, const Element* a, const int* lda, const Element* b, const int* ldb,  \
                  const Element* beta, Element* c, const int* ldc) {                                         \
        report_to_fortran(                                                                                   \
            NAME "GEMM ", kGemm,                                                                             \
            bmm_##t##gemm(stream(), BMM_COL_MAJOR, transpose_of(trans_a), transpose_of(trans_b), *m, *n, *k, \
                          SCALAR(alpha), a, *lda, b, *ldb, SCALAR(BETA), c, *ldc));                          \
    }                                                                                                        \
    void cblas_##t##gemm(int layout, int trans_a, int trans_b, int m, int n, int k, Scalar alpha,            \
                         const Element* a, int lda, const Element* b, int ldb, Scalar beta, Element* c,      \
                         int ldc) {                                                                          \
        report_to_cblas(__func__, kGemm,                                                                     \
                        bmm_##t##gemm(stream(), layout, trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb,    \
                                      BETA, c, ldc));                                                        \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#define BY_VALUE(pointer) (*(pointer))
#define BY_ADDRESS(pointer) ((const void*)(pointer))

DEFINE_ROUTINES(s, "S", float, float, BY_VALUE, kFloatOne)
DEFINE_ROUTINES(d, "D", double, double, BY_VALUE, kDoubleOne)
DEFINE_ROUTINES(c, "C", void, const void*, BY_ADDRESS, kFloatOne)
DEFINE_ROUTINES(z, "Z", void, const void*, BY_ADDRESS, kDoubleOne)
