// The command line.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "cliffs/cliffs.hpp"
#include "measure.hpp"
#include "sweep/sweep.hpp"

namespace bench {

inline constexpr int kExitFault = 1;
inline constexpr int kExitUsage = 2;

// Each is empty unless it is given.
struct LayerOptions {
    std::vector<std::string> weights, precisions, models;
    std::vector<int64_t> rows;
};

struct Arguments {
    std::vector<std::string> shapes, regimes;
    std::string shapes_file, json_file, tuning_file;
    std::string device = "auto";
    std::vector<int64_t> threads;
    std::string peer_prefix, beside;
    int64_t random_shapes = 16;
    int64_t cache_bytes = 0;
    bool no_peers = false, list = false, explain = false, calibrate = false, layers = false;
    bool callers_loop = false;
    MeasureOptions measure;
    SweepOptions sweep;
    LayerOptions layer;
    CliffOptions cliffs;

    bool sweeps() const { return calibrate || !sweep.file.empty(); }
};

// An exit status, if help or an error has been printed.
std::variant<Arguments, int> parse_arguments(int argc, char** argv);

}  // namespace bench
