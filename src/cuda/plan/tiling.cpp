#include "cuda/plan/tiling.hpp"

#include <algorithm>
#include <optional>

#include "cuda/plan/group_table.hpp"
#include "cuda/plan/packed_tiling.hpp"
#include "cuda/plan/spans.hpp"
#include "cuda/support/support.hpp"

namespace bmm::cuda {
namespace {

// Each ragged group after the first can add one part-filled tile.
int64_t tiles_along(const Problem& problem, Addressing ragged, int64_t extent, int tile) {
    const int64_t tiles = ceil_div(extent, tile);
    return problem.addressing == ragged ? std::min(extent, tiles + problem.batch_count() - 1) : tiles;
}

int64_t partial_bytes(const Problem& problem) {
    return problem.batch_count() * problem.m * problem.n * size_of(problem.sum_type());
}

void launch_blocks(Queue& queue, Tiling& tiling, Grid grid) {
    if (grid.blocks != 0) {  // persistent ones
        grid.blocks = std::min(grid.blocks, tiling.tile_count);
        return launch(queue, grid, &tiling);
    }
    for (tiling.first_tile = 0; tiling.first_tile < tiling.tile_count; tiling.first_tile += grid.blocks) {
        grid.blocks = std::min(tiling.tile_count - tiling.first_tile, kMostBlocks);
        launch(queue, grid, &tiling);
    }
}

void launch_groups(const Problem& problem, Queue& queue, const TileSize& tile, const Grid& grid) {
    const int64_t most = std::min(problem.group_count, kMostGroupsInTable);
    const int64_t table_bytes = round_up(group_table_bytes(most), 16);
    std::optional<SpannedProduct> spanned;
    if (const int64_t terms = span_terms(problem))
        spanned.emplace(problem, terms, tile, kMostScratchBytes - table_bytes);
    const Scratch scratch(queue, table_bytes + (spanned ? spanned->scratch_bytes() : 0));
    auto* const table = static_cast<GroupEntry*>(scratch.data());
    PackedTiling tiling{{problem, 0, 0, 0, 0, 0, 1, nullptr, table, {}}, {}};
    for (int64_t first = 0; first < problem.group_count; first += most) {
        const int64_t count = tiling.problem.group_count = std::min(most, problem.group_count - first);
        tiling.tile_count = upload_group_table(queue, std::span(problem.groups + first, count), tile, table);
        if (spanned) {
            spanned->launch_rounds(queue, tiling, grid, static_cast<char*>(scratch.data()) + table_bytes);
        } else {
            launch_blocks(queue, tiling, grid);
        }
    }
}

}  // namespace

int64_t tile_count(const Problem& problem, const TileSize& tile) {
    if (problem.addressing == Addressing::kGrouped) {
        int64_t tiles = 0;
        for (int64_t g = 0; g < problem.group_count; ++g) tiles += tiles_of(problem.groups[g], tile);
        return tiles;
    }
    const bool shares_tiles =
        problem.addressing == Addressing::kRaggedM || problem.addressing == Addressing::kRaggedN;
    return (shares_tiles ? 1 : problem.batch_count()) *
           tiles_along(problem, Addressing::kRaggedM, problem.m, tile.m) *
           tiles_along(problem, Addressing::kRaggedN, problem.n, tile.n);
}

int64_t piece_length(const Problem& problem, int tile_k, int64_t pieces) {
    if (problem.reduce_rank > 0) return ceil_div(problem.reduce_count(), pieces);
    return ceil_div(ceil_div(problem.k, tile_k), pieces) * tile_k;
}

int32_t feasible_pieces(const Problem& problem, int tile_k, int64_t wish) {
    if (wish <= 1 || problem.k == 0 || problem.batch_invariant || problem.is_ragged() ||
        problem.addressing == Addressing::kGrouped)
        return 1;
    constexpr int64_t kMostPieces = 4096;
    const int64_t pieces =
        std::clamp<int64_t>(kMostScratchBytes / partial_bytes(problem), 1, std::min(wish, kMostPieces));
    const int64_t terms = problem.reduce_rank > 0 ? problem.reduce_count() : problem.k;
    return static_cast<int32_t>(ceil_div(terms, piece_length(problem, tile_k, pieces)));
}

TiledProduct::TiledProduct(const Problem& problem, int32_t pieces, const TileSize& tile, Queue& queue,
                           Tiling& tiling)
    : queue_(queue),
      tiling_(tiling),
      pieces_(feasible_pieces(problem, tile.k, pieces)),
      scratch_(queue, pieces_ > 1 ? pieces_ * partial_bytes(problem) : 0) {
    tiling.problem = problem;
    tiling.tiles_m = tiles_along(problem, Addressing::kRaggedM, problem.m, tile.m);
    tiling.tiles_n = tiles_along(problem, Addressing::kRaggedN, problem.n, tile.n);
    tiling.tile_count = tile_count(problem, tile) * pieces_;
    tiling.first_tile = 0;
    tiling.piece_length = piece_length(problem, tile.k, pieces_);
    tiling.pieces = pieces_;
    tiling.partial_sums = scratch_.data();
    tiling.groups = nullptr;
    tiling.spans = {};
}

void TiledProduct::finish() const {
    if (tiling_.pieces == 1) return;
    const Problem& problem = tiling_.problem;
    const int64_t blocks =
        ceil_div(problem.batch_count() * problem.m * problem.n, outputs_per_sum_block(tiling_.pieces));
    launch(queue_, {sum_pieces_kernel(problem.sum_type()), blocks, kSupportThreads}, &tiling_);
}

const char* launch_tiled(const Problem& problem, int32_t pieces, Queue& queue, const TileSize& tile,
                         const Grid& grid) {
    if (problem.addressing == Addressing::kGrouped) {
        launch_groups(problem, queue, tile, grid);
        return nullptr;
    }
    const int64_t terms = span_terms(problem, tile.k, feasible_pieces(problem, tile.k, pieces));
    PackedTiling tiling;
    if (problem.is_packed()) tiling.layout = *problem.packed.layout;
    const TiledProduct product(problem, terms == 0 ? pieces : 1, tile, queue, tiling);
    if (terms != 0) {
        const SpannedProduct spanned(problem, terms, tile, kMostScratchBytes);
        const Scratch scratch(queue, spanned.scratch_bytes());
        spanned.launch_rounds(queue, tiling, grid, scratch.data());
        return nullptr;
    }
    launch_blocks(queue, tiling, grid);
    product.finish();
    return nullptr;
}

}  // namespace bmm::cuda
