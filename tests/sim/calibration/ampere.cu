// CUTLASS's SIMT GEMM and its cp.async + ldmatrix + mma.sync GEMMs, on shapes with ragged edges.
#if __has_include(<cutlass/cutlass.h>)  // lint runs without CUTLASS
#include <cutlass/gemm/device/gemm.h>

#include "cases.hpp"

namespace calibration {
namespace {

using Row = cutlass::layout::RowMajor;
using Column = cutlass::layout::ColumnMajor;
using cutlass::gemm::GemmShape;

using Simt = cutlass::gemm::device::Gemm<float, Row, float, Column, float, Row>;

template <class LayoutA, class LayoutB>
using TensorCore =
    cutlass::gemm::device::Gemm<cutlass::half_t, LayoutA, cutlass::half_t, LayoutB, float, Row, float,
                                cutlass::arch::OpClassTensorOp, cutlass::arch::Sm80, GemmShape<64, 64, 32>,
                                GemmShape<32, 32, 32>, GemmShape<16, 8, 16>>;

template <class Gemm>
bool run(const Product& p) {
    using Input = typename Gemm::ElementA;
    auto* c = static_cast<float*>(p.c);
    const typename Gemm::Arguments arguments(
        {p.m, p.n, p.k}, {static_cast<const Input*>(p.a), Gemm::LayoutA::packed({p.m, p.k})},
        {static_cast<const Input*>(p.b), Gemm::LayoutB::packed({p.k, p.n})}, {c, p.n}, {c, p.n}, {1, 0});
    return Gemm()(arguments) == cutlass::Status::kSuccess;
}

}  // namespace

std::vector<Case> ampere_cases() {
    return {
        {"SIMT f32", CUDA_R_32F, CUDA_R_32F, true, 259, 261, 133, run<Simt>, true},
        {"sm_80 f16, K-major", CUDA_R_16F, CUDA_R_32F, true, 264, 200, 264, run<TensorCore<Row, Column>>,
         true},
        {"sm_80 f16, MN-major", CUDA_R_16F, CUDA_R_32F, false, 264, 200, 264, run<TensorCore<Column, Row>>,
         true},
    };
}

}  // namespace calibration
#endif
