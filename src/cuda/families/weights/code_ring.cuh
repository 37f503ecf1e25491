// Streams a tile's codes through shared memory. A thread copies just the chunks that it will multiply, so no
// barrier stands between them.
#pragma once

#include "core/weights/layout.hpp"
#include "cuda/tile/chunk.cuh"

namespace bmm::cuda::weights {

constexpr int kColumns = 128, kDepth = 128, kThreads = 128;
constexpr int kRuns = kDepth / kTermsInRun;

// Lane (g, t) has terms 8t to 8t + 7 of each run, for columns 4g to 4g + 3 of its warp's 32. They are one
// chunk of 4-bit codes, and two of bytes.
class CodeRing {
public:
    // Four steps of 4-bit codes, or two of bytes.
    static constexpr int kChunksEach = 16;
    using Memory = Chunk[kChunksEach][kThreads];

    BMM_DEVICE CodeRing(const WeightLayout& layout, const Work& work, Memory& memory)
        : own_(&memory[0][thread_index()]), has_bytes_(layout.codes == Codes::kByte) {
        const int column = thread_index() / 4 * 4;
        from_ = as_global<char>(work.operand(kB).data) +
                (work.column + column) / kPanelColumns * layout.panel_bytes + column % kPanelColumns * 4 +
                work.k_begin / kTermsInRun * run_bytes() + lane_index() % 4 * (run_bytes() / 4);
        runs_left_ =
            column < work.columns ? static_cast<int>(ceil_div(work.k_end - work.k_begin, kTermsInRun)) : 0;
#pragma unroll 1
        for (int step = has_bytes_ ? 1 : 3; step > 0; --step) request_step();
    }

    // Into the place of the step that was multiplied last.
    BMM_DEVICE void request_step() {
        Chunk* const to = own_ + next_ * kThreads;
        if (has_bytes_) {
#pragma unroll
            for (int i = 0; i < 2 * kRuns; ++i)
                copy_chunk_async(to + i * kThreads, from_ + (i / 2 * 8 + i % 2) * kLineBytes,
                                 i / 2 < runs_left_);
        } else {
#pragma unroll
            for (int run = 0; run < kRuns; ++run)
                copy_chunk_async(to + run * kThreads, from_ + run * 4 * kLineBytes, run < runs_left_);
        }
        commit_copies();
        from_ += kRuns * run_bytes();
        runs_left_ -= kRuns;
        next_ = (next_ + (has_bytes_ ? 2 * kRuns : kRuns)) % unsigned{kChunksEach};
    }

    // The oldest step's chunks, which lie kThreads apart.
    BMM_DEVICE const Chunk* wait_for_step() const {
        has_bytes_ ? wait_for_copies<1>() : wait_for_copies<3>();
        return own_ + next_ * kThreads;
    }

private:
    static constexpr int kLineBytes = 4 * kPanelColumns;

    BMM_DEVICE int run_bytes() const { return (has_bytes_ ? 8 : 4) * kLineBytes; }

    Chunk* own_;
    const char* from_;
    bool has_bytes_;
    int runs_left_;
    unsigned next_ = 0;
};

}  // namespace bmm::cuda::weights
