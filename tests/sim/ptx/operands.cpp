// The decoder's services to rules: modifiers, operands and emitting.
#include <algorithm>
#include <bit>

#include "fault.hpp"
#include "instructions/rules.hpp"
#include "machine/memory.hpp"
#include "ptx/decoder.hpp"

namespace sim {
namespace {

uint16_t storage_bytes(Type type) {
    if (type == kPred) return kPredicateBytes;
    return type.width() == 64 ? kWideBytes : kNarrowBytes;
}

uint64_t real_bits(const Argument& number, Type type) {
    if (type.width() == 64) return std::bit_cast<uint64_t>(number.real);
    // The bits of a 0f literal are kept as written, since conversion would quiet a signalling NaN.
    return number.value != 0 ? number.value : std::bit_cast<uint32_t>(static_cast<float>(number.real));
}

}  // namespace

bool Decoder::has(std::string_view modifier) const {
    return std::find(modifiers_.begin(), modifiers_.end(), modifier) != modifiers_.end();
}

bool Decoder::take(std::string_view modifier) {
    const auto found = std::find(modifiers_.begin(), modifiers_.end(), modifier);
    if (found == modifiers_.end()) return false;
    modifiers_.erase(found);
    return true;
}

int Decoder::take_one(Names modifiers) {
    for (auto at = modifiers_.begin(); at != modifiers_.end(); ++at) {
        const auto* found = std::find(modifiers.begin(), modifiers.end(), *at);
        if (found == modifiers.end()) continue;
        modifiers_.erase(at);
        return static_cast<int>(found - modifiers.begin());
    }
    return -1;
}

void Decoder::ignore(Names modifiers) {
    while (take_one(modifiers) >= 0) {
    }
}

std::string_view Decoder::take_prefixed(std::string_view prefix) {
    for (const std::string_view modifier : modifiers_) {
        if (modifier.starts_with(prefix) && take(modifier)) return modifier;
    }
    reject("a modifier is missing");
}

Type Decoder::take_type() {
    for (const std::string_view modifier : modifiers_) {
        const auto type = find_type(modifier);
        if (type && take(modifier)) return *type;
    }
    reject("a type is missing or unknown");
}

Space Decoder::take_space() {
    using enum Space;
    constexpr Space kSpaces[] = {kGeneric, kGlobal, kShared, kShared, kCluster,
                                 kLocal,   kParam,  kParam,  kParam,  kConst};
    const Space space = kSpaces[1 + take_one({"global", "shared", "shared::cta", "shared::cluster", "local",
                                              "param", "param::entry", "param::func", "const"})];
    if (space == kCluster) require_target(90);
    return space;
}

const Argument& Decoder::argument(size_t index) const {
    check(index < arguments_.size(), "an operand is missing");
    return arguments_[index];
}

std::span<const Argument> Decoder::elements(size_t index) const {
    const Argument& whole = argument(index);
    return whole.form == Argument::kList ? std::span(whole.items) : std::span(&whole, 1);
}

int64_t Decoder::integer(size_t index) const {
    check(argument(index).form == Argument::kInteger, "an operand must be a constant");
    return argument(index).value;
}

bool Decoder::is_predicate(size_t index) {
    const auto symbol = find(argument(index).name);
    return symbol && symbol->what == Symbol::kRegister && register_bytes_[symbol->value] == kPredicateBytes;
}

void Decoder::reject(const char* reason) const {
    fail(FaultCode::kInvalidPtx, kAnyLane, "%s\n  instruction: %s", reason,
         std::string(source_.text).c_str());
}

void Decoder::check(bool condition, const char* reason) const {
    if (!condition) reject(reason);
}

void Decoder::require_target(int target) const {
    if (module_.target >= target) return;
    reject(format("needs sm_%d, but the PTX is for sm_%d", target, module_.target).c_str());
}

void Decoder::require_sm90a() const {
    check(module_.target == 90 && module_.arch_specific, "needs sm_90a, which the PTX is not for");
}

std::optional<Decoder::Symbol> Decoder::find(std::string_view name) {
    size_t stem = name.size();
    int number = 0;
    for (int scale = 1; stem > 0 && scale < 10'000'000 && name[stem - 1] >= '0' && name[stem - 1] <= '9';
         scale *= 10) {
        number += (name[--stem] - '0') * scale;
    }
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
        auto found = scope->symbols.find(name.substr(0, stem));
        if (found != scope->symbols.end() && stem < name.size() && number < found->second.range) {
            return Symbol{Symbol::kRegister, found->second.value + number};
        }
        found = scope->symbols.find(name);
        if (found != scope->symbols.end() && found->second.range == 0) return found->second;
    }
    return find_in_module(name);
}

// A module's variables take up memory only once something uses them.
std::optional<Decoder::Symbol> Decoder::find_in_module(std::string_view name) {
    if (const auto known = module_symbols_.find(name); known != module_symbols_.end()) return known->second;
    if (const auto shared = module_.shared.find(name); shared != module_.shared.end()) {
        const Variable& variable = shared->second;
        if (variable.bytes != 0) return module_symbols_[name] = {Symbol::kAddress, place_shared(variable)};
        dynamic_alignment_ = std::max(dynamic_alignment_, variable.alignment);
        return Symbol{Symbol::kDynamicShared, 0};
    }
    const auto global = module_.globals.find(name);
    if (global == module_.globals.end()) return std::nullopt;
    uint64_t& address = module_.addresses[global->first];
    if (address == 0) address = memory().add_variable(global->second.bytes, global->second.initial);
    return Symbol{Symbol::kAddress, address};
}

Operand Decoder::new_register(Type type) {
    register_bytes_.push_back(storage_bytes(type));
    return (register_bytes_.size() - 1) * 4;
}

Operand Decoder::temporary(Type type) {
    return new_register(type) | kWrittenBit;
}

Operand Decoder::new_constant(size_t bytes) {
    const size_t lines = program_.constants.size();
    program_.constants.resize(lines + bytes / sizeof(Program::Line));
    return lines * sizeof(Program::Line) | kConstantBit;
}

void Decoder::fill_constant(Operand operand, uint64_t bits, bool wide) {
    auto* lanes = reinterpret_cast<uint8_t*>(program_.constants.data()) + (operand & ~kConstantBit);
    const size_t bytes = wide ? 8 : 4;
    for (int lane = 0; lane < kLanes; ++lane) std::memcpy(lanes + lane * bytes, &bits, bytes);
}

Operand Decoder::constant(uint64_t bits, Type type) {
    const bool wide = type.width() == 64;
    if (type == kPred) bits = bits != 0 ? kAllLanes : 0;
    Operand& operand = constants_[wide][wide ? bits : static_cast<uint32_t>(bits)];
    if (operand == 0) {
        operand = new_constant(wide ? kWideBytes : kNarrowBytes);
        fill_constant(operand, bits, wide);
    }
    return operand;
}

Operand Decoder::read(const Argument& argument, Type type) {
    if (argument.form == Argument::kInteger) return constant(argument.value, type);
    if (argument.form == Argument::kReal) return constant(real_bits(argument, type), type);
    check(argument.form == Argument::kName, "an operand must be a single value");
    const Operand value = read_name(argument, type);
    if (argument.negated) return compute(invert_predicate, kPred, {value});
    return value;
}

Operand Decoder::read_name(const Argument& argument, Type type) {
    const auto symbol = find(argument.name);
    if (!symbol) return read_special(*this, argument.name, type);
    if (symbol->what == Symbol::kAddress) return constant(symbol->value + argument.value, type);

    const bool is_register = symbol->what == Symbol::kRegister;
    Operand value = is_register ? symbol->value * 4 : dynamic_shared_;
    const uint16_t bytes = is_register ? register_bytes_[symbol->value] : kWideBytes;
    if (bytes == kWideBytes && storage_bytes(type) == kNarrowBytes) {
        value = compute(integer_conversion(kU32, kU64), kU32, {value});
    } else {
        check(bytes == storage_bytes(type), "a register does not fit the type");
    }
    if (argument.value == 0) return value;
    return compute(integer_addition(type), type, {value, constant(argument.value, type)});
}

Operand Decoder::read_extended(size_t index, Type type) {
    const Operand value = read(index, type);
    return type.bits >= 32 ? value : compute(integer_conversion(kU32, type), kU32, {value});
}

Operand Decoder::write(const Argument& argument, Type type) {
    if (argument.name == "_") return temporary(type);
    const auto symbol = find(argument.name);
    if (!symbol || symbol->what != Symbol::kRegister) reject("the destination must be a register");
    // A guarded write keeps some lanes' old values, so it also counts as a read.
    const Operand operand = symbol->value * 4 | (guard_ == kUnguarded ? kWrittenBit : 0);
    if (register_bytes_[symbol->value] == storage_bytes(type)) return operand;
    check(register_bytes_[symbol->value] == kWideBytes && type != kPred, "a register does not fit the type");
    const Operand narrow = temporary(type);
    extensions_.push_back({operand, as_read(narrow), type});
    return narrow;
}

Address Decoder::address(size_t index, Space space) {
    const Argument& brackets = argument(index);
    check(brackets.form == Argument::kAddress && !brackets.items.empty(), "an operand must be an address");
    Argument base = brackets.items[0];
    const int64_t offset = base.value;
    base.value = 0;
    return {read(base, is_shared(space) ? kU32 : kU64), offset};
}

Operand Decoder::address_with_offset(size_t index, Space space) {
    const auto [base, offset] = address(index, space);
    const Type type = is_shared(space) ? kU32 : kU64;
    return offset == 0 ? base : compute(integer_addition(type), type, {base, constant(offset, type)});
}

Operand Decoder::shared_address(size_t index, Space space) {
    check(space == Space::kGeneric || is_shared(space));
    return address_with_offset(index, Space::kShared);  // the window's low 32 bits are zero
}

Instruction& Decoder::emit(Handler handler, std::span<const Operand> operands, Flow flow) {
    first_operand_.push_back(program_.operands.size());
    program_.operands.insert(program_.operands.end(), operands.begin(), operands.end());
    program_.sources.push_back(source_);
    Instruction& instruction = program_.code.emplace_back();
    instruction.run = handler;
    instruction.guard = guard_;
    instruction.guard_flip = guard_flip_;
    instruction.operand_count = operands.size();
    instruction.function = routine_;
    instruction.flow = flow;
    return instruction;
}

Instruction& Decoder::emit(Handler handler, std::initializer_list<Operand> operands, Flow flow) {
    return emit(handler, std::span(operands.begin(), operands.size()), flow);
}

Operand Decoder::compute(Handler handler, Type type, std::initializer_list<Operand> sources) {
    std::vector<Operand> operands{temporary(type)};
    operands.insert(operands.end(), sources);
    emit(handler, operands);
    return as_read(operands[0]);
}

}  // namespace sim
