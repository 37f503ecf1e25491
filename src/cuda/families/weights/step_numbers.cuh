// Restates the planes of packed weights, for each slice of one step of k, as
//
//     weight = scale * (code - whole) + rest
//
// `whole` is the code that lies nearest to a weight of 0, so the two terms never cancel by much.
#pragma once

#include "cuda/families/weights/code_ring.cuh"
#include "cuda/families/weights/codes.cuh"

namespace bmm::cuda::weights {

constexpr int kShortestSlice = 16;

struct alignas(16) StepNumbers {
    float scales[kDepth / kShortestSlice][kColumns], rests[kDepth / kShortestSlice][kColumns];
    uint32_t addends[kDepth / kShortestSlice][kColumns];  // which take off `whole`
};

// A thread reads the numbers of one column.
template <class T>
class NumberReader {
public:
    BMM_DEVICE NumberReader(const WeightLayout& layout, const Work& work, StepNumbers& numbers)
        : layout_(layout), work_(work), numbers_(numbers) {
        const int64_t column = work.column + min(thread_index(), work.columns - 1);
        const auto line_in = [&](PlaneRole role) {
            return layout.has(role) ? block_index(column, layout.plane[role].column_block) : 0;
        };
        scale_line_ = line_in(kScalePlane);
        zero_line_ = line_in(kZeroPlane);
        first_scale_ = first_number(layout.plane[kScalePlane], scale_line_);
#pragma unroll 1
        for (int role = 0; role < kPlaneCount; ++role) {
            if (!layout.plane[role].present()) continue;
            slice_shift_ = min(slice_shift_, block_shift(layout.plane[role]));
            has_only_scales_ &= role == kScalePlane;
        }
#pragma unroll 1
        for (int slice = 0; slice < slices(); ++slice) write(slice, 1, layout.zero, 0);
    }

    // A slice has 2 to this power terms, which share all their numbers.
    BMM_DEVICE int slice_shift() const { return slice_shift_; }

    // Returns whether any of this column's rests is not 0.
    BMM_DEVICE bool read_step(int k) const {
        constexpr int kAtOnce = 4;
        return slices() < kAtOnce ? read_step<1>(k) : read_step<kAtOnce>(k);
    }

private:
    BMM_DEVICE int slices() const { return kDepth >> slice_shift_; }

    BMM_DEVICE static int block_shift(const Plane& plane) {
        return plane.blocks > 1 ? 31 - __clz(static_cast<int>(plane.term_block)) : 31;
    }

    BMM_DEVICE const void* first_number(const Plane& plane, int64_t line) const {
        return advance(static_cast<const char*>(work_.operand(kB).data) + plane.start, plane.type,
                       plane.index_of_block(line, 0));
    }

    // Those of the slices from term k on. Past the last block, any will do.
    template <int kCount>
    BMM_DEVICE Vector<float, kCount> read(const Plane& plane, const void* first, int k) const {
        constexpr int kTermsAhead = 3 * kDepth;
        const int shift = block_shift(plane), last = static_cast<int>(plane.blocks) - 1;
        const auto index = [&](int term, int slice) {
            return static_cast<unsigned>(min((term + (slice << slice_shift_)) >> shift, last) * plane.lanes);
        };
        Vector<float, kCount> values;
        const auto load = [&](auto stored) {
            const auto* const from = as_global<decltype(stored)>(first);
#pragma unroll
            for (int i = 0; i < kCount; ++i) values[i] = to_float(from[index(k, i)]);
            prefetch_to_l2(from + index(k + kTermsAhead, lane_index() % kCount));
        };
        plane.type == BMM_F16      ? load(Half{})
        : plane.type == BMM_F8E8M0 ? load(Float8E8M0{})
                                   : with_narrow_type(plane.type, load);
        return values;
    }

    template <int kCount>
    BMM_DEVICE bool read_step(int k) const {
        bool has_rests = false;
#pragma unroll 1
        for (int slice = 0; slice < slices(); slice += kCount, k += kCount << slice_shift_) {
            Vector<float, kCount> scales, zeros, offsets;
#pragma unroll
            for (int i = 0; i < kCount; ++i) {
                scales[i] = 1;
                zeros[i] = layout_.zero;
                offsets[i] = layout_.has(kOffsetPlane) ? 1 : 0;
            }
            if (layout_.has(kScalePlane)) scales = read<kCount>(layout_.plane[kScalePlane], first_scale_, k);
            if (has_only_scales_) {
#pragma unroll
                for (int i = 0; i < kCount; ++i) numbers_.scales[slice + i][thread_index()] = scales[i];
                continue;
            }
#pragma unroll 1
            for (int role = kScaleFactors; role < kPlaneCount; ++role) {
                const Plane& plane = layout_.plane[role];
                if (!plane.present()) continue;
                const auto values = read<kCount>(
                    plane, first_number(plane, role == kZeroPlane ? zero_line_ : scale_line_), k);
#pragma unroll
                for (int i = 0; i < kCount; ++i) {
                    if (role == kScaleFactors) scales[i] *= values[i];
                    if (role == kZeroPlane) zeros[i] = values[i];
                    if (role > kZeroPlane) offsets[i] *= values[i];
                }
            }
#pragma unroll
            for (int i = 0; i < kCount; ++i) has_rests |= write(slice + i, scales[i], zeros[i], offsets[i]);
        }
        return has_rests;
    }

    // A format has a zero point or an offset, but never both.
    BMM_DEVICE bool write(int slice, float scale, float zero, float offset) const {
        const float bias = layout_.is_biased ? 128 : 0, largest = layout_.codes == Codes::kByte ? 255 : 15;
        const float wanted = offset == 0 ? zero : -__fdividef(offset, scale);
        const float whole = fminf(fmaxf(rintf(wanted), -bias), largest - bias),
                    rest = multiply_add(scale, whole - zero, offset);
        numbers_.scales[slice][thread_index()] = scale;
        numbers_.rests[slice][thread_index()] = rest;
        numbers_.addends[slice][thread_index()] = Widener<T>::addend_for(layout_.codes, whole + bias);
        return rest != 0;
    }

    const WeightLayout& layout_;
    const Work& work_;
    StepNumbers& numbers_;
    int64_t scale_line_, zero_line_;
    const void* first_scale_;
    int slice_shift_ = 7;
    bool has_only_scales_ = true;
    static_assert(kDepth == 1 << 7);
};

}  // namespace bmm::cuda::weights
