// A vector times a matrix, at memory speed. A vector output always arrives as one row, so the matrix is B.
//
//   dot: k is contiguous                            axpy: n is contiguous
//
//             one step of k                                    256 bytes of columns
//   column 0  | lane 0 | lane 1 | ... | lane 31 |     k 0-7    | lane 0  | lane 1  | ... | lane 15 |
//   column 1  | lane 0 | lane 1 | ... | lane 31 |     k 8-15   | lane 16 | lane 17 | ... | lane 31 |
//   column 2  |            the next warp        |     k 16-23  |          the next warp            |
//
// In each step a thread asks for eight chunks of B, straight into registers. While they travel, the block
// converts that step of the vector into shared memory, so the vector may have any type and stride. Steps of B
// that are not made of whole, aligned chunks are read element by element.
#include "cuda/plan/kernel_name.hpp"
#include "cuda/plan/refusals.hpp"
#include "cuda/plan/streaming_cost.hpp"
#include "cuda/table.hpp"
#include "cuda/tile/chunk.cuh"
#include "cuda/tile/shared_sums.cuh"
#include "cuda/tile/staged_scales.cuh"

namespace bmm::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kChunksInFlight = 8;

// Only 8-bit matrices take scales that change along k.
template <class T>
constexpr bool kTakesBlockScales = kIsAnyByte<T>;

// What the block shares of one step. A thread uses kRun adjacent elements of the vector at a time.
template <class T, int kColumns, int kDepth, int kRun>
class Step {
    using Sum = SumOf<T>;

public:
    BMM_DEVICE void load(const Problem& problem, const Work& work, int64_t first_k, int depth,
                         bool has_scales) {
        if (has_scales) {
            scales_.template load<kThreads>(problem, work, first_k);
            commit_copies();
        }
        if (const int k = thread_index(); k < kDepth) {
            constexpr int kEach = ceil_div(kDepth, kThreads);
            const Operand& a = work.operand(kA);
            const Operand run{advance(a.data, a.type, work.row * a.row_stride + (first_k + k) * a.col_stride),
                              0, kThreads * a.col_stride, a.type, false};
            const auto values =
                epilogue::load_run<Sum, kEach>(run, 0, 0, (depth - k + kThreads - 1) / kThreads);
            // a times conj(b) is the conjugate of conj(a) times b.
            const bool conjugate = a.conjugate != work.operand(kB).conjugate;
#pragma unroll
            for (int i = 0; i < kEach; ++i)
                vector_[slot(k + i * kThreads)] = conjugate_if(conjugate, values[i]);
        }
        if (has_scales) wait_for_copies<0>();
    }

    BMM_DEVICE Sum element(int k) const { return vector_[slot(k)]; }

    BMM_DEVICE Vector<Sum, kRun> run(int index) const {
        Vector<Sum, kRun> values;
#pragma unroll
        for (int part = 0; part < kParts; ++part)
            store_vector(&values[part * kPart], load_vector<kPart>(vector_ + part * kPitch + index * kPart));
        return values;
    }

    BMM_DEVICE ScalePair scale(unsigned k, int column) const {
        return scales_.at(k / kScaleSlice, 0, column);
    }

private:
    // The runs' first 16 bytes lie together, then their second, so that adjacent lanes read adjacent banks.
    static constexpr int kPart = kPer16Bytes<Sum>, kParts = kRun / kPart;
    static constexpr int kPitch = kDepth / kParts + 8 * kPart / kParts;

    BMM_DEVICE static int slot(unsigned k) {
        return k % kRun / kPart * kPitch + k / kRun * kPart + k % kPart;
    }

    alignas(16) Sum vector_[kParts * kPitch];
    StepScales<kTakesBlockScales<T>, 1, kColumns, kDepth> scales_;
};

// Adds the terms that `add_terms` gives to a sum, times what `scale` gives if there are scales.
template <class T, class Scale, class AddTerms>
BMM_DEVICE SumOf<T> add_scaled(SumOf<T> sum, bool has_scales, Scale scale, AddTerms add_terms) {
    if constexpr (kTakesBlockScales<T>) {
        const float terms = add_terms(0.0F);
        return has_scales ? scale().add(terms, sum) : terms + sum;
    } else {
        return add_terms(sum);
    }
}

// kLanes lanes share kEach columns, and add their sums by shuffles.
template <class T, int kLanes, int kEach>
class Dot {
    using Sum = SumOf<T>;
    static constexpr int kRun = kPer16Bytes<T>, kTurns = kChunksInFlight / kEach;

public:
    static constexpr int kColumns = kThreads / kLanes * kEach, kDepth = kLanes * kTurns * kRun, kGroups = 1;
    static constexpr bool kAlongK = true, kHasShortLines = kLanes < kWarpSize;
    static constexpr KernelName kName{"gemv_dot", kTypeName<T>, kHasShortLines ? "short" : ""};
    using Shared = Step<T, kColumns, kDepth, kRun>;

    BMM_DEVICE static bool has_chunks(const Panel<T>& b, int depth) {
        return b.k_stride == 1 && (b.mn_stride | depth) % kRun == 0 && is_aligned(b.data, kChunkBytes);
    }

    BMM_DEVICE void load(const Panel<T>& b, int depth) {
        const T* from = b.data + column() * b.mn_stride + lane() * kRun;
#pragma unroll
        for (int j = 0; j < kEach; ++j, from += b.mn_stride) {
#pragma unroll
            for (int turn = 0; turn < kTurns; ++turn) {
                chunks_[j][turn] =
                    stream_chunk(from + turn * kLanes * kRun,
                                 column() + j < b.extent && (turn * kLanes + lane()) * kRun < depth);
            }
        }
    }

    template <class Stored>
    BMM_DEVICE void multiply_chunks(const Shared& step, bool has_scales) {
#pragma unroll
        for (int turn = 0; turn < kTurns; ++turn) {
            const int index = turn * kLanes + lane();
            const auto a = step.run(index);
#pragma unroll
            for (int j = 0; j < kEach; ++j) {
                const auto scale = [&] { return step.scale(index * kRun, column() + j); };
                sums_[j] = add_scaled<T>(sums_[j], has_scales, scale, [&](Sum sum) {
#pragma unroll
                    for (int i = 0; i < kRun; ++i)
                        sum = multiply_add(a[i], element_of<Stored>(chunks_[j][turn], i), sum);
                    return sum;
                });
            }
        }
    }

    template <class Stored>
    BMM_DEVICE void multiply_elements(const Shared& step, bool has_scales, const Panel<T>& b, int depth) {
        constexpr int kBatch = sizeof(T) < 8 ? 2 * kTurns : kTurns;
        const Stored* const corner = as_global<Stored>(b.data) + column() * b.mn_stride;
#pragma unroll 1
        for (int first = lane(); first < depth; first += kBatch * kLanes) {
            Stored elements[kBatch][kEach] = {};
            const Stored* from = corner + first * b.k_stride;
#pragma unroll
            for (int i = 0; i < kBatch; ++i, from += kLanes * b.k_stride) {
#pragma unroll
                for (int j = 0; j < kEach; ++j) {
                    if (first + i * kLanes < depth && column() + j < b.extent)
                        elements[i][j] = from[j * b.mn_stride];
                }
            }
#pragma unroll
            for (int i = 0; i < kBatch; ++i) {
                const int k = first + i * kLanes;
#pragma unroll
                for (int j = 0; j < kEach; ++j) {
                    sums_[j] = add_scaled<T>(
                        sums_[j], has_scales, [&] { return step.scale(k, column() + j); },
                        [&](Sum sum) {
                            return multiply_add(step.element(k), convert<Sum>(elements[i][j]), sum);
                        });
                }
            }
        }
    }

    // Calls write(group, column, sum) for the sums that this thread ends up with.
    template <class Write>
    BMM_DEVICE void share(Write write) {
#pragma unroll
        for (int j = 0; j < kEach; ++j) {
#pragma unroll
            for (int distance = 1; distance < kLanes; distance *= 2)
                sums_[j] = add_partner(sums_[j], distance);
            if (lane() == 0) write(0, column() + j, sums_[j]);
        }
    }

private:
    BMM_DEVICE static int lane() { return static_cast<int>(threadIdx.x % kLanes); }
    BMM_DEVICE static int column() { return static_cast<int>(threadIdx.x / kLanes * kEach); }

    Chunk chunks_[kEach][kTurns];
    Sum sums_[kEach] = {};
};

// Each lane owns a chunk's width of columns. Warps or their halves divide k, and add their sums at the end.
template <class T>
class Axpy {
    using Sum = SumOf<T>;
    static constexpr int kRun = kPer16Bytes<T>, kLanes = kRun == 1 ? kWarpSize : kWarpSize / 2;

public:
    static constexpr int kColumns = kLanes * kRun, kDepth = kThreads / kLanes * kChunksInFlight,
                         kGroups = kThreads / kWarpSize;
    static constexpr bool kAlongK = false, kHasShortLines = false;
    static constexpr KernelName kName{"gemv_axpy", kTypeName<T>};
    using Shared = Step<T, kColumns, kDepth, kPer16Bytes<Sum>>;

    // The same in every step, as it must be: it decides which columns a lane owns.
    BMM_DEVICE bool has_chunks(const Panel<T>& b, int /*depth*/) {
        has_chunks_ =
            b.mn_stride == 1 && (b.k_stride | b.extent) % kRun == 0 && is_aligned(b.data, kChunkBytes);
        return has_chunks_;
    }

    BMM_DEVICE void load(const Panel<T>& b, int depth) {
        const T* from = b.data + first_k() * b.k_stride + lane() * kRun;
        const int count = lane() * kRun < b.extent ? depth - first_k() : 0;
#pragma unroll
        for (int i = 0; i < kChunksInFlight; ++i, from += b.k_stride)
            chunks_[i] = stream_chunk(from, i < count);
    }

    template <class Stored>
    BMM_DEVICE void multiply_chunks(const Shared& step, bool has_scales) {
        constexpr int kPart = kPer16Bytes<Sum>;
        // With scales, longer runs of k need fewer of them.
        constexpr int kTogether = kTakesBlockScales<T> ? kChunksInFlight : kPart;
#pragma unroll
        for (int first = 0; first < kChunksInFlight; first += kTogether) {
            Vector<Sum, kPart> a[kTogether / kPart];
#pragma unroll
            for (int part = 0; part < kTogether / kPart; ++part)
                a[part] = step.run((first_k() + first) / kPart + part);
#pragma unroll
            for (int j = 0; j < kRun; ++j) {
                const auto scale = [&] { return step.scale(first_k(), lane() * kRun + j); };
                sums_[j] = add_scaled<T>(sums_[j], has_scales, scale, [&](Sum sum) {
#pragma unroll
                    for (int i = 0; i < kTogether; ++i)
                        sum = multiply_add(a[i / kPart][i % kPart], element_of<Stored>(chunks_[first + i], j),
                                           sum);
                    return sum;
                });
            }
        }
    }

    template <class Stored>
    BMM_DEVICE void multiply_elements(const Shared& step, bool has_scales, const Panel<T>& b, int depth) {
        constexpr int kBatch = sizeof(T) < 4 ? sizeof(T) : 4;
        const Stored* line = as_global<Stored>(b.data) + first_k() * b.k_stride + lane() * b.mn_stride;
#pragma unroll 1
        for (int first = first_k(); first < min(depth, first_k() + kChunksInFlight); first += kBatch) {
            Stored elements[kBatch][kRun] = {};
#pragma unroll
            for (int i = 0; i < kBatch; ++i, line += b.k_stride) {
                const Stored* from = line;
#pragma unroll
                for (int j = 0; j < kRun; ++j, from += kLanes * b.mn_stride) {
                    if (first + i < depth && lane() + j * kLanes < b.extent) elements[i][j] = *from;
                }
            }
#pragma unroll
            for (int i = 0; i < kBatch; ++i) {
                const Sum a = step.element(first + i);
#pragma unroll
                for (int j = 0; j < kRun; ++j) {
                    sums_[j] = add_scaled<T>(
                        sums_[j], has_scales, [&] { return step.scale(first, lane() + j * kLanes); },
                        [&](Sum sum) { return multiply_add(a, convert<Sum>(elements[i][j]), sum); });
                }
            }
        }
    }

    template <class Write>
    BMM_DEVICE void share(Write write) {
#pragma unroll
        for (int j = 0; j < kRun; ++j) {
            const Sum sum = kLanes < kWarpSize ? add_partner(sums_[j], kLanes) : sums_[j];
            if (lane_index() < kLanes)
                write(warp_index(), has_chunks_ ? lane() * kRun + j : lane() + j * kLanes, sum);
        }
    }

private:
    BMM_DEVICE static int lane() { return static_cast<int>(threadIdx.x % kLanes); }
    BMM_DEVICE static int first_k() { return static_cast<int>(threadIdx.x / kLanes * kChunksInFlight); }

    Chunk chunks_[kChunksInFlight];
    Sum sums_[kRun] = {};
    bool has_chunks_ = false;
};

// As registers allow.
template <class T, class Walk>
constexpr int kBlocks = sizeof(T) == 1                                        ? (Walk::kAlongK ? 3 : 2)
                        : alignof(T) == 8 || (kIsComplex<T> && Walk::kAlongK) ? 3
                                                                              : 4;

template <class T, class Walk>
__global__ void __launch_bounds__(kThreads, (kBlocks<T, Walk>)) gemv(const __grid_constant__ Tiling tiling) {
    using Sum = SumOf<T>;
    __shared__ typename Walk::Shared steps[2];
    __shared__ Vector<Sum, 1> sums[Walk::kGroups][Walk::kColumns];
    const Work& work = work_of_block<1, Walk::kColumns>(tiling);
    if (work.rows == 0) return;
    // The vote keeps it in a predicate, and so frees a register.
    const bool has_scales = kTakesBlockScales<T> && __any_sync(kAllLanes, tiling.problem.scales_within_sum());

    Walk walk;
    int turn = 0;
#pragma unroll 1
    for (int64_t k = work.k_begin; k < work.k_end; k += Walk::kDepth, turn ^= 1) {
        const int depth = clamp_count(work.k_end - k, Walk::kDepth);
        const bool has_chunks = walk.has_chunks(panel_from<T>(work, kB, k), depth);
        walk.load(panel_from<T>(work, kB, k), has_chunks ? depth : 0);
        steps[turn].load(tiling.problem, work, k, depth, has_scales);
        __syncthreads();
        with_stored_type<T>(work.operand(kB).type, [&](auto stored) {
            if (has_chunks) {
                walk.template multiply_chunks<decltype(stored)>(steps[turn], has_scales);
            } else {
                walk.template multiply_elements<decltype(stored)>(steps[turn], has_scales,
                                                                  panel_from<T>(work, kB, k), depth);
            }
        });
    }

    walk.share([&](int group, int column, Sum sum) {
        sums[group][column][0] = conjugate_if(work.operand(kB).conjugate, sum);
    });
    __syncthreads();

    // A loop over the outputs would hold the epilogue's invariants in registers, and spill on sm_120.
    static_assert(Walk::kColumns <= kThreads);
    const int column = thread_index();
    if (column >= work.columns) return;
    Vector<Sum, 1> total = sums[0][column];
#pragma unroll
    for (int group = 1; group < Walk::kGroups; ++group) total[0] = add(total[0], sums[group][column][0]);
    finish_run(tiling.problem, work, work.row, work.column + column, 1, total);
}

// A grouped product is judged by its first group.
bool has_b_along_k(const Problem& problem) {
    if (problem.addressing != Addressing::kGrouped)
        return runs_along(problem.b().row_stride, problem.b().col_stride);
    return runs_along(problem.groups[0].row_stride[kB], problem.groups[0].col_stride[kB]);
}

template <class T, class Walk>
struct GemvKernel final : Implementation {
    static constexpr KernelName kName = Walk::kName;
    static constexpr TileSize kTile{1, Walk::kColumns, Walk::kDepth};
    static constexpr Features kFeatures =
        feature::inputs(feature::types_summed_as(kTypeOf<SumOf<T>>), kStoredTypes<T>) | feature::kBatches |
        kEpilogueOf<T> | feature::kScalesWithinSum.only_if(kTakesBlockScales<T>);

    const char* refusal(const Problem& problem, const DeviceProperties& /*device*/) const override {
        if (problem.m != 1) return "it needs an output of one row or one column";
        if (problem.sum_type() != kTypeOf<SumOf<T>>) return "it does not sum integers exactly";
        if (has_b_along_k(problem) != Walk::kAlongK) {
            return Walk::kAlongK ? "it needs a matrix that is contiguous along k"
                                 : "it needs a matrix that is contiguous along the output";
        }
        return block_scale_refusal(problem, kScaleSlice);
    }

    Estimate estimate(const Problem& problem, const DeviceProperties& device) const override {
        // Instructions for a term: its multiply-adds, its conversion, and its share of the loads.
        constexpr double kConverting = sizeof(T) < sizeof(float) ? 2.0 / sizeof(T) : 0, kLoading = 1,
                         kGathering = 5;
        const bool is_aligned = line_alignment(problem, kB) == kChunkBytes;
        const double per_term =
            multiply_adds_of(kTypeOf<T>) + kConverting + (is_aligned ? kLoading : kGathering);
        // One step is in flight at a time, so the wait for the first is counted with the steps.
        constexpr int kStages = 2;
        TileModel model{
            kTile, kThreads, 0, kBlocks<T, Walk>, kStages, peak_rate_on_threads<T>(device) / per_term};
        model.fixed_clocks = kUnscheduledBlockClocks;
        const Estimate estimate = estimate_tiled(problem, device, model);
        return Walk::kHasShortLines && problem.k > kTile.k ? estimate
                                                           : with_long_bursts(estimate, problem, device);
    }

    const char* launch(const Problem& problem, int32_t pieces, Queue& queue) const override {
        return launch_tiled(problem, pieces, queue, kTile,
                            {reinterpret_cast<const void*>(gemv<T, Walk>), 0, kThreads});
    }
};

// Twice the columns for 8-bit and complex matrices, so that the vector stays a small part of what a block
// reads.
template <class T>
constexpr Kernel kDot =
    kernel_of<GemvKernel<T, Dot<T, kWarpSize, sizeof(T) == 1 || kIsComplex<T> ? 4 : 2>>>();
template <class T>
constexpr Kernel kShortDot = kernel_of<GemvKernel<T, Dot<T, 8, 4>>>();
template <class T>
constexpr Kernel kAxpy = kernel_of<GemvKernel<T, Axpy<T>>>();

}  // namespace

Kernels gemv_kernels() {
    using C64 = Complex<float>;
    using C128 = Complex<double>;
    static constexpr Kernel kKernels[] = {
        kDot<float>,    kShortDot<float>,    kAxpy<float>,     //
        kDot<double>,   kShortDot<double>,   kAxpy<double>,    //
        kDot<Half>,     kShortDot<Half>,     kAxpy<Half>,      //
        kDot<BFloat16>, kShortDot<BFloat16>, kAxpy<BFloat16>,  //
        kDot<AnyByte>,  kShortDot<AnyByte>,  kAxpy<AnyByte>,   //
        kDot<C64>,      kAxpy<C64>,          kDot<C128>,      kAxpy<C128>,
    };
    return kKernels;
}

}  // namespace bmm::cuda
