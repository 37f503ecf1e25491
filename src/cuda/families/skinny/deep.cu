// Small outputs of very long sums, in true f32 or f64: Gram matrices and large reductions.
//
//           A [k][m]     B [k][n]
//   k 0   | ........ | | ........ |   group 0
//   k 1   | ........ | | ........ |   group 1
//   k 2   | ........ | | ........ |   group 2
//   k 3   | ........ | | ........ |   group 0
//
// The output is cut into 4 x 4 patches, one to a thread, so that 33 x 33 costs 36 x 36 and not 64 x 64. A
// block has as many groups of such threads as fit, which take turns along k, and split-K fills the GPU. Both
// operands stream through a ring of stages, element by element, so any strides will do.
#include "cuda/families/skinny/ring.cuh"
#include "cuda/plan/cost.hpp"
#include "cuda/plan/kernel_name.hpp"
#include "cuda/plan/refusals.hpp"
#include "cuda/table.hpp"
#include "cuda/tile/chunk.cuh"
#include "cuda/tile/shared_sums.cuh"

namespace bmm::cuda {
namespace {

constexpr int kPatch = 4;
constexpr int kLanesAlongK = 8;  // of an operand with k contiguous
constexpr int kBlocks = 2, kStages = 3, kStageBytes = 20 << 10;

// f64 has fewer threads, since each needs more registers.
template <class T>
constexpr int kLargestSide = sizeof(T) == 4 ? 48 : 32;
template <class T>
constexpr int kThreads = kLargestSide<T> * kLanesAlongK;

// How a block shares an output of this size.
template <class T>
struct Geometry {
    BMM_INLINE Geometry(int rows, int columns)
        : down(ceil_div(rows, kPatch)), across(ceil_div(columns, kPatch)) {}

    // Lanes along k write to different banks if it is an odd number of chunks.
    BMM_INLINE static int pitch(int patches, bool is_along_k = true) {
        return (patches * kPatch / kPer16Bytes<T> | (is_along_k ? 1 : 0)) * kPer16Bytes<T>;
    }

    BMM_INLINE int depth() const {
        return kStageBytes / int{sizeof(T)} / (pitch(down) + pitch(across)) / kLanesAlongK * kLanesAlongK;
    }

    // More groups would only lengthen their final sum.
    BMM_INLINE int groups() const {
        constexpr int kMostGroups = 32;
        const int fit = kThreads<T> / (down * across);
        return fit < kMostGroups ? fit : kMostGroups;
    }

    int down, across;  // patches
};

// A thread copies one row of A or column of B, at every few k.
template <class T, Role kRole>
class Loader {
public:
    BMM_DEVICE explicit Loader(const Work& work) {
        const Panel<T> panel = Panel<T>::of(work, kRole);
        const bool is_along_k = runs_along(panel.k_stride, panel.mn_stride);
        const int lanes = is_along_k ? kLanesAlongK : 1;
        const int team = thread_index() / lanes, teams_per_line = kThreads<T> / lanes / panel.extent;
        pitch_ = Geometry<T>::pitch(ceil_div(panel.extent, kPatch), is_along_k);
        const int mn = team % panel.extent;
        step_ = teams_per_line * lanes;
        first_ = team / panel.extent * lanes + thread_index() % lanes;
        if (first_ >= step_) first_ = kStageBytes;  // a thread that is left over: past any depth
        from_ = panel.data + mn * panel.mn_stride + first_ * panel.k_stride;
        to_ = first_ * pitch_ + mn;
    }

    BMM_DEVICE int pitch() const { return pitch_; }

    // Copies the next `depth` values of k.
    BMM_DEVICE void load(const Work& work, T* shared, int depth) {
        const int64_t k_stride = Panel<T>::of(work, kRole).k_stride;
        constexpr int kAtOnce = 4;
        const T* from = from_;
        T* to = shared + to_;
#pragma unroll 1
        for (int left = depth - first_; left > 0; left -= kAtOnce * step_) {
#pragma unroll
            for (int i = 0; i < kAtOnce; ++i, from += step_ * k_stride, to += step_ * pitch_) {
                if (i * step_ < left) copy_element_async(to, from, true);
            }
        }
        from_ += depth * k_stride;
    }

private:
    const T* from_;

    int to_, pitch_, first_, step_;
};

template <class T>
__global__ void __launch_bounds__(kThreads<T>, kBlocks) deep(const __grid_constant__ Tiling tiling) {
    constexpr int kRun = kPer16Bytes<T>;
    const Work& work = work_of_block<kLargestSide<T>, kLargestSide<T>>(tiling);
    if (work.rows == 0) return;
    const Geometry<T> geometry(work.rows, work.columns);
    Loader<T, kA> a_loader(work);
    Loader<T, kB> b_loader(work);
    const int a_pitch = a_loader.pitch(), b_pitch = b_loader.pitch();
    const int step = geometry.depth(), groups = geometry.groups();
    const int across = thread_index() % geometry.across,
              down = thread_index() / geometry.across % geometry.down,
              group = thread_index() / (geometry.across * geometry.down);
    // A patch's chunks lie a whole row or column of threads apart.
    const auto row = [&](int i) { return (i / kRun * geometry.down + down) * kRun + i % kRun; };
    const auto column = [&](int j) { return (j / kRun * geometry.across + across) * kRun + j % kRun; };
    const auto a_of = [](int stage) { return dynamic_shared<T>() + stage * (kStageBytes / int{sizeof(T)}); };

    T sums[kPatch][kPatch] = {};
    run_ring<kStages>(
        work, step,
        [&](int stage, int64_t /*k*/, int depth) {
            a_loader.load(work, a_of(stage), depth);
            b_loader.load(work, a_of(stage) + step * a_pitch, depth);
        },
        [&](int stage, int depth) {
            if (group >= groups) return;
            const T *a = a_of(stage) + group * a_pitch, *b = a_of(stage) + step * a_pitch + group * b_pitch;
            constexpr int kUnroll = kRun / 2;
#pragma unroll kUnroll
            for (int k = group; k < depth; k += groups, a += groups * a_pitch, b += groups * b_pitch) {
                Vector<T, kRun> x[kPatch / kRun], y[kPatch / kRun];
#pragma unroll
                for (int i = 0; i < kPatch; i += kRun) {
                    x[i / kRun] = load_vector<kRun>(a + row(i));
                    y[i / kRun] = load_vector<kRun>(b + column(i));
                }
#pragma unroll
                for (int i = 0; i < kPatch; ++i) {
#pragma unroll
                    for (int j = 0; j < kPatch; ++j)
                        sums[i][j] = multiply_add(x[i / kRun][i % kRun], y[j / kRun][j % kRun], sums[i][j]);
                }
            }
        });

    static_assert(sizeof(sums) * kThreads<T> <= kStages * kStageBytes);
    const int pitch = geometry.across * kPatch;
    const SharedSums<T> shared{dynamic_shared<T>(), pitch, groups, geometry.down * kPatch * pitch};
    if (group < groups) {
#pragma unroll
        for (int i = 0; i < kPatch * kPatch; ++i)
            shared.at(group, row(i / kPatch), column(i % kPatch)) = sums[i / kPatch][i % kPatch];
    }
    shared.template finish<1, kThreads<T>>(tiling.problem, work);
}

template <class T>
struct DeepKernel final : Implementation {
    static constexpr KernelName kName{"skinny", kTypeName<T>, "deep", kLargestSide<T>};
    static constexpr int kSharedBytes = kStages * kStageBytes;
    static constexpr Features kFeatures =
        feature::inputs(set_of(kTypeOf<T>)) | feature::kBatches | kEpilogueOf<T>;

    const char* refusal(const Problem& problem, const DeviceProperties& /*device*/) const override {
        return std::max(problem.m, problem.n) > kLargestSide<T>
                   ? "it needs m and n of at most the size in its name"
                   : nullptr;
    }

    Estimate estimate(const Problem& problem, const DeviceProperties& device) const override {
        const Geometry<T> geometry(static_cast<int>(problem.m), static_cast<int>(problem.n));
        const TileSize tile{geometry.down * kPatch, geometry.across * kPatch, geometry.depth()};
        constexpr double kInstructionsPerTerm = 1.5, kInstructionsPerCopy = 10, kShareOfPeak = 0.8,
                         kClocksToAddGroup = 40, kClocksPerOutput = 1;
        const double terms = tile.m * tile.n;  // for each k
        const double instructions = kInstructionsPerTerm * terms + kInstructionsPerCopy * (tile.m + tile.n);
        const double rate =
            std::min(kLanesPerClock * terms / instructions, kShareOfPeak * peak_rate_on_threads<T>(device));
        TileModel model{tile, kThreads<T>, kSharedBytes, kBlocks, kStages, rate};
        model.clocks_per_output = kClocksPerOutput;
        model.fixed_clocks += kClocksToAddGroup * geometry.groups();
        return estimate_tiled(problem, device, model);
    }

    const char* launch(const Problem& problem, int32_t pieces, Queue& queue) const override {
        return launch_tiled(problem, pieces, queue, {kLargestSide<T>, kLargestSide<T>, 4 * kLanesAlongK},
                            {reinterpret_cast<const void*>(deep<T>), 0, kThreads<T>, kSharedBytes});
    }
};

}  // namespace

Kernels skinny_deep_kernels() {
    static constexpr Kernel kKernels[] = {kernel_of<DeepKernel<float>>(), kernel_of<DeepKernel<double>>()};
    return kKernels;
}

}  // namespace bmm::cuda
