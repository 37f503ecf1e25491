// Which CPUs share a core, a last-level cache and a NUMA node.
#pragma once

#include <string>
#include <vector>

#include "cpu/device/placement.hpp"

namespace bmm::cpu {

// A core and a cache are named by their first CPU.
struct Cpu {
    int id = 0, core = 0, cache = 0, node = 0;
};

using Topology = std::vector<Cpu>;

// The online CPUs, in order. `root` is the folder that holds sys/. Where files are missing, each CPU is a
// core, each package has one cache, and there is one node.
Topology read_topology(const std::string& root);

// Those of this machine that are in the set.
Topology host_topology(const CpuSet& allowed);

int64_t count_cores(const Topology& cpus);

}  // namespace bmm::cpu
