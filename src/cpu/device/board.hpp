// One job's work, and what is left of it. Each seat is dealt a run of chunks: the same run each time, so that
// repeated calls find their data in that core's cache and on its node. A thread that has finished takes from
// the far end of others' runs, nearest first, so a worker that is late or descheduled delays nobody.
#pragma once

#include <atomic>
#include <cfenv>

#include "cpu/device/pool_job.hpp"
#include "cpu/device/squads.hpp"

namespace bmm::cpu {

// Hardware fetches cache lines in pairs.
constexpr size_t kOwnLine = 128;

class Board {
public:
    explicit Board(const Squads& squads)
        : squads_(squads), runs_(squads.seat_count()), open_runs_(squads.count()) {}

    // No thread may be using the board. The job must have an index for each of the threads.
    void post(const PoolJob& job, int64_t threads, bool keeps_to_nodes);

    int64_t threads() const { return threads_; }
    const femode_t& float_mode() const { return float_mode_; }

    // Promises that this seat's thread will call run_chunk() until nothing is left for it.
    void arrive(int64_t seat);
    // Returns false if there is none that this seat may take.
    bool run_chunk(int64_t seat);

private:
    struct alignas(kOwnLine) Line {
        std::atomic<uint64_t> word{0};
    };
    enum End { kFront, kBack };

    bool run_chunk_of(int64_t seat, End end);
    void close_run(int64_t seat);
    int nearest_open_squad(int home) const;

    const Squads& squads_;
    // For each seat: a job's serial number, and the chunks that were taken from each end. An older number
    // means none, so posting a job touches no worker's line.
    std::vector<Line> runs_;
    std::vector<Line> open_runs_;  // for each squad, its seats that have chunks left

    alignas(kOwnLine) PoolJob job_{};
    uint64_t serial_ = 0;
    int32_t threads_ = 0;
    uint8_t most_chunks_ = 0;  // in a run
    bool keeps_to_nodes_ = false, has_squads_ = false;
    femode_t float_mode_{};

    alignas(kOwnLine) std::atomic<Bits> open_squads_{0};
    std::atomic<Bits> attended_squads_{0};  // a thread of their node has arrived
};

}  // namespace bmm::cpu
