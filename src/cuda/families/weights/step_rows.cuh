// One step of A's rows in shared memory, as 16-bit values in the order in which codes.cuh widens the weights.
// Every 8-bit value is exact in f16, and an f32 is the sum of three bf16.
#pragma once

#include "cuda/families/weights/code_ring.cuh"
#include "cuda/tile/epilogue.cuh"

namespace bmm::cuda::weights {

// The two low parts of an f32 are multiplied by this, so that bf16 holds those of a subnormal too.
constexpr float kLowPartsFactor = 0x1p16F;

// A is Half, which also stands for the 8-bit types, BFloat16 or float.
template <class A, int kRows>
class StepRows {
public:
    static constexpr int kParts = sizeof(A) == 4 ? 3 : 1;

    // Whether whole steps can be read 16 bytes at a time.
    BMM_DEVICE static bool has_chunks(const Work& work) {
        const Operand& a = work.operand(kA);
        return a.type == kTypeOf<A> && a.col_stride == 1 && a.row_stride % kPer16Bytes<A> == 0 &&
               is_aligned(a.data, kChunkBytes);
    }

    // Where this thread's share of the rows starts, at k of 0.
    BMM_DEVICE static const void* first_of_thread(const Work& work) {
        const Operand& a = work.operand(kA);
        return advance(a.data, a.type,
                       (work.row + own_row()) * a.row_stride + own_chunk() * kTerms * a.col_stride);
    }

    // Every thread calls it. Terms past `depth` become 0, and rows past the matrix are left as they are.
    BMM_DEVICE void load(const Work& work, const void* first, int k, int depth, bool has_chunks,
                         bool is_in_order) {
        const Operand& a = work.operand(kA);
        const int rows = work.rows - own_row();
        const int64_t pass_stride = kRowsInPass * a.row_stride;
        if (has_chunks && depth == kDepth) {
            Chunk loaded[kPasses][sizeof(A) / 2];
#pragma unroll
            for (int pass = 0; pass < kPasses; ++pass) {
                if (pass * kRowsInPass >= rows) break;
                const auto* const from =
                    as_global<Chunk>(static_cast<const A*>(first) + k + pass * pass_stride);
#pragma unroll
                for (int i = 0; i < int{sizeof(A)} / 2; ++i) loaded[pass][i] = from[i];
            }
#pragma unroll
            for (int pass = 0; pass < kPasses; ++pass) {
                if (pass * kRowsInPass >= rows) break;
                if constexpr (kParts == 1) {
                    write(0, pass, loaded[pass][0], is_in_order);
                } else {
                    Vector<float, kTerms> values;
#pragma unroll
                    for (int i = 0; i < kTerms; ++i)
                        values[i] = element_of<float>(loaded[pass][i / 4], i % 4);
                    write_values(pass, values, is_in_order);
                }
            }
            return;
        }
        const Operand own{const_cast<void*>(first), pass_stride, a.col_stride, a.type, false};
#pragma unroll 1
        for (int pass = 0; pass * kRowsInPass < rows; ++pass)
            write_values(pass, epilogue::load_run<float, kTerms>(own, pass, k, depth - own_chunk() * kTerms),
                         is_in_order);
    }

    // Lane (g, t) gets terms 8t to 8t + 7 of a run of row `first_row` + g.
    BMM_DEVICE Chunk fragment(int part, int first_row, int run) const {
        return chunks_[part][first_row + lane_index() / 4][4 * run + lane_index() % 4];
    }

private:
    static constexpr int kTerms = 8, kChunksInRow = kDepth / kTerms;
    static constexpr int kRowsInPass = kThreads / kChunksInRow, kPasses = kRows / kRowsInPass;

    BMM_DEVICE static int own_row() { return static_cast<int>(threadIdx.x / kChunksInRow); }
    BMM_DEVICE static int own_chunk() { return static_cast<int>(threadIdx.x % kChunksInRow); }

    BMM_DEVICE void write(int part, int pass, const Chunk& pairs, bool is_in_order) {
        const uint32_t first = is_in_order ? 0x3210 : 0x5410, second = is_in_order ? 0x7654 : 0x7632;
        Chunk placed;
#pragma unroll
        for (int i = 0; i < 4; ++i)
            placed[i] = __byte_perm(pairs[i / 2 * 2], pairs[i / 2 * 2 + 1], i % 2 == 0 ? first : second);
        chunks_[part][pass * kRowsInPass + own_row()][own_chunk()] = placed;
    }

    // Each bf16 part is the leading eight bits of what the parts before it left over.
    BMM_DEVICE void write_values(int pass, Vector<float, kTerms> left, bool is_in_order) {
#pragma unroll
        for (int part = 0; part < kParts; ++part) {
            Chunk pairs;
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                const float low = left[2 * i], high = left[2 * i + 1];
                pairs[i] = std::is_same_v<A, Half>
                               ? from_float<Half>(low).bits | uint32_t{from_float<Half>(high).bits} << 16
                               : __byte_perm(bits_as<uint32_t>(low), bits_as<uint32_t>(high), 0x7632);
            }
            write(part, pass, pairs, is_in_order);
#pragma unroll
            for (float& value : left.element)
                value = (value - bits_as<float>(bits_as<uint32_t>(value) & 0xffff0000)) *
                        (part == 0 ? kLowPartsFactor : 1);
        }
    }

    // The padding puts the two rows that are read at once in different banks.
    Chunk chunks_[kParts][kRows][kChunksInRow + 4];
};

}  // namespace bmm::cuda::weights
