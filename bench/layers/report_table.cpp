// A line for each contestant, and the means at the end.
#include <fmt/format.h>

#include <algorithm>
#include <cstdio>

#include "layers/report.hpp"

namespace bench::layers {
namespace {

constexpr std::string_view kTimingLine = "  {:<18}{:>11}{:>8}{:>9}{:>9}{:>7}{:>7}  {}\n";
constexpr std::string_view kMeanLine = "{:<17}{:<17}{:<36}{:>6}{:>6}{:>6}{:>9}{:>7}{:>8}{}\n";

std::string figure(std::optional<double> value) {
    return value ? fmt::format("{:.2f}", *value) : "";
}

void print_timing(const Result& result, const std::string& name, const Timing& timing,
                  std::optional<double> ratio, const Limits& limits) {
    const std::optional<double> share = share_of_limit(result, timing, limits);
    fmt::print(kTimingLine, name, fmt::format("{:.1f}", timing.seconds * 1e6),
               fmt::format("{:.1f}", timing.bytes / timing.seconds * 1e-9),
               fmt::format("{:.1f}", result.operations / timing.seconds * 1e-9),
               fmt::format("{:.1e}", timing.error), figure(ratio),
               share ? fmt::format("{:.0f}%", *share * 100) : "", timing.method);
}

}  // namespace

void print_heading(const Run& run) {
    fmt::print("Layers on {} ({}), threads: {}\n", run.device, run.model, run.threads);
    for (const PeerStatus& peer : run.peers)
        fmt::print("  {}: {}{}\n", peer.name, peer.present ? "" : "absent: ", peer.detail);
    if (run.limits.read_rate > 0) fmt::print("  memory reads: {:.1f} GB/s\n", run.limits.read_rate * 1e-9);
    if (run.limits.byte_dot_rate > 0)
        fmt::print("  byte dot's peak: {:.0f} GOP/s\n", run.limits.byte_dot_rate * 1e-9);
}

void print_regime_heading(const Regime& regime) {
    fmt::print("\n");
    fmt::print(kTimingLine, regime.name, "us", "GB/s", "GOP/s", "error", "ratio", "share", "kernel or way");
}

void print_result(const Result& result, const Limits& limits) {
    fmt::print("{} {}, rows: {}", result.kind.name, result.subject, result.rows);
    if (result.products > 1)
        fmt::print(", {} of {} products", result.rows == 1 ? "decode step" : "prefill", result.products);
    if (result.pack_rate > 0) fmt::print(", packed at {:.2f} GB/s", result.pack_rate * 1e-9);
    fmt::print("\n");
    for (const Timing& timing : result.ours)
        print_timing(result, "libbmm " + timing.contestant, timing, result.ratio(timing), limits);
    std::vector<Timing> theirs = result.theirs;
    std::ranges::sort(theirs, {}, &Timing::seconds);
    for (const Timing& timing : theirs) print_timing(result, timing.contestant, timing, std::nullopt, limits);
    for (const std::string& note : result.notes) fmt::print("  note: {}\n", note);
    for (const std::string& fault : result.faults) fmt::print("  FAILED: {}\n", fault);
    std::fflush(stdout);
}

void print_summary(const Run& run) {
    fmt::print("\nGeometric means, by rows\n");
    fmt::print(kMeanLine, "regime", "weights", "", kRowBands[0].name, kRowBands[1].name, kRowBands[2].name,
               kRowBands[3].name, "all", "target", "");
    for (const RegimeResults& measured : run.regimes) {
        for (const Mean& mean : means_of(measured, run.limits)) {
            const bool has_target = mean.target > 0;
            fmt::print(kMeanLine, measured.regime->name, mean.weights, mean.name, figure(mean.by_rows[0]),
                       figure(mean.by_rows[1]), figure(mean.by_rows[2]), figure(mean.by_rows[3]),
                       figure(mean.all), has_target ? figure(mean.target) : "",
                       has_target && mean.all < mean.target ? "  short" : "");
        }
    }
}

}  // namespace bench::layers
