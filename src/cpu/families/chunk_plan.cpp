#include "cpu/families/chunk_plan.hpp"

#include "core/problem/long_sums.hpp"
#include "core/problem/scale_grid.hpp"
#include "cpu/driver/cost.hpp"
#include "cpu/table.hpp"
#include "cpu/tiles/pass_contract.hpp"

namespace bmm::cpu {
namespace {

// The innermost batch dimension that is long enough to fill a chunk, or else the longest. Sums keep their
// order, so of the reduced dimensions only the last will do.
int dimension_to_cut(const Problem& problem) {
    constexpr int64_t kLong = 32, kWorthVectors = 8;
    const auto merit = [&](int d) {
        const BatchDimension& dimension = problem.dimension[d];
        const bool is_adjacent = (dimension.stride[kA] == 1 && problem.m * problem.k > 1) ||
                                 (dimension.stride[kB] == 1 && problem.k * problem.n > 1);
        return is_adjacent && dimension.extent >= kWorthVectors ? kLong + 1
                                                                : std::min(dimension.extent, kLong);
    };
    int best = problem.batch_rank - 1;
    for (int d = best - 1; d >= 0; --d) best = merit(d) > merit(best) ? d : best;
    const int last = problem.batch_rank + problem.reduce_rank - 1;
    return problem.reduce_rank > 0 && (best < 0 || merit(last) > merit(best)) ? last : best;
}

}  // namespace

bmm_dtype ChunkPlan::lane_type_of(const Problem& problem, bmm_dtype sum_type) {
    if (sum_type != BMM_I32) return sum_type;
    return has_more_terms_than(problem, most_integer_terms_in_f32(problem)) ? BMM_F64 : BMM_F32;
}

ChunkPlan::ChunkPlan(const Problem& given, const Variant& given_variant, ChunkOrder given_order)
    : problem(given),
      variant(given_variant),
      order(given_order),
      lane_type(lane_type_of(problem, variant.sum_type)),
      along(dimension_to_cut(problem)),
      sums_items(along >= problem.batch_rank),
      extent(along < 0 ? 1 : problem.dimension[along].extent),
      steps(along < 0 ? ItemSteps{} : steps_along(problem, along)) {
    for (const Role role : {kA, kB, kC}) operand[role].is_staged = problem.k > 0 && !is_in_place(role);
    choose_sizes();
    for (const Role role : {kA, kB, kC}) lay_out(role);
    if (problem.k > 0) describe_core();
}

bool ChunkPlan::is_in_place(Role role) const {
    const Operand& given = problem.operand[role];
    const bool can_serve =
        role == kC ? has_only_real_scalars(problem, variant.sum_type) && problem.reduce_rank == 0
                   : given.type == lane_type && !(problem.has(scale_of(role)) && problem.scales_within_sum());
    if (order == ChunkOrder::kItemsInnermost) return can_serve && steps[role] == size_of(lane_type);
    return can_serve && (given.col_stride == 1 || problem.columns_of(role) * problem.rows_of(role) == 1 ||
                         (role != kC && given.row_stride == 1));
}

Triple ChunkPlan::extents_of(Role role, int64_t items, int64_t rows) const {
    const bool is_shared = role != kC && order == ChunkOrder::kItemByItem && steps[role] == 0 &&
                           (steps[scale_of(role)] == 0 || !problem.scales_within_sum());
    return {is_shared ? 1 : items, role == kB ? problem.k : rows, problem.columns_of(role)};
}

bool ChunkPlan::has_items_innermost() const {
    const auto is_inner = [&](Role role) { return steps[role] == size_of(problem.operand[role].type); };
    return is_inner(kA) || is_inner(kB) || is_inner(kC);
}

// What is staged stays in L1. The rest only passes through, so it limits a chunk less.
void ChunkPlan::choose_sizes() {
    constexpr int64_t kPassingShare = 4, kLeastBand = 16, kBandsInItem = 2, kLeastVectors = 4;
    const int64_t room = std::min<int64_t>(variant.host->l1_bytes, 64 << 10) * 5 / 8 * kPassingShare,
                  size = size_of(lane_type);
    const auto weight = [&](Role role) { return size * (operand[role].is_staged ? kPassingShare : 1); };
    const int64_t of_row = problem.k * weight(kA) + problem.n * weight(kC),
                  of_item = problem.m * of_row + problem.k * problem.n * weight(kB);
    band = problem.m;
    chunk = std::max<int64_t>(1, room / of_item);
    if (order == ChunkOrder::kItemsInnermost) {
        const int64_t lanes = variant.isa->vector_bytes / size;
        const bool stages_any = operand[kA].is_staged || operand[kB].is_staged || operand[kC].is_staged;
        constexpr int64_t kLongRunBytes = 1024;
        const bool fits_l2 = kLeastVectors * lanes * of_item / kPassingShare < variant.host->l2_bytes / 4;
        chunk = std::max(chunk / lanes * lanes, !stages_any ? kLongRunBytes / size
                                                : fits_l2   ? kLeastVectors * lanes
                                                            : lanes);
    } else if (problem.m * of_row > kBandsInItem * room) {
        band = std::min(problem.m, std::max(kLeastBand, room / of_row / kLeastBand * kLeastBand));
    }
    // Items that are innermost in an operand share its cache lines.
    if (has_items_innermost()) {
        constexpr int64_t kItemsInLine = 16, kMostBytes = 256 << 10;
        const int64_t of_band = (band * (problem.k + problem.n) + problem.k * problem.n) * size;
        chunk = std::max(chunk, std::min(kItemsInLine, kMostBytes / of_band));
    }
    // Whole lines keep every chunk aligned as the first is.
    const int64_t item_size = band * problem.n * size,
                  unit = kCacheLine / std::min(item_size & -item_size, kCacheLine);
    chunk = std::min(chunk < 2 * unit ? chunk : chunk / unit * unit, extent);
}

// A staged input keeps the order of its rows and columns, so that a dense one is converted in one run.
void ChunkPlan::lay_out(Role role) {
    ChunkOperand& own = operand[role];
    const Operand& given = problem.operand[role];
    own.stride = box_of(given, steps[role]).stride;
    own.bytes = 0;
    if (!own.is_staged) return;
    const auto [items, rows, columns] = extents_of(role, chunk, band);
    const bool is_by_columns = role != kC && rows > 1 && given.row_stride != 0 &&
                               (columns == 1 || std::abs(given.row_stride) < std::abs(given.col_stride));
    const int64_t size = size_of(lane_type), gap = order == ChunkOrder::kItemsInnermost ? items * size : size;
    own.stride = {order == ChunkOrder::kItemsInnermost ? size
                  : items == 1                         ? 0
                                                       : rows * columns * size,
                  is_by_columns ? gap : columns * gap, is_by_columns ? rows * gap : gap};
    own.bytes = round_up(items * rows * columns * size, kCacheLine);
}

void ChunkPlan::describe_core() {
    const int size = size_of(lane_type);
    core.m = band;
    core.n = problem.n;
    core.k = problem.k;
    core.alpha = operand[kC].is_staged ? Complex<double>{1, 0} : problem.alpha;
    core.beta = operand[kC].is_staged ? Complex<double>{0, 0} : problem.beta;
    core.addressing = Addressing::kStrided;
    core.precision = BMM_PRECISION_FULL;
    core.activation = BMM_ACTIVATION_NONE;
    core.batch_invariant = has_chains(problem, variant.sum_type);
    core.split_k = 1;
    core.batch_rank = 1;
    core.reduce_rank = 0;
    core.dimension[0] = {chunk, {}};
    std::ranges::fill(core.operand, Operand{});
    for (const Role role : {kA, kB, kC}) {
        const Triple& stride = operand[role].stride;
        core.operand[role] = {nullptr, stride[1] / size, stride[2] / size, lane_type,
                              problem.operand[role].conjugate};
        core.dimension[0].stride[role] = stride[0] / size;
    }
    if (order == ChunkOrder::kItemsInnermost) {
        core_cycles_ = across_cycles();
        return;
    }
    for (const Role role : {kA, kB, kC})
        settle_unused_strides(core.operand[role], core.rows_of(role), core.columns_of(role));
    const Candidate best = variant.table->cheapest_for_items(core);
    kernel = &CpuKernel::of(*best.kernel);
    core_cycles_ = best.estimate.seconds / kSecondsPerCycle;
}

bool ChunkPlan::may_sum_by_dots() const {
    return kernel != nullptr && variant.sum_type != BMM_I32 && !problem.batch_invariant &&
           problem.k * size_of(lane_type) >= variant.isa->vector_bytes;
}

bool ChunkPlan::sums_by_dots() const {
    return kernel != nullptr && kernel->variant.tiles != nullptr && kernel->variant.tiles->form == Form::kDot;
}

double ChunkPlan::across_cycles() const {
    constexpr double kToStartTile = 25, kLeastStep = 1.5;
    const int parts = parts_of(lane_type), side = parts == 2 ? kMostComplexAcrossSide : kMostAcrossSide;
    const auto m = static_cast<double>(problem.m), n = static_cast<double>(problem.n),
               down = std::ceil(m / side), across = std::ceil(n / side);
    const auto vectors = static_cast<double>(ceil_div(chunk * size_of(lane_type), variant.isa->vector_bytes));
    // Vectors come from L2 once the chunk has outgrown L1.
    const bool is_near =
        item_bytes(core) * static_cast<double>(chunk) < static_cast<double>(variant.host->l1_bytes);
    const double loads = (m * across + n * down) * (is_near ? 1 / kLoadsPerCycle : 1.25);
    const double step = std::max({m * n * parts / kMultiplyAddsPerCycle, loads, kLeastStep * down * across});
    return kCallCycles + kToStartTile * down * across +
           vectors * (static_cast<double>(problem.k) * step + m * n);
}

double ChunkPlan::cycles() const {
    constexpr double kToPlan = 1200, kPerChunk = 80, kToScaleVector = 3, kToScaleItem = 15, kToAddItem = 4;
    const auto real = [](int64_t count) { return static_cast<double>(count); };
    const auto place_of = [&](Role role) { return Box{nullptr, lane_type, operand[role].stride}; };
    double of_chunk = kPerChunk + core_cycles_;
    for (const Role role : {kA, kB}) {
        if (!operand[role].is_staged) continue;
        const Triple extents = extents_of(role, chunk, band);
        double staging =
            copy_cycles(*variant.isa, box_of(problem.operand[role], steps[role]), place_of(role), extents);
        if (problem.has(scale_of(role)) && problem.scales_within_sum()) {
            staging += kCallCycles + kToScaleItem * real(extents[0]) +
                       kToScaleVector * real(operand[role].bytes) / variant.isa->vector_bytes;
        }
        const bool is_kept = (steps[role] == 0 && extent > chunk) || (role == kB && band < problem.m);
        of_chunk += is_kept ? staging / real(std::max(extent / chunk, problem.m / band)) : staging;
    }
    // Turning every operand takes a line from each item in turn, which no prefetcher foresees.
    constexpr double kTurningSlowdown = 1.4, kFromMemory = 5;
    if (order == ChunkOrder::kItemsInnermost && !has_items_innermost())
        of_chunk *= exceeds(problem, variant.host->l3_bytes / 2) ? kFromMemory : kTurningSlowdown;
    const double bands = real(problem.m) / real(band), chunks = product_count(problem) / real(chunk) * bands;
    const int64_t finished = sums_items ? 1 : chunk;
    double finishing = 0;
    if (operand[kC].is_staged || problem.k == 0) {
        Item item;
        for (int role = 0; role < kRoleCount; ++role) item.data[role] = problem.operand[role].data;
        const Origin origin;
        finishing = Epilogue(problem, variant, origin)
                        .cycles({item, steps, finished, {0, band}, {0, problem.n}}, place_of(kC));
    }
    if (sums_items) {
        const double adding =
            kCallCycles + kToAddItem * real(chunk) + real(operand[kC].bytes) / kL2BytesPerCycle;
        (problem.batch_invariant ? of_chunk : finishing) += adding;
    }
    return kToPlan + chunks * of_chunk + real(problem.batch_count()) / real(finished) * bands * finishing;
}

}  // namespace bmm::cpu
