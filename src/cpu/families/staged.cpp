// The staged and across families, for small or narrow items in any type and layout, and with any option. They
// turn a chunk of the batch into a plain product, and each step runs over the whole chunk at once:
//
//     A, B  --copy, convert, scale-->  [ chunk ]  --plain product-->  [ sums ]  --epilogue-->  C
//
// `staged` lays a chunk out item by item, for the kernels of plain batches, and cuts a tall item into bands.
// `across` puts the items innermost, one in each lane. Either uses an operand in place if it is already so.
#include <optional>
#include <utility>

#include "core/problem/even_batches.hpp"
#include "core/problem/long_sums.hpp"
#include "core/problem/scale_grid.hpp"
#include "cpu/device/scratch.hpp"
#include "cpu/driver/cost.hpp"
#include "cpu/driver/scales.hpp"
#include "cpu/families/chunk_plan.hpp"
#include "cpu/families/listed_items.hpp"
#include "cpu/table.hpp"
#include "cpu/tiles/pass_contract.hpp"

namespace bmm::cpu {
namespace {

// The plain product's kernel has the start of a thread's scratch, and its usual share of the stack.
constexpr int64_t kScratchOfCore = 2 << 20, kMostOnStack = 12 << 10;

// A task is the outputs of one chunk, or of one band, with all that is summed into them.
class Tasks {
public:
    explicit Tasks(const ChunkPlan& plan)
        : plan_(plan),
          bands_(ceil_div(plan.problem.m, plan.band)),
          extent_(plan.sums_items ? 1 : plan.extent),
          chunks_(ceil_div(extent_, plan.chunk)) {
        for (int d = plan.along + 1; d < plan.problem.batch_rank; ++d)
            inner_ *= plan.problem.dimension[d].extent;
    }

    int64_t count() const { return plan_.problem.batch_count() / extent_ * chunks_ * bands_; }

    // Its items are steps along the plan's dimension, from the one with this index in the batch.
    std::pair<Range, Range> items_and_rows(int64_t task) const {
        const auto take = [&task](int64_t count) {
            return count == 1 ? 0 : std::exchange(task, task / count) % count;
        };
        const int64_t row = take(bands_) * plan_.band, inner = take(inner_),
                      first = take(chunks_) * plan_.chunk;
        return {{(task * extent_ + first) * inner_ + inner, std::min(plan_.chunk, extent_ - first)},
                {row, std::min(plan_.band, plan_.problem.m - row)}};
    }

private:
    const ChunkPlan& plan_;
    int64_t bands_, extent_, chunks_, inner_ = 1;
};

// One thread's share.
class Chunks {
public:
    static int64_t scratch_bytes(const ChunkPlan& plan) {
        const int64_t sums = plan.operand[kC].bytes;
        return plan.operand[kA].bytes + plan.operand[kB].bytes + sums +
               (plan.sums_items ? totals_bytes(plan) : 0) +
               (plan.sums_items && plan.order == ChunkOrder::kItemsInnermost ? sums : 0);
    }

    Chunks(const ChunkPlan& plan, const Origin& origin, char* scratch)
        : plan_(plan),
          problem_(plan.problem),
          isa_(*plan.variant.isa),
          origin_(origin),
          epilogue_(problem_, plan.variant, origin),
          core_(plan.core) {
        for (const Role role : {kA, kB, kC}) {
            staged_[role] = {scratch, plan.lane_type, plan.operand[role].stride};
            scratch += plan.operand[role].bytes;
        }
        totals_ = scratch;
    }

    // For inputs that have changed under the same addresses.
    void forget_inputs() { held_[kA] = held_[kB] = {}; }

    void run(const Item& item, int64_t count, Range rows) {
        const Outputs outputs{item, plan_.steps, count, rows, {0, problem_.n}};
        if (problem_.k == 0) {
            Complex<double> zero{};
            return epilogue_.apply(outputs, {reinterpret_cast<char*>(&zero), plan_.lane_type, {}}, patterns_);
        }
        if (plan_.sums_items) return sum_items(outputs);
        for (int64_t term = 0; term < problem_.reduce_count(); ++term)
            multiply(term == 0 ? item : term_at(problem_, item, term), count, rows, term > 0);
        if (plan_.operand[kC].is_staged) epilogue_.apply(outputs, staged_[kC], patterns_);
    }

private:
    // What a staged input was made from.
    struct Held {
        const void *data, *scale;
        int64_t row;
        Triple extents;
        bool operator==(const Held&) const = default;
    };

    static int64_t totals_bytes(const ChunkPlan& plan) {
        return round_up(plan.band * plan.problem.n * size_of(plan.lane_type), kCacheLine);
    }

    void stage(Role role, const Item& item, const Operand& given, int64_t count, Range rows) {
        const Role scale = scale_of(role);
        const Held wanted{given.data, item.data[scale], role == kA ? rows.first : 0,
                          plan_.extents_of(role, count, rows.size)};
        if (std::exchange(held_[role], wanted) == wanted) return;
        copy_box(isa_, box_of(given, plan_.steps[role]), staged_[role], wanted.extents);
        if (!problem_.has(scale) || !problem_.scales_within_sum()) return;
        const Triple& stride = staged_[role].stride;
        const int shift = size_shift(plan_.lane_type);
        const Operand packed{staged_[role].data, stride[1] >> shift, stride[2] >> shift, plan_.lane_type,
                             false};
        apply_scales(problem_, isa_, origin_, role, item, role == kA ? rows : Range{0, problem_.n},
                     {0, problem_.k}, role == kA ? packed : transposed(packed),
                     {wanted.extents[0], plan_.steps[scale], stride[0]});
    }

    void multiply(const Item& item, int64_t count, Range rows, bool adds) {
        for (const Role role : {kA, kB, kC}) {
            const Operand given = operand_at(problem_, item, role, role == kB ? 0 : rows.first, 0);
            core_.operand[role].data = plan_.operand[role].is_staged ? staged_[role].data : given.data;
            if (plan_.operand[role].is_staged && role != kC) stage(role, item, given, count, rows);
        }
        if (plan_.operand[kC].is_staged) core_.beta.re = adds ? 1 : 0;
        core_.m = rows.size;
        core_.dimension[0].extent = count;
        if (plan_.order == ChunkOrder::kItemsInnermost) return multiply_across(count);
        plan_.kernel->family->run(core_, plan_.kernel->variant, {one_thread(), 1, {}});
    }

    void multiply_across(int64_t count) const {
        const Triple &a = staged_[kA].stride, &b = staged_[kB].stride, &c = staged_[kC].stride;
        const auto data = [&](Role role) { return static_cast<char*>(core_.operand[role].data); };
        const TileRun run{data(kA),
                          data(kB),
                          data(kC),
                          a[1],
                          a[2],
                          b[2],
                          b[1],
                          c[1],
                          c[2],
                          core_.k,
                          core_.n,
                          {count, 0, 0, 0},
                          finishing_update(core_),
                          core_.a().conjugate,
                          core_.b().conjugate};
        isa_.passes->across(plan_.lane_type)(run, core_.m, run.a, run.b, run.c);
    }

    // Each place in the chunk keeps a sum of its own, unless the order must be that of the items.
    void sum_items(const Outputs& outputs) {
        const bool is_in_order = has_chains(problem_, plan_.variant.sum_type);
        const int64_t terms = problem_.reduce_count();
        for (int64_t term = 0, count = 0; term < terms; term += count) {
            count = std::min(plan_.chunk, plan_.extent - term % plan_.extent);
            multiply(term_at(problem_, outputs.first, term), count, outputs.rows, term > 0 && !is_in_order);
            if (is_in_order) add_up(count, outputs.rows.size, term > 0);
        }
        if (!is_in_order) add_up(plan_.chunk, outputs.rows.size, false);
        const int64_t size = size_of(plan_.lane_type);
        epilogue_.apply(outputs, {totals_, plan_.lane_type, {0, problem_.n * size, size}}, patterns_);
    }

    // As a row of ones times a matrix with a row for each item.
    void add_up(int64_t count, int64_t rows, bool resumes) const {
        static constexpr float kFloatOne = 1;
        static constexpr double kDoubleOne = 1;
        const int64_t size = size_of(plan_.lane_type), lane_bytes = alignment_of(plan_.lane_type),
                      outputs = rows * problem_.n;
        Box sums = staged_[kC];
        if (plan_.order == ChunkOrder::kItemsInnermost) {
            sums = {
                totals_ + totals_bytes(plan_), plan_.lane_type, {outputs * size, problem_.n * size, size}};
            copy_box(isa_, staged_[kC], sums, {count, rows, problem_.n});
        }
        TileRun run{};
        run.a = lane_bytes == 4 ? reinterpret_cast<const char*>(&kFloatOne)
                                : reinterpret_cast<const char*>(&kDoubleOne);
        run.b = sums.data;
        run.c = totals_;
        run.b_column = lane_bytes;
        run.b_depth = sums.stride[0];
        run.depth = count;
        run.update.resumes = resumes;
        Cover cover;
        cover.plan(*plan_.variant.table->direct(plan_.lane_type, Form::kOuter)->tiles, 1,
                   outputs * parts_of(plan_.lane_type), 0);
        cover.run(run, {1, 0, 0, 0});
    }

    const ChunkPlan& plan_;
    const Problem& problem_;
    const InstructionSet& isa_;
    const Origin& origin_;
    const Epilogue epilogue_;
    Problem core_;
    Epilogue::Patterns patterns_;
    Box staged_[3];  // for an operand that is in place, only the strides count
    Held held_[2]{};
    char* totals_;
};

template <ChunkOrder kOrder>
Features features(const Variant& variant) {
    return converting_features(variant) | feature::kBatchReduction | feature::kFixedOrder |
           (feature::kScalesWithinSum | feature::kEmptySum).only_if(kOrder == ChunkOrder::kItemByItem);
}

bool has_plain_layout(const Problem& problem) {
    const auto has_lines = [](const Operand& operand) {
        return operand.row_stride == 1 || operand.col_stride == 1;
    };
    return problem.addressing == Addressing::kStrided && problem.batch_rank <= 1 &&
           problem.reduce_rank == 0 && has_lines(problem.a()) && has_lines(problem.b()) &&
           problem.c().col_stride == 1;
}

template <ChunkOrder kOrder>
const char* refusal(const Problem& problem, const Variant& variant) {
    constexpr double kMostBytes = 64 << 10, kMostAcrossBytes = 32 << 10;
    const double size = size_of(ChunkPlan::lane_type_of(problem, variant.sum_type)),
                 m = static_cast<double>(problem.m), n = static_cast<double>(problem.n),
                 k = static_cast<double>(problem.k);
    if (problem.has_pointer_arrays() && !ListedItems::can_gather(problem))
        return "with pointer arrays, it needs a sum, and lines with no gaps";
    if (problem.k == 0) return nullptr;
    if (variant.sum_type == BMM_I32 && wraps_sums(problem, problem.alpha) &&
        has_more_terms_than(problem, most_terms_in_i32(problem)))
        return "its sums do not wrap";
    const bool is_across = kOrder == ChunkOrder::kItemsInnermost;
    if (problem.k > chain_terms(problem) && has_chains(problem, variant.sum_type) &&
        (is_across || problem.reduce_rank > 0))
        return "in batch-invariant mode it needs a k of one chain";
    // Only `staged` cuts an item into bands, and only if it is strided.
    const double rows = is_across || problem.has_pointer_arrays() ? m : 1;
    const double most = is_across || problem.has_pointer_arrays() ? kMostAcrossBytes : kMostBytes;
    if ((rows * (k + n) + k * n) * size > most) return "an item is too large for it";
    const bool is_plain = has_plain_layout(problem) && tiles_can_finish(problem, variant.sum_type) &&
                          problem.a().type == variant.sum_type && problem.b().type == variant.sum_type;
    return is_plain && !is_across && !is_complex(variant.sum_type) ? "there is nothing for it to stage"
                                                                   : nullptr;
}

template <ChunkOrder kOrder>
Estimate estimate(const Problem& problem, const Variant& variant) {
    // So little never repays the planning, and would feel the time that a closer estimate takes.
    constexpr double kLeastRows = 8, kSecondsToPlan = 1e-6, kSlowdownOfFew = 16;
    const double rows = kOrder == ChunkOrder::kItemByItem ? static_cast<double>(problem.m) : 1;
    if (product_count(problem) * rows < kLeastRows && problem.k > 0)
        return {kSecondsToPlan + kSlowdownOfFew * least_seconds(problem, variant)};
    const ListedItems listed(problem, *variant.isa);
    const std::optional dense = problem.has_pointer_arrays() ? std::optional(listed.dense()) : std::nullopt;
    const ChunkPlan plan(dense ? *dense : problem, variant, kOrder);
    const double cycles = plan.cycles() + (dense ? product_count(problem) * listed.cycles_per_item() : 0);
    // A long sum in one piece leaves threads idle.
    constexpr int64_t kEnoughTasks = 16;
    constexpr double kWorthSharing = 1e5, kIdleSlowdown = 1.25;
    const bool idles = cycles > kWorthSharing && Tasks(plan).count() < kEnoughTasks;
    return {cycles * (idles ? kIdleSlowdown : 1) * kSecondsPerCycle};
}

// `listed` is null unless the plan is for its dense items.
void run_plan(const ChunkPlan& plan, const ListedItems* listed, const Launch& launch) {
    const Tasks tasks(plan);
    const int64_t own_bytes = Chunks::scratch_bytes(plan),
                  bytes = own_bytes + (listed != nullptr ? listed->scratch_bytes(plan.chunk) : 0),
                  offset = bytes > kMostOnStack ? kScratchOfCore : 0;
    launch.pool.run(tasks.count(), least_seconds(plan.problem, plan.variant),
                    [&](int64_t first, int64_t end) {
                        with_scratch<kMostOnStack>(offset + bytes, [&](char* scratch) {
                            Chunks chunks(plan, launch.origin, scratch + offset);
                            for (int64_t task = first; task < end; ++task) {
                                const auto [items, rows] = tasks.items_and_rows(task);
                                Item item = item_at(plan.problem, items.first);
                                if (listed != nullptr) {
                                    listed->gather(items, scratch + offset + own_bytes, item);
                                    chunks.forget_inputs();
                                }
                                chunks.run(item, items.size, rows);
                                if (listed != nullptr) listed->scatter(items, item);
                            }
                        });
                    });
}

// Evenly spaced items need no gathering. But where they lie must not change the order of a sum.
[[gnu::noinline]] void run_listed(const Problem& problem, const Variant& variant, ChunkOrder order,
                                  const Launch& launch) {
    const ListedItems listed(problem, *variant.isa);
    const Problem dense = listed.dense();
    if (Problem even = problem; restate_if_even(even)) {
        const ChunkPlan plan(even, variant, order);
        if (!plan.may_sum_by_dots() || plan.sums_by_dots() == ChunkPlan(dense, variant, order).sums_by_dots())
            return run_plan(plan, nullptr, launch);
    }
    run_plan(ChunkPlan(dense, variant, order), &listed, launch);
}

template <ChunkOrder kOrder>
void run(const Problem& problem, const Variant& variant, const Launch& launch) {
    problem.has_pointer_arrays() ? run_listed(problem, variant, kOrder, launch)
                                 : run_plan(ChunkPlan(problem, variant, kOrder), nullptr, launch);
}

template <ChunkOrder kOrder>
constexpr Family kFamily{features<kOrder>, refusal<kOrder>, estimate<kOrder>, run<kOrder>};

}  // namespace

constinit const Family kStagedFamily = kFamily<ChunkOrder::kItemByItem>;
constinit const Family kAcrossFamily = kFamily<ChunkOrder::kItemsInnermost>;

}  // namespace bmm::cpu
