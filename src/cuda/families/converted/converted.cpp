// Products that sum in f32, but whose types or block scales no fast kernel reads. Their inputs are converted
// and scaled once, where `generic` does that for every tile, and the best of our f32 kernels multiplies them.
//
//   A, unless it is plain f32 --convert, scale--> panel in scratch --+
//                                                                    +--dense kernel--> a part of C
//   B, unless it is plain f32 --convert, scale--> panel in scratch --+
#include "cuda/families/converted/parts.hpp"
#include "cuda/panel_kernel.hpp"
#include "cuda/plan/cost.hpp"
#include "cuda/plan/kernel_name.hpp"
#include "cuda/plan/refusals.hpp"
#include "cuda/table.hpp"

namespace bmm::cuda {
namespace {

// fp8 has none for tiny items.
bool has_dense_kernels(const Problem& problem, const DeviceProperties& device) {
    const bmm_dtype type = problem.a().type;
    return type == problem.b().type && !problem.scales_within_sum() &&
           (type == BMM_F32 || type == BMM_F16 || (type == BMM_BF16 && device.code_architecture >= 80));
}

struct ConvertedKernel final : PanelKernel {
    static constexpr KernelName kName{"converted", "f32"};
    static constexpr Features kFeatures =
        feature::inputs(feature::kNarrowTypes) | feature::kPackedWeights | feature::kStrided |
        feature::kBatchDimensions | feature::kRaggedOutput | feature::kRaggedSum | feature::kBatchReduction |
        feature::kScalesWithinSum | feature::kEpilogue;

    const char* refusal(const Problem& problem, const DeviceProperties& device) const override {
        if (problem.sum_type() != BMM_F32) return "it sums in f32, and this product does not";
        if (has_dense_kernels(problem, device)) return "it is for inputs that the dense kernels cannot read";
        if (std::max(problem.m, problem.n) > INT32_MAX) return "it needs m and n below 2^31";
        // Spans would need scratch too.
        if (const char* reason = length_refusal(problem)) return reason;
        const ConvertedParts parts(problem);
        for (const Role input : {kA, kB}) {
            if (problem.is_ragged() && parts.panel_varies(input, 0) &&
                problem.dimension[0].stride[input] == 0)
                return "it needs the same scales in every group for an input that the groups share";
        }
        return parts.fit()
                   ? nullptr
                   : "its panels would not fit in scratch, which must hold whole sums and all ragged groups";
    }

    // As in `generic`'s estimate, decoding packed weights is not counted.
    Estimate estimate(const Problem& problem, const DeviceProperties& device) const override {
        const ConvertedParts parts(problem);
        const auto count = static_cast<double>(parts.count());
        double seconds =
            count * best_dense_kernel(parts.product(0, stand_in_for_scratch()), device).estimate.seconds;
        for (const Role input : {kA, kB}) {
            if (!parts.converts(input)) continue;
            const double moved =
                parts.bytes(input) * (1 + 1.0 * size_of(problem.operand[input].type) / sizeof(float));
            seconds += count / static_cast<double>(parts.parts_for_panel(input)) *
                       (kLaunchSeconds + moved / (kCopyShareOfPeak * device.memory_bytes_per_second));
        }
        return {seconds};
    }

    int64_t scratch_bytes(const Problem& problem) const override {
        return ConvertedParts(problem).scratch_bytes();
    }

    const char* launch(const Problem& problem, int32_t /*pieces*/, Queue& queue) const override {
        const ConvertedParts parts(problem);
        const Scratch scratch(queue, parts.scratch_bytes());
        void* const panels = scratch.data() != nullptr ? scratch.data() : stand_in_for_scratch();
        for (int64_t index = 0; index < parts.count(); ++index) {
            for (const Role input : {kA, kB}) {
                if (parts.converts(input) && index % parts.parts_for_panel(input) == 0)
                    launch_conversion(queue, parts.conversion(input, index, panels));
            }
            const Problem part = parts.product(index, panels);
            best_dense_kernel(part, properties_of(queue)).kernel->implementation->launch(part, 1, queue);
        }
        return nullptr;
    }
};

}  // namespace

Kernels converted_kernels() {
    static constexpr Kernel kKernels[] = {kernel_of<ConvertedKernel>()};
    return kKernels;
}

}  // namespace bmm::cuda
