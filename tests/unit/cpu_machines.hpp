// Imagined machines, with more cores than the tests have.
#pragma once

#include "cpu/device/pool.hpp"

namespace bmm::cpu {

struct ImaginedMachine {
    int cores, cores_in_cache, cores_in_node, threads_in_core = 1;

    // Numbered as Linux does on x86: every core's first thread, and then every core's second.
    Topology topology() const {
        Topology cpus;
        for (int id = 0; id < cores * threads_in_core; ++id) {
            const int core = id % cores;
            cpus.push_back({id, core, core - core % cores_in_cache, core / cores_in_node});
        }
        return cpus;
    }

    std::vector<CacheGroup> groups() const { return seat_threads(topology(), cores, Pinning::kAuto).groups; }

    // Its threads are real, and share whatever CPUs there are.
    PoolSettings pool_settings() const {
        return {.threads = cores, .seating = {groups(), {}}, .is_crowded = true};
    }
};

inline constexpr ImaginedMachine kManyCoreMachines[] = {{16, 16, 16}, {16, 8, 16},   {16, 4, 8},
                                                        {64, 8, 64},  {64, 32, 32},  {64, 6, 36},
                                                        {128, 8, 64}, {128, 16, 32}, {128, 64, 64}};

}  // namespace bmm::cpu
