// Products of two vectors, which have nothing to share through shared memory.
//
//   dot, m = n = 1: a few lanes to an item           outer, k = 1: only the stores matter
//
//   a  | lane 0 | lane 1 | lane 0 | lane 1 |                b | lane 0 | lane 1 | lane 2 | ...
//   b  | lane 0 | lane 1 | lane 0 | lane 1 |         a[0]     | 16 bytes of c from each
//      then shuffles                                 a[1]     | ...
#include <bit>

#include "cuda/plan/kernel_name.hpp"
#include "cuda/plan/refusals.hpp"
#include "cuda/plan/streaming_cost.hpp"
#include "cuda/table.hpp"
#include "cuda/tile/chunk.cuh"
#include "cuda/tile/shared_sums.cuh"

namespace bmm::cuda {
namespace {

constexpr int kThreads = 256, kDotBlocks = 4, kOuterBlocks = 3;
constexpr int kChunksInFlight = 4;  // of each operand of a dot product

struct DotParams {
    Problem problem;
    int64_t batch;
    int lanes;  // to an item: a power of two
};

template <class T>
BMM_DEVICE SumOf<T> share_of_dot(const Operand& a, const Operand& b, int64_t depth, int lane, int lanes) {
    using Sum = SumOf<T>;
    constexpr int kRun = kPer16Bytes<T>;
    const T *const x = as_global<T>(a.data), *const y = as_global<T>(b.data);
    const bool has_chunks =
        a.col_stride == 1 && b.row_stride == 1 && is_aligned(x, kChunkBytes) && is_aligned(y, kChunkBytes);
    const int64_t in_chunks = has_chunks ? depth & -kRun : 0;
    Sum sum{};
#pragma unroll 1
    for (int64_t k = lane * kRun; k < in_chunks;) {
        Chunk of_x[kChunksInFlight], of_y[kChunksInFlight];
#pragma unroll
        for (int i = 0; i < kChunksInFlight; ++i, k += lanes * kRun) {
            of_x[i] = stream_chunk(x + k, k < in_chunks);
            of_y[i] = stream_chunk(y + k, k < in_chunks);
        }
#pragma unroll
        for (int i = 0; i < kChunksInFlight * kRun; ++i)
            sum = multiply_add(element_of<T>(of_x[i / kRun], i % kRun),
                               element_of<T>(of_y[i / kRun], i % kRun), sum);
    }
#pragma unroll 4
    for (int64_t k = in_chunks + lane; k < depth; k += lanes)
        sum = multiply_add(convert<Sum>(x[k * a.col_stride]), convert<Sum>(y[k * b.row_stride]), sum);
    return sum;
}

template <class T>
__global__ void __launch_bounds__(kThreads, kDotBlocks) dot(const __grid_constant__ DotParams params) {
    const Problem& problem = params.problem;
    const int lane = thread_index() & (params.lanes - 1);
    const Item item{problem, (int64_t{blockIdx.x} * kThreads + thread_index()) >> __popc(params.lanes - 1)};
    const bool is_inside = item.index < params.batch;
    SumOf<T> sum{};
    wait_for_earlier_kernels();
    if (is_inside) sum = share_of_dot<T>(item.operand(kA), item.operand(kB), problem.k, lane, params.lanes);
#pragma unroll 1
    for (int distance = 1; distance < params.lanes; distance *= 2) sum = add_partner(sum, distance);
    if (is_inside && lane == 0) finish_run(problem, item, 0, 0, 1, Vector<SumOf<T>, 1>{{sum}});
}

template <class T>
struct DotKernel final : Implementation {
    static constexpr KernelName kName{"tiny", kTypeName<T>, "dot"};
    static constexpr Features kFeatures =
        feature::inputs(set_of(kTypeOf<T>)) | feature::kEvenBatches | kEpilogueOf<T>;

    // As few as take an item in one turn, but enough to read whole sectors.
    static int lanes(const Problem& problem) {
        const int64_t wanted = ceil_div(problem.k, kChunksInFlight * kPer16Bytes<T>);
        return static_cast<int>(std::bit_ceil<uint64_t>(std::clamp<int64_t>(wanted, 2, kWarpSize)));
    }
    static int64_t blocks(const Problem& problem) {
        return ceil_div(problem.batch_count(), kThreads / lanes(problem));
    }

    const char* refusal(const Problem& problem, const DeviceProperties& /*device*/) const override {
        if (problem.m != 1 || problem.n != 1) return "it needs an output of one element";
        if (blocks(problem) > kMostBlocks) return "it needs a batch that fits one grid";
        return length_refusal(problem);
    }

    Estimate estimate(const Problem& problem, const DeviceProperties& device) const override {
        constexpr double kFixedInstructions = 200, kPerTurn = 50,
                         kPerTerm = sizeof(T) < sizeof(float) ? 3 : 1;
        const bool has_chunks =
            std::min(line_alignment(problem, kA), line_alignment(problem, kB)) == kChunkBytes;
        const int per_turn = kChunksInFlight * (has_chunks ? kPer16Bytes<T> : 1);
        const auto turns = static_cast<double>(ceil_div(problem.k, lanes(problem) * per_turn));
        const double instructions = kFixedInstructions + turns * (kPerTurn + per_turn * kPerTerm);
        return estimate_one_pass(
            problem, device,
            {blocks(problem), kDotBlocks, instructions * kThreads / kWarpSize / kSchedulers,
             instructions + (turns - 1) * kLoadLatencyClocks});
    }

    const char* launch(const Problem& problem, int32_t /*pieces*/, Queue& queue) const override {
        const DotParams params{problem, problem.batch_count(), lanes(problem)};
        cuda::launch(queue, {reinterpret_cast<const void*>(dot<T>), blocks(problem), kThreads}, &params);
        return nullptr;
    }
};

template <class T>
constexpr TileSize kOuterTile{64, kThreads* kPer16Bytes<T>, 1};

// A thread keeps one chunk of b. Threads that a narrow tile has left over take other rows.
template <class T>
__global__ void __launch_bounds__(kThreads, kOuterBlocks) outer(const __grid_constant__ Tiling tiling) {
    constexpr int kRun = kPer16Bytes<T>, kRows = kOuterTile<T>.m;
    __shared__ float of_a[kRows];
    const Work& work = work_of_block<kRows, kOuterTile<T>.n>(tiling);
    const Panel<T> a = Panel<T>::of(work, kA), b = Panel<T>::of(work, kB);
    const int across = ceil_div(work.columns, kRun), down = kThreads / across;
    const int column = thread_index() % across * kRun, count = min(kRun, work.columns - column);
    const T* const from = b.data + column * b.mn_stride;
    const Chunk of_b = b.mn_stride == 1 && count == kRun && is_aligned(from, kChunkBytes)
                           ? stream_chunk(from, true)
                           : gather_chunk(from, b.mn_stride, count);
    if (thread_index() < work.rows) of_a[thread_index()] = to_float(a.data[thread_index() * a.mn_stride]);
    __syncthreads();
    if (thread_index() >= across * down) return;

    const Operand& c = work.operand(kC);
    const auto sums_of = [&](int row) {
        Vector<float, kRun> sums;
#pragma unroll
        for (int i = 0; i < kRun; ++i) sums[i] = multiply_add(of_a[row], element_of<T>(of_b, i), 0.0F);
        return sums;
    };
    const int rows = work.rows;
    int row = thread_index() / across;
    T* to = as_global<T>(c.data) + (work.row + row) * c.row_stride + work.column + column;
    if (work.needs_only_alpha() && c.type == kTypeOf<T> && count == kRun && c.row_stride % kRun == 0 &&
        is_aligned(to, kChunkBytes)) {
        const auto alpha = scalar_as<float>(work.alpha());
#pragma unroll 1
        for (const int64_t step = down * c.row_stride; row < rows; row += down, to += step) {
            auto sums = sums_of(row);
#pragma unroll
            for (int i = 0; i < kRun; ++i) sums[i] = times_alpha(alpha, sums[i]);
            store_chunk(to, sums);
        }
    }
#pragma unroll 1
    for (; row < rows; row += down)
        finish_run(tiling.problem, work, work.row + row, work.column + column, count, sums_of(row));
}

template <class T>
struct OuterKernel final : Implementation {
    static constexpr KernelName kName{"tiny", kTypeName<T>, "outer"};
    static constexpr Features kFeatures =
        feature::inputs(set_of(kTypeOf<T>)) | feature::kEvenBatches | kEpilogueOf<T> | feature::kFixedOrder;

    const char* refusal(const Problem& problem, const DeviceProperties& device) const override {
        return problem.k != 1 ? "it needs k of 1" : order_refusal(problem, device, SumOrder::kSequential);
    }

    Estimate estimate(const Problem& problem, const DeviceProperties& device) const override {
        constexpr TileSize kTile = kOuterTile<T>;
        constexpr double kPlanningClocks = 1000, kClocksPerInstructionOfWarp = 2;
        constexpr double kFixedInstructions = 100, kPerChunk = 40, kPerChunkWithEpilogue = 150;
        const bool needs_only_alpha = problem.is_plain() && !problem.reads_addend() &&
                                      problem.c().type == kTypeOf<T> &&
                                      line_alignment(problem, kC) == kChunkBytes;
        const int64_t chunks = std::min<int64_t>(problem.m, kTile.m) *
                               ceil_div(std::min<int64_t>(problem.n, kTile.n), kPer16Bytes<T>);
        const double instructions =
            kFixedInstructions + static_cast<double>(ceil_div(chunks, kThreads)) *
                                     (needs_only_alpha ? kPerChunk : kPerChunkWithEpilogue);
        return estimate_one_pass(
            problem, device,
            {tile_count(problem, kTile), kOuterBlocks, instructions * kThreads / kWarpSize / kSchedulers,
             kPlanningClocks + kClocksPerInstructionOfWarp * instructions});
    }

    const char* launch(const Problem& problem, int32_t /*pieces*/, Queue& queue) const override {
        return launch_tiled(problem, 1, queue, kOuterTile<T>,
                            {reinterpret_cast<const void*>(outer<T>), 0, kThreads});
    }
};

}  // namespace

Kernels tiny_vector_kernels() {
    static constexpr Kernel kKernels[] = {
        kernel_of<DotKernel<float>>(),      kernel_of<DotKernel<double>>(),  kernel_of<DotKernel<Half>>(),
        kernel_of<DotKernel<BFloat16>>(),   kernel_of<OuterKernel<float>>(), kernel_of<OuterKernel<Half>>(),
        kernel_of<OuterKernel<BFloat16>>(),
    };
    return kKernels;
}

}  // namespace bmm::cuda
