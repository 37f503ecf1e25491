// The pieces of PTX's grammar: types, variable declarations and instruction arguments.
#pragma once

#include <optional>
#include <vector>

#include "ptx/lexer.hpp"

namespace sim {

enum class Kind : uint8_t { kPredicate, kBits, kUnsigned, kSigned, kFloat, kBf16, kTf32, kE4m3, kE5m2 };

struct Type {
    Kind kind;
    uint8_t bits;       // of one element
    bool pair = false;  // two elements share the register, as in f16x2

    bool operator==(const Type&) const = default;
    int width() const { return pair ? 2 * bits : bits; }
    bool is_signed() const { return kind == Kind::kSigned; }
    bool is_float() const { return kind >= Kind::kFloat; }
};

constexpr Type kPred{Kind::kPredicate, 1};
constexpr Type kU32{Kind::kUnsigned, 32};
constexpr Type kS32{Kind::kSigned, 32};
constexpr Type kU64{Kind::kUnsigned, 64};
constexpr Type kF16{Kind::kFloat, 16};
constexpr Type kF32{Kind::kFloat, 32};
constexpr Type kF64{Kind::kFloat, 64};

// `name` has no leading dot.
std::optional<Type> find_type(std::string_view name);

struct Variable {
    std::string_view name;
    Type type{};
    size_t alignment = 1;
    size_t bytes = 0;  // 0 for an array of unstated length
    int range = 0;     // the N of %r<N>
    std::vector<uint8_t> initial;
};

// Parses what follows a state space: attributes, a type, a name, dimensions and an initialiser. In a list
// such as `.b32 x, y`, pass the previous variable, whose type carries over.
Variable parse_variable(Lexer& lexer, const Variable* previous = nullptr);

struct Argument {
    enum Form : uint8_t { kName, kInteger, kReal, kList, kAddress };

    Form form = kName;
    bool negated = false;   // !p
    std::string_view name;  // of a register, variable or label
    int64_t value = 0;      // the integer, or the displacement from the name
    double real = 0;
    std::vector<Argument> items;  // of {a, b}, (a, b), a|b or [a, b]
};

Argument parse_argument(Lexer& lexer);

}  // namespace sim
