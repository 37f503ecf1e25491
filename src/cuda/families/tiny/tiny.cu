// Tiny products, many to a block, and the tall or wide ones that folding makes of them.
//
//   global   | A0 A1 A2 ... |   | B0 B1 B2 ... |                   | C0 C1 C2 ... |
//                   |                  |        16-byte chunks            ^
//   shared   | A0 A1 A2 ... |   | B0 B1 B2 ... |  -- patches -->   | sums 0 1 2 ... |
//
// Sizes and layouts are run-time values from plan.hpp. A block copies its tile in, multiplies it patch
// by patch, and copies the sums out; the other blocks on its multiprocessor keep memory busy meanwhile.
#include <cmath>

#include "cuda/families/tiny/staging.cuh"
#include "cuda/plan/kernel_name.hpp"
#include "cuda/plan/refusals.hpp"
#include "cuda/plan/streaming_cost.hpp"
#include "cuda/table.hpp"

namespace bmm::cuda {
namespace {

// What one thread or warp spends on a patch.
struct PatchCost {
    double instructions, shared_reads, multiply_adds;
};

// A thread sums kSide x kSide outputs in order of k. They lie a whole row or column of threads apart, so that
// adjacent lanes read adjacent elements.
template <class T, int kSide>
struct OnThreads {
    using Sum = SumOf<T>;
    static constexpr TinyEngine kEngine{.threads = kSide == 1 ? 256 : 128,
                                        .blocks = kSide == 1 || std::is_same_v<T, double> ? 4 : 5,
                                        .patch = kSide};
    static constexpr int kShorterSide = kSide == 1 ? 4 : 32;
    static constexpr KernelName kName{"tiny", kTypeName<T>, kShorterSide};
    static constexpr SumOrder kOrder = SumOrder::kSequential;
    static constexpr int kOldestArchitecture = 75;

    static PatchCost cost(double k) {
        constexpr double kToStart = 45, kPerLine = 15, kPerOutput = 4,
                         kPerRead = sizeof(T) < sizeof(float) ? 3 : 2;
        const double reads = 2 * kSide * k, terms = kSide * kSide * k * multiply_adds_of(kTypeOf<T>);
        return {kToStart + kPerLine * kSide + kPerOutput * kSide * kSide + terms + reads * kPerRead,
                reads * sizeof(Sum) / sizeof(float), terms};
    }

    BMM_DEVICE static void multiply(const TinyParams& params, const TinyStaging<T, kEngine.threads>& staging,
                                    int item, int down, int across) {
        const TinyPlan& plan = params.plan;
        const TinyTile& tile = staging.tile();
        const Image &a = plan.image[kA], &b = plan.image[kB], &c = plan.image[kC];
        Lines rows(a, staging.lead(kA), a.column_pitch(), plan.down.value * a.row_pitch(),
                   params.problem.a().conjugate),
            columns(b, staging.lead(kB), b.row_pitch(), plan.across.value * b.column_pitch(),
                    params.problem.b().conjugate);
        // Lines past the edge repeat the last one.
#pragma unroll
        for (int i = 0; i < kSide; ++i) {
            rows.next[i] = staging.template image_of<T>(kA, item) +
                           min(down + i * plan.down.value, tile.rows - 1) * a.row_pitch();
            columns.next[i] = staging.template image_of<T>(kB, item) +
                              min(across + i * plan.across.value, tile.columns - 1) * b.column_pitch();
        }
        Sum sums[kSide][kSide] = {};
        auto left = static_cast<int>(params.problem.k);
#pragma unroll 1
        for (; left >= kStep; left -= kStep) add_terms<kStep>(rows, columns, sums);
#pragma unroll 1
        for (; left > 0; --left) add_terms<1>(rows, columns, sums);
        Sum* line = staging.template image_of<Sum>(kC, item) + down * c.line_pitch + across;
        const int rows_left = tile.rows - down, columns_left = tile.columns - across;
        const int row_step = plan.down.value, column_step = plan.across.value;
#pragma unroll
        for (int i = 0; i < kSide; ++i, line += row_step * c.line_pitch) {
            const int left_in_row = i * row_step < rows_left ? columns_left : 0;
#pragma unroll
            for (int j = 0; j < kSide; ++j) {
                if (j * column_step < left_in_row)
                    store_vector(line + j * column_step, Vector<Sum, 1>{{sums[i][j]}});
            }
        }
    }

private:
    static constexpr int kStep = std::min(kSide == 1 && sizeof(T) > 2 ? 2 : 4, kPer16Bytes<T>);

    static constexpr int kAligned = std::min(kSide, kPer16Bytes<T>);

    // A thread's rows of A or columns of B.
    struct Lines {
        BMM_DEVICE Lines(const Image& image, int lead, int k_pitch, int apart, bool is_conjugated)
            : pitch(k_pitch),
              has_runs(k_pitch == 1 && (lead | image.line_pitch | image.item_pitch) % kStep == 0),
              are_one_run(kSide > 1 && apart == 1 && k_pitch >= kSide &&
                          (lead | k_pitch | image.item_pitch) % kAligned == 0),
              conjugate(is_conjugated) {}

        // Where k is contiguous or a lane has all of its item's lines, narrow reads would crowd a few banks.
        template <int kCount>
        BMM_DEVICE void read(Vector<Sum, kCount> (&values)[kSide]) {
            const auto widen = [&](T element) { return conjugate_if(conjugate, convert<Sum>(element)); };
            if (kCount > 1 && has_runs) {
#pragma unroll
                for (int i = 0; i < kSide; ++i) {
                    const auto run = load_vector<kCount>(next[i]);
#pragma unroll
                    for (int k = 0; k < kCount; ++k) values[i][k] = widen(run[k]);
                }
            } else if (are_one_run) {
#pragma unroll
                for (int k = 0; k < kCount; ++k) {
                    const auto run = load_vector<kSide>(next[0] + k * pitch);
#pragma unroll
                    for (int i = 0; i < kSide; ++i) values[i][k] = widen(run[i]);
                }
            } else {
#pragma unroll
                for (int i = 0; i < kSide * kCount; ++i)
                    values[i % kSide][i / kSide] =
                        widen(load_vector<1>(next[i % kSide] + i / kSide * pitch)[0]);
            }
#pragma unroll
            for (int i = 0; i < kSide; ++i) next[i] += kCount * pitch;
        }

        const T* next[kSide];
        int pitch;
        bool has_runs, are_one_run, conjugate;
    };

    template <int kCount>
    BMM_DEVICE static void add_terms(Lines& rows, Lines& columns, Sum (&sums)[kSide][kSide]) {
        Vector<Sum, kCount> x[kSide], y[kSide];
        rows.read(x);
        columns.read(y);
#pragma unroll
        for (int k = 0; k < kCount; ++k) {
#pragma unroll
            for (int i = 0; i < kSide * kSide; ++i) {
                Sum& sum = sums[i / kSide][i % kSide];
                sum = multiply_add(x[i / kSide][k], y[i % kSide][k], sum);
            }
        }
    }
};

// A warp sums 16 x 16 outputs of 16-bit inputs.
template <class T>
struct OnTensorCores {
    static constexpr int kSide = 16;
    static constexpr TinyEngine kEngine{
        .threads = 256, .blocks = 4, .patch = kSide, .is_on_tensor_cores = true};
    static constexpr int kShorterSide = 32;
    static constexpr KernelName kName{"tiny", kTypeName<T>, "mma", kShorterSide};
    static constexpr SumOrder kOrder = SumOrder::kMmaSync;
    static constexpr int kOldestArchitecture = kOldestMmaArchitecture<T>;

    static PatchCost cost(double k) {
        const double steps = std::ceil(k / kSide);
        constexpr double kToStart = 100, kPerStep = 80, kReadsPerStep = 8;
        return {kToStart + kPerStep * steps, kReadsPerStep * steps, 0};
    }

    BMM_DEVICE static void multiply(const TinyParams& params, const TinyStaging<T, kEngine.threads>& staging,
                                    int item, int down, int across) {
        const TinyPlan& plan = params.plan;
        const TinyTile& tile = staging.tile();
        const auto depth = static_cast<int>(params.problem.k);
        float sums[2][4] = {};
#pragma unroll 1
        for (int k = 0; k < depth; k += kSide) {
            uint32_t a[4], b[4];
            load(plan.image[kA], plan.image[kA].has_rows, staging.template image_of<T>(kA, item),
                 down * kSide, tile.rows, k, depth, a);
            load(plan.image[kB], !plan.image[kB].has_rows, staging.template image_of<T>(kB, item),
                 across * kSide, tile.columns, k, depth, b);
#pragma unroll
            for (int half = 0; half < 2; ++half) mma_16bit<T>(sums[half], a, {b[half], b[2 + half]});
        }
        const Image& c = plan.image[kC];
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            const int row = down * kSide + i % 2 * 8 + lane_index() / 4,
                      column = across * kSide + i / 2 * 8 + lane_index() % 4 * 2;
            if (row >= tile.rows || column >= tile.columns) continue;
            float* const to = staging.template image_of<float>(kC, item) + row * c.line_pitch + column;
            const Vector<float, 2> pair{{sums[i / 2][i % 2 * 2], sums[i / 2][i % 2 * 2 + 1]}};
            if (c.joins_lines) {
                to[0] = pair[0];
                if (column + 1 < tile.columns) to[1] = pair[1];
            } else {
                store_vector(to, pair);
            }
        }
    }

    // Register 2 q + h has half q of the step of k, for half h of the rows or columns from `first`. What lies
    // past an edge is read from inside it, and along k then cleared.
    BMM_DEVICE static void load(const Image& image, bool is_along_k, const T* item, int first, int extent,
                                int k, int depth, uint32_t (&words)[4]) {
        const int mn = first + lane_index() / 8 % 2 * 8, own_k = k + lane_index() / 16 * 8;
        const int line = min((is_along_k ? mn : own_k) + lane_index() % 8, (is_along_k ? extent : depth) - 1);
        const int element = min(is_along_k ? own_k : mn, (is_along_k ? depth : extent) - 1) & ~7;
        const uint32_t address = shared_address(item + line * image.line_pitch + element);
        is_along_k ? load_matrices<false>(address, words) : load_matrices<true>(address, words);
        if (depth - k >= kSide) return;
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            const int left = depth - k - i / 2 * 8 - lane_index() % 4 * 2;
            words[i] = left >= 2 ? words[i] : left == 1 ? words[i] & 0xffff : 0;
        }
    }
};

// On sm_75 the tensor cores' engine would spill with a fourth block.
template <class Engine>
constexpr int kResidentBlocks =
    Engine::kEngine.blocks - (kCodeArchitecture == 75 && Engine::kEngine.is_on_tensor_cores ? 1 : 0);

template <class T, class Engine>
__global__ void __launch_bounds__(Engine::kEngine.threads, kResidentBlocks<Engine>)
    tiny(const __grid_constant__ TinyParams params) {
    constexpr int kThreads = Engine::kEngine.threads,
                  kLanes = Engine::kEngine.is_on_tensor_cores ? kWarpSize : 1;
    const TinyPlan& plan = params.plan;
    TinyStaging<T, kThreads> staging(params);
    staging.load();
    const int items = staging.tile().items;
    const int patches = (plan.walks_items ? plan.items.value : items) * plan.down.value * plan.across.value;
#pragma unroll 1
    for (int patch = threadIdx.x / kLanes; patch < patches; patch += kThreads / kLanes) {
        int rest = patch, item = 0;
        if (plan.walks_items) {
            item = plan.items.take_from(rest);
            // 16-bit items are an odd number of banks from the next but one.
            if (sizeof(T) == 2) item = (item & -64) + item % 32 * 2 + item / 32 % 2;
        }
        const int across = plan.across.take_from(rest), down = plan.down.take_from(rest);
        if (item + rest < items) Engine::multiply(params, staging, item + rest, down, across);
    }
    staging.store();
}

// The instructions that one thread would take to copy an operand's part of a tile.
double copy_instructions(const Problem& problem, const TinyPlan& plan, Role role) {
    const Image& image = plan.image[role];
    const int run = kChunkBytes / size_of(problem.a().type);
    const bool has_aligned_items = problem.batch_rank == 0 || problem.has_pointer_arrays() ||
                                   image.is_flat() ||
                                   problem.dimension[problem.batch_rank - 1].stride[role] % run == 0;
    const bool is_whole =
        image.element_stride == 1 && (role != kC || plan.has_plain_chunks) &&
        (image.joins_lines ? has_aligned_items : line_alignment(problem, role) == kChunkBytes);
    constexpr double kDense = 15, kToFindChunk = 55, kToFinishChunk = 120, kPerElement = 6;
    const double each = !is_whole        ? (role == kC ? kToFinishChunk : kToFindChunk) + kPerElement * run
                        : image.is_dense ? kDense
                                         : kToFindChunk;
    return each * image.items * image.lines.value * image.chunks.value;
}

template <class T, class Engine>
struct TinyKernel final : Implementation {
    static constexpr KernelName kName = Engine::kName;
    static constexpr TinyEngine kEngine = Engine::kEngine;
    static constexpr Features kFeatures = feature::inputs(set_of(kTypeOf<T>)) | feature::kEvenBatches |
                                          kEpilogueOf<T> | feature_of(Engine::kOrder);

    const char* refusal(const Problem& problem, const DeviceProperties& device) const override {
        if (const char* const reason =
                first_refusal({architecture_refusal(device, Engine::kOldestArchitecture, 0),
                               order_refusal(problem, device, Engine::kOrder)}))
            return reason;
        if (std::min(problem.m, problem.n) > Engine::kShorterSide)
            return "it needs m or n of at most the size in its name";
        TinyPlan plan;
        if (problem.k > TinyPlanner::kLongestK || !TinyPlanner(problem, device, kEngine).plan(plan))
            return "it needs a k that fits in shared memory whole";
        return nullptr;
    }

    Estimate estimate(const Problem& problem, const DeviceProperties& device) const override {
        TinyPlan plan;
        TinyPlanner(problem, device, kEngine).plan(plan);
        const PatchCost patch = Engine::cost(static_cast<double>(problem.k));
        const int patches = plan.tile.items * plan.down.value * plan.across.value;
        const int warp_turns = kEngine.is_on_tensor_cores ? patches : ceil_div(patches, kWarpSize);
        double copying = 0;
        for (const Role role : {kA, kB, kC}) copying += copy_instructions(problem, plan, role);

        // Shared memory serves one read in a clock, and each staged byte goes in and out.
        constexpr double kClocksPerInstructionOfWarp = 3;
        const double busy_clocks =
            std::max({(copying / kWarpSize + warp_turns * patch.instructions) / kSchedulers,
                      warp_turns * patch.shared_reads + 2.0 * plan.shared_bytes / kSharedBytesPerClock,
                      warp_turns * patch.multiply_adds * kWarpSize / peak_rate_on_threads<T>(device)});
        const double own_clocks = kClocksPerInstructionOfWarp *
                                  (copying / kEngine.threads +
                                   ceil_div(warp_turns, kEngine.threads / kWarpSize) * patch.instructions);
        const int room = std::min(kEngine.blocks, device.shared_bytes_per_multiprocessor /
                                                      (plan.shared_bytes + kReservedSharedBytes));
        return estimate_one_pass(problem, device, {plan.blocks, room, busy_clocks, own_clocks});
    }

    const char* launch(const Problem& problem, int32_t /*pieces*/, Queue& queue) const override {
        TinyParams params;
        params.problem = problem;
        TinyPlanner(problem, properties_of(queue), kEngine).plan(params.plan);
        cuda::launch(queue,
                     {reinterpret_cast<const void*>(tiny<T, Engine>), params.plan.blocks, kEngine.threads,
                      params.plan.shared_bytes, 1, TinyPlanner::kMostSharedBytes},
                     &params);
        return nullptr;
    }
};

template <class T, int kSide>
constexpr Kernel kOnThreads = kernel_of<TinyKernel<T, OnThreads<T, kSide>>>();
template <class T>
constexpr Kernel kOnTensorCores = kernel_of<TinyKernel<T, OnTensorCores<T>>>();

}  // namespace

Kernels tiny_kernels() {
    static constexpr Kernel kKernels[] = {
        kOnThreads<float, 1>,          kOnThreads<float, 4>,   //
        kOnThreads<double, 1>,         kOnThreads<double, 4>,  //
        kOnThreads<Half, 1>,           kOnThreads<Half, 4>,
        kOnTensorCores<Half>,  //
        kOnThreads<BFloat16, 1>,       kOnThreads<BFloat16, 4>,
        kOnTensorCores<BFloat16>,  //
        kOnThreads<Complex<float>, 2>, kOnThreads<Complex<double>, 2>,
    };
    return kKernels;
}

}  // namespace bmm::cuda
