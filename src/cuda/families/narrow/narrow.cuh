// Hopper's narrow, deep tiles: up to about 128 rows against a large B, as in the layers of a model that is
// decoding. One launch, no scratch, and about one wave of blocks.
//
//                         B: 64 or 128 columns
//                        +---------+---------+
//                        |      rank 0       |
//                        +---------+---------+
//                        |      rank 1       |
//   A: 16 to 128 rows    +---------+---------+
//   +--------+--------+  +---------+---------+
//   | rank 0 | rank 1 |  | group 0 | group 1 |
//   +--------+--------+  +---------+---------+
//
// A tile has a cluster of up to eight blocks. Each sums a piece of k, which one thread feeds by TMA through a
// ring of stages. wgmma needs 64 rows, so it computes the transpose: a warpgroup has 64 columns of B as its
// rows, and A's rows as its columns.
//
// The blocks turn their sums upright in shared memory. Each then takes a share of the tile, adds all the
// blocks' sums for it in rank order, and finishes them. fp8's sums keep only about 14 bits, so each 128 terms
// are scaled and added to true f32 totals. narrow.cu has the host's half.
#pragma once

#include "cuda/families/narrow/narrow_mma.cuh"
#include "cuda/ptx/cluster.cuh"
#include "cuda/ptx/hopper.cuh"
#include "cuda/tile/block_scales.cuh"
#include "cuda/tile/strided_output.cuh"

namespace bmm::cuda {

// One kernel serves all the types and operand orders of a kind, with a main loop for each.
enum class NarrowKind { k16Bit, kFp8, kI8 };

constexpr int kNarrowMostColumns = 128, kNarrowMostStages = 16;
constexpr int kNarrowScaleBytes = 1024;
constexpr int kNarrowThreadsPerColumn = 2;

// Shared memory starts with this, and the stages follow. A stage holds B's boxes, then A's, then any scales
// of its step: those of the columns, and after kNarrowMostColumns those of the rows.
struct alignas(1024) NarrowHeader {
    Barrier full[kNarrowMostStages], free[kNarrowMostStages];
    float row_scales[128], column_scales[kNarrowMostColumns], biases[kNarrowMostColumns];
};

struct NarrowStages {
    int count, bytes;
    int copied_bytes;   // into each, by TMA
    int scales_offset;  // within each, or 0 if no scale changes along k
};

// Of A or B.
struct NarrowInput {
    bool is_along_k;
    int first_item, item_step;  // as coordinates of its tensor map
    Reciprocal steps_per_scale;
};

struct NarrowParams {
    TensorMap maps[2];
    int columns, pieces;
    int steps, longer_pieces;  // of k in a piece; so many pieces, from the first, have one more
    NarrowStages stages;
    NarrowInput inputs[2];
    StridedProduct product;
};

// Into L2.
BMM_DEVICE void prefetch_box(const TensorMap& map, BoxCorner corner) {
    asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];" ::"l"(&map),
                 "r"(corner.along), "r"(corner.across), "r"(corner.batch)
                 : "memory");
}

// This spreads a warp's sums over all the banks.
BMM_INLINE constexpr int pitch_of_sums(int columns) {
    return columns + 4;
}

template <NarrowKind kKind, int kRows>
class NarrowBlock {
public:
    static constexpr int kDepth = kKind == NarrowKind::k16Bit ? kBoxLineBytes / 2 : kBoxLineBytes;
    static constexpr int kMostThreads = kNarrowThreadsPerColumn * kNarrowMostColumns + 2 * kWarpSize;
    static constexpr int kBlocks = kKind == NarrowKind::kFp8 && kRows == 128 ? 1 : 2;
    using Sum = std::conditional_t<kKind == NarrowKind::kI8, int32_t, float>;

    BMM_DEVICE NarrowBlock(const NarrowParams& params, NarrowHeader& header)
        : params_(params),
          header_(header),
          tile_(StridedTile::numbered(params.product, cluster_index(), kRows, params.columns)),
          first_step_(rank_in_cluster() * params.steps + min(rank_in_cluster(), params.longer_pieces)),
          end_step_(first_step_ + params.steps + (rank_in_cluster() < params.longer_pieces ? 1 : 0)) {}

    BMM_DEVICE int multiplying_warps() const { return params_.columns / 16; }

    // By one thread of each multiplying warp, since a warp initialises only one barrier at a time.
    BMM_DEVICE void initialise_barriers(int warp) const {
#pragma unroll 1
        for (int slot = warp; slot < params_.stages.count; slot += multiplying_warps()) {
            header_.full[slot].initialise(has_step_scales() ? 1 + kWarpSize : 1);
            header_.free[slot].initialise(multiplying_warps());
        }
        publish_shared_writes();
    }

    // By one thread, before the kernel ahead has finished: as much of B as memory can deliver meanwhile.
    BMM_DEVICE void prefetch() const {
        constexpr int kBoxes = 4;
        const bool is_wide = params_.columns > kOperandBoxLines;
        prefetch_map(params_.maps[kA]);
#pragma unroll
        for (int box = 0; box < kBoxes; ++box) {
            const int step = first_step_ + (is_wide ? box / 2 : box);
            const int column = tile_.column + (is_wide ? box % 2 * kOperandBoxLines : 0);
            if (step < end_step_) prefetch_box(params_.maps[kB], corner(kB, column, step));
        }
    }

    // By one thread.
    BMM_DEVICE void copy_operands() const {
        for_each_step([&](int step, int slot, int parity) {
            if (step - first_step_ >= params_.stages.count) header_.free[slot].wait(parity ^ 1);
            Barrier& full = header_.full[slot];
            full.arrive_expecting(params_.stages.copied_bytes);
            const auto load = [&](Role role, char* to, int mn) {
                load_box<1>(to, params_.maps[role], corner(role, mn, step), full);
            };
            load(kB, stage(slot), tile_.column);
            if (params_.columns > kOperandBoxLines)
                load(kB, stage(slot) + kOperandBoxBytes, tile_.column + kOperandBoxLines);
            load(kA, rows_in(slot), tile_.row);
            // Along k, one box has all the rows.
            if (kRows > kOperandBoxLines && !is_along_k(kA))
                load(kA, rows_in(slot) + kOperandBoxBytes, tile_.row + kOperandBoxLines);
        });
    }

    // By one warp. Past the matrix's edge, any readable scale will do.
    BMM_DEVICE void copy_scales() const {
        const StridedItem& item = tile_.item;
        const StridedProduct& product = params_.product;
        const float *of_rows[ceil_div(kRows, kWarpSize)], *of_columns[kNarrowMostColumns / kWarpSize];
        const auto for_each_share = [](auto& lines, auto action) {
#pragma unroll
            for (int i = 0; i < int{sizeof lines / sizeof *lines}; ++i)
                action(lines[i], i * kWarpSize + lane_index());
        };
        for_each_share(of_rows, [&](const float*& line, int at) {
            line = item.has(kScaleA) ? item.scales_of_row(min(tile_.row + at, product.m - 1)) : &kUnitScale;
        });
        for_each_share(of_columns, [&](const float*& line, int at) {
            line = item.has(kScaleB) ? item.scales_of_column(min(tile_.column + at, product.n - 1))
                                     : &kUnitScale;
        });
        const int64_t a_stride = item.has(kScaleA) ? product.operands[kScaleA].col_stride : 0,
                      b_stride = item.has(kScaleB) ? product.operands[kScaleB].row_stride : 0;
        for_each_step([&](int step, int slot, int parity) {
            const int64_t in_row = params_.inputs[kA].steps_per_scale.quotient(step) * a_stride,
                          in_column = params_.inputs[kB].steps_per_scale.quotient(step) * b_stride;
            header_.free[slot].wait(parity ^ 1);
            for_each_share(of_rows, [&](const float* line, int at) {
                copy_element_async(scales_in(slot) + kNarrowMostColumns + at, line + in_row, true);
            });
            for_each_share(of_columns, [&](const float* line, int at) {
                if (at < params_.columns) copy_element_async(scales_in(slot) + at, line + in_column, true);
            });
            header_.full[slot].arrive_after_copies();
        });
        commit_copies();
        wait_for_copies<0>();
    }

    // By the multiplying warps, while the first stage is on its way.
    BMM_DEVICE void stage_layer_terms() const {
        const StridedItem& item = tile_.item;
        if (params_.product.epilogue != EpilogueKind::kLayer || thread_index() >= kNarrowMostColumns) return;
        const int row = min(tile_.row + thread_index(), params_.product.m - 1),
                  column = min(tile_.column + thread_index(), params_.product.n - 1);
        const float row_scale = item.row_scale(row), column_scale = item.column_scale(column),
                    bias = item.bias(column);
        header_.row_scales[thread_index()] = row_scale;
        header_.column_scales[thread_index()] = column_scale;
        header_.biases[thread_index()] = bias;
    }

    BMM_DEVICE void multiply(int warp, Sum (&totals)[kRows / 2]) const {
        const bmm_dtype a = params_.product.operands[kA].type, b = params_.product.operands[kB].type;
        if constexpr (kKind == NarrowKind::kI8) {
            sum<BMM_I8, BMM_I8>(warp, totals);
        } else if constexpr (kKind == NarrowKind::k16Bit) {
            a == BMM_F16 ? sum_in_order<BMM_F16>(warp, totals) : sum_in_order<BMM_BF16>(warp, totals);
        } else if (a == b) {
            sum<BMM_F8E4M3, BMM_F8E4M3>(warp, totals);
        } else if (a == BMM_F8E5M2) {
            sum<BMM_F8E5M2, BMM_F8E4M3>(warp, totals);
        } else {
            sum<BMM_F8E4M3, BMM_F8E5M2>(warp, totals);
        }
    }

    // Over the stages, once no warp needs them.
    BMM_DEVICE void write_sums(int warp, const Sum (&totals)[kRows / 2]) const {
        Sum* const first = sums_of_row(lane_index() % 4 * 2) + 16 * warp + lane_index() / 4;
#pragma unroll
        for (int i = 0; i < kRows / 2; ++i)
            first[(i / 4 * 8 + i % 2) * pitch_of_sums(params_.columns) + i / 2 % 2 * 8] = totals[i];
    }

    // By the multiplying warps of all the cluster's blocks, which take rows in turn.
    BMM_DEVICE void finish(int warp) const {
        constexpr int kRun = kRows < 64 ? 4 : 8;
        constexpr int kRowsAtOnce = kNarrowThreadsPerColumn * kRun;  // in a block
        const int thread = (warp * params_.pieces + rank_in_cluster()) * kWarpSize + lane_index();
        const int column = thread * kRun & (params_.columns - 1);
        const int rows = min(kRows, params_.product.m - tile_.row),
                  count = min(kRun, params_.product.n - tile_.column - column);
        if (count <= 0) return;
        const Operand c = tile_.item.operand(kC);
        LayerTerms<kRun> terms{1, load_vector<kRun>(header_.column_scales + column),
                               load_vector<kRun>(header_.biases + column)};
#pragma unroll 1
        for (int row = thread * kRun / (params_.columns > 64 ? 128 : 64); row < rows;
             row += kRowsAtOnce * params_.pieces) {
            terms.row_scale = header_.row_scales[row];
            const Sum* const own = sums_of_row(row) + column;
            tile_.item.finish(c, tile_.row + row, tile_.column + column, count,
                              params_.pieces == 1 ? load_vector<kRun>(own) : add_pieces<kRun>(own), terms);
        }
    }

private:
    BMM_DEVICE bool is_along_k(Role role) const {
        return kKind != NarrowKind::k16Bit || params_.inputs[role].is_along_k;
    }
    BMM_DEVICE bool has_step_scales() const {
        return kKind == NarrowKind::kFp8 && params_.stages.scales_offset != 0;
    }

    BMM_DEVICE char* stage(int slot) const {
        return reinterpret_cast<char*>(&header_ + 1) + slot * params_.stages.bytes;
    }
    BMM_DEVICE char* rows_in(int slot) const { return stage(slot) + params_.columns * kBoxLineBytes; }
    BMM_DEVICE float* scales_in(int slot) const {
        return reinterpret_cast<float*>(stage(slot) + params_.stages.scales_offset);
    }
    BMM_DEVICE Sum* sums_of_row(int row) const {
        return reinterpret_cast<Sum*>(stage(0)) + row * pitch_of_sums(params_.columns);
    }

    BMM_DEVICE BoxCorner corner(Role role, int mn, int step) const {
        const int item = params_.inputs[role].first_item + tile_.item.index * params_.inputs[role].item_step;
        return is_along_k(role) ? BoxCorner{step * kDepth, mn, item} : BoxCorner{mn, step * kDepth, item};
    }

    // Calls action(step, slot, parity) for the block's piece of k, which is never empty.
    template <class Action>
    BMM_DEVICE void for_each_step(Action action) const {
        int step = first_step_, slot = 0, parity = 0;
#pragma unroll 1
        do {
            action(step, slot, parity);
            if (++slot == params_.stages.count) {
                slot = 0;
                parity ^= 1;
            }
        } while (++step < end_step_);
    }

    template <bmm_dtype kType>
    BMM_DEVICE void sum_in_order(int warp, Sum (&totals)[kRows / 2]) const {
        if (is_along_k(kA)) {
            is_along_k(kB) ? sum<kType, kType, true, true>(warp, totals)
                           : sum<kType, kType, true, false>(warp, totals);
        } else {
            is_along_k(kB) ? sum<kType, kType, false, true>(warp, totals)
                           : sum<kType, kType, false, false>(warp, totals);
        }
    }

    // Memory is the limit, not the tensor cores, so each stage is freed as early as it can be.
    template <bmm_dtype kTypeA, bmm_dtype kTypeB, bool kAAlongK = true, bool kBAlongK = true>
    BMM_DEVICE void sum(int warp, Sum (&totals)[kRows / 2]) const {
        const auto multiply_stage = [&](int slot, Sum(&sums)[kRows / 2], bool adds) {
            const OperandDescriptor<kBAlongK> columns(stage(slot) + warp / 4 * kOperandBoxBytes);
            const OperandDescriptor<kAAlongK> rows(rows_in(slot));
            open_wgmma_group();
#pragma unroll
            for (int part = 0; part < kBoxLineBytes / 32; ++part) {
                start_narrow_wgmma<kTypeB, kTypeA, kBAlongK, kAAlongK>(sums, columns.at_step(part),
                                                                       rows.at_step(part), adds || part > 0);
            }
            commit_wgmma_group();
            wait_for_wgmma_groups<0>();
            pin(sums);
        };
        if constexpr (kKind == NarrowKind::kFp8) {
#pragma unroll
            for (Sum& total : totals) total = 0;
        }
        for_each_step([&](int step, int slot, int parity) {
            header_.full[slot].wait(parity);
            __syncwarp();
            if constexpr (kKind == NarrowKind::kFp8) {
                Sum sums[kRows / 2];
                multiply_stage(slot, sums, false);
                promote(warp, slot, sums, totals);
                __syncwarp();
            } else {
                multiply_stage(slot, totals, step > first_step_);
            }
            if (lane_index() == 0) header_.free[slot].arrive();
        });
    }

    BMM_DEVICE void promote(int warp, int slot, const Sum (&sums)[kRows / 2],
                            Sum (&totals)[kRows / 2]) const {
        if (!has_step_scales()) {
#pragma unroll
            for (int i = 0; i < kRows / 2; ++i) totals[i] += sums[i];
            return;
        }
        const float* const scales = scales_in(slot);
        const float of_column[2] = {scales[16 * warp + lane_index() / 4],
                                    scales[16 * warp + lane_index() / 4 + 8]};
        const auto add = [&](auto combine) {
#pragma unroll
            for (int first = 0; first < kRows / 2; first += 4) {
                const auto of_row =
                    load_vector<2>(scales + kNarrowMostColumns + 2 * first + lane_index() % 4 * 2);
#pragma unroll
                for (int i = 0; i < 4; ++i)
                    totals[first + i] =
                        combine(of_row[i % 2], of_column[i / 2], sums[first + i], totals[first + i]);
            }
        };
        constexpr int kRowsEach = ceil_div(kRows, kWarpSize);
        bool are_moderate = is_moderate(of_column[0]) && is_moderate(of_column[1]);
        const auto of_rows = load_vector<kRowsEach>(scales + kNarrowMostColumns + lane_index() * kRowsEach);
#pragma unroll
        for (const float scale : of_rows.element) are_moderate &= is_moderate(scale);
        if (any_lane_is_extreme(are_moderate)) {
            add([](float a, float b, float sum, float total) { return ScalePair::of(a, b).add(sum, total); });
        } else {
            add([](float a, float b, float sum, float total) { return multiply_add(sum, a * b, total); });
        }
    }

    // Asks several blocks before it waits for the first.
    template <int kRun>
    BMM_DEVICE Vector<Sum, kRun> add_pieces(const Sum* own) const {
        constexpr int kAtOnce = 32 / kRun;
        Vector<Sum, kRun> total{};
#pragma unroll 1
        for (int first = 0; first < params_.pieces; first += kAtOnce) {
            Vector<Sum, 4> parts[kAtOnce][kRun / 4] = {};
#pragma unroll
            for (int i = 0; i < kAtOnce * kRun / 4; ++i) {
                const int piece = i / (kRun / 4), part = i % (kRun / 4);
                if (first + piece < params_.pieces)
                    parts[piece][part] = load_from_block(own + 4 * part, first + piece);
            }
#pragma unroll
            for (const auto& piece : parts) {
#pragma unroll
                for (int i = 0; i < kRun; ++i) total[i] = add(total[i], piece[i / 4][i % 4]);
            }
        }
        return total;
    }

    const NarrowParams& params_;
    NarrowHeader& header_;
    const StridedTile tile_;
    const int first_step_, end_step_;
};

// The multiplying warps come first, then one that copies operands, and one that copies scales if there are
// any.
template <NarrowKind kKind, int kRows>
__global__ void __launch_bounds__(NarrowBlock<kKind, kRows>::kMostThreads, NarrowBlock<kKind, kRows>::kBlocks)
    narrow(const __grid_constant__ NarrowParams params) {
    using Block = NarrowBlock<kKind, kRows>;
    extern __shared__ __align__(1024) char header_first[];
    // The shuffles tell the compiler that these are uniform, and keep it from working the address out again,
    // at some cost, in every step.
    const int warp = __shfl_sync(kAllLanes, warp_index(), 0);
    const uint32_t address = __shfl_sync(kAllLanes, shared_address(header_first), 0);
    const Block block(params, *static_cast<NarrowHeader*>(__cvta_shared_to_generic(address)));
    const bool multiplies = warp < block.multiplying_warps(), copies = warp == block.multiplying_warps();
    if (is_elected_lane()) {
        if (multiplies) block.initialise_barriers(warp);
        if (copies) block.prefetch();
    }
    __syncthreads();
    wait_for_earlier_kernels();

    if (multiplies) {
        typename Block::Sum totals[kRows / 2];
        block.stage_layer_terms();
        block.multiply(warp, totals);
        asm volatile("bar.sync 1, %0;" ::"r"(block.multiplying_warps() * kWarpSize) : "memory");
        block.write_sums(warp, totals);
    } else if (copies) {
        if (is_elected_lane()) block.copy_operands();
        __syncwarp();
    } else if constexpr (kKind == NarrowKind::kFp8) {
        block.copy_scales();
    }
    params.pieces > 1 ? share_with_cluster() : __syncthreads();
    if (multiplies) block.finish(warp);
    // The other blocks may still be reading this one's sums.
    if (params.pieces > 1) meet_cluster();
}

}  // namespace bmm::cuda
