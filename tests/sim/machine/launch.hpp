// Runs one kernel launch to completion, and counts what it did.
#pragma once

#include "ptx/program.hpp"

namespace sim {

struct Launch {
    const Program* program = nullptr;
    Extent grid{}, block{}, cluster{1, 1, 1};
    size_t dynamic_shared_bytes = 0;
    std::vector<uint8_t> parameters;
    bool starts_early = false;  // before the kernel ahead of it has finished
    int device = 0;
    int sm_count = 1;
    size_t resident_clusters = 1;  // how many the GPU could hold at once
};

struct Traffic {
    uint64_t bytes = 0, sectors = 0;
};

struct Counters {
    uint64_t steps = 0;  // decoded instructions, of which a PTX statement may be several
    Traffic loads, stores;
    std::vector<uint64_t> executions, bank_conflicts;  // parallel to the program's code
};

// Throws a Fault whose message says where it happened. `seed` picks the order of blocks and warps.
void run_grid(const Launch& launch, uint64_t seed, Counters& counters);

}  // namespace sim
