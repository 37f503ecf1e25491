// Restates a product as the arguments of a BLAS form.
#include <stdexcept>

#include "harness/product.hpp"

namespace conformance {
namespace {

struct Argument {
    char* data;
    bmm_transpose transpose;
    int64_t ld;  // or a vector's increment
    int64_t stride;
    void* pointers;
};

struct Arguments {
    bmm_stream* stream;
    bmm_layout layout;
    int64_t batch;
    Argument a, b, c;
};

int64_t batch_stride(const Array& array) {
    return array.shape().size() == 2 || array.shape()[0] == 1 ? 0 : array.strides()[0];
}

Argument matrix_argument(const Array& array, const Layout& layout, bool conjugate, const Case& spec) {
    const bool transposes = layout.transposed != spec.c.transposed;
    const bmm_transpose transpose = !transposes ? BMM_NO_TRANS : conjugate ? BMM_CONJ_TRANS : BMM_TRANS;
    return {array.address(), transpose, layout.transposed ? array.column_stride() : array.row_stride(),
            batch_stride(array), nullptr};
}

Argument vector_argument(const Array& array) {
    // BLAS points at a reversed vector's lowest address.
    const int64_t back =
        array.row_stride() < 0 && array.rows() > 0 ? array.offset(0, array.rows() - 1, 0) : 0;
    return {array.address() + back, BMM_NO_TRANS, array.row_stride(), batch_stride(array), nullptr};
}

Arguments arguments_of(const Part& part, bmm_stream* stream) {
    const Case& spec = part.spec;
    // A grouped call has one set of flags for all groups, so only the flags conjugate there.
    const bool by_transpose = spec.form != Form::kGrouped;
    return {stream,
            spec.c.transposed ? BMM_COL_MAJOR : BMM_ROW_MAJOR,
            count_of(spec.batch),
            matrix_argument(part.a, spec.a, spec.conjugate_a && by_transpose, spec),
            spec.is_gemv() ? vector_argument(part.b)
                           : matrix_argument(part.b, spec.b, spec.conjugate_b && by_transpose, spec),
            spec.is_gemv() ? vector_argument(part.c) : matrix_argument(part.c, spec.c, false, spec)};
}

// `calls` are one type's six, in the order of Form.
template <class Element, class Scalar, class... Calls>
bmm_status call_typed(const Case& spec, const Arguments& arguments, Scalar alpha, Scalar beta,
                      Calls... calls) {
    const auto [gemm, gemm_strided, gemm_pointers, gemv, gemv_strided, gemv_pointers] = std::tuple(calls...);
    const auto& [stream, layout, batch, a, b, c] = arguments;
    const auto data = [](const Argument& argument) { return reinterpret_cast<Element*>(argument.data); };
    const auto list = [](const Argument& argument) {
        return static_cast<Element* const*>(argument.pointers);
    };
    const int64_t m = spec.m, n = spec.n, k = spec.k;
    const int64_t rows = a.transpose == BMM_NO_TRANS ? m : k, columns = a.transpose == BMM_NO_TRANS ? k : m;
    switch (spec.form) {
        case Form::kGemm:
            return gemm(stream, layout, a.transpose, b.transpose, m, n, k, alpha, data(a), a.ld, data(b),
                        b.ld, beta, data(c), c.ld);
        case Form::kGemmStrided:
            return gemm_strided(stream, layout, a.transpose, b.transpose, m, n, k, alpha, data(a), a.ld,
                                a.stride, data(b), b.ld, b.stride, beta, data(c), c.ld, c.stride, batch);
        case Form::kGemmPointers:
            return gemm_pointers(stream, layout, a.transpose, b.transpose, m, n, k, alpha, list(a), a.ld,
                                 list(b), b.ld, beta, list(c), c.ld, batch);
        case Form::kGemv:
            return gemv(stream, layout, a.transpose, rows, columns, alpha, data(a), a.ld, data(b), b.ld, beta,
                        data(c), c.ld);
        case Form::kGemvStrided:
            return gemv_strided(stream, layout, a.transpose, rows, columns, alpha, data(a), a.ld, a.stride,
                                data(b), b.ld, b.stride, beta, data(c), c.ld, c.stride, batch);
        default:
            return gemv_pointers(stream, layout, a.transpose, rows, columns, alpha, list(a), a.ld, list(b),
                                 b.ld, beta, list(c), c.ld, batch);
    }
}

bmm_status call_by_type(const Case& spec, const Arguments& arguments) {
    const std::complex<float> alpha(spec.alpha), beta(spec.beta);
    switch (spec.types.a) {
        case BMM_F32:
            return call_typed<float>(spec, arguments, alpha.real(), beta.real(), bmm_sgemm,
                                     bmm_sgemm_strided_batched, bmm_sgemm_batched, bmm_sgemv,
                                     bmm_sgemv_strided_batched, bmm_sgemv_batched);
        case BMM_F64:
            return call_typed<double>(spec, arguments, spec.alpha.real(), spec.beta.real(), bmm_dgemm,
                                      bmm_dgemm_strided_batched, bmm_dgemm_batched, bmm_dgemv,
                                      bmm_dgemv_strided_batched, bmm_dgemv_batched);
        case BMM_C64:
            return call_typed<void>(spec, arguments, &alpha, &beta, bmm_cgemm, bmm_cgemm_strided_batched,
                                    bmm_cgemm_batched, bmm_cgemv, bmm_cgemv_strided_batched,
                                    bmm_cgemv_batched);
        case BMM_C128:
            return call_typed<void>(spec, arguments, &spec.alpha, &spec.beta, bmm_zgemm,
                                    bmm_zgemm_strided_batched, bmm_zgemm_batched, bmm_zgemv,
                                    bmm_zgemv_strided_batched, bmm_zgemv_batched);
        default: throw std::logic_error("no BLAS form takes " + describe(spec));
    }
}

bmm_gemm_group group_of(const Part& part) {
    const Case& spec = part.spec;
    const auto [stream, layout, batch, a, b, c] = arguments_of(part, nullptr);
    return {a.transpose,
            b.transpose,
            spec.m,
            spec.n,
            spec.k,
            a.ld,
            b.ld,
            c.ld,
            batch,
            spec.alpha.real(),
            spec.beta.real(),
            spec.alpha.imag(),
            spec.beta.imag()};
}

}  // namespace

bmm_status Product::call_blas(bmm_stream* stream) const {
    Arguments arguments = arguments_of(parts_.front(), stream);
    Argument &a = arguments.a, &b = arguments.b, &c = arguments.c;
    if (spec_.has_pointer_arrays())
        a.pointers = data_of(a_), b.pointers = data_of(b_), c.pointers = data_of(c_);
    if (spec_.form >= Form::kGemm) return call_by_type(spec_, arguments);

    bmm_matmul_options options = options_;
    if (a.transpose == BMM_CONJ_TRANS) options.flags ^= BMM_CONJ_A;
    if (b.transpose == BMM_CONJ_TRANS) options.flags ^= BMM_CONJ_B;
    const Types& types = spec_.types;
    const auto list = [](const Argument& argument) { return static_cast<void* const*>(argument.pointers); };
    if (spec_.form == Form::kStridedEx) {
        return bmm_gemm_strided_batched_ex(stream, arguments.layout, a.transpose, b.transpose, spec_.m,
                                           spec_.n, spec_.k, spec_.alpha.real(), a.data, types.a, a.ld,
                                           a.stride, b.data, types.b, b.ld, b.stride, spec_.beta.real(),
                                           c.data, types.c, c.ld, c.stride, arguments.batch, &options);
    }
    if (spec_.form == Form::kPointersEx) {
        return bmm_gemm_batched_ex(stream, arguments.layout, a.transpose, b.transpose, spec_.m, spec_.n,
                                   spec_.k, spec_.alpha.real(), list(a), types.a, a.ld, list(b), types.b,
                                   b.ld, spec_.beta.real(), list(c), types.c, c.ld, arguments.batch,
                                   &options);
    }
    std::vector<bmm_gemm_group> groups;
    groups.reserve(parts_.size());
    for (const Part& part : parts_) groups.push_back(group_of(part));
    const bmm_status status =
        bmm_gemm_grouped_ex(stream, arguments.layout, groups.data(), static_cast<int64_t>(groups.size()),
                            list(a), types.a, list(b), types.b, list(c), types.c, &options);
    // The array is free again on return.
    std::fill(groups.begin(), groups.end(), bmm_gemm_group{});
    return status;
}

}  // namespace conformance
