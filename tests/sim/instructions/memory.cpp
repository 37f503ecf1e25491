// Loads and stores, of scalars, vectors and 8 x 8 matrices.
#include <algorithm>

#include "instructions/lanewise.hpp"
#include "machine/access.hpp"

namespace sim {
namespace {

// Operands: the address, then the elements.
template <class T>
void load(Warp& warp, const Instruction& instruction, Mask mask) {
    const auto access = instruction.options<Access>();
    Pointers pointers;
    locate(warp, mask, instruction.op[0], instruction.offset, access, pointers);
    for (int element = 0; element + 1 < instruction.operand_count; ++element) {
        alignas(32) Slot<T> partial[kLanes];
        Slot<T>* const destination = warp.lanes<Slot<T>>(instruction.op[element + 1]);
        Slot<T>* __restrict const out = mask == kAllLanes ? destination : partial;
#pragma GCC unroll 8
        for (int lane = 0; lane < kLanes; ++lane) {
            // NOLINTNEXTLINE(bugprone-signed-char-misuse): a signed load extends its sign.
            out[lane] = reinterpret_cast<const T*>(pointers.at[lane])[element];
        }
        if (mask != kAllLanes) merge_lanes(destination, partial, mask, sizeof(Slot<T>));
    }
    if (access.ordered) warp.yield();
}

// Four words a lane, as main loops load them: eight lanes at a time are one transposition.
void load_quads(Warp& warp, const Instruction& instruction, Mask mask) {
    if (mask != kAllLanes) return load<uint32_t>(warp, instruction, mask);
    Pointers pointers;
    locate(warp, mask, instruction.op[0], instruction.offset, instruction.options<Access>(), pointers);
    uint32_t* out[4];
    for (int element = 0; element < 4; ++element)
        out[element] = warp.lanes<uint32_t>(instruction.op[element + 1]);
    for (int first = 0; first < kLanes; first += 8) {
        alignas(32) uint32_t by_lane[32], by_element[32];
#pragma GCC unroll 8
        for (ptrdiff_t i = 0; i < 8; ++i) std::memcpy(by_lane + 4 * i, pointers.at[first + i], 16);
        transpose<4>(by_lane, by_element);
#pragma GCC unroll 8
        for (ptrdiff_t i = 0; i < 8; ++i) std::memcpy(out[i / 2] + first + i % 2 * 4, by_element + 4 * i, 16);
    }
}

// Most loads in a kernel's preamble read a fixed parameter.
template <class T>
void load_uniform(Warp& warp, const Instruction& instruction, Mask mask) {
    const uint64_t address = *warp.lanes<uint64_t>(instruction.op[0]) + instruction.offset;
    if (address >> kWindowShift != kParamWindow >> kWindowShift) return load<T>(warp, instruction, mask);
    const size_t bytes = instruction.options<Access>().bytes;
    const auto* values =
        reinterpret_cast<const T*>(find_generic(warp, kAnyLane, address, bytes, bytes, false));
    for (int element = 0; element + 1 < instruction.operand_count; ++element) {
        alignas(32) Slot<T> copies[kLanes];
        std::fill_n(copies, kLanes, values[element]);
        write_lanes(warp, instruction.op[element + 1], copies, mask);
    }
}

template <class T>
void store(Warp& warp, const Instruction& instruction, Mask mask) {
    Pointers pointers;
    locate(warp, mask, instruction.op[0], instruction.offset, instruction.options<Access>(), pointers);
    for (int element = 0; element + 1 < instruction.operand_count; ++element) {
        const Slot<T>* values = warp.lanes<Slot<T>>(instruction.op[element + 1]);
        for (const int lane : EachLane{mask}) reinterpret_cast<T*>(pointers.at[lane])[element] = values[lane];
    }
    warp.grid->progressed = true;
}

template <class Make>
Handler by_element(Type type, Make make) {
    if (type.width() == 8) return type.is_signed() ? make(int8_t{}) : make(uint8_t{});
    if (type.width() == 16) return type.is_signed() ? make(int16_t{}) : make(uint16_t{});
    return by_width(type, make);
}

void decode_access(Decoder& d) {
    const bool writes = d.mnemonic() == "st";
    if (writes && d.take("async")) return decode_async_store(d);
    const Space space = d.take_space();
    const bool ordered = take_ordering(d);
    ignore_cache_hints(d);
    d.ignore({"weak", "nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt"});
    const size_t count = size_t{1} << (d.take_one({"v2", "v4"}) + 1);
    const Type type = d.take_type();
    const auto elements = d.elements(writes ? 1 : 0);
    const Access access{space, static_cast<uint8_t>(count * type.width() / 8), writes, ordered};
    d.check(elements.size() == count && access.bytes <= 16);

    const auto [base, offset] = d.address(writes ? 0 : 1, space);
    std::vector<Operand> operands{base};
    for (const Argument& element : elements)
        operands.push_back(writes ? d.read(element, type) : d.write(element, type));
    const bool uniform = space == Space::kParam && (base & kConstantBit) != 0;
    const Handler handler = by_element(type, [=]<class T>(T) -> Handler {
        return writes ? store<std::make_unsigned_t<T>> : uniform ? load_uniform<T> : load<T>;
    });
    const bool quads = count == 4 && access.bytes == 16 && !writes && !uniform && !ordered;
    Instruction& instruction =
        d.emit(quads ? load_quads : handler, operands, ordered && !writes ? Flow::kMayWait : Flow::kPlain);
    instruction.offset = offset;
    instruction.set_options(access);
}

// Lanes 8m to 8m + 7 give the rows of matrix m. Its register, read as memory, holds those rows in order.
template <bool kStores, bool kTransposed>
void move_matrices(Warp& warp, const Instruction& instruction, Mask mask) {
    if (mask != kAllLanes) fail(FaultCode::kIllegalInstruction, kAnyLane, "needs all 32 threads of the warp");
    const int matrices = instruction.operand_count - 1;
    Pointers rows;
    locate(warp, kAllLanes >> (kLanes - 8 * matrices), instruction.op[0], instruction.offset,
           instruction.options<Access>(), rows);
    for (int matrix = 0; matrix < matrices; ++matrix) {
        uint16_t* const in_register = warp.lanes<uint16_t>(instruction.op[matrix + 1]);
        alignas(32) uint16_t staged[64];
        uint16_t* const as_stored = kTransposed ? staged : in_register;
        if (kTransposed && kStores) transpose<8>(in_register, staged);
        for (ptrdiff_t row = 0; row < 8; ++row) {
            void* const in_memory = rows.at[8 * matrix + row];
            void* const here = as_stored + 8 * row;
            std::memcpy(kStores ? in_memory : here, kStores ? here : in_memory, 16);
        }
        if (kTransposed && !kStores) transpose<8>(staged, in_register);
    }
}

void decode_matrices(Decoder& d) {
    const bool stores = d.mnemonic() == "stmatrix", transposed = d.take("trans");
    d.require_target(stores ? 90 : 75);
    d.check(d.take("sync") && d.take("aligned") && d.take("m8n8") && d.take("b16"));
    const Space space = d.take_space();
    const auto elements = d.elements(stores ? 1 : 0);
    const int doublings = d.take_one({"x1", "x2", "x4"});
    d.check(doublings >= 0 && elements.size() == size_t{1} << doublings);

    const auto [base, offset] = d.address(stores ? 0 : 1, space);
    std::vector<Operand> operands{base};
    for (const Argument& element : elements)
        operands.push_back(stores ? d.read(element, kU32) : d.write(element, kU32));
    constexpr Handler kHandlers[2][2] = {{move_matrices<false, false>, move_matrices<false, true>},
                                         {move_matrices<true, false>, move_matrices<true, true>}};
    Instruction& instruction = d.emit(kHandlers[stores][transposed], operands, Flow::kWholeWarp);
    instruction.offset = offset;
    instruction.set_options(Access{space, 16, stores, false});
}

void transpose_register(Warp& warp, const Instruction& instruction, Mask mask) {
    uint32_t result[kLanes];
    transpose<8>(warp.lanes<uint16_t>(instruction.op[1]), reinterpret_cast<uint16_t*>(result));
    write_lanes(warp, instruction.op[0], result, mask);
}

void decode_transpose(Decoder& d) {
    d.ignore({"sync", "aligned", "m8n8", "trans", "b16"});
    d.emit(transpose_register, {d.write(0, kU32), d.read(1, kU32)}, Flow::kWholeWarp);
}

// A prefetch cannot fault, and there is no cache for it or for a policy to act on.
void decode_prefetch(Decoder& d) {
    if (d.take("tensormap")) d.require_target(90);
    d.take_space();
    d.ignore({"L1", "L2"});
    ignore_cache_hints(d);
    d.emit(do_nothing, {});
}

void decode_policy(Decoder& d) {
    d.require_target(80);
    d.ignore({"fractional", "L2::evict_unchanged", "b64"});
    ignore_cache_hints(d);
    d.emit(integer_conversion(kU64, kU64), {d.write(0, kU64), d.constant(0, kU64)});
}

}  // namespace

void ignore_cache_hints(Decoder& d) {
    if (d.take("L2::cache_hint") || d.take("L2::256B")) d.require_target(80);
    d.ignore({"L2::64B", "L2::128B", "L2::256B", "L1::evict_normal", "L1::evict_unchanged", "L1::evict_first",
              "L1::evict_last", "L1::no_allocate", "L2::evict_normal", "L2::evict_first", "L2::evict_last"});
}

bool take_ordering(Decoder& d) {
    if (d.take_one({"cta", "gpu", "sys", "cluster"}) == 3) d.require_target(90);
    return d.take_one({"volatile", "relaxed", "acquire", "release", "acq_rel"}) >= 0;
}

void add_memory_rules(Rules& rules) {
    rules["ld"] = rules["ldu"] = rules["st"] = decode_access;
    rules["ldmatrix"] = rules["stmatrix"] = decode_matrices;
    rules["movmatrix"] = decode_transpose;
    rules["prefetch"] = rules["prefetchu"] = decode_prefetch;
    rules["createpolicy"] = decode_policy;
}

}  // namespace sim
