// A row-major strided-batched BLAS call, apart from its pointers, and its restatement as a gemv.
#pragma once

#include <bmm/bmm.h>

#include <cstdint>

#include "shapes/layout.hpp"

namespace bench {

struct BlasCall {
    bmm_dtype dtype;
    bmm_transpose trans_a, trans_b;
    int64_t m, n, k;
    int64_t lda, ldb, ldc;
    int64_t stride_a, stride_b, stride_c;
    int64_t batch;
};

// The call for the products from `index` to the end of the last batch dimension, or for that one group.
inline BlasCall blas_call(const Layout& layout, int64_t index) {
    const Shape& shape = layout.shape;
    const int64_t batch = shape.batch.empty() || shape.has_groups() ? 1 : shape.batch.back();
    const Product first = layout.product(index);
    const Product second = layout.product(batch > 1 ? index + 1 : index);
    return {shape.a_type,
            shape.trans_a ? BMM_TRANS : BMM_NO_TRANS,
            shape.trans_b ? BMM_TRANS : BMM_NO_TRANS,
            first.m,
            first.n,
            first.k,
            first.a.leading,
            first.b.leading,
            first.c.leading,
            second.a.offset - first.a.offset,
            second.b.offset - first.b.offset,
            second.c.offset - first.c.offset,
            batch};
}

// y = op(matrix) x, where x is contiguous and the matrix is stored as `rows` x `columns`.
struct GemvCall {
    bool matrix_is_a, transposed;
    int64_t rows, columns, leading, y_step;
    int64_t matrix_stride, x_stride;
};

inline bool is_gemv(const BlasCall& call) {
    return call.m == 1 || call.n == 1;
}

inline GemvCall as_gemv(const BlasCall& call) {
    const bool matrix_is_a = call.n == 1;
    const bool transposed = matrix_is_a ? call.trans_a == BMM_TRANS : call.trans_b == BMM_NO_TRANS;
    const int64_t length = matrix_is_a ? call.m : call.n;
    return {matrix_is_a,
            transposed,
            transposed ? call.k : length,
            transposed ? length : call.k,
            matrix_is_a ? call.lda : call.ldb,
            matrix_is_a ? call.ldc : 1,
            matrix_is_a ? call.stride_a : call.stride_b,
            matrix_is_a ? call.stride_b : call.stride_a};
}

}  // namespace bench
