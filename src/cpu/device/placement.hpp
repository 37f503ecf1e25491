// Which CPUs a thread may use, and at what priority. A new thread inherits both from the one that starts it,
// which for a pool's worker is whichever caller happens to come first.
#pragma once

#include <pthread.h>
#include <sched.h>

#include <array>
#include <cstdint>

namespace bmm::cpu {

class CpuSet {
public:
    static constexpr int kMostCpus = 8192;  // as in Linux

    // Of a thread of this process; 0 is the calling one. Empty if the system does not say.
    static CpuSet of_thread(pid_t thread = 0);

    int64_t count() const { return CPU_COUNT_S(sizeof sets_, sets_.data()); }
    bool has(int cpu) const { return CPU_ISSET_S(cpu, sizeof sets_, sets_.data()); }
    void add(int cpu) { CPU_SET_S(cpu, sizeof sets_, sets_.data()); }
    void add(const CpuSet& other) { CPU_OR_S(sizeof sets_, sets_.data(), sets_.data(), other.sets_.data()); }
    // Leaves the thread as it is if the process can no longer use any of these.
    void confine(pthread_t thread) const { pthread_setaffinity_np(thread, sizeof sets_, sets_.data()); }

private:
    std::array<cpu_set_t, kMostCpus / CPU_SETSIZE> sets_{};
};

struct ThreadPriority {
    int policy = SCHED_OTHER, real_time_level = 0, nice = 0;

    static ThreadPriority of_this_thread();
    // Goes as far as the system lets it: only a privileged thread can raise its own priority.
    void adopt() const;
    bool is_below(const ThreadPriority& other) const;
};

struct Placement {
    CpuSet cpus;
    ThreadPriority priority;

    // For the workers of a context that this thread is making. They get its CPUs, and if those are fewer
    // than `threads`, the rest of the process's too. `threads` 0 asks for no number.
    static Placement for_workers(int64_t threads);
};

}  // namespace bmm::cpu
