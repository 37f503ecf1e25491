// The threads that work on one job, as a partition sees them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

namespace bmm::cpu {

// Where one of nearly equal parts starts.
inline int64_t start_of_part(int64_t part, int64_t parts, int64_t total) {
    if (int64_t product = 0; !__builtin_mul_overflow(total, part, &product)) return product / parts;
    return total / parts * part + total % parts * part / parts;
}

// A pool's threads have numbered seats. Those that share a last-level cache are consecutive, and so are those
// of a NUMA node. Seat 0 is the caller's.
struct CacheGroup {
    int64_t first_seat = 0, threads = 1;
    int node = 0;

    int64_t end_seat() const { return first_seat + threads; }
};

// The first seats of a pool.
class Team {
public:
    // Without groups, all the threads count as one.
    explicit Team(int64_t threads, std::span<const CacheGroup> groups = {}, bool keeps_to_nodes = false)
        : threads_(threads), groups_(groups), keeps_to_nodes_(keeps_to_nodes) {
        while (!groups_.empty() && groups_.back().first_seat >= threads)
            groups_ = groups_.first(groups_.size() - 1);
    }

    int64_t threads() const { return threads_; }
    // Whether each node's threads do their own share of the work, and no other's.
    bool keeps_to_nodes() const { return keeps_to_nodes_; }

    int64_t group_count() const { return std::max<int64_t>(1, std::ssize(groups_)); }
    CacheGroup group(int64_t index) const {
        if (groups_.empty()) return {0, threads_};
        CacheGroup group = groups_[index];
        group.threads = std::min(group.threads, threads_ - group.first_seat);
        return group;
    }
    int64_t group_of(int64_t seat) const {
        return std::ranges::upper_bound(groups_, seat, {}, &CacheGroup::end_seat) - groups_.begin();
    }

private:
    int64_t threads_;
    std::span<const CacheGroup> groups_;
    bool keeps_to_nodes_;
};

}  // namespace bmm::cpu
