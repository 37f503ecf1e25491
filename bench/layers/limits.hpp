// What no layer can beat on this CPU.
#pragma once

#include <cstdint>

namespace bench::layers {

// Each is 0 if it is not known.
struct Limits {
    double read_rate = 0;      // bytes a second, from memory
    double byte_dot_rate = 0;  // operations a second, with VNNI
};

int64_t last_level_cache_bytes();
// Reads `bytes` at a time.
double measure_read_rate(int64_t threads, int64_t bytes);
double measure_byte_dot_rate(int64_t threads);

}  // namespace bench::layers
