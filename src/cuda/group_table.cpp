#include "cuda/group_table.hpp"

#include <algorithm>

#include "cuda/cuda_queue.hpp"
#include "cuda/kernels/support.hpp"

namespace bmm::cuda {
namespace {

static_assert(kMostGroupsInTable * sizeof(GroupEntry) <= PinnedBuffers::kBytes);

// Numbers the groups' tiles from `tiles` on, and returns the next number.
int64_t write_entries(std::span<const Group> groups, const TileSize& tile, int64_t tiles,
                      GroupEntry* entries) {
    for (const Group& group : groups) {
        *entries++ = {group, tiles};
        tiles += tiles_of(group, tile);
    }
    return tiles;
}

template <int kCapacity>
int64_t upload_as_parameters(Queue& queue, std::span<const Group> groups, const TileSize& tile,
                             GroupEntry* table) {
    int64_t tiles = 0;
    GroupUpload<kCapacity> upload;
    for (int64_t first = 0; first < std::ssize(groups); first += kCapacity) {
        upload.destination = table + first;
        upload.count = std::min<int64_t>(kCapacity, std::ssize(groups) - first);
        tiles = write_entries(groups.subspan(first, upload.count), tile, tiles, upload.entries);
        const int64_t words = upload.count * int64_t{sizeof(GroupEntry)} / 8;
        launch(queue, {group_upload_kernel(kCapacity), ceil_div(words, kSupportThreads), kSupportThreads},
               &upload);
    }
    return tiles;
}

}  // namespace

// Kernel parameters are always possible, but slow once they take several launches. A copy from ordinary
// memory is not an option: it may wait for the stream.
int64_t upload_group_table(Queue& queue, std::span<const Group> groups, const TileSize& tile,
                           GroupEntry* table) {
    if (groups.size() <= kFewGroups) return upload_as_parameters<kFewGroups>(queue, groups, tile, table);
    auto& on = static_cast<CudaQueue&>(queue);
    int64_t tiles = 0;
    const auto fill = [&](void* entries) {
        tiles = write_entries(groups, tile, 0, static_cast<GroupEntry*>(entries));
    };
    if (groups.size() > kManyGroups && !on.is_capturing() &&
        on.gpu().pinned_buffers.upload(on.stream(), table, groups.size() * sizeof(GroupEntry), fill))
        return tiles;
    return upload_as_parameters<kManyGroups>(queue, groups, tile, table);
}

}  // namespace bmm::cuda
