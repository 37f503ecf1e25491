#include "dispatch/dispatcher.hpp"

#include "core/problem/problem_form.hpp"
#include "core/support/fail.hpp"
#include "dispatch/policy.hpp"
#include "dispatch/tuning/measure.hpp"
#include "dispatch/tuning/signature.hpp"

namespace bmm {
namespace {

constexpr const char* kForced = "it was forced";

uint64_t next_epoch() {
    static std::atomic<uint64_t> last{0};
    return ++last;
}

// The tuning file's, else the one built in for a GPU's architecture.
std::unique_ptr<const MachineRecord> record_for(const Device& device, const TuningTable& tuning) {
    if (tuning.record()) return std::make_unique<MachineRecord>(*tuning.record(), device.kernels());
    if (device.ordinal() == Device::kCpu) return nullptr;
    const std::optional<RecordText> builtin = builtin_record(device.properties().architecture);
    return builtin ? std::make_unique<MachineRecord>(*builtin, device.kernels()) : nullptr;
}

[[noreturn]] void fail_forced(const char* name, std::string_view reason) {
    fail(BMM_ERROR_UNSUPPORTED, "options.kernel is \"{}\", which cannot serve this call: {}", name, reason);
}

[[noreturn]] void fail_unserved(const Problem& problem) {
    fail(BMM_ERROR_INTERNAL, "no kernel serves {}", signature_of(problem));
}

// Their hash covers only a sample of the groups.
const char* prepare_unless_grouped(Launcher& launcher, const Problem& problem, Queue& queue) {
    return problem.addressing == Addressing::kGrouped ? nullptr : queue.prepare(launcher, problem);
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
      settings_(std::move(settings)),
      tuning_(device.properties().model, settings_.tuning_file),
      record_(record_for(device, tuning_)),
      properties_(record_ != nullptr ? record_->applied_to(device.properties()) : device.properties()),
      choice_{device.kernels(), properties_, record_.get()},
      takes_shortcuts_(settings_.preferred_prefix.empty() && !settings_.autotune),
      epoch_(next_epoch()) {}

Dispatcher::~Dispatcher() {
    LauncherCache::forget(this);
}

const Kernel& Dispatcher::choose_and_run(const Problem& problem, Queue& queue, const char* forced) {
    if (tuning_.is_save_due()) try_for_autotuning([&] { tuning_.save_soon(); });
    LauncherCache::Use use(this, epoch(), problem);
    const Launcher& launcher = cached_launcher(use, problem, queue, forced);
    const char* const declined = queue.launch(launcher, problem);
    if (declined == nullptr) return *launcher.kernel;
    if (forced != nullptr) fail_forced(forced, declined);
    // Nothing may fail once work is queued.
    const bool is_lasting = use.is_lasting() && !queue.is_capturing();
    use.reserve_problem();
    Launcher next = next_best(problem, queue, Keeper::kCache, *launcher.kernel, declined, Launching::kYes);
    const Kernel& kernel = *next.kernel;
    if (is_lasting) use.keep(std::move(next), false, true);
    return kernel;
}

const Launcher& Dispatcher::cached_launcher(LauncherCache::Use& use, const Problem& problem, Queue& queue,
                                            const char* forced) {
    if (const Launcher* found = use.find(forced, choice_.device);
        found != nullptr && !log_enabled(BMM_LOG_DEBUG))
        return *found;
    const Decision decision = decide(problem, queue, forced, true);
    Launcher launcher = prepare(decision, problem, queue, forced, Keeper::kCache);
    const bool is_lasting =
        decision.is_lasting && (launcher.kernel == decision.candidate.kernel || !queue.is_capturing());
    if (launcher.record != nullptr) use.reserve_problem();
    return use.keep(std::move(launcher), forced != nullptr, is_lasting);
}

Launcher Dispatcher::choose(const Problem& problem, Queue& queue) {
    LauncherCache::Use use(this, epoch(), problem);
    const Launcher& launcher = cached_launcher(use, problem, queue, nullptr);
    return {launcher.kernel, launcher.pieces};
}

Launcher Dispatcher::plan(const Problem& problem, Queue& queue, const char* forced, bool has_data) {
    return prepare(decide(problem, queue, forced, has_data), problem, queue, forced, Keeper::kPlan);
}

Launcher Dispatcher::prepare(const Decision& decision, const Problem& problem, Queue& queue,
                             const char* forced, Keeper keeper) const {
    if (decision.candidate.kernel == nullptr) fail_unserved(problem);
    if (log_enabled(BMM_LOG_DEBUG)) explain(problem, decision);
    Launcher launcher{decision.candidate.kernel, decision.candidate.estimate.pieces, keeper};
    const char* const declined = prepare_unless_grouped(launcher, problem, queue);
    if (declined == nullptr) return launcher;
    if (forced != nullptr) fail_forced(forced, declined);
    return next_best(problem, queue, keeper, *launcher.kernel, declined, Launching::kNo);
}

const Kernel& Dispatcher::run_like(const Launcher& planned, const Problem& problem, Queue& queue) {
    Problem wished;
    copy_problem(problem, wished);
    if (!problem.batch_invariant) wished.split_k = planned.pieces;
    const Candidate same = choice_.candidate_for(*planned.kernel, wished);
    if (same.kernel != nullptr &&
        queue.launch({same.kernel, same.estimate.pieces, planned.keeper}, problem) == nullptr)
        return *same.kernel;
    return run(problem, queue, nullptr);
}

const Kernel& Dispatcher::run_instead(const Kernel& declined, const char* why, bool was_forced,
                                      const Problem& problem, Queue& queue) const {
    if (was_forced) fail_forced(declined.name, why);
    return *next_best(problem, queue, Keeper::kCache, declined, why, Launching::kYes).kernel;
}

Dispatcher::Decision Dispatcher::decide(const Problem& problem, Queue& queue, const char* forced,
                                        bool has_data) {
    if (forced != nullptr) {
        if (const Candidate candidate = forced_candidate(problem, forced); candidate.kernel != nullptr)
            return {candidate, kForced};
        return {choice_.by_default(problem).candidate, "there is nothing to multiply"};
    }
    if (!settings_.preferred_prefix.empty()) {
        const Candidate candidate = choice_.cheapest(problem, settings_.preferred_prefix);
        if (candidate.kernel != nullptr) return {candidate, "BMM_KERNEL prefers it"};
    }
    Candidate candidate = tuned_candidate(problem);
    bool is_lasting = true;
    if (candidate.kernel == nullptr && settings_.autotune && problem.k > 0 &&
        problem.addressing != Addressing::kGrouped) {
        is_lasting = has_data && !queue.is_capturing();
        if (is_lasting) autotune(problem, queue);
        candidate = tuned_candidate(problem);
    }
    if (candidate.kernel != nullptr) return {candidate, "tuning found it fastest"};
    if (const Kernel* kernel = device_.shortcut(problem))
        return {{kernel, {0}}, text_of(Reason::kTiny), is_lasting};
    const Verdict verdict = choice_.by_default(problem);
    return {verdict.candidate, text_of(verdict.reason), is_lasting};
}

// Without a kernel if only the epilogue is left, which is no reason to refuse a caller's choice of tile.
Candidate Dispatcher::forced_candidate(const Problem& problem, const char* name) const {
    const Kernel* const kernel = choice_.find(name);
    if (kernel == nullptr) {
        fail(BMM_ERROR_UNSUPPORTED,
             "options.kernel is \"{:.200}\", but this device has no such kernel; bmm_context_kernel lists "
             "them",
             name);
    }
    if (problem.k == 0) return {};
    if (!kernel->accepts(problem, choice_.device))
        fail_forced(name, kernel->why_not(problem, choice_.device));
    return choice_.candidate_for(*kernel, problem);
}

Candidate Dispatcher::tuned_candidate(const Problem& problem) const {
    if (!tuning_.may_have(problem)) return {};
    const std::optional<TunedKernel> entry = tuning_.find(signature_of(problem));
    const Kernel* const kernel = entry ? choice_.find(entry->kernel) : nullptr;
    if (!entry || kernel == nullptr) return {};
    Problem wished = problem;
    if (problem.split_k == 0 && !problem.batch_invariant) wished.split_k = entry->split_k;
    return choice_.candidate_for(*kernel, wished);
}

const Kernel& Dispatcher::tune(const Problem& problem, Queue& queue, bool serves_nearby) {
    TunedKernel fastest = measure_fastest(device_, properties_, queue, problem);
    fastest.serves_nearby = serves_nearby;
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
        tune(problem, queue, true);
        if (!tuning_.path().empty()) tuning_.save_soon();
    });
}

Launcher Dispatcher::next_best(const Problem& problem, Queue& queue, Keeper keeper, const Kernel& declined,
                               const char* why, Launching launching) const {
    for (const Candidate& candidate : choice_.ranked(problem)) {
        Launcher launcher{candidate.kernel, candidate.estimate.pieces, keeper};
        if (candidate.kernel == &declined || prepare_unless_grouped(launcher, problem, queue) != nullptr ||
            (launching == Launching::kYes && queue.launch(launcher, problem) != nullptr))
            continue;
        if (log_enabled(BMM_LOG_INFO)) {
            log(BMM_LOG_INFO, fmt::format("{}: {} instead of {}, because {}", signature_of(problem),
                                          candidate.kernel->name, declined.name, why));
        }
        return launcher;
    }
    fail_unserved(problem);
}

void Dispatcher::explain(const Problem& problem, const Decision& decision) const {
    constexpr size_t kShown = 4;
    const int32_t pieces = decision.candidate.estimate.pieces;
    std::string line =
        fmt::format("{}: chose {}{}, because {}; ", signature_of(problem), decision.candidate.kernel->name,
                    pieces > 1 ? fmt::format(" in {} pieces of k", pieces) : "", decision.reason);
    // Calibration forces each kernel in turn, and fits its rules to these.
    if (decision.reason == kForced) {
        Traits traits(problem);
        traits.set_estimate(decision.candidate.estimate);
        return log(BMM_LOG_DEBUG, line + "traits: " + traits.text());
    }
    line += "estimates:";
    std::vector<Candidate> candidates = choice_.ranked(problem);
    std::ranges::sort(candidates, {},
                      [](const Candidate& each) { return std::pair(each.estimate.seconds, each.kernel); });
    for (size_t i = 0; i < std::min(candidates.size(), kShown); ++i) {
        line += fmt::format("{} {} {:.3f} us", i == 0 ? "" : ",", candidates[i].kernel->name,
                            candidates[i].estimate.seconds * 1e6);
    }
    log(BMM_LOG_DEBUG, line);
}

}  // namespace bmm
