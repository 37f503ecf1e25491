// Rounds blocks of A to 8-bit or 16-bit integers. A block's scale makes its largest term the largest integer,
// and is NaN if a term is not finite. The blocks of several rows go through each stage together, one in each
// lane.
#pragma once

#include "cpu/tiles/weight_readers.hpp"

namespace bmm::cpu::BMM_ISA {

struct MiddleLanesSwapped {
    static constexpr int lane(int i, int /*lanes*/) { return i % 4 == 1 ? i + 1 : i % 4 == 2 ? i - 1 : i; }
};

// Afterwards the vectors' lane i, counting on through them, combines all the lanes of what was vector i.
template <class Combine>
BMM_INLINE void combine_lanes_of_each(Ints* vectors, int count, Combine combine) {
    BMM_UNROLL for (int width = kLanes<float>; width > 1; width /= 2, count = (count + 1) / 2) {
        for (int i = 0; i < count; i += 2) {
            const Ints first = vectors[i], second = vectors[i + 1 < count ? i + 1 : i];
            vectors[i / 2] =
                combine(shuffle<AlternateLanes<0>>(first, second), shuffle<AlternateLanes<1>>(first, second));
        }
    }
}

// `Arithmetic` has kTermBytes; kFlip, which it takes off each code; and kSumsHalves, if a lane's sum is two
// 16-bit ones, of a cell's first two terms and of its last two.
template <class Arithmetic>
class Rounder {
public:
    static void run(const Rounding& job) {
        Rounder rounder(job);
        rounder.find_scales();
        rounder.round_blocks();
        rounder.write_numbers();
    }

private:
    static constexpr int kMostCount = kMostRoundedRows * kMostBlocks;
    static constexpr float kLargest = Arithmetic::kTermBytes == 1 ? 127 : 32767;
    // The inverse of a smaller scale might overflow, so such blocks are first multiplied by kBoost.
    static constexpr float kLeastUsualScale = 0x1p-100F, kBoost = 0x1p64F;

    BMM_INLINE explicit Rounder(const Rounding& job) : job_(job), count_(job.rows * job.blocks) {}

    static BMM_INLINE Ints larger(Ints left, Ints right) { return left > right ? left : right; }

    template <class Action>
    BMM_INLINE void for_each_block(Action action) const {
        for (int row = 0, index = 0; row < job_.rows; ++row) {
            for (int first = 0; first < job_.blocks * job_.block_terms; first += job_.block_terms, ++index)
                action(index, job_.from + row * job_.from_row + first, row * kStripTerms + first);
        }
    }

    // As integers, the bits of sizes keep their order, and NaN's are the largest.
    BMM_INLINE void find_scales() {
        if (job_.is_whole) {
            for (int i = 0; i < count_; ++i) scales_[i] = inverses_[i] = 1;
            return;
        }
        for_each_block([&](int index, const float* terms, int /*at*/) __attribute__((always_inline)) {
            Ints largest{};
            for (int i = 0; i < job_.block_terms; i += kLanes<float>)
                largest = larger(largest, load<Ints>(terms + i) & 0x7fffffff);
            lanes_[index] = largest;
        });
        combine_lanes_of_each(lanes_, count_, [](Ints left, Ints right) { return larger(left, right); });
        for (int i = 0; i < count_; i += kLanes<float>) {
            const Ints largest = lanes_[i / kLanes<float>];
            const auto is_finite = largest < 0x7f800000;
            Floats scale = (Floats)(largest & is_finite) / kLargest;
            // A subnormal scale may have been rounded far down.
            scale = (Floats)((Ints)scale - (((Ints)scale < 0x800000) & ((largest & is_finite) != 0)));
            const Floats boosted =
                scale * (scale < kLeastUsualScale ? splat<Floats>(kBoost) : splat<Floats>(1));
            const auto is_usable = boosted > 0;
            store(inverses_ + i, is_usable ? 1 / (is_usable ? boosted : splat<Floats>(1)) : Floats{});
            store(scales_ + i, is_finite ? scale : splat<Floats>(__builtin_nanf("")));
        }
    }

    BMM_INLINE void round_blocks() {
        for_each_block([&](int index, const float* terms, int at) __attribute__((always_inline)) {
            const Floats inverse = splat<Floats>(inverses_[index]);
            const bool is_boosted = __builtin_isless(scales_[index], kLeastUsualScale);
            // Adding this number leaves the nearest integer in the low bits.
            const Floats aligner = splat<Floats>(0x1.8p23F + job_.shift);
            Words sum{};
            for (int i = 0; i < job_.block_terms; i += kLanes<float>) {
                Floats value = load<Floats>(terms + i);
                if (is_boosted) [[unlikely]]
                    value *= kBoost;
                const Words whole =
                    (Words)multiply_add(value, inverse, aligner) - bits_as<uint32_t>(0x1.8p23F);
                if constexpr (Arithmetic::kTermBytes == 1) {
                    store(job_.to + at + i, to_bytes((Ints)whole));
                } else {
                    store(job_.to + 2 * (at + i),
                          to_shorts(shuffle<MiddleLanesSwapped>(whole, whole) & 0xffff));
                }
                sum += whole;
            }
            if constexpr (Arithmetic::kSumsHalves) sum = (lane_numbers<Words>() & 2) == 0 ? sum : sum << 16;
            lanes_[index] = (Ints)sum;
        });
        combine_lanes_of_each(lanes_, count_,
                              [](Ints left, Ints right) { return (Ints)((Words)left + (Words)right); });
    }

    BMM_INLINE void write_numbers() {
        const auto times_zero = [&](Words sums) {
            return sums * static_cast<uint32_t>(static_cast<int>(Arithmetic::kFlip) - job_.zero);
        };
        for (int i = 0; i < count_; i += kLanes<float>) {
            auto sums = (Words)lanes_[i / kLanes<float>];
            Words starts = times_zero(sums);
            if constexpr (Arithmetic::kSumsHalves) {
                const auto low = (Words)((Ints)(sums << 16) >> 16), high = (Words)((Ints)(sums - low) >> 16);
                starts = (times_zero(low) & 0xffff) | times_zero(high) << 16;
                sums = low + high;
            }
            store(job_.numbers.starts + i, starts);
            store(job_.numbers.sums + i, __builtin_convertvector((Ints)sums, Floats));
            store(job_.numbers.scales + i, load<Floats>(scales_ + i));
        }
    }

    const Rounding job_;
    const int count_;
    Ints lanes_[kMostCount];
    float scales_[kMostCount], inverses_[kMostCount];
};

}  // namespace bmm::cpu::BMM_ISA
