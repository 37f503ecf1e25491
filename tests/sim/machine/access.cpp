// Bounds, alignment and race checks, and the sector and bank models.
#include "machine/access.hpp"

#include <algorithm>
#include <cinttypes>

namespace sim {
namespace {

template <class T>
struct Spread {
    T lowest, highest, any_bits;
};

template <class T>
Spread<T> gather_addresses(const Warp& warp, Mask mask, Operand base, int64_t offset,
                           T* __restrict addresses) {
    const T* bases = warp.lanes<T>(base);
    for (int lane = 0; lane < kLanes; ++lane) addresses[lane] = bases[lane] + offset;
    if (mask != kAllLanes) {
        const T stand_in = addresses[std::countr_zero(mask)];
        for (int lane = 0; lane < kLanes; ++lane)
            addresses[lane] = (mask >> lane & 1) != 0 ? addresses[lane] : stand_in;
    }
    T lowest = ~T{0}, highest = 0, any_bits = 0;
    for (int lane = 0; lane < kLanes; ++lane) {
        lowest = addresses[lane] < lowest ? addresses[lane] : lowest;
        highest = addresses[lane] > highest ? addresses[lane] : highest;
        any_bits |= addresses[lane];
    }
    return {lowest, highest, any_bits};
}

bool within_own_shared(const Block& block, uint64_t lowest, uint64_t highest, uint64_t any_bits,
                       size_t bytes) {
    return lowest >= kSharedStart && highest < block.shared_end && highest + bytes <= block.shared_end &&
           (any_bits & (bytes - 1)) == 0;
}

void check_alignment(int lane, uint64_t address, size_t alignment) {
    if ((address & (alignment - 1)) == 0) return;
    fail(FaultCode::kMisaligned, lane, "misaligned address: 0x%" PRIx64 " is not a multiple of %zu", address,
         alignment);
}

[[noreturn]] void fail_in_flight(int lane, uint32_t address) {
    fail(FaultCode::kLaunchFailure, lane,
         "race: shared byte %u is the destination of an asynchronous copy that nobody has waited for",
         address - kSharedStart);
}

// The thread of the block that is this writer, or -1 for a bulk copy.
int thread_of(const Block& block, Writer writer) {
    const int thread = writer - block.warps[0].first_writer;
    return thread < std::ssize(block.warps) * kLanes ? thread : -1;
}

// Words are the unit of record, so a narrower read cannot be told from one of its neighbour's bytes.
void check_shared_read(const Warp& warp, int lane, uint32_t address, size_t bytes) {
    const Block& block = *warp.block;
    const uint32_t time = block.written_at[address / 4];
    if (time == Block::kInFlight) fail_in_flight(lane, address);
    const Writer writer = block.written_by[address / 4];
    if (time < block.synced_at || bytes < 4 || writer == warp.writer(lane)) return;
    if (knowledge_of(warp, lane).covers(writer, time)) return;
    const int thread = thread_of(block, writer);
    if (thread < 0) {
        fail(FaultCode::kLaunchFailure, lane,
             "race: a bulk copy wrote shared byte %u, and this thread has not waited for it",
             address - kSharedStart);
    }
    fail(FaultCode::kLaunchFailure, lane,
         "race: thread %d wrote shared byte %u, and no barrier lies between that and this read", thread,
         address - kSharedStart);
}

void record_shared(Warp& warp, Mask mask, const uint32_t* addresses, Access access) {
    Block& block = *warp.block;
    uint32_t* const written_at = block.written_at.data();
    if (access.ordered) return;
    uint32_t latest = 0;
    for (int lane = 0; lane < kLanes; ++lane) latest = std::max(latest, written_at[addresses[lane] / 4]);
    if (access.writes ? latest == Block::kInFlight : latest >= block.synced_at) {
        for (const int lane : EachLane{mask})
            check_shared_read(warp, lane, addresses[lane], access.writes ? 0 : access.bytes);
    }
    if (!access.writes) return;
    Writer* const written_by = block.written_by.data();
    const uint32_t clock = block.cluster->clock, first_writer = warp.first_writer;
    for (uint32_t word = 0; 4 * word < access.bytes; ++word) {
        for (const int lane : EachLane{mask}) {
            written_at[addresses[lane] / 4 + word] = clock;
            written_by[addresses[lane] / 4 + word] = first_writer + lane;
        }
    }
}

void locate_own_shared(Warp& warp, Mask mask, const uint32_t* addresses, Access access, Pointers& pointers) {
    uint8_t* const shared = warp.block->shared.data();
    for (int lane = 0; lane < kLanes; ++lane) pointers.at[lane] = shared + addresses[lane];
    count_bank_conflicts(warp, addresses, mask, access.bytes);
    record_shared(warp, mask, addresses, access);
}

const Allocation& allocation_for(Warp& warp, int lane, uint64_t address, size_t bytes) {
    if (warp.grid->launch.starts_early && !warp.sync.awaited_earlier_kernels) {
        fail(FaultCode::kLaunchFailure, lane,
             "race: the kernel before may still be running, and no griddepcontrol.wait precedes this access");
    }
    Allocation& recent = warp.grid->recent[(address >> 36) % std::size(warp.grid->recent)];
    if (!recent.holds(address, bytes))
        recent = memory().require(address, bytes, warp.grid->launch.device, lane);
    return recent;
}

bool in_a_window(uint64_t address) {
    return address >= kSharedWindow && !Memory::is_device_address(address);
}

template <class Find>
void locate_each(Mask mask, Pointers& pointers, Find find) {
    for (const int lane : EachLane{mask}) pointers.at[lane] = find(lane);
    for (const int lane : EachLane{~mask}) pointers.at[lane] = pointers.at[std::countr_zero(mask)];
}

void locate_global(Warp& warp, Mask mask, const uint64_t* addresses, Spread<uint64_t> spread, Access access,
                   Pointers& pointers) {
    const int first = std::countr_zero(mask);
    const Allocation& allocation = allocation_for(warp, first, addresses[first], access.bytes);
    if (allocation.holds(spread.lowest, 1) && allocation.holds(spread.highest, access.bytes) &&
        (spread.any_bits & (access.bytes - 1U)) == 0) {
        uint8_t* const host = allocation.host;
        const uint64_t start = allocation.address;
        for (int lane = 0; lane < kLanes; ++lane) pointers.at[lane] = host + (addresses[lane] - start);
    } else {
        locate_each(mask, pointers, [&](int lane) {
            return find_global(warp, lane, addresses[lane], access.bytes, access.bytes);
        });
    }
    if (access.space == Space::kConst) return;
    Traffic& traffic = access.writes ? warp.grid->counters.stores : warp.grid->counters.loads;
    traffic.bytes += std::popcount(mask) * access.bytes;
    traffic.sectors += count_sectors(addresses);
    warp.grid->polled_global |= access.ordered;
}

// The passes that a group of lanes needs beyond the first: the most distinct words in any one bank, less one.
int extra_passes(const uint32_t* addresses, Mask group) {
    uint8_t words_in_bank[32] = {};
    int most = 1;
    for (const int lane : EachLane{group}) {
        const uint32_t word = addresses[lane] / 4;
        bool repeat = false;
        for (const int earlier : EachLane{group & ((Mask{1} << lane) - 1)})
            repeat |= addresses[earlier] / 4 == word;
        if (!repeat) most = std::max<int>(most, ++words_in_bank[word % 32]);
    }
    return most - 1;
}

}  // namespace

// A pass serves 128 bytes' worth of lanes: the whole warp at 4 bytes each, a half at 8, a quarter at 16. The
// answer depends only on the lanes' relative words, and kernels repeat a few such patterns, so it is
// remembered.
void count_bank_conflicts(Warp& warp, const uint32_t* addresses, Mask mask, int bytes) {
    struct Pattern {
        uint32_t words[kLanes];
        Mask mask;
        int bytes, conflicts;
    };
    static Pattern known[512];

    uint32_t words[kLanes], hash = mask + bytes;
    for (uint32_t lane = 0; lane < kLanes; ++lane) {
        words[lane] = addresses[lane] / 4 - addresses[0] / 4;
        hash += words[lane] * ((lane * lane + 1) * 0x9E3779B1U);
    }
    Pattern& pattern = known[hash * 0x85EBCA6BU >> 23];
    uint32_t differences = (pattern.mask ^ mask) | (pattern.bytes ^ bytes);
    for (int lane = 0; lane < kLanes; ++lane) differences |= pattern.words[lane] ^ words[lane];
    if (differences != 0) {
        pattern = {{}, mask, bytes, 0};
        std::memcpy(pattern.words, words, sizeof words);
        const int group = 128 / std::max(4, bytes);
        for (int first = 0; first < kLanes; first += group) {
            pattern.conflicts += extra_passes(addresses, mask & kAllLanes >> (kLanes - group) << first);
        }
    }
    if (pattern.conflicts != 0) warp.grid->counters.bank_conflicts[warp.pc()] += pattern.conflicts;
}

int count_sectors(const uint64_t* addresses) {
    uint32_t sectors[2 * kLanes];  // twice over, so that any rotation is contiguous
    for (int lane = 0; lane < kLanes; ++lane) {
        sectors[lane] = sectors[kLanes + lane] = (addresses[lane] >> 5) + (addresses[lane] >> 36 << 22);
    }
    int rises = 0, falls = 0;
    for (int lane = 0; lane < kLanes; ++lane) {
        rises += static_cast<int>(sectors[lane + 1] > sectors[lane]);
        falls += static_cast<int>(sectors[lane + 1] < sectors[lane]);
    }
    if (falls <= 1) return rises + 1;  // a rotation of a sorted list
    int repeated[kLanes] = {};
    for (int earlier = 0; earlier < kLanes; ++earlier) {
        for (int lane = 0; lane < kLanes; ++lane) {
            repeated[lane] |=
                static_cast<int>(sectors[lane] == sectors[earlier]) & static_cast<int>(lane > earlier);
        }
    }
    return static_cast<int>(std::count(repeated, repeated + kLanes, 0));
}

SharedPlace find_shared(Warp& warp, int lane, uint32_t address, size_t bytes, size_t alignment, Space space) {
    constexpr FaultCode kCode = FaultCode::kIllegalAddress;
    SharedPlace place{warp.block, address};
    std::vector<Block>& blocks = warp.block->cluster->blocks;
    if (const uint32_t rank = (address >> kRankShift) - 1; rank < blocks.size()) {
        place = {&blocks[rank], address & ((1U << kRankShift) - 1)};
        if (place.block != warp.block && space == Space::kShared) {
            fail(kCode, lane, "an address in block %u of the cluster, where only this block's will do", rank);
        }
        if (place.block->live_warps == 0) {
            fail(kCode, lane, "access to the shared memory of block %u of the cluster, which has exited",
                 rank);
        }
    }
    if (place.address < kSharedStart || place.address + bytes > place.block->shared_end) {
        fail(kCode, lane, "out-of-bounds access of %zu bytes at offset %d of %u bytes of shared memory",
             bytes, static_cast<int>(place.address - kSharedStart), place.block->shared_end - kSharedStart);
    }
    check_alignment(lane, address, alignment);
    return place;
}

uint8_t* find_global(Warp& warp, int lane, uint64_t address, size_t bytes, size_t alignment) {
    check_alignment(lane, address, alignment);
    const Allocation& allocation = allocation_for(warp, lane, address, bytes);
    return allocation.host + (address - allocation.address);
}

uint8_t* find_generic(Warp& warp, int lane, uint64_t address, size_t bytes, size_t alignment, bool writes) {
    if (!in_a_window(address)) return find_global(warp, lane, address, bytes, alignment);
    const uint64_t window = address >> kWindowShift << kWindowShift, offset = address - window;
    if (window == kSharedWindow && offset <= UINT32_MAX) {
        return find_shared(warp, lane, offset, bytes, alignment, Space::kCluster).host();
    }
    check_alignment(lane, address, alignment);
    const size_t local_bytes = warp.grid->program.local_bytes;
    if (window == kLocalWindow && offset + bytes <= local_bytes)
        return &warp.local[lane * local_bytes + offset];
    const std::vector<uint8_t>& parameters = warp.grid->launch.parameters;
    if (window == kParamWindow && offset + bytes <= parameters.size() && !writes) {
        return const_cast<uint8_t*>(&parameters[offset]);
    }
    fail(FaultCode::kIllegalAddress, lane,
         "out-of-bounds %s of %zu bytes at 0x%" PRIx64 ", near local memory or the kernel's parameters",
         writes ? "write" : "read", bytes, address);
}

void own_shared_addresses(Warp& warp, Mask mask, Operand base, int64_t offset, int bytes,
                          uint32_t* addresses) {
    const auto [lowest, highest, any_bits] = gather_addresses(warp, mask, base, offset, addresses);
    if (within_own_shared(*warp.block, lowest, highest, any_bits, bytes)) return;
    for (const int lane : EachLane{mask}) {
        addresses[lane] = find_shared(warp, lane, addresses[lane], bytes, bytes, Space::kShared).address;
    }
    for (const int lane : EachLane{~mask}) addresses[lane] = addresses[std::countr_zero(mask)];
}

static void locate_in_any_space(Warp& warp, Mask mask, Operand base, int64_t offset, Access access,
                                Pointers& pointers) {
    alignas(32) uint32_t shared[kLanes];
    if (access.space == Space::kShared) {
        own_shared_addresses(warp, mask, base, offset, access.bytes, shared);
        return locate_own_shared(warp, mask, shared, access, pointers);
    }
    if (access.space == Space::kCluster) {
        return locate_each(mask, pointers, [&](int lane) {
            const uint32_t address = warp.lanes<uint32_t>(base)[lane] + offset;
            return find_shared(warp, lane, address, access.bytes, access.bytes, access.space).host();
        });
    }

    alignas(32) uint64_t addresses[kLanes];
    const Spread<uint64_t> spread = gather_addresses(warp, mask, base, offset, addresses);
    const bool global = access.space == Space::kGlobal || access.space == Space::kConst;
    if (global || Memory::is_device_address(spread.lowest) || spread.highest < kSharedWindow) {
        return locate_global(warp, mask, addresses, spread, access, pointers);
    }
    if (spread.lowest >= kSharedWindow &&
        within_own_shared(*warp.block, spread.lowest - kSharedWindow, spread.highest - kSharedWindow,
                          spread.any_bits, access.bytes)) {
        for (int lane = 0; lane < kLanes; ++lane) shared[lane] = addresses[lane];
        return locate_own_shared(warp, mask, shared, access, pointers);
    }
    const auto find = [&](int lane) {
        return find_generic(warp, lane, addresses[lane], access.bytes, access.bytes, access.writes);
    };
    if (spread.lowest != spread.highest) return locate_each(mask, pointers, find);
    const int first = std::countr_zero(mask);
    uint8_t* const host = find(first);
    const ptrdiff_t pitch =
        spread.lowest >> kWindowShift == kLocalWindow >> kWindowShift ? warp.grid->program.local_bytes : 0;
    for (int lane = 0; lane < kLanes; ++lane) pointers.at[lane] = host + (lane - first) * pitch;
}

void locate(Warp& warp, Mask mask, Operand base, int64_t offset, Access access, Pointers& pointers) {
    locate_in_any_space(warp, mask, base, offset, access, pointers);
    if (!access.ordered) return;
    for (const int lane : EachLane{mask}) {
        Signal& signal = warp.block->cluster->signals[pointers.at[lane]];
        acquire(warp, Mask{1} << lane, signal.released);
        if (access.writes) release(warp, Mask{1} << lane, signal.released);
    }
}

void check_async_read(const Warp& warp, int lane, uint32_t address, size_t bytes) {
    const Block& block = *warp.block;
    for (uint32_t at = address; at < address + bytes; at += 4) {
        const uint32_t time = block.written_at[at / 4];
        if (time == 0) continue;
        check_shared_read(warp, lane, at, 4);
        // Either side of the barrier may fence.
        const int writer = thread_of(block, block.written_by[at / 4]);
        if (writer < 0 || time < warp.sync.proxy_fenced_at[lane] ||
            time < block.warps[writer / kLanes].sync.proxy_fenced_at[writer % kLanes])
            continue;
        fail(FaultCode::kLaunchFailure, lane,
             "race: thread %d wrote shared byte %u, and no fence.proxy.async lies between that and this read",
             writer, at - kSharedStart);
    }
}

}  // namespace sim
