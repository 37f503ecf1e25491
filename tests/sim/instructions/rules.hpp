// What the instruction files offer the decoder, the scheduler and each other.
#pragma once

#include "ptx/decoder.hpp"

namespace sim {

struct Block;
struct SharedPlace;

void add_integer_rules(Rules& rules);
void add_float_rules(Rules& rules);
void add_compare_rules(Rules& rules);
void add_convert_rules(Rules& rules);
void add_move_rules(Rules& rules);
void add_memory_rules(Rules& rules);
void add_atomic_rules(Rules& rules);
void add_exchange_rules(Rules& rules);
void add_control_rules(Rules& rules);
void add_barrier_rules(Rules& rules);
void add_mbarrier_rules(Rules& rules);
void add_copy_rules(Rules& rules);
void add_mma_rules(Rules& rules);
void add_wgmma_rules(Rules& rules);

// Forms that share a mnemonic with another file's.
void decode_float_arithmetic(Decoder& d, Type type);
void decode_bulk_copy(Decoder& d);
void decode_async_store(Decoder& d);

// Building blocks.
Handler integer_addition(Type type);
Handler integer_conversion(Type to, Type from);
Handler unit_saturation();  // clamps f32 to [0, 1], with NaN to 0
Operand read_special(Decoder& d, std::string_view name, Type type);
Operand flush_subnormals(Decoder& d, Operand value);  // of f32
Operand widen_to_f32(Decoder& d, Operand value, Type type, int element = 0);
void ignore_cache_hints(Decoder& d);
bool take_ordering(Decoder& d);  // whether the access is volatile, relaxed, acquiring or releasing
// Emits `body` with the host's rounding set to a mode, given as an index into rn, rz, rm, rp.
void emit_rounded(Decoder& d, int rounding, Handler body, std::span<const Operand> operands);

void do_nothing(Warp& warp, const Instruction& instruction, Mask mask);
void invert_predicate(Warp& warp, const Instruction& instruction, Mask mask);
void jump_through_table(Warp& warp, const Instruction& instruction, Mask mask);
void call_function(Warp& warp, const Instruction& instruction, Mask mask);
void return_to_caller(Warp& warp, const Instruction& instruction, Mask mask);
void copy_local(Warp& warp, const Instruction& instruction, Mask mask);
void fail_assertion(Warp& warp, const Instruction& instruction, Mask mask);
void run_if_accumulators_ready(Warp& warp, const Instruction& instruction, Mask mask);

// Lanes exit, which may complete barriers or abandon asynchronous work.
void retire_lanes(Warp& warp, Mask lanes);
// Lands these lanes' cp.async copies that were issued before `serial`, as writes made at `time`.
void land_copies_before(Warp& warp, Mask lanes, uint32_t serial, uint32_t time);
// Sends bytes that will land in shared memory when someone waits on the mbarrier there.
void send_to_shared(int lane, const SharedPlace& destination, const SharedPlace& mbarrier,
                    std::vector<uint8_t> data);
// Makes an mbarrier arrive once these lanes' cp.async copies have landed.
void arrive_after_copies(Warp& warp, int lane, uint32_t address, bool counted_already);
std::string describe_mbarrier(const Block& block, uint32_t address);

}  // namespace sim
