// The state of a running kernel: warps, in blocks, in clusters, in a grid.
#pragma once

#include <bit>
#include <unordered_map>

#include "fault.hpp"
#include "machine/launch.hpp"
#include "machine/memory.hpp"
#include "machine/ordering.hpp"

namespace sim {

struct Block;
struct Cluster;

// Iterates over the lanes of a mask.
struct EachLane {
    Mask mask;

    EachLane begin() const { return *this; }
    EachLane end() const { return {0}; }
    int operator*() const { return std::countr_zero(mask); }
    void operator++() { mask &= mask - 1; }
    bool operator==(const EachLane&) const = default;
};

struct Grid {
    const Launch& launch;
    const Program& program;
    Counters& counters;
    bool progressed = false;  // something that a waiting warp could notice has changed
    bool polled_global = false;
    Allocation recent[8] = {};  // spares most global accesses a search
};

// Lanes of one warp that are at the same instruction.
struct Path {
    enum State : uint8_t {
        kReady,
        kYielded,    // polling: runs again in the next round
        kGathering,  // at a collective instruction, waiting for other lanes
        kAdmitted,   // those lanes have come, or exited
        kBlocked,    // until *gate differs from ticket
    };

    int64_t pc;
    Mask lanes;
    State state = kReady;
    const uint32_t* gate = nullptr;
    uint32_t ticket = 0;
};

// One warp's cp.async.
struct AsyncCopy {
    Mask lanes;  // those whose part has not landed
    uint32_t serial, bytes;
    uint32_t destinations[kLanes], source_bytes[kLanes], groups[kLanes];
    const uint8_t* sources[kLanes];
};

// A bulk store whose source must not change until it is waited for.
struct BulkStore {
    struct Run {
        uint8_t* global;
        uint32_t from, bytes;  // within `data`
    };

    int lane = 0;
    uint32_t group = 0, source = 0;
    std::vector<uint8_t> snapshot, data;  // as shared memory holds it, and unswizzled
    std::vector<Run> runs;
};

struct Warp {
    uint8_t* storage[2] = {};  // registers, then constants: an operand's kConstantBit picks
    const Instruction* current = nullptr;
    Grid* grid = nullptr;
    Block* block = nullptr;
    int index = 0;
    Writer first_writer = 0;
    Mask alive = 0;
    std::vector<Path> paths;
    Path next{};                   // a handler that suspends its lanes says how, here
    int64_t targets[kLanes] = {};  // of a jump
    std::vector<Program::Line> registers;
    std::vector<uint8_t> local;

    // What starts each launch at zero.
    struct Sync {
        Mask at_barrier = 0, at_cluster_barrier = 0, awaiting_cluster = 0;
        uint32_t proxy_fenced_at[kLanes] = {};  // on the cluster's clock
        uint32_t copy_serial = 0, wgmma_groups = 0;
        uint32_t copy_groups[kLanes] = {}, bulk_groups[kLanes] = {};
        uint32_t polled_mbarrier = 0, register_claim = 0;
        const Instruction* polled_at = nullptr;
        bool wgmma_fenced = false, awaited_earlier_kernels = false;
    } sync;
    std::vector<Observers> observers;  // each lane is in one
    std::vector<AsyncCopy> copies;
    std::vector<BulkStore> bulk_stores;

    template <class T>
    T* lanes(Operand operand) const {
        return reinterpret_cast<T*>(storage[operand & kConstantBit] + (operand & ~kConstantBit));
    }
    Mask& predicate(Operand operand) const { return *lanes<Mask>(operand); }
    void set_predicate(Operand operand, Mask value, Mask mask) const {
        predicate(operand) = (predicate(operand) & ~mask) | (value & mask);
    }
    int thread(int lane) const { return index * kLanes + lane; }
    Writer writer(int lane) const { return first_writer + lane; }
    size_t pc() const { return current - grid->program.code.data(); }

    void yield() {
        next.state = Path::kYielded;
        sync.polled_at = current;
    }
    void block_on(const uint32_t& gate) {
        next.state = Path::kBlocked;
        next.gate = &gate;
        next.ticket = gate;
    }
};

struct Barrier {
    struct Vote {
        Warp* warp;
        const Instruction* instruction;
        Mask lanes;
    };

    uint32_t generation = 0;
    int arrived = 0, expected = 0;  // warps; an expectation of 0 is every live one
    int voters = 0, ayes = 0;       // threads
    std::vector<Vote> votes;
    uint32_t waiting_warps = 0;  // a bit for each
    Knowledge released;
};

// Asynchronous work that signals an mbarrier when it lands: bytes, or the arrival of a warp's cp.async
// copies.
struct Transfer {
    uint32_t mbarrier = 0, destination = 0;
    std::vector<uint8_t> data;
    Warp* copier = nullptr;
    Mask lanes = 0;
    uint32_t serial = 0, issued_at = 0;
    Knowledge released{};
};

// A wgmma that nobody has waited for.
struct PendingWgmma {
    const Instruction* instruction;
    uint32_t group, accumulators;
    uint64_t descriptors[2], checksum;
};

struct Warpgroup {
    uint32_t generation = 0;
    int arrived = 0;
    std::vector<PendingWgmma> pending;
};

struct Block {
    static constexpr uint32_t kInFlight = ~uint32_t{0};

    Cluster* cluster = nullptr;
    Extent id{}, id_in_cluster{};
    int rank = 0, live_warps = 0;
    std::vector<Warp> warps;
    Barrier barriers[16];
    Warpgroup warpgroups[8];
    std::vector<Transfer> transfers;

    // Indexed by shared address, up to shared_end.
    std::vector<uint8_t> shared;
    uint32_t shared_end = 0;

    // The race check. Each 4-byte word of shared memory records who last wrote it and when: 0 if nobody has,
    // kInFlight while a copy is on its way. Every thread of the block may read what precedes synced_at.
    uint32_t synced_at = 1;
    std::vector<uint32_t> written_at;
    std::vector<Writer> written_by;
};

struct Cluster {
    Extent id{};
    std::vector<Block> blocks;
    std::vector<Warp*> warps;  // the live ones
    uint32_t barrier_generation = 0;

    uint32_t clock = 1;  // ticks at each release
    Writer writers = 0;
    Signal barrier;
    std::unordered_map<const uint8_t*, Signal> signals;  // by host address
};

// Runs the warp until all its lanes wait or exit. Returns whether it executed anything.
bool run_warp(Warp& warp);

}  // namespace sim
