// Finishes sums that several threads share: across a warp's lanes, then across a block.
#pragma once

#include "cuda/tile/epilogue.cuh"
#include "cuda/tile/schedule.cuh"

namespace bmm::cuda {

// This lane's sum plus that of the lane whose number differs from it by the bit `distance`.
template <class Sum>
BMM_DEVICE Sum add_partner(Sum sum, int distance) {
    if constexpr (kIsComplex<Sum>) {
        return {add_partner(sum.re, distance), add_partner(sum.im, distance)};
    } else {
        return sum + __shfl_xor_sync(kAllLanes, sum, distance);
    }
}

// A tile's sums in shared memory, as [group][row][column]. Each group has summed a part of k.
template <class Sum>
struct SharedSums {
    Sum* data;
    int pitch;
    int groups = 1, group_pitch = 0;

    BMM_DEVICE Sum& at(int group, int row, int column) const {
        return data[group * group_pitch + row * pitch + column];
    }

    // Every thread calls it, after writing its sums. Adds the groups in order, kRun columns at a time.
    template <int kRun, int kThreads>
    BMM_DEVICE void finish(const Problem& problem, const Work& work) const {
        __syncthreads();
        // Adjacent lanes follow C's contiguous direction.
        const bool goes_down = work.operand(kC).col_stride != 1;
        const unsigned rows = work.rows, runs = ceil_div(work.columns, kRun), line = goes_down ? rows : runs;
#pragma unroll 1
        for (unsigned index = threadIdx.x; index < rows * runs; index += kThreads) {
            const int outer = index / line, inner = index % line;
            const int row = goes_down ? inner : outer, column = (goes_down ? outer : inner) * kRun;
            auto sums = load_vector<kRun>(&at(0, row, column));
#pragma unroll 1
            for (int group = 1; group < groups; ++group) {
                const auto more = load_vector<kRun>(&at(group, row, column));
#pragma unroll
                for (int i = 0; i < kRun; ++i) sums[i] = add(sums[i], more[i]);
            }
            finish_run(problem, work, work.row + row, work.column + column, min(kRun, work.columns - column),
                       sums);
        }
    }
};

}  // namespace bmm::cuda
