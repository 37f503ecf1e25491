// Results of layers, as a table and as JSON.
#pragma once

#include <string>
#include <vector>

#include "layers/summary.hpp"

namespace bench::layers {

void print_heading(const Run& run);
void print_regime_heading(const Regime& regime);
void print_result(const Result& result, const Limits& limits);
void print_summary(const Run& run);

std::string to_json(const std::vector<Run>& runs, const MeasureOptions& options);

}  // namespace bench::layers
