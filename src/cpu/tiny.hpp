// The tiny family: each item is one tile, read and written in place, so a whole batch is one kernel call with
// no planning before it.
#pragma once

#include "cpu/family.hpp"

namespace bmm::cpu {

extern const Family kTinyFamily;

inline bool is_one_tile(const Problem& problem, const TileSet& tiles) {
    if (problem.n > kMostTileColumns) return false;
    const TileShape& shape = tiles.shape_for(problem.n);
    const bmm_dtype type = tiles.sum_type;
    return problem.n <= shape.most_columns && problem.m <= shape.most_rows && problem.k != 0 &&
           problem.a().type == type && problem.b().type == type && problem.c().type == type &&
           are_adjacent(problem.b().col_stride, problem.n) &&
           are_adjacent(problem.c().col_stride, problem.n) && problem.addressing == Addressing::kStrided &&
           problem.batch_rank <= 1 && problem.reduce_rank == 0 && problem.is_plain();
}

// Whether choosing a kernel would take longer than a poor choice could lose.
inline bool is_brief(const Problem& problem) {
    return problem.k <= 32 && (problem.batch_rank == 0 || problem.dimension[0].extent <= 16);
}

}  // namespace bmm::cpu
