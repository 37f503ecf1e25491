#include "cpu/families/listed_items.hpp"

#include <algorithm>

#include "core/problem/normalise.hpp"
#include "cpu/tiles/pass_contract.hpp"

namespace bmm::cpu {
namespace {

constexpr Role kListedRoles[] = {kA, kB, kC};

bool is_by_rows(const Problem& problem, Role role) {
    return problem.operand[role].col_stride == 1;
}

void* const* entries_of(const Problem& problem, Role role, int64_t first) {
    return static_cast<void* const*>(problem.operand[role].data) + first;
}

}  // namespace

bool ListedItems::can_gather(const Problem& listed) {
    return listed.k > 0 && listed.batch_rank == 1 && std::ranges::all_of(kListedRoles, [&](Role role) {
               const Operand& operand = listed.operand[role];
               return (operand.row_stride == 1 || operand.col_stride == 1) && operand.row_stride >= 0 &&
                      operand.col_stride >= 0 && listed.dimension[0].stride[role] == 1;
           });
}

Problem ListedItems::dense() const {
    Problem problem = listed_;
    problem.addressing = Addressing::kStrided;
    for (const Role role : kListedRoles) {
        Operand& operand = problem.operand[role];
        const int64_t rows = problem.rows_of(role), columns = problem.columns_of(role);
        operand.data = nullptr;
        operand.row_stride = is_by_rows(listed_, role) ? columns : 1;
        operand.col_stride = is_by_rows(listed_, role) ? 1 : rows;
        settle_unused_strides(operand, rows, columns);
        problem.dimension[0].stride[role] = rows * columns;
    }
    return problem;
}

int64_t ListedItems::item_bytes(Role role) const {
    return listed_.rows_of(role) * listed_.columns_of(role) * size_of(listed_.operand[role].type);
}

int64_t ListedItems::scratch_bytes(int64_t items) const {
    int64_t bytes = 0;
    for (const Role role : kListedRoles) bytes += round_up(items * item_bytes(role), kCacheLine);
    return bytes;
}

double ListedItems::cycles_per_item() const {
    constexpr double kPerLine = 3, kPerVector = 1.5;
    double cycles = 0;
    for (const Role role : kListedRoles) {
        const BlockMove move = move_of(role, 1, true, nullptr);
        cycles += static_cast<double>(move.rows) *
                  (kPerLine + kPerVector * static_cast<double>(move.columns) / isa_.vector_bytes);
    }
    return cycles;
}

BlockMove ListedItems::move_of(Role role, int64_t count, bool is_gathered, void* dense) const {
    const Operand lines =
        is_by_rows(listed_, role) ? listed_.operand[role] : transposed(listed_.operand[role]);
    const int64_t bytes = item_bytes(role), stride = lines.row_stride * size_of(lines.type);
    int64_t line_count = is_by_rows(listed_, role) ? listed_.rows_of(role) : listed_.columns_of(role);
    if (stride * line_count == bytes) line_count = 1;
    const int64_t length = bytes / line_count;
    auto* const data = static_cast<char*>(dense);
    return is_gathered ? BlockMove{nullptr, data, stride, length, line_count, length, count, 0, bytes}
                       : BlockMove{data, nullptr, length, stride, line_count, length, count, bytes, 0};
}

void ListedItems::gather(Range items, char* scratch, Item& item) const {
    for (const Role role : kListedRoles) {
        item.data[role] = scratch;
        if (role != kC || (listed_.reads_addend() && !listed_.has(kAddend)))
            isa_.passes->gather_items(move_of(role, items.size, true, scratch),
                                      entries_of(listed_, role, items.first),
                                      listed_.batch_count() - items.first);
        scratch += round_up(items.size * item_bytes(role), kCacheLine);
    }
}

void ListedItems::scatter(Range items, const Item& item) const {
    isa_.passes->scatter_items(move_of(kC, items.size, false, item.data[kC]),
                               entries_of(listed_, kC, items.first), listed_.batch_count() - items.first);
}

}  // namespace bmm::cpu
