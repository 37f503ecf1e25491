#include "cuda/plan/refusals.hpp"

#include "core/weights/layout.hpp"
#include "cuda/plan/spans.hpp"

namespace bmm::cuda {
namespace {

// Where this holds, some mma kernel accepts the problem whatever its sizes, strides and addressing.
bool is_invariant_on_tensor_cores(const Problem& problem, const DeviceProperties& device) {
    const bmm_dtype a = problem.a().type, b = problem.b().type;
    if (problem.k == 0) return false;
    if (problem.scales_within_sum()) {
        const bool is_8bit =
            (is_fp8(a) && is_fp8(b)) || (a == BMM_I8 && b == BMM_I8 && problem.sum_type() == BMM_F32);
        return is_8bit && device.code_architecture >= 80 &&
               block_scale_refusal(problem, kScaledTileDepth) == nullptr;
    }
    if (a == BMM_F16 && b == BMM_F16) return true;
    if (device.code_architecture < 80) return false;
    return (a == BMM_BF16 && b == BMM_BF16) || (is_fp8(a) && is_fp8(b)) ||
           problem.precision == BMM_PRECISION_TF32;
}

// Likewise, some `weights` kernel.
bool is_invariant_in_weights_family(const Problem& problem, const DeviceProperties& device) {
    const bool needs_bf16 = problem.a().type == BMM_BF16 || problem.a().type == BMM_F32;
    return problem.k > 0 && problem.reduce_rank == 0 && !problem.scales_within_sum() &&
           (!needs_bf16 || device.code_architecture >= 80) && weight_codes_refusal(problem) == nullptr;
}

SumOrder fixed_order(const Problem& problem, const DeviceProperties& device) {
    if (problem.is_packed())
        return is_invariant_in_weights_family(problem, device) ? SumOrder::kWeights : SumOrder::kSequential;
    return is_invariant_on_tensor_cores(problem, device) ? SumOrder::kMmaSync : SumOrder::kSequential;
}

}  // namespace

const char* weight_codes_refusal(const Problem& problem) {
    const WeightLayout& layout = *problem.packed.layout;
    if (layout.in_rows || layout.codes > Codes::kByte || problem.sum_type() != BMM_F32)
        return "it needs 4-bit or integer codes, with scales or zero points";
    if (layout.codes == Codes::kFp4 && layout.has(kZeroPlane)) return "it takes no zero points for fp4";
    for (const Plane& plane : layout.plane) {
        if (!plane.present()) continue;
        if (size_of(plane.type) > 4) return "it needs scales and zero points of at most 32 bits";
        if (plane.blocks > 1 &&
            (plane.term_block < 16 || !std::has_single_bit(static_cast<uint64_t>(plane.term_block))))
            return "it needs blocks along k that are a power of two, from 16";
    }
    return layout.k > INT32_MAX / 2 ? "it needs k below 2^30" : nullptr;
}

const char* order_refusal(const Problem& problem, const DeviceProperties& device, SumOrder order) {
    if (!problem.batch_invariant || problem.sum_type() == BMM_I32)
        return nullptr;  // integer sums are exact in any order
    return order == fixed_order(problem, device)
               ? nullptr
               : "batch-invariant mode fixes another order of summation for these types";
}

const char* length_refusal(const Problem& problem) {
    return span_terms(problem) == 0 ? nullptr : "the sum is too long for its accumulators";
}

const char* architecture_refusal(const DeviceProperties& device, int oldest_architecture, int shared_bytes) {
    constexpr int kStaticSharedBytes = 1024;
    if (device.code_architecture < oldest_architecture) {
        return oldest_architecture >= 90 ? "it needs code for sm_90 or later"
                                         : "it needs code for sm_80 or later";
    }
    if (shared_bytes + kStaticSharedBytes > device.shared_bytes_per_block)
        return "it needs as much shared memory as an sm_80 or sm_90 GPU has";
    return nullptr;
}

const char* block_scale_refusal(const Problem& problem, int tile_k) {
    const bool a_fits = !problem.scale_a_changes_along_k() || problem.block_a[1] % tile_k == 0;
    const bool b_fits = !problem.scale_b_changes_along_k() || problem.block_b[0] % tile_k == 0;
    if (!a_fits || !b_fits) return "it needs scale blocks along k that are multiples of its tile's k";
    if (problem.scales_within_sum() && problem.addressing == Addressing::kRaggedK)
        return "it needs groups that do not cut a scale block";
    return nullptr;
}

}  // namespace bmm::cuda
