// SIMT tiles: true f32, f64 and complex products of any size, strides and addressing.
//
//                 B, k x n       One block per tile. While it multiplies one stage, cp.async fills the other,
//               +---------+      and transposes on the way: an operand with k contiguous is copied element by
//    A, m x k   | w0 | w1 |      element into [k][mn]. So one kernel serves all four operand orders, and
//   +-------+   +----+----+      needs no alignment. Tails are zero in both operands.
//   |       |   | w2 | w3 |
//   +-------+   +----+----+      Warps split the tile; register_tile.cuh splits a warp.
#include "cuda/plan/cost.hpp"
#include "cuda/plan/kernel_name.hpp"
#include "cuda/plan/refusals.hpp"
#include "cuda/table.hpp"
#include "cuda/tile/register_tile.cuh"

namespace bmm::cuda {
namespace {

constexpr int kStages = 2;

// A complex element is only as aligned as its parts, so it takes two copies. Lanes whose elements share a
// bank take the parts in opposite orders.
template <class T>
BMM_DEVICE void copy_scalar(T* to, const T* from, bool is_valid) {
    if constexpr (kIsComplex<T>) {
        const int first = lane_index() * int{sizeof(T)} / 128 % 2;
        copy_element_async(&to->re + first, &from->re + first, is_valid);
        copy_element_async(&to->im - first, &from->im - first, is_valid);
    } else {
        copy_element_async(to, from, is_valid);
    }
}

// Copies one operand's tiles, one after another along k.
template <class T, Role kRole, int kExtent, int kDepth, int kPitch, int kThreads>
class Loader {
public:
    BMM_DEVICE explicit Loader(const Work& work) : work_(work) {
        const Panel<T> panel = Panel<T>::of(work, kRole);
        const bool is_vectorised =
            panel.mn_stride == 1 && panel.k_stride % kVector == 0 && is_aligned(panel.data, 16);
        order_ = is_vectorised ? Order::kVectors : panel.k_stride == 1 ? Order::kAlongK : Order::kElements;
        const int thread = thread_index();
        const int mn = order_ == Order::kAlongK    ? thread / kLanesAlongK
                       : order_ == Order::kVectors ? thread % kVectorsPerLine * kVector
                                                   : thread % kExtent;
        const int k = order_ == Order::kAlongK    ? thread % kLanesAlongK
                      : order_ == Order::kVectors ? thread / kVectorsPerLine
                                                  : thread / kExtent;
        from_ = panel.data + mn * panel.mn_stride + k * panel.k_stride;
        to_ = k * kPitch + mn;
    }

    // `depth` is how many of the tile's k are inside the matrix.
    BMM_DEVICE void load(T* stage, int depth) {
        T* const to = stage + to_;
        const Panel<T> panel = Panel<T>::of(work_, kRole);  // cheaper to read again than to keep
        if (order_ == Order::kAlongK) {
            const int k_left = depth - thread_index() % kLanesAlongK;
            const int mn_left = panel.extent - thread_index() / kLanesAlongK;
            const T* from = from_;
#pragma unroll
            for (int mn = 0; mn < kExtent; mn += kLinesAlongK, from += kLinesAlongK * panel.mn_stride) {
#pragma unroll
                for (int k = 0; k < kDepth; k += kLanesAlongK)
                    copy_scalar(to + k * kPitch + mn, from + k, mn < mn_left && k < k_left);
            }
            from_ += kDepth;
        } else if (order_ == Order::kVectors) {
            constexpr int kLines = kThreads / kVectorsPerLine;
            const int k_left = depth - thread_index() / kVectorsPerLine,
                      bytes =
                          max(0, min(panel.extent - thread_index() % kVectorsPerLine * kVector, kVector)) *
                          int{sizeof(T)};
#pragma unroll
            for (int k = 0; k < kDepth; k += kLines, from_ += kLines * panel.k_stride)
                copy_async<16>(to + k * kPitch, from_, k < k_left ? bytes : 0);
        } else {
            constexpr int kLines = kThreads / kExtent;
            const int k_left = thread_index() % kExtent < panel.extent ? depth - thread_index() / kExtent : 0;
#pragma unroll 4
            for (int k = 0; k < kDepth; k += kLines, from_ += kLines * panel.k_stride)
                copy_scalar(to + k * kPitch, from_, k < k_left);
        }
    }

private:
    static constexpr int kVector = kPer16Bytes<T>, kVectorsPerLine = kExtent / kVector;
    static constexpr int kLanesAlongK = 2 * kVector,
                         kLinesAlongK = kThreads / kLanesAlongK;  // one sector per line
    static_assert(kExtent % kLinesAlongK == 0 && kDepth % kLanesAlongK == 0 && kThreads % kExtent == 0);
    static_assert(kDepth * kVectorsPerLine % kThreads == 0);

    enum class Order { kAlongK, kVectors, kElements };

    const Work& work_;
    const T* from_;
    int to_;
    Order order_;
};

// Each turn starts one stage's loads, then multiplies the stage before.
template <class T, RegisterTileShape kShape>
BMM_DEVICE void accumulate(const Work& work, RegisterTile<T, kShape>& tile) {
    using Tile = RegisterTile<T, kShape>;
    constexpr int kK = kShape.tile.k;
    auto* const stages = dynamic_shared<typename Tile::Stage>();
    Loader<T, kA, kShape.tile.m, kK, Tile::kPitchA, kShape.threads()> a(work);
    Loader<T, kB, kShape.tile.n, kK, Tile::kPitchB, kShape.threads()> b(work);
    const bool conjugate_a = work.operand(kA).conjugate, conjugate_b = work.operand(kB).conjugate;
    int filling = 0;
    bool has_loaded = false;
    for (int64_t unloaded = work.k_end - work.k_begin; unloaded > 0 || has_loaded; unloaded -= kK) {
        if (unloaded > 0) {
            a.load(stages[filling].a, clamp_count(unloaded, kK));
            b.load(stages[filling].b, clamp_count(unloaded, kK));
            commit_copies();
        }
        filling ^= 1;
        if (has_loaded) tile.template multiply<kK>(stages[filling], conjugate_a, conjugate_b);
        has_loaded = unloaded > 0;
        wait_for_copies<0>();
        __syncthreads();
    }
}

template <class T, class Config>
__global__ void __launch_bounds__(Config::kShape.threads(), Config::kShape.blocks)
    simt(const __grid_constant__ Tiling tiling) {
    constexpr RegisterTileShape kShape = Config::kShape;
    Work& work = work_of_block<kShape.tile.m, kShape.tile.n>(tiling);
    if (work.rows == 0) return;
    RegisterTile<T, kShape> tile;
    do {
        accumulate<T, kShape>(work, tile);
    } while (next_reduced_item(tiling.problem, work));
    tile.finish(tiling.problem, work);
}

template <class T, class Config>
struct SimtKernel final : Implementation {
    static constexpr RegisterTileShape kShape = Config::kShape;
    static constexpr KernelName kName{"simt", name_of(kTypeOf<T>), kShape.tile};
    static constexpr int kSharedBytes = RegisterTile<T, kShape>::shared_bytes(kStages);
    static constexpr Features kFeatures = feature::inputs(set_of(kTypeOf<T>)) | feature::kBatches |
                                          kEpilogueOf<T> | feature::kBatchReduction | feature::kFixedOrder;

    const char* refusal(const Problem& problem, const DeviceProperties& device) const override {
        return order_refusal(problem, device, SumOrder::kSequential);
    }

    Estimate estimate(const Problem& problem, const DeviceProperties& device) const override {
        // Shared memory's share grows with the vectors read per multiply-add. The curve gives 57%, 83% and
        // 88% of an f32 peak of 128 for 4 x 4, 8 x 8 and 16 x 8 sums per thread, about what such kernels are
        // known to reach.
        constexpr double kShareWithoutReads = 0.97, kContention = 45;
        const double peak = peak_rate_on_threads<T>(device) / multiply_adds_of(kTypeOf<T>);
        const double reads =
            (1.0 / kShape.thread_m + 1.0 / kShape.thread_n) / kPer16Bytes<T> * peak / kLanesPerClock;
        const double rate = peak * kShareWithoutReads / (1 + kContention * reads * reads);
        return estimate_tiled(problem, device,
                              {kShape.tile, kShape.threads(), kSharedBytes, kShape.blocks, kStages, rate});
    }

    const char* launch(const Problem& problem, int32_t pieces, Queue& queue) const override {
        return launch_tiled(
            problem, pieces, queue, kShape.tile,
            {reinterpret_cast<const void*>(simt<T, Config>), 0, kShape.threads(), kSharedBytes});
    }
};

struct Huge {
    static constexpr RegisterTileShape kShape{
        .tile = {256, 128, 16}, .thread_m = 16, .thread_n = 8, .blocks = 1};
};
struct Large {
    static constexpr RegisterTileShape kShape{
        .tile = {128, 128, 16}, .thread_m = 8, .thread_n = 8, .blocks = 2};
};
template <int kDepth, int kBlocks>
struct Medium {
    static constexpr RegisterTileShape kShape{
        .tile = {64, 64, kDepth}, .thread_m = 8, .thread_n = 4, .blocks = kBlocks};
};
template <int kDepth, int kBlocks>
struct Small {
    static constexpr RegisterTileShape kShape{
        .tile = {32, 32, kDepth}, .thread_m = 4, .thread_n = 4, .blocks = kBlocks};
};

template <class T, class Config>
constexpr Kernel kKernel = kernel_of<SimtKernel<T, Config>>();

}  // namespace

Kernels simt_kernels() {
    static constexpr Kernel kKernels[] = {
        kKernel<float, Huge>,
        kKernel<float, Large>,
        kKernel<float, Medium<32, 4>>,
        kKernel<float, Small<16, 10>>,
        kKernel<double, Medium<16, 3>>,
        kKernel<double, Small<16, 8>>,
        kKernel<Complex<float>, Medium<8, 3>>,
        kKernel<Complex<float>, Small<8, 8>>,
        kKernel<Complex<double>, Small<8, 6>>,
    };
    return kKernels;
}

}  // namespace bmm::cuda
