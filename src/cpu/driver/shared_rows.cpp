#include "cpu/driver/shared_rows.hpp"

#include "cpu/driver/packing.hpp"

namespace bmm::cpu {

SharedRows::SharedRows(const WeightPlan& plan, const Variant& variant, const Launch& launch, const Team& team,
                       const Grid& tasks)
    : tasks_in_band_(tasks.columns.count()) {
    // A task must save more than a further job takes.
    constexpr int64_t kLeastTasks = 4;
    constexpr double kSecondsPerTerm = 1e-10, kLeastSeconds = 3e-6;
    if (std::min(tasks_in_band_, team.threads()) < kLeastTasks || !plan.holds_all_strips) return;
    const Problem& problem = plan.problem;
    const int64_t strips = WeightRows::strip_count(problem), rows = tasks.rows.largest();
    const double band_seconds = kSecondsPerTerm * static_cast<double>(rows * strips * kStripTerms);
    const int64_t bands = tasks.task_count() / tasks_in_band_;
    band_bytes_ = round_up(strips * WeightRows::strip_bytes(plan.set, rows + plan.extra_rows), kCacheLine);
    // A matrix unit loads whole tiles of rows, which may pass the last.
    constexpr int64_t kSpareBytes = 64 << 10;
    if (band_seconds < kLeastSeconds ||
        bands > (team.threads() * kSharedBytesPerThread - kSpareBytes) / band_bytes_)
        return;
    memory_ = launch.pool.borrow_shared_scratch();
    if (!memory_) return;

    launch.pool.run(team, bands * strips, band_seconds * static_cast<double>(bands),
                    [&](int64_t first, int64_t end) {
                        while (first < end) {
                            const int64_t task = first / strips * tasks_in_band_;
                            const Range some{first % strips, std::min(strips - first % strips, end - first)};
                            WeightRows band(problem, *variant.isa, plan.set, launch.origin, plan.facts.zero,
                                            plan.block_terms, of_task(task).memory, true);
                            band.select(item_at(problem, tasks[task].sheet), tasks[task].rows, some);
                            lower_to(least_exponent_, band.least_exponent());
                            first += some.size;
                        }
                    });
}

}  // namespace bmm::cpu
