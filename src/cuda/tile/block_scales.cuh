// Scales that a tensor-core kernel applies once per tile of k: one for each row of its A tile, or each column
// of its B.
#pragma once

#include "cuda/tile/scale_pairs.cuh"
#include "cuda/tile/schedule.cuh"

namespace bmm::cuda {

// Stands in for an absent scale, so that every scale arrives by the same asynchronous copy.
static __device__ const float kUnitScale = 1;

// Follows the scales of kCount rows or columns, kApart from one another, along k.
template <int kCount, int kApart>
class ScaleLoader {
public:
    // `first` counts from the tile's corner. Scales that the kernel does not apply read as 1.
    BMM_DEVICE ScaleLoader(const Problem& problem, const Work& work, Role role, int first, int tile_k,
                           bool is_applied) {
        const Operand& scale = work.operand(role);
        const bool is_a = role == kScaleA, is_read = is_applied && scale.present();
        const ScaleGrid grid(problem, role, scale);
        k_stride_ = is_read ? grid.term_stride : 0;
        // A block too long for an int is longer than any sum.
        const int64_t block = k_stride_ == 0 ? 0 : block_index(work.k_begin, grid.term_block);
        tiles_per_block_ = clamp_count(grid.term_block / tile_k, INT32_MAX);
        tiles_left_ = clamp_count(((block + 1) * grid.term_block - work.k_begin) / tile_k, INT32_MAX);
#pragma unroll
        for (int i = 0; i < kCount; ++i) {
            // Past the matrix's edge, any readable scale will do.
            const int64_t mn = is_a ? work.row + min(first + i * kApart, work.rows - 1)
                                    : work.column + min(first + i * kApart, work.columns - 1);
            from_[i] = is_read
                           ? static_cast<const float*>(scale.data) + grid.line_offset(mn) + block * k_stride_
                           : &kUnitScale;
        }
    }

    // Starts copying the next tile's scales to `to`, kApart from one another.
    BMM_DEVICE void load(float* to) {
        const bool ends_block = --tiles_left_ == 0;
        if (ends_block) tiles_left_ = tiles_per_block_;
#pragma unroll
        for (int i = 0; i < kCount; ++i) {
            copy_element_async(to + i * kApart, from_[i], true);
            if (ends_block) from_[i] += k_stride_;
        }
    }

private:
    const float* from_[kCount];
    int64_t k_stride_;
    int tiles_per_block_, tiles_left_;
};

}  // namespace bmm::cuda
