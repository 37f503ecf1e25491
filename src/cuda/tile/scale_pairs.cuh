// Multiplies a block's sum by a scale of A and a scale of B, whose product may lie outside f32's range.
#pragma once

#include <cfloat>

#include "core/types/arithmetic.hpp"
#include "cuda/ptx/memory.cuh"

namespace bmm::cuda {

BMM_DEVICE bool is_normal(float value) {
    return fabsf(value) >= FLT_MIN && fabsf(value) <= FLT_MAX;
}

// The product of two such scales is normal, so a kernel that has only these can simply multiply them.
BMM_DEVICE bool is_moderate(float scale) {
    return fabsf(scale) >= 0x1p-63F && fabsf(scale) <= 0x1p63F;
}

// Two factors to apply one after the other. They are 1 and the scales' product if that is normal, which gives
// the bits of the simple way. Otherwise they are the scales, in an order that swapping A and B keeps.
struct ScalePair {
    float first = 1, second = 1;

    BMM_DEVICE static ScalePair of(float of_a, float of_b) {
        const float both = of_a * of_b;
        const bool a_leads = fabsf(of_a) < fabsf(of_b), is_one_factor = is_normal(both);
        return {is_one_factor ? 1 : a_leads ? of_a : of_b, is_one_factor ? both : a_leads ? of_b : of_a};
    }

    // Reads them afresh each time, so that a rare branch keeps none in registers.
    BMM_DEVICE static ScalePair at(const volatile float* of_a, const volatile float* of_b) {
        return of(*of_a, *of_b);
    }

    BMM_DEVICE float times(float value) const { return value * first * second; }
    BMM_DEVICE float add(float sum, float total) const { return multiply_add(sum * first, second, total); }
};

// Whether some lane of the warp needs a ScalePair.
BMM_DEVICE bool any_lane_is_extreme(bool has_only_usual_scales) {
    return __builtin_expect(__any_sync(kAllLanes, !has_only_usual_scales), 0) != 0;
}

}  // namespace bmm::cuda
