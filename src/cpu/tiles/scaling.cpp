// Multiplies packed f32 blocks by the scales that change within a sum.
#include "cpu/tiles/columns.hpp"
#include "cpu/tiles/pass_contract.hpp"

namespace bmm::cpu::BMM_ISA {
namespace {

constexpr int64_t kWidth = kLanes<float>, kMostFactors = 256;

BMM_INLINE int64_t least(int64_t left, int64_t right) {
    return left < right ? left : right;
}

// Edges are scalar: a load that followed a masked store so closely would wait for it.
template <class Factors>
BMM_INLINE void multiply_run(float* values, int64_t count, Factors factors) {
    int64_t at = 0;
    for (; at + kWidth <= count; at += kWidth)
        store(values + at, load<Floats>(values + at) * factors(at, Floats{}));
    for (; at < count; ++at) *opaque(values + at) *= factors(at, float{});
}

// The lines lie in one block of the outer axis, and long runs of each share a factor.
BMM_INLINE void scale_by_runs(float* lines, int64_t count, int64_t line_stride, const float* scale,
                              const ScaleAxis& inner) {
    int64_t length = inner.scale_stride == 0 ? inner.size : inner.block - inner.first;
    for (int64_t j = 0; j < inner.size; j += length, length = inner.block, scale += inner.scale_stride) {
        length = least(length, inner.size - j);
        const float factor = *scale;
        for (int64_t i = 0; i < count; ++i)
            multiply_run(lines + i * line_stride + j, length,
                         [=](int64_t, auto zero) { return factor - zero; });
    }
}

// Short lines that follow one another are one long run, whose factors repeat.
BMM_INLINE void scale_repeating(float* values, int64_t count, float* factors, int64_t period) {
    for (int64_t j = period; j < period + kWidth; ++j) *opaque(factors + j) = factors[j - period];
    const int64_t turn = kWidth % static_cast<uint32_t>(period);
    int64_t phase = 0;
    multiply_run(values, count, [&]<class V>(int64_t, V) {
        const V some = load<V>(factors + phase);
        phase += sizeof(V) == sizeof(float) ? 1 : turn;
        if (phase >= period) phase -= period;
        return some;
    });
}

BMM_INLINE void scale_by_elements(float* lines, int64_t count, int64_t line_stride, const float* scale,
                                  const ScaleAxis& inner) {
    float gathered[kMostFactors + kWidth];
    const bool repeats = line_stride == inner.size && inner.size < 4 * kWidth && inner.size % kWidth != 0;
    const bool is_in_place = inner.block == 1 && inner.scale_stride == 1 && !repeats;
    for (int64_t first = 0, within = inner.first; first < inner.size; first += kMostFactors) {
        const int64_t length = least(kMostFactors, inner.size - first);
        for (int64_t j = 0; !is_in_place && j < length; ++j) {
            gathered[j] = *scale;
            if (++within < inner.block) continue;
            within = 0;
            scale += inner.scale_stride;
        }
        if (repeats) return scale_repeating(lines, count * length, gathered, length);
        const float* const factors = is_in_place ? scale + first : gathered;
        for (int64_t i = 0; i < count; ++i) {
            multiply_run(lines + i * line_stride + first, length,
                         [=]<class V>(int64_t at, V) { return load<V>(factors + at); });
        }
    }
}

}  // namespace

void scale_f32(const Scaling& given) {
    Scaling job = given;
    ScaleAxis &outer = job.outer, &inner = job.inner;
    const float* const first_scale = static_cast<const float*>(job.scales) +
                                     outer.first / outer.block * outer.scale_stride +
                                     inner.first / inner.block * inner.scale_stride;
    outer.first %= outer.block;
    inner.first %= inner.block;
    const bool has_runs = inner.size >= kWidth && (inner.scale_stride == 0 || inner.block >= kWidth);
    for (int64_t item = 0; item < job.count; ++item) {
        float* const packed = static_cast<float*>(job.packed) + item * (job.packed_step / 4);
        const float* scale = first_scale + item * (job.scale_step / 4);
        int64_t count = outer.scale_stride == 0 ? outer.size : outer.block - outer.first;
        for (int64_t i = 0; i < outer.size; i += count, count = outer.block, scale += outer.scale_stride) {
            count = least(count, outer.size - i);
            float* const lines = packed + i * outer.packed_stride;
            has_runs ? scale_by_runs(lines, count, outer.packed_stride, scale, inner)
                     : scale_by_elements(lines, count, outer.packed_stride, scale, inner);
        }
    }
}

}  // namespace bmm::cpu::BMM_ISA
