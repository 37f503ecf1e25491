#include "cpu/device/squads.hpp"

#include "core/support/portable.hpp"

namespace bmm::cpu {
namespace {

constexpr int64_t kUsualSquadThreads = 8;

int64_t count_squads(const Team& team, int64_t most_threads) {
    int64_t count = 0;
    for (int64_t group = 0; group < team.group_count(); ++group)
        count += ceil_div(team.group(group).threads, most_threads);
    return count;
}

}  // namespace

Squads::Squads(const Team& whole_pool) {
    const Team team =
        count_squads(whole_pool, kMostBits) <= kMostBits ? whole_pool : Team(whole_pool.threads());
    int64_t most_threads = kUsualSquadThreads;
    while (count_squads(team, most_threads) > kMostBits) most_threads *= 2;

    for (int64_t index = 0; index < team.group_count(); ++index) {
        const CacheGroup group = team.group(index);
        const int64_t parts = ceil_div(group.threads, most_threads);
        for (int64_t part = 0; part < parts; ++part) {
            const int64_t first = seat_count(), end = group.first_seat + group.threads * (part + 1) / parts;
            squad_of_seat_.resize(end, static_cast<uint8_t>(count()));
            squads_.push_back({first, end - first});
        }
    }
    for (Squad& squad : squads_) {
        const int64_t own = team.group_of(squad.first_seat);
        for (int64_t other = 0; other < count(); ++other) {
            const int64_t group = team.group_of(squads_[other].first_seat);
            if (group == own) squad.same_cache |= bit(other);
            if (team.group(group).node == team.group(own).node) squad.same_node |= bit(other);
        }
    }
}

}  // namespace bmm::cpu
