// Each instruction is a three-byte VEX prefix for the map 0F38, an opcode, and a ModRM byte with its operand:
//
//     C4   [ ~R ~X ~B 00010 ]   [ 0 ~vvvv 0 pp ]   opcode   [ mod reg rm ]   [ scale index base ]   offset
#include "decoder.hpp"

#include <cstring>

namespace amx_model {
namespace {

enum Prefix { kNoPrefix, k66, kF3, kF2 };

constexpr int form(int opcode, Prefix prefix, bool has_memory) {
    return opcode << 3 | prefix << 1 | (has_memory ? 1 : 0);
}

// A tile's rows are `stride` apart. For other instructions that is a part of the address.
struct Memory {
    char* base = nullptr;
    int64_t stride = 0;
    bool has_index_byte = false;
};

int64_t general_register(const mcontext_t& thread, int number) {
    constexpr int kSlots[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                              REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    return thread.gregs[kSlots[number]];
}

template <class Number>
Number take(const uint8_t*& next) {
    Number number;
    memcpy(&number, next, sizeof number);
    next += sizeof number;
    return number;
}

Memory read_operand(const mcontext_t& thread, const uint8_t* code, const uint8_t*& next) {
    constexpr int kIndexByteFollows = 4, kNoIndex = 4, kNoBase = 5;
    const int mode = code[4] >> 6;
    int base = code[4] & 7;
    Memory memory{.has_index_byte = base == kIndexByteFollows};
    if (memory.has_index_byte) {
        const int byte = take<uint8_t>(next), index = (byte >> 3 & 7) | (~code[1] >> 3 & 8);
        if (index != kNoIndex) memory.stride = general_register(thread, index) << (byte >> 6);
        base = byte & 7;
    }
    const bool has_base = mode != 0 || base != kNoBase;
    int64_t address = mode == 1 ? take<int8_t>(next) : mode == 2 || !has_base ? take<int32_t>(next) : 0;
    if (has_base) {
        address += general_register(thread, base | (~code[1] >> 2 & 8));
    } else if (!memory.has_index_byte) {
        address += reinterpret_cast<int64_t>(next);
    }
    memory.base = reinterpret_cast<char*>(address);  // NOLINT(performance-no-int-to-ptr)
    return memory;
}

}  // namespace

bool run_instruction(Unit& unit, mcontext_t& thread) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto* const code = reinterpret_cast<const uint8_t*>(thread.gregs[REG_RIP]);
    if (code[0] != 0xc4 || (code[1] & 0x1f) != 2 || (code[2] & 0x84) != 0) return false;
    const uint8_t* next = code + 5;
    const bool has_memory = code[4] >> 6 != 3;
    const Memory memory = has_memory ? read_operand(thread, code, next) : Memory{};
    const int tile = (code[4] >> 3 & 7) | (~code[1] >> 4 & 8), a = (code[4] & 7) | (~code[1] >> 2 & 8),
              b = ~code[2] >> 3 & 15;
    const auto configuration = [&] { return memory.base + memory.stride; };
    switch (form(code[3], static_cast<Prefix>(code[2] & 3), has_memory)) {
        case form(0x49, kNoPrefix, true): {
            Configuration wanted;
            memcpy(&wanted, configuration(), sizeof wanted);
            unit.configure(wanted);
            break;
        }
        case form(0x49, k66, true):
            memcpy(configuration(), &unit.configuration(), sizeof(Configuration));
            break;
        case form(0x49, kNoPrefix, false): unit.release(); break;
        case form(0x49, kF2, false): unit.clear(tile); break;
        case form(0x4b, kF2, true): unit.load(tile, memory.base, memory.stride); break;
        case form(0x4b, kF3, true): unit.store(tile, memory.base, memory.stride); break;
        case form(0x5c, kF3, false): unit.multiply(Product::kBFloats, tile, a, b); break;
        case form(0x5e, kF2, false): unit.multiply(Product::kSignedBytes, tile, a, b); break;
        case form(0x5e, kF3, false): unit.multiply(Product::kSignedByUnsignedBytes, tile, a, b); break;
        default: return false;
    }
    thread.gregs[REG_RIP] = reinterpret_cast<greg_t>(next);
    return true;
}

}  // namespace amx_model
