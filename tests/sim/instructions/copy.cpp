// cp.async. A copy poisons its destination when issued, and lands only when its own thread waits for it.
#include <algorithm>

#include "instructions/lanewise.hpp"
#include "machine/access.hpp"

namespace sim {
namespace {

// Operands: the destination, the source, and how many of the bytes to read rather than zero.
template <int kBytes>
void issue(Warp& warp, const Instruction& instruction, Mask mask) {
    alignas(32) uint32_t destinations[kLanes];
    own_shared_addresses(warp, mask, instruction.op[0], instruction.offset, kBytes, destinations);
    count_bank_conflicts(warp, destinations, mask, kBytes);

    const uint32_t* sizes = warp.lanes<uint32_t>(instruction.op[2]);
    const Mask whole = mask & lanes_where([sizes](int lane) { return sizes[lane] == kBytes; });
    Pointers sources;
    if (whole != 0)
        locate(warp, whole, instruction.op[1], 0, {Space::kGlobal, kBytes, false, false}, sources);
    for (const int lane : EachLane{mask & ~whole}) {
        if (sizes[lane] > kBytes)
            fail(FaultCode::kIllegalInstruction, lane, "a source of %u bytes for a copy of %d", sizes[lane],
                 kBytes);
        sources.at[lane] = nullptr;
        if (sizes[lane] == 0) continue;
        sources.at[lane] =
            find_global(warp, lane, warp.lanes<uint64_t>(instruction.op[1])[lane], sizes[lane], kBytes);
        warp.grid->counters.loads.bytes += sizes[lane];
        ++warp.grid->counters.loads.sectors;
    }

    Block& block = *warp.block;
    for (const int lane : EachLane{mask}) begin_async_write(block, destinations[lane], kBytes);
    AsyncCopy& copy = warp.copies.emplace_back();
    copy.lanes = mask;
    copy.serial = warp.sync.copy_serial++;
    copy.bytes = kBytes;
    std::memcpy(copy.destinations, destinations, sizeof copy.destinations);
    std::memcpy(copy.source_bytes, sizes, sizeof copy.source_bytes);
    std::memcpy(copy.groups, warp.sync.copy_groups, sizeof copy.groups);
    std::memcpy(copy.sources, sources.at, sizeof copy.sources);
    warp.grid->progressed = true;
}

// What lands counts as its thread's own write, so others need a barrier to read it.
template <int kBytes>
void land_lanes(Warp& warp, const AsyncCopy& copy, Mask lanes, uint32_t time) {
    uint8_t* const shared = warp.block->shared.data();
    uint32_t* const written_at = warp.block->written_at.data();
    Writer* const written_by = warp.block->written_by.data();
    const Writer first_writer = warp.first_writer;
    for (const int lane : EachLane{lanes}) {
        const size_t address = copy.destinations[lane], given = copy.source_bytes[lane];
        if (given == kBytes) {
            std::memcpy(shared + address, copy.sources[lane], kBytes);
        } else {
            std::memset(shared + address, 0, kBytes);
            if (given != 0) std::memcpy(shared + address, copy.sources[lane], given);
        }
        std::fill_n(written_at + address / 4, kBytes / 4, time);
        std::fill_n(written_by + address / 4, kBytes / 4, first_writer + lane);
    }
}

// `due` gives the lanes of a copy that must land.
template <class Due>
void land(Warp& warp, uint32_t time, Due due) {
    for (AsyncCopy& copy : warp.copies) {
        const Mask lanes = copy.lanes & due(copy);
        if (lanes == 0) continue;
        (copy.bytes == 16  ? land_lanes<16>
         : copy.bytes == 8 ? land_lanes<8>
                           : land_lanes<4>)(warp, copy, lanes, time);
        copy.lanes &= ~lanes;
    }
    std::erase_if(warp.copies, [](const AsyncCopy& copy) { return copy.lanes == 0; });
}

void commit(Warp& warp, const Instruction&, Mask mask) {
    for (int lane = 0; lane < kLanes; ++lane) warp.sync.copy_groups[lane] += mask >> lane & 1;
}

void wait(Warp& warp, const Instruction& instruction, Mask mask) {
    const auto newest_kept = instruction.options<uint32_t>();
    const auto due = [&](const AsyncCopy& copy) {
        return mask & lanes_where([&](int lane) {
                   return copy.groups[lane] + newest_kept < warp.sync.copy_groups[lane];
               });
    };
    // An mbarrier that was promised these copies still publishes them.
    for (const Transfer& arrival : warp.block->transfers) {
        if (arrival.copier != &warp) continue;
        land(warp, arrival.issued_at, [&](const AsyncCopy& copy) {
            return copy.serial < arrival.serial ? arrival.lanes & due(copy) : 0;
        });
    }
    land(warp, warp.block->cluster->clock, due);
}

void arrive_when_landed(Warp& warp, const Instruction& instruction, Mask mask) {
    for (const int lane : EachLane{mask}) {
        arrive_after_copies(warp, lane, warp.lanes<uint32_t>(instruction.op[0])[lane],
                            instruction.options<bool>());
    }
}

void decode_issue(Decoder& d) {
    const bool level_two_only = d.take_one({"ca", "cg"}) == 1, has_policy = d.has("L2::cache_hint");
    d.check(d.take_space() == Space::kShared && d.take_space() == Space::kGlobal);
    ignore_cache_hints(d);
    const int64_t bytes = d.integer(2);
    d.check(bytes == 16 || (!level_two_only && (bytes == 4 || bytes == 8)),
            "the size must be 4, 8 or 16, and 16 for .cg");

    Operand size = d.constant(bytes, kU32);
    if (d.argument_count() > (has_policy ? 4 : 3)) {
        size = d.is_predicate(3) ? d.compute(lanewise([](uint32_t all, bool skip) { return skip ? 0 : all; }),
                                             kU32, {size, d.read(3, kPred)})
                                 : d.read(3, kU32);
    }
    const auto [base, offset] = d.address(0, Space::kShared);
    const Handler handler = bytes == 16 ? issue<16> : bytes == 8 ? issue<8> : issue<4>;
    d.emit(handler, {base, d.address_with_offset(1, Space::kGlobal), size}).offset = offset;
}

void decode_copy(Decoder& d) {
    d.check(d.take("async") && !d.has("reduce"));
    d.require_target(80);
    if (d.take("bulk")) {
        decode_bulk_copy(d);
    } else if (d.take("commit_group")) {
        d.emit(commit, {});
    } else if (d.take("wait_group")) {
        d.emit(wait, {}).set_options(static_cast<uint32_t>(d.integer(0)));
    } else if (d.take("wait_all")) {
        d.emit(commit, {});
        d.emit(wait, {});
    } else if (d.take("mbarrier")) {
        d.ignore({"arrive", "b64"});
        d.emit(arrive_when_landed, {d.shared_address(0, d.take_space())}).set_options(d.take("noinc"));
    } else {
        decode_issue(d);
    }
}

}  // namespace

void land_copies_before(Warp& warp, Mask lanes, uint32_t serial, uint32_t time) {
    land(warp, time, [=](const AsyncCopy& copy) { return copy.serial < serial ? lanes : 0; });
}

void add_copy_rules(Rules& rules) {
    rules["cp"] = decode_copy;
}

}  // namespace sim
