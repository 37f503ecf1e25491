// Hopper's persistent, warp-specialised tiles: f16, bf16, i8 and fp8 whose operands are aligned to 16 bytes.
//
//   planner warp --ring of jobs--> copy warp --TMA--> ring of stages --wgmma--> consumers, 64 rows each
//                                  scale warps (fp8)                              |
//                                                                                 +--stmatrix, TMA--> C
//   +------------------+                                                          +--patch.cuh------> any C
//   | block 0, 128 x n |
//   +------------------+   A pair of blocks shares B: each copies half of it to both.
//   | block 1, 128 x n |
//   +------------------+   Blocks stay for many tiles, so one tile's loads overlap the last one's stores.
//
// fp8's sums keep only about 14 bits, so each 128 terms are scaled and added to true f32 totals.
// wgmma_row.cuh has the host's half, and the wgmma_*.cu files choose types and tiles.
#pragma once

#include <algorithm>

#include "cuda/operand_order.hpp"
#include "cuda/tile/block_scales.cuh"
#include "cuda/tile/hopper.cuh"
#include "cuda/tile/patch.cuh"
#include "cuda/tile/warpgroup_mma.cuh"

namespace bmm::cuda {

struct WgmmaShape {
    int m, n;
    int stages;
    int cluster = 1;
};

struct WgmmaParams {
    TensorMap maps[3];  // of A, B and, if it `stores_boxes`, C
    BatchAxis axes[3];
    bool stores_boxes;
    bool shares_column_scales;  // among each 128 columns of a tile
    Tiling tiling;
};

constexpr int kWarpgroupThreads = 128;
constexpr int kOutputBoxLines = 16;  // one warp's rows

// `Config` has a kTypeA, a kTypeB and a kShape.
template <class Config, OperandOrder kOrder>
struct WgmmaTile {
    static constexpr bmm_dtype kTypeA = Config::kTypeA, kTypeB = Config::kTypeB;
    static constexpr int kM = Config::kShape.m, kN = Config::kShape.n, kK = kBoxLineBytes / size_of(kTypeA);
    static constexpr int kStages = Config::kShape.stages, kCluster = Config::kShape.cluster;
    static constexpr int kConsumerWarps = kM / 16, kThreads = kWarpgroupThreads + kConsumerWarps * kWarpSize;
    // With one consumer, two blocks share a multiprocessor, and one multiplies while the other stores.
    static constexpr int kBlocks = kM == 64 ? 2 : 1;
    static constexpr bool kPromotes = is_fp8(kTypeA);
    using Sum = std::conditional_t<kTypeA == BMM_I8, int32_t, float>;
    using Output =
        std::conditional_t<kTypeA == BMM_F16, Half, std::conditional_t<kTypeA == BMM_I8, int32_t, BFloat16>>;

    struct Job {
        Work work;
        int batch[3];  // the item's coordinate in each map
        int steps;     // tiles of k; 0 if there is no such tile
        // fp8's scales apply to each tile of k, or to the finished sums, or there are none.
        bool scales_steps, scales_totals;
    };

    static constexpr int kJobs = 3, kScaleWarps = kPromotes ? 2 : 0,
                         kOutputBoxBytes = kOutputBoxLines * kBoxLineBytes;
    // A wide tile's scales take the room of each warp's second box.
    static constexpr int kOutputBoxes = kPromotes && kN == 256 ? 1 : 2;
    using WarpPatch = Patch<Sum, Output, 16, 32, 40>;
    static constexpr int kOutputBytes =
        round_up(std::max(kOutputBoxes * kOutputBoxBytes, WarpPatch::kBytes), 1024);

    // Boxes come first: the swizzle needs them aligned to 1024 bytes.
    struct Shared {
        char a[kStages][kM / 64][kOperandBoxBytes], b[kStages][kN / 64][kOperandBoxBytes];
        char output[kConsumerWarps][kOutputBytes];
        float scales[kPromotes ? kStages : 1][kPromotes ? kM + kN : 2];
        Job jobs[kJobs];
        Barrier stage_full[kStages], stage_free[kStages], job_full[kJobs], job_free[kJobs];
    };

    const WgmmaParams& params;
    Shared& shared;

    BMM_DEVICE static int rank() { return static_cast<int>(blockIdx.x % kCluster); }

    BMM_DEVICE void initialise() const {
        for (int stage = 0; stage < kStages; ++stage) {
            shared.stage_full[stage].initialise(1 + kScaleWarps * kWarpSize);
            shared.stage_free[stage].initialise(kConsumerWarps * kCluster);
        }
        for (int job = 0; job < kJobs; ++job) {
            shared.job_full[job].initialise(1);
            shared.job_free[job].initialise(1 + kScaleWarps + kConsumerWarps);
        }
        publish_barriers();
        prefetch_map(params.maps[kA]);
        prefetch_map(params.maps[kB]);
    }

    BMM_DEVICE void plan() const {
        const Problem& problem = params.tiling.problem;
        RingCursor<kJobs> cursor;
        for (int64_t tile = blockIdx.x / kCluster; tile < params.tiling.tile_count;
             tile += gridDim.x / kCluster, cursor.advance()) {
            shared.job_free[cursor.slot].wait(cursor.parity ^ 1);
            Job& job = shared.jobs[cursor.slot];
            Work& work = job.work;
            plan_work<kM * kCluster, kN>(params.tiling, tile, work);
            __syncwarp();
            const int role = lane_index();
            if (role < (params.stores_boxes ? 3 : 2) && work.rows > 0) {
                const auto distance = static_cast<uint64_t>(
                    static_cast<const char*>(work.operands[role].data) - params.axes[role].start);
                job.batch[role] =
                    static_cast<int>(distance / static_cast<uint64_t>(params.axes[role].stride_bytes));
            }
            __syncwarp();
            if (role != 0) continue;
            job.steps = work.rows > 0 ? static_cast<int>(ceil_div(work.k_end - work.k_begin, kK)) : 0;
            work.row += rank() * kM;
            work.rows = max(0, min(kM, work.rows - rank() * kM));
            if constexpr (kPromotes) {
                job.scales_steps = problem.scales_within_sum();
                job.scales_totals = work.has_outer_scales;
                work.has_outer_scales = false;
            }
            shared.job_full[cursor.slot].arrive();
        }
    }

    // Gives a whole warp each of the block's jobs in turn.
    template <class Action>
    BMM_DEVICE void for_each_job(Action action) const {
        RingCursor<kJobs> cursor;
        for (int64_t tile = blockIdx.x / kCluster; tile < params.tiling.tile_count;
             tile += gridDim.x / kCluster, cursor.advance()) {
            shared.job_full[cursor.slot].wait(cursor.parity);
            if (shared.jobs[cursor.slot].steps > 0) action(shared.jobs[cursor.slot]);
            __syncwarp();
            if (lane_index() == 0) shared.job_free[cursor.slot].arrive();
        }
    }

    BMM_DEVICE void copy_operands() const {
        RingCursor<kStages> cursor;
        for_each_job([&](const Job& job) {
            if (lane_index() != 0) return;
            const Work& work = job.work;
            const auto corner = [](bool along_k, int mn, int k, int batch) {
                return along_k ? BoxCorner{k, mn, batch} : BoxCorner{mn, k, batch};
            };
            // Boxes wholly outside the matrix are left out: what their memory holds reaches only sums that
            // are not stored.
            const int boxes_a = ceil_div(work.rows, 64), boxes_b = ceil_div(work.columns, 64);
            const int row = static_cast<int>(work.row), column = static_cast<int>(work.column),
                      batch_a = job.batch[kA], batch_b = job.batch[kB];
            for (int k = static_cast<int>(work.k_begin), end = k + job.steps * kK; k < end;
                 k += kK, cursor.advance()) {
                shared.stage_free[cursor.slot].wait(cursor.parity ^ 1);
                Barrier& full = shared.stage_full[cursor.slot];
                full.arrive_expecting((boxes_a + boxes_b) * kOperandBoxBytes);
#pragma unroll
                for (int box = 0; box < kM / 64; ++box) {
                    if (box < boxes_a)
                        load_box<1>(shared.a[cursor.slot][box], params.maps[kA],
                                    corner(a_runs_along_k(kOrder), row + 64 * box, k, batch_a), full);
                }
#pragma unroll
                for (int turn = 0; turn < kN / 64 / kCluster; ++turn) {
                    const int box = turn * kCluster + rank();
                    if (box < boxes_b)
                        load_box<kCluster>(shared.b[cursor.slot][box], params.maps[kB],
                                           corner(b_runs_along_k(kOrder), column + 64 * box, k, batch_b),
                                           full);
                }
            }
        });
    }

    template <Role kRole>
    BMM_DEVICE void copy_scales() const {
        RingCursor<kStages> cursor;
        for_each_job([&](const Job& job) {
            ScaleLoader<(kRole == kScaleA ? kM : kN) / kWarpSize, kWarpSize> loader(
                params.tiling.problem, job.work, kRole, lane_index(), kK,
                (job.scales_steps || job.scales_totals) && job.work.rows > 0);
#pragma unroll 1
            for (int step = job.steps; step > 0; --step, cursor.advance()) {
                shared.stage_free[cursor.slot].wait(cursor.parity ^ 1);
                if (job.scales_steps || (job.scales_totals && step == 1))
                    loader.load(shared.scales[cursor.slot] + (kRole == kScaleA ? 0 : kM) + lane_index());
                shared.stage_full[cursor.slot].arrive_after_copies();
            }
        });
    }

    BMM_DEVICE void consume(int warp) const {
        RingCursor<kStages> cursor;
        int output_box = 0;
        for_each_job([&](const Job& job) {
            Sum totals[kN / 2];
            if constexpr (kPromotes) {
                sum_with_promotion(job, warp, cursor, totals);
            } else {
                sum(job, warp, cursor, totals);
            }
            const Work& work = job.work;
            if (work.rows <= 16 * warp) return;
            if constexpr (sizeof(Output) == 2) {
                // The map clips a box at the matrix's edge, but not at a ragged group's.
                const bool owns_rows =
                    work.rows >= 16 * warp + 16 || work.row + work.rows == params.tiling.problem.m;
                if (params.stores_boxes && work.is_bare() && owns_rows)
                    return store_boxes(job, warp, output_box, totals);
                if (lane_index() == 0) wait_for_box_reads<0>();
                __syncwarp();
            }
            store_patches(work, warp, totals);
        });
        if (lane_index() == 0) wait_for_box_reads<0>();
    }

private:
    template <int kCount>
    BMM_DEVICE void start_stage(int slot, int warp, int column, Sum (&sums)[kCount], bool adds) const {
        const OperandDescriptor<a_runs_along_k(kOrder)> a(shared.a[slot][warp / 4]);
        const OperandDescriptor<b_runs_along_k(kOrder)> b(shared.b[slot][column / 64]);
        open_wgmma_group();
#pragma unroll
        for (int step = 0; step < kBoxLineBytes / 32; ++step) {
            start_wgmma<kTypeA, kTypeB, a_runs_along_k(kOrder), b_runs_along_k(kOrder)>(
                sums, a.at_step(step), b.at_step(step), adds || step > 0);
        }
        commit_wgmma_group();
    }

    BMM_DEVICE void free_stage(int slot) const {
        if (lane_index() >= kCluster) return;
        kCluster == 1 ? shared.stage_free[slot].arrive()
                      : shared.stage_free[slot].arrive_in_block(lane_index());
    }

    // One stage's products are queued before the previous stage's are awaited, so the tensor cores never
    // idle.
    BMM_DEVICE void sum(const Job& job, int warp, RingCursor<kStages>& cursor, Sum (&totals)[kN / 2]) const {
        int previous = -1;
#pragma unroll 1
        for (int step = job.steps; step > 0; --step, cursor.advance()) {
            shared.stage_full[cursor.slot].wait(cursor.parity);
            __syncwarp();
            start_stage(cursor.slot, warp, 0, totals, previous >= 0);
            wait_for_wgmma_groups<1>();
            if (previous >= 0) free_stage(previous);
            previous = cursor.slot;
        }
        __syncwarp();
        wait_for_wgmma_groups<0>();
        pin(totals);
        free_stage(previous);
    }

    // Calls action(i, scale) for each of a lane's sums in kColumns columns.
    template <int kColumns, class Action>
    BMM_DEVICE void for_each_scale(int slot, int warp, int column, Action action) const {
        const float* const scales = shared.scales[slot];
        const float of_row[2] = {scales[16 * warp + lane_index() / 4],
                                 scales[16 * warp + lane_index() / 4 + 8]};
#pragma unroll
        for (int block = 0; block < kColumns / 8; ++block) {
            const auto of_column = load_vector<2>(scales + kM + column + 8 * block + lane_index() % 4 * 2);
#pragma unroll
            for (int i = 0; i < 4; ++i) action(4 * block + i, of_row[i / 2] * of_column[i % 2]);
        }
    }

    // 128 columns at a time, for want of registers. The other warpgroup has the tensor cores while this one
    // adds.
    BMM_DEVICE void sum_with_promotion(const Job& job, int warp, RingCursor<kStages>& cursor,
                                       Sum (&totals)[kN / 2]) const {
        constexpr int kPart = 128;
#pragma unroll
        for (Sum& total : totals) total = 0;
        Sum sums[kPart / 2];
        const bool is_scaled = job.scales_steps, varies_by_column = is_scaled && !params.shares_column_scales;
#pragma unroll 1
        for (int step = job.steps; step > 0; --step, cursor.advance()) {
            shared.stage_full[cursor.slot].wait(cursor.parity);
#pragma unroll
            for (int column = 0; column < kN; column += kPart) {
                __syncwarp();
                start_stage(cursor.slot, warp, column, sums, false);
                float of_row[2] = {1, 1};
                if (is_scaled) {
                    const float* const scales = shared.scales[cursor.slot];
#pragma unroll
                    for (int h = 0; h < 2; ++h)
                        of_row[h] = scales[16 * warp + lane_index() / 4 + 8 * h] * scales[kM + column];
                }
                wait_for_wgmma_groups<0>();
                pin(sums);
                const auto add = [&](int i, float scale) {
                    totals[column / 2 + i] = multiply_add(sums[i], scale, totals[column / 2 + i]);
                };
                if (varies_by_column) {
                    for_each_scale<kPart>(cursor.slot, warp, column, add);
                } else {
#pragma unroll
                    for (int i = 0; i < kPart / 2; ++i) add(i, of_row[i / 2 % 2]);
                }
            }
            if (step == 1 && job.scales_totals)
                for_each_scale<kN>(cursor.slot, warp, 0, [&](int i, float scale) { totals[i] *= scale; });
            __syncwarp();
            free_stage(cursor.slot);
        }
    }

    // A warp with two boxes fills one while the other is on its way.
    BMM_DEVICE void store_boxes(const Job& job, int warp, int& output_box,
                                const Sum (&totals)[kN / 2]) const {
        const Work& work = job.work;
        const auto alpha = scalar_as<float>(work.alpha());
        const int line = lane_index() % 16;
#pragma unroll
        for (int column = 0; column < kN; column += 64) {
            if (column >= work.columns) break;
            output_box ^= kOutputBoxes - 1;
            char* const box = shared.output[warp] + output_box * kOutputBoxBytes;
            if (lane_index() == 0) wait_for_box_reads<kOutputBoxes - 1>();
            __syncwarp();
#pragma unroll
            for (int square = 0; square < 4; ++square) {
                uint32_t pairs[4];
#pragma unroll
                for (int i = 0; i < 4; ++i) {
                    const Sum* const pair = totals + column / 2 + 8 * square + 2 * i;
                    pairs[i] = pack_pair<Output>(multiply_add(alpha, pair[0], 0.0F),
                                                 multiply_add(alpha, pair[1], 0.0F));
                }
                store_matrices(
                    box + line * kBoxLineBytes + ((2 * square + lane_index() / 16) ^ (line % 8)) * 16, pairs);
            }
            publish_shared_writes();
            __syncwarp();
            if (lane_index() == 0) {
                store_box(params.maps[kC],
                          {static_cast<int>(work.column) + column, static_cast<int>(work.row) + 16 * warp,
                           job.batch[kC]},
                          box);
            }
        }
    }

    BMM_DEVICE void store_patches(const Work& work, int warp, const Sum (&totals)[kN / 2]) const {
        const WarpPatch patch(shared.output[warp]);
        patch.template finish_all<1, kN / 32>(
            params.tiling.problem, work, 16 * warp, 0, [&](int /*down*/, int across) {
#pragma unroll
                for (int pair = 0; pair < 8; ++pair) {
                    const Sum* const sums = totals + 16 * across + 2 * pair;
                    store_vector(
                        patch.at(lane_index() / 4 + pair % 2 * 8, pair / 2 * 8 + lane_index() % 4 * 2),
                        Vector<Sum, 2>{{sums[0], sums[1]}});
                }
            });
    }
};

template <class Config, OperandOrder kOrder>
__global__ void __launch_bounds__(WgmmaTile<Config, kOrder>::kThreads, WgmmaTile<Config, kOrder>::kBlocks)
    wgmma(const __grid_constant__ WgmmaParams params) {
    using Tile = WgmmaTile<Config, kOrder>;
    extern __shared__ __align__(1024) char boxes_first[];
    const Tile tile{params, *reinterpret_cast<typename Tile::Shared*>(boxes_first)};
    if (threadIdx.x == 0) {
        if (shared_address(boxes_first) % 1024 != 0) __trap();
        tile.initialise();
    }
    Tile::kCluster > 1 ? sync_cluster() : __syncthreads();

    // Together these use just the registers that the launch bounds give the block.
    constexpr int kProducerRegisters = 72, kConsumerRegisters = Tile::kBlocks == 2 ? 184 : 216;
    static_assert(kWarpgroupThreads * kProducerRegisters +
                      (Tile::kThreads - kWarpgroupThreads) * kConsumerRegisters ==
                  65536 / Tile::kBlocks / Tile::kThreads / 8 * 8 * Tile::kThreads);
    const int warp = __shfl_sync(kAllLanes, warp_index(), 0);  // tells the compiler that it is uniform
    if (warp < 4) {
        shrink_registers_to<kProducerRegisters>();
        if (warp == 1) tile.plan();
        wait_for_earlier_kernels();
        if (warp == 0) tile.copy_operands();
        if constexpr (Tile::kPromotes) {
            if (warp == 2) tile.template copy_scales<kScaleA>();
            if (warp == 3) tile.template copy_scales<kScaleB>();
            commit_copies();
            wait_for_copies<0>();
        }
    } else {
        grow_registers_to<kConsumerRegisters>();
        wait_for_earlier_kernels();
        tile.consume(warp - 4);
    }
    // The other block may still signal this one's barriers.
    if constexpr (Tile::kCluster > 1) sync_cluster();
}

}  // namespace bmm::cuda
