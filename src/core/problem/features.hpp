// What a product asks of a kernel, and what a kernel declares that it can do. A kernel is offered only the
// products whose every feature it has declared, so a new type, operand or option is refused until someone
// writes the code for it. That is why the sets below spell out their members.
#pragma once

#include <string>

#include "core/problem/problem.hpp"

namespace bmm {

// The features that are not simply the value of a field.
enum class Need {
    kBatchDimensions,  // more than one
    kBatchReduction,
    kEmptySum,
    kScalesWithinSum,
    kBeta,
    kFixedOrder,  // batch-invariant mode, for sums that are rounded
};

// Each role is an aspect of a product too, whose values are its operand's types.
enum Aspect : int {
    kAddressingAspect = kRoleCount,
    kPrecisionAspect,
    kActivationAspect,
    kNeedAspect,
    kAspectCount
};

class Features {
public:
    constexpr Features() = default;
    constexpr Features(int aspect, ValueSet values) { values_[aspect] = values; }

    explicit Features(const Problem& problem) {
        // No operand, and no activation, ask for nothing.
        const auto unless_zero = [](int32_t value) { return set_of(value) & ~set_of(0); };
        for (int role = 0; role < kRoleCount; ++role) values_[role] = unless_zero(problem.operand[role].type);
        values_[kAddressingAspect] = set_of(problem.addressing);
        values_[kPrecisionAspect] = set_of(problem.precision);
        values_[kActivationAspect] = unless_zero(problem.activation);
        const auto need = [](Need which, bool is_needed) { return is_needed ? set_of(which) : 0; };
        values_[kNeedAspect] =
            need(Need::kBatchDimensions, problem.batch_rank > 1) |
            need(Need::kBatchReduction, problem.reduce_rank > 0) | need(Need::kEmptySum, problem.k == 0) |
            need(Need::kScalesWithinSum,
                 (values_[kScaleA] | values_[kScaleB]) != 0 && problem.scales_within_sum()) |
            need(Need::kBeta, problem.reads_addend()) |
            need(Need::kFixedOrder, problem.batch_invariant && problem.sum_type() != BMM_I32);
    }

    constexpr Features operator|(Features other) const {
        for (int aspect = 0; aspect < kAspectCount; ++aspect) other.values_[aspect] |= values_[aspect];
        return other;
    }

    constexpr Features only_if(bool condition) const { return condition ? *this : Features(); }

    constexpr ValueSet values(int aspect) const { return values_[aspect]; }

    constexpr bool includes(const Features& needed) const {
        ValueSet lacking = 0;
        for (int aspect = 0; aspect < kAspectCount; ++aspect)
            lacking |= needed.values_[aspect] & ~values_[aspect];
        return lacking == 0;
    }

    // The first of `needed` that is not among these, as in "a of f16". Empty if all are.
    std::string first_lacking(const Features& needed) const;

private:
    ValueSet values_[kAspectCount] = {};
};

namespace feature {

constexpr Features kStrided{kAddressingAspect, set_of(Addressing::kStrided)},
    kPointerArrays{kAddressingAspect, set_of(Addressing::kPointerArray)},
    kRaggedOutput{kAddressingAspect, set_of(Addressing::kRaggedM, Addressing::kRaggedN)},
    kRaggedSum{kAddressingAspect, set_of(Addressing::kRaggedK)},
    kGroups{kAddressingAspect, set_of(Addressing::kGrouped)};

constexpr Features kBatchDimensions{kNeedAspect, set_of(Need::kBatchDimensions)},
    kBatchReduction{kNeedAspect, set_of(Need::kBatchReduction)},
    kEmptySum{kNeedAspect, set_of(Need::kEmptySum)},
    kScalesWithinSum{kNeedAspect, set_of(Need::kScalesWithinSum)}, kBeta{kNeedAspect, set_of(Need::kBeta)},
    kFixedOrder{kNeedAspect, set_of(Need::kFixedOrder)};

// Batches whose items have one size, those whose items differ, and both.
constexpr Features kEvenBatches = kStrided | kPointerArrays | kBatchDimensions,
                   kUnevenBatches = kRaggedOutput | kRaggedSum | kGroups,
                   kBatches = kEvenBatches | kUnevenBatches;

// The signed bytes, what with_narrow_type() can read as f32, and all that load_as() can.
constexpr ValueSet kByteTypes = set_of(BMM_I8, BMM_F8E4M3, BMM_F8E5M2),
                   kNarrowTypes = set_of(BMM_F32, BMM_F16, BMM_BF16, BMM_U8) | kByteTypes,
                   kLoadedTypes = kNarrowTypes | set_of(BMM_I32, BMM_F64, BMM_C64, BMM_C128);

// Multiplied without rounding them, which also meets the precisions that permit rounding.
constexpr Features inputs(ValueSet of_a, ValueSet of_b) {
    return Features(kA, of_a) | Features(kB, of_b) |
           Features(kPrecisionAspect, set_of(BMM_PRECISION_FULL, BMM_PRECISION_TF32, BMM_PRECISION_TF32X3,
                                             BMM_PRECISION_INT16, BMM_PRECISION_INT8));
}

constexpr Features inputs(ValueSet of_both) {
    return inputs(of_both, of_both);
}

constexpr Features kF32Operands = Features(kA, set_of(BMM_F32)) | Features(kB, set_of(BMM_F32)),
                   kTf32Inputs = kF32Operands | Features(kPrecisionAspect, set_of(BMM_PRECISION_TF32)),
                   kTf32x3Inputs = kTf32Inputs | Features(kPrecisionAspect, set_of(BMM_PRECISION_TF32X3));

// The inputs that Problem::sum_type() may sum in this type.
constexpr ValueSet types_summed_as(bmm_dtype sum_type) {
    if (sum_type == BMM_F32) return kNarrowTypes;
    if (sum_type == BMM_F64) return set_of(BMM_F64) | kIntegerBytes;
    return sum_type == BMM_I32 ? kIntegerBytes : set_of(sum_type);
}

constexpr Features kInputScales = Features(kScaleA, set_of(BMM_F32)) | Features(kScaleB, set_of(BMM_F32));

// All that each backend's shared epilogue does.
constexpr Features kEpilogue =
    Features(kC, kLoadedTypes) | Features(kAddend, kLoadedTypes) | Features(kBias, kLoadedTypes) | kBeta |
    kInputScales | Features(kScaleC, set_of(BMM_F32)) |
    Features(kActivationAspect,
             set_of(BMM_ACTIVATION_RELU, BMM_ACTIVATION_GELU, BMM_ACTIVATION_GELU_TANH, BMM_ACTIVATION_SILU));

constexpr Features scales_of(ValueSet types) {
    return Features(kScaleA, types) | Features(kScaleB, types) | Features(kScaleC, types);
}

constexpr Features kPackedWeights{kB, set_of(BMM_PACKED)};

// Every kind of sum, as the generic kernels take them.
constexpr Features kSums = kBatchReduction | kEmptySum | kScalesWithinSum | kFixedOrder;

}  // namespace feature
}  // namespace bmm
