// Prepares A once for a whole team, where many tasks of the weight tiles would each prepare the same rows.
#pragma once

#include "cpu/driver/grid.hpp"
#include "cpu/driver/weight_sweep.hpp"

namespace bmm::cpu {

class SharedRows {
public:
    // Does nothing if it would not pay, or the pool's shared scratch is too small or is not free.
    SharedRows(const WeightPlan& plan, const Variant& variant, const Launch& launch, const Team& team,
               const Grid& tasks);

    // Without memory, the task must prepare its own.
    WeightRows::Prepared of_task(int64_t task) const {
        return {memory_ ? memory_.get() + task / tasks_in_band_ * band_bytes_ : nullptr, least_exponent_};
    }

private:
    SharedScratch::Loan memory_;
    int64_t tasks_in_band_, band_bytes_ = 0;  // a band is the tasks that have the same rows
    std::atomic<int> least_exponent_ = kNoExponent;
};

}  // namespace bmm::cpu
