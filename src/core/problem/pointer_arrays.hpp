// Checks the entries of pointer arrays that lie in host memory.
#pragma once

#include <span>

#include "core/problem/describe.hpp"
#include "core/problem/overlap.hpp"

namespace bmm {

class PointerArrays {
public:
    // Rejects an entry that is null or misaligned, an output that repeats, and one that shares a byte with
    // its own item's A or B. The problem is described and not empty.
    PointerArrays(const Problem& problem, OperandNames& names);
    PointerArrays(const PointerArrays&) = delete;
    PointerArrays& operator=(const PointerArrays&) = delete;

    // Whether any output's range meets this one.
    bool outputs_meet(const ByteRange& range) const;

private:
    const uintptr_t* entries(Role role) const;
    View item_view(const Group& group, Role role, int64_t item) const;
    uint64_t item_bytes(const Group& group, Role role) const;
    bool is_sound(Role role, uint64_t found) const;
    bool check_if_evenly_spaced(const Group& group);
    bool is_lone_item_right(const Group& group) const;
    bool looks_right(const Group& group);
    void check_items(const Group& group, int64_t count) const;
    bool are_close_and_distinct() const;
    void check_no_repeats() const;
    ByteRange range_of_outputs() const;

    const Problem& problem_;
    OperandNames& names_;
    Group only_group_;  // all the items, unless the problem is grouped
    std::span<const Group> groups_;
    bool ascends_ = true, descends_ = true;
    ByteRange written_{};
};

}  // namespace bmm
