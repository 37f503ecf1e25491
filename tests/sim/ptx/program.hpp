// A decoded kernel: instructions that each act on the 32 lanes of a warp.
#pragma once

#include <cstring>

#include "ptx/module.hpp"

namespace sim {

constexpr int kLanes = 32;
using Mask = uint32_t;  // one bit a lane; also how a predicate register is stored
constexpr Mask kAllLanes = ~Mask{0};

// The byte offset of 32 lanes' values: in the warp's registers or, with kConstantBit, in the program's
// constants. Values of up to 32 bits take 4 bytes a lane, and the bits above their width mean nothing.
// Until registers are allocated, a register's operand is its number times 4, plus kWrittenBit.
using Operand = uint32_t;
constexpr Operand kConstantBit = 1;
constexpr Operand kWrittenBit = 2;
constexpr Operand kUnguarded = ~Operand{0};

struct Warp;
struct Instruction;
using Handler = void (*)(Warp&, const Instruction&, Mask);

// What the scheduler does around an instruction's handler.
enum class Flow : uint8_t {
    kPlain,
    kMayWait,    // the handler may suspend the lanes
    kWholeWarp,  // waits for every live lane first; may suspend
    kMembers,    // waits for the lanes that its last operand names first
    kBranch,     // to `offset`; no handler
    kJump,       // the handler gives each lane its target
    kExit,
};

struct Instruction {
    Handler run = nullptr;
    const Operand* op = nullptr;
    int64_t offset = 0;  // an address's displacement, or a branch's target
    Operand guard = kUnguarded;
    Mask guard_flip = 0;
    uint64_t packed_options = 0;
    uint16_t operand_count = 0;
    uint16_t function = 0;  // 0 in the kernel itself
    Flow flow = Flow::kPlain;
    bool meets_anywhere = false;  // lanes may meet at different copies of this instruction

    // Each handler keeps its modifiers here, in a small type of its own.
    template <class T>
    void set_options(const T& value) {
        static_assert(sizeof(T) <= sizeof(packed_options));
        std::memcpy(&packed_options, &value, sizeof(T));
    }
    template <class T>
    T options() const {
        T value;
        std::memcpy(static_cast<void*>(&value), &packed_options, sizeof(T));
        return value;
    }
};

// What reports, counters and rare checks need to know of an instruction.
struct Source {
    std::string_view text, opcode;
    bool counted = false;         // a statement may decode to several instructions; one stands for it
    uint32_t accumulators = 0;    // names the wgmma accumulators that it reads or, for a wgmma, writes
    Handler unchecked = nullptr;  // the handler that the check of those accumulators stands in front of
};

struct Parameter {
    size_t offset, bytes;
};

struct Program {
    const Function* entry = nullptr;
    int target = 0;
    std::vector<Instruction> code;
    std::vector<Source> sources;  // parallel to code
    std::vector<Operand> operands;
    std::vector<std::vector<int64_t>> jump_tables;

    struct alignas(64) Line {
        uint8_t bytes[64];
    };
    std::vector<Line> constants;
    size_t register_bytes = 0;
    std::vector<std::pair<Operand, uint32_t>> unwritten;  // registers, with sizes, that may be read first

    std::vector<Parameter> parameters;
    size_t parameter_bytes = 0;
    size_t local_bytes = 0;  // per thread
    size_t static_shared_bytes = 0;
    size_t dynamic_shared_start = 0;  // a shared address
};

// Throws a Fault for anything that it does not understand, or that the module's target lacks.
void decode(Module& module, std::string_view kernel, Program& program);

}  // namespace sim
