// Chooses a kernel for each product and launches it: the forced one, else the preferred, else the tuned, else
// the default.
#pragma once

#include <atomic>

#include "core/backend/device.hpp"
#include "core/support/log.hpp"
#include "dispatch/choice.hpp"
#include "dispatch/launcher_cache.hpp"
#include "dispatch/tuning/tuning_table.hpp"

namespace bmm {

struct DispatchSettings {
    std::string preferred_prefix;
    std::string tuning_file;
    bool autotune = false;
};

class Dispatcher {
public:
    Dispatcher(Device& device, DispatchSettings settings);
    ~Dispatcher();

    // Runs a normalised problem. `forced` is a kernel's name, or null.
    const Kernel& run(const Problem& problem, Queue& queue, const char* forced) {
        if (forced == nullptr && takes_shortcuts_ && !log_enabled(BMM_LOG_DEBUG) &&
            !tuning_.may_have(problem)) {
            if (const Kernel* kernel = device_.shortcut(problem)) {
                kernel->implementation->launch(problem, 1, queue);
                return *kernel;
            }
        }
        return choose_and_run(problem, queue, forced);
    }

    // The kernel and pieces that run() would use, with no record.
    Launcher choose(const Problem& problem, Queue& queue);
    // Whether what choose() gave may be used without asking again, for as long as epoch() stays the same.
    bool has_lasting_choices() const { return !settings_.autotune && !log_enabled(BMM_LOG_DEBUG); }
    uint64_t epoch() const { return epoch_.load(std::memory_order_relaxed); }

    // What run() would use, prepared for a plan. Unless the problem `has_data`, its addresses are made up.
    Launcher plan(const Problem& problem, Queue& queue, const char* forced, bool has_data);
    // Runs a problem of another form than the planned one, with the same kernel if that can serve.
    const Kernel& run_like(const Launcher& planned, const Problem& problem, Queue& queue);
    // Runs the problem after a plan's kernel has declined to.
    const Kernel& run_instead(const Kernel& declined, const char* why, bool was_forced,
                              const Problem& problem, Queue& queue) const;

    // Times the candidates, and uses the fastest for this shape from now on.
    const Kernel& tune(const Problem& problem, Queue& queue, bool serves_nearby = false);

    bool has_kernel(const char* name) const { return choice_.find(name) != nullptr; }
    // For a kernel that exists, and a normalised problem.
    bool accepts(const char* name, const Problem& problem) const {
        return choice_.find(name)->accepts(problem, choice_.device);
    }
    const TuningTable& tuning() const { return tuning_; }

private:
    struct Decision {
        Candidate candidate;
        const char* reason;
        bool is_lasting = true;  // worth caching
    };

    enum class Launching { kNo, kYes };

    const Kernel& choose_and_run(const Problem& problem, Queue& queue, const char* forced);
    const Launcher& cached_launcher(LauncherCache::Use& use, const Problem& problem, Queue& queue,
                                    const char* forced);
    Launcher prepare(const Decision& decision, const Problem& problem, Queue& queue, const char* forced,
                     Keeper keeper) const;
    Decision decide(const Problem& problem, Queue& queue, const char* forced, bool has_data);
    Candidate forced_candidate(const Problem& problem, const char* name) const;
    Candidate tuned_candidate(const Problem& problem) const;
    void autotune(const Problem& problem, Queue& queue);
    // The cheapest other kernel that can be prepared, and if asked, launched.
    Launcher next_best(const Problem& problem, Queue& queue, Keeper keeper, const Kernel& declined,
                       const char* why, Launching launching) const;
    void explain(const Problem& problem, const Decision& decision) const;

    Device& device_;
    DispatchSettings settings_;
    TuningTable tuning_;
    std::unique_ptr<const MachineRecord> record_;
    DeviceProperties properties_;  // the device's, with what the record adds
    Choice choice_;
    bool takes_shortcuts_;
    std::atomic<uint64_t> epoch_;  // unique in the process, and renewed when cached launchers go stale
};

}  // namespace bmm
