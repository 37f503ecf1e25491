// Shares a context's jobs among its threads: its own workers, or the program's parallel loop.
#pragma once

#include <algorithm>
#include <atomic>

#include "core/support/portable.hpp"
#include "cpu/device/pool_job.hpp"
#include "cpu/device/scratch.hpp"
#include "cpu/device/seating.hpp"

namespace bmm::cpu {

struct PoolSettings {
    int64_t threads = 1;
    Placement placement{};
    Seating seating{};
    std::chrono::microseconds spin_time = kUsualSpinTime;
    bool is_crowded = false;  // there are more threads than CPUs, so none keeps its CPU while it waits
    CallersLoop loop{};
};

class Pool {
public:
    explicit Pool(PoolSettings settings);
    explicit Pool(int64_t threads) : Pool(PoolSettings{.threads = threads}) {}
    ~Pool();
    Pool(const Pool&) = delete;
    Pool& operator=(const Pool&) = delete;

    int64_t threads() const { return settings_.threads; }

    // How many threads are worth using on work that would take one thread this long. Inside a job, it is 1.
    int64_t threads_for(double seconds) const {
        return seconds < 2 * kLeastSecondsPerThread || threads() == 1 ? 1 : threads_for_long(seconds);
    }
    Team team_for(double seconds) const { return Team(threads_for(seconds), settings_.seating.groups); }

    bool has_several_nodes() const;
    // For work on memory that lies with the nodes in proportion to their threads, as packed weights do.
    // Unless there is little of it, every thread takes part, so that each node always gets the same share.
    Team team_by_node(double seconds) const;

    // Calls body(first, end) on disjoint ranges that cover [0, count), and returns when all are done.
    // `seconds` estimates the whole on one thread. Any thread may get any range, and the caller all of them,
    // so the result must not depend on the ranges, and none may wait for another. The body may throw only on
    // the caller's thread.
    template <class Body>
    void run(int64_t count, double seconds, const Body& body) {
        const int64_t wanted = count <= 1 ? 1 : threads_for(seconds);
        if (wanted == 1) return body(int64_t{0}, count);
        share(job_of(count, seconds, body), wanted, false);
    }

    // The same on a team that this pool gave. Its seats are dealt equal parts of the range, in order.
    template <class Body>
    void run(const Team& team, int64_t count, double seconds, const Body& body) {
        if (count <= 1 || team.threads() == 1) return body(int64_t{0}, count);
        share(job_of(count, seconds, body), team.threads(), team.keeps_to_nodes());
    }

    // kSharedBytesPerThread for each seat. Null if another job has it, or memory is short.
    SharedScratch::Loan borrow_shared_scratch();

private:
    // A few times the cost of handing work to a spinning thread and hearing back.
    static constexpr double kLeastSecondsPerThread = 1.5e-6;

    struct State;

    template <class Body>
    static PoolJob job_of(int64_t count, double seconds, const Body& body) {
        return {[](const void* erased, int64_t first, int64_t end) {
                    (*static_cast<const Body*>(erased))(first, end);
                },
                &body, count, seconds};
    }

    int64_t threads_for_long(double seconds) const;
    void share(const PoolJob& job, int64_t threads, bool keeps_to_nodes);
    State& state();

    PoolSettings settings_;
    std::atomic<State*> state_{nullptr};
};

}  // namespace bmm::cpu
