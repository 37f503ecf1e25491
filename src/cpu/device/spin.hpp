// Waiting without sleeping.
#pragma once

#include <chrono>
#include <thread>

namespace bmm::cpu {

struct Spin {
    using Clock = std::chrono::steady_clock;

    std::chrono::microseconds time;
    bool yields;  // for when there are more threads than CPUs

    // Returns whether `ready` came true within the time.
    template <class Ready>
    bool until(Ready ready) const {
        for (Clock::time_point deadline{};;) {
            for (int i = 0; i < (yields ? 1 : 64); ++i) {
                if (ready()) return true;
                yields ? std::this_thread::yield() : relax();
            }
            const Clock::time_point now = Clock::now();
            if (deadline == Clock::time_point{}) deadline = now + time;
            if (now >= deadline) return false;
        }
    }

    static void relax() {
#if defined(__x86_64__)
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        asm volatile("isb");
#endif
    }
};

}  // namespace bmm::cpu
