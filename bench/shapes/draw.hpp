// Seeded random sizes. The standard's distributions differ between libraries, so these use the engine alone.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <random>

namespace bench {

class Draw {
public:
    explicit Draw(uint64_t seed) : engine_(seed) {}

    double fraction() { return static_cast<double>(engine_() >> 11) * 0x1p-53; }

    int64_t uniform(int64_t low, int64_t high) {
        return low + static_cast<int64_t>(engine_() % static_cast<uint64_t>(high - low + 1));
    }

    // Each octave is equally likely.
    int64_t log_uniform(int64_t low, int64_t high) {
        const double span = static_cast<double>(high + 1) / static_cast<double>(low);
        return std::min(high, static_cast<int64_t>(static_cast<double>(low) * std::pow(span, fraction())));
    }

private:
    std::mt19937_64 engine_;
};

}  // namespace bench
