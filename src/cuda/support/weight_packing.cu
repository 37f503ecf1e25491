// See weight_packing.hpp. A thread takes one piece, number or element at a time, as core/weights defines
// them.
#include "cuda/ptx/memory.cuh"
#include "cuda/support/support.hpp"
#include "cuda/support/weight_packing.hpp"

namespace bmm::cuda {
namespace {

// Calls action(matrix, row, column) for this thread's share of a stack of matrices.
template <class Action>
BMM_DEVICE void for_each_place(uint64_t matrices, uint64_t rows, uint64_t columns, Action action) {
#pragma unroll 1
    for (uint64_t index = uint64_t{blockIdx.x} * kSupportThreads + thread_index();
         index < matrices * rows * columns; index += uint64_t{gridDim.x} * kSupportThreads) {
        const uint64_t line = index / columns, matrix = line / rows;
        action(matrix, line - matrix * rows, index - line * columns);
    }
}

__global__ void __launch_bounds__(kSupportThreads, 2) pack(const __grid_constant__ Packing packing) {
    const WeightLayout& layout = packing.layout;
    wait_for_earlier_kernels();
    for_each_place(packing.matrices, packing.pieces(), layout.n,
                   [&](int64_t index, int64_t piece, int64_t column) {
                       const MatrixToPack matrix(packing, index);
                       with_packer(packing, [&](auto packer) { packer.pack(layout, matrix, column, piece); });
                   });
#pragma unroll
    for (const PlaneRole role : {kScalePlane, kZeroPlane}) {
        const View& source = packing.source_of(role);
        if (source.type == kNoType) continue;
        const Plane& plane = layout.plane[role];
        for_each_place(packing.matrices, plane.blocks, ceil_div(layout.n, plane.column_block),
                       [&](int64_t matrix, int64_t block, int64_t line) {
                           pack_number(packing, role, matrix, matrix_offset(source, matrix), line, block);
                       });
    }
}

struct UnpackParams {
    Unpacking job;
    int64_t matrices, k, n;
};

__global__ void __launch_bounds__(kSupportThreads, 2) unpack(const __grid_constant__ UnpackParams params) {
    const Unpacking& job = params.job;
    wait_for_earlier_kernels();
    for_each_place(params.matrices, params.k, params.n, [&](int64_t matrix, int64_t term, int64_t column) {
        unpack_element(job, matrix_offset(job.source, matrix), matrix_offset(job.destination, matrix), term,
                       column);
    });
}

}  // namespace

void pack_weights(Queue& queue, const Packing& packing) {
    const int64_t pieces = packing.matrices * packing.pieces() * packing.layout.n;
    launch(queue,
           {reinterpret_cast<const void*>(pack), blocks_for_loop(queue, pieces, kSupportThreads),
            kSupportThreads},
           &packing);
}

void unpack_weights(Queue& queue, const Unpacking& unpacking) {
    const View& to = unpacking.destination;
    const int64_t k = to.shape[to.rank - 2], n = to.shape[to.rank - 1], count = element_count(to);
    const UnpackParams params{unpacking, count / k / n, k, n};
    launch(queue,
           {reinterpret_cast<const void*>(unpack), blocks_for_loop(queue, count, kSupportThreads),
            kSupportThreads},
           &params);
}

}  // namespace bmm::cuda
