// Where the matrices of one batch item lie.
#pragma once

#include <array>

#include "core/problem/problem.hpp"

namespace bmm::cpu {

struct Range {
    int64_t first, size;

    int64_t end() const { return first + size; }
};

// Element (0, 0) of each operand; null for one that is absent or not read.
struct Item {
    void* data[kRoleCount];
};

// The output's batch item with this index. A ragged product's offsets are not applied.
Item item_at(const Problem& problem, int64_t index);

// One of the products that batch reduction sums into `item`.
Item term_at(const Problem& problem, const Item& item, int64_t index);

// Where a slice lies in the whole product, whose coordinates still index packed weights and the scales of A
// and B.
struct Origin {
    int64_t m = 0, n = 0, k = 0;
};

// A part of one batch item, as a product of its own. Adds the part's corner to `origin`.
Problem slice_of(const Problem& problem, int64_t index, Range rows, Range columns, Range terms,
                 Origin& origin);

// The bytes from one item to the next, by role.
using ItemSteps = std::array<int64_t, kRoleCount>;

inline ItemSteps steps_along(const Problem& problem, int dimension) {
    ItemSteps steps;
    for (int role = 0; role < kRoleCount; ++role)
        steps[role] = problem.dimension[dimension].stride[role] * size_of(problem.operand[role].type);
    return steps;
}

// Items that are evenly spaced.
struct ItemRun {
    Item first;
    int64_t count;
    ItemSteps step;
};

// The run that starts at `index`, of at most `limit` items.
ItemRun run_at(const Problem& problem, int64_t index, int64_t limit);

// The part of an operand that starts at (row, column).
inline Operand operand_at(const Problem& problem, const Item& item, Role role, int64_t row, int64_t column) {
    Operand operand = problem.operand[role];
    operand.data =
        advance(item.data[role], operand.type, row * operand.row_stride + column * operand.col_stride);
    return operand;
}

inline Operand transposed(const Operand& operand) {
    return {operand.data, operand.col_stride, operand.row_stride, operand.type, operand.conjugate};
}

// Whether `extent` elements with this stride follow one another.
inline bool are_adjacent(int64_t stride, int64_t extent) {
    return stride == 1 || extent == 1;
}

// Real numbers in one element.
inline int parts_of(bmm_dtype type) {
    return is_complex(type) ? 2 : 1;
}

}  // namespace bmm::cpu
