// atom and red. Lanes take their turns in order.
#include "formats.hpp"
#include "instructions/lanewise.hpp"
#include "machine/access.hpp"

namespace sim {
namespace {

enum Operation : uint8_t {
    kAdd,
    kMin,
    kMax,
    kAnd,
    kOr,
    kXor,
    kExchange,
    kSwapIfEqual,
    kIncrement,
    kDecrement
};

struct Atomic {
    Access access;
    Type type;
    Operation operation;
};

uint64_t add_floats(Type type, uint64_t a, uint64_t b) {
    if (type == kF64) return std::bit_cast<uint64_t>(std::bit_cast<double>(a) + std::bit_cast<double>(b));
    if (type == kF32) {
        return std::bit_cast<uint32_t>(std::bit_cast<float>(static_cast<uint32_t>(a)) +
                                       std::bit_cast<float>(static_cast<uint32_t>(b)));
    }
    const bool bfloat = type.kind == Kind::kBf16;
    const auto widen = bfloat ? from_bfloat : from_half;
    uint64_t sum = 0;
    for (int shift = 0; shift < type.width(); shift += 16) {
        sum |= uint64_t{narrow(double{widen(a >> shift)} + widen(b >> shift), bfloat ? kBfloat : kHalf)}
               << shift;
    }
    return sum;
}

uint64_t combine(const Atomic& atomic, uint64_t old, uint64_t b, uint64_t c) {
    const uint64_t sign = atomic.type.is_signed() ? 1ULL << (atomic.type.bits - 1) : 0;
    switch (atomic.operation) {
        case kAdd: return atomic.type.is_float() ? add_floats(atomic.type, old, b) : old + b;
        case kMin: return (old ^ sign) < (b ^ sign) ? old : b;
        case kMax: return (old ^ sign) < (b ^ sign) ? b : old;
        case kAnd: return old & b;
        case kOr: return old | b;
        case kXor: return old ^ b;
        case kExchange: return b;
        case kSwapIfEqual: return old == b ? c : old;
        case kIncrement: return old >= b ? 0 : old + 1;
        default: return old == 0 || old > b ? b : old - 1;
    }
}

// Operands: the old value, the address, and two sources.
template <class T>
void run_atomic(Warp& warp, const Instruction& instruction, Mask mask) {
    const auto atomic = instruction.options<Atomic>();
    Pointers pointers;
    locate(warp, mask, instruction.op[1], instruction.offset, atomic.access, pointers);
    bool changed = false;
    for (const int lane : EachLane{mask}) {
        T& cell = *reinterpret_cast<T*>(pointers.at[lane]);
        const T old = cell, b = warp.lanes<Slot<T>>(instruction.op[2])[lane];
        cell = combine(atomic, old, b, warp.lanes<Slot<T>>(instruction.op[3])[lane]);
        warp.lanes<Slot<T>>(instruction.op[0])[lane] = old;
        changed |= cell != old;
    }
    warp.grid->progressed |= changed;
    if (!changed) warp.yield();  // it may be spinning on a lock
}

void decode_atomic(Decoder& d) {
    const size_t at = d.mnemonic() == "atom" ? 1 : 0;
    const Space space = d.take_space();
    take_ordering(d);
    ignore_cache_hints(d);
    d.take("noftz");
    const int operation = d.take_one({"add", "min", "max", "and", "or", "xor", "exch", "cas", "inc", "dec"});
    const Type type = d.take_type();
    d.check(operation == kAdd || (operation > kAdd && !type.is_float()));
    if (type.kind == Kind::kBf16) d.require_target(90);

    const auto [base, offset] = d.address(at, space);
    const Handler handler = type.width() == 64   ? run_atomic<uint64_t>
                            : type.width() == 32 ? run_atomic<uint32_t>
                                                 : run_atomic<uint16_t>;
    Instruction& instruction =
        d.emit(handler,
               {at == 1 ? d.write(0, type) : d.temporary(type), base, d.read(at + 1, type),
                d.read(operation == kSwapIfEqual ? at + 2 : at + 1, type)},
               Flow::kMayWait);
    instruction.offset = offset;
    instruction.set_options(Atomic{{space, static_cast<uint8_t>(type.width() / 8), true, true},
                                   type,
                                   static_cast<Operation>(operation)});
}

// redux shares the atomics' operations. Operands: the result, the value, and the member mask.
void reduce_lanes(Warp& warp, const Instruction& instruction, Mask mask) {
    const uint32_t* values = warp.lanes<uint32_t>(instruction.op[1]);
    uint32_t results[kLanes] = {};
    for (const int lane : EachLane{mask}) {
        const Mask members = warp.lanes<Mask>(instruction.op[2])[lane] & mask;
        results[lane] = values[lane];
        for (const int other : EachLane{members & ~(Mask{1} << lane)}) {
            results[lane] = combine(instruction.options<Atomic>(), results[lane], values[other], 0);
        }
    }
    write_lanes(warp, instruction.op[0], results, mask);
}

void decode_reduce(Decoder& d) {
    d.require_target(80);
    d.take("sync");
    const int operation = d.take_one({"add", "min", "max", "and", "or", "xor"});
    const Type type = d.take_type();
    d.check(operation >= 0 && !type.is_float());
    d.emit(reduce_lanes, {d.write(0, type), d.read(1, type), d.read(2, kU32)}, Flow::kMembers)
        .set_options(Atomic{{}, type, static_cast<Operation>(operation)});
}

}  // namespace

void add_atomic_rules(Rules& rules) {
    rules["atom"] = rules["red"] = decode_atomic;
    rules["redux"] = decode_reduce;
}

}  // namespace sim
