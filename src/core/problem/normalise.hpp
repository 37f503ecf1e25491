// Rewrites a valid problem into the form that kernels expect. It touches no operand.
#pragma once

#include "core/problem/problem.hpp"

namespace bmm {

// Returns false if the output is empty. Otherwise, afterwards:
// - m, n and the batch count are at least 1. If A and B must not be read, k is 0, alpha is 0, and there are
//   no scales on them and no reduced dimensions. If beta is 0 there is no addend.
// - A strided problem has no batch dimension of extent 1. They are sorted by C's stride, largest first,
//   merged where all operands agree, and folded into m, n or k where the strides line up.
// - C has a unit column stride if either of its strides was 1, and a vector output is a row: n is 1 only if m
//   is. (Not so for a batch-invariant complex product, whose bits a swap of A and B would change.)
// - Along an extent of 1, A, B and C have stride 1, or 0 if their other stride is 1; other operands have 0.
// - Packed weights stay B and whole: such a problem is never transposed, and nothing is folded into n or k.
// A grouped problem is left as describe_groups() made it: transposed if it was column-major.
bool normalise(Problem& problem);

// Whether the problem has a transpose, and that is certain to give the same bits or need not.
inline bool may_transpose(const Problem& problem) {
    return !problem.is_packed() && !(problem.batch_invariant && is_complex(problem.c().type));
}

// Makes a vector look contiguous to kernels of either operand order, and aligned if it can be.
inline void settle_unused_strides(Operand& operand, int64_t rows, int64_t columns) {
    if (columns <= 1) operand.col_stride = rows > 1 && operand.row_stride == 1 ? 0 : 1;
    if (rows <= 1) operand.row_stride = operand.col_stride == 1 ? 0 : 1;
}

void drop_operand(Problem& problem, Role role);

// Restates the problem as its transpose: C' = B' @ A'. Leaves a grouped problem's groups to the caller.
void transpose(Problem& problem);

// One group of a grouped problem, as a normalised pointer-array problem.
Problem problem_of_group(const Problem& grouped, const Group& group);

}  // namespace bmm
