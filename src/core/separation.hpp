// Gives a call the result that it would have if its inputs had been copied first, by copying those that its
// output would overwrite.
#pragma once

#include "core/describe.hpp"
#include "core/device.hpp"
#include "core/operand_views.hpp"

namespace bmm {

// Dense memory with a view's shape, which work queued in the object's lifetime may use.
class TemporaryView {
public:
    // The axes keep their order in memory, and lines that were aligned stay so: the same kernels serve it.
    TemporaryView(Queue& queue, const View& like);

    const View& view() const { return view_; }

private:
    View view_;
    std::shared_ptr<void> memory_;
};

TemporaryView copy_aside(Queue& queue, const View& source);

// The few comparisons that most products need. False means that Separation has nothing to do.
BMM_INLINE bool may_need_separation(const Problem& problem) {
    if (problem.addressing != Addressing::kStrided || !problem.is_plain()) return true;
    const ByteRange c = range_of(problem, kC);
    return c.meets(range_of(problem, kA)) || c.meets(range_of(problem, kB));
}

// Points a described product at copies of whatever it both reads and writes. Keep it until the product is
// queued.
class Separation {
public:
    // If `is_on_host`, the offsets and pointer arrays can be read, so they are checked too.
    Separation(Problem& problem, Queue& queue, bool is_on_host, OperandNames& names);

private:
    void separate_from_strided_output();
    void separate_from_listed_outputs(OperandNames& names);
    void copy_operand(Role role);
    View copy(const View& source);

    Problem& problem_;
    Queue& queue_;
    std::vector<TemporaryView> copies_;
};

}  // namespace bmm
