// A pool's own workers. They start on first need, spin after a job, and then sleep. A job gets those that are
// free, and others as they become free.
#pragma once

#include "cpu/device/boards.hpp"
#include "cpu/device/mailbox.hpp"
#include "cpu/device/pool.hpp"
#include "cpu/device/worker.hpp"

namespace bmm::cpu {

class Crew {
public:
    Crew(const PoolSettings& settings, Boards& boards);
    ~Crew();
    Crew(const Crew&) = delete;
    Crew& operator=(const Crew&) = delete;

    // The caller takes seat 0. Returns false, having done nothing, if the job is not worth waking the workers
    // for, or no board is free.
    bool try_run(const PoolJob& job, int64_t threads, bool keeps_to_nodes);

private:
    struct Seat {
        Mailbox mailbox;
        std::optional<Worker> worker;
        std::optional<ThreadPriority> low_hirer;  // if the thread that started it was below the placement's
    };
    class Calls;

    bool is_worth_waking(double seconds);
    void hire(int64_t workers) noexcept;
    void dismiss_if_below(Seat& seat, const ThreadPriority& priority);
    void serve(int64_t worker);
    void take_part(Offer offer, int64_t worker);

    const PoolSettings& settings_;
    const Spin spin_;
    Boards& boards_;
    std::vector<Seat> seats_;

    alignas(kOwnLine) std::atomic<int64_t> hired_{0};
    std::atomic<int64_t> sleepers_{0};
    std::atomic<int64_t> claimed_{0};  // the workers that all running jobs want
    std::atomic<Spin::Clock::time_point> last_cold_job_{};
    std::atomic<bool> is_hiring_{false};  // whoever sets it owns the seats' workers
};

}  // namespace bmm::cpu
