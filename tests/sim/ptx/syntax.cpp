// Parsers for types, declarations and arguments.
#include "ptx/syntax.hpp"

#include <algorithm>
#include <bit>
#include <string>

#include "fault.hpp"

namespace sim {
namespace {

void parse_initialiser(Lexer& lexer, Variable& variable) {
    if (lexer.accept("{")) {
        do parse_initialiser(lexer, variable);
        while (lexer.accept(","));
        lexer.expect("}");
        return;
    }
    const int64_t value = lexer.next_integer();
    for (int bit = 0; bit < variable.type.width(); bit += 8) variable.initial.push_back(value >> bit);
}

int64_t parse_product(Lexer& lexer) {
    int64_t value = lexer.next_integer();
    while (lexer.accept("*")) value *= lexer.next_integer();
    return value;
}

Argument parse_list(Lexer& lexer, Argument::Form form, std::string_view close) {
    Argument list;
    list.form = form;
    while (!lexer.accept(close)) {
        list.items.push_back(parse_argument(lexer));
        lexer.accept(",");
    }
    return list;
}

Argument parse_number(Lexer& lexer) {
    const bool negative = lexer.accept("-");
    const std::string_view text = lexer.peek();
    const int prefix = text.size() > 2 && text[0] == '0' ? text[1] | 0x20 : 0;
    Argument number;
    number.form = Argument::kReal;
    if (prefix == 'f') {
        number.value = lexer.next_integer();
        number.real = std::bit_cast<float>(static_cast<uint32_t>(number.value));
    } else if (prefix == 'd') {
        number.real = std::bit_cast<double>(lexer.next_integer());
    } else if (text.find('.') != std::string_view::npos) {
        number.real = std::stod(std::string(lexer.next()));
    } else {
        number.form = Argument::kInteger;
        number.value = parse_product(lexer);
    }
    if (negative) {
        number.real = -number.real;
        number.value = number.form == Argument::kInteger ? static_cast<int64_t>(0ULL - number.value) : 0;
    }
    return number;
}

}  // namespace

std::optional<Type> find_type(std::string_view name) {
    using enum Kind;
    static constexpr std::pair<std::string_view, Type> kTypes[] = {
        {"f32", kF32},
        {"s32", kS32},
        {"u32", kU32},
        {"b32", {kBits, 32}},
        {"s64", {kSigned, 64}},
        {"u64", kU64},
        {"b64", {kBits, 64}},
        {"pred", kPred},
        {"f64", kF64},
        {"b16", {kBits, 16}},
        {"u16", {kUnsigned, 16}},
        {"s16", {kSigned, 16}},
        {"b8", {kBits, 8}},
        {"u8", {kUnsigned, 8}},
        {"s8", {kSigned, 8}},
        {"f16", kF16},
        {"f16x2", {kFloat, 16, true}},
        {"bf16", {kBf16, 16}},
        {"bf16x2", {kBf16, 16, true}},
        {"tf32", {kTf32, 32}},
        {"e4m3", {kE4m3, 8}},
        {"e4m3x2", {kE4m3, 8, true}},
        {"e5m2", {kE5m2, 8}},
        {"e5m2x2", {kE5m2, 8, true}},
    };
    for (const auto& [spelling, type] : kTypes) {
        if (spelling == name) return type;
    }
    return std::nullopt;
}

Variable parse_variable(Lexer& lexer, const Variable* previous) {
    Variable variable;
    if (previous != nullptr) variable.type = previous->type;
    bool pointer = false;  // after .ptr, attributes describe what is pointed at
    while (lexer.peek().starts_with('.')) {
        const std::string_view word = lexer.next().substr(1);
        if (word == "align") {
            const int64_t alignment = lexer.next_integer();
            if (!pointer) variable.alignment = alignment;
        } else if (const auto type = find_type(word)) {
            variable.type = *type;
        } else if (word == "ptr" || pointer) {
            pointer = true;
        } else {
            fail(FaultCode::kInvalidPtx, kAnyLane, "unknown attribute .%s", std::string(word).c_str());
        }
    }
    variable.name = lexer.next();
    variable.bytes = variable.type.width() / 8;
    variable.alignment = std::max(variable.alignment, variable.bytes);
    if (lexer.accept("<")) {
        variable.range = static_cast<int>(lexer.next_integer());
        lexer.expect(">");
    }
    while (lexer.accept("[")) {
        variable.bytes *= lexer.peek() == "]" ? 0 : lexer.next_integer();
        lexer.expect("]");
    }
    if (lexer.accept("=")) parse_initialiser(lexer, variable);
    variable.bytes = std::max(variable.bytes, variable.initial.size());
    return variable;
}

Argument parse_argument(Lexer& lexer) {
    if (lexer.accept("{")) return parse_list(lexer, Argument::kList, "}");
    if (lexer.accept("(")) return parse_list(lexer, Argument::kList, ")");
    if (lexer.accept("[")) return parse_list(lexer, Argument::kAddress, "]");

    Argument argument;
    const char first = *lexer.rest();
    if (first == '-' || (first >= '0' && first <= '9')) {
        argument = parse_number(lexer);
    } else {
        argument.negated = lexer.accept("!");
        argument.name = lexer.next();
    }
    while (lexer.accept("+") || lexer.peek() == "-") argument.value += parse_product(lexer);
    if (!lexer.accept("|")) return argument;

    Argument both;
    both.form = Argument::kList;
    both.items = {argument, parse_argument(lexer)};
    return both;
}

}  // namespace sim
