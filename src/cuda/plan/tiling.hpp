// Cuts a product into tiles and pieces of k, and launches a kernel that takes one block per tile. The
// device's half is tile/schedule.cuh.
#pragma once

#include "core/problem/long_sums.hpp"
#include "cuda/device/launch.hpp"

namespace bmm::cuda {

struct TileSize {
    int m, n, k;
};

struct GroupEntry {
    Group group;
    int64_t first_tile;
};

// Room for a tile's Work.
constexpr int kWorkBytes = 384;

// One launch's share of a long sum (spans.hpp).
struct SpanRound {
    SpanShape shape;
    int64_t first;
    int32_t count;  // 0 if the sum has no spans
    int32_t tile_m, tile_n;
    void* works;   // each tile's, for the kernel that adds its spans
    void* totals;  // of the rounds before, if there is one tile
};

// A tiled kernel's parameter.
struct Tiling {
    Problem problem;
    // Of one batch item. Along a ragged m or n: of all groups together, at most.
    int64_t tiles_m, tiles_n;
    int64_t tile_count;
    int64_t first_tile;  // of this launch, should there be more tiles than a grid has blocks

    // Split-K. Each piece is this many terms of k or, in a reduced batch, that many items.
    int64_t piece_length;
    int32_t pieces;
    void* partial_sums;  // in the sum's type: [piece][item][m][n], or [tile][span][tile's m][tile's n]

    const GroupEntry* groups;  // problem.group_count of them, on the device
    SpanRound spans;
};

int64_t tile_count(const Problem& problem, const TileSize& tile);

// The most pieces, up to `wish`, into which the sum can be cut at tile boundaries without an empty one,
// within the scratch limit. 1 for a problem that must not be split.
int32_t feasible_pieces(const Problem& problem, int tile_k, int64_t wish);

// Tiling's field, for this many pieces.
int64_t piece_length(const Problem& problem, int tile_k, int64_t pieces);

// Owns the scratch of a product that is not grouped.
class TiledProduct {
public:
    TiledProduct(const Problem& problem, int32_t pieces, const TileSize& tile, Queue& queue, Tiling& tiling);

    // After the kernel: adds up the pieces in order, and applies the epilogue once.
    void finish() const;

private:
    Queue& queue_;
    const Tiling& tiling_;
    int32_t pieces_;
    Scratch scratch_;
};

// The whole `launch` of a kernel whose parameter is a Tiling or a PackedTiling. grid.blocks is 0, or caps a
// persistent one.
const char* launch_tiled(const Problem& problem, int32_t pieces, Queue& queue, const TileSize& tile,
                         const Grid& grid);

}  // namespace bmm::cuda
