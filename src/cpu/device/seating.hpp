// Where each of a pool's threads runs: a pure function of the topology and the options.
#pragma once

#include "cpu/device/team.hpp"
#include "cpu/device/thread_options.hpp"
#include "cpu/device/topology.hpp"

namespace bmm::cpu {

// Both are empty if threads are not pinned, since nothing is then known of what they share.
struct Seating {
    std::vector<CacheGroup> groups;
    std::vector<CpuSet> cpus_of_seat;
};

// Spreads the threads evenly over the caches, and gives each core one before any has two.
Seating seat_threads(const Topology& cpus, int64_t threads, Pinning pinning);

}  // namespace bmm::cpu
