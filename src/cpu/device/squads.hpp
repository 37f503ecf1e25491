// The tree through which a job starts and ends. A squad is a few seats of one cache group: the caller calls
// one worker of each squad, and that one calls the rest.
#pragma once

#include <vector>

#include "cpu/device/team.hpp"
#include "cpu/device/thread_options.hpp"

namespace bmm::cpu {

// A set of squads, or of one squad's seats.
using Bits = uint64_t;
constexpr int kMostBits = 64;
static_assert(kMostThreads <= int64_t{kMostBits} * kMostBits);

constexpr Bits bit(int64_t index) {
    return Bits{1} << index;
}
constexpr Bits first_bits(int64_t count) {
    return count >= kMostBits ? ~Bits{0} : bit(count) - 1;
}

struct Squad {
    int64_t first_seat = 0, threads = 0;
    Bits same_cache = 0, same_node = 0;

    // Its seats that are among the pool's first `team_threads`.
    Bits seats_in(int64_t team_threads) const {
        return first_bits(std::min(threads, team_threads - first_seat));
    }
};

class Squads {
public:
    explicit Squads(const Team& whole_pool);

    int64_t count() const { return std::ssize(squads_); }
    int64_t seat_count() const { return std::ssize(squad_of_seat_); }
    const Squad& operator[](int64_t index) const { return squads_[index]; }
    int of_seat(int64_t seat) const { return squad_of_seat_[seat]; }
    Bits in_team_of(int64_t threads) const { return first_bits(of_seat(threads - 1) + 1); }

private:
    std::vector<Squad> squads_;
    std::vector<uint8_t> squad_of_seat_;
};

}  // namespace bmm::cpu
