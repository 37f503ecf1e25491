#include "dispatch/tuning/rotation.hpp"

#include <algorithm>

#include "core/problem/operand_views.hpp"
#include "core/weights/layout.hpp"

namespace bmm {
namespace {

View bytes_of_weights(const Problem& problem) {
    const int64_t bytes = span_of(view_of(problem, kB)).highest + problem.packed.layout->matrix_bytes;
    return {problem.b().data, BMM_U8, 1, {bytes}, {1}};
}

}  // namespace

Rotation::Rotation(Queue& queue, const Problem& problem, int64_t cache_bytes)
    : turns_{{problem.a().data, problem.b().data}} {
    constexpr int64_t kAlignment = 256, kMostCopies = 512;
    if (problem.has_pointer_arrays() || !problem.reads_inputs()) return;
    const View views[] = {view_of(problem, kA),
                          problem.is_packed() ? bytes_of_weights(problem) : view_of(problem, kB)};
    int64_t places[2], bytes = 0;  // of element 0 of each, within one copy of both
    for (const Role role : {kA, kB}) {
        const Span span = span_of(views[role]);
        const int64_t size = size_of(views[role].type);
        if (span.highest - span.lowest >= 2 * cache_bytes / size) return;
        const auto misalignment =
            static_cast<int64_t>(reinterpret_cast<uintptr_t>(views[role].data) % kAlignment);
        places[role] = bytes + round_up(-span.lowest * size, kAlignment) + misalignment;
        bytes = round_up(places[role] + (span.highest + 1) * size, kAlignment);
    }
    const int64_t copies = std::min(2 * cache_bytes / bytes, kMostCopies);
    if (copies == 0) return;
    memory_ = queue.allocate(copies * bytes);
    for (int64_t copy = 0; copy < copies; ++copy) {
        Inputs& inputs = turns_.emplace_back();
        for (const Role role : {kA, kB}) {
            View destination = views[role];
            destination.data = inputs.data[role] =
                static_cast<char*>(memory_.get()) + copy * bytes + places[role];
            queue.run(copy_operation(destination, views[role]));
        }
    }
}

void Rotation::turn(Problem& problem) {
    for (const Role role : {kA, kB}) problem.operand[role].data = turns_[next_].data[role];
    next_ = (next_ + 1) % turns_.size();
}

}  // namespace bmm
