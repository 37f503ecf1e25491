// The BLAS forms, with the C API's arguments, chosen by the pointers' type. Include <bmm/bmm.hpp>.
#pragma once

#include <bmm/cpp/matmul.hpp>
#include <tuple>

namespace bmm::inline v1 {
namespace detail {

// The place of T's function in a list of the s, d, c and z forms.
template <class T>
inline constexpr int kBlasIndex = std::same_as<T, float>                  ? 0
                                  : std::same_as<T, double>               ? 1
                                  : std::same_as<T, std::complex<float>>  ? 2
                                  : std::same_as<T, std::complex<double>> ? 3
                                                                          : -1;

template <class T, class... Functions>
constexpr auto form_for(Functions... functions) {
    return std::get<kBlasIndex<T>>(std::tuple(functions...));
}

// Complex scalars go by address.
template <class T>
auto blas_scalar(const T& value) {
    if constexpr (std::is_floating_point_v<T>) {
        return value;
    } else {
        return &value;
    }
}

template <class T>
const void* const* untyped(const T* const* pointers) {
    return reinterpret_cast<const void* const*>(pointers);
}

template <WritableElement T>
void* const* untyped(T* const* pointers) {
    return reinterpret_cast<void* const*>(pointers);
}

// Complex pointer arrays go untyped.
template <class T>
auto blas_pointers(T* const* pointers) {
    if constexpr (std::is_floating_point_v<T>) {
        return pointers;
    } else {
        return untyped(pointers);
    }
}

}  // namespace detail

template <class T>
concept BlasElement = (detail::kBlasIndex<T> >= 0);

template <BlasElement T>
void gemm(const Stream& stream, Layout layout, Transpose trans_a, Transpose trans_b, int64_t m, int64_t n,
          int64_t k, std::type_identity_t<T> alpha, const T* a, int64_t lda, const T* b, int64_t ldb,
          std::type_identity_t<T> beta, T* c, int64_t ldc) {
    using namespace detail;
    check(form_for<T>(bmm_sgemm, bmm_dgemm, bmm_cgemm, bmm_zgemm)(stream.get(), to_c(layout), to_c(trans_a),
                                                                  to_c(trans_b), m, n, k, blas_scalar(alpha),
                                                                  a, lda, b, ldb, blas_scalar(beta), c, ldc));
}

template <BlasElement T>
void gemm_strided_batched(const Stream& stream, Layout layout, Transpose trans_a, Transpose trans_b,
                          int64_t m, int64_t n, int64_t k, std::type_identity_t<T> alpha, const T* a,
                          int64_t lda, int64_t stride_a, const T* b, int64_t ldb, int64_t stride_b,
                          std::type_identity_t<T> beta, T* c, int64_t ldc, int64_t stride_c, int64_t batch) {
    using namespace detail;
    check(form_for<T>(bmm_sgemm_strided_batched, bmm_dgemm_strided_batched, bmm_cgemm_strided_batched,
                      bmm_zgemm_strided_batched)(stream.get(), to_c(layout), to_c(trans_a), to_c(trans_b), m,
                                                 n, k, blas_scalar(alpha), a, lda, stride_a, b, ldb, stride_b,
                                                 blas_scalar(beta), c, ldc, stride_c, batch));
}

template <BlasElement T>
void gemm_batched(const Stream& stream, Layout layout, Transpose trans_a, Transpose trans_b, int64_t m,
                  int64_t n, int64_t k, std::type_identity_t<T> alpha, const T* const* a, int64_t lda,
                  const T* const* b, int64_t ldb, std::type_identity_t<T> beta, T* const* c, int64_t ldc,
                  int64_t batch) {
    using namespace detail;
    check(form_for<T>(bmm_sgemm_batched, bmm_dgemm_batched, bmm_cgemm_batched, bmm_zgemm_batched)(
        stream.get(), to_c(layout), to_c(trans_a), to_c(trans_b), m, n, k, blas_scalar(alpha),
        blas_pointers(a), lda, blas_pointers(b), ldb, blas_scalar(beta), blas_pointers(c), ldc, batch));
}

template <BlasElement T>
void gemv(const Stream& stream, Layout layout, Transpose trans, int64_t m, int64_t n,
          std::type_identity_t<T> alpha, const T* a, int64_t lda, const T* x, int64_t incx,
          std::type_identity_t<T> beta, T* y, int64_t incy) {
    using namespace detail;
    check(form_for<T>(bmm_sgemv, bmm_dgemv, bmm_cgemv, bmm_zgemv)(stream.get(), to_c(layout), to_c(trans), m,
                                                                  n, blas_scalar(alpha), a, lda, x, incx,
                                                                  blas_scalar(beta), y, incy));
}

template <BlasElement T>
void gemv_strided_batched(const Stream& stream, Layout layout, Transpose trans, int64_t m, int64_t n,
                          std::type_identity_t<T> alpha, const T* a, int64_t lda, int64_t stride_a,
                          const T* x, int64_t incx, int64_t stride_x, std::type_identity_t<T> beta, T* y,
                          int64_t incy, int64_t stride_y, int64_t batch) {
    using namespace detail;
    check(form_for<T>(bmm_sgemv_strided_batched, bmm_dgemv_strided_batched, bmm_cgemv_strided_batched,
                      bmm_zgemv_strided_batched)(stream.get(), to_c(layout), to_c(trans), m, n,
                                                 blas_scalar(alpha), a, lda, stride_a, x, incx, stride_x,
                                                 blas_scalar(beta), y, incy, stride_y, batch));
}

template <BlasElement T>
void gemv_batched(const Stream& stream, Layout layout, Transpose trans, int64_t m, int64_t n,
                  std::type_identity_t<T> alpha, const T* const* a, int64_t lda, const T* const* x,
                  int64_t incx, std::type_identity_t<T> beta, T* const* y, int64_t incy, int64_t batch) {
    using namespace detail;
    check(form_for<T>(bmm_sgemv_batched, bmm_dgemv_batched, bmm_cgemv_batched, bmm_zgemv_batched)(
        stream.get(), to_c(layout), to_c(trans), m, n, blas_scalar(alpha), blas_pointers(a), lda,
        blas_pointers(x), incx, blas_scalar(beta), blas_pointers(y), incy, batch));
}

// ---- Any types, with options. Alpha and beta are in the options. ----

template <Element A, Element B, WritableElement C>
void gemm_strided_batched_ex(const Stream& stream, Layout layout, Transpose trans_a, Transpose trans_b,
                             int64_t m, int64_t n, int64_t k, const A* a, int64_t lda, int64_t stride_a,
                             const B* b, int64_t ldb, int64_t stride_b, C* c, int64_t ldc, int64_t stride_c,
                             int64_t batch, const Options& options = {}) {
    using namespace detail;
    const bmm_matmul_options raw = to_c(options);
    check(bmm_gemm_strided_batched_ex(stream.get(), to_c(layout), to_c(trans_a), to_c(trans_b), m, n, k,
                                      options.alpha.real(), a, to_c(kDTypeOf<A>), lda, stride_a, b,
                                      to_c(kDTypeOf<B>), ldb, stride_b, options.beta.real(), c,
                                      to_c(kDTypeOf<C>), ldc, stride_c, batch, unless_default(raw)));
}

template <Element A, Element B, WritableElement C>
void gemm_batched_ex(const Stream& stream, Layout layout, Transpose trans_a, Transpose trans_b, int64_t m,
                     int64_t n, int64_t k, const A* const* a, int64_t lda, const B* const* b, int64_t ldb,
                     C* const* c, int64_t ldc, int64_t batch, const Options& options = {}) {
    using namespace detail;
    const bmm_matmul_options raw = to_c(options);
    check(bmm_gemm_batched_ex(stream.get(), to_c(layout), to_c(trans_a), to_c(trans_b), m, n, k,
                              options.alpha.real(), untyped(a), to_c(kDTypeOf<A>), lda, untyped(b),
                              to_c(kDTypeOf<B>), ldb, options.beta.real(), untyped(c), to_c(kDTypeOf<C>), ldc,
                              batch, unless_default(raw)));
}

// `count` products of one size.
struct Group {
    Transpose trans_a = Transpose::kNo, trans_b = Transpose::kNo;
    int64_t m = 0, n = 0, k = 0;
    int64_t lda = 0, ldb = 0, ldc = 0;
    int64_t count = 1;
    std::complex<double> alpha = 1, beta = 0;
};

// a, b and c hold the groups' pointers one after another. Each group has its own alpha and beta.
template <Element A, Element B, WritableElement C>
void gemm_grouped(const Stream& stream, Layout layout, std::span<const Group> groups, const A* const* a,
                  const B* const* b, C* const* c, const Options& options = {}) {
    using namespace detail;
    if (options.alpha != 1.0 || options.beta != 0.0)
        reject(
            "bmm::gemm_grouped: options sets alpha or beta, but a grouped call takes them from each group");
    std::vector<bmm_gemm_group> raw_groups;
    raw_groups.reserve(groups.size());
    for (const Group& group : groups) {
        raw_groups.push_back({to_c(group.trans_a), to_c(group.trans_b), group.m, group.n, group.k, group.lda,
                              group.ldb, group.ldc, group.count, group.alpha.real(), group.beta.real(),
                              group.alpha.imag(), group.beta.imag()});
    }
    const bmm_matmul_options raw = to_c(options);
    check(bmm_gemm_grouped_ex(stream.get(), to_c(layout), raw_groups.data(), std::ssize(raw_groups),
                              untyped(a), to_c(kDTypeOf<A>), untyped(b), to_c(kDTypeOf<B>), untyped(c),
                              to_c(kDTypeOf<C>), unless_default(raw)));
}

}  // namespace bmm::inline v1
