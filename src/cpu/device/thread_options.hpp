// What a program can choose about a CPU context's threads.
#pragma once

#include <chrono>
#include <cstdint>

namespace bmm::cpu {

enum class Pinning {
    kAuto,  // as kCaches if there is a thread for every core, and otherwise off
    kOff,
    kCaches,  // each worker stays among the CPUs of one last-level cache
    kCores,
};

struct CallersLoop {
    void (*run)(void* user, int64_t count, void (*task)(void* job, int64_t index), void* job) = nullptr;
    void* user = nullptr;
};

constexpr int64_t kMostThreads = 4096;
constexpr std::chrono::microseconds kUsualSpinTime{100};

struct ThreadOptions {
    int64_t threads = 0;  // 0 means one for each core that affinity and the cgroup quota allow
    std::chrono::microseconds spin_time = kUsualSpinTime;
    Pinning pinning = Pinning::kAuto;
    CallersLoop loop{};
};

}  // namespace bmm::cpu
