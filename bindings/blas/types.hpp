// BLAS's four types, each with libbmm's functions for it.
#pragma once

#include <bmm/bmm.h>

#include <complex>

namespace bmm::blas {

template <class T>
struct Functions;

#define BMM_BLAS_FUNCTIONS(T, letter, Passed, type)                              \
    template <>                                                                  \
    struct Functions<T> {                                                        \
        using Element = Passed;                                                  \
        static constexpr bmm_dtype kType = type;                                 \
        static constexpr auto kGemm = bmm_##letter##gemm;                        \
        static constexpr auto kGemmStrided = bmm_##letter##gemm_strided_batched; \
        static constexpr auto kGemv = bmm_##letter##gemv;                        \
        static constexpr auto kGemvStrided = bmm_##letter##gemv_strided_batched; \
        static constexpr auto kGemvListed = bmm_##letter##gemv_batched;          \
    }

BMM_BLAS_FUNCTIONS(float, s, float, BMM_F32);
BMM_BLAS_FUNCTIONS(double, d, double, BMM_F64);
BMM_BLAS_FUNCTIONS(std::complex<float>, c, void, BMM_C64);
BMM_BLAS_FUNCTIONS(std::complex<double>, z, void, BMM_C128);

#undef BMM_BLAS_FUNCTIONS

// CBLAS and libbmm pass a real scalar by value, and a complex one by address.
template <class T>
using Scalar = std::conditional_t<std::is_floating_point_v<T>, T, const T*>;

template <class T>
Scalar<T> passed(const T& scalar) {
    if constexpr (std::is_floating_point_v<T>) {
        return scalar;
    } else {
        return &scalar;
    }
}

template <class T>
T value_of(T scalar) {
    return scalar;
}
template <class T>
T value_of(const T* scalar) {
    return *scalar;
}

// CBLAS's constants are libbmm's. An unknown letter becomes a value that libbmm refuses.
inline bmm_transpose transpose_of(int constant) {
    return constant;
}
inline bmm_transpose transpose_of(char letter) {
    switch (letter) {
        case 'N':
        case 'n': return BMM_NO_TRANS;
        case 'T':
        case 't': return BMM_TRANS;
        case 'C':
        case 'c': return BMM_CONJ_TRANS;
        default: return 0;
    }
}

}  // namespace bmm::blas
