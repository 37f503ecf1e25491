// The sizes and scalars of one gemm or gemv, which a batch repeats at other addresses. Both have one
// interface.
#pragma once

#include <string_view>
#include <utility>

#include "stream.hpp"
#include "types.hpp"

namespace bmm::blas {

struct Strides {
    int64_t a, b, c;
};

// From a stored matrix's first element to its last.
inline int64_t span_of(bmm_layout layout, bmm_transpose trans, int64_t rows, int64_t columns, int64_t ld) {
    if ((layout == BMM_ROW_MAJOR) != (trans == BMM_NO_TRANS)) std::swap(rows, columns);
    return rows == 0 || columns == 0 ? 0 : (rows - 1) * ld + columns;
}

template <class T>
struct Gemm {
    using Element = T;
    static constexpr std::string_view kArguments[] = {"layout", "trans_a", "trans_b",     "m",
                                                      "n",      "k",       "alpha",       "a",
                                                      "lda",    "b",       "ldb",         "beta",
                                                      "c",      "ldc",     "group_count", "batch"},
                                      kStridedArguments[] = {
                                          "layout",   "trans_a", "trans_b", "m",        "n",        "k",
                                          "alpha",    "a",       "lda",     "stride_a", "b",        "ldb",
                                          "stride_b", "beta",    "c",       "ldc",      "stride_c", "batch"};

    bmm_layout layout;
    bmm_transpose trans_a, trans_b;
    int m, n, k;
    T alpha;
    int lda, ldb;
    T beta;
    int ldc;

    // BLAS then touches nothing.
    bool is_idle() const { return (alpha == T{0} || k == 0) && beta == T{1}; }
    int64_t span_of_a() const { return span_of(layout, trans_a, m, k, lda); }
    int64_t span_of_b() const { return span_of(layout, trans_b, k, n, ldb); }

    bmm_status run(const T* a, const T* b, T* c) const {
        return Functions<T>::kGemm(stream(), layout, trans_a, trans_b, m, n, k, passed(alpha), a, lda, b, ldb,
                                   passed(beta), c, ldc);
    }
    bmm_status run(const T* a, const T* b, T* c, Strides strides, int count) const {
        return Functions<T>::kGemmStrided(stream(), layout, trans_a, trans_b, m, n, k, passed(alpha), a, lda,
                                          strides.a, b, ldb, strides.b, passed(beta), c, ldc, strides.c,
                                          count);
    }
    bmm_gemm_group group(int count) const {
        return {trans_a,
                trans_b,
                m,
                n,
                k,
                lda,
                ldb,
                ldc,
                count,
                std::real(alpha),
                std::real(beta),
                std::imag(alpha),
                std::imag(beta)};
    }
};

template <class T>
struct Gemv {
    using Element = T;
    static constexpr std::string_view kArguments[] = {"layout", "trans", "m",           "n",    "alpha",
                                                      "a",      "lda",   "x",           "incx", "beta",
                                                      "y",      "incy",  "group_count", "batch"},
                                      kStridedArguments[] = {"layout", "trans", "m",        "n",
                                                             "alpha",  "a",     "lda",      "stride_a",
                                                             "x",      "incx",  "stride_x", "beta",
                                                             "y",      "incy",  "stride_y", "batch"};

    bmm_layout layout;
    bmm_transpose trans;
    int m, n;
    T alpha;
    int lda, incx;
    T beta;
    int incy;

    // Unlike libbmm, BLAS leaves y alone if A is empty.
    bool is_idle() const { return m == 0 || n == 0 || (alpha == T{0} && beta == T{1}); }
    int64_t span_of_a() const { return span_of(layout, BMM_NO_TRANS, m, n, lda); }
    int64_t span_of_b() const { return ((trans == BMM_NO_TRANS ? n : m) - 1) * std::abs(int64_t{incx}) + 1; }

    bmm_status run(const T* a, const T* x, T* y) const {
        return Functions<T>::kGemv(stream(), layout, trans, m, n, passed(alpha), a, lda, x, incx,
                                   passed(beta), y, incy);
    }
    bmm_status run(const T* a, const T* x, T* y, Strides strides, int count) const {
        return Functions<T>::kGemvStrided(stream(), layout, trans, m, n, passed(alpha), a, lda, strides.a, x,
                                          incx, strides.b, passed(beta), y, incy, strides.c, count);
    }
    bmm_status run(const T* const* a, const T* const* x, T* const* y, int count) const {
        using Passed = typename Functions<T>::Element;
        return Functions<T>::kGemvListed(stream(), layout, trans, m, n, passed(alpha),
                                         reinterpret_cast<const Passed* const*>(a), lda,
                                         reinterpret_cast<const Passed* const*>(x), incx, passed(beta),
                                         reinterpret_cast<Passed* const*>(y), incy, count);
    }
};

}  // namespace bmm::blas
