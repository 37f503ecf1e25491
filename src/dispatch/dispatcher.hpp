// Chooses a kernel for each product and launches it: the forced one, else the preferred, else the tuned, else
// that with the least estimate.
#pragma once

#include <atomic>

#include "core/device.hpp"
#include "core/log.hpp"
#include "dispatch/choice.hpp"
#include "dispatch/tuning_table.hpp"

namespace bmm {

struct DispatchSettings {
    std::string preferred_prefix;
    std::string tuning_file;
    bool autotune = false;
};

class Dispatcher {
public:
    Dispatcher(Device& device, DispatchSettings settings);

    // Runs a normalised problem. `forced` is a kernel's name, or null.
    const Kernel& run(const Problem& problem, Queue& queue, const char* forced) {
        if (forced == nullptr && takes_shortcuts_ && !log_enabled(BMM_LOG_DEBUG) && tuning_.is_empty()) {
            if (const Kernel* kernel = device_.shortcut(problem)) {
                kernel->launch(problem, 1, queue);
                return *kernel;
            }
        }
        return plan_and_run(problem, queue, forced);
    }

    // Times the candidates, and uses the fastest for this shape from now on.
    const Kernel& tune(const Problem& problem, Queue& queue);

    bool has_kernel(const char* name) const { return choice_.find(name) != nullptr; }
    const TuningTable& tuning() const { return tuning_; }

private:
    struct Decision {
        Plan plan;
        const char* reason;
        bool is_lasting = true;  // worth caching
    };

    const Kernel& plan_and_run(const Problem& problem, Queue& queue, const char* forced);
    Decision decide(const Problem& problem, Queue& queue, const char* forced);
    Plan forced_plan(const Problem& problem, const char* name) const;
    Plan tuned_plan(const Problem& problem) const;
    void autotune(const Problem& problem, Queue& queue);
    Plan run_next_best(const Problem& problem, Queue& queue, const Kernel& declined, const char* why) const;
    void explain(const Problem& problem, const Decision& decision) const;

    Device& device_;
    Choice choice_;
    DispatchSettings settings_;
    TuningTable tuning_;
    bool takes_shortcuts_;
    std::atomic<uint64_t> epoch_;  // unique in the process, and renewed when cached plans go stale
};

}  // namespace bmm
