// The built-in shapes, by regime. This folder needs neither libbmm nor CUDA, so tests can link it too.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "shapes/shape.hpp"

namespace bench {

// What a regime's ratios are taken against, if not one peer by name.
inline constexpr const char* kBestPeer = "best peer";
inline constexpr const char* kBaseline = "baseline";

struct Regime {
    std::string name;
    std::string suite;  // --regime takes this or the name
    std::string against = kBestPeer;
    double target = 0;  // for the geometric mean of the ratios; 0 for none
    std::vector<Case> cases;
    double share_target = 0;  // likewise for the share of the ceiling
    double floor = 0;         // for the worst ratio
};

inline std::vector<Case> parse_cases(std::initializer_list<std::string_view> lines) {
    std::vector<Case> cases;
    for (const std::string_view line : lines) cases.push_back(parse_case(line));
    return cases;
}

// Beside its listed shapes, a regime gets about `random_shapes` more from `seed`.
std::vector<Regime> cpu_regimes(uint64_t seed, int64_t random_shapes);
std::vector<Regime> gpu_regimes();

}  // namespace bench
