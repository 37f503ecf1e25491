#include "dispatch/dispatcher.hpp"

#include <cstring>

#include "core/fail.hpp"
#include "dispatch/measure.hpp"
#include "dispatch/signature.hpp"

namespace bmm {
namespace {

// Plans are found by hash alone; the kernel is asked again on every hit, so a collision cannot give a wrong
// result.
struct CachedPlan {
    uint64_t hash, epoch;
    const Kernel* kernel;
    int32_t pieces;
    bool is_forced;
};
constexpr size_t kCachedPlans = 128;
thread_local CachedPlan plan_cache[kCachedPlans];

uint64_t next_epoch() {
    static std::atomic<uint64_t> last{0};
    return ++last;
}

[[noreturn]] void fail_forced(const char* name, const char* reason) {
    fail(BMM_ERROR_UNSUPPORTED, "options.kernel is \"{}\", which cannot serve this call: {}", name, reason);
}

[[noreturn]] void fail_unserved(const Problem& problem) {
    fail(BMM_ERROR_INTERNAL, "no kernel serves {}", signature_of(problem));
}

// The product itself can go ahead without scratch output, or without the file.
template <class Step>
void try_for_autotuning(const Step& step) {
    try {
        step();
    } catch (const std::bad_alloc&) {
        log(BMM_LOG_WARNING, "autotuning: out of memory");
    } catch (const Error& error) {
        if (error.status() == BMM_ERROR_DEVICE) throw;
        log(BMM_LOG_WARNING, fmt::format("autotuning: {}", error.what()));
    }
}

}  // namespace

Dispatcher::Dispatcher(Device& device, DispatchSettings settings)
    : device_(device),
      choice_{device.kernels(), device.properties()},
      settings_(std::move(settings)),
      tuning_(device.properties().model, settings_.tuning_file),
      takes_shortcuts_(settings_.preferred_prefix.empty() && !settings_.autotune),
      epoch_(next_epoch()) {}

const Kernel& Dispatcher::plan_and_run(const Problem& problem, Queue& queue, const char* forced) {
    if (tuning_.is_save_due()) try_for_autotuning([&] { tuning_.save_soon(); });
    const uint64_t hash = hash_of(problem), epoch = epoch_.load(std::memory_order_relaxed);
    CachedPlan& slot = plan_cache[(hash + epoch) % kCachedPlans];
    CachedPlan plan = slot;
    const bool is_hit = plan.hash == hash && plan.epoch == epoch && plan.is_forced == (forced != nullptr) &&
                        (forced == nullptr || std::strcmp(forced, plan.kernel->name) == 0) &&
                        plan.kernel->refusal(problem, choice_.device) == nullptr;
    if (!is_hit || log_enabled(BMM_LOG_DEBUG)) {
        const Decision decision = decide(problem, queue, forced);
        if (decision.plan.kernel == nullptr) fail_unserved(problem);
        if (log_enabled(BMM_LOG_DEBUG)) explain(problem, decision);
        plan = {hash, decision.is_lasting ? epoch : 0, decision.plan.kernel, decision.plan.estimate.pieces,
                forced != nullptr};
        slot = plan;
    }

    const char* const declined = queue.multiply(*plan.kernel, problem, plan.pieces);
    if (declined == nullptr) return *plan.kernel;
    if (forced != nullptr) fail_forced(forced, declined);
    const bool is_lasting = !queue.is_capturing();  // asked first, since nothing may fail once work is queued
    const Plan next = run_next_best(problem, queue, *plan.kernel, declined);
    if (is_lasting) slot = {hash, plan.epoch, next.kernel, next.estimate.pieces, false};
    return *next.kernel;
}

Dispatcher::Decision Dispatcher::decide(const Problem& problem, Queue& queue, const char* forced) {
    if (forced != nullptr) {
        if (const Plan plan = forced_plan(problem, forced); plan.kernel != nullptr)
            return {plan, "it was forced"};
        return {choice_.cheapest(problem), "there is nothing to multiply"};
    }
    if (!settings_.preferred_prefix.empty()) {
        const Plan plan = choice_.cheapest(problem, settings_.preferred_prefix);
        if (plan.kernel != nullptr) return {plan, "BMM_KERNEL prefers it"};
    }
    Plan plan = tuned_plan(problem);
    bool is_lasting = true;
    if (plan.kernel == nullptr && settings_.autotune && problem.k > 0 &&
        problem.addressing != Addressing::kGrouped) {
        is_lasting = !queue.is_capturing();
        if (is_lasting) autotune(problem, queue);
        plan = tuned_plan(problem);
    }
    if (plan.kernel != nullptr) return {plan, "tuning found it fastest"};
    if (const Kernel* kernel = device_.shortcut(problem))
        return {{kernel, {0}}, "the product is tiny", is_lasting};
    return {choice_.cheapest(problem), "its estimate is the lowest", is_lasting};
}

// Without a kernel if only the epilogue is left, which is no reason to refuse a caller's choice of tile.
Plan Dispatcher::forced_plan(const Problem& problem, const char* name) const {
    const Kernel* const kernel = choice_.find(name);
    if (kernel == nullptr) {
        fail(BMM_ERROR_UNSUPPORTED,
             "options.kernel is \"{:.200}\", but this device has no such kernel; bmm_context_kernel lists "
             "them",
             name);
    }
    if (problem.k == 0) return {};
    if (const char* reason = kernel->refusal(problem, choice_.device)) fail_forced(name, reason);
    return choice_.plan_for(*kernel, problem);
}

Plan Dispatcher::tuned_plan(const Problem& problem) const {
    if (tuning_.is_empty()) return {};
    const std::optional<TunedKernel> entry = tuning_.find(signature_of(problem));
    const Kernel* const kernel = entry ? choice_.find(entry->kernel) : nullptr;
    if (!entry || kernel == nullptr) return {};
    Problem wished = problem;
    if (problem.split_k == 0 && !problem.batch_invariant) wished.split_k = entry->split_k;
    return choice_.plan_for(*kernel, wished);
}

const Kernel& Dispatcher::tune(const Problem& problem, Queue& queue) {
    const TunedKernel fastest = measure_fastest(device_, queue, problem);
    if (fastest.kernel.empty()) fail_unserved(problem);
    const std::string signature = signature_of(problem);
    tuning_.insert(signature, fastest);
    epoch_ = next_epoch();
    if (log_enabled(BMM_LOG_INFO))
        log(BMM_LOG_INFO,
            fmt::format("tuned {}: {}, {} us", signature, fastest.kernel, fastest.microseconds));
    return *choice_.find(fastest.kernel);
}

void Dispatcher::autotune(const Problem& problem, Queue& queue) {
    try_for_autotuning([&] {
        tune(problem, queue);
        if (!tuning_.path().empty()) tuning_.save_soon();
    });
}

Plan Dispatcher::run_next_best(const Problem& problem, Queue& queue, const Kernel& declined,
                               const char* why) const {
    for (const Plan& plan : choice_.ranked(problem)) {
        if (plan.kernel == &declined ||
            queue.multiply(*plan.kernel, problem, plan.estimate.pieces) != nullptr)
            continue;
        if (log_enabled(BMM_LOG_INFO)) {
            log(BMM_LOG_INFO, fmt::format("{}: {} instead of {}, because {}", signature_of(problem),
                                          plan.kernel->name, declined.name, why));
        }
        return plan;
    }
    fail_unserved(problem);
}

void Dispatcher::explain(const Problem& problem, const Decision& decision) const {
    constexpr size_t kShown = 4;
    const int32_t pieces = decision.plan.estimate.pieces;
    std::string line = fmt::format(
        "{}: chose {}{}, because {}; estimates:", signature_of(problem), decision.plan.kernel->name,
        pieces > 1 ? fmt::format(" in {} pieces of k", pieces) : "", decision.reason);
    const std::vector<Plan> plans = choice_.ranked(problem);
    for (size_t i = 0; i < std::min(plans.size(), kShown); ++i) {
        line += fmt::format("{} {} {:.3f} us", i == 0 ? "" : ",", plans[i].kernel->name,
                            plans[i].estimate.seconds * 1e6);
    }
    log(BMM_LOG_DEBUG, line);
}

}  // namespace bmm
