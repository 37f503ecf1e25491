// Skinny products: up to 16 rows against a large B, at memory speed. A product with few columns is transposed
// first, and so is one whose A is of the narrower type.
//
//                          B: 128 columns
//                   +----+----+----+- - -+----+      B streams through a ring of stages, 16 KB at a time,
//                   |    |    |    |     |    |      in either order (stage.cuh). 8-bit values are
//    A: 16 rows     +----+----+----+- - -+----+      widened in registers (widened_sums.cuh). A narrow B
//   +----------+    | w0 | w1 | w2 |     | w7 |      gets its parallelism from split-K.
//   +----------+    +----+----+----+- - -+----+
//
// Only these kernels take u8, A and B of different types, or short scale blocks on tensor cores, so they do
// that for any number of rows.
#include "core/problem/normalise.hpp"
#include "cuda/families/skinny/ring.cuh"
#include "cuda/families/skinny/widened_sums.cuh"
#include "cuda/plan/cost.hpp"
#include "cuda/plan/kernel_name.hpp"
#include "cuda/plan/refusals.hpp"
#include "cuda/table.hpp"

namespace bmm::cuda {
namespace {

constexpr int kBlocks = 3;  // as registers allow: shared memory does only when k is short

// As many as every GPU from sm_80 has room for. Before that copies are not asynchronous, so two will do.
template <class Sums>
BMM_INLINE constexpr int stages_for(int architecture) {
    return architecture < 80 ? 2 : Sums::kOwnBytes + 4 * sizeof(typename Sums::Stage) <= 98 << 10 ? 4 : 3;
}

// A step needs only one scale along k if the blocks are multiples of it.
template <class Stage>
BMM_INLINE int scale_slices(const Problem& problem) {
    if (!Stage::kTakesBlockScales || !problem.scales_within_sum()) return 0;
    const int64_t of_a = problem.operand[kScaleA].col_stride != 0 ? problem.block_a[1] : 0,
                  of_b = problem.operand[kScaleB].row_stride != 0 ? problem.block_b[0] : 0;
    return (of_a | of_b) % Stage::kDepth == 0 ? 1 : Stage::kDepth / kScaleSlice;
}

template <class Sums>
__global__ void __launch_bounds__(Sums::kThreads, kBlocks) skinny(const __grid_constant__ Tiling tiling) {
    using Stage = typename Sums::Stage;
    using Sum = typename Sums::Sum;
    const Work& work = work_of_block<kSkinnyRows, kSkinnyColumns>(tiling);
    if (work.rows == 0) return;
    const Operand& b = work.operand(kB);
    const SkinnyLayout layout{runs_along(b.row_stride, b.col_stride), scale_slices<Stage>(tiling.problem),
                              work.rows, tiling.problem.a().type, tiling.problem.b().type};
    auto* const stages = reinterpret_cast<Stage*>(dynamic_shared<char>() + Sums::kOwnBytes);
    Sums sums;
    run_ring<stages_for<Sums>(kCodeArchitecture)>(
        work, Stage::kDepth,
        [&](int stage, int64_t k, int depth) {
            stages[stage].template load<Sums::kThreads>(work, k, depth, layout.is_along_k);
            if (layout.scale_slices > 0)
                stages[stage].scales.template load<Sums::kThreads>(tiling.problem, work, k,
                                                                   layout.scale_slices);
        },
        [&](int stage, int /*depth*/) { sums.multiply(stages[stage], layout); });

    const SharedSums<Sum> shared{dynamic_shared<Sum>(), kSkinnyColumns + kPer16Bytes<Sum>};
    static_assert(kSkinnyRows * (kSkinnyColumns * sizeof(Sum) + kChunkBytes) <= sizeof(Stage));
    sums.write(shared, layout);
    // The epilogue stores i32 one at a time, so there adjacent lanes take adjacent sums.
    constexpr int kRun = std::is_integral_v<Sum> ? 1 : kPer16Bytes<Sum>;
    shared.template finish<kRun, Sums::kThreads>(tiling.problem, work);
}

// The problem with its small operand as A.
Problem with_few_rows(const Problem& problem) {
    const int a_bytes = size_of(problem.a().type), b_bytes = size_of(problem.b().type);
    const bool has_few_columns = problem.addressing == Addressing::kRaggedN ||
                                 (problem.addressing != Addressing::kRaggedM && problem.n < problem.m);
    Problem turned = problem;
    if (problem.addressing != Addressing::kGrouped &&
        (a_bytes == b_bytes ? has_few_columns : a_bytes < b_bytes))
        transpose(turned);
    return turned;
}

template <class T>
constexpr ValueSet kTakenTypes = std::is_integral_v<T> ? kIntegerBytes : kStoredTypes<T>;

template <class A, class B, class Sum = SumOf<A>>
struct SkinnyKernel final : Implementation {
    static constexpr bool kIsOnThreads = sizeof(B) >= 4;
    using Sums =
        std::conditional_t<kIsOnThreads, SkinnyOnThreads<Sum>,
                           std::conditional_t<kIsAnyByte<B>, SkinnyWidened<A>, SkinnyAsStored<A, Sum>>>;
    using Stage = typename Sums::Stage;
    static constexpr KernelName kName{"skinny", kTypeName<A>, std::is_same_v<A, B> ? "" : kTypeName<B>,
                                      kSkinnyRows};
    static constexpr TileSize kTile{kSkinnyRows, kSkinnyColumns, Stage::kDepth};
    static constexpr SumOrder kOrder = kIsOnThreads     ? SumOrder::kSequential
                                       : sizeof(B) == 2 ? SumOrder::kMmaSync
                                                        : SumOrder::kOther;
    static constexpr Features kFeatures = feature::inputs(kTakenTypes<A> | kTakenTypes<B>) |
                                          feature::kBatches | kEpilogueOf<Sum> | feature_of(kOrder) |
                                          feature::kScalesWithinSum.only_if(Stage::kTakesBlockScales);

    // A short sum leaves room for more blocks, as long as it needs no more than any kernel may ask for.
    static int shared_bytes(const Problem& problem, const DeviceProperties& device) {
        const int64_t used = ceil_div(problem.k, Stage::kDepth),
                      few = ((47 << 10) - Sums::kOwnBytes) / sizeof(Stage);
        return Sums::kOwnBytes +
               static_cast<int>((used <= few ? used : stages_for<Sums>(device.code_architecture)) *
                                sizeof(Stage));
    }

    const char* refusal(const Problem& given, const DeviceProperties& device) const override {
        const Problem problem = with_few_rows(given);
        if (!contains(kTakenTypes<A>, problem.a().type) || !contains(kTakenTypes<B>, problem.b().type) ||
            problem.sum_type() != kTypeOf<Sum>)
            return "it needs a and b of the types in its name";
        const bool has_no_other_family = problem.a().type != problem.b().type || problem.a().type == BMM_U8 ||
                                         block_scale_refusal(problem, kScaledTileDepth) != nullptr;
        if (problem.m > kSkinnyRows && problem.addressing != Addressing::kRaggedM && !has_no_other_family)
            return "it needs m or n of at most the size in its name";
        constexpr bool kNeedsBf16 =
            !kIsOnThreads && (std::is_same_v<A, BFloat16> || std::is_same_v<A, float>);
        return first_refusal(
            {architecture_refusal(device, kNeedsBf16 ? 80 : 75, shared_bytes(problem, device)),
             block_scale_refusal(problem, kScaleSlice), order_refusal(problem, device, kOrder)});
    }

    // Multiply-adds per clock, counting all 16 rows.
    static double rate(const Problem& problem, const DeviceProperties& device, bool is_aligned) {
        constexpr double kShareOfPeak = 0.7;
        const double skipping = problem.m <= kSkinnyRows / 2 ? 2 : 1;  // of an empty half of the rows
        if (kIsOnThreads) return kShareOfPeak * peak_rate_on_threads<B>(device) * skipping;
        // The tensor cores have time to spare. These are the other instructions for one element of B.
        constexpr double kToLoadByte = 3, kToGatherByte = 9, kToWiden = 1, kToWidenE4m3ByHand = 3.5,
                         kPerByteOfA = 0.5;
        constexpr double kToReachBf16 = !std::is_same_v<A, Half> && sizeof(A) > 1 ? 1.5 : 0;
        constexpr int kFirstToWidenE4m3 = 89;
        const bool is_by_hand =
            problem.b().type == BMM_F8E4M3 && device.code_architecture < kFirstToWidenE4m3;
        const double widening = (is_by_hand ? kToWidenE4m3ByHand : kToWiden) + kToReachBf16 +
                                kPerByteOfA * sizeof(A) + scale_slices<Stage>(problem);
        const double each =
            (is_aligned ? kToLoadByte : kToGatherByte) * sizeof(B) + (kIsAnyByte<B> ? widening : 0);
        return kSkinnyRows * kLanesPerClock / each;
    }

    Estimate estimate(const Problem& given, const DeviceProperties& device) const override {
        const Problem problem = with_few_rows(given);
        // Small elements off a chunk's edge pass through registers, so nothing is loaded ahead.
        const bool is_aligned = line_alignment(problem, kB) == kChunkBytes;
        const int stages = is_aligned || kIsOnThreads ? stages_for<Sums>(device.code_architecture) : 1;
        TileModel model{kTile,   Sums::kThreads, shared_bytes(problem, device),
                        kBlocks, stages,         rate(problem, device, is_aligned)};
        constexpr double kClocksPerUsedOutput = 0.25;
        model.clocks_per_output = kClocksPerUsedOutput *
                                  static_cast<double>(std::min<int64_t>(problem.m, kSkinnyRows)) /
                                  kSkinnyRows;
        return estimate_tiled(problem, device, model);
    }

    const char* launch(const Problem& problem, int32_t pieces, Queue& queue) const override {
        return launch_tiled(with_few_rows(problem), pieces, queue, kTile,
                            {reinterpret_cast<const void*>(skinny<Sums>), 0, Sums::kThreads,
                             shared_bytes(problem, properties_of(queue))});
    }
};

}  // namespace

Kernels skinny_kernels() {
    static constexpr Kernel kKernels[] = {
        kernel_of<SkinnyKernel<float, float>>(),
        kernel_of<SkinnyKernel<double, double>>(),
        kernel_of<SkinnyKernel<Half, Half>>(),
        kernel_of<SkinnyKernel<BFloat16, BFloat16>>(),
        kernel_of<SkinnyKernel<int8_t, int8_t, int32_t>>(),
        kernel_of<SkinnyKernel<AnyByte, AnyByte>>(),
        kernel_of<SkinnyKernel<Half, AnyByte>>(),
        kernel_of<SkinnyKernel<BFloat16, AnyByte>>(),
        kernel_of<SkinnyKernel<float, AnyByte>>(),
    };
    return kKernels;
}

}  // namespace bmm::cuda
