// Many rows of f16 or bf16 against weights that are exact in that type. A panel of B at a time is widened
// into scratch, and the best of our dense kernels multiplies by it.
//
//          B, as it is stored                 scratch
//   +---------+---------+------+            +---------+
//   | panel 0 | panel 1 | ...  |  --widen-> | 16 bits |  --dense kernel, with all of A-->  these columns of C
//   +---------+---------+------+            +---------+
//                                           | scales  |  if packed codes have one for each column
//                                           +---------+
#include <numeric>

#include "core/problem/normalise.hpp"
#include "core/weights/layout.hpp"
#include "cuda/panel_kernel.hpp"
#include "cuda/plan/cost.hpp"
#include "cuda/plan/kernel_name.hpp"
#include "cuda/table.hpp"
#include "cuda/tile/chunk.cuh"

namespace bmm::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kTerms = kPer16Bytes<Half>;  // that a thread widens at a time
// Panels are cut at multiples of this, which every dense tile divides.
constexpr int64_t kColumnUnit = 256;

// A panel keeps B's orientation, so its lines are columns or, for some unpacked B, rows.
struct Widening {
    Operand source;  // at the panel's corner, as lines by elements; packed weights are at their start
    WeightLayout layout;
    int64_t first_column;
    unsigned lines, length, chunks_in_line;
    Chunk* to;
    float* column_scales;  // null unless the packed scales are left to the dense kernel
    bmm_dtype type;
};

using Values = Vector<float, kTerms>;

BMM_DEVICE Values read_bytes(const Operand& source, unsigned line, unsigned first, int count) {
    const uint8_t* const from =
        as_global<uint8_t>(source.data) + line * source.row_stride + first * source.col_stride;
    Vector<uint32_t, 2> words{};
    if (source.col_stride == 1 && count >= kTerms && is_aligned(from, kTerms)) {
        words = load_vector<2>(reinterpret_cast<const uint32_t*>(from));
    } else {
        const Chunk gathered = gather_chunk(from, source.col_stride, min(count, kTerms));
        words = {{gathered[0], gathered[1]}};
    }
    Values values;
    const auto widen = [&](auto stored) {
#pragma unroll
        for (int i = 0; i < kTerms; ++i)
            values[i] =
                to_float(bits_as<decltype(stored)>(static_cast<uint8_t>(words[i / 4] >> (i % 4 * 8))));
    };
    with_stored_type<AnyByte>(source.type, widen);
    return values;
}

BMM_DEVICE Values read_codes(const Widening& job, unsigned line, unsigned first) {
    const WeightLayout& layout = job.layout;
    const char* const matrix = as_global<char>(job.source.data);
    const uint64_t column = job.first_column + line;
    const bool has_bytes = layout.codes == Codes::kByte;
    const auto* const cell =
        reinterpret_cast<const uint32_t*>(matrix + column / kPanelColumns * layout.panel_bytes) +
        first / (has_bytes ? 4 : 8) * kPanelColumns + column % kPanelColumns;
    const uint32_t words[2] = {has_bytes ? cell[0] : cell[0] & 0x0f0f0f0f,
                               has_bytes ? cell[kPanelColumns] : cell[0] >> 4 & 0x0f0f0f0f};
    const auto number = [&](PlaneRole role) {
        return plane_value(layout, matrix, role, static_cast<int64_t>(column), first);
    };

    const float zero = (layout.has(kZeroPlane) ? static_cast<float>(number(kZeroPlane)) : layout.zero) +
                       (layout.is_biased ? 128.0F : 0.0F);
    float half_scale = 0.5F;
    if (layout.has(kScalePlane) && (job.column_scales == nullptr || first == 0)) {
        const double scale = number(kScalePlane);
        if (job.column_scales != nullptr) {
            as_global<float>(job.column_scales)[line] = static_cast<float>(scale);
        } else {
            half_scale = static_cast<float>(scale / 2);
        }
    }
    Values values;
#pragma unroll
    for (int i = 0; i < kTerms; ++i) {
        const uint32_t code = words[i / 4] >> (i % 4 * 8) & 0xff;
        values[i] = layout.codes == Codes::kFp4 ? static_cast<float>(doubled_fp4(code)) * half_scale
                                                : static_cast<float>(code) - zero;
    }
    return values;
}

__global__ void __launch_bounds__(kThreads, 4) widen_panel(const __grid_constant__ Widening job) {
    const bool is_packed = job.source.type == BMM_PACKED;
    // So many adjacent lanes follow one line. With packed weights, a warp then covers a run of eight columns.
    const unsigned together = is_packed ? kTermsInRun / kTerms : job.chunks_in_line;
    const unsigned index = blockIdx.x * kThreads + threadIdx.x, group = index / together;
    const unsigned line = group % job.lines, chunk = group / job.lines * together + index % together,
                   first = chunk * kTerms;
    wait_for_earlier_kernels();
    if (first >= job.length) return;
    const Values values = is_packed
                              ? read_codes(job, line, first)
                              : read_bytes(job.source, line, first, static_cast<int>(job.length - first));
    Chunk* const to = as_global<Chunk>(job.to) + line * job.chunks_in_line + chunk;
    job.type == BMM_F16 ? store_chunk(reinterpret_cast<Half*>(to), values)
                        : store_chunk(reinterpret_cast<BFloat16*>(to), values);
}

// An fp4 value has two significant bits and an e4m3 four. Only bf16 has e8m0's range.
bool has_exact_scales(const WeightLayout& layout, bmm_dtype type) {
    const Plane& scales = layout.plane[kScalePlane];
    return layout.codes == Codes::kFp4 && (scales.blocks == 1 || scales.term_block % kTerms == 0) &&
           (scales.type == BMM_F8E4M3 || (scales.type == BMM_F8E8M0 && type == BMM_BF16));
}

// bf16 holds every whole number up to 256.
bool has_exact_zeros(const WeightLayout& layout) {
    const Plane& zeros = layout.plane[kZeroPlane];
    if (!zeros.present()) return true;
    const bool is_near =
        layout.codes == Codes::kNibble
            ? is_integer_byte(zeros.type)
            : layout.codes == Codes::kByte && zeros.type == (layout.is_biased ? BMM_I8 : BMM_U8);
    return is_near && (zeros.blocks == 1 || zeros.term_block % kTerms == 0);
}

bool has_column_scales(const Problem& problem) {
    return problem.is_packed() && problem.packed.layout->has(kScalePlane) &&
           !has_exact_scales(*problem.packed.layout, problem.a().type);
}

const char* packed_refusal(const Problem& problem) {
    const WeightLayout& layout = *problem.packed.layout;
    const Plane& scales = layout.plane[kScalePlane];
    const bool is_exact = !layout.in_rows && layout.codes <= Codes::kByte && has_exact_zeros(layout) &&
                          !layout.has(kScaleFactors) && !layout.has(kOffsetPlane) &&
                          (!has_column_scales(problem) ||
                           (scales.blocks == 1 && scales.type != BMM_F64 && !layout.scales_lack_nan));
    if (!is_exact) return "it needs weights that are exact in a's type, but for a scale for each column";
    return has_column_scales(problem) && problem.has(kScaleB) ? "it takes one scale for each column, not two"
                                                              : nullptr;
}

// The product with its 16-bit operand as A, cut into panels of columns.
class Panels {
public:
    explicit Panels(const Problem& given) : problem_(given) {
        if (size_of(given.a().type) == 1 && !given.is_packed()) transpose(problem_);
        const int64_t column_bytes =
            round_up(problem_.k, kTerms) * int64_t{sizeof(Half)} + int64_t{sizeof(float)};
        const int64_t most = kMostScratchBytes / column_bytes / kColumnUnit * kColumnUnit;
        const int64_t unit = std::lcm(kColumnUnit, std::min(columns_per_scale(), most + 1));
        if (problem_.n <= most) {
            width_ = problem_.n;
        } else if (unit <= most) {
            const int64_t units = ceil_div(problem_.n, unit);
            width_ = ceil_div(units, ceil_div(units, most / unit)) * unit;
        }
        bytes_ = round_up(width_, kTerms) * column_bytes;
    }

    const Problem& problem() const { return problem_; }
    int64_t width() const { return width_; }  // 0 if none fits
    int64_t scratch_bytes() const { return bytes_; }

    Widening widening(int64_t first, void* scratch) const {
        const Operand& b = problem_.b();
        const int64_t columns = columns_from(first), lines = is_along_k() ? columns : problem_.k,
                      length = is_along_k() ? problem_.k : columns, chunks_in_line = ceil_div(length, kTerms);
        Widening job{b,
                     {},
                     first,
                     static_cast<unsigned>(lines),
                     static_cast<unsigned>(length),
                     static_cast<unsigned>(chunks_in_line),
                     static_cast<Chunk*>(scratch),
                     nullptr,
                     problem_.a().type};
        if (problem_.is_packed()) job.layout = *problem_.packed.layout;
        if (has_column_scales(problem_))
            job.column_scales = reinterpret_cast<float*>(job.to + lines * chunks_in_line);
        job.source.data = advance(b.data, b.type, first * b.col_stride);
        if (is_along_k()) std::swap(job.source.row_stride, job.source.col_stride);
        return job;
    }

    Problem dense_product(const Widening& job) const {
        Problem part = problem_;
        part.n = columns_from(job.first_column);
        for (const Role role : {kC, kAddend, kBias, kScaleB, kScaleC}) {
            Operand& operand = part.operand[role];
            const int64_t skipped =
                role == kScaleB ? job.first_column / columns_per_scale() : job.first_column;
            if (operand.present())
                operand.data = advance(operand.data, operand.type, skipped * operand.col_stride);
        }
        const int64_t pitch = int64_t{job.chunks_in_line} * kTerms;
        part.operand[kB] = {job.to, is_along_k() ? 1 : pitch, is_along_k() ? pitch : 1, job.type, false};
        if (job.column_scales != nullptr) {
            part.operand[kScaleB] = {job.column_scales, 0, 1, BMM_F32, false};
            part.block_b[0] = part.block_b[1] = 1;
            if (!part.has(kScaleA)) part.block_a[0] = part.block_a[1] = 1;
        }
        part.precision = BMM_PRECISION_FULL;
        part.split_k = 1;  // the panel has the scratch
        normalise(part);
        return part;
    }

private:
    bool is_along_k() const {
        return problem_.is_packed() || runs_along(problem_.b().row_stride, problem_.b().col_stride);
    }
    int64_t columns_from(int64_t first) const { return std::min(width_, problem_.n - first); }
    int64_t columns_per_scale() const {
        return problem_.has(kScaleB) && problem_.operand[kScaleB].col_stride != 0 ? problem_.block_b[1] : 1;
    }

    Problem problem_;
    int64_t width_ = 0, bytes_;
};

struct WidenedKernel final : PanelKernel {
    static constexpr KernelName kName{"weights_widened"};
    static constexpr ValueSet kWideTypes = set_of(BMM_F16, BMM_BF16), kBytes = kStoredTypes<AnyByte>;
    static constexpr Features kFeatures = feature::inputs(kWideTypes | kBytes) | feature::kPackedWeights |
                                          feature::kStrided | feature::kEpilogue;

    const char* refusal(const Problem& given, const DeviceProperties& /*device*/) const override {
        if (contains(kWideTypes, given.a().type) == contains(kWideTypes, given.b().type))
            return "it needs f16 or bf16 against 8-bit or packed weights";
        if (given.batch_rank > 0) return "it needs one matrix of weights";
        const Panels panels(given);
        constexpr int kRowsOfOneTile = 16;
        if (panels.problem().m <= kRowsOfOneTile) return "it needs more than 16 rows";
        if (panels.width() == 0) return "it needs a shorter k, for a panel to fit in scratch";
        return given.is_packed() ? packed_refusal(given) : nullptr;
    }

    Estimate estimate(const Problem& given, const DeviceProperties& device) const override {
        const Panels panels(given);
        const Problem& problem = panels.problem();
        constexpr double kBytesMovedForEach = 1 + sizeof(Half);
        const double widening = kLaunchSeconds + kBytesMovedForEach *
                                                     static_cast<double>(problem.k * panels.width()) /
                                                     (kCopyShareOfPeak * device.memory_bytes_per_second);
        const Candidate dense =
            best_dense_kernel(panels.dense_product(panels.widening(0, stand_in_for_scratch())), device);
        return {static_cast<double>(ceil_div(problem.n, panels.width())) *
                (widening + dense.estimate.seconds)};
    }

    int64_t scratch_bytes(const Problem& given) const override { return Panels(given).scratch_bytes(); }

    const char* launch(const Problem& given, int32_t /*pieces*/, Queue& queue) const override {
        const Panels panels(given);
        const Scratch scratch(queue, panels.scratch_bytes());
        const int64_t n = panels.problem().n;
        const Kernel* dense = nullptr;
        for (int64_t first = 0; first < n; first += panels.width()) {
            const Widening job =
                panels.widening(first, scratch.data() != nullptr ? scratch.data() : stand_in_for_scratch());
            const int64_t chunks = int64_t{job.lines} * round_up(job.chunks_in_line, kTermsInRun / kTerms);
            cuda::launch(queue,
                         {reinterpret_cast<const void*>(widen_panel), ceil_div(chunks, kThreads), kThreads},
                         &job);
            const Problem part = panels.dense_product(job);
            if (first == 0 || first + panels.width() > n)
                dense = best_dense_kernel(part, properties_of(queue)).kernel;
            dense->implementation->launch(part, 1, queue);
        }
        return nullptr;
    }
};

}  // namespace

Kernels widened_weights_kernels() {
    static constexpr Kernel kKernels[] = {kernel_of<WidenedKernel>()};
    return kKernels;
}

}  // namespace bmm::cuda
