// Jumps, calls, traps, and instructions that only steer the hardware.
#include "instructions/lanewise.hpp"
#include "machine/access.hpp"

namespace sim {
namespace {

constexpr uint32_t kNoReturnAddress = ~0U;  // fresh local memory's poison

uint8_t* local(Warp& warp, int lane, uint64_t address) {
    return &warp.local[lane * warp.grid->program.local_bytes + (address - kLocalWindow)];
}

uint32_t& return_address(Warp& warp, int lane, const Instruction& instruction) {
    return *reinterpret_cast<uint32_t*>(local(warp, lane, instruction.options<uint64_t>()));
}

void trap(Warp&, const Instruction&, Mask mask) {
    fail(FaultCode::kLaunchFailure, std::countr_zero(mask), "trap");
}

// Asking for more than the register file holds would wait for ever.
void claim_registers(Warp& warp, const Instruction& instruction, Mask) {
    warp.sync.register_claim = instruction.options<uint32_t>() * kLanes;
    uint32_t total = 0;
    for (const Warp& other : warp.block->warps) total += other.sync.register_claim;
    if (total > 65536)
        fail(FaultCode::kTimeout, kAnyLane, "deadlock: the block claims %u of 65536 registers", total);
}

void decode_register_claim(Decoder& d) {
    d.require_sm90a();
    d.ignore({"inc", "dec", "sync", "aligned", "u32"});
    const auto count = static_cast<uint32_t>(d.integer(0));
    d.check(count >= 24 && count <= 256 && count % 8 == 0,
            "the count must be a multiple of 8 from 24 to 256");
    d.emit(claim_registers, {}, Flow::kWholeWarp).set_options(count);
}

// Here launches never overlap, but global memory is closed to one that might until it has waited.
void decode_dependency(Decoder& d) {
    d.require_target(90);
    if (d.take("wait")) {
        d.emit([](Warp& warp, const Instruction&, Mask) { warp.sync.awaited_earlier_kernels = true; }, {});
    } else {
        d.check(d.take("launch_dependents"));
        d.emit(do_nothing, {});
    }
}

}  // namespace

void do_nothing(Warp&, const Instruction&, Mask) {}

void jump_through_table(Warp& warp, const Instruction& instruction, Mask mask) {
    const std::vector<int64_t>& table = warp.grid->program.jump_tables[instruction.options<size_t>()];
    for (const int lane : EachLane{mask}) {
        const uint32_t index = warp.lanes<uint32_t>(instruction.op[0])[lane];
        if (index >= table.size())
            fail(FaultCode::kIllegalInstruction, lane, "jump %u of a table of %zu", index, table.size());
        warp.targets[lane] = table[index];
    }
}

void call_function(Warp& warp, const Instruction& instruction, Mask mask) {
    const uint32_t next = warp.pc() + 1;
    for (const int lane : EachLane{mask}) {
        if (std::exchange(return_address(warp, lane, instruction), next) != kNoReturnAddress) {
            fail(FaultCode::kIllegalInstruction, lane, "recursion is not modelled");
        }
        warp.targets[lane] = instruction.offset;
    }
}

void return_to_caller(Warp& warp, const Instruction& instruction, Mask mask) {
    for (const int lane : EachLane{mask}) {
        warp.targets[lane] = std::exchange(return_address(warp, lane, instruction), kNoReturnAddress);
    }
}

void copy_local(Warp& warp, const Instruction& instruction, Mask mask) {
    const uint64_t to = *warp.lanes<uint64_t>(instruction.op[0]),
                   from = *warp.lanes<uint64_t>(instruction.op[1]);
    for (const int lane : EachLane{mask}) {
        std::memcpy(local(warp, lane, to), local(warp, lane, from), instruction.options<size_t>());
    }
}

void fail_assertion(Warp& warp, const Instruction& instruction, Mask mask) {
    const int lane = std::countr_zero(mask);
    const auto text =
        *reinterpret_cast<uint64_t*>(local(warp, lane, *warp.lanes<uint64_t>(instruction.op[0])));
    fail(FaultCode::kAssert, lane, "assertion failed: %s",
         reinterpret_cast<char*>(find_global(warp, lane, text, 1, 1)));
}

void add_control_rules(Rules& rules) {
    rules["bra"] = [](Decoder& d) { d.branch(); };
    rules["brx"] = [](Decoder& d) { d.branch_indexed(); };
    rules["call"] = [](Decoder& d) { d.call(); };
    rules["ret"] = rules["exit"] = [](Decoder& d) { d.return_or_exit(); };
    rules["trap"] = [](Decoder& d) { d.emit(trap, {}); };
    rules["nanosleep"] = [](Decoder& d) {
        d.take_type();
        d.emit(do_nothing, {});
    };
    rules["setmaxnreg"] = decode_register_claim;
    rules["griddepcontrol"] = decode_dependency;
}

}  // namespace sim
