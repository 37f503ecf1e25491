// Which problems a wgmma kernel takes, and its launch.
#include <algorithm>

#include "cuda/families/wgmma/kernel.hpp"
#include "cuda/machines.hpp"
#include "cuda/plan/refusals.hpp"

namespace bmm::cuda {
namespace {

// The tiles in flight cover about a square of this side.
constexpr int kBandRows = 2048;
constexpr int kMostOutputBoxes = 4;

bool has_rows_as_lines(const WgmmaKernel& kernel, const Problem& problem, Role role) {
    return is_along_k(kernel, problem, role) == (role == kA);
}

// Published work finds that wgmma and mma.sync add f16 and bf16 alike. fp8 keeps fewer bits of a sum than
// mma.sync, and the copies may round TF32's ties another way.
SumOrder order_of(const WgmmaFunction& compiled) {
    return size_of(compiled.type_a) == 2 ? SumOrder::kMmaSync : SumOrder::kOther;
}

// A box must start on a 16-byte boundary.
const char* ragged_refusal(const WgmmaKernel& kernel, const Problem& problem) {
    const Addressing addressing = problem.addressing;
    if ((addressing == Addressing::kRaggedM && !is_along_k(kernel, problem, kA)) ||
        (addressing == Addressing::kRaggedN && !is_along_k(kernel, problem, kB))) {
        return "it cuts ragged groups only across an operand's lines";
    }
    return nullptr;
}

// Into how many narrower tiles to cut each of the last wave's, so that they still fit one wave.
int cuts_of_last_wave(const WgmmaKernel& kernel, int64_t tiles, int clusters) {
    const int units = kernel.columns / kernel.compiled->column_unit;
    int cuts = units;
    while (units % cuts != 0 || tiles * cuts > clusters) --cuts;
    return cuts;
}

// One thread starts every copy, so the fewer the better. But a box that overhangs the matrix is slow.
int box_extent(const WgmmaKernel& kernel, const Problem& problem, Role role, int cuts) {
    const int least = kernel.compiled->box_extent;
    const bool is_shared = kernel.pairing == (role == kA ? Pairing::kSharesA : Pairing::kSharesB);
    const int whole = (role == kA ? kernel.compiled->rows : kernel.columns / cuts) / (is_shared ? 2 : 1);
    const int64_t extent = role == kA ? problem.m : problem.n;
    const bool is_ragged = problem.addressing == (role == kA ? Addressing::kRaggedM : Addressing::kRaggedN);
    const bool fits =
        is_along_k(kernel, problem, role) && !is_ragged && round_up(extent, whole) - extent < least;
    return fits ? std::max(whole, least) : least;
}

}  // namespace

bool is_along_k(const WgmmaKernel& kernel, const Problem& problem, Role role) {
    if (kernel.order) return role == kA ? a_runs_along_k(*kernel.order) : b_runs_along_k(*kernel.order);
    const Operand& operand = problem.operand[role];
    const int64_t k_stride = role == kA ? operand.col_stride : operand.row_stride,
                  mn_stride = role == kA ? operand.row_stride : operand.col_stride;
    // Only a single line can be contiguous both ways.
    const bool is_single_line = problem.k == 1 || (role == kA ? problem.m : problem.n) == 1;
    return is_single_line ? map_refusal(problem, role, role == kA) == nullptr
                          : k_stride == 1 || mn_stride != 1;
}

Features WgmmaKernel::features() const {
    const Features inputs = compiled == &kWgmmaTf32 ? feature::kTf32Inputs
                            : compiled == &kWgmmaTf32x3
                                ? feature::kTf32x3Inputs
                                : feature::inputs(set_of(compiled->type_a), set_of(compiled->type_b));
    return inputs | feature::kStrided | feature::kBatchDimensions | feature::kRaggedOutput |
           feature::kEpilogue | feature::kScalesWithinSum.only_if(is_fp8(compiled->type_a)) |
           feature_of(order_of(*compiled));
}

const char* WgmmaKernel::refusal(const Problem& problem, const DeviceProperties& device) const {
    if (!machine_of(device).has_wgmma) return "it needs an sm_90 GPU";
    if (problem.batch_invariant && order_of(*compiled) == SumOrder::kMmaSync && !device.wgmma_matches_mma)
        return "batch-invariant mode takes it only once bmm-bench --calibrate has found that it gives mma's "
               "bits";
    if (const char* reason =
            first_refusal({ragged_refusal(*this, problem), block_scale_refusal(problem, depth()),
                           order_refusal(problem, device, order_of(*compiled)), length_refusal(problem)})) {
        return reason;
    }
    for (const Role role : {kA, kB}) {
        if (const char* reason = map_refusal(problem, role, has_rows_as_lines(*this, problem, role)))
            return reason;
    }
    return tile_count(problem, tile()) > INT32_MAX / 2 ? "it needs fewer than 2^30 tiles" : nullptr;
}

bool suits_box_epilogue(const Problem& problem) {
    const bool applies_scales = problem.a().type == BMM_I8;  // fp8 has them in its sums already
    const Operand& c = problem.c();
    // Rows must end on a 16-byte boundary, so that a store cannot touch what lies between them.
    if (problem.n * size_of(c.type) % 16 != 0 || problem.addressing == Addressing::kRaggedN ||
        map_refusal(problem, kC, true) != nullptr)
        return false;
    // There are not registers for both scales and an addend, nor code for an addend of bytes.
    if (problem.reads_addend() && (applies_scales || size_of(c.type) == 1)) return false;
    if (c.type == BMM_U8) return false;  // it packs only signed bytes
    if (c.type == BMM_I32) return problem.is_plain() && problem.alpha.re == 1;

    const Operand &bias = problem.operand[kBias], &addend = problem.operand[kAddend];
    const bool has_line_bias = !bias.present() || ((bias.row_stride == 0 || bias.col_stride == 0) &&
                                                   size_of(bias.type) > 1 && bias.type != BMM_I32);
    const bool has_paired_addend = !problem.reads_addend() || !addend.present() ||
                                   (addend.type == c.type && addend.col_stride == 1 &&
                                    line_alignment(problem, kAddend) >= 2 * size_of(c.type));
    const Operand &scale_a = problem.operand[kScaleA], &scale_b = problem.operand[kScaleB];
    const bool has_line_scales = (!scale_a.present() || scale_a.row_stride == 0 || problem.block_a[0] == 1) &&
                                 (!scale_b.present() || scale_b.col_stride == 0 || problem.block_b[1] == 1);
    const Operand& scale_c = problem.operand[kScaleC];
    const bool has_one_output_scale =
        !scale_c.present() || (scale_c.row_stride == 0 && scale_c.col_stride == 0);
    return has_line_bias && has_paired_addend && has_one_output_scale && (!applies_scales || has_line_scales);
}

WgmmaLayout lay_out(const WgmmaKernel& kernel, const Problem& problem, int32_t pieces,
                    const DeviceProperties& device) {
    const WgmmaFunction& compiled = *kernel.compiled;
    const int64_t tiles = tile_count(problem, kernel.tile()) * pieces;
    const int places = std::max(device.multiprocessors / kernel.blocks_in_cluster(), 1);
    WgmmaLayout layout{};
    layout.blocks_each = tiles > places ? compiled.most_blocks : 1;
    layout.clusters = static_cast<int>(std::min<int64_t>(tiles, places * layout.blocks_each));

    // Only the device knows where a ragged product's last wave starts.
    const int64_t last_wave = problem.is_ragged() ? 0 : tiles % layout.clusters;
    layout.cuts = last_wave == 0 ? 1 : cuts_of_last_wave(kernel, last_wave, layout.clusters);
    layout.cut_tiles = layout.cuts > 1 ? last_wave : 0;
    layout.whole_tiles = tiles - layout.cut_tiles;

    const int bytes = device.shared_bytes_per_multiprocessor / layout.blocks_each - kReservedSharedBytes;
    layout.stage_bytes = compiled.room_bytes + (compiled.rows + kernel.columns) * kBoxLineBytes;
    const auto output_bytes = [](int boxes) { return std::max(boxes * kOutputBoxBytes, kWgmmaPatchBytes); };
    const auto stages_beside = [&](int boxes) {
        const int room = bytes - kWgmmaHeaderBytes - compiled.consumer_warps * output_bytes(boxes);
        return std::min(room / layout.stage_bytes, kWgmmaMostStages);
    };
    // Room for all of a warp's output spares it waiting for its own stores, but a long sum needs stages more.
    const int warps = compiled.takes_turns ? kWarpgroupWarps : compiled.consumer_warps;
    const int warp_bytes = compiled.rows * kernel.columns * std::max(size_of(problem.c().type), 2) /
                           warps;  // bytes half fill a box
    const int least_stages = problem.k <= 4 * kernel.depth() ? 3 : 4;
    layout.output_boxes = kMostOutputBoxes;
    while (layout.output_boxes > 1 && (layout.output_boxes / 2 * kOutputBoxBytes >= warp_bytes ||
                                       stages_beside(layout.output_boxes) < least_stages))
        layout.output_boxes /= 2;
    layout.output_bytes = output_bytes(layout.output_boxes);
    layout.stages = stages_beside(layout.output_boxes);
    layout.shared_bytes = kWgmmaHeaderBytes + layout.stages * layout.stage_bytes +
                          compiled.consumer_warps * layout.output_bytes;
    return layout;
}

const char* WgmmaKernel::launch(const Problem& problem, int32_t pieces, Queue& queue) const {
    const DeviceProperties& device = properties_of(queue);
    WgmmaParams params;
    const TiledProduct product(problem, pieces, tile(), queue, params.tiling);
    const WgmmaLayout layout = lay_out(*this, problem, params.tiling.pieces, device);
    for (const Role role : {kA, kB}) {
        params.box_extents[role] = box_extent(*this, problem, role, layout.cuts);
        params.is_along_k[role] = is_along_k(*this, problem, role);
        params.axes[role] = encode_map(queue, problem, role, has_rows_as_lines(*this, problem, role),
                                       params.box_extents[role], params.maps[role],
                                       compiled == &kWgmmaTf32 ? BoxForm::kRoundedToTf32 : BoxForm::kPlain);
    }
    params.stores_boxes = params.tiling.pieces == 1 && suits_box_epilogue(problem);
    if (params.stores_boxes)
        params.axes[kC] = encode_map(queue, problem, kC, true, kOutputBoxLines, params.maps[kC],
                                     size_of(problem.c().type) == 1 ? BoxForm::kHalfLines : BoxForm::kPlain);
    params.shares_column_scales =
        problem.operand[kScaleB].col_stride == 0 ||
        (problem.block_b[1] % 128 == 0 && problem.addressing != Addressing::kRaggedN);

    params.pairing = pairing;
    params.blocks_in_cluster = blocks_in_cluster();
    params.columns = columns;
    params.stages = layout.stages;
    params.stage_chunks = layout.stage_bytes / 16;
    params.output_boxes = layout.output_boxes;
    params.output_bytes = layout.output_bytes;
    params.band = kBandRows / tile().m;
    params.jobs = static_cast<int>(layout.whole_tiles + layout.cut_tiles * layout.cuts);
    params.whole_jobs = static_cast<int>(layout.whole_tiles);
    params.cuts = layout.cuts;
    params.cut_columns = columns / layout.cuts;
    cuda::launch(
        queue,
        {reinterpret_cast<const void*>(compiled->function), int64_t{layout.clusters} * blocks_in_cluster(),
         kWarpgroupThreads + compiled->consumer_warps * (kWarpgroupThreads / kWarpgroupWarps),
         layout.shared_bytes, blocks_in_cluster(), device.shared_bytes_per_block},
        &params);
    product.finish();
    return nullptr;
}

}  // namespace bmm::cuda
