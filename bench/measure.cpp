// Gathers a case's contestants, and turns their times into ratios.
#include "measure.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "checker.hpp"
#include "libbmm_call.hpp"

namespace bench {
namespace {

// Past this, trying the kernel that accepts everything would take most of the run.
constexpr double kMaxGenericFlops = 1e10;

bool is_ours(const std::string& contestant) {
    return contestant == kLibbmm || contestant == kBestOwn || contestant == kBaseline;
}

Entry libbmm_entry(Platform& platform, const LibbmmCalls& calls, const char* contestant,
                   const std::string& kernel) {
    return {contestant, kernel, platform.timer(calls.call({kernel}))};
}

std::string describe(const Entry& entry, const std::string& cause) {
    return fmt::format("{}{}{}: {}", entry.contestant, entry.method.empty() ? "" : ", ", entry.method, cause);
}

void report(const Entry& entry, const std::string& cause, Result& result) {
    (is_ours(entry.contestant) ? result.faults : result.notes).push_back(describe(entry, cause));
}

// Runs each candidate once on a reset output, and adds those that are right to `entries`.
void qualify(Platform& platform, const Builds& builds, Workload& workload, std::vector<Entry> candidates,
             std::vector<Entry>& entries, Result& result) {
    Checker checker(platform, workload);
    std::vector<bool> is_right(candidates.size());
    bool written = true;
    for (size_t i = 0; i < candidates.size(); ++i) {
        Entry& entry = candidates[i];
        const bool ours = is_ours(entry.contestant);
        try {
            if (std::exchange(written, true)) workload.reset_output();
            workload.rewind();
            entry.seconds = std::max(entry.time({}), 1e-9);
            const bool has_kernel = !workload.layout().shape.copy;
            if (ours) entry.method = has_kernel ? builds.own.last_kernel() : "copy";
            if (builds.beside && entry.contestant == kBeside)
                entry.method = has_kernel ? builds.beside->last_kernel() : "copy";
            const auto fault = entry.contestant == kMover ? std::nullopt : checker.find_fault(i);
            is_right[i] = true;
            if (!fault) continue;
            is_right[fault->author] = false;
            report(candidates[fault->author], "wrong result: " + fault->text, result);
        } catch (const Refusal& refusal) {
            written = !ours;
            if (entry.contestant == kLibbmm || entry.contestant == kBeside)
                result.notes.push_back(describe(entry, refusal.what()));
        } catch (const std::runtime_error& error) {
            report(entry, error.what(), result);
        }
    }
    bool has_default = false;
    for (size_t i = 0; i < candidates.size(); ++i) {
        if (!is_right[i]) continue;
        candidates[i].is_default = candidates[i].contestant == kCublas && !std::exchange(has_default, true);
        entries.push_back(std::move(candidates[i]));
    }
}

std::vector<Entry> candidates(Platform& platform, const Builds& builds, Workload& workload, bool with_peers,
                              const MeasureOptions& options) {
    const LibbmmCalls calls(builds.own, workload);
    std::vector<Entry> entries{libbmm_entry(platform, calls, kLibbmm, options.kernel)};
    if (builds.beside)
        entries.push_back(libbmm_entry(platform, {*builds.beside, workload}, kBeside, options.kernel));
    if (options.every_kernel) {
        for (const std::string& kernel : kernel_names(bmm_stream_context(platform.stream()))) {
            const bool hopeless =
                kernel.starts_with("generic") && workload.layout().flops() > kMaxGenericFlops;
            if (hopeless || kernel.starts_with("cublas")) continue;
            entries.push_back(libbmm_entry(platform, calls, kBestOwn, kernel));
        }
    }
    if (!workload.layout().shape.suits_peers()) return entries;
    for (Entry& entry : platform.peer_entries(workload)) {
        if (with_peers || entry.contestant == kMover) entries.push_back(std::move(entry));
    }
    return entries;
}

// libbmm's choice, its best kernel if that is another, and cuBLAS's best call.
void profile(Platform& platform, const std::vector<Entry>& entries, Result& result) {
    for (const Entry& entry : entries) {
        const std::string& best = result.timings.at(entry.contestant).method;
        if (entry.method != best || entry.contestant == kBaseline) continue;
        if (entry.contestant == kBestOwn && best == result.timings.at(kLibbmm).method) continue;
        platform.profile(entry.time);
        result.profiled.push_back(entry.contestant);
    }
}

void compare(Result& result, const std::string& against) {
    if (const auto mover = result.timings.extract(kMover)) {
        result.ceiling_seconds = std::max(result.ceiling_seconds, mover.mapped().seconds);
    }
    const auto ours = result.timings.find(kLibbmm);
    if (ours == result.timings.end()) return;
    if (result.ceiling_seconds > 0) result.share = result.ceiling_seconds / ours->second.seconds;
    for (const auto& [contestant, timing] : result.timings) {
        const double ratio = ours->second.gflops / timing.gflops;
        if (contestant == kBeside) result.beside_ratio = ratio;
        if (contestant == kCublasDefault) result.default_ratio = ratio;
        if (against == kBestPeer ? is_ours(contestant) || contestant == kBeside : contestant != against)
            continue;
        result.ratio = std::min(result.ratio.value_or(ratio), ratio);
    }
}

// Only a plan may use cuBLASLt under capture, so that is how a graph should be made.
void capture_through_plans(Case& measured) {
    measured.shape.plan = measured.shape.can_be_planned();
    if (measured.baseline) measured.baseline->plan = measured.baseline->can_be_planned();
}

void run(Platform& platform, const Builds& builds, const std::string& against, const MeasureOptions& options,
         Result& result) {
    Workload workload(platform, result.measured.shape, options.seed);
    result.flops = workload.layout().flops();
    result.bytes = workload.layout().bytes();
    result.ceiling_seconds = platform.ceiling_seconds(workload.layout());
    if (options.tune && !LibbmmCalls(builds.own, workload).tune())
        result.notes.emplace_back("ragged shapes and pointer arrays are not tuned");

    std::vector<Entry> entries;
    qualify(platform, builds, workload, candidates(platform, builds, workload, against != kBaseline, options),
            entries, result);
    if (entries.empty() || entries.front().contestant != kLibbmm) return;
    std::optional<Workload> baseline;
    double baseline_flops = 0;
    if (result.measured.baseline) {
        Workload& other = baseline.emplace(platform, *result.measured.baseline, options.seed);
        baseline_flops = other.layout().flops();
        const LibbmmCalls calls(builds.own, other);
        if (options.tune) calls.tune();
        qualify(platform, builds, other, {libbmm_entry(platform, calls, kBaseline, "")}, entries, result);
    }

    race(entries, options.seconds, platform.max_calls());
    for (const Entry& entry : entries) {
        const double flops = entry.contestant == kBaseline ? baseline_flops : result.flops;
        const Timing timing{entry.method, entry.seconds, flops / entry.seconds * 1e-9};
        result.methods.emplace_back(entry.contestant, timing);
        Timing& best = result.timings.try_emplace(entry.contestant, timing).first->second;
        if (timing.seconds < best.seconds) best = timing;
        if (entry.is_default) result.timings.emplace(kCublasDefault, timing);
    }
    compare(result, against);
    if (options.profile) profile(platform, entries, result);
}

}  // namespace

Result measure(Platform& platform, const Builds& builds, const Case& measured, const std::string& against,
               const MeasureOptions& options) {
    Result result;
    result.measured = measured;
    if (options.graph) capture_through_plans(result.measured);
    try {
        run(platform, builds, against, options, result);
    } catch (const Refusal& refusal) {
        result.notes.emplace_back(refusal.what());
    } catch (const std::runtime_error& error) {
        result.faults.emplace_back(error.what());
    }
    platform.reclaim();
    return result;
}

}  // namespace bench
