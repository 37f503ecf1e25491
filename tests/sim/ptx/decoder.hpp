// Turns PTX statements into instructions. The files in instructions/ register a rule for each opcode.
#pragma once

#include <initializer_list>
#include <span>
#include <unordered_map>

#include "ptx/program.hpp"

namespace sim {

enum class Space : uint8_t { kGeneric, kGlobal, kShared, kCluster, kLocal, kParam, kConst };

inline bool is_shared(Space space) {
    return space == Space::kShared || space == Space::kCluster;
}

struct Address {
    Operand base;  // 32 bits in shared spaces, otherwise 64
    int64_t offset;
};

class Decoder;
using Rule = void (*)(Decoder&);
using Rules = std::unordered_map<std::string_view, Rule>;
using Names = std::initializer_list<std::string_view>;

class Decoder {
public:
    Decoder(Module& module, Program& program) : module_(module), program_(program) {}
    void decode_kernel(std::string_view name);

    // The current statement. A rule must take every modifier, or the statement is rejected.
    std::string_view mnemonic() const { return mnemonic_; }
    bool has(std::string_view modifier) const;
    bool take(std::string_view modifier);
    int take_one(Names modifiers);  // the index of the one that was present, or -1
    void ignore(Names modifiers);
    std::string_view take_prefixed(std::string_view prefix);
    Type take_type();
    Space take_space();
    size_t argument_count() const { return arguments_.size(); }
    const Argument& argument(size_t index) const;
    std::span<const Argument> elements(size_t index) const;  // a list's items, or the argument alone
    int64_t integer(size_t index) const;
    bool is_predicate(size_t index);

    [[noreturn]] void reject(const char* reason) const;
    void check(bool condition, const char* reason = "this form is not modelled") const;
    void require_target(int target) const;
    void require_sm90a() const;

    // Operands. A register wider than the type is narrowed on reading and extended on writing.
    Operand read(const Argument& argument, Type type);
    Operand read(size_t index, Type type) { return read(argument(index), type); }
    Operand write(const Argument& argument, Type type);
    Operand write(size_t index, Type type) { return write(argument(index), type); }
    Operand read_extended(size_t index, Type type);  // 8 and 16 bits are extended to 32
    Operand constant(uint64_t bits, Type type);
    Operand temporary(Type type);  // marked as written; pass it through as_read to use it
    static Operand as_read(Operand operand) { return operand & ~kWrittenBit; }
    Operand carry_flag() const { return carry_flag_; }
    Address address(size_t index, Space space);
    Operand address_with_offset(size_t index, Space space);
    Operand shared_address(size_t index, Space space);  // 32 bits, even if written as a generic address

    // The reference lasts until the next instruction is emitted.
    Instruction& emit(Handler handler, std::span<const Operand> operands, Flow flow = Flow::kPlain);
    Instruction& emit(Handler handler, std::initializer_list<Operand> operands, Flow flow = Flow::kPlain);
    // Emits into a fresh register, and returns that for reading.
    Operand compute(Handler handler, Type type, std::initializer_list<Operand> sources);
    // Records registers that the wgmma just emitted writes asynchronously.
    void mark_accumulators(std::span<const Operand> registers);

    // The rules that need labels, scopes or frames.
    void branch();
    void branch_indexed();
    void call();
    void return_or_exit();

private:
    struct Symbol {
        enum Class : uint8_t { kRegister, kAddress, kDynamicShared, kJumpTable } what;
        uint64_t value;  // a register's number, an address, or a table's index
        int range = 0;
    };
    struct Reference {
        std::string_view label;
        size_t index;    // of an instruction, or of a table's entry
        int table = -1;  // -1 for an instruction
    };
    struct Scope {
        std::unordered_map<std::string_view, Symbol> symbols;
        std::unordered_map<std::string_view, int64_t> labels;
        std::vector<Reference> references;
    };
    // A device function's frame is static, in local memory, so it cannot recurse.
    struct Routine {
        const Function* function;
        std::vector<uint64_t> results, parameters;
        uint64_t return_address = 0;
    };
    struct Extension {
        Operand to, from;
        Type type;
    };

    void decode_routine(size_t index);
    void decode_scope(Lexer& lexer);
    void close_scope();
    void declare(Lexer& lexer);
    void declare_jump_table(Lexer& lexer, std::string_view name);
    void decode_statement(Lexer& lexer, std::string_view first);
    void run_rule();
    void guard_accumulators();
    size_t routine_for(const Function& function);
    uint64_t place_local(size_t bytes, size_t alignment);
    uint64_t place_shared(const Variable& variable);
    std::optional<Symbol> find(std::string_view name);
    std::optional<Symbol> find_in_module(std::string_view name);
    Operand new_register(Type type);
    Operand new_constant(size_t bytes);
    void fill_constant(Operand operand, uint64_t bits, bool wide);
    Operand read_name(const Argument& argument, Type type);

    Module& module_;
    Program& program_;
    std::vector<Scope> scopes_;
    std::vector<Routine> routines_;
    size_t routine_ = 0;
    Operand carry_flag_ = 0;
    std::vector<std::pair<size_t, size_t>> calls_;  // an instruction and the routine that it calls
    std::unordered_map<std::string_view, Symbol> module_symbols_;
    std::vector<uint16_t> register_bytes_;
    std::vector<size_t> first_operand_;  // parallel to the code
    std::unordered_map<uint64_t, Operand> constants_[2];
    Operand dynamic_shared_ = 0;
    size_t dynamic_alignment_ = 16;
    std::unordered_map<Operand, uint32_t> accumulators_;

    Source source_;
    std::string_view mnemonic_;
    std::vector<std::string_view> modifiers_;
    std::vector<Argument> arguments_;
    Operand guard_ = kUnguarded;
    Mask guard_flip_ = 0;
    std::vector<Extension> extensions_;
};

constexpr uint16_t kPredicateBytes = 64;  // keeps every register on a cache line
constexpr uint16_t kNarrowBytes = 4 * kLanes;
constexpr uint16_t kWideBytes = 8 * kLanes;

// Gives registers that are never live together the same storage, which keeps a warp within the host's caches.
// `starts` holds the first instruction of each function.
void allocate_registers(Program& program, const std::vector<uint16_t>& register_bytes,
                        const std::vector<size_t>& starts);

}  // namespace sim
