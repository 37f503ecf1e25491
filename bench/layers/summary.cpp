#include "layers/summary.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace bench::layers {
namespace {

using Value = std::optional<double>;

size_t band_of(int64_t rows) {
    return std::ranges::lower_bound(kRowBands, rows, {}, &RowBand::most_rows) - kRowBands.begin();
}

Value geometric_mean(const std::vector<double>& values) {
    if (values.empty()) return std::nullopt;
    double sum = 0;
    for (const double value : values) sum += std::log(value);
    return std::exp(sum / values.size());
}

Value speed_over(const Timing* timing, const Timing* other) {
    return timing != nullptr && other != nullptr ? Value(other->seconds / timing->seconds) : std::nullopt;
}

void add_means(const RegimeResults& measured, const Field& field, const Limits& limits,
               std::vector<Mean>& means) {
    const auto add = [&](std::string name, double target,
                         const std::function<Value(const Result&)>& value_of) {
        std::vector<double> all;
        std::array<std::vector<double>, kRowBands.size()> by_rows;
        for (const Result& result : measured.results) {
            const Value value = result.kind.name == field.kind.name ? value_of(result) : std::nullopt;
            if (!value) continue;
            all.push_back(*value);
            by_rows[band_of(result.rows)].push_back(*value);
        }
        const Value overall = geometric_mean(all);
        if (!overall) return;
        Mean mean{std::string(field.kind.name), std::move(name), *overall, {}, target};
        std::ranges::transform(by_rows, mean.by_rows.begin(), geometric_mean);
        means.push_back(mean);
    };
    const Regime& regime = *measured.regime;
    const auto target = [&](double value) { return regime.has_targets ? value : 0; };
    const std::string_view first = field.precisions.front().name;
    const auto share = [&](const Result& result) {
        return result.our(first) ? share_of_limit(result, *result.our(first), limits) : std::nullopt;
    };

    for (const Precision& precision : field.precisions) {
        const bool is_first = precision.name == first;
        if (precision.is_invariant && !is_first) {
            add("invariant over ordinary", target(0.9), [&](const Result& result) {
                return speed_over(result.our(precision.name), result.our(first));
            });
            continue;
        }
        add(fmt::format("{} over the best rival", precision.name), is_first ? regime.target : 0,
            [&](const Result& result) {
                return speed_over(result.our(precision.name), result.best_rival());
            });
    }
    if (regime.has_targets && field.kind.may_round_input()) {
        add("full over rounding rivals, one row", 1, [](const Result& result) {
            return result.rows == 1 ? speed_over(result.our("full"), result.best_rival(true)) : std::nullopt;
        });
    }
    add("share of the memory rate", target(0.9),
        [&](const Result& result) { return result.rows == 1 ? share(result) : std::nullopt; });
    const bool has_block_scales = field.kind.is_gguf() || field.kind.group > 0;
    add("share of the byte dot's peak", target(has_block_scales ? 0.6 : 0.85),
        [&](const Result& result) { return result.rows > 1 ? share(result) : std::nullopt; });
    add("packing, GB/s", target(1), [](const Result& result) {
        // For more rows there is one copy, and so only one sample.
        return result.pack_rate > 0 && result.rows <= kFewRows ? Value(result.pack_rate * 1e-9)
                                                               : std::nullopt;
    });
}

}  // namespace

std::optional<double> share_of_limit(const Result& result, const Timing& timing, const Limits& limits) {
    if (result.rows == 1 && result.reads_memory && limits.read_rate > 0)
        return timing.bytes / timing.seconds / limits.read_rate;
    const bool uses_bytes = result.kind.output == BMM_I32 || timing.contestant == "int8";
    if (band_of(result.rows) + 1 == kRowBands.size() && uses_bytes && limits.byte_dot_rate > 0)
        return result.operations / timing.seconds / limits.byte_dot_rate;
    return std::nullopt;
}

std::vector<Mean> means_of(const RegimeResults& measured, const Limits& limits) {
    std::vector<Mean> means;
    for (const Field& field : measured.regime->fields) add_means(measured, field, limits, means);
    return means;
}

}  // namespace bench::layers
