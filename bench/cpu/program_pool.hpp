// A program's own thread pool, lent to libbmm as a parallel loop. Like OpenMP's, its threads take indices in
// turn, spin for a while after a loop, and then sleep. It serves one caller.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>
#include <vector>

namespace bench {

class ProgramPool {
public:
    explicit ProgramPool(int64_t threads) : threads_(threads) {
        try {
            for (int64_t member = 1; member < threads; ++member)
                members_.emplace_back([this, member] { serve(member); });
        } catch (...) {
            start({});
            throw;
        }
    }
    ProgramPool(const ProgramPool&) = delete;
    ProgramPool& operator=(const ProgramPool&) = delete;
    ~ProgramPool() { start({}); }

    static void parallel_for(void* user, int64_t count, void (*task)(void*, int64_t), void* job) {
        ProgramPool& pool = *static_cast<ProgramPool*>(user);
        pool.start({count, task, job});
        pool.run_share(0);
        while (pool.running_ != 0) std::this_thread::yield();
    }

private:
    struct Loop {
        int64_t count;
        void (*task)(void*, int64_t);  // null ends the threads
        void* job;
    };

    void start(const Loop& loop) {
        loop_ = loop;
        running_ = threads_ - 1;
        ++round_;
        round_.notify_all();
    }

    void run_share(int64_t member) const {
        for (int64_t index = member; index < loop_.count; index += threads_) loop_.task(loop_.job, index);
    }

    void serve(int64_t member) {
        using Clock = std::chrono::steady_clock;
        for (uint32_t served = 0;; ++served) {
            const Clock::time_point bedtime = Clock::now() + std::chrono::microseconds(100);
            while (round_ == served && Clock::now() < bedtime) continue;
            round_.wait(served);
            if (loop_.task == nullptr) return;
            run_share(member);
            --running_;
        }
    }

    int64_t threads_;
    Loop loop_{};
    std::atomic<uint32_t> round_ = 0;
    std::atomic<int64_t> running_ = 0;
    std::vector<std::jthread> members_;
};

}  // namespace bench
