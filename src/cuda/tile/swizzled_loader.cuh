// Copies one operand's tiles into a SwizzledTile, one after another along k, for any strides and alignment. A
// thread moves the same 16-byte chunk of several lines. What lies outside the matrix becomes zero, and is
// never read.
#pragma once

#include "cuda/tile/schedule.cuh"

namespace bmm::cuda {

template <class T, Role kRole, class Tile, int kThreads>
class SwizzledLoader {
public:
    BMM_DEVICE explicit SwizzledLoader(const Work& work) : work_(work) {
        const Panel<T> panel = Panel<T>::of(work, kRole);
        from_ = panel.data + first_line() * line_stride(panel) + chunk() * kPerChunk * element_stride(panel);
        is_aligned_ =
            element_stride(panel) == 1 && line_stride(panel) % kPerChunk == 0 && is_aligned(panel.data, 16);
    }

    // `depth` is how many of the tile's k are inside the matrix.
    BMM_DEVICE void load(char* tile, int depth) {
        const Panel<T> panel =
            Panel<T>::of(work_, kRole);  // its strides are cheaper to read again than to keep
        const Chunks chunks{
            tile,
            from_,
            kLinesPerPass * line_stride(panel),
            element_stride(panel),
            (Tile::kAlongK ? panel.extent : depth) - first_line(),
            max(0, min(kPerChunk, (Tile::kAlongK ? depth : panel.extent) - chunk() * kPerChunk))};
        from_ += (Tile::kAlongK ? Tile::kLineBytes / int{sizeof(T)} : Tile::kLines) * panel.k_stride;
        if (is_aligned_) {
            copy_aligned(chunks);
        } else if constexpr (sizeof(T) >= 4) {
            copy_elements(chunks);
        } else if (sizeof(T) == 2 && chunks.element_stride == 1 && chunks.elements % kPerChunk == 0) {
            copy_odd_halves(chunks);
        } else {
            gather(chunks);
        }
    }

private:
    static constexpr int kPerChunk = kPer16Bytes<T>, kChunksPerLine = Tile::kLineBytes / 16;
    static constexpr int kLinesPerPass = kThreads / kChunksPerLine, kPasses = Tile::kLines / kLinesPerPass;
    static_assert(kThreads % kChunksPerLine == 0 && Tile::kLines % kLinesPerPass == 0);

    // This thread's share of one tile.
    struct Chunks {
        char* tile;
        const T* from;
        int64_t pass_stride, element_stride;
        int lines;     // inside the matrix, from this thread's first
        int elements;  // of each chunk, inside the matrix

        BMM_DEVICE T* to(int pass) const {
            return reinterpret_cast<T*>(tile + Tile::offset(first_line() + pass * kLinesPerPass, chunk()));
        }
        BMM_DEVICE int valid(int pass) const { return pass * kLinesPerPass < lines ? elements : 0; }
    };

    BMM_DEVICE static int first_line() { return static_cast<int>(threadIdx.x / kChunksPerLine); }
    BMM_DEVICE static int chunk() { return static_cast<int>(threadIdx.x % kChunksPerLine); }
    BMM_DEVICE static int64_t line_stride(const Panel<T>& panel) {
        return Tile::kAlongK ? panel.mn_stride : panel.k_stride;
    }
    BMM_DEVICE static int64_t element_stride(const Panel<T>& panel) {
        return Tile::kAlongK ? panel.k_stride : panel.mn_stride;
    }

    BMM_DEVICE static void copy_aligned(const Chunks& chunks) {
        const T* from = chunks.from;
#pragma unroll
        for (int pass = 0; pass < kPasses; ++pass, from += chunks.pass_stride) {
            copy_async<16>(chunks.to(pass), from, chunks.valid(pass) * int{sizeof(T)});
        }
    }

    BMM_DEVICE static void copy_elements(const Chunks& chunks) {
#pragma unroll 1
        for (int turn = 0; turn < kPerChunk; ++turn) {
            const int element =
                (turn + lane_index() / 8) % kPerChunk;  // lanes 128 bytes apart must not share a bank
            const T* from = chunks.from + element * chunks.element_stride;
#pragma unroll
            for (int pass = 0; pass < kPasses; ++pass, from += chunks.pass_stride) {
                copy_element_async(chunks.to(pass) + element, from, element < chunks.valid(pass));
            }
        }
    }

    // cp.async cannot move 16-bit elements that are off a 4-byte boundary. On either side of one, a chunk is
    // three aligned words and two halves, so lanes need not diverge; all of a batch's loads are in flight
    // before the first store.
    BMM_DEVICE static void copy_odd_halves(const Chunks& chunks) {
        constexpr int kBatch = kPasses < 4 ? kPasses : 4;
#pragma unroll 1
        for (int first = 0; first < kPasses; first += kBatch) {
            uint32_t words[kBatch][3] = {}, halves[kBatch][2] = {};
            bool is_odd[kBatch];
#pragma unroll
            for (int i = 0; i < kBatch; ++i) {
                const auto* const from =
                    as_global<const uint16_t>(chunks.from + (first + i) * chunks.pass_stride);
                is_odd[i] = !is_aligned(from, 4);
                if (chunks.valid(first + i) == 0) continue;
#pragma unroll
                for (int w = 0; w < 3; ++w)
                    words[i][w] = reinterpret_cast<const uint32_t*>(from + (is_odd[i] ? 1 : 0))[w];
                halves[i][0] = from[is_odd[i] ? 0 : 6];
                halves[i][1] = from[7];
            }
#pragma unroll
            for (int i = 0; i < kBatch; ++i) {
                const uint32_t ends = halves[i][0] << 16,
                               last = is_odd[i] ? halves[i][1] : halves[i][0] | halves[i][1] << 16;
                const uint32_t shift = is_odd[i] ? 16 : 0;
                const Vector<uint32_t, 4> chunk{{__funnelshift_l(ends, words[i][0], shift),
                                                 __funnelshift_l(words[i][0], words[i][1], shift),
                                                 __funnelshift_l(words[i][1], words[i][2], shift),
                                                 __funnelshift_l(words[i][2], last, shift)}};
                store_vector(reinterpret_cast<uint32_t*>(chunks.to(first + i)), chunk);
            }
        }
    }

    BMM_DEVICE static void gather(const Chunks& chunks) {
        using Bits = std::conditional_t<sizeof(T) == 2, uint16_t, uint8_t>;
        constexpr int kPerWord = kPerChunk / 4;
#pragma unroll 1
        for (int pass = 0; pass < kPasses; ++pass) {
            const auto* from = as_global<const Bits>(chunks.from + pass * chunks.pass_stride);
            Vector<uint32_t, 4> chunk{};
#pragma unroll
            for (int i = 0; i < kPerChunk; ++i, from += chunks.element_stride) {
                chunk[i / kPerWord] |= (i < chunks.valid(pass) ? uint32_t{*from} : 0)
                                       << (i % kPerWord * 32 / kPerWord);
            }
            store_vector(reinterpret_cast<uint32_t*>(chunks.to(pass)), chunk);
        }
    }

    const Work& work_;
    const T* from_;
    bool is_aligned_;
};

}  // namespace bmm::cuda
