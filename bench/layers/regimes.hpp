// What a run of layers measures: the built-in regimes, as the command line changes them.
#pragma once

#include <string>
#include <vector>

#include "arguments.hpp"
#include "layers/weights.hpp"

namespace bench::layers {

// One way of calling libbmm.
struct Precision {
    std::string_view name;
    bmm_precision precision;
    bool is_invariant = false;
};

// Up to here a product waits for memory, and beyond it for arithmetic.
inline constexpr int64_t kFewRows = 16;

// One layer, or all of a model's.
struct Subject {
    std::string name;
    std::vector<Layer> layers;
};

struct Field {
    Kind kind;                 // libbmm's
    std::vector<Kind> rivals;  // those that the peers may use in its place
    std::vector<Precision> precisions;
};

struct Regime {
    std::string name;
    std::vector<Field> fields;
    std::vector<Subject> subjects;
    std::vector<int64_t> rows;
    double target = 0;         // for the first precision; 0 if there is none
    bool has_targets = false;  // for the other figures
};

std::vector<Regime> built_in_regimes(bool on_cpu);
// Throws std::invalid_argument for what the options cannot mean.
std::vector<Regime> choose_regimes(const Arguments& arguments, bool on_cpu);

}  // namespace bench::layers
