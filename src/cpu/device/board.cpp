// The atomics here only divide the work. Whatever starts and ends a thread's part orders the memory.
#include "cpu/device/board.hpp"

#include <bit>

namespace bmm::cpu {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;
constexpr double kChunkSeconds = 10e-6, kMostChunksInRun = 16;
constexpr int kBackShift = 8, kSerialShift = 16;
constexpr uint64_t kCountMask = 0xff;

// The first of the bits at or after `start`, going round. Thieves start apart, and so seldom meet.
int next_bit(Bits bits, int64_t start) {
    return static_cast<int>((start + std::countr_zero(std::rotr(bits, static_cast<int>(start)))) % kMostBits);
}

}  // namespace

void Board::post(const PoolJob& job, int64_t threads, bool keeps_to_nodes) {
    const Bits squads = squads_.in_team_of(threads);
    job_ = job;
    ++serial_;
    threads_ = static_cast<int32_t>(threads);
    most_chunks_ = static_cast<uint8_t>(
        std::clamp(job.seconds / kChunkSeconds / static_cast<double>(threads), 1.0, kMostChunksInRun));
    keeps_to_nodes_ = keeps_to_nodes;
    has_squads_ = squads != bit(0);
    fegetmode(&float_mode_);
    for (int squad = 0; squad < std::popcount(squads); ++squad)
        open_runs_[squad].word.store(squads_[squad].seats_in(threads), kRelaxed);
    open_squads_.store(squads, kRelaxed);
    attended_squads_.store(0, kRelaxed);
}

void Board::arrive(int64_t seat) {
    if (keeps_to_nodes_) attended_squads_.fetch_or(squads_[squads_.of_seat(seat)].same_node, kRelaxed);
}

bool Board::run_chunk(int64_t seat) {
    if (run_chunk_of(seat, kFront)) return true;
    const int home = squads_.of_seat(seat);
    for (int squad = home; squad >= 0; squad = nearest_open_squad(home)) {
        while (const Bits open = open_runs_[squad].word.load(kRelaxed)) {
            const int64_t victim =
                squads_[squad].first_seat + next_bit(open, seat - squads_[home].first_seat);
            if (run_chunk_of(victim, kBack)) return true;
            close_run(victim);  // in case the thread that emptied it was descheduled
        }
        if (!has_squads_) break;
        if ((open_squads_.load(kRelaxed) & bit(squad)) != 0) open_squads_.fetch_and(~bit(squad), kRelaxed);
    }
    return false;
}

bool Board::run_chunk_of(int64_t seat, End end) {
    const int64_t first = start_of_part(seat, threads_, job_.count),
                  size = start_of_part(seat + 1, threads_, job_.count) - first;
    const int64_t chunks = std::min<int64_t>(size, most_chunks_);
    std::atomic<uint64_t>& run = runs_[seat].word;
    for (uint64_t seen = run.load(kRelaxed);;) {
        const uint64_t taken = seen >> kSerialShift == serial_ ? seen : serial_ << kSerialShift;
        const auto front = static_cast<int64_t>(taken & kCountMask),
                   back = static_cast<int64_t>(taken >> kBackShift & kCountMask);
        if (front + back == chunks) return false;
        if (!run.compare_exchange_weak(seen, taken + bit(end == kFront ? 0 : kBackShift), kRelaxed)) continue;
        if (front + back + 1 == chunks) close_run(seat);
        const int64_t chunk = end == kFront ? front : chunks - 1 - back;
        job_.call(job_.body, first + start_of_part(chunk, chunks, size),
                  first + start_of_part(chunk + 1, chunks, size));
        return true;
    }
}

void Board::close_run(int64_t seat) {
    const int squad = squads_.of_seat(seat);
    const Bits own = bit(seat - squads_[squad].first_seat);
    if (open_runs_[squad].word.fetch_and(~own, kRelaxed) == own && has_squads_)
        open_squads_.fetch_and(~bit(squad), kRelaxed);
}

// -1 if there is none.
int Board::nearest_open_squad(int home) const {
    const Squad& own = squads_[home];
    const Bits open = open_squads_.load(kRelaxed);
    for (const Bits near : {own.same_cache, own.same_node, ~attended_squads_.load(kRelaxed)}) {
        if ((open & near) != 0) return next_bit(open & near, home);
    }
    return -1;
}

}  // namespace bmm::cpu
