// f64 on tensor cores, in any operand order and at any alignment: a 128 x 128 tile for large products, and
// persistent blocks with a 64 x 64 one for thousands of small groups.
//
//   global --8-byte cp.async--> stage 0 .. stage S-1 --a load each--> fragments --mma--> 16 x 8 sums
//                               (swizzled, in the operand's own order)
//
//   128 x 128: +----+----+----+----+      64 x 64: +----+----+   and a fifth warp, which meanwhile takes the
//              | 64 x 32 to a warp |               | 32 x 32 |   next tile, plans it, and asks L2 for its
//              first
//              +----+----+----+----+               +----+----+   terms
//              |    |    |    |    |               |    |    |
//              +----+----+----+----+               +----+----+
#include <algorithm>

#include "cuda/families/dmma/tile.cuh"
#include "cuda/plan/cost.hpp"
#include "cuda/plan/group_table.hpp"
#include "cuda/plan/kernel_name.hpp"
#include "cuda/plan/refusals.hpp"
#include "cuda/table.hpp"

namespace bmm::cuda {
namespace {

constexpr int kOldestArchitecture = 80;

template <class Config>
__global__ void __launch_bounds__(DmmaTile<Config>::kThreads, Config::kShape.blocks)
    dmma(const __grid_constant__ Tiling tiling) {
    if constexpr (kCodeArchitecture >= kOldestArchitecture) {
        using Tile = DmmaTile<Config>;
        Work& work = work_of_block<Tile::kM, Tile::kN>(tiling);
        if (work.rows == 0) return;
        Tile tile;
        for (bool has_terms = work.k_end > work.k_begin; has_terms;
             has_terms = next_reduced_item(tiling.problem, work))
            tile.accumulate(work);
        tile.finish(tiling.problem, work);
    }
}

// Asks L2 for what a tile's first copies will want. The whole warp calls this.
[[maybe_unused]] BMM_DEVICE void prefetch_panel(const Panel<double>& panel, int depth) {
    constexpr int kPerCacheLine = 16;
    const bool is_along_k = runs_along(panel.k_stride, panel.mn_stride);
    if (depth == 0 || (is_along_k ? panel.k_stride : panel.mn_stride) != 1) return;
    const int lines = is_along_k ? panel.extent : depth, length = is_along_k ? depth : panel.extent;
#pragma unroll 1
    for (int line = lane_index(); line < lines; line += kWarpSize) {
        const double* const start = panel.data + line * (is_along_k ? panel.mn_stride : panel.k_stride);
#pragma unroll 1
        for (int at = 0; at < length + kPerCacheLine - 1; at += kPerCacheLine)
            prefetch_to_l2(start + min(at, length - 1));
    }
}

// Groups differ in size, so their tiles go to whichever block is free. That also keeps one group's tiles
// close in time, so that they share its operands in L2.
[[maybe_unused]] BMM_DEVICE int64_t tile_after(const Tiling& tiling, int64_t tile) {
    if (tiling.groups == nullptr) return tile + gridDim.x;
    auto* const counter =
        as_global<unsigned long long>(tile_counter_after(tiling.groups, tiling.problem.group_count));
    const unsigned long long taken = lane_index() == 0 ? atomicAdd(counter, 1) : 0;
    return gridDim.x + static_cast<int64_t>(__shfl_sync(kAllLanes, taken, 0));
}

// The planner has filled one Work, and the other warps have finished with the other.
template <class Tile>
BMM_DEVICE void swap_works() {
    asm volatile("bar.sync 2, %0;" ::"n"(Tile::kThreads + kWarpSize) : "memory");
}

// Ends with a Work that has no rows.
template <class Tile>
BMM_DEVICE void plan_tiles(const Tiling& tiling, Work (&works)[2]) {
    int slot = 0;
#pragma unroll 1
    for (int64_t tile = blockIdx.x; tile < tiling.tile_count; tile = tile_after(tiling, tile), slot ^= 1) {
        Work& work = works[slot];
        plan_work<Tile::kM, Tile::kN>(tiling, tile, work);
        __syncwarp();
        if (work.rows == 0) break;
        const int depth = clamp_count(work.k_end - work.k_begin, (Tile::kStages - 1) * kF64Depth);
#pragma unroll 1
        for (int role = kA; role <= kB; ++role)
            prefetch_panel(Panel<double>::of(work, static_cast<Role>(role)), depth);
        swap_works<Tile>();
    }
    __syncwarp();
    if (lane_index() == 0) works[slot].rows = 0;
    __syncwarp();
    swap_works<Tile>();
}

template <class Config>
__global__ void __launch_bounds__(DmmaTile<Config>::kThreads + kWarpSize, Config::kShape.blocks)
    dmma_persistent(const __grid_constant__ Tiling tiling) {
    if constexpr (kCodeArchitecture >= kOldestArchitecture) {
        using Tile = DmmaTile<Config>;
        __shared__ Work works[2];
        wait_for_earlier_kernels();
        if (warp_index() == Tile::kWarps) return plan_tiles<Tile>(tiling, works);
#pragma unroll 1
        for (int slot = 0;; slot ^= 1) {
            swap_works<Tile>();
            const Work& work = works[slot];
            if (work.rows == 0) return;
            Tile tile;
            if (work.k_end > work.k_begin) tile.accumulate(work);
            tile.finish(tiling.problem, work);
        }
    }
}

template <class Config>
struct DmmaKernel final : Implementation {
    using Tile = DmmaTile<Config>;
    static constexpr DmmaShape kShape = Config::kShape;
    static constexpr bool kIsPersistent = Config::kIsPersistent;
    static constexpr TileSize kTile{kShape.m, kShape.n, kF64Depth};
    static constexpr KernelName kName{"dmma", "f64", kTile, Config::kSuffix};
    static constexpr Features kFeatures = feature::inputs(set_of(BMM_F64)) | feature::kBatches |
                                          kEpilogueOf<double> |
                                          feature::kBatchReduction.only_if(!kIsPersistent);

    const char* refusal(const Problem& /*problem*/, const DeviceProperties& device) const override {
        return architecture_refusal(device, kOldestArchitecture, Tile::kSharedBytes);
    }

    Estimate estimate(const Problem& problem, const DeviceProperties& device) const override {
        constexpr double kShareOfPeak = kShape.reads_ahead ? 0.9 : 0.75;
        TileModel model{kTile,         Tile::kThreads, Tile::kSharedBytes,
                        kShape.blocks, kShape.stages,  kShareOfPeak * peak_rate(Unit::kTensorF64, device)};
        model.is_persistent = kIsPersistent;
        // A lone block leaves the unit idle while it stores, and a persistent one until its next tile
        // arrives.
        constexpr double kOutputsPerClock = kShape.blocks == 1 ? 4 : 8;
        model.clocks_per_output = 1 / kOutputsPerClock;
        return estimate_tiled(problem, device, model);
    }

    const char* launch(const Problem& problem, int32_t pieces, Queue& queue) const override {
        Grid grid{nullptr, 0, Tile::kThreads, Tile::kSharedBytes};
        if constexpr (kIsPersistent) {
            const DeviceProperties& device = properties_of(queue);
            constexpr int kOtherSharedBytes = 2048;  // the Works, and what CUDA reserves
            const int room =
                device.shared_bytes_per_multiprocessor / (Tile::kSharedBytes + kOtherSharedBytes);
            grid.kernel = reinterpret_cast<const void*>(dmma_persistent<Config>);
            grid.blocks = int64_t{std::clamp(room, 1, kShape.blocks)} * device.multiprocessors;
            grid.threads += kWarpSize;
        } else {
            grid.kernel = reinterpret_cast<const void*>(dmma<Config>);
        }
        return launch_tiled(problem, pieces, queue, kTile, grid);
    }
};

struct Small {
    static constexpr DmmaShape kShape{
        .m = 64, .n = 64, .warp_m = 32, .stages = 3, .blocks = 3, .reads_ahead = false};
    static constexpr bool kIsPersistent = true;
    static constexpr const char* kSuffix = "";
};

struct Large {
    static constexpr DmmaShape kShape{
        .m = 128, .n = 128, .warp_m = 64, .stages = 3, .blocks = 1, .reads_ahead = true};
    static constexpr bool kIsPersistent = false;
    static constexpr const char* kSuffix = "";
};

#if BMM_KERNEL_VARIANTS
struct SmallDeeper : Small {
    static constexpr DmmaShape kShape{
        .m = 64, .n = 64, .warp_m = 32, .stages = 4, .blocks = 3, .reads_ahead = false};
    static constexpr const char* kSuffix = "deeper";
};

struct LargeDeeper : Large {
    static constexpr DmmaShape kShape{
        .m = 128, .n = 128, .warp_m = 64, .stages = 4, .blocks = 1, .reads_ahead = true};
    static constexpr const char* kSuffix = "deeper";
};

struct Medium : Large {
    static constexpr DmmaShape kShape{
        .m = 128, .n = 64, .warp_m = 64, .stages = 3, .blocks = 2, .reads_ahead = true};
};
#endif

}  // namespace

Kernels dmma_kernels() {
    static constexpr Kernel kKernels[] = {
        kernel_of<DmmaKernel<Small>>(),       kernel_of<DmmaKernel<Large>>(),
#if BMM_KERNEL_VARIANTS
        kernel_of<DmmaKernel<SmallDeeper>>(), kernel_of<DmmaKernel<LargeDeeper>>(),
        kernel_of<DmmaKernel<Medium>>(),
#endif
    };
    return kKernels;
}

}  // namespace bmm::cuda
