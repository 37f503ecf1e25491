// Splits PTX text into tokens, which are views of that text.
#pragma once

#include <cstdint>
#include <string_view>

namespace sim {

class Lexer {
public:
    // The text must end with a zero byte.
    explicit Lexer(const char* text) : position_(text) { advance(); }

    // The next token; empty at the end of the text.
    std::string_view peek() const { return token_; }
    // The text from the next token to the end.
    const char* rest() const { return position_ - token_.size(); }
    std::string_view next();
    bool accept(std::string_view token);
    void expect(std::string_view token);
    int64_t next_integer();

    void skip_line();
    void skip_past(std::string_view token);
    // Skips the braces that open at the next token, much faster than by tokens.
    void skip_braces();

private:
    void advance();

    const char* position_;
    std::string_view token_;
};

}  // namespace sim
