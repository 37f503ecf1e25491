/* Preloaded ahead of libbmm, these products do nothing. A test that passes even so never reached libbmm. */
#define DO_NOTHING(name) \
    int name(void) {     \
        return 0;        \
    }

DO_NOTHING(bmm_sgemm)
DO_NOTHING(bmm_dgemm)
DO_NOTHING(bmm_cgemm)
DO_NOTHING(bmm_zgemm)
DO_NOTHING(bmm_sgemv)
DO_NOTHING(bmm_dgemv)
DO_NOTHING(bmm_cgemv)
DO_NOTHING(bmm_zgemv)
