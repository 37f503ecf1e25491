#include "cpu/driver/scales.hpp"

#include <algorithm>

#include "core/problem/scale_grid.hpp"
#include "cpu/tiles/pass_contract.hpp"

namespace bmm::cpu {
namespace {

template <class Real, int kParts, class Scale>
void multiply_by_scales(const InstructionSet& isa, Real* packed, const Scale* scales, const ScaleAxis& outer,
                        const ScaleAxis& inner) {
    if constexpr (std::is_same_v<Real, float> && kParts == 1)
        return isa.passes->scale_f32({packed, scales, outer, inner});
    const int64_t first_block = inner.first / inner.block;
    int64_t outer_block = outer.first / outer.block, left_in_block = outer.block - outer.first % outer.block;
    for (int64_t i = 0; i < outer.size; ++i, --left_in_block) {
        if (left_in_block == 0) {
            left_in_block = outer.block;
            ++outer_block;
        }
        Real* __restrict line = packed + i * outer.packed_stride * kParts;
        const Scale* scale = scales + outer_block * outer.scale_stride + first_block * inner.scale_stride;
        if (inner.block == 1 && inner.scale_stride == 1) {
            for (int64_t j = 0; j < inner.size * kParts; ++j) line[j] *= scale[j / kParts];
            continue;
        }
        int64_t length =
            inner.scale_stride == 0 ? inner.size : inner.block - (inner.first - first_block * inner.block);
        for (int64_t j = 0; j < inner.size; j += length, length = inner.block, scale += inner.scale_stride) {
            length = std::min(length, inner.size - j);
            const Real factor = *scale;
            for (int64_t at = j * kParts; at < (j + length) * kParts; ++at) line[at] *= factor;
        }
    }
}

// Scales that are not f32 are first converted, a rectangle at a time.
template <class Real, int kParts>
void multiply_by_any_scales(const InstructionSet& isa, void* data, const void* scales, bmm_dtype type,
                            const ScaleAxis& outer, const ScaleAxis& inner) {
    auto* const packed = static_cast<Real*>(data);
    if (type == BMM_F32)
        return multiply_by_scales<Real, kParts>(isa, packed, static_cast<const float*>(scales), outer, inner);
    static constexpr int64_t kSide = 32;
    Real converted[kSide * kSide];
    // Up to kSide blocks from `done` on, numbered from 0, and how many they are.
    const auto part_of = [](const ScaleAxis& axis, int64_t done, int64_t stride) {
        const int64_t within = (axis.first + done) % axis.block, left = axis.size - done;
        const int64_t blocks =
            axis.scale_stride == 0 ? 1 : std::min(kSide, (within + left - 1) / axis.block + 1);
        const int64_t size = blocks < kSide ? left : std::min(left, kSide * axis.block - within);
        return std::pair(
            ScaleAxis{within, size, axis.block, axis.scale_stride == 0 ? 0 : stride, axis.packed_stride},
            blocks);
    };
    const auto offset_of = [](const ScaleAxis& axis, int64_t done) {
        return (axis.first + done) / axis.block * axis.scale_stride;
    };
    for (int64_t i = 0; i < outer.size;) {
        const auto [down, rows] = part_of(outer, i, kSide);
        for (int64_t j = 0; j < inner.size;) {
            const auto [across, columns] = part_of(inner, j, 1);
            copy_block(isa,
                       {advance(scales, type, offset_of(outer, i) + offset_of(inner, j)), outer.scale_stride,
                        inner.scale_stride, type, false},
                       {converted, kSide, 1, kTypeOf<Real>, false}, rows, columns);
            multiply_by_scales<Real, kParts>(isa, packed + (i * outer.packed_stride + j) * kParts, converted,
                                             down, across);
            j += across.size;
        }
        i += down.size;
    }
}

}  // namespace

void apply_scales(const Problem& problem, const InstructionSet& isa, const Origin& origin, Role role,
                  const Item& item, Range lines, Range terms, const Operand& packed, const Repeat& items) {
    const ScaleGrid grid(problem, scale_of(role));
    ScaleAxis outer{lines.first + (role == kA ? origin.m : origin.n), lines.size, grid.line_block,
                    grid.line_stride, packed.row_stride};
    ScaleAxis inner{terms.first + origin.k, terms.size, grid.term_block, grid.term_stride, packed.col_stride};
    if (inner.packed_stride != 1 || (inner.size == 1 && outer.packed_stride == 1)) std::swap(inner, outer);
    const bmm_dtype type = problem.operand[scale_of(role)].type;
    const auto* const scales = static_cast<const char*>(item.data[scale_of(role)]);
    if (packed.type == BMM_F32 && type == BMM_F32)
        return isa.passes->scale_f32(
            {packed.data, scales, outer, inner, items.count, items.to_step, items.from_step});
    const auto multiply = packed.type == BMM_F32   ? multiply_by_any_scales<float, 1>
                          : packed.type == BMM_C64 ? multiply_by_any_scales<float, 2>
                          : packed.type == BMM_F64 ? multiply_by_any_scales<double, 1>
                                                   : multiply_by_any_scales<double, 2>;
    for (int64_t i = 0; i < items.count; ++i)
        multiply(isa, static_cast<char*>(packed.data) + i * items.to_step, scales + i * items.from_step, type,
                 outer, inner);
}

}  // namespace bmm::cpu
