// Runs a tiled kernel on a sum that is too long for one accumulator. A block sums one span of one tile into
// scratch, and a second kernel adds each tile's spans in order, in i64 or f64, and applies the epilogue:
//
//     scratch:  [ tile 0: span 0 | span 1 | span 2 ][ tile 1: span 0 | span 1 | span 2 ] ...
//
// Scratch is limited, so the tiles go in rounds. A tile with very many spans takes several rounds, which
// carry its totals. Unlike split-K this serves every size and addressing, and the spans do not depend on m or
// n.
#pragma once

#include "cuda/plan/tiling.hpp"

namespace bmm::cuda {

// The terms in a span, or 0 if the sum needs no spans when it is split into these pieces.
int64_t span_terms(const Problem& problem, int tile_k = 1, int32_t pieces = 1);

class SpannedProduct {
public:
    SpannedProduct(const Problem& problem, int64_t terms, const TileSize& tile, int64_t most_bytes);

    int64_t scratch_bytes() const { return works_bytes() + totals_bytes_ + tiles_ * spans_ * tile_bytes_; }

    // `tiling` describes the product unsplit, and is each launch's parameter. `scratch` is aligned to 16
    // bytes.
    void launch_rounds(Queue& queue, Tiling& tiling, Grid grid, void* scratch) const;

private:
    int64_t works_bytes() const { return tiles_ * kWorkBytes; }

    SpanShape shape_;
    TileSize tile_;
    int64_t tile_bytes_, totals_bytes_;
    int64_t spans_, tiles_;  // in a round
};

}  // namespace bmm::cuda
