// Turns a warp's addresses into host pointers, making every memory check and count on the way.
#pragma once

#include <algorithm>

#include "machine/state.hpp"
#include "ptx/decoder.hpp"

namespace sim {

struct Access {
    Space space;
    uint8_t bytes;  // per lane; also the alignment required
    bool writes;
    bool ordered;  // volatile or atomic, so it signals and is not a race
};

// Lanes outside the mask get a copy of an active lane's pointer, so that loads need no mask.
struct Pointers {
    alignas(32) uint8_t* at[kLanes];
};

void locate(Warp& warp, Mask mask, Operand base, int64_t offset, Access access, Pointers& pointers);

// Copies shared addresses likewise, and checks that they are aligned and within the warp's own block.
void own_shared_addresses(Warp& warp, Mask mask, Operand base, int64_t offset, int bytes,
                          uint32_t* addresses);

struct SharedPlace {
    Block* block;
    uint32_t address;  // without a rank

    uint8_t* host() const { return block->shared.data() + address; }
};

SharedPlace find_shared(Warp& warp, int lane, uint32_t address, size_t bytes, size_t alignment, Space space);
uint8_t* find_generic(Warp& warp, int lane, uint64_t address, size_t bytes, size_t alignment, bool writes);
uint8_t* find_global(Warp& warp, int lane, uint64_t address, size_t bytes, size_t alignment);

// Poisons the destination of an asynchronous copy, and makes it an error to touch until the copy lands.
inline void begin_async_write(Block& block, uint32_t address, size_t bytes) {
    std::memset(block.shared.data() + address, kPoison, bytes);
    std::fill_n(block.written_at.data() + address / 4, bytes / 4, Block::kInFlight);
}

// Checks that TMA or wgmma, which read through the asynchronous proxy, would see what was written here.
void check_async_read(const Warp& warp, int lane, uint32_t address, size_t bytes);

void count_bank_conflicts(Warp& warp, const uint32_t* addresses, Mask mask, int bytes);
// `addresses` must repeat an active lane's in the inactive ones.
int count_sectors(const uint64_t* addresses);

// The shared-memory swizzle of TMA and wgmma, for a span of 32, 64 or 128 bytes; 16 is none.
inline uint32_t swizzle(uint32_t address, uint32_t span) {
    return address ^ (address >> 3 & (span - 16));
}

}  // namespace sim
