#include "core/problem/even_batches.hpp"

#include <initializer_list>

namespace bmm {
namespace {

// Fewer items gain nothing.
constexpr int64_t kLeastItems = 8;

bool is_evenly_spaced(const uintptr_t* entries, int64_t count) {
    const uintptr_t step = entries[1] - entries[0];
    if (entries[count - 1] - entries[0] != step * (count - 1)) return false;
    uintptr_t strays = 0;
    for (int64_t i = 1; i < count; ++i) strays |= (entries[i] - entries[i - 1]) ^ step;
    return strays == 0;
}

bool restate_pointer_arrays(Problem& problem) {
    if (!problem.reads_inputs()) return false;
    BatchDimension items = problem.dimension[0];
    for (const Role role : {kA, kB, kC}) {
        const auto* const entries = static_cast<const uintptr_t*>(problem.operand[role].data);
        const auto step = static_cast<int64_t>(entries[1] - entries[0]);
        const int size = size_of(problem.operand[role].type);
        if (items.stride[role] != 1 || step % size != 0 || !is_evenly_spaced(entries, items.extent))
            return false;
        items.stride[role] = step / size;
    }
    for (const Role role : {kA, kB, kC}) problem.operand[role].data = array_entry(problem, role, 0);
    problem.dimension[0] = items;
    return true;
}

// An operand's elements along the direction that is cut: each serves `block` lines, and they lie `stride`
// apart.
struct Cut {
    int64_t stride, block;
};

Cut cut_of(const Problem& problem, Role role) {
    const Operand& operand = problem.operand[role];
    const bool is_of_a = role == kA || role == kScaleA, is_of_b = role == kB || role == kScaleB;
    const bool cuts_terms = problem.addressing == Addressing::kRaggedK,
               cuts_rows = problem.addressing == Addressing::kRaggedM;
    const bool is_cut = cuts_terms ? is_of_a || is_of_b : !(cuts_rows ? is_of_b : is_of_a);
    if (!operand.present() || !is_cut || ((is_of_a || is_of_b) && !problem.reads_inputs())) return {0, 1};
    const int axis = (cuts_terms ? is_of_b : cuts_rows) ? 0 : 1;
    return {axis == 0 ? operand.row_stride : operand.col_stride, role == kScaleA   ? problem.block_a[axis]
                                                                 : role == kScaleB ? problem.block_b[axis]
                                                                                   : 1};
}

bool restate_ragged(Problem& problem) {
    const bool cuts_terms = problem.addressing == Addressing::kRaggedK;
    if (cuts_terms && !problem.reads_inputs()) return true;
    // A group that lay within one block would have its scale applied to the finished sum.
    if (cuts_terms && (problem.is_packed() || problem.scales_within_sum())) return false;
    BatchDimension groups = problem.dimension[0];
    const int64_t first = ragged_offset(problem, 0);
    // If nothing that is read tells the groups apart, they are one.
    const bool are_alike = !problem.reads_inputs() && groups.stride[kAddend] == 0 &&
                           groups.stride[kBias] == 0 && groups.stride[kScaleC] == 0;
    const int64_t size = ragged_offset(problem, are_alike ? groups.extent : 1) - first;
    if (are_alike) groups.extent = 1;
    if (size == 0) return false;
    for (int64_t group = 2, end = first + 2 * size; group <= groups.extent; ++group, end += size) {
        if (ragged_offset(problem, group) != end) return false;
    }
    int64_t starts[kRoleCount];
    for (int role = 0; role < kRoleCount; ++role) {
        const auto [stride, block] = cut_of(problem, static_cast<Role>(role));
        if (stride != 0 && (first % block != 0 || size % block != 0)) return false;
        starts[role] = first / block * stride;
        groups.stride[role] += size / block * stride;
    }
    for (int role = 0; role < kRoleCount; ++role) {
        Operand& operand = problem.operand[role];
        if (operand.present()) operand.data = advance(operand.data, operand.type, starts[role]);
    }
    (cuts_terms ? problem.k : problem.addressing == Addressing::kRaggedM ? problem.m : problem.n) = size;
    problem.dimension[0] = groups;
    return true;
}

}  // namespace

bool restate_if_even(Problem& problem) {
    if (problem.addressing == Addressing::kStrided || problem.addressing == Addressing::kGrouped ||
        problem.is_empty() || problem.batch_count() < kLeastItems)
        return false;
    if (!(problem.is_ragged() ? restate_ragged(problem) : restate_pointer_arrays(problem))) return false;
    problem.addressing = Addressing::kStrided;
    return true;
}

}  // namespace bmm
