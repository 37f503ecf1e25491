#include "core/backend/kernel.hpp"

#include "core/problem/group_sample.hpp"
#include "core/support/hasher.hpp"

namespace bmm {

std::string Kernel::why_not(const Problem& problem, const DeviceProperties& device) const {
    const std::string lacking = features.first_lacking(Features(problem));
    return lacking.empty() ? implementation->refusal(problem, device) : "it does not take " + lacking;
}

uint64_t hash_of(const Problem& problem) {
    Hasher hasher;
    hasher.add(problem.m, problem.n, problem.k, problem.split_k,
               static_cast<int>(problem.addressing) | problem.precision << 4 | problem.activation << 8 |
                   int{problem.batch_invariant} << 12 | int{problem.reads_addend()} << 13 |
                   int{problem.c().type == BMM_I32 && problem.alpha.re == 1} << 14 |
                   problem.batch_rank << 16 | problem.reduce_rank << 24);
    const int rank = problem.batch_rank + problem.reduce_rank;
    for (int d = 0; d < rank; ++d) hasher.add(problem.dimension[d].extent);
    for (int role = 0; role < kRoleCount; ++role) {
        const Operand& operand = problem.operand[role];
        if (!operand.present()) continue;
        const uintptr_t misalignment = reinterpret_cast<uintptr_t>(operand.data) % 16;
        hasher.add(operand.row_stride, operand.col_stride,
                   misalignment | role << 4 | operand.type << 8 | int{operand.conjugate} << 16);
        for (int d = 0; d < rank; ++d) hasher.add(problem.dimension[d].stride[role]);
    }
    if (problem.is_packed()) hasher.add(problem.packed.form);
    if (problem.has(kScaleA)) hasher.add(problem.block_a[0], problem.block_a[1]);
    if (problem.has(kScaleB)) hasher.add(problem.block_b[0], problem.block_b[1]);
    if (problem.addressing == Addressing::kGrouped) {
        hasher.add(problem.group_count);
        for (int64_t g = 0, step = group_sample_step(problem); g < problem.group_count; g += step) {
            const Group& group = problem.groups[g];
            hasher.add(group.m, group.n, group.k, group.count);
            for (const Role role : {kA, kB, kC}) hasher.add(group.row_stride[role], group.col_stride[role]);
        }
    }
    return hasher.value();
}

}  // namespace bmm
