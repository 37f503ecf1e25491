// Turns a run's faults into the program's exit status.
#pragma once

#include <fmt/format.h>

#include <stdexcept>

namespace bench {

// `times` is the member of a result that is empty if it was not measured, and `noun` says what a result is
// of.
void check_outcome(const auto& runs, auto times, const char* noun) {
    int64_t measured = 0, failed = 0;
    for (const auto& run : runs) {
        for (const auto& regime : run.regimes) {
            for (const auto& result : regime.results) {
                measured += (result.*times).empty() ? 0 : 1;
                failed += result.faults.empty() ? 0 : 1;
            }
        }
    }
    if (failed > 0) throw std::runtime_error(fmt::format("{} of the {}s FAILED", failed, noun));
    if (measured == 0) throw std::runtime_error(fmt::format("no {} could be measured", noun));
}

}  // namespace bench
