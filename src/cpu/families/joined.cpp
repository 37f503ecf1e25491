// The joined family, for contractions whose batch dimensions belong with m, n or k, but whose strides do not
// let them fold. It copies a block of each input into one matrix, which tiles then take at their full speed:
//
//     [ A(0, 0) | A(0, 1) ]     [ B(0, 0) | B(0, 1) ]     [ C(0, 0) | C(0, 1) ]      down A: items that share
//     a B [ A(1, 0) | A(1, 1) ]  @  [ B(1, 0) | B(1, 1) ]  =  [ C(1, 0) | C(1, 1) ]      across B: those that
//     share an A
#include "cpu/device/scratch.hpp"
#include "cpu/driver/cost.hpp"
#include "cpu/driver/epilogue.hpp"
#include "cpu/driver/partition.hpp"
#include "cpu/driver/rearranging.hpp"
#include "cpu/table.hpp"

namespace bmm::cpu {
namespace {

// The packed family has the start of a thread's scratch.
constexpr int64_t kScratchOfCore = 2 << 20;
// The most rows of a block of A, and the most bytes in a row of any block.
constexpr int64_t kBlockRows = 384, kBlockBytes = 1536;
static_assert(kScratchOfCore + 3 * (kBlockRows * kBlockBytes + kCacheLine) + kReservedBytes <= kScratchBytes);

// Some lines of some items.
struct Stretch {
    Range items, lines;

    int64_t size() const { return items.size * lines.size; }
};

// One of m, n and k, with the batch dimension that joins it.
struct Direction {
    Direction(const Problem& problem, int along, int64_t size, int64_t most)
        : steps(along < 0 ? ItemSteps{} : steps_along(problem, along)),
          extent(along < 0 ? 1 : problem.dimension[along].extent),
          items(Partition::by_size(extent, 1, std::max<int64_t>(1, most / size))),
          lines(Partition::by_size(size, 1, most)) {}

    int64_t count() const { return items.count() * lines.count(); }
    Stretch operator[](int64_t block) const {
        return {items[block / lines.count()], lines[block % lines.count()]};
    }

    ItemSteps steps;
    int64_t extent;
    Partition items, lines;
};

// The longest batch dimension along which only this input moves, or -1.
int dimension_of(const Problem& problem, Role input) {
    int best = -1;
    for (int d = 0; d < problem.batch_rank; ++d) {
        const BatchDimension& dimension = problem.dimension[d];
        if (dimension.stride[input] != 0 && dimension.stride[input == kA ? kB : kA] == 0 &&
            (best < 0 || dimension.extent > problem.dimension[best].extent))
            best = d;
    }
    return best;
}

Item moved(Item item, const ItemSteps& steps, int64_t count) {
    for (int role = 0; role < kRoleCount; ++role) {
        if (item.data[role] != nullptr)
            item.data[role] = static_cast<char*>(item.data[role]) + count * steps[role];
    }
    return item;
}

// An input's block has four axes, so the one with the longest stride is left to a loop.
struct BlockCopy {
    BlockCopy(const Operand& source, int64_t down_step, int64_t across_step, const Stretch& down,
              const Stretch& across, const Operand& target) {
        const Triple given = box_of(source, 0).stride, wanted = box_of(target, 0).stride;
        std::array<Axis, 4> axes{Axis{down.items.size, down_step, down.lines.size * wanted[1]},
                                 Axis{down.lines.size, given[1], wanted[1]},
                                 Axis{across.items.size, across_step, across.lines.size * wanted[2]},
                                 Axis{across.lines.size, given[2], wanted[2]}};
        std::swap(axes[0], *std::ranges::max_element(axes.begin(), axes.end() - 1, {}, [](const Axis& axis) {
                      return axis.extent == 1 ? INT64_MAX : std::abs(axis.from);
                  }));
        loop = axes[0];
        from = {static_cast<char*>(source.data), source.type, {axes[1].from, axes[2].from, axes[3].from}};
        to = {static_cast<char*>(target.data), target.type, {axes[1].to, axes[2].to, axes[3].to}};
        extents = {axes[1].extent, axes[2].extent, axes[3].extent};
    }

    void run(const InstructionSet& isa) const {
        for (int64_t i = 0; i < loop.extent; ++i)
            copy_box(isa, {from.data + i * loop.from, from.type, from.stride},
                     {to.data + i * loop.to, to.type, to.stride}, extents);
    }
    double cycles(const InstructionSet& isa) const {
        return static_cast<double>(loop.extent) * copy_cycles(isa, from, to, extents);
    }

    Axis loop;
    Box from, to;
    Triple extents;
};

class Joined {
public:
    Joined(const Problem& problem, const Variant& variant, const Origin& origin)
        : problem_(problem),
          variant_(variant),
          epilogue_(problem, variant, origin),
          size_(size_of(variant.sum_type)),
          rows_(problem, dimension_of(problem, kA), problem.m, kBlockRows),
          columns_(problem, dimension_of(problem, kB), problem.n, kBlockBytes / size_),
          terms_(problem, problem.reduce_rank == 0 ? -1 : problem.batch_rank + problem.reduce_rank - 1,
                 problem.k, kBlockBytes / size_),
          others_(problem) {
        for (const Role input : {kA, kB}) {
            if (const int d = dimension_of(problem, input); d >= 0) others_.dimension[d].extent = 1;
        }
    }

    int64_t task_count() const { return others_.batch_count() * rows_.count() * columns_.count(); }

    void run(int64_t task, char* scratch) const {
        const Stretch rows = rows_[task % rows_.count()],
                      columns = columns_[task / rows_.count() % columns_.count()];
        const Item item = moved(
            moved(item_at(others_, task / rows_.count() / columns_.count()), rows_.steps, rows.items.first),
            columns_.steps, columns.items.first);
        Problem core{};
        for (int64_t step = 0; step < step_count(); ++step) {
            const Stretch terms = terms_[step % terms_.count()];
            const Item term =
                term_at(problem_, item, step / terms_.count() * terms_.extent + terms.items.first);
            core = core_of(rows, columns, terms, scratch, step > 0);
            for (const BlockCopy& copy : copies_of(term, rows, columns, terms, core)) copy.run(*variant_.isa);
            kPackedFamily.run(core, variant_, {one_thread(), 1, {}});
        }
        for_each_output(item, rows, columns, core.c(),
                        [&](const Outputs& outputs, const Box& sums) { epilogue_.apply(outputs, sums); });
    }

    double cycles() const {
        const Stretch rows = rows_[0], columns = columns_[0], terms = terms_[0];
        const Item item = item_at(others_, 0);
        const Problem core = core_of(rows, columns, terms, static_cast<char*>(item.data[kC]), true);
        double of_step = kPackedFamily.estimate(core, variant_).seconds / kSecondsPerCycle, finishing = 0;
        for (const BlockCopy& copy : copies_of(item, rows, columns, terms, core))
            of_step += copy.cycles(*variant_.isa);
        for_each_output(item, rows, columns, core.c(), [&](const Outputs& outputs, const Box& sums) {
            finishing += epilogue_.cycles(outputs, sums);
        });
        return kPlanningCycles +
               static_cast<double>(task_count()) * (static_cast<double>(step_count()) * of_step + finishing);
    }

private:
    int64_t step_count() const { return problem_.reduce_count() / terms_.extent * terms_.count(); }

    Problem core_of(const Stretch& rows, const Stretch& columns, const Stretch& terms, char* scratch,
                    bool adds) const {
        Problem core{};
        core.m = rows.size();
        core.n = columns.size();
        core.k = terms.size();
        core.alpha = {1, 0};
        core.beta = {adds ? 1.0 : 0.0, 0};
        core.precision = BMM_PRECISION_FULL;
        core.split_k = 1;
        // C comes first, since it must stay where it is while k changes.
        for (const Role role : {kC, kA, kB}) {
            Operand& operand = core.operand[role];
            operand = {scratch, core.columns_of(role), 1, variant_.sum_type,
                       problem_.operand[role].conjugate};
            scratch += round_up(core.rows_of(role) * operand.row_stride * size_, kCacheLine);
        }
        return core;
    }

    std::array<BlockCopy, 2> copies_of(const Item& item, const Stretch& rows, const Stretch& columns,
                                       const Stretch& terms, const Problem& core) const {
        return {BlockCopy(operand_at(problem_, item, kA, rows.lines.first, terms.lines.first),
                          rows_.steps[kA], terms_.steps[kA], rows, terms, core.a()),
                BlockCopy(operand_at(problem_, item, kB, terms.lines.first, columns.lines.first),
                          terms_.steps[kB], columns_.steps[kB], terms, columns, core.b())};
    }

    // The epilogue takes the items that lie closer together in C at once.
    template <class Action>
    void for_each_output(const Item& item, const Stretch& rows, const Stretch& columns, const Operand& sums,
                         Action action) const {
        const int64_t down = rows.lines.size * sums.row_stride * size_, across = columns.lines.size * size_;
        const bool goes_across =
            rows.items.size == 1 ||
            (columns.items.size > 1 && std::abs(columns_.steps[kC]) < std::abs(rows_.steps[kC]));
        for (int64_t i = 0; i < (goes_across ? rows : columns).items.size; ++i) {
            Box box = box_of(sums, goes_across ? across : down);
            box.data += i * (goes_across ? down : across);
            action(Outputs{moved(item, (goes_across ? rows_ : columns_).steps, i),
                           (goes_across ? columns_ : rows_).steps, (goes_across ? columns : rows).items.size,
                           rows.lines, columns.lines},
                   box);
        }
    }

    const Problem& problem_;
    const Variant& variant_;
    const Epilogue epilogue_;
    const int64_t size_;
    const Direction rows_, columns_, terms_;
    Problem others_;  // without the dimensions that join m and n
};

Features features(const Variant& variant) {
    return feature::inputs(feature::types_summed_as(variant.sum_type)) | feature::kStrided |
           feature::kBatchDimensions | feature::kBatchReduction | kCpuEpilogue;
}

const char* refusal(const Problem& problem, const Variant& /*variant*/) {
    return problem.reduce_rank > 0 || dimension_of(problem, kA) >= 0 || dimension_of(problem, kB) >= 0
               ? nullptr
               : "it needs a batch dimension that is summed, or along which one input is shared";
}

Estimate estimate(const Problem& problem, const Variant& variant) {
    // Few tasks leave threads idle.
    constexpr int64_t kEnoughTasks = 4;
    constexpr double kIdleSlowdown = 1.25;
    const Origin origin;
    const Joined joined(problem, variant, origin);
    return {joined.cycles() * (joined.task_count() < kEnoughTasks ? kIdleSlowdown : 1) * kSecondsPerCycle};
}

void run(const Problem& problem, const Variant& variant, const Launch& launch) {
    const Joined joined(problem, variant, launch.origin);
    launch.pool.run(joined.task_count(), least_seconds(problem, variant), [&](int64_t first, int64_t end) {
        char* const scratch = thread_scratch() + kScratchOfCore;
        for (int64_t task = first; task < end; ++task) joined.run(task, scratch);
    });
}

}  // namespace

constinit const Family kJoinedFamily{features, refusal, estimate, run};

}  // namespace bmm::cpu
