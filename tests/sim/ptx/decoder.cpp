// Walks function bodies: scopes, declarations, labels and calls.
#include "ptx/decoder.hpp"

#include <algorithm>
#include <utility>

#include "fault.hpp"
#include "instructions/rules.hpp"
#include "machine/memory.hpp"

namespace sim {
namespace {

const Rules& all_rules() {
    static const Rules& rules = *[] {
        auto* table = new Rules;  // never destroyed: kernels may be decoded while the process exits
        for (const auto add :
             {add_integer_rules, add_float_rules, add_compare_rules, add_convert_rules, add_move_rules,
              add_memory_rules, add_atomic_rules, add_exchange_rules, add_control_rules, add_barrier_rules,
              add_mbarrier_rules, add_copy_rules, add_mma_rules, add_wgmma_rules}) {
            add(*table);
        }
        return table;
    }();
    return rules;
}

}  // namespace

void decode(Module& module, std::string_view kernel, Program& program) {
    Decoder(module, program).decode_kernel(kernel);
}

void Decoder::decode_kernel(std::string_view name) {
    const auto entry = module_.functions.find(name);
    if (entry == module_.functions.end()) fail(FaultCode::kInvalidPtx, kAnyLane, "the PTX lacks this kernel");
    program_.entry = &entry->second;
    program_.target = module_.target;
    dynamic_shared_ = new_constant(kWideBytes);

    Routine kernel{&entry->second, {}, {}};
    for (const Variable& parameter : entry->second.parameters) {
        const size_t offset = round_up(program_.parameter_bytes, parameter.alignment);
        program_.parameters.push_back({offset, parameter.bytes});
        program_.parameter_bytes = offset + parameter.bytes;
        kernel.parameters.push_back(kParamWindow + offset);
    }
    routines_.push_back(kernel);
    std::vector<size_t> starts;
    for (size_t index = 0; index < routines_.size(); ++index) {
        starts.push_back(program_.code.size());
        decode_routine(index);
    }

    for (const auto& [at, callee] : calls_) program_.code[at].offset = static_cast<int64_t>(starts[callee]);
    for (size_t at = 0; at < program_.code.size(); ++at) {
        program_.code[at].op = program_.operands.data() + first_operand_[at];
    }
    program_.local_bytes = round_up(program_.local_bytes, 16);
    program_.dynamic_shared_start = round_up(kSharedStart + program_.static_shared_bytes, dynamic_alignment_);
    fill_constant(dynamic_shared_, program_.dynamic_shared_start, true);
    guard_accumulators();
    allocate_registers(program_, register_bytes_, starts);
}

void Decoder::decode_routine(size_t index) {
    routine_ = index;
    carry_flag_ = new_register(kPred);
    const Routine routine = routines_[index];
    const Function& function = *routine.function;
    Scope formals;
    for (size_t i = 0; i < function.parameters.size(); ++i) {
        formals.symbols[function.parameters[i].name] = {Symbol::kAddress, routine.parameters[i]};
    }
    for (size_t i = 0; i < function.results.size(); ++i) {
        formals.symbols[function.results[i].name] = {Symbol::kAddress, routine.results[i]};
    }
    scopes_ = {formals};
    Lexer lexer(function.body);
    lexer.expect("{");
    decode_scope(lexer);
    if (!scopes_[0].references.empty()) {
        const std::string label(scopes_[0].references[0].label);
        fail(FaultCode::kInvalidPtx, kAnyLane, "unknown label %s", label.c_str());
    }
    source_ = {"ret", "ret"};
    guard_ = kUnguarded;
    return_or_exit();
}

void Decoder::decode_scope(Lexer& lexer) {
    scopes_.emplace_back();
    while (!lexer.accept("}")) {
        if (lexer.peek().starts_with('.')) {
            declare(lexer);
            continue;
        }
        const std::string_view word = lexer.next();
        if (word == "{") {
            decode_scope(lexer);
        } else if (lexer.accept(":")) {
            scopes_.back().labels[word] = static_cast<int64_t>(program_.code.size());
            if (lexer.accept(".branchtargets")) declare_jump_table(lexer, word);
        } else if (word != ";") {
            decode_statement(lexer, word);
        }
    }
    close_scope();
}

void Decoder::close_scope() {
    const Scope scope = std::move(scopes_.back());
    scopes_.pop_back();
    for (const Reference& reference : scope.references) {
        const auto label = scope.labels.find(reference.label);
        if (label == scope.labels.end()) {
            scopes_.back().references.push_back(reference);
        } else if (reference.table < 0) {
            program_.code[reference.index].offset = label->second;
        } else {
            program_.jump_tables[reference.table][reference.index] = label->second;
        }
    }
}

void Decoder::declare(Lexer& lexer) {
    if (lexer.peek() == ".loc") return lexer.skip_line();
    const std::string_view space = lexer.next();
    if (space == ".pragma") return lexer.skip_past(";");
    for (Variable variable = parse_variable(lexer);; variable = parse_variable(lexer, &variable)) {
        Symbol symbol{Symbol::kAddress, 0, variable.range};
        if (space == ".reg") {
            symbol.what = Symbol::kRegister;
            symbol.value = register_bytes_.size();
            for (int i = 0; i < std::max(1, variable.range); ++i) new_register(variable.type);
        } else if (space == ".shared") {
            symbol.value = place_shared(variable);
        } else if (space == ".local" || space == ".param") {
            symbol.value = place_local(variable.bytes, variable.alignment);
        } else {
            fail(FaultCode::kInvalidPtx, kAnyLane, "unknown directive %s", std::string(space).c_str());
        }
        scopes_.back().symbols[variable.name] = symbol;
        if (!lexer.accept(",")) break;
    }
    lexer.expect(";");
}

void Decoder::declare_jump_table(Lexer& lexer, std::string_view name) {
    const size_t table = program_.jump_tables.size();
    size_t entries = 0;
    do scopes_.back().references.push_back({lexer.next(), entries++, static_cast<int>(table)});
    while (lexer.accept(","));
    program_.jump_tables.emplace_back(entries);
    scopes_.back().symbols[name] = {Symbol::kJumpTable, table};
}

void Decoder::decode_statement(Lexer& lexer, std::string_view first) {
    Argument guard;
    std::string_view opcode = first;
    if (first == "@") {
        guard.negated = lexer.accept("!");
        guard.name = lexer.next();
        opcode = lexer.next();
    }
    modifiers_.clear();
    mnemonic_ = opcode.substr(0, opcode.find('.'));
    for (size_t dot = mnemonic_.size(); dot < opcode.size(); dot += modifiers_.back().size() + 1) {
        modifiers_.push_back(opcode.substr(dot + 1, opcode.find('.', dot + 1) - dot - 1));
    }
    while (lexer.peek().starts_with('.')) modifiers_.push_back(lexer.next().substr(1));
    arguments_.clear();
    while (lexer.peek() != ";") {
        arguments_.push_back(parse_argument(lexer));
        lexer.accept(",");
    }
    source_ = {{first.begin(), lexer.next().begin()}, opcode};

    guard_ = kUnguarded;
    guard_flip_ = guard.negated ? kAllLanes : 0;
    guard.negated = false;
    if (!guard.name.empty()) guard_ = read(guard, kPred);
    run_rule();
}

void Decoder::run_rule() {
    const auto rule = all_rules().find(mnemonic_);
    check(rule != all_rules().end(), "unknown instruction");
    const size_t first = program_.code.size();
    rule->second(*this);
    if (!modifiers_.empty()) reject(("unknown modifier ." + std::string(modifiers_[0])).c_str());
    if (program_.code.size() > first) program_.sources.back().counted = true;
    for (const Extension& extension : extensions_) {
        emit(integer_conversion({extension.type.kind, 64}, extension.type), {extension.to, extension.from});
    }
    extensions_.clear();
}

void Decoder::mark_accumulators(std::span<const Operand> registers) {
    const uint32_t name = accumulators_.try_emplace(registers[0], accumulators_.size() + 1).first->second;
    for (const Operand operand : registers) accumulators_[operand] = name;
    program_.sources.back().accumulators = name;
}

// Moves go unchecked: the compiler copies accumulators around loops, and ptxas removes the copies.
void Decoder::guard_accumulators() {
    if (accumulators_.empty()) return;
    for (size_t at = 0; at < program_.code.size(); ++at) {
        Instruction& instruction = program_.code[at];
        Source& source = program_.sources[at];
        if (source.accumulators != 0 || source.opcode.starts_with("mov")) continue;
        for (const Operand operand : std::span(instruction.op, instruction.operand_count)) {
            const auto found = accumulators_.find(operand);
            if (found == accumulators_.end()) continue;
            source.accumulators = found->second;
            source.unchecked = std::exchange(instruction.run, run_if_accumulators_ready);
            break;
        }
    }
}

uint64_t Decoder::place_local(size_t bytes, size_t alignment) {
    const size_t offset = round_up(program_.local_bytes, alignment);
    program_.local_bytes = offset + bytes;
    return kLocalWindow + offset;
}

uint64_t Decoder::place_shared(const Variable& variable) {
    const size_t address = round_up(kSharedStart + program_.static_shared_bytes, variable.alignment);
    program_.static_shared_bytes = address + variable.bytes - kSharedStart;
    return address;
}

void Decoder::branch() {
    take("uni");
    scopes_.back().references.push_back({argument(0).name, program_.code.size()});
    emit(nullptr, {}, Flow::kBranch);
}

void Decoder::branch_indexed() {
    ignore({"idx", "uni"});
    const auto table = find(argument(1).name);
    check(table && table->what == Symbol::kJumpTable, "unknown jump table");
    if (table) emit(jump_through_table, {read(0, kU32)}, Flow::kJump).set_options(table->value);
}

size_t Decoder::routine_for(const Function& function) {
    const auto known = std::ranges::find(routines_, &function, &Routine::function);
    if (known != routines_.end()) return known - routines_.begin();
    Routine routine{&function, {}, {}, place_local(4, 4)};
    for (const Variable& v : function.results) routine.results.push_back(place_local(v.bytes, v.alignment));
    for (const Variable& v : function.parameters)
        routine.parameters.push_back(place_local(v.bytes, v.alignment));
    routines_.push_back(routine);
    return routines_.size() - 1;
}

void Decoder::call() {
    take("uni");
    const size_t name_at = argument(0).form == Argument::kList ? 1 : 0;
    const std::string_view name = argument(name_at).name;
    if (name == "__assertfail") {
        emit(fail_assertion, {read(elements(1)[0], kU64)});
        return;
    }
    const auto found = module_.functions.find(name);
    check(found != module_.functions.end() && found->second.body != nullptr,
          "the callee is not in this file");
    const Function& function = found->second;
    const size_t index = routine_for(function);
    const Routine& callee = routines_[index];

    for (size_t i = 0; i < function.parameters.size(); ++i) {
        emit(copy_local, {constant(callee.parameters[i], kU64), read(elements(name_at + 1)[i], kU64)})
            .set_options(function.parameters[i].bytes);
    }
    calls_.emplace_back(program_.code.size(), index);
    emit(call_function, {}, Flow::kJump).set_options(callee.return_address);
    for (size_t i = 0; i < name_at * function.results.size(); ++i) {
        emit(copy_local, {read(elements(0)[i], kU64), constant(callee.results[i], kU64)})
            .set_options(function.results[i].bytes);
    }
}

void Decoder::return_or_exit() {
    take("uni");
    if (routine_ == 0 || source_.opcode == "exit") {
        emit(nullptr, {}, Flow::kExit);
    } else {
        emit(return_to_caller, {}, Flow::kJump).set_options(routines_[routine_].return_address);
    }
}

}  // namespace sim
