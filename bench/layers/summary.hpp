// A run's results, and the means that are set against the targets.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "layers/contest.hpp"
#include "layers/limits.hpp"

namespace bench::layers {

struct RegimeResults {
    const Regime* regime;
    std::vector<Result> results;
};

struct Run {
    std::string device, model;
    int64_t threads;
    std::vector<PeerStatus> peers;
    Limits limits;
    std::vector<RegimeResults> regimes;
};

struct RowBand {
    const char* name;
    int64_t most_rows;
};
inline constexpr std::array<RowBand, 4> kRowBands{
    {{"one", 1}, {"few", kFewRows}, {"tens", 99}, {"hundreds", std::numeric_limits<int64_t>::max()}}};

// A geometric mean over all rows, and over each band of them.
struct Mean {
    std::string weights, name;
    double all = 0;
    std::array<std::optional<double>, kRowBands.size()> by_rows{};
    double target = 0;  // 0 if there is none
};

// Of the memory rate for one row, and of the byte dot's peak for hundreds that are multiplied as bytes.
std::optional<double> share_of_limit(const Result& result, const Timing& timing, const Limits& limits);
std::vector<Mean> means_of(const RegimeResults& measured, const Limits& limits);

}  // namespace bench::layers
