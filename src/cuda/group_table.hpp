// Puts a grouped product's table on the device, in stream order and without making the host wait.
#pragma once

#include <span>

#include "cuda/tiling.hpp"

namespace bmm::cuda {

// A longer list of groups takes several tables, and a launch for each.
constexpr int64_t kMostGroupsInTable = 15000;

inline int64_t tiles_of(const Group& group, const TileSize& tile) {
    return group.count * ceil_div(group.m, tile.m) * ceil_div(group.n, tile.n);
}

// Returns how many tiles the groups have.
int64_t upload_group_table(Queue& queue, std::span<const Group> groups, const TileSize& tile,
                           GroupEntry* table);

}  // namespace bmm::cuda
