// See conversion.hpp. A thread converts one run, and gives each element the value that `generic` multiplies.
#include "cuda/families/converted/conversion.hpp"
#include "cuda/tile/epilogue.cuh"

namespace bmm::cuda {
namespace {

constexpr int kThreads = 256;

__global__ void __launch_bounds__(kThreads, 4) convert_panel(const __grid_constant__ Conversion job) {
    const int run = static_cast<int>(blockIdx.x) * kThreads + thread_index();
    wait_for_earlier_kernels();
    if (run >= job.runs) return;
    int rest = run;
    const int within = job.runs_in_line.take_from(rest) * kConvertedRun,
              count = min(job.length - within, kConvertedRun);
    const int first = job.along.first + within, line = job.across.first + job.lines.take_from(rest);
    int64_t matrix = 0, line_scales = job.across.scale_block.quotient(line) * job.across.scale_stride;
#pragma unroll 1
    for (int d = 0; d < job.rank; ++d) {
        const int item = job.dimension[d].extent.take_from(rest);
        matrix += item * job.dimension[d].stride;
        line_scales += item * job.dimension[d].scale_stride;
    }
    const auto scale = [&](int i) {
        const int64_t block = job.along.scale_block.quotient(first + i);
        return as_global<float>(job.scales)[line_scales + block * job.along.scale_stride];
    };

    float* const to = as_global<float>(job.to) + run * kConvertedRun;
    if (job.type == BMM_PACKED) {
#pragma unroll 1
        for (int i = 0; i < count; ++i) {
            const auto weight =
                convert<float>(weight_at(job.layout, as_global<char>(job.source) + matrix, line, first + i));
            to[i] = job.scales != nullptr ? weight * scale(i) : weight;
        }
        return;
    }
    const Operand source{advance(const_cast<void*>(job.source), job.type, matrix), job.across.stride,
                         job.along.stride, job.type, false};
    auto values = epilogue::load_run<float, kConvertedRun>(source, line, first, count);
    if (job.scales != nullptr) {
#pragma unroll
        for (int i = 0; i < kConvertedRun; ++i) {
            if (i < count) values[i] *= scale(i);
        }
    }
    store_vector(to, values);
}

}  // namespace

void launch_conversion(Queue& queue, const Conversion& job) {
    launch(queue, {reinterpret_cast<const void*>(convert_panel), ceil_div(job.runs, kThreads), kThreads},
           &job);
}

}  // namespace bmm::cuda
