// The sums of a skinny tile, for each kind of operands. A warp owns all 16 rows of some columns, so every sum
// is in order of k.
#pragma once

#include "cuda/families/skinny/stage.cuh"
#include "cuda/tile/shared_sums.cuh"

namespace bmm::cuda {

// What a warp must know of its tile.
struct SkinnyLayout {
    bool is_along_k;   // B's lines
    int scale_slices;  // how many scales each step has along k, or 0
    int rows;
    bmm_dtype a_type, b_type;
};

// True f32 or f64. A warp's lanes stand 4 down by 8 across, and each has 4 x 4 sums.
template <class T>
class SkinnyOnThreads {
public:
    using Sum = T;
    using Stage = SkinnyStage<T, T>;
    static constexpr int kThreads = 128, kOwnBytes = 0;

    BMM_DEVICE void multiply(const Stage& stage, const SkinnyLayout& layout) {
        layout.is_along_k ? multiply<true>(stage, layout.rows) : multiply<false>(stage, layout.rows);
    }

    BMM_DEVICE void write(const SharedSums<T>& shared, const SkinnyLayout& layout) const {
#pragma unroll
        for (int i = 0; i < kSide * kSide; ++i)
            shared.at(0, row(i / kSide), column(i % kSide, layout.is_along_k)) = sums_[i / kSide][i % kSide];
    }

private:
    static constexpr int kSide = 4, kRun = Stage::kRun;

    BMM_DEVICE static int row(int i) { return lane_index() / 8 + i * 4; }

    // Adjacent lanes have adjacent lines, or adjacent chunks of one.
    BMM_DEVICE static int column(int j, bool is_along_k) {
        const int lane = lane_index() % 8;
        return warp_index() * 8 * kSide +
               (is_along_k ? j * 8 + lane : (j / kRun * 8 + lane) * kRun + j % kRun);
    }

    template <bool kAlongK>
    BMM_DEVICE void multiply(const Stage& stage, int rows) {
#pragma unroll 2
        for (int k = 0; k < Stage::kDepth; k += kRun) {
            Vector<T, kRun> b[kSide];
#pragma unroll
            for (int j = 0; j < kSide; ++j) {
                b[j] = load_vector<kRun>(
                    stage.b + (kAlongK ? column(j, true) * Stage::kPitchAlongK + k
                                       : (k + j % kRun) * Stage::kPitchAlongN + column(j - j % kRun, false)));
            }
#pragma unroll
            for (int i = 0; i < kSide; ++i) {
                if (i == kSide / 2 && rows <= kSkinnyRows / 2) break;
                const auto a = load_vector<kRun>(stage.a + row(i) * Stage::kPitchAlongK + k);
#pragma unroll
                for (int term = 0; term < kRun; ++term) {
#pragma unroll
                    for (int j = 0; j < kSide; ++j) {
                        const T of_b = kAlongK ? b[j][term] : b[j - j % kRun + term][j % kRun];
                        sums_[i][j] = multiply_add(a[term], of_b, sums_[i][j]);
                    }
                }
            }
        }
    }

    T sums_[kSide][kSide] = {};
};

// On tensor cores a warp has 16 columns. B takes the 16-row side of mma.sync, and each half of A's rows the
// other.
template <class A, class B, class SumType>
class SkinnyFragments {
public:
    using Sum = SumType;
    using Stage = SkinnyStage<A, B>;
    static constexpr int kThreads = 256;

    BMM_DEVICE void write(const SharedSums<Sum>& shared, const SkinnyLayout& layout) const {
#pragma unroll
        for (int i = 0; i < 8; ++i)
            shared.at(0, row(i / 4, i % 2), column(i / 2 % 2, layout.is_along_k)) = sums_[i / 4][i % 4];
    }

protected:
    static constexpr int kSlice = 2 * Stage::kRun;  // the k of one ldmatrix

    // Of sums_[half][2 h + e].
    BMM_DEVICE static int row(int half, int e) { return 8 * half + lane_index() % 4 * 2 + e; }
    BMM_DEVICE static int column(int h, bool is_along_k) {
        const int g = lane_index() / 4;
        return 16 * warp_index() + (sizeof(B) == 1 && !is_along_k ? 2 * g + h : g + 8 * h);
    }

    // Two chunks, `apart` from each other, of each of 16 lines: as tensor_core.cuh lays out its first
    // operand.
    template <class T>
    BMM_DEVICE static void load_lines(const T* first, int pitch, int apart, uint32_t (&words)[4]) {
        load_matrices<false>(shared_address(first + lane_index() % 16 * pitch + lane_index() / 16 * apart),
                             words);
    }

    BMM_DEVICE static void load_b(const Stage& stage, bool is_along_k, int k, uint32_t (&words)[4]) {
        if (is_along_k) {
            return load_lines(stage.b + 16 * warp_index() * Stage::kPitchAlongK + k, Stage::kPitchAlongK,
                              Stage::kRun, words);
        }
        const B* const corner = stage.b + k * Stage::kPitchAlongN + 16 * warp_index();
        const int lane = lane_index();
        if constexpr (sizeof(B) == 2) {
            const int line = lane / 16 * 8 + lane % 8;
            load_matrices<true>(shared_address(corner + line * Stage::kPitchAlongN + lane / 8 % 2 * 8),
                                words);
        } else {
            // ldmatrix transposes pairs of bytes, so a lane gets two columns at two k from each matrix, and
            // sorts out two matrices' worth. Their upper rows trade places, so that each matrix touches every
            // bank once.
            const int line = lane / 16 * 16 + lane % 8 / 2 * 4 + (lane / 8 ^ lane / 4) % 2 * 2 + lane % 2;
            uint32_t pairs[4];
            load_matrices<true>(shared_address(corner + line * Stage::kPitchAlongN), pairs);
            const uint32_t even_bytes = lane % 4 < 2 ? 0x6420 : 0x2064;
#pragma unroll
            for (int i = 0; i < 4; ++i)
                words[i] = __byte_perm(pairs[i / 2 * 2], pairs[i / 2 * 2 + 1], even_bytes + i % 2 * 0x1111);
        }
    }

    Sum sums_[2][4] = {};
};

// f16, bf16, i8 and u8, which the tensor cores take as they are.
template <class T, class Sum>
class SkinnyAsStored : public SkinnyFragments<T, T, Sum> {
public:
    using Stage = SkinnyStage<T, T>;
    static constexpr int kOwnBytes = 0;

    BMM_DEVICE void multiply(const Stage& stage, const SkinnyLayout& layout) {
        if constexpr (!std::is_integral_v<Sum>) {
            multiply<T, T>(stage, layout);
        } else if (layout.a_type == BMM_I8) {
            layout.b_type == BMM_I8 ? multiply<int8_t, int8_t>(stage, layout)
                                    : multiply<int8_t, uint8_t>(stage, layout);
        } else {
            layout.b_type == BMM_I8 ? multiply<uint8_t, int8_t>(stage, layout)
                                    : multiply<uint8_t, uint8_t>(stage, layout);
        }
    }

private:
    template <class A, class B>
    BMM_DEVICE void multiply(const Stage& stage, const SkinnyLayout& layout) {
#pragma unroll
        for (int k = 0; k < Stage::kDepth; k += this->kSlice) {
            uint32_t a[4], b[4];
            this->load_b(stage, layout.is_along_k, k, b);
            this->load_lines(stage.a + k, Stage::kPitchOfA, Stage::kRun, a);
#pragma unroll
            for (int half = 0; half < 2; ++half) {
                if constexpr (std::is_integral_v<Sum>) {
                    mma_i8<B, A>(this->sums_[half], b, {a[half], a[2 + half]});
                } else {
                    mma_16bit<T>(this->sums_[half], b, {a[half], a[2 + half]});
                }
            }
        }
    }
};

}  // namespace bmm::cuda
