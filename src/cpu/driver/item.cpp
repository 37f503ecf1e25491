// Turns batch indices into addresses.
#include "cpu/driver/item.hpp"

#include <algorithm>

namespace bmm::cpu {
namespace {

Item moved(const Problem& problem, Item item, int64_t index, int first_dimension, int end_dimension) {
    const bool indirect = problem.has_pointer_arrays();
    for (int d = end_dimension - 1; d >= first_dimension && index != 0; --d) {
        const BatchDimension& dimension = problem.dimension[d];
        const int64_t outer = index < dimension.extent ? 0 : index / dimension.extent;
        const int64_t coordinate = index - outer * dimension.extent;
        for (int role = 0; role < kRoleCount; ++role) {
            if (item.data[role] == nullptr) continue;
            const bmm_dtype type = indirect && role <= kC ? BMM_I64 : problem.operand[role].type;
            item.data[role] = advance(item.data[role], type, coordinate * dimension.stride[role]);
        }
        index = outer;
    }
    return item;
}

int64_t distance(const void* from, const void* to) {
    return static_cast<int64_t>(reinterpret_cast<uintptr_t>(to) - reinterpret_cast<uintptr_t>(from));
}

}  // namespace

Item item_at(const Problem& problem, int64_t index) {
    Item item;
    for (int role = 0; role < kRoleCount; ++role) {
        const bool is_used = problem.operand[role].present() && (role >= kC || problem.k != 0);
        item.data[role] = is_used ? problem.operand[role].data : nullptr;
    }
    item = moved(problem, item, index, 0, problem.batch_rank);
    for (int role = kA; role <= kC && problem.has_pointer_arrays(); ++role) {
        if (item.data[role] == nullptr) continue;
        const int64_t position =
            static_cast<void**>(item.data[role]) - static_cast<void**>(problem.operand[role].data);
        item.data[role] = array_entry(problem, static_cast<Role>(role), position);
    }
    return item;
}

Item term_at(const Problem& problem, const Item& item, int64_t index) {
    return moved(problem, item, index, problem.batch_rank, problem.batch_rank + problem.reduce_rank);
}

Problem slice_of(const Problem& problem, int64_t index, Range rows, Range columns, Range terms,
                 Origin& origin) {
    Problem slice = problem;
    slice.addressing = Addressing::kStrided;
    slice.batch_rank = 0;
    slice.m = rows.size;
    slice.n = columns.size;
    slice.k = terms.size;
    origin = {origin.m + rows.first, origin.n + columns.first, origin.k + terms.first};
    const Item item = item_at(problem, index);
    for (int number = 0; number < kRoleCount; ++number) {
        const auto role = static_cast<Role>(number);
        const bool stays = role == kScaleA || role == kScaleB || item.data[role] == nullptr;
        const int64_t row = role == kB ? terms.first : rows.first,
                      column = role == kA ? terms.first : columns.first;
        slice.operand[role].data =
            stays ? item.data[role] : operand_at(problem, item, role, row, column).data;
    }
    if (slice.k == 0) {
        slice.alpha = {0, 0};
        slice.operand[kScaleA] = slice.operand[kScaleB] = {};
    }
    return slice;
}

ItemRun run_at(const Problem& problem, int64_t index, int64_t limit) {
    ItemRun run{item_at(problem, index), 1, {}};
    if (limit == 1) return run;
    const BatchDimension& innermost = problem.dimension[problem.batch_rank - 1];
    run.step = steps_along(problem, problem.batch_rank - 1);
    if (!problem.has_pointer_arrays()) {
        run.count = std::min(limit, innermost.extent - index % innermost.extent);
        return run;
    }
    // Pointer arrays are often filled from strided batches.
    const auto gap = [&](int role, int64_t i) {
        const int64_t stride = innermost.stride[role];
        void* const* entry = static_cast<void* const*>(problem.operand[role].data) + (index + i) * stride;
        return distance(entry[-stride], entry[0]);
    };
    for (int role = kA; role <= kC; ++role) run.step[role] = gap(role, 1);
    for (run.count = 2; run.count < limit; ++run.count) {
        if (gap(kA, run.count) != run.step[kA] || gap(kB, run.count) != run.step[kB] ||
            gap(kC, run.count) != run.step[kC])
            break;
    }
    return run;
}

}  // namespace bmm::cpu
