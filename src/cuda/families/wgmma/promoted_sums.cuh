// How wgmma.cuh's consumers sum fp8. The tensor cores keep only about 14 bits, so each stage's 128 terms are
// scaled and added to true f32 totals. Two helper warps copy the scales into the stage.
#pragma once

#include "core/types/arithmetic.hpp"
#include "cuda/families/wgmma/job.cuh"
#include "cuda/ptx/hopper.cuh"
#include "cuda/ptx/warpgroup_mma.cuh"
#include "cuda/tile/block_scales.cuh"

namespace bmm::cuda {

struct PromotedSums {
    static constexpr int kHelperWarps = 2, kHelperArrivals = kHelperWarps * kWarpSize;
    static constexpr int kColumnUnit = 128, kRoomBytes = 2048;
    static constexpr bool kAppliesScales = true, kSparesRegisters = false;

    template <class Tile>
    BMM_DEVICE static void help(const Tile& tile, int helper) {
        helper == 0 ? copy_scales<kScaleA>(tile) : copy_scales<kScaleB>(tile);
        commit_copies();
        wait_for_copies<0>();
    }

    template <class Tile, class Action>
    BMM_DEVICE static void sum(const Tile& tile, const WgmmaJob& job, int steps, int warp, RingCursor& cursor,
                               typename Tile::Totals& totals, Action afterwards) {
#pragma unroll
        for (float& total : totals[0]) total = 0;
        const bool is_scaled = uniform(job.scales_steps) != 0;
        const auto add = [&](auto columns) {
            constexpr int kColumns = decltype(columns)::value;
            is_scaled && !tile.params.shares_column_scales
                ? add_stages<kColumns, true>(tile, true, steps, warp, cursor, totals[0])
                : add_stages<kColumns, false>(tile, is_scaled, steps, warp, cursor, totals[0]);
        };
        if (Tile::kN > kPart && uniform(job.work.columns) > kPart) {
            add(std::integral_constant<int, Tile::kN>{});
        } else {
            add(std::integral_constant<int, kPart>{});
        }
        if (job.scales_totals) {
#pragma unroll
            for (int column = 0; column < Tile::kN; column += kPart)
                scale_totals(room_of(tile, cursor.slot), warp, column, totals[0] + column / 2);
        }
        __syncwarp();
        tile.free_stage(cursor.slot);
        cursor.advance();
        afterwards();
    }

private:
    // Columns at a time, for want of registers.
    static constexpr int kPart = kColumnUnit;

    struct Room {
        alignas(16) float row_scales[128];
        float column_scales[256];
    };
    static_assert(sizeof(Room) <= kRoomBytes);

    template <class Tile>
    BMM_DEVICE static Room& room_of(const Tile& tile, int slot) {
        return *reinterpret_cast<Room*>(tile.room(slot));
    }

    template <Role kRole, class Tile>
    BMM_DEVICE static void copy_scales(const Tile& tile) {
        RingCursor cursor = tile.first_stage();
        tile.for_each_job([&](const WgmmaJob& job, int steps) {
            ScaleLoader<(kRole == kScaleA ? Tile::kM : Tile::kN) / kWarpSize, kWarpSize> loader(
                tile.params.tiling.problem, job.work, kRole, lane_index(), Tile::kK,
                (job.scales_steps || job.scales_totals) && job.work.rows > 0 && job.work.columns > 0);
#pragma unroll 1
            for (int step = steps; step > 0; --step, cursor.advance()) {
                tile.shared.stage_free[cursor.slot].wait(cursor.parity ^ 1);
                auto& room = room_of(tile, cursor.slot);
                if (job.scales_steps || (job.scales_totals && step == 1))
                    loader.load((kRole == kScaleA ? room.row_scales : room.column_scales) + lane_index());
                tile.shared.stage_full[cursor.slot].arrive_after_copies();
            }
        });
    }

    BMM_DEVICE static float row_scale(const Room& room, int warp, int half) {
        return room.row_scales[16 * warp + lane_index() / 4 + 8 * half];
    }

    // Calls action(i, scale) for each of a lane's sums in kColumns columns.
    template <int kColumns, class Action>
    BMM_DEVICE static void for_each_scale(const Room& room, int warp, int column, Action action) {
        const float of_row[2] = {row_scale(room, warp, 0), row_scale(room, warp, 1)};
#pragma unroll
        for (int block = 0; block < kColumns / 8; ++block) {
            const auto of_column =
                load_vector<2>(room.column_scales + column + 8 * block + lane_index() % 4 * 2);
#pragma unroll
            for (int i = 0; i < 4; ++i) action(4 * block + i, of_row[i / 2] * of_column[i % 2]);
        }
    }

    // Likewise, for scales that are not all moderate.
    template <int kColumns, class Action>
    BMM_DEVICE static void for_each_pair(const Room& room, int warp, int column, Action action) {
        const float* const of_rows = room.row_scales + 16 * warp + lane_index() / 4;
        const float* const of_columns = room.column_scales + column + lane_index() % 4 * 2;
#pragma unroll
        for (int i = 0; i < kColumns / 2; ++i)
            action(i, ScalePair::at(of_rows + i / 2 % 2 * 8, of_columns + i / 4 * 8 + i % 2));
    }

    BMM_DEVICE static bool has_moderate_scales(const Room& room, int warp, int column) {
        const auto of_columns =
            load_vector<kPart / kWarpSize>(room.column_scales + column + lane_index() * (kPart / kWarpSize));
        bool are_moderate = is_moderate(room.row_scales[16 * warp + lane_index() % 16]);
#pragma unroll
        for (const float scale : of_columns.element) are_moderate &= is_moderate(scale);
        return are_moderate;
    }

    BMM_DEVICE static void scale_totals(const Room& room, int warp, int column, float* totals) {
        if (any_lane_is_extreme(has_moderate_scales(room, warp, column))) {
            for_each_pair<kPart>(room, warp, column,
                                 [&](int i, ScalePair scales) { totals[i] = scales.times(totals[i]); });
        } else {
            for_each_scale<kPart>(room, warp, column, [&](int i, float scale) { totals[i] *= scale; });
        }
    }

    // For columns that share a scale. Leaves the second factors in `of_row`.
    BMM_DEVICE static void apply_first_factors(const Room& room, int warp, int column,
                                               float (&sums)[kPart / 2], float (&of_row)[2]) {
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const ScalePair scales = ScalePair::of(row_scale(room, warp, half), room.column_scales[column]);
            of_row[half] = scales.second;
#pragma unroll
            for (int i = 0; i < kPart / 4; ++i) sums[i / 2 * 4 + 2 * half + i % 2] *= scales.first;
        }
        __syncwarp();
    }

    // The other warpgroup has the tensor cores while this one adds, so all else is done while its own
    // products run. Leaves the cursor at the last stage, which it does not free.
    template <int kColumns, bool kScalesByColumn, class Tile>
    BMM_DEVICE static void add_stages(const Tile& tile, bool is_scaled, int steps, int warp,
                                      RingCursor& cursor, float (&totals)[Tile::kN / 2]) {
        // Narrow tiles wait on memory, and would rather free their stage soon.
        constexpr bool kWaitsAhead = kColumns > kPart;
        float sums[1][kPart / 2];
        auto stage = tile.template descriptors_of<true, true>(cursor.slot, warp);
        if (kWaitsAhead) tile.wait_for_stage(cursor);
#pragma unroll 1
        for (int step = steps; step > 0; --step) {
            if (!kWaitsAhead) tile.wait_for_stage(cursor);
            const int slot = cursor.slot;
            const auto& room = room_of(tile, slot);
#pragma unroll
            for (int column = 0; column < kColumns; column += kPart) {
                const bool ends_stage = column + kPart == kColumns && step > 1;
                __syncwarp();
                tile.template start_stage<kPart>(stage, column, sums, false);
                float of_row[2] = {1, 1};
                if (!kScalesByColumn && is_scaled) {
#pragma unroll
                    for (int half = 0; half < 2; ++half)
                        of_row[half] = row_scale(room, warp, half) * room.column_scales[column];
                }
                const bool is_extreme =
                    !kScalesByColumn && any_lane_is_extreme(is_normal(of_row[0]) && is_normal(of_row[1]));
                if (ends_stage) {
                    cursor.advance();
                    stage = tile.template descriptors_of<true, true>(cursor.slot, warp);
                }
                if (ends_stage && kWaitsAhead) tile.wait_for_stage(cursor);
                __syncwarp();
                wait_for_wgmma_groups<0>();
                pin(sums[0]);
                const auto add = [&](int i, float scale) {
                    totals[column / 2 + i] = multiply_add(sums[0][i], scale, totals[column / 2 + i]);
                };
                if constexpr (kScalesByColumn) {
                    if (any_lane_is_extreme(has_moderate_scales(room, warp, column))) {
                        for_each_pair<kPart>(room, warp, column, [&](int i, ScalePair scales) {
                            totals[column / 2 + i] = scales.add(sums[0][i], totals[column / 2 + i]);
                        });
                    } else {
                        for_each_scale<kPart>(room, warp, column, add);
                    }
                    __syncwarp();
                } else if (is_extreme) {
                    apply_first_factors(room, warp, column, sums[0], of_row);
                }
                if (ends_stage) tile.free_stage(slot);
                if constexpr (!kScalesByColumn) {
#pragma unroll
                    for (int i = 0; i < kPart / 2; ++i) add(i, of_row[i / 2 % 2]);
                }
            }
        }
    }
};

}  // namespace bmm::cuda
