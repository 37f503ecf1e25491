// The GPUs that can be modelled, and the settings that the environment gives.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace sim {

struct Gpu {
    const char* name;
    int arch;  // 90 for compute capability 9.0
    int sm_count, threads_per_sm, blocks_per_sm;
    int shared_per_sm, shared_per_block;  // bytes; the second is the most that a kernel can opt in to
    int l2_bytes, clock_khz, memory_clock_khz, bus_bits, memory_gib;

    size_t memory_bytes() const { return static_cast<size_t>(memory_gib) << 30; }
    int reserved_shared() const { return shared_per_sm - shared_per_block; }
};

constexpr int kMaxDevices = 8;
constexpr int kMaxBlockThreads = 1024;
constexpr int kDefaultSharedLimit = 48 << 10;

struct Settings {
    Gpu gpu{};
    int devices = 0;
    int driver_version = 0;          // 0 if there is no driver
    bool is_driver_refused = false;  // by the runtime; one that is only a minor version behind is not
    int delay_ms = 0;
    uint64_t seed = 0;
    bool trace = false;
    std::string coverage_folder;
};

// Read at the first call. A value that makes no sense ends the process, since tests would check the wrong
// thing.
const Settings& settings();

}  // namespace sim
