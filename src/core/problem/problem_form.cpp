#include "core/problem/problem_form.hpp"

#include <algorithm>
#include <tuple>

namespace bmm {
namespace {

auto form_of(const Problem& problem) {
    return std::tuple(problem.m, problem.n, problem.k, problem.split_k, problem.addressing, problem.precision,
                      problem.activation, problem.batch_invariant, problem.reads_addend(),
                      problem.c().type == BMM_I32 && problem.alpha.re == 1, problem.batch_rank,
                      problem.reduce_rank, problem.is_packed() ? problem.packed.form : 0);
}

auto form_of(const Operand& operand) {
    return std::tuple(operand.type, operand.row_stride, operand.col_stride, operand.conjugate,
                      reinterpret_cast<uintptr_t>(operand.data) % 16);
}

}  // namespace

bool have_same_form(const Problem& left, const Problem& right) {
    if (form_of(left) != form_of(right)) return false;
    for (int role = 0; role < kRoleCount; ++role) {
        if (form_of(left.operand[role]) != form_of(right.operand[role])) return false;
    }
    return memcmp(left.dimension, right.dimension,
                  (left.batch_rank + left.reduce_rank) * sizeof(BatchDimension)) == 0 &&
           (!left.has(kScaleA) || std::ranges::equal(left.block_a, right.block_a)) &&
           (!left.has(kScaleB) || std::ranges::equal(left.block_b, right.block_b));
}

}  // namespace bmm
