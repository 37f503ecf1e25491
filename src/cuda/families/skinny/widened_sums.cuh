// The sums of a skinny tile whose B has 8 bits, and perhaps scales along k.
//
// The tensor cores multiply 16-bit values: every 8-bit value is exact in f16 and in bf16, and an f32 is the
// sum of three bf16. Each warp widens its own columns of B in registers. All of them need A, so the block
// widens it once, into the first kOwnBytes of shared memory.
//
// A lane gets four adjacent k of a column, and gives the instruction their low pair in one half of its k and
// their high pair in the other. To match, a row of the widened A has all its low pairs, then all its high
// ones.
#pragma once

#include "cuda/families/skinny/sums.cuh"

namespace bmm::cuda {

template <class A>
class SkinnyWidened : public SkinnyFragments<A, AnyByte, float> {
    using Operand = std::conditional_t<std::is_same_v<A, Half> || sizeof(A) == 1, Half, BFloat16>;
    static constexpr int kParts = sizeof(A) == 4 ? 3 : 1;
    static constexpr int kHighPairs = kWarpSize, kPitch = 2 * kHighPairs + 4;  // in words

public:
    using Stage = SkinnyStage<A, AnyByte>;
    static constexpr int kOwnBytes = kParts * kSkinnyRows * kPitch * 4;

    BMM_DEVICE void multiply(const Stage& stage, const SkinnyLayout& layout) {
        constexpr int kSlices = Stage::kDepth / kScaleSlice;
        static_assert(SkinnyWidened::kSlice == kScaleSlice);
        uint32_t b[kSlices][4];
#pragma unroll
        for (int slice = 0; slice < kSlices; ++slice)
            this->load_b(stage, layout.is_along_k, slice * kScaleSlice, b[slice]);
        with_stored_type<A>(layout.a_type, [&](auto stored) {
#pragma unroll
            for (int half = 0; half < 2; ++half) widen_row<decltype(stored)>(stage, 8 * half + warp_index());
        });
        __syncthreads();
        with_stored_type<AnyByte>(layout.b_type, [&](auto stored) {
            float unscaled[2][4] = {};
#pragma unroll
            for (int slice = 0; slice < kSlices; ++slice) {
                multiply_slice<decltype(stored)>(b[slice], slice, unscaled);
                if (layout.scale_slices > 1 || slice == kSlices - 1)
                    move_scaled(stage, layout, layout.scale_slices > 1 ? slice : 0, unscaled);
            }
        });
    }

private:
    BMM_DEVICE static uint32_t* widened(int part) {
        return dynamic_shared<uint32_t>() + part * kSkinnyRows * kPitch;
    }

    BMM_DEVICE static uint32_t high_halves(float low, float high) {
        return __byte_perm(bits_as<uint32_t>(low), bits_as<uint32_t>(high), 0x7632);
    }

    // The low or high two of four 8-bit values, as a pair of Operand.
    template <class Stored>
    BMM_DEVICE static uint32_t widen_pair(uint32_t four, int half) {
        if constexpr (std::is_same_v<Operand, BFloat16>) {
            const Chunk chunk{{four}};
            return high_halves(element_of<Stored>(chunk, 2 * half), element_of<Stored>(chunk, 2 * half + 1));
        } else if constexpr (std::is_integral_v<Stored>) {
            // Each byte, plus 128 if it is signed, goes into the mantissa of 1024. Both are then taken off.
            constexpr uint32_t kBias = std::is_signed_v<Stored> ? 128 : 0;
            uint32_t pair = __byte_perm(four ^ kBias * 0x01010101, 0x64646464, half == 0 ? 0x4140 : 0x4342);
            asm("sub.rn.f16x2 %0, %0, %1;" : "+r"(pair) : "r"((0x6400 + kBias) * 0x10001));
            return pair;
        } else {
            return widen_fp8_pair(four, half, std::is_same_v<Stored, Float8E4M3>);
        }
    }

    // By one warp, four values to a lane.
    template <class Stored>
    BMM_DEVICE static void widen_row(const Stage& stage, int row) {
        const auto write = [=](int part, uint32_t low, uint32_t high) {
            widened(part)[row * kPitch + lane_index()] = low;
            widened(part)[row * kPitch + kHighPairs + lane_index()] = high;
        };
        const auto words = load_vector<sizeof(A)>(
            reinterpret_cast<const uint32_t*>(stage.a + row * Stage::kPitchOfA + 4 * lane_index()));
        if constexpr (sizeof(A) == 1) {
            write(0, widen_pair<Stored>(words[0], 0), widen_pair<Stored>(words[0], 1));
        } else if constexpr (sizeof(A) == 2) {
            write(0, words[0], words[1]);
        } else {
            // Each part is the leading eight bits of what the parts before it left over.
            auto left = bits_as<Vector<float, 4>>(words);
#pragma unroll
            for (int part = 0; part < kParts; ++part) {
                write(part, high_halves(left[0], left[1]), high_halves(left[2], left[3]));
#pragma unroll
                for (int i = 0; i < 4; ++i) {
                    const auto taken = bits_as<float>(bits_as<uint32_t>(left[i]) & 0xffff0000);
                    left[i] = left[i] == taken ? 0 : left[i] - taken;  // an infinity leaves nothing
                }
            }
        }
    }

    // Makes e5m2's infinities and NaNs finite, by clearing the top bit of their exponents.
    BMM_DEVICE static uint32_t made_finite(uint32_t four) {
        return four & ~((((four & 0x7c7c7c7c) + 0x04040404) & 0x80808080) >> 1);
    }

    template <class Stored>
    BMM_DEVICE void multiply_slice(const uint32_t (&stored)[4], int slice, float (&sums)[2][4]) const {
#pragma unroll
        for (int q = 0; q < 2; ++q) {
#pragma unroll
            for (int part = 0; part < kParts; ++part) {
                // Only A's first part meets B's infinities, since the others may be zero.
                const bool hides_infinity = part > 0 && std::is_same_v<Stored, Float8E5M2>;
                uint32_t a[4], b[4];
#pragma unroll
                for (int i = 0; i < 4; ++i) {
                    const uint32_t four = stored[2 * q + i % 2];
                    b[i] = widen_pair<Stored>(hides_infinity ? made_finite(four) : four, i / 2);
                }
                this->load_lines(widened(part) + 8 * slice + 4 * q, kPitch, kHighPairs, a);
#pragma unroll
                for (int half = 0; half < 2; ++half)
                    mma_16bit<Operand>(sums[half], b, {a[half], a[2 + half]});
            }
        }
    }

    BMM_DEVICE void move_scaled(const Stage& stage, const SkinnyLayout& layout, int slice,
                                float (&unscaled)[2][4]) {
        if (layout.scale_slices > 0) {
#pragma unroll
            for (int i = 0; i < 8; ++i) {
                const ScalePair scales = stage.scales.at(slice, this->row(i / 4, i % 2),
                                                         this->column(i / 2 % 2, layout.is_along_k));
                unscaled[i / 4][i % 4] = scales.times(unscaled[i / 4][i % 4]);
            }
        }
#pragma unroll
        for (int i = 0; i < 8; ++i) {
            this->sums_[i / 4][i % 4] += unscaled[i / 4][i % 4];
            unscaled[i / 4][i % 4] = 0;
        }
    }
};

}  // namespace bmm::cuda
