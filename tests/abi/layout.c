/* The constants, sizes and offsets that programs have compiled in. Add lines for additions; change none. */
#include <stddef.h>
#include <stdint.h>

/* A field must never land in padding, where an older program leaves any bytes. */
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wpadded"
#include <bmm/bmm.h>
#pragma GCC diagnostic pop

#define FIXED(expression, value) _Static_assert((expression) == (value), #expression " must stay " #value)
/* NOLINTBEGIN(bugprone-macro-parentheses): the parameters are types */
#define HAS_TYPE(expression, type) _Generic((expression), type: 1, default: 0)
#define ENUMERATION(name) _Static_assert(HAS_TYPE((name)0, int32_t), #name " must stay int32_t")
#define FIELD(record, field, offset, type)                                                     \
    _Static_assert(offsetof(record, field) == (offset) && HAS_TYPE(((record*)0)->field, type), \
                   #record "." #field " must stay " #type " at " #offset)
/* NOLINTEND(bugprone-macro-parentheses) */

FIXED(BMM_VERSION_MAJOR, 1);
FIXED(BMM_MAX_RANK, 16);

ENUMERATION(bmm_status);
FIXED(BMM_OK, 0);
FIXED(BMM_ERROR_INVALID_ARGUMENT, 1);
FIXED(BMM_ERROR_UNSUPPORTED, 2);
FIXED(BMM_ERROR_OUT_OF_MEMORY, 3);
FIXED(BMM_ERROR_NO_DEVICE, 4);
FIXED(BMM_ERROR_DEVICE, 5);
FIXED(BMM_ERROR_IO, 6);
FIXED(BMM_ERROR_INTERNAL, 7);

ENUMERATION(bmm_layout);
FIXED(BMM_ROW_MAJOR, 101);
FIXED(BMM_COL_MAJOR, 102);

ENUMERATION(bmm_transpose);
FIXED(BMM_NO_TRANS, 111);
FIXED(BMM_TRANS, 112);
FIXED(BMM_CONJ_TRANS, 113);

ENUMERATION(bmm_dtype);
FIXED(BMM_F32, 1);
FIXED(BMM_F64, 2);
FIXED(BMM_F16, 3);
FIXED(BMM_BF16, 4);
FIXED(BMM_I8, 5);
FIXED(BMM_I32, 6);
FIXED(BMM_C64, 7);
FIXED(BMM_C128, 8);
FIXED(BMM_F8E4M3, 9);
FIXED(BMM_F8E5M2, 10);
FIXED(BMM_I64, 11);
FIXED(BMM_U8, 12);
FIXED(BMM_F8E8M0, 13);
FIXED(BMM_PACKED, 14);

ENUMERATION(bmm_precision);
FIXED(BMM_PRECISION_DEFAULT, 0);
FIXED(BMM_PRECISION_FULL, 1);
FIXED(BMM_PRECISION_TF32, 2);
FIXED(BMM_PRECISION_TF32X3, 3);
FIXED(BMM_PRECISION_INT16, 4);
FIXED(BMM_PRECISION_INT8, 5);

ENUMERATION(bmm_weight_format);
FIXED(BMM_WEIGHTS_DENSE, 0);
FIXED(BMM_WEIGHTS_U4, 1);
FIXED(BMM_WEIGHTS_E2M1, 2);
FIXED(BMM_WEIGHTS_GGUF, 256);

ENUMERATION(bmm_activation);
FIXED(BMM_ACTIVATION_NONE, 0);
FIXED(BMM_ACTIVATION_RELU, 1);
FIXED(BMM_ACTIVATION_GELU, 2);
FIXED(BMM_ACTIVATION_GELU_TANH, 3);
FIXED(BMM_ACTIVATION_SILU, 4);

ENUMERATION(bmm_switch);
FIXED(BMM_INHERIT, 0);
FIXED(BMM_ON, 1);
FIXED(BMM_OFF, 2);

FIXED(BMM_CONJ_A, 1);
FIXED(BMM_CONJ_B, 2);
FIXED(BMM_REDUCE_BATCH, 4);

ENUMERATION(bmm_log_level);
FIXED(BMM_LOG_OFF, 0);
FIXED(BMM_LOG_ERROR, 1);
FIXED(BMM_LOG_WARNING, 2);
FIXED(BMM_LOG_INFO, 3);
FIXED(BMM_LOG_DEBUG, 4);

FIELD(bmm_context_options, struct_size, 0, size_t);
FIELD(bmm_context_options, tuning_file, 8, const char*);
FIELD(bmm_context_options, threads, 16, int64_t);
FIELD(bmm_context_options, precision, 24, bmm_precision);
FIELD(bmm_context_options, batch_invariant, 28, bmm_switch);
FIELD(bmm_context_options, pointer_checks, 32, bmm_switch);
FIELD(bmm_context_options, autotune, 36, bmm_switch);
FIELD(bmm_context_options, parallel_for, 40, void (*)(void*, int64_t, void (*)(void*, int64_t), void*));
FIELD(bmm_context_options, parallel_user, 48, void*);
_Static_assert(sizeof(bmm_context_options) >= 56, "bmm_context_options may only grow");

FIELD(bmm_matmul_options, struct_size, 0, size_t);
FIELD(bmm_matmul_options, kernel, 8, const char*);
FIELD(bmm_matmul_options, split_k, 16, int64_t);
FIELD(bmm_matmul_options, precision, 24, bmm_precision);
FIELD(bmm_matmul_options, batch_invariant, 28, bmm_switch);
FIELD(bmm_matmul_options, activation, 32, bmm_activation);
FIELD(bmm_matmul_options, flags, 36, uint32_t);
FIELD(bmm_matmul_options, alpha_imag, 40, double);
FIELD(bmm_matmul_options, beta_imag, 48, double);
FIELD(bmm_matmul_options, addend, 56, const bmm_tensor*);
FIELD(bmm_matmul_options, bias, 64, const bmm_tensor*);
FIELD(bmm_matmul_options, scale_a, 72, const bmm_tensor*);
FIELD(bmm_matmul_options, scale_b, 80, const bmm_tensor*);
FIELD(bmm_matmul_options, scale_c, 88, const bmm_tensor*);
FIELD(bmm_matmul_options, block_a, 96, int64_t*);
FIXED(sizeof(((bmm_matmul_options*)0)->block_a), 16);
FIELD(bmm_matmul_options, block_b, 112, int64_t*);
FIXED(sizeof(((bmm_matmul_options*)0)->block_b), 16);
_Static_assert(sizeof(bmm_matmul_options) >= 128, "bmm_matmul_options may only grow");

FIELD(bmm_pack_options, struct_size, 0, size_t);
FIELD(bmm_pack_options, format, 8, bmm_weight_format);
FIELD(bmm_pack_options, flags, 12, uint32_t);
FIELD(bmm_pack_options, k, 16, int64_t);
FIELD(bmm_pack_options, block, 24, int64_t*);
FIXED(sizeof(((bmm_pack_options*)0)->block), 16);
FIELD(bmm_pack_options, scale, 40, const bmm_tensor*);
FIELD(bmm_pack_options, zero, 48, const bmm_tensor*);
_Static_assert(sizeof(bmm_pack_options) >= 56, "bmm_pack_options may only grow");

FIELD(bmm_gemm_group, trans_a, 0, bmm_transpose);
FIELD(bmm_gemm_group, trans_b, 4, bmm_transpose);
FIELD(bmm_gemm_group, m, 8, int64_t);
FIELD(bmm_gemm_group, n, 16, int64_t);
FIELD(bmm_gemm_group, k, 24, int64_t);
FIELD(bmm_gemm_group, lda, 32, int64_t);
FIELD(bmm_gemm_group, ldb, 40, int64_t);
FIELD(bmm_gemm_group, ldc, 48, int64_t);
FIELD(bmm_gemm_group, count, 56, int64_t);
FIELD(bmm_gemm_group, alpha, 64, double);
FIELD(bmm_gemm_group, beta, 72, double);
FIELD(bmm_gemm_group, alpha_imag, 80, double);
FIELD(bmm_gemm_group, beta_imag, 88, double);
/* Groups come in arrays, so this one cannot grow. */
FIXED(sizeof(bmm_gemm_group), 96);
