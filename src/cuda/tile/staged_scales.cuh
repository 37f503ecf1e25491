// The scales of one step of k, in shared memory, for kernels that multiply them into the sum of each slice of
// that step.
#pragma once

#include "cuda/tile/scale_pairs.cuh"
#include "cuda/tile/schedule.cuh"

namespace bmm::cuda {

// Scale blocks along k must be multiples of this.
constexpr int kScaleSlice = 32;

// For kExtent rows of A or columns of B, and kDepth values of k.
template <Role kRole, int kExtent, int kDepth>
class StagedScales {
public:
    // Every thread of the block calls it. The scales of the first `slices` are there after wait_for_copies()
    // and a barrier: 1 if the operand has none, and otherwise 0 outside the matrix.
    template <int kThreads>
    BMM_DEVICE void load(const Problem& problem, const Work& work, int64_t first_k, int slices) {
        static_assert(kThreads % kExtent == 0);
        constexpr bool kIsA = kRole == kScaleA;
        const Operand& scale = work.operand(kRole);
        const int mn = thread_index() % kExtent, first_slice = thread_index() / kExtent;
        if (first_slice >= slices) return;
        if (!scale.present()) {
#pragma unroll 1
            for (int slice = first_slice; slice < slices; slice += kThreads / kExtent)
                scales_[slot(slice, mn)] = 1;
            return;
        }
        const ScaleGrid grid(problem, kRole, scale);
        const float* const line =
            as_global<float>(scale.data) + grid.line_offset((kIsA ? work.row : work.column) + mn);
        const int depth =
            mn < (kIsA ? work.rows : work.columns) ? clamp_count(work.k_end - first_k, kDepth) : 0;
#pragma unroll 1
        for (int slice = first_slice; slice < slices; slice += kThreads / kExtent) {
            const int64_t at = grid.term_offset(first_k + slice * kScaleSlice);
            copy_element_async(scales_ + slot(slice, mn), line + at, slice * kScaleSlice < depth);
        }
    }

    BMM_DEVICE float at(int slice, int mn) const { return scales_[slot(slice, mn)]; }

private:
    static constexpr int kSlices = kDepth / kScaleSlice;
    static constexpr int kPitch = kExtent + kExtent / kWarpSize;

    // A gap after every 32 keeps lanes that read 16 columns apart, or a slice apart, in different banks.
    BMM_DEVICE static int slot(int slice, int mn) { return slice * kPitch + mn + mn / kWarpSize; }

    float scales_[kSlices * kPitch];
};

struct NoScales {};

// Both operands' scales, or nothing in a kernel that takes none.
template <bool kWanted, int kRows, int kColumns, int kDepth>
struct StepScales {
    std::conditional_t<kWanted, StagedScales<kScaleA, kRows, kDepth>, NoScales> a;
    std::conditional_t<kWanted, StagedScales<kScaleB, kColumns, kDepth>, NoScales> b;

    template <int kThreads>
    BMM_DEVICE void load(const Problem& problem, const Work& work, int64_t first_k,
                         int slices = kDepth / kScaleSlice) {
        if constexpr (kWanted) {
            a.template load<kThreads>(problem, work, first_k, slices);
            b.template load<kThreads>(problem, work, first_k, slices);
        }
    }

    BMM_DEVICE ScalePair at(int slice, int row, int column) const {
        if constexpr (kWanted) {
            return ScalePair::of(a.at(slice, row), b.at(slice, column));
        } else {
            return {};
        }
    }
};

}  // namespace bmm::cuda
