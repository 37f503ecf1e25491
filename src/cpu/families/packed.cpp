// The packed family packs B into panels, which pays when many rows meet it. It takes every type and layout.
#include "cpu/driver/blocking.hpp"
#include "cpu/table.hpp"

namespace bmm::cpu {
namespace {

Features features(const Variant& variant) {
    const TileSet& tiles = *variant.tiles;
    if (!tiles.is_grouped())
        return converting_features(variant) | feature::kBatchReduction | feature::kScalesWithinSum |
               feature::kFixedOrder;
    return feature::inputs(set_of(tiles.a_type), set_of(tiles.b_type)) | feature::kEvenBatches |
           kCpuEpilogue | feature::kBatchReduction |
           feature::kFixedOrder.only_if(variant.sum_type == BMM_I32);
}

SplitRule split(const Problem& /*problem*/) {
    return kUsualSplit;
}

Blocking plan_packed(const Problem& problem, const Variant& variant, int64_t pieces) {
    constexpr int64_t kFewColumns = 64, kShortRows = 128, kLongRowBytes = 1024;
    constexpr int64_t kCutsOfShortSum = 4, kBlocksInL2 = 2, kShortBlocksInL2 = 4;
    Blocking plan{.tiles = variant.tiles, .pieces = pieces};
    plan.packs_b = true;
    // In place, an A with adjacent rows would use only a part of each line that it brings into L1.
    const bool is_wasteful = !are_adjacent(problem.a().col_stride, problem.k) && problem.n > kFewColumns;
    plan.packs_a = !reads_a_in_place(problem, *plan.tiles) || is_wasteful ||
                   (problem.has(kScaleA) && problem.scales_within_sum());
    int64_t terms = usual_terms(problem, variant, *plan.tiles);
    // If few rows meet each block, fetching B counts for more than passing over C, and longer rows come
    // faster.
    const bool is_short = problem.m <= kShortRows;
    if (is_short && problem.b().col_stride == 1 && problem.n * size_of(problem.b().type) > kLongRowBytes)
        terms /= kCutsOfShortSum;
    // A tall unit's slab must leave half of L1 to B, and each further cut costs it too much.
    if (const Grouping& group = plan.tiles->group; group.rows_at_once > 0)
        terms = variant.host->l1_bytes / 2 / (plan.tiles->main().most_rows * group.cell_bytes) * group.terms;
    return sized(plan, problem, variant, terms,
                 variant.host->l2_bytes / (is_short ? kShortBlocksInL2 : kBlocksInL2));
}

}  // namespace

void run_with_scales_packed(const Problem& problem, const Variant& variant, const Launch& launch) {
    for (const Kernel& listed : variant.table->kernels()) {
        const CpuKernel& kernel = CpuKernel::of(listed);
        if (kernel.family == &kPackedFamily && kernel.variant.sum_type == BMM_F32 &&
            !kernel.variant.tiles->is_grouped())
            return kPackedFamily.run(problem, kernel.variant, {launch.pool, 1, launch.origin});
    }
}

constinit const Family kPackedFamily{features, no_refusal, estimate_planned<split, plan_packed>,
                                     run_planned<plan_packed>};

}  // namespace bmm::cpu
