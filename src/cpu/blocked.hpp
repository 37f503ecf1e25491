// The blocked driver, which runs a product of any size by a plan. blocking.cpp makes the plans.
#pragma once

#include "cpu/family.hpp"
#include "cpu/partition.hpp"

namespace bmm::cpu {

constexpr int64_t kNoLimit = int64_t{1} << 40;

// Sizes count elements. Only `depth`, `strands` and `pieces` can affect a result's bits, and they follow from
// the shape.
struct Blocking {
    const TileSet* tiles = nullptr;
    bool packs_a = false, packs_b = false, prefetches_b = false;
    int64_t tile_columns = 0;   // the width of B's panels, and the unit in which columns are cut
    int64_t slab_rows = 0;      // these rows of A stay in L1 while a block of B passes
    int64_t block_columns = 0;  // a block of B stays in L2 while the slabs pass
    Partition depth{};          // of k
    int64_t strands = 1;  // if above 1, a tile takes this many terms at a time, from far-apart rows of B
    int64_t pieces = 1;   // ranges of the sum that are computed apart, and then added in order
    int64_t task_rows = kNoLimit, task_columns = kNoLimit;  // the most in one thread's task
};

// The scratch for each of a task's packed A, packed B and sums, and for all the pieces' sums.
constexpr int64_t kPackedABytes = 1536 << 10, kPackedBBytes = 1 << 20, kSumsBytes = 2560 << 10,
                  kPiecesBytes = 1 << 20;

void run_blocked(const Problem& problem, const Variant& variant, const Blocking& blocking,
                 const Launch& launch);

}  // namespace bmm::cpu
