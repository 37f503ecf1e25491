#include "dispatch/choice.hpp"

#include <algorithm>

namespace bmm {

const Kernel* Choice::find(std::string_view name) const {
    const auto found =
        std::ranges::find_if(kernels, [&](const Kernel& kernel) { return name == kernel.name; });
    return found == kernels.end() ? nullptr : &*found;
}

Plan Choice::plan_for(const Kernel& kernel, const Problem& problem) const {
    if (kernel.refusal(problem, device) != nullptr) return {};
    return {&kernel, kernel.estimate(problem, device)};
}

Plan Choice::cheapest(const Problem& problem, std::string_view prefix) const {
    Plan best;
    for (const Kernel& kernel : kernels) {
        if (!prefix.empty() && !std::string_view(kernel.name).starts_with(prefix)) continue;
        const Plan plan = plan_for(kernel, problem);
        if (plan.kernel != nullptr &&
            (best.kernel == nullptr || plan.estimate.seconds < best.estimate.seconds))
            best = plan;
    }
    return best;
}

std::vector<Plan> Choice::ranked(const Problem& problem) const {
    std::vector<Plan> plans;
    for (const Kernel& kernel : kernels) {
        if (const Plan plan = plan_for(kernel, problem); plan.kernel != nullptr) plans.push_back(plan);
    }
    // Equals keep the table's order, as in cheapest().
    std::ranges::sort(plans, {},
                      [](const Plan& plan) { return std::pair(plan.estimate.seconds, plan.kernel); });
    return plans;
}

}  // namespace bmm
