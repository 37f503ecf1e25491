// A block's sums in ordinary registers, fed from shared memory where both operands lie as [k][mn].
//
// A warp's lanes stand 4 down by 8 across. Each owns squares of one 16-byte vector a side, a whole warp's
// width apart, so that every read of shared memory is a broadcast or one contiguous line. Each four lanes
// make a 2 x 2 square: a 16-byte read takes half the passes when neighbours share it.
#pragma once

#include "cuda/tile/patch.cuh"

namespace bmm::cuda {

struct RegisterTileShape {
    TileSize tile;
    int thread_m, thread_n;  // sums per thread
    int blocks;              // that must fit a multiprocessor's registers
    // Of each line of a stage. With 4, a warp that writes 32 bytes along k for each of several mn uses every
    // bank once.
    int padding = 4;

    BMM_INLINE constexpr int warps_n() const { return tile.n / (8 * thread_n); }
    BMM_INLINE constexpr int threads() const { return tile.m / (4 * thread_m) * warps_n() * kWarpSize; }
};

template <class T, RegisterTileShape kShape>
class RegisterTile {
    static constexpr int kSide = kPer16Bytes<T>;
    static constexpr int kM = kShape.thread_m, kN = kShape.thread_n;
    using WarpPatch = Patch<T, T, 4 * kSide, 8 * kN>;

public:
    static constexpr int kPitchA = kShape.tile.m + kShape.padding, kPitchB = kShape.tile.n + kShape.padding;

    struct Stage {
        T a[kShape.tile.k * kPitchA], b[kShape.tile.k * kPitchB];
    };

    static constexpr int shared_bytes(int stages) {
        const int patches = kShape.threads() / kWarpSize * WarpPatch::kBytes,
                  pipeline = stages * int{sizeof(Stage)};
        return patches > pipeline ? patches : pipeline;
    }

    // Adds the stage's terms in order of k.
    template <int kUnroll>
    BMM_DEVICE void multiply(const Stage& stage, bool conjugate_a, bool conjugate_b) {
        const T* const a = stage.a + warp_row() + lane_row() * kSide;
        const T* const b = stage.b + warp_column() + lane_column() * kSide;
#pragma unroll kUnroll
        for (int k = 0; k < kShape.tile.k; ++k) {
            Vector<T, kSide> down[kM / kSide], across[kN / kSide];
#pragma unroll
            for (int i = 0; i < kM / kSide; ++i)
                down[i] = load_vector<kSide>(a + k * kPitchA + i * 4 * kSide);
#pragma unroll
            for (int j = 0; j < kN / kSide; ++j)
                across[j] = load_vector<kSide>(b + k * kPitchB + j * 8 * kSide);
#pragma unroll
            for (int i = 0; i < kM; ++i) {
#pragma unroll
                for (int step = 0; step < kN; ++step) {
                    const int j = i % 2 == 0
                                      ? step
                                      : kN - 1 - step;  // turning back keeps one operand in the reuse cache
                    T& sum = sums_[i][j / kSide][j % kSide];
                    sum = multiply_add(conjugate_if(conjugate_a, down[i / kSide][i % kSide]),
                                       conjugate_if(conjugate_b, across[j / kSide][j % kSide]), sum);
                }
            }
        }
    }

    // Reuses the stages' memory, so every warp must have finished with them.
    BMM_DEVICE void finish(const Problem& problem, const Work& work) const {
        const WarpPatch patch(dynamic_shared<char>() + warp_index() * WarpPatch::kBytes);
        patch.template finish_all<kM / kSide, 1>(
            problem, work, warp_row(), warp_column(), [&](int down, int /*across*/) {
#pragma unroll
                for (int i = 0; i < kSide; ++i) {
#pragma unroll
                    for (int j = 0; j < kN / kSide; ++j) {
                        store_vector(patch.at(lane_row() * kSide + i, (j * 8 + lane_column()) * kSide),
                                     sums_[down * kSide + i][j]);
                    }
                }
            });
    }

private:
    BMM_DEVICE static int lane_row() { return lane_index() / 16 * 2 + lane_index() % 2; }
    BMM_DEVICE static int lane_column() { return lane_index() / 2 % 8; }
    BMM_DEVICE static int warp_row() { return warp_index() / kShape.warps_n() * 4 * kM; }
    BMM_DEVICE static int warp_column() { return warp_index() % kShape.warps_n() * 8 * kN; }

    Vector<T, kSide> sums_[kM][kN / kSide] = {};
};

}  // namespace bmm::cuda
