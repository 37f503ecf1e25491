// CUTLASS's warp-specialised TMA + wgmma GEMMs: persistent, in clusters with multicast, with TMA stores.
#if __has_include(<cutlass/cutlass.h>)  // lint runs without CUTLASS
#include <cutlass/gemm/device/gemm_universal_adapter.h>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

#include "cases.hpp"

namespace calibration {
namespace {

using namespace cute;
using Row = cutlass::layout::RowMajor;
using Column = cutlass::layout::ColumnMajor;

template <class LayoutA, class LayoutB, class Tile, class Cluster, class Schedule, class EpilogueSchedule>
struct Config {
    using Arch = cutlass::arch::Sm90;
    using Unit = cutlass::arch::OpClassTensorOp;
    using Epilogue = typename cutlass::epilogue::collective::CollectiveBuilder<
        Arch, Unit, Tile, Cluster, cutlass::epilogue::collective::EpilogueTileAuto, float, float, void, Row,
        8, half_t, Row, 8, EpilogueSchedule>::CollectiveOp;
    using Mainloop = typename cutlass::gemm::collective::CollectiveBuilder<
        Arch, Unit, half_t, LayoutA, 8, half_t, LayoutB, 8, float, Tile, Cluster,
        cutlass::gemm::collective::StageCount<3>, Schedule>::CollectiveOp;
    using Kernel = cutlass::gemm::kernel::GemmUniversal<Shape<int, int, int>, Mainloop, Epilogue>;
};

using Cooperative = Config<Row, Column, Shape<_128, _128, _64>, Shape<_2, _1, _1>,
                           cutlass::gemm::KernelTmaWarpSpecializedCooperative,
                           cutlass::epilogue::TmaWarpSpecializedCooperative>;
using PingPong =
    Config<Column, Row, Shape<_64, _128, _64>, Shape<_1, _2, _1>,
           cutlass::gemm::KernelTmaWarpSpecializedPingpong, cutlass::epilogue::TmaWarpSpecialized>;

// Strides of a dense [rows][k] operand, whose unit stride is a compile-time constant.
template <class Stride>
Stride dense(int rows, int k) {
    Stride stride{};
    if constexpr (is_static_v<decltype(get<0>(Stride{}))>) {
        get<1>(stride) = rows;
    } else {
        get<0>(stride) = k;
    }
    return stride;
}

template <class Kernel>
bool run(const Product& p) {
    using Gemm = cutlass::gemm::device::GemmUniversalAdapter<Kernel>;
    const auto out = dense<typename Kernel::StrideD>(p.m, p.n);
    typename Gemm::Arguments arguments{
        cutlass::gemm::GemmUniversalMode::kGemm,
        {p.m, p.n, p.k},
        {static_cast<const half_t*>(p.a), dense<typename Kernel::StrideA>(p.m, p.k),
         static_cast<const half_t*>(p.b), dense<typename Kernel::StrideB>(p.n, p.k)},
        {{1, 0}, nullptr, out, static_cast<half_t*>(p.c), out}};
    arguments.hw_info.sm_count = 4;  // fewer blocks than tiles, so that each block loops
    return Gemm().run(arguments) == cutlass::Status::kSuccess;
}

}  // namespace

// Five steps of K do not fill the three stages evenly, so each tile starts at another stage.
std::vector<Case> hopper_cases() {
    return {
        {"sm_90 cooperative, K-major", CUDA_R_16F, CUDA_R_16F, true, 392, 328, 296, run<Cooperative::Kernel>},
        {"sm_90 ping-pong, MN-major", CUDA_R_16F, CUDA_R_16F, false, 392, 328, 296, run<PingPong::Kernel>},
    };
}

}  // namespace calibration
#endif
