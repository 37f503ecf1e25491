// Packed 4-bit and byte codes against a few rows, at memory speed: the layers of a quantised model that is
// decoding. The 64-row tile serves more rows, where widened.cu cannot.
//
//                            B: 128 columns
//                      +------+------+------+------+
//                      |  32 terms: one run        |
//    A: 16 or 64 rows  +------+------+------+------+
//   +--------------+   +------+------+------+------+
//   +--------------+   |  w0  |  w1  |  w2  |  w3  |
//                      +------+------+------+------+
//
// Codes stream through a ring (code_ring.cuh) and are widened in registers (codes.cuh). They take the 16-row
// side of mma.sync, and each eight rows of A the other. The block shares A (step_rows.cuh) and the scales
// (step_numbers.cuh), 128 terms at a time.
//
// No weight is rounded: each run is summed apart, and then scaled and added in f32. Both tiles do so in the
// same order.
#include "cuda/families/weights/step_numbers.cuh"
#include "cuda/families/weights/step_rows.cuh"
#include "cuda/plan/cost.hpp"
#include "cuda/plan/kernel_name.hpp"
#include "cuda/plan/packed_tiling.hpp"
#include "cuda/plan/refusals.hpp"
#include "cuda/table.hpp"
#include "cuda/tile/shared_sums.cuh"

namespace bmm::cuda {
namespace weights {
namespace {

template <class A>
using OperandOf = std::conditional_t<std::is_same_v<A, Half>, Half, BFloat16>;

template <class A, int kRows>
struct Shared {
    CodeRing::Memory ring;
    StepNumbers numbers;
    StepRows<A, kRows> rows;
};

// What a warp must know of a step.
struct Step {
    const Chunk* codes;
    int rows, slice_shift;
    bool has_rests;

    BMM_DEVICE bool has_half_runs() const { return 1 << slice_shift < kTermsInRun; }
};

// By the definition of a weight.
BMM_DEVICE float exact_sum(const WeightLayout& layout, const Work& work, int row, int column) {
    const Operand& a = work.operand(kA);
    double sum = 0;
#pragma unroll 1
    for (int64_t k = work.k_begin; k < work.k_end && !isnan(sum); ++k) {
        const double term = epilogue::load_run<float, 1>(a, work.row + row, k, 1)[0];
        sum = multiply_add(
            term, weight_at(layout, as_global<char>(work.operand(kB).data), work.column + column, k), sum);
    }
    return static_cast<float>(sum);
}

// Lane (g, t) has columns 4g to 4g + 3 of its warp's, in rows 2t and 2t + 1 of each band of eight.
template <class A, int kRows>
class Totals {
public:
    BMM_DEVICE void add_step(Codes codes, const Shared<A, kRows>& shared, const Step& step) {
        if (codes == Codes::kNibble) {
            add_step<Codes::kNibble>(shared, step);
        } else if (codes == Codes::kFp4) {
            add_step<Codes::kFp4>(shared, step);
        } else {
            add_step<Codes::kByte>(shared, step);
        }
    }

    // Parting a weight from its scale can turn an infinity into NaN, or overflow where the sum does not. So a
    // total that is not finite is worked out again, slowly.
    BMM_DEVICE void write(const SharedSums<float>& sums, const WeightLayout& layout, const Work& work) const {
        bool are_finite = true;
#pragma unroll
        for (int i = 0; i < 2 * kBands; ++i) {
            store_vector(&sums.at(0, row(i), first_column()), totals_[i]);
#pragma unroll
            for (const float total : totals_[i].element) are_finite &= row(i) >= work.rows || isfinite(total);
        }
        if (are_finite) return;
#pragma unroll 1
        for (int i = 0; i < 8 * kBands; ++i) {
            const int down = row(i / 4), across = first_column() + i % 4;
            if (down < work.rows && across < work.columns && !isfinite(sums.at(0, down, across)))
                sums.at(0, down, across) = exact_sum(layout, work, down, across);
        }
    }

private:
    using T = OperandOf<A>;
    static constexpr int kBands = kRows / 8, kParts = StepRows<A, kRows>::kParts;

    BMM_DEVICE static int row(int i) { return i / 2 * 8 + lane_index() % 4 * 2 + i % 2; }
    BMM_DEVICE static int first_column() { return static_cast<int>(threadIdx.x / 4 * 4); }

    template <Codes kCodes>
    BMM_DEVICE void add_step(const Shared<A, kRows>& shared, const Step& step) {
        if (step.has_rests || step.has_half_runs()) {
            add_runs<kCodes, kBands, true>(shared, step);
        } else if (step.rows <= kRows / 2) {
            add_runs<kCodes, kBands / 2, false>(shared, step);
        } else {
            add_runs<kCodes, kBands, false>(shared, step);
        }
    }

    template <Codes kCodes, int kUsedBands, bool kIsGeneral>
    BMM_DEVICE void add_runs(const Shared<A, kRows>& shared, const Step& step) {
        constexpr int kChunks = kCodes == Codes::kByte ? 2 : 1,
                      kUnroll = kIsGeneral || kUsedBands * kParts > 2 ? 1 : kRuns;
        const int halves = kIsGeneral && step.has_half_runs() ? 2 : 1,
                  own_half = halves == 2 ? lane_index() % 4 / 2 : 0;
#pragma unroll kUnroll
        for (int run = 0; run < kRuns; ++run) {
            const int slice = run * kTermsInRun >> step.slice_shift;
            const Chunk words = step.codes[run * kChunks * kThreads],
                        second_words = step.codes[(run * kChunks + kChunks - 1) * kThreads];
            const auto addends = load_vector<4>(&shared.numbers.addends[slice + own_half][first_column()]);
            uint32_t pairs[4][4];
#pragma unroll
            for (int j = 0; j < 4; ++j)
                Widener<T>::template widen<kCodes>(words[j], second_words[j], addends[j], pairs[j]);
#pragma unroll 1
            for (int half = 0; half < halves; ++half) {
                const auto scales = load_vector<4>(&shared.numbers.scales[slice + half][first_column()]);
#pragma unroll
                for (int band = 0; band < kUsedBands; ++band) {
                    if (kIsGeneral && band > 0 && 8 * band >= step.rows) break;
                    Chunk a[kParts];
#pragma unroll
                    for (int part = 0; part < kParts; ++part) {
                        a[part] = {};
                        if (half == own_half) a[part] = shared.rows.fragment(part, 8 * band, run);
                    }
                    add_products(band, pairs, a, scales);
                    if (kIsGeneral && step.has_rests)
                        add_rests(band, a,
                                  load_vector<4>(&shared.numbers.rests[slice + half][first_column()]));
                }
            }
        }
    }

    // A run's sums for two of a lane's columns. The smallest part of A goes first.
    BMM_DEVICE static void sum_run(const uint32_t (&first)[4], const uint32_t (&second)[4],
                                   const Chunk (&a)[kParts], float (&sums)[4]) {
#pragma unroll
        for (int part = kParts - 1; part >= 0; --part) {
            if (kParts > 1 && part == 0) {
#pragma unroll
                for (float& sum : sums) sum *= 1 / kLowPartsFactor;
            }
#pragma unroll
            for (int i = 0; i < 4; i += 2)
                mma_16bit<T>(sums, {first[i], second[i], first[i + 1], second[i + 1]},
                             {a[part][i], a[part][i + 1]});
        }
    }

    BMM_DEVICE void add_products(int band, const uint32_t (&pairs)[4][4], const Chunk (&a)[kParts],
                                 const Vector<float, 4>& scales) {
#pragma unroll
        for (int j = 0; j < 4; j += 2) {
            float sums[4] = {};
            sum_run(pairs[j], pairs[j + 1], a, sums);
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                float& total = totals_[2 * band + i % 2][j + i / 2];
                total = multiply_add(sums[i], scales[j + i / 2], total);
            }
        }
    }

    // Weights of 1 give each lane the sums of A that it needs.
    BMM_DEVICE void add_rests(int band, const Chunk (&a)[kParts], const Vector<float, 4>& rests) {
        constexpr uint32_t kOnes = std::is_same_v<T, Half> ? 0x3c003c00 : 0x3f803f80;
        const uint32_t ones[4] = {kOnes, kOnes, kOnes, kOnes};
        float sums[4] = {};
        sum_run(ones, ones, a, sums);
#pragma unroll
        for (int i = 0; i < 8; ++i) {
            float& total = totals_[2 * band + i % 2][i / 2];
            total = multiply_add(sums[i % 2], rests[i / 2], total);
        }
    }

    Vector<float, 4> totals_[2 * kBands] = {};
};

// As registers allow.
template <int kRows>
constexpr int kBlocks = kRows > 16 ? 2 : 3;

template <class A, int kRows>
__global__ void __launch_bounds__(kThreads, kBlocks<kRows>)
    coded(const __grid_constant__ PackedTiling tiling) {
    if constexpr (kCodeArchitecture >= kOldestMmaArchitecture<OperandOf<A>>) {
        using Rows = StepRows<A, kRows>;
        const Work& work = work_of_block<kRows, kColumns>(tiling);
        if (work.rows == 0) return;
        const WeightLayout& layout = tiling.layout;
        auto& shared = *dynamic_shared<Shared<A, kRows>>();
        CodeRing ring(layout, work, shared.ring);
        const NumberReader<OperandOf<A>> numbers(layout, work, shared.numbers);
        const void* const own_rows = Rows::first_of_thread(work);
        const bool has_chunks = Rows::has_chunks(work);
        Totals<A, kRows> totals;
#pragma unroll 1
        for (int k = static_cast<int>(work.k_begin), end = static_cast<int>(work.k_end); k < end;
             k += kDepth) {
            ring.request_step();
            shared.rows.load(work, own_rows, k, min(end - k, kDepth), has_chunks,
                             layout.codes == Codes::kFp4);
            const bool has_rests = __syncthreads_or(numbers.read_step(k)) != 0;
            totals.add_step(layout.codes, shared,
                            {ring.wait_for_step(), work.rows, numbers.slice_shift(), has_rests});
            __syncthreads();
        }
        wait_for_copies<0>();
        __syncthreads();

        constexpr int kPitch = kColumns + 4;
        static_assert(kRows * kPitch * sizeof(float) <= sizeof shared);
        const SharedSums<float> sums{dynamic_shared<float>(), kPitch};
        totals.write(sums, layout, work);
        sums.template finish<4, kThreads>(tiling.problem, work);
    }
}

template <class A, int kRows>
struct WeightsKernel final : Implementation {
    static constexpr KernelName kName{"weights", kTypeName<A>, kRows};
    static constexpr TileSize kTile{kRows, kColumns, kDepth};
    static constexpr int kSharedBytes = sizeof(Shared<A, kRows>);
    static constexpr ValueSet kTypesOfA =
        set_of(kTypeOf<A>) | (std::is_same_v<A, Half> ? kStoredTypes<AnyByte> : 0);
    static constexpr Features kFeatures = feature::inputs(kTypesOfA, 0) | feature::kPackedWeights |
                                          feature::kStrided | feature::kBatchDimensions |
                                          feature::kRaggedOutput | feature::kEpilogue |
                                          feature_of(SumOrder::kWeights);

    const char* refusal(const Problem& problem, const DeviceProperties& device) const override {
        return first_refusal(
            {weight_codes_refusal(problem),
             architecture_refusal(device, kOldestMmaArchitecture<OperandOf<A>>, kSharedBytes),
             order_refusal(problem, device, SumOrder::kWeights)});
    }

    Estimate estimate(const Problem& problem, const DeviceProperties& device) const override {
        // Instructions for one weight, as the machine code has them.
        constexpr double kToWidenAndLoad = 2.5, kForEachBand = 0.5;
        constexpr int kParts = StepRows<A, kRows>::kParts;
        const int bands = (problem.m <= kRows / 2 ? kRows / 2 : kRows) / 8;
        const double on_lanes = kRows * kLanesPerClock / (kToWidenAndLoad + kForEachBand * bands * kParts),
                     on_tensor_cores = machine_of(device).mma_sync_share *
                                       peak_rate(Unit::kTensorF16, device) * kRows / (8 * bands * kParts);
        // Each run's sums are scaled before the next is widened, so the two hardly overlap.
        const double rate = 1 / (1 / on_lanes + 1 / on_tensor_cores);
        const int stages = problem.packed.layout->codes == Codes::kByte ? 2 : 4;
        TileModel model{kTile, kThreads, kSharedBytes, kBlocks<kRows>, stages, rate};
        model.clocks_per_step = kLoadLatencyClocks / 2;  // for A and the scales, from L2
        constexpr double kClocksPerUsedOutput = 0.25;
        model.clocks_per_output =
            kClocksPerUsedOutput * static_cast<double>(std::min<int64_t>(problem.m, kRows)) / kRows;
        return estimate_tiled(problem, device, model);
    }

    const char* launch(const Problem& problem, int32_t pieces, Queue& queue) const override {
        return launch_tiled(problem, pieces, queue, kTile,
                            {reinterpret_cast<const void*>(coded<A, kRows>), 0, kThreads, kSharedBytes});
    }
};

}  // namespace
}  // namespace weights

Kernels weights_kernels() {
    using weights::WeightsKernel;
    static constexpr Kernel kKernels[] = {
        kernel_of<WeightsKernel<Half, 16>>(),     kernel_of<WeightsKernel<Half, 64>>(),
        kernel_of<WeightsKernel<BFloat16, 16>>(), kernel_of<WeightsKernel<BFloat16, 64>>(),
        kernel_of<WeightsKernel<float, 16>>(),
    };
    return kKernels;
}

}  // namespace bmm::cuda
