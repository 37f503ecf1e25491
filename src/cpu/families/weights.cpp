// The weights family multiplies packed weights by any number of rows. The bytes family gives an ordinary B of
// i8 or u8 the same tiles, by laying it out in panels as it goes. Each kernel has one kind of arithmetic.
#include "core/support/float_mode.hpp"
#include "cpu/device/scratch.hpp"
#include "cpu/driver/cost.hpp"
#include "cpu/driver/grid.hpp"
#include "cpu/driver/shared_rows.hpp"
#include "cpu/driver/weight_sweep.hpp"

namespace bmm::cpu {
namespace {

Features shared_features(const Variant& variant, ValueSet of_b) {
    const bool is_bfloat = variant.weight_tiles->arithmetic == WeightArithmetic::kBFloats;
    return feature::inputs(is_bfloat ? set_of(BMM_BF16) : feature::types_summed_as(variant.sum_type), of_b) |
           feature::kEvenBatches | kCpuEpilogue | feature::kBatchReduction |
           feature::kScalesWithinSum.only_if(!is_bfloat);
}

Features packed_features(const Variant& variant) {
    // A unit adds floating-point terms in an order of its own.
    const WeightTileSet& set = *variant.weight_tiles;
    return shared_features(variant, set_of(BMM_PACKED)) |
           feature::kFixedOrder.only_if(!set.has_unit() || set.round != nullptr);
}

Features byte_features(const Variant& variant) {
    return shared_features(variant, kIntegerBytes);
}

const char* arithmetic_refusal(const Problem& problem, const Variant& variant, const WeightTileSet& set) {
    const WeightFacts facts(problem);
    if (!set.reads(facts.codes)) return "it does not read such weights";
    if (set.arithmetic == WeightArithmetic::kBFloats) {
        return problem.a().type == BMM_BF16 && !facts.has_scales && !facts.has_zeros &&
                       !problem.scales_within_sum()
                   ? nullptr
                   : "it needs a and weights of bf16, with no scale within the sum";
    }
    if (set.arithmetic == WeightArithmetic::kFloats || variant.sum_type == BMM_I32) return nullptr;
    if (!facts.has_even_blocks()) return "it needs blocks of a multiple of 16 terms along k";
    // Whole terms are not rounded, but taking zero points and offsets off the sums cancels.
    if (WeightRows::are_whole(problem, set) && WeightRows::extra_rows(problem, set) == 0 &&
        !facts.has_zeros && !facts.has_offsets)
        return nullptr;
    if (WeightRows::extra_rows(problem, set) > 0) return "it takes u8 only for exact sums";
    if (set.arithmetic == WeightArithmetic::kBytes)
        return problem.precision == BMM_PRECISION_INT8 ? nullptr
                                                       : "it rounds a, which needs BMM_PRECISION_INT8";
    return problem.precision >= BMM_PRECISION_INT16
               ? nullptr
               : "it rounds a, which needs BMM_PRECISION_INT16 or BMM_PRECISION_INT8";
}

bool is_quick(const WeightTileSet& set, const Variant& variant) {
    return !set.has_unit() && variant.isa->uses(set.extension) &&
           (set.extension != Extension::kBf16Dot || variant.machine->has_quick_bf16_dot);
}

const WeightTileSet& first_set(const Variant& variant, auto is_wanted) {
    const WeightTileSet* const* set = variant.isa->weights->sets;
    while (!is_wanted(**set)) ++set;
    return **set;
}

// The kinds of arithmetic differ in their bits, so in batch-invariant mode only the quickest on vectors may
// serve, and a unit that sums the same integers.
const char* packed_refusal(const Problem& problem, const Variant& variant) {
    if (const char* reason = arithmetic_refusal(problem, variant, *variant.weight_tiles)) return reason;
    if (!has_chains(problem, variant.sum_type)) return nullptr;
    const WeightTileSet& quickest = first_set(variant, [&](const WeightTileSet& set) {
        return is_quick(set, variant) && arithmetic_refusal(problem, variant, set) == nullptr;
    });
    const WeightTileSet& own = *variant.weight_tiles;
    const bool has_its_bits = &own == &quickest || (own.has_unit() && own.arithmetic == quickest.arithmetic &&
                                                    own.most_block_terms == quickest.most_block_terms);
    return has_its_bits ? nullptr : "in batch-invariant mode another kernel fixes the bits";
}

bool has_panel_order(const Operand& bytes) {
    return is_integer_byte(bytes.type) && (bytes.row_stride == 1 || bytes.col_stride == 1);
}

bool flips(const Problem& problem) {
    return has_panel_order(problem.a()) && (!has_panel_order(problem.b()) || problem.m > 8 * problem.n);
}

const char* byte_refusal(const Problem& problem, const Variant& variant) {
    if (!has_panel_order(problem.b())) return "it needs an operand of i8 or u8 with a stride of 1";
    if (!WeightFacts(problem).has_even_blocks()) return "it needs blocks of a multiple of 16 terms along k";
    return arithmetic_refusal(problem, variant, *variant.weight_tiles);
}

// For one thread, with the weights in cache.
double cycles_of(const Problem& problem, const WeightPlan& plan, const Variant& variant) {
    constexpr double kToReadCells = 0.75, kToEndBlock = 1, kToEndIntegerBlock = 1.5, kToPrepareTerms = 2,
                     kToRoundTerms = 5, kToLayOut = 7, kToStartStrip = 150, kToStartItem = 400,
                     kToStartRow = 15, kToMoveLooseByte = 4;
    const WeightTileSet& set = plan.set;
    const double lanes = variant.isa->vector_bytes / 4.0,
                 rows = static_cast<double>(problem.m + plan.extra_rows);
    const auto k = static_cast<double>(problem.k);
    const double vectors =
        static_cast<double>(round_up(problem.n, int64_t{set.panels} * kPanelColumns)) / lanes;
    const double cells = k * set.term_bytes / 4, blocks = std::ceil(k / plan.block_terms);
    const double passes = plan.widens_for(problem.m) ? 2 : std::ceil(rows / plan.reading->most_rows);
    const double per_vector =
        static_cast<double>(round_up(problem.m + plan.extra_rows, set.unit.rows_at_once)) * cells *
            set.cycles +
        rows * blocks *
            ((set.round != nullptr ? kToEndIntegerBlock : kToEndBlock) + set.unit.cycles_to_end_block) +
        passes * cells * kToReadCells + (problem.is_packed() ? 0 : kToLayOut * k / 4);
    const double strips =
        std::ceil(k / kStripTerms) * static_cast<double>(ceil_div(problem.n, kMostGroupColumns));
    // Laying out takes whole panels, and four terms at a time or sixteen.
    const int64_t laid_terms = problem.k & (problem.b().col_stride == 1 ? -4 : -16);
    const auto loose = static_cast<double>(
        problem.is_packed() ? 0 : problem.k * problem.n - laid_terms * (problem.n & -int64_t{kPanelColumns}));
    return product_count(problem) *
               (kToStartItem + rows * kToStartRow + loose * kToMoveLooseByte + vectors * per_vector +
                strips * kToStartStrip +
                rows * k / lanes * (set.round != nullptr ? kToRoundTerms : kToPrepareTerms)) +
           static_cast<double>(problem.batch_count() * problem.m * problem.n) *
               epilogue_cycles(problem, variant);
}

Estimate estimate(const Problem& problem, const Variant& variant) {
    // A few rows wait for memory. Vectors are known to keep up with it, so a unit is made to lose.
    constexpr int64_t kRowsLeftToVectors = 4;
    const WeightTileSet& set = *variant.weight_tiles;
    const double handicap = set.has_unit() && problem.m <= kRowsLeftToVectors ? 4 : 1;
    return {(kPlanningCycles + handicap * cycles_of(problem, WeightPlan(problem, variant, set), variant)) *
            kSecondsPerCycle};
}

// A task is some rows of one item, against some of its columns. Threads that share rows each fetch or prepare
// them, and threads that share columns each read them.
Grid cut_into_tasks(const WeightPlan& plan, int64_t most_rows, int64_t threads) {
    constexpr int64_t kRowsToHideReading = 96;
    const Problem& problem = plan.problem;
    const int64_t items = problem.batch_count(),
                  unit = std::clamp<int64_t>(most_rows / 4, 1, plan.set.ready.most_rows);
    // Cutting at whole bands can add nearly two to a part.
    int64_t parts = problem.m <= most_rows ? 1 : ceil_div(problem.m, most_rows - 2 * unit);
    if (!divides_well(items * parts, threads) && problem.m >= kRowsToHideReading * threads)
        parts = round_up(parts, threads);
    const Grid least{items,
                     {problem.m, problem.m / parts >= unit || parts == 1 ? unit : 1, parts},
                     {round_up(problem.n, kPanelColumns), kMostGroupColumns, 1}};
    return cut_for_threads(least, threads, {kCostToPack, kCostToPack});
}

bool run_task(WeightSweep& sweep, const Grid::Task& task, const WeightRows::Prepared& shared) {
    return sweep.run(task.sheet, task.rows,
                     {task.columns.first / kPanelColumns, task.columns.size / kPanelColumns}, shared);
}

// A unit's bits are not those of multiply-adds, and tasks depend on the threads. So either all tasks use it,
// or none.
bool may_use_bfloats(const Problem& problem, const Variant& variant, Pool& pool) {
    if (!rounds_to_nearest()) return false;
    return !variant.weight_tiles->has_unit() ||
           !bfloat_dot_may_flush(WeightRows::least_exponent(problem, *variant.isa, pool),
                                 problem.packed.layout->least_exponent);
}

void run(const Problem& problem, const Variant& variant, const Launch& launch) {
    // Only spans that follow A's scales, and groups that are ragged in k, can start inside a step or a block.
    if (problem.is_packed() && launch.origin.k % kTermsInRun != 0)
        return kGenericFamily.run(problem, variant, launch);
    if (!problem.is_packed() && problem.scale_b_changes_along_k() &&
        launch.origin.k % WeightFacts(problem).block_terms != 0)
        return run_with_scales_packed(problem, variant, launch);

    // Ordinary multiply-adds give the bf16 dot's bits, wherever that neither flushes nor ignores the rounding
    // mode.
    const WeightTileSet& floats = first_set(
        variant, [](const WeightTileSet& set) { return set.arithmetic == WeightArithmetic::kFloats; });
    const bool has_dot = variant.weight_tiles->arithmetic == WeightArithmetic::kBFloats &&
                         may_use_bfloats(problem, variant, launch.pool);
    const WeightPlan careful(
        problem, variant,
        variant.weight_tiles->arithmetic == WeightArithmetic::kBFloats ? floats : *variant.weight_tiles);
    const WeightPlan plan = has_dot ? WeightPlan(problem, variant, *variant.weight_tiles) : careful;

    constexpr double kSecondsPerByte = 3e-11;
    const double seconds = std::max(cycles_of(problem, plan, variant) * kSecondsPerCycle,
                                    product_count(problem) * static_cast<double>(problem.k * problem.n) *
                                        bits_of(plan.facts.codes) / 8 * kSecondsPerByte);
    // A few rows wait for memory, so each node reads the panels that it packed.
    const Team team = problem.is_packed() && problem.m <= kFewRows ? launch.pool.team_by_node(seconds)
                                                                   : launch.pool.team_for(seconds);
    const Grid tasks = cut_into_tasks(plan, std::min(plan.most_rows, careful.most_rows), team.threads());
    const SharedRows shared(plan, variant, launch, team, tasks);
    const auto rows_for = [&](const WeightPlan& with, int64_t task) {
        return &with == &plan ? shared.of_task(task) : WeightRows::Prepared{};
    };
    const auto run_tasks = [&](const WeightPlan& with, int64_t first, int64_t end) {
        with_scratch(with.scratch_bytes(tasks.rows.largest()), [&](char* scratch) {
            WeightSweep sweep(with, variant, launch.origin, tasks.rows.largest(), scratch);
            while (first < end && run_task(sweep, tasks[first], rows_for(with, first))) ++first;
            if (with.set.unit.leave != nullptr) with.set.unit.leave();
        });
        return first;
    };
    launch.pool.run(team, tasks.task_count(), seconds, [&](int64_t first, int64_t end) {
        while ((first = run_tasks(plan, first, end)) < end) first = run_tasks(careful, first, first + 1);
    });
}

}  // namespace

constinit const Family kWeightsFamily{packed_features, packed_refusal, estimate, run};
constinit const Family kBytesFamily = oriented<flips, byte_features, byte_refusal, estimate, run>();

}  // namespace bmm::cpu
