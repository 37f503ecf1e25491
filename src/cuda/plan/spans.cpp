#include "cuda/plan/spans.hpp"

#include <algorithm>

#include "cuda/support/support.hpp"

namespace bmm::cuda {
namespace {

// Batch-invariant mode cannot split k to suit the shape, so it owes its accuracy to short spans. Each costs
// a tile's trip to L2 and back. Wide types add one term at a time, and tensor cores 8 to 32.
constexpr int64_t kInvariantWideTerms = 1 << 10, kInvariantNarrowTerms = 1 << 13;
// Otherwise spans are for an f32 sum that nears the 2^24 terms at which it stops growing.
constexpr int64_t kMostTermsInF32 = 1 << 20, kUsualTerms = 1 << 16;
// Enough blocks to fill any GPU.
constexpr int64_t kMostSpansInRound = 1024;

}  // namespace

int64_t span_terms(const Problem& problem, int tile_k, int32_t pieces) {
    if (!has_more_terms_than(problem, most_integer_terms_in_f32(problem))) return 0;
    const auto exceeds = [&](int64_t limit) {
        if (pieces == 1) return has_more_terms_than(problem, limit);
        return piece_length(problem, tile_k, pieces) > (problem.reduce_rank > 0 ? limit / problem.k : limit);
    };
    const bmm_dtype type = problem.sum_type();
    if (type == BMM_I32) {
        const bool wraps = problem.addressing != Addressing::kGrouped && wraps_sums(problem, problem.alpha);
        return !wraps && exceeds(most_terms_in_i32(problem)) ? terms_in_integer_span(problem) : 0;
    }
    if (type == BMM_F32 && has_long_integer_blocks(problem))
        return static_cast<int64_t>(
            std::bit_floor(static_cast<uint64_t>(most_integer_terms_in_f32(problem))));
    if (problem.batch_invariant) {
        const bool is_wide = std::min(size_of(problem.a().type), size_of(problem.b().type)) >= 4 &&
                             (type != BMM_F32 || problem.precision != BMM_PRECISION_TF32);
        const int64_t terms = is_wide ? kInvariantWideTerms : kInvariantNarrowTerms;
        return exceeds(terms) ? terms : 0;
    }
    return alignment_of(type) == 4 && exceeds(kMostTermsInF32) ? kUsualTerms : 0;
}

SpannedProduct::SpannedProduct(const Problem& problem, int64_t terms, const TileSize& tile,
                               int64_t most_bytes)
    : shape_(spans_of(problem, terms, terms / problem.k)), tile_(tile) {
    const bmm_dtype type = problem.sum_type();
    const int64_t outputs = int64_t{tile.m} * tile.n;
    tile_bytes_ = outputs * size_of(type);
    totals_bytes_ = outputs * size_of(is_complex(type) ? BMM_C128 : BMM_F64);
    const int64_t room = most_bytes - totals_bytes_;
    spans_ = std::min({shape_.count, kMostSpansInRound, (room - kWorkBytes) / tile_bytes_});
    tiles_ = spans_ < shape_.count
                 ? 1
                 : std::min(tile_count(problem, tile), room / (kWorkBytes + spans_ * tile_bytes_));
}

void SpannedProduct::launch_rounds(Queue& queue, Tiling& tiling, Grid grid, void* scratch) const {
    char* const totals = static_cast<char*>(scratch) + works_bytes();
    tiling.partial_sums = totals + totals_bytes_;
    tiling.spans = {shape_, 0, 0, tile_.m, tile_.n, scratch, totals};
    SpanRound& round = tiling.spans;
    const void* const add_spans = sum_spans_kernel(tiling.problem.sum_type());
    for (tiling.first_tile = 0; tiling.first_tile < tiling.tile_count; tiling.first_tile += tiles_) {
        const int64_t tiles = std::min(tiles_, tiling.tile_count - tiling.first_tile);
        for (round.first = 0; round.first < shape_.count; round.first += spans_) {
            round.count = static_cast<int32_t>(std::min(spans_, shape_.count - round.first));
            grid.blocks = tiles * round.count;
            launch(queue, grid, &tiling);
            launch(queue, {add_spans, tiles * sum_blocks_per_tile(round), kSupportThreads}, &tiling);
        }
    }
}

}  // namespace bmm::cuda
