// The dot family has A and B both run along k, for outputs with few rows or few columns.
#include "cpu/driver/blocking.hpp"

namespace bmm::cpu {
namespace {

constexpr int64_t kColumnsReadOnce = 4096;  // in a block

Features features(const Variant& variant) {
    return converting_features(variant) | feature::kBatchReduction | feature::kFixedOrder;
}

// Only B is converted in registers, so a large narrow A takes its place. A complex B is packed at twice its
// size, so it is the smaller one. The in-order kernel has its lanes along n.
bool flips(const Problem& problem) {
    if (is_complex(problem.a().type)) return problem.n > problem.m;
    return problem.m > problem.n && (size_of(problem.a().type) < 4 || problem.batch_invariant);
}

const char* refusal(const Problem& problem, const Variant& variant) {
    const TileSet* const in_place = variant.reading[problem.b().type];
    if (has_chains(problem, variant.sum_type)) {
        return in_place == nullptr || !reads_b_in_place(problem, *in_place) || problem.n < in_place->lanes
                   ? "in batch-invariant mode it needs a real operand of at least a vector of lines along k"
                   : nullptr;
    }
    if (variant.tiles == nullptr && (in_place == nullptr || !reads_b_in_place(problem, *in_place)))
        return "it needs the larger operand to be i8, and to run along k";
    return depth_refusal(problem, variant.tiles != nullptr ? *variant.tiles : *in_place);
}

// Cutting k shortens the sequences that the dot form reads.
SplitRule split(const Problem& problem) {
    constexpr double kLinesInTask = 16, kLeastTerms = 4096;
    return {kLinesInTask * static_cast<double>(std::min(problem.m, problem.n)), kLeastTerms};
}

Blocking plan_dot_in_order(const Problem& problem, const Variant& variant) {
    const TileSet* const tiles = variant.reading[problem.b().type];
    Blocking plan{.tiles = tiles, .in_order = tiles->in_order, .packs_a = !reads_a_in_place(problem, *tiles)};
    // A is only broadcast, so it may come from L2, and B's sequences can be long.
    constexpr int64_t kBytesOfA = 128 << 10;
    const int64_t rows = std::min<int64_t>(problem.m, kFewRows);
    plan = sized(plan, problem, variant, kBytesOfA / (rows * size_of(variant.sum_type)), 0);
    plan.tile_columns = 2 * tiles->lanes;
    plan.slab_rows = rows;
    plan.block_columns = problem.m > kFewRows ? plan.tile_columns : kColumnsReadOnce;
    plan.task_rows = 2 * kFewRows;
    plan.prefetches_b = false;
    return plan;
}

Blocking plan_dot(const Problem& problem, const Variant& variant, int64_t pieces) {
    if (has_chains(problem, variant.sum_type)) return plan_dot_in_order(problem, variant);
    Blocking plan{.pieces = pieces};
    const TileSet* in_place = variant.reading[problem.b().type];
    plan.packs_b = in_place == nullptr || !reads_b_in_place(problem, *in_place);
    plan.tiles = plan.packs_b && variant.tiles != nullptr ? variant.tiles : in_place;
    plan.packs_a = !reads_a_in_place(problem, *plan.tiles);
    // The smaller operand's lines stay in L1.
    constexpr int64_t kMostLines = 8, kMostL1Bytes = 64 << 10, kBlocksInL2 = 8;
    const int64_t lines = std::min({problem.m, problem.n * parts_of(variant.sum_type), kMostLines});
    const int64_t terms =
        std::min<int64_t>(variant.host->l1_bytes, kMostL1Bytes) / (lines * size_of(variant.sum_type));
    plan = sized(plan, problem, variant, terms, variant.host->l2_bytes / kBlocksInL2);
    if (!plan.packs_b && is_one_row_of_tiles(problem, *plan.tiles)) plan.block_columns = kColumnsReadOnce;
    return plan;
}

}  // namespace

constinit const Family kDotFamily =
    oriented<flips, features, refusal, estimate_planned<split, plan_dot>, run_planned<plan_dot>>();

}  // namespace bmm::cpu
