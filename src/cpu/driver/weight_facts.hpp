// What the tiles need to know of a product's weights, which are packed or are an ordinary B of bytes.
#pragma once

#include <numeric>

#include "core/problem/problem.hpp"
#include "cpu/tiles/weight_contract.hpp"

namespace bmm::cpu {

struct WeightFacts {
    explicit WeightFacts(const Problem& problem) {
        if (!problem.is_packed()) {
            zero = problem.b().type == BMM_I8 ? 128 : 0;
            if (problem.scale_b_changes_along_k())
                block_terms = static_cast<int>(std::gcd(problem.block_b[0], kStripTerms));
        } else {
            const WeightLayout& layout = *problem.packed.layout;
            codes = layout.codes;
            zero = layout.is_biased ? 128 : codes == Codes::kFp4 ? kFp4Bias : static_cast<int>(layout.zero);
            has_zeros = layout.has(kZeroPlane);
            has_offsets = layout.has(kOffsetPlane);
            has_scales = layout.has(kScalePlane) || codes == Codes::kFp4;
            for (const Plane& plane : layout.plane) {
                if (plane.blocks > 1) block_terms = static_cast<int>(std::gcd(plane.term_block, block_terms));
            }
            // Zero points that f32 would round go into each weight in two parts, unless A's own rounding
            // hides that. In batch-invariant mode, other columns' values must not decide it.
            const bool may_be_wide = problem.batch_invariant
                                         ? has_zeros && size_of(layout.plane[kZeroPlane].type) >= 4 &&
                                               layout.plane[kZeroPlane].type != BMM_F32
                                         : layout.has_wide_zeros;
            if (may_be_wide && problem.precision == BMM_PRECISION_FULL) block_terms = 1;
        }
        has_scales = has_scales || (problem.has(kScaleB) && problem.scales_within_sum());
    }

    // Whether a tile can scale whole blocks' sums.
    bool has_even_blocks() const { return block_terms >= kLeastBlockTerms; }

    Codes codes = Codes::kByte;
    int zero;                       // that tiles take off every code
    int block_terms = kStripTerms;  // over which no scale, zero point or offset changes
    bool has_scales = false, has_zeros = false, has_offsets = false;
};

// Four panels that a thread multiplies together, counted in the product's own columns.
struct PanelGroup {
    int64_t first, step;
    int count;

    int64_t first_column(int panel) const { return (first + panel * step) * kPanelColumns; }
};

}  // namespace bmm::cpu
