// The combining kernel reads one real type with adjacent columns. A term in any other type or layout is
// staged into that form first, a small block at a time, and so is the output.
#include "cpu/driver/epilogue.hpp"

#include "cpu/driver/block_copy.hpp"

namespace bmm::cpu {
namespace {

constexpr int64_t kStageBytes = 2048;

}  // namespace

Epilogue::Epilogue(const Problem& problem, const Variant& variant, const Origin& origin)
    : problem_(problem),
      isa_(*variant.isa),
      origin_(origin),
      sum_type_(variant.sum_type),
      value_type_(sum_type_) {
    if (sum_type_ == BMM_I32) value_type_ = problem.c().type == BMM_I32 ? BMM_F64 : BMM_F32;
    const auto if_used = [&](Role role, bool is_used) {
        return problem.has(role) && is_used ? role : kRoleCount;
    };
    const bool scales_sums = (problem.has(kScaleA) || problem.has(kScaleB)) && !problem.scales_within_sum();
    role_[kSums] = kC;
    role_[kRowScale] = if_used(kScaleA, scales_sums);
    role_[kColumnScale] = if_used(kScaleB, scales_sums);
    role_[kAdded] = if_used(problem.has(kAddend) ? kAddend : kC, problem.reads_addend());
    role_[kBiasSlot] = if_used(kBias, true);
    role_[kOutputScale] = if_used(kScaleC, true);

    stages_output_ = problem.c().type != value_type_ || !are_adjacent(problem.c().col_stride, problem.n);
    is_staged_[kSums] = sum_type_ != value_type_;
    stages_any_ = stages_output_ || is_staged_[kSums];
    only_copies_ = problem.alpha.re == 1 && problem.alpha.im == 0 &&
                   problem.activation == BMM_ACTIVATION_NONE &&
                   (!is_staged_[kSums] || problem.c().type == BMM_I32 || problem.c().type == BMM_F32);
    for (int slot = kSums + 1; slot < kSlotCount; ++slot) {
        is_staged_[slot] = false;
        if (role_[slot] == kRoleCount) continue;
        const Operand& term = problem.operand[role_[slot]];
        const bool has_blocks = (slot == kRowScale && problem.block_a[0] > 1 && term.row_stride != 0) ||
                                (slot == kColumnScale && problem.block_b[1] > 1 && term.col_stride != 0);
        const bool is_readable =
            are_adjacent(term.col_stride, problem.n) || (term.col_stride == 0 && !is_complex(term.type));
        is_staged_[slot] = term.type != value_type_ || !is_readable || has_blocks;
        stages_any_ |= is_staged_[slot];
        only_copies_ = false;
    }
}

void Epilogue::apply(const Item& item, Range rows, Range columns, void* sums, int64_t sums_row_bytes) const {
    const Operand all_sums{sums, sums_row_bytes >> size_shift(sum_type_), 1, sum_type_, false};
    if (only_copies_) {
        const Operand c = operand_at(problem_, item, kC, rows.first, columns.first);
        if (c.data != sums) copy_block(isa_, all_sums, c, rows.size, columns.size);
        return;
    }
    if (!stages_any_) return combine(item, rows, columns, all_sums);

    // Eight rows are enough to transpose with whole vectors.
    const int64_t capacity = kStageBytes >> size_shift(value_type_);
    const int64_t width = std::min(columns.size, capacity / std::min<int64_t>(rows.size, 8) / 16 * 16);
    const int64_t height = capacity / width;
    for (int64_t row = 0; row < rows.size; row += height) {
        for (int64_t column = 0; column < columns.size; column += width) {
            Operand part = all_sums;
            part.data = advance(sums, sum_type_, row * all_sums.row_stride + column);
            combine(item, {rows.first + row, std::min(height, rows.size - row)},
                    {columns.first + column, std::min(width, columns.size - column)}, part);
        }
    }
}

// A scale of A or B that is staged is left at its start, as it has its own coordinates.
Operand Epilogue::source_of(Slot slot, const Item& item, Range rows, Range columns) const {
    if (slot != kRowScale && slot != kColumnScale)
        return operand_at(problem_, item, role_[slot], rows.first, columns.first);
    if (is_staged_[slot]) return operand_at(problem_, item, role_[slot], 0, 0);
    return operand_at(problem_, item, role_[slot], origin_.m + rows.first, origin_.n + columns.first);
}

template <class Real>
Term Epilogue::stage_scale(Slot slot, const Operand& scale, Range rows, Range columns, Real* buffer) const {
    const int parts = parts_of(value_type_);
    const int64_t height = scale.row_stride == 0 ? 1 : rows.size,
                  width = scale.col_stride == 0 ? 1 : columns.size;
    for (int64_t i = 0; i < height; ++i) {
        const int64_t row = slot == kRowScale ? (origin_.m + rows.first + i) / problem_.block_a[0] : i;
        for (int64_t j = 0; j < width; ++j) {
            const int64_t column =
                slot == kColumnScale ? (origin_.n + columns.first + j) / problem_.block_b[1] : j;
            const auto value = static_cast<Real>(
                load_real(scale.data, scale.type, row * scale.row_stride + column * scale.col_stride));
            std::fill_n(buffer + (i * width + j) * parts, parts, value);
        }
    }
    return {reinterpret_cast<const char*>(buffer), height == 1 ? 0 : width * size_of(value_type_),
            width == 1};
}

Term Epilogue::stage(Slot slot, const Operand& source, Range rows, Range columns, char* buffer) const {
    if (slot == kRowScale || slot == kColumnScale || (slot == kOutputScale && is_complex(value_type_))) {
        return alignment_of(value_type_) == 4
                   ? stage_scale(slot, source, rows, columns, reinterpret_cast<float*>(buffer))
                   : stage_scale(slot, source, rows, columns, reinterpret_cast<double*>(buffer));
    }
    const bool is_one_column = source.col_stride == 0 && !is_complex(value_type_);
    const int64_t height = source.row_stride == 0 ? 1 : rows.size, width = is_one_column ? 1 : columns.size;
    copy_block(isa_, source, {buffer, width, 1, value_type_, false}, height, width);
    return {buffer, height == 1 ? 0 : width * size_of(value_type_), is_one_column};
}

void Epilogue::combine(const Item& item, Range rows, Range columns, const Operand& sums) const {
    alignas(64) char buffers[kSlotCount][kStageBytes];
    const int size = size_of(value_type_);
    const auto term = [&](Slot slot) -> Term {
        if (role_[slot] == kRoleCount) return {};
        const Operand source = slot == kSums ? sums : source_of(slot, item, rows, columns);
        if (is_staged_[slot]) return stage(slot, source, rows, columns, buffers[slot]);
        return {static_cast<const char*>(source.data), source.row_stride * size,
                source.col_stride == 0 && !is_complex(value_type_)};
    };
    const Operand c = operand_at(problem_, item, kC, rows.first, columns.first);
    const Operand out = stages_output_ ? Operand{buffers[kSums], columns.size, 1, value_type_, false} : c;
    isa_.real(alignment_of(value_type_))
        .combine({term(kSums), term(kRowScale), term(kColumnScale), term(kAdded), term(kBiasSlot),
                  term(kOutputScale), static_cast<char*>(out.data), out.row_stride * size, rows.size,
                  columns.size * parts_of(value_type_), problem_.alpha, problem_.beta, problem_.activation});
    if (stages_output_) copy_block(isa_, out, c, rows.size, columns.size);
}

}  // namespace bmm::cpu
