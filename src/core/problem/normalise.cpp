#include "core/problem/normalise.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace bmm {
namespace {

void drop_what_is_not_read(Problem& problem) {
    if (!problem.reads_inputs()) {
        problem.k = 0;
        problem.alpha = {0, 0};
        problem.reduce_rank = 0;
        drop_operand(problem, kScaleA);
        drop_operand(problem, kScaleB);
    }
    if (problem.has(kAddend) && !problem.reads_addend()) drop_operand(problem, kAddend);
}

void erase_dimension(Problem& problem, int d) {
    BatchDimension* const dimensions = problem.dimension;
    std::copy(dimensions + d + 1, dimensions + problem.batch_rank + problem.reduce_rank, dimensions + d);
    --(d < problem.batch_rank ? problem.batch_rank : problem.reduce_rank);
}

bool continues(const BatchDimension& outer, const BatchDimension& inner) {
    for (int role = 0; role < kRoleCount; ++role) {
        if (!steps_over(outer.stride[role], inner.extent, inner.stride[role])) return false;
    }
    return true;
}

// Reduced dimensions keep their order, which is that of the sum. They also shape a long sum's spans, so in
// invariant mode the strides must not merge them.
void sort_and_merge(Problem& problem) {
    BatchDimension* const dimensions = problem.dimension;
    for (int sorted = 1; sorted < problem.batch_rank; ++sorted) {
        for (int d = sorted;
             d > 0 && std::abs(dimensions[d - 1].stride[kC]) < std::abs(dimensions[d].stride[kC]); --d) {
            std::swap(dimensions[d - 1], dimensions[d]);
        }
    }
    for (int d = problem.batch_rank + problem.reduce_rank - 1; d > 0; --d) {
        if (d == problem.batch_rank || (d > problem.batch_rank && problem.batch_invariant)) continue;
        if (!continues(dimensions[d - 1], dimensions[d])) continue;
        dimensions[d].extent *= dimensions[d - 1].extent;
        erase_dimension(problem, d - 1);
    }
}

// One of the output's two directions.
struct Direction {
    int64_t Problem::* size;
    int64_t Operand::* stride;
    Role other_input, other_scale;  // these do not vary along it
    Role scale;
};
constexpr Direction kRows{&Problem::m, &Operand::row_stride, kB, kScaleB, kScaleA};
constexpr Direction kColumns{&Problem::n, &Operand::col_stride, kA, kScaleA, kScaleB};

bool fold(Problem& problem, const BatchDimension& dimension, const Direction& direction) {
    if (dimension.stride[direction.other_input] != 0 || dimension.stride[direction.other_scale] != 0)
        return false;
    int64_t& size = problem.*direction.size;
    for (int role = 0; role < kRoleCount; ++role) {
        if (role == direction.other_input || role == direction.other_scale) continue;
        int64_t& stride = problem.operand[role].*direction.stride;
        if (size == 1) {
            stride = dimension.stride[role];
            continue;
        }
        int64_t extent = size;
        if (role == direction.scale && stride != 0) {
            const int64_t block = role == kScaleA ? problem.block_a[0] : problem.block_b[1];
            if (size % block != 0) return false;
            extent = size / block;
        }
        if (!steps_over(dimension.stride[role], extent, stride)) return false;
    }
    size *= dimension.extent;
    return true;
}

bool fold_into_k(Problem& problem, const BatchDimension& dimension) {
    Operand& a = problem.operand[kA];
    Operand& b = problem.operand[kB];
    if (problem.k == 1) {
        a.col_stride = dimension.stride[kA];
        b.row_stride = dimension.stride[kB];
    } else if (!steps_over(dimension.stride[kA], problem.k, a.col_stride) ||
               !steps_over(dimension.stride[kB], problem.k, b.row_stride)) {
        return false;
    }
    problem.k *= dimension.extent;
    return true;
}

[[gnu::noinline]] void simplify_batch(Problem& problem) {
    for (int d = problem.batch_rank + problem.reduce_rank - 1; d >= 0; --d) {
        if (problem.dimension[d].extent == 1) erase_dimension(problem, d);
    }
    sort_and_merge(problem);
    // A longer k is cut into other blocks, so in invariant mode the strides must not decide it.
    if (problem.reduce_rank > 0 && !problem.batch_invariant && !problem.scales_within_sum() &&
        !problem.is_packed()) {
        for (int d = problem.batch_rank + problem.reduce_rank - 1; d >= problem.batch_rank; --d) {
            if (fold_into_k(problem, problem.dimension[d])) erase_dimension(problem, d);
        }
    }
    for (int d = problem.batch_rank - 1; d >= 0; --d) {
        const BatchDimension& dimension = problem.dimension[d];
        if (fold(problem, dimension, kRows) || (!problem.is_packed() && fold(problem, dimension, kColumns)))
            erase_dimension(problem, d);
    }
}

bool is_better_transposed(const Problem& problem) {
    if (problem.m == 1) return false;
    const Operand& c = problem.c();
    return problem.n == 1 || (c.col_stride != 1 && std::abs(c.row_stride) <= std::abs(c.col_stride));
}

}  // namespace

void drop_operand(Problem& problem, Role role) {
    problem.operand[role] = {};
    for (int d = 0; d < problem.batch_rank + problem.reduce_rank; ++d) problem.dimension[d].stride[role] = 0;
}

void transpose(Problem& problem) {
    Operand* const operands = problem.operand;
    std::swap(problem.m, problem.n);
    std::swap(operands[kA], operands[kB]);
    for (const Role role : {kA, kB, kC}) std::swap(operands[role].row_stride, operands[role].col_stride);
    for (int d = 0; d < problem.batch_rank + problem.reduce_rank; ++d) {
        int64_t* const strides = problem.dimension[d].stride;
        std::swap(strides[kA], strides[kB]);
        std::swap(strides[kScaleA], strides[kScaleB]);
    }
    if (problem.addressing == Addressing::kRaggedM) {
        problem.addressing = Addressing::kRaggedN;
    } else if (problem.addressing == Addressing::kRaggedN) {
        problem.addressing = Addressing::kRaggedM;
    }
    if (problem.is_plain()) return;
    std::swap(operands[kScaleA], operands[kScaleB]);
    for (int role = kAddend; role < kRoleCount; ++role)
        std::swap(operands[role].row_stride, operands[role].col_stride);
    std::swap(problem.block_a[0], problem.block_b[1]);
    std::swap(problem.block_a[1], problem.block_b[0]);
}

bool normalise(Problem& problem) {
    if (problem.is_empty()) return false;
    if (problem.addressing == Addressing::kGrouped) return true;
    drop_what_is_not_read(problem);
    if (problem.addressing == Addressing::kStrided && problem.batch_rank + problem.reduce_rank > 0)
        simplify_batch(problem);
    if (is_better_transposed(problem) && may_transpose(problem)) transpose(problem);
    if (problem.m == 1 || problem.n == 1 || problem.k <= 1) {
        settle_unused_strides(problem.operand[kA], problem.m, problem.k);
        if (!problem.is_packed()) settle_unused_strides(problem.operand[kB], problem.k, problem.n);
        settle_unused_strides(problem.operand[kC], problem.m, problem.n);
    }
    return true;
}

Problem problem_of_group(const Problem& grouped, const Group& group) {
    Problem problem = grouped;
    problem.addressing = Addressing::kPointerArray;
    problem.m = group.m;
    problem.n = group.n;
    problem.k = group.k;
    problem.alpha = group.alpha;
    problem.beta = group.beta;
    problem.dimension[0].extent = group.count;
    for (int role = 0; role < kRoleCount; ++role) {
        Operand& operand = problem.operand[role];
        if (operand.data != nullptr) {
            operand.data = advance(operand.data, role <= kC ? BMM_I64 : operand.type,
                                   group.first * problem.dimension[0].stride[role]);
        }
        if (role > kC) continue;
        operand.row_stride = group.row_stride[role];
        operand.col_stride = group.col_stride[role];
        operand.conjugate = role != kC && group.conjugate[role];
    }
    normalise(problem);
    return problem;
}

}  // namespace bmm
