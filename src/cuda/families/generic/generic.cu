// The generic kernels: every valid problem, one kernel for each type of sum.
//
//   A, any type and strides --convert, scale, conjugate--> [k][32] --+
//                                                                    +--> 32 x 32 sums, 4 x 4 per thread
//   B, any type and strides --convert, scale, conjugate--> [k][32] --+
//
// Terms are added in order of k, and then of the reduced batch dimensions. Packed weights are decoded one at
// a time.
#include "cuda/plan/cost.hpp"
#include "cuda/plan/kernel_name.hpp"
#include "cuda/plan/packed_tiling.hpp"
#include "cuda/plan/refusals.hpp"
#include "cuda/table.hpp"
#include "cuda/tile/register_tile.cuh"

namespace bmm::cuda {
namespace {

constexpr int kSide = 32, kDepth = 8;
constexpr RegisterTileShape kShape{{kSide, kSide, kDepth}, 4, 4, 6};
constexpr int kThreads = kShape.threads();
constexpr int kPerThread = kSide * kDepth / kThreads;

// Eight lanes write along k whatever the type, so the lines must lie 16 bytes apart in the banks.
template <class Sum>
using TileOf = RegisterTile<Sum, RegisterTileShape{kShape.tile, kShape.thread_m, kShape.thread_n,
                                                   kShape.blocks, kPer16Bytes<Sum>}>;

template <class Sum>
BMM_DEVICE void load_tile(const PackedTiling& tiling, const Work& work, Role role, int64_t k, Sum* stage) {
    const Problem& problem = tiling.problem;
    constexpr int kPitch = TileOf<Sum>::kPitchA;
    const bool is_a = role == kA;
    const Operand operand = work.operand(role);
    // Adjacent lanes follow the operand's contiguous direction, and a thread's elements lie a fixed distance
    // apart.
    const bool along_k = (is_a ? operand.col_stride : operand.row_stride) == 1;
    const int first_mn = along_k ? thread_index() / kDepth : thread_index() % kSide,
              next_mn = along_k ? kThreads / kDepth : 0;
    const int first_k = along_k ? thread_index() % kDepth : thread_index() / kSide,
              next_k = along_k ? 0 : kThreads / kSide;
    const int64_t row = is_a ? work.row + first_mn : k + first_k,
                  column = is_a ? k + first_k : work.column + first_mn;
    const int next_row = is_a ? next_mn : next_k, next_column = is_a ? next_k : next_mn;
    const int mn_left = (is_a ? work.rows : work.columns) - first_mn,
              k_left = clamp_count(work.k_end - k, kDepth) - first_k;
    const int count = mn_left <= 0 || k_left <= 0 ? 0
                      : along_k                   ? ceil_div(mn_left, kThreads / kDepth)
                                                  : ceil_div(k_left, kThreads / kSide);

    const int64_t first = row * operand.row_stride + column * operand.col_stride;
    const Operand run{advance(operand.data, operand.type, first), 0,
                      next_row * operand.row_stride + next_column * operand.col_stride, operand.type, false};
    Sum* const to = stage + first_k * kPitch + first_mn;
    const int next_to = next_k * kPitch + next_mn;
    if (!kIsComplex<Sum> && operand.type == BMM_PACKED) {
#pragma unroll 1
        for (int i = 0; i < kPerThread; ++i) {
            to[i * next_to] = convert<Sum>(i < count ? weight_at(tiling.layout, as_global<char>(operand.data),
                                                                 column + i * next_column, row + i * next_row)
                                                     : 0);
        }
    } else if constexpr (std::is_integral_v<Sum>) {
#pragma unroll
        for (int i = 0; i < kPerThread; ++i) {
            const uint8_t byte = i < count ? as_global<uint8_t>(run.data)[i * run.col_stride] : 0;
            to[i * next_to] = run.type == BMM_U8 ? byte : static_cast<int8_t>(byte);
        }
    } else {
        const auto values = epilogue::load_run<Sum, kPerThread>(run, 0, 0, count);
#pragma unroll
        for (int i = 0; i < kPerThread; ++i) to[i * next_to] = conjugate_if(operand.conjugate, values[i]);
    }

    if constexpr (!std::is_integral_v<Sum>) {
        const Role scale_role = scale_of(role);
        if (!work.has(scale_role) || !problem.scales_within_sum()) return;
        const Operand& scale = work.operand(scale_role);
        const ScaleGrid grid(problem, scale_role, scale);
#pragma unroll 1
        for (int i = 0; i < min(count, kPerThread); ++i) {
            const int64_t down = row + i * next_row, across = column + i * next_column;
            const int64_t at = grid.offset(is_a ? down : across, is_a ? across : down);
            to[i * next_to] = scaled(to[i * next_to], epilogue::ScaleCursor<Sum>(scale)[at]);
        }
    }
}

template <class Sum>
__global__ void __launch_bounds__(kThreads, kShape.blocks)
    generic(const __grid_constant__ PackedTiling tiling) {
    using Tile = TileOf<Sum>;
    Work& work = work_of_block<kSide, kSide>(tiling);
    if (work.rows == 0) return;
    auto& stage = *dynamic_shared<typename Tile::Stage>();
    Tile tile;
    do {
        for (int64_t k = work.k_begin; k < work.k_end; k += kDepth) {
#pragma unroll 1
            for (int role = kA; role <= kB; ++role)
                load_tile(tiling, work, static_cast<Role>(role), k, role == kA ? stage.a : stage.b);
            __syncthreads();
            tile.template multiply<2>(stage, false, false);
            __syncthreads();
        }
    } while (next_reduced_item(tiling.problem, work));
    tile.finish(tiling.problem, work);
}

template <class Sum>
struct GenericKernel final : Implementation {
    static constexpr KernelName kName{"generic", name_of(kTypeOf<Sum>)};
    static constexpr int kSharedBytes = TileOf<Sum>::shared_bytes(1);
    static constexpr Features kFeatures = feature::inputs(feature::types_summed_as(kTypeOf<Sum>)) |
                                          feature::kBatches | kEpilogueOf<Sum> | feature::kSums |
                                          feature::kPackedWeights.only_if(!kIsComplex<Sum>);

    const char* refusal(const Problem& problem, const DeviceProperties& device) const override {
        if (problem.sum_type() != kTypeOf<Sum>)
            return "it sums in the type in its name, and this product does not";
        return order_refusal(problem, device, SumOrder::kSequential);
    }

    Estimate estimate(const Problem& problem, const DeviceProperties& device) const override {
        // Converting and scaling each element takes most of the time. It waits for A's loads and then for
        // B's, and overlaps neither with arithmetic.
        constexpr double kShareOfPeak = kIsComplex<Sum> ? 0.05 : 0.1, kWaitsInStep = 2;
        TileModel model{kShape.tile,   kThreads, kSharedBytes,
                        kShape.blocks, 1,        kShareOfPeak * peak_rate_on_threads<Sum>(device)};
        model.fixed_clocks *= kWaitsInStep;
        model.clocks_per_step = kWaitsInStep * kLoadLatencyClocks;
        return estimate_tiled(problem, device, model);
    }

    const char* launch(const Problem& problem, int32_t pieces, Queue& queue) const override {
        return launch_tiled(problem, pieces, queue, kShape.tile,
                            {reinterpret_cast<const void*>(generic<Sum>), 0, kThreads, kSharedBytes});
    }
};

}  // namespace

Kernels generic_kernels() {
    static constexpr Kernel kKernels[] = {
        kernel_of<GenericKernel<float>>(), kernel_of<GenericKernel<double>>(),
        kernel_of<GenericKernel<int32_t>>(), kernel_of<GenericKernel<Complex<float>>>(),
        kernel_of<GenericKernel<Complex<double>>>()};
    return kKernels;
}

}  // namespace bmm::cuda
