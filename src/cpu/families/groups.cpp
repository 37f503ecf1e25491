// The groups family gives each group the kernel that suits its own shape, unless it is too small to choose
// for. Threads share each large group, one group after another. Then the other groups are shared out whole.
#include "cpu/families/groups.hpp"

#include "core/problem/group_sample.hpp"
#include "core/problem/normalise.hpp"
#include "cpu/driver/spans.hpp"
#include "cpu/families/small_groups.hpp"
#include "cpu/table.hpp"

namespace bmm::cpu {
namespace {

constexpr double kSecondsPerWork = 2e-11, kSecondsPerGroup = 5e-7, kSecondsPerSmallGroup = 2e-8;

int64_t group_count(const Problem& problem) {
    return problem.is_ragged() ? problem.batch_count() : problem.group_count;
}

// A group with nothing to sum still has its epilogue, and a short side wastes a part of each tile.
double work(int64_t m, int64_t n, int64_t k) {
    constexpr int64_t kWaste = 4;
    return static_cast<double>(m + kWaste) * static_cast<double>(n + kWaste) *
           static_cast<double>(k + kWaste);
}

Range cut_of(const Problem& problem, int64_t group) {
    const int64_t first = ragged_offset(problem, group);
    return {first, std::max<int64_t>(0, ragged_offset(problem, group + 1) - first)};
}

double work_of(const Problem& problem, int64_t group) {
    if (!problem.is_ragged()) {
        const Group& sizes = problem.groups[group];
        return work(sizes.m, sizes.n, sizes.k) * static_cast<double>(sizes.count);
    }
    const int64_t size = cut_of(problem, group).size;
    if (problem.addressing == Addressing::kRaggedK) return work(problem.m, problem.n, size);
    if (size == 0) return 0;
    return problem.addressing == Addressing::kRaggedM ? work(size, problem.n, problem.k)
                                                      : work(problem.m, size, problem.k);
}

Problem ragged_part(const Problem& problem, int64_t group, Origin& origin) {
    const auto range = [&](Addressing cut, int64_t extent) {
        return problem.addressing == cut ? cut_of(problem, group) : Range{0, extent};
    };
    return slice_of(problem, group, range(Addressing::kRaggedM, problem.m),
                    range(Addressing::kRaggedN, problem.n), range(Addressing::kRaggedK, problem.k), origin);
}

Features features(const Variant& /*variant*/) {
    return feature::inputs(feature::kLoadedTypes) | feature::kUnevenBatches | kCpuEpilogue |
           feature::kPackedWeights | feature::kEmptySum | feature::kScalesWithinSum | feature::kFixedOrder;
}

// It may not read a ragged product's offsets, but those only share out the whole.
Estimate estimate(const Problem& problem, const Variant& /*variant*/) {
    double all = problem.is_ragged() ? work(problem.m, problem.n, problem.k) : 0;
    if (!problem.is_ragged()) {
        const int64_t step = group_sample_step(problem);
        for (int64_t group = 0; group < problem.group_count; group += step)
            all += work_of(problem, group) * static_cast<double>(step);
    }
    return {seconds_to_part_groups(problem) + kSecondsPerWork * all};
}

void run_best(const Problem& problem, const Variant& variant, const Launch& launch) {
    const Kernel* const tiny = variant.table->shortcut(problem);
    const Candidate best =
        tiny != nullptr ? Candidate{tiny, {0}} : variant.table->cheapest(problem, kernel_sum_type(problem));
    const CpuKernel& kernel = CpuKernel::of(*best.kernel);
    run_whole(*kernel.family, problem, kernel.variant, {launch.pool, best.estimate.pieces, launch.origin});
}

void run_group(const Problem& problem, int64_t group, const Variant& variant, Pool& pool, PartRunner run) {
    Launch launch{pool, 1, {}};
    const Problem part = problem.is_ragged() ? ragged_part(problem, group, launch.origin)
                                             : problem_of_group(problem, problem.groups[group]);
    if (part.m != 0 && part.n != 0) run(part, variant, launch);
}

// Calls run_some(first, end) on ranges of groups that cover them all.
template <class RunSome>
void share_groups(const Problem& problem, Pool& pool, const RunSome& run_some) {
    const int64_t groups = group_count(problem);
    if (pool.threads() == 1) return run_some(0, groups);
    const auto seconds_of = [&](int64_t group) {
        return kSecondsPerSmallGroup + kSecondsPerWork * work_of(problem, group);
    };
    double seconds = 0, longest = 0;
    for (int64_t group = 0; group < groups; ++group) {
        seconds += seconds_of(group);
        longest = std::max(longest, seconds_of(group));
    }
    // A group is large if it would unbalance the threads, and is long enough to share.
    const double large = std::max(seconds / static_cast<double>(8 * pool.threads()), 20e-6);
    if (longest < large) return pool.run(groups, seconds, run_some);
    for (int64_t group = 0; group < groups; ++group) {
        if (seconds_of(group) < large) continue;
        seconds -= seconds_of(group);
        run_some(group, group + 1);
    }
    pool.run(groups, seconds, [&](int64_t first, int64_t end) {
        for (int64_t next = first; first < end; first = ++next) {
            while (next < end && seconds_of(next) < large) ++next;
            run_some(first, next);
        }
    });
}

void run(const Problem& problem, const Variant& variant, const Launch& launch) {
    const SmallGroups small(problem, variant);
    share_groups(problem, launch.pool, [&](int64_t first, int64_t end) {
        while (first < end && (first = small.run(first, end)) < end)
            run_group(problem, first++, variant, launch.pool, run_best);
    });
}

}  // namespace

constinit const Family kGroupsFamily{features, no_refusal, estimate, run};

double seconds_to_part_groups(const Problem& problem) {
    return is_uneven(problem) ? kSecondsPerGroup * static_cast<double>(group_count(problem)) : 0;
}

void run_uneven(const Problem& problem, const Variant& variant, Pool& pool, PartRunner run) {
    share_groups(problem, pool, [&](int64_t first, int64_t end) {
        for (int64_t group = first; group < end; ++group) run_group(problem, group, variant, pool, run);
    });
}

}  // namespace bmm::cpu
