// mma.sync tiles: f16, bf16, TF32, TF32X3, f64, i8 and fp8 on tensor cores, for any size, alignment and
// addressing.
//
//   global --cp.async--> stage 0 .. stage S-1 --ldmatrix--> two sets of fragments --mma--> 16 x 16 sums
//                        (swizzled, in the                  (one loads while the
//                         operand's own order)               other multiplies)       +--------+--------+
//                                                                                    | warp 0 | warp 1 |
// One block per tile, with S - 1 tiles of k in flight and one barrier for each.      +--------+--------+
// With block scales, each tile of k is summed apart, scaled and added in f32.        | warp 2 | warp 3 |
// The mma_*.cu files choose types and tiles.                                         +--------+--------+
#pragma once

#include <algorithm>

#include "cuda/families/mma/swizzled_loader.cuh"
#include "cuda/families/mma/swizzled_tile.cuh"
#include "cuda/families/mma/types.cuh"
#include "cuda/plan/kernel_name.hpp"
#include "cuda/plan/operand_order.hpp"
#include "cuda/table.hpp"
#include "cuda/tile/block_scales.cuh"
#include "cuda/tile/patch.cuh"

namespace bmm::cuda {

struct MmaShape {
    TileSize tile;
    int warp_m, warp_n;
    int stages;
    int blocks;  // that must fit a multiprocessor's registers
    bool has_block_scales = false;
};

template <class Type>
constexpr bool kHasQuickForm = requires { typename Type::Quick; };

// `Config` has a Type from types.cuh and a kShape.
template <class Config, OperandOrder kOrder>
class MmaTile {
public:
    using Type = typename Config::Type;
    static constexpr int kM = Config::kShape.tile.m, kN = Config::kShape.tile.n, kK = Config::kShape.tile.k;
    static constexpr int kWarpM = Config::kShape.warp_m, kWarpN = Config::kShape.warp_n,
                         kStages = Config::kShape.stages;
    static constexpr bool kHasBlockScales = Config::kShape.has_block_scales;
    static constexpr int kThreads = kM / kWarpM * (kN / kWarpN) * kWarpSize;

private:
    using Stored = typename Type::Stored;
    using Sum = typename Type::Sum;
    using Total = std::conditional_t<kHasBlockScales, float, Sum>;
    using TileA = SwizzledTile<sizeof(Stored), kM, kK, a_runs_along_k(kOrder), false>;
    using TileB = SwizzledTile<sizeof(Stored), kN, kK, b_runs_along_k(kOrder), true>;
    static constexpr int kDown = kWarpM / 16, kAcross = kWarpN / 16, kSteps = kK / TileA::kStep;
    static_assert(kSteps % 2 == 0);

    // The padding spreads the rows that a warp writes at once over the banks.
    static constexpr int kPatchPadding =
        (TileB::kIsInterleaved && sizeof(Total) == 4 ? 16 : 8) / (TileA::kIsInterleaved ? 2 : 1);
    using WarpPatch = Patch<Total, std::conditional_t<kHasBlockScales, BFloat16, typename Type::Usual>, 16,
                            kWarpN, kWarpN + kPatchPadding>;

    // A tile's scales are read after the barrier that frees its stage, so they have one slot more.
    static constexpr int kStageBytes = TileA::kBytes + TileB::kBytes,
                         kScaleSlots = kHasBlockScales ? kStages + 1 : 0;
    static constexpr int kPipelineBytes =
        kStages * kStageBytes + kScaleSlots * (kM + kN) * int{sizeof(float)};

public:
    static constexpr int kSharedBytes = std::max(kPipelineBytes, kThreads / kWarpSize * WarpPatch::kBytes);

    // `Arithmetic` is Type, or its Quick form.
    template <class Arithmetic>
    BMM_DEVICE void sum(const Problem& problem, Work& work) {
#pragma unroll
        for (int i = 0; i < kDown * kAcross * 8; ++i)
            totals_[i / 8 / kAcross][i / 8 % kAcross][i / 4 % 2][i % 4] = 0;
        for (bool has_terms = work.k_end > work.k_begin; has_terms;
             has_terms = next_reduced_item(problem, work))
            accumulate<Arithmetic>(problem, work);
    }

    BMM_DEVICE bool is_finite() const {
        Total zero = 0;
#pragma unroll
        for (int i = 0; i < kDown * kAcross * 8; ++i)
            zero += 0 * totals_[i / 8 / kAcross][i / 8 % kAcross][i / 4 % 2][i % 4];
        return zero == 0;
    }

    BMM_DEVICE void finish(const Problem& problem, const Work& work) const {
        const WarpPatch patch(dynamic_shared<char>() + warp_index() * WarpPatch::kBytes);
        patch.template finish_all<kDown, 1>(
            problem, work, warp_row(), warp_column(), [&](int down, int /*across*/) {
#pragma unroll
                for (int across = 0; across < kAcross; ++across) {
                    const auto& block = totals_[down][across];
#pragma unroll
                    for (int h = 0; h < 2; ++h) {
                        Total* const row = patch.at(row_in_block(h), 16 * across);
                        if constexpr (TileB::kIsInterleaved) {
                            store_vector(row + column_in_block(0, 0),
                                         Vector<Total, 4>{{block[0][2 * h], block[1][2 * h],
                                                           block[0][2 * h + 1], block[1][2 * h + 1]}});
                        } else {
#pragma unroll
                            for (int half = 0; half < 2; ++half) {
                                store_vector(row + column_in_block(half, 0),
                                             Vector<Total, 2>{{block[half][2 * h], block[half][2 * h + 1]}});
                            }
                        }
                    }
                }
            });
    }

private:
    template <class Arithmetic>
    BMM_DEVICE void accumulate(const Problem& problem, const Work& work) {
        Pipeline pipeline(problem, work);
#pragma unroll 1
        for (int stage = 0; stage < kStages - 1; ++stage) pipeline.load_next(stage);
        const int lane_a = TileA::lane_offset(warp_row()), lane_b = TileB::lane_offset(warp_column());
        const bmm_dtype type_a = problem.a().type, type_b = problem.b().type;
        Fragments fragments[2];
        int stage = 0, scale_slot = 0;
        wait_for_copies<kStages - 2>();
        __syncthreads();
        // The rare second attempt needs the registers of the second set of fragments.
        constexpr bool kLoadsAhead = !kHasQuickForm<Type> || !std::is_same_v<Arithmetic, Type>;
        if (kLoadsAhead) fragments[0].load(stage_memory(stage), lane_a, lane_b, 0);

        while (pipeline.has_tiles()) {
            Sum own[kDown][kAcross][2][4];
            auto& sums = sums_of_tile(own);
#pragma unroll
            for (int step = 0; step < kSteps; ++step) {
                if (!kLoadsAhead) fragments[step % 2].load(stage_memory(stage), lane_a, lane_b, step);
                if (step == kSteps - 1) {
                    wait_for_copies<kStages - 2>();
                    __syncthreads();
                    stage = next(stage, kStages);
                }
                if (kLoadsAhead)
                    fragments[(step + 1) % 2].load(stage_memory(stage), lane_a, lane_b, (step + 1) % kSteps);
                fragments[step % 2].template multiply<Arithmetic>(sums, type_a, type_b);
                if (step == 0) pipeline.load_next(stage == 0 ? kStages - 1 : stage - 1);
            }
            if constexpr (kHasBlockScales) {
                add_scaled(own, scale_memory(scale_slot));
                scale_slot = next(scale_slot, kScaleSlots);
            }
        }
        __syncthreads();  // the epilogue reuses the stages
    }

    BMM_DEVICE static int warp_row() { return warp_index() / (kN / kWarpN) * kWarpM; }
    BMM_DEVICE static int warp_column() { return warp_index() % (kN / kWarpN) * kWarpN; }
    BMM_DEVICE static int next(int slot, int slots) { return slot + 1 == slots ? 0 : slot + 1; }
    BMM_DEVICE static char* stage_memory(int stage) { return dynamic_shared<char>() + stage * kStageBytes; }
    BMM_DEVICE static float* scale_memory(int slot) {
        return reinterpret_cast<float*>(stage_memory(kStages)) + slot * (kM + kN);
    }

    // Where block[half][2 h + e] lies in its 16 x 16 block.
    BMM_DEVICE static int row_in_block(int h) {
        return TileA::kIsInterleaved ? lane_index() / 4 * 2 + h : lane_index() / 4 + 8 * h;
    }
    BMM_DEVICE static int column_in_block(int half, int e) {
        const int column = lane_index() % 4 * 2 + e;
        return TileB::kIsInterleaved ? 2 * column + half : column + 8 * half;
    }

    class Pipeline {
    public:
        BMM_DEVICE Pipeline(const Problem& problem, const Work& work)
            : a_(work),
              b_(work),
              row_scale_(problem, work, kScaleA, thread_index(), kK, kHasBlockScales),
              column_scale_(problem, work, kScaleB, thread_index(), kK, kHasBlockScales),
              unloaded_(work.k_end - work.k_begin),
              steady_tiles_(a_.is_steady() && b_.is_steady() ? clamp_count(unloaded_ / kK, INT32_MAX) : 0) {}

        // Whether any tile remains to be multiplied, once the first kStages - 1 have been asked for.
        BMM_DEVICE bool has_tiles() const { return unloaded_ > -(kStages - 1) * kK; }

        // Always commits a group, so that waits can count them.
        BMM_DEVICE void load_next(int stage) {
            if (__builtin_expect(steady_tiles_ > 0, 1)) {
                --steady_tiles_;
                a_.load_steadily(stage_memory(stage));
                b_.load_steadily(stage_memory(stage) + TileA::kBytes);
            } else if (unloaded_ > 0) {
                a_.load(stage_memory(stage), unloaded_);
                b_.load(stage_memory(stage) + TileA::kBytes, unloaded_);
            }
            if (kHasBlockScales && unloaded_ > 0) {
                static_assert(!kHasBlockScales || (kThreads >= kM && kThreads >= kN));
                if (thread_index() < kM) row_scale_.load(scale_memory(scale_slot_) + thread_index());
                if (thread_index() < kN) column_scale_.load(scale_memory(scale_slot_) + kM + thread_index());
                scale_slot_ = next(scale_slot_, kScaleSlots);
            }
            unloaded_ -= kK;
            commit_copies();
        }

    private:
        SwizzledLoader<Stored, kA, TileA, kThreads> a_;
        SwizzledLoader<Stored, kB, TileB, kThreads> b_;
        ScaleLoader<1, 0> row_scale_, column_scale_;
        int64_t unloaded_;
        int steady_tiles_;
        int scale_slot_ = 0;
    };

    // A warp's operands for one step of k.
    struct Fragments {
        typename Type::Part a[kDown][4], b[kAcross][4];

        BMM_DEVICE void load(const char* stage, int lane_a, int lane_b, int step) {
#pragma unroll
            for (int i = 0; i < kDown; ++i) TileA::load(stage, lane_a, 16 * i, step, a[i]);
#pragma unroll
            for (int j = 0; j < kAcross; ++j) TileB::load(stage + TileA::kBytes, lane_b, 16 * j, step, b[j]);
        }

        template <class Arithmetic>
        BMM_DEVICE void multiply(Sum (&sums)[kDown][kAcross][2][4], bmm_dtype type_a,
                                 bmm_dtype type_b) const {
            typename Arithmetic::Ready columns[2 * kAcross][2];
#pragma unroll
            for (int j = 0; j < 2 * kAcross; ++j) {
#pragma unroll
                for (int q = 0; q < 2; ++q)
                    columns[j][q] = Arithmetic::prepare(b[j / 2][2 * q + j % 2], type_b);
            }
#pragma unroll
            for (int i = 0; i < kDown; ++i) {
                typename Arithmetic::Ready rows[4];
#pragma unroll
                for (int part = 0; part < 4; ++part) rows[part] = Arithmetic::prepare(a[i][part], type_a);
#pragma unroll
                for (int j = 0; j < 2 * kAcross; ++j)
                    Arithmetic::multiply(sums[i][j / 2][j % 2], rows, columns[j]);
            }
        }
    };

    // A small integer added to the bits of 1.5 * 2^23 is added to its value, which spares a slow conversion.
    static constexpr float kIntegerCarrier = 0x1.8p23F;
    static_assert(!kHasBlockScales || kK * 128 * 128 < 1 << 22);

    // Without block scales, a tile's terms go straight into the totals.
    BMM_DEVICE auto& sums_of_tile(Sum (&own)[kDown][kAcross][2][4]) {
        if constexpr (kHasBlockScales) {
#pragma unroll
            for (int i = 0; i < kDown * kAcross * 8; ++i) {
                own[i / 8 / kAcross][i / 8 % kAcross][i / 4 % 2][i % 4] =
                    std::is_integral_v<Sum> ? bits_as<Sum>(kIntegerCarrier) : 0;
            }
            return own;
        } else {
            return totals_;
        }
    }

    BMM_DEVICE void add_scaled(const Sum (&sums)[kDown][kAcross][2][4], const float* scales) {
        const auto is_usual = [](float scale) { return is_moderate(scale) || scale == 0; };
        bool are_usual = true;
#pragma unroll
        for (int first = 0; first < kWarpM; first += kWarpSize)
            are_usual &= is_usual(scales[warp_row() + (first + lane_index()) % kWarpM]);
#pragma unroll
        for (int first = 0; first < kWarpN; first += kWarpSize)
            are_usual &= is_usual(scales[kM + warp_column() + (first + lane_index()) % kWarpN]);
        constexpr int kCount = kDown * kAcross * 8;
        Total* const totals = &totals_[0][0][0][0];
        float values[kCount];
#pragma unroll
        for (int i = 0; i < kCount; ++i) {
            values[i] = bits_as<float>((&sums[0][0][0][0])[i]);
            if (std::is_integral_v<Sum>) values[i] -= kIntegerCarrier;
        }
        const auto of_row = [=](int i) {
            return scales[warp_row() + i / 8 / kAcross * 16 + row_in_block(i / 2 % 2)];
        };
        const auto of_column = [=](int i) {
            return scales[kM + warp_column() + i / 8 % kAcross * 16 + column_in_block(i / 4 % 2, i % 2)];
        };
        if (!any_lane_is_extreme(are_usual)) {
#pragma unroll
            for (int i = 0; i < kCount; ++i)
                totals[i] = multiply_add(values[i], of_row(i) * of_column(i), totals[i]);
            return;
        }
        // The sums rotate through one copy of the code, which would otherwise run out of registers.
#pragma unroll 1
        for (int i = 0; i < kCount; ++i) {
            const float total = ScalePair::of(of_row(i), of_column(i)).add(values[0], totals[0]);
#pragma unroll
            for (int j = 1; j < kCount; ++j) {
                values[j - 1] = values[j];
                totals[j - 1] = totals[j];
            }
            totals[kCount - 1] = total;
        }
    }

    Total totals_[kDown][kAcross][2][4];
};

template <class Config, OperandOrder kOrder>
__global__ void __launch_bounds__(MmaTile<Config, kOrder>::kThreads, Config::kShape.blocks)
    mma(const __grid_constant__ Tiling tiling) {
    if constexpr (kCodeArchitecture >= Config::Type::kOldestArchitecture) {
        using Tile = MmaTile<Config, kOrder>;
        Work& work = work_of_block<Tile::kM, Tile::kN>(tiling);
        if (work.rows == 0) return;
        Tile tile;
        bool is_done = false;
        if constexpr (kHasQuickForm<typename Config::Type>) {
            tile.template sum<typename Config::Type::Quick>(tiling.problem, work);
            is_done = __syncthreads_and(tile.is_finite());
            if (!is_done) work_of_block<Tile::kM, Tile::kN>(tiling);  // back to a reduced batch's first item
        }
        if (!is_done) tile.template sum<typename Config::Type>(tiling.problem, work);
        tile.finish(tiling.problem, work);
    }
}

template <class Config, OperandOrder kOrder>
struct MmaKernel final : Implementation {
    using Tile = MmaTile<Config, kOrder>;
    using Type = typename Config::Type;
    static constexpr MmaShape kShape = Config::kShape;
    static constexpr KernelName kName{"mma", Type::kName, kShape.tile, order_name(kOrder),
                                      kShape.has_block_scales ? "scaled" : ""};
    static constexpr Features kFeatures =
        Type::kInputs | feature::kBatches | kEpilogueOf<typename Type::Sum> | feature::kBatchReduction |
        feature_of(Type::kOrder) | feature::kScalesWithinSum.only_if(kShape.has_block_scales);

    const char* refusal(const Problem& problem, const DeviceProperties& device) const override {
        if (kShape.has_block_scales && !problem.scales_within_sum())
            return "it is for scales that change along k";
        if (kShape.has_block_scales && problem.sum_type() != BMM_F32)
            return "it sums in f32, and an i32 output with block scales needs f64";
        return first_refusal({architecture_refusal(device, Type::kOldestArchitecture, Tile::kSharedBytes),
                              block_scale_refusal(problem, kShape.tile.k),
                              operand_order_refusal(problem, kOrder),
                              order_refusal(problem, device, Type::kOrder)});
    }

    Estimate estimate(const Problem& problem, const DeviceProperties& device) const override {
        constexpr int kSize = sizeof(typename Type::Stored);
        constexpr double kShareWithScales = 0.7, kShareOfSharedMemory = 0.9;
        const double share = machine_of(device).mma_sync_share * Type::kShareOfUnit *
                             (kShape.has_block_scales ? kShareWithScales : 1);
        // Shared memory moves each warp's fragments out, and the tiles in.
        constexpr double kBytesPerTerm =
            kSize * (1.0 / kShape.warp_m + 1.0 / kShape.warp_n + 1.0 / kShape.tile.m + 1.0 / kShape.tile.n);
        TileModel model{kShape.tile,
                        Tile::kThreads,
                        Tile::kSharedBytes,
                        kShape.blocks,
                        kShape.stages,
                        std::min(share * peak_rate(Type::kUnit, device),
                                 kShareOfSharedMemory * kSharedBytesPerClock / kBytesPerTerm)};
        constexpr int kLoadBytes = 16, kLeastStoreBytes = 8;
        if (std::min(line_alignment(problem, kA), line_alignment(problem, kB)) < kLoadBytes) {
            constexpr double kMisalignedShare = kSize == 1 ? 0.25 : 0.7;
            constexpr int kStagesInRegisters = 2;  // where the loads of small elements wait
            model.rate *= kMisalignedShare;
            if (kSize < int{sizeof(float)}) model.stages = kStagesInRegisters;
        }
        if (size_of(problem.c().type) == sizeof(Half) && line_alignment(problem, kC) < kLeastStoreBytes) {
            // Each lane then stores two bytes at a time.
            constexpr double kClocksPerNarrowStore = 0.5;
            const auto filled = [](int64_t extent, int tile) {
                return static_cast<double>(extent) / static_cast<double>(round_up(extent, tile));
            };
            model.clocks_per_output +=
                kClocksPerNarrowStore * filled(problem.m, kShape.tile.m) * filled(problem.n, kShape.tile.n);
        }
        return estimate_tiled(problem, device, model);
    }

    const char* launch(const Problem& problem, int32_t pieces, Queue& queue) const override {
        return launch_tiled(
            problem, pieces, queue, kShape.tile,
            {reinterpret_cast<const void*>(mma<Config, kOrder>), 0, Tile::kThreads, Tile::kSharedBytes});
    }
};

// Tiles that suit several types. A row of A's or B's tile is kRowBytes long.
template <class ElementType, int kRowBytes, int kStages>
struct MmaLarge {
    using Type = ElementType;
    static constexpr MmaShape kShape{.tile = {128, 128, kRowBytes / int{sizeof(typename Type::Stored)}},
                                     .warp_m = 64,
                                     .warp_n = 64,
                                     .stages = kStages,
                                     .blocks = 2};
};

template <class ElementType, int kRowBytes, int kStages, int kBlocks>
struct MmaMedium {
    using Type = ElementType;
    static constexpr MmaShape kShape{.tile = {64, 64, kRowBytes / int{sizeof(typename Type::Stored)}},
                                     .warp_m = 32,
                                     .warp_n = 32,
                                     .stages = kStages,
                                     .blocks = kBlocks};
};

}  // namespace bmm::cuda
