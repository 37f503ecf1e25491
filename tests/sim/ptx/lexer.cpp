// PTX tokens. An opcode with its modifiers is one token; so is each directive.
#include "ptx/lexer.hpp"

#include <cstdlib>
#include <cstring>

#include "fault.hpp"

namespace sim {
namespace {

bool in_word(char c) {
    return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || (c >= '0' && c <= '9') || c == '_' || c == '$' ||
           c == '%';
}

// Returns `at` itself if no comment starts there.
const char* skip_comment(const char* at) {
    if (at[0] != '/') return at;
    if (at[1] == '/') return strchrnul(at, '\n');
    const char* end = at[1] == '*' ? std::strstr(at + 2, "*/") : nullptr;
    return end != nullptr ? end + 2 : at;
}

}  // namespace

void Lexer::advance() {
    const char* at = position_;
    for (const char* before = nullptr; before != at;) {
        before = at;
        while (*at > 0 && *at <= ' ') ++at;
        at = skip_comment(at);
    }
    const char* start = at;
    if (in_word(*at) || *at == '.') {
        for (++at;; ++at) {
            if (at[0] == ':' && at[1] == ':') {
                ++at;
            } else if (!in_word(*at) && (*at != '.' || *start == '.')) {
                break;
            }
        }
    } else if (*at != 0) {
        ++at;
    }
    token_ = {start, static_cast<size_t>(at - start)};
    position_ = at;
}

std::string_view Lexer::next() {
    if (token_.empty()) fail(FaultCode::kInvalidPtx, kAnyLane, "the PTX ends early");
    const std::string_view token = token_;
    advance();
    return token;
}

bool Lexer::accept(std::string_view token) {
    if (token_ != token) return false;
    advance();
    return true;
}

void Lexer::expect(std::string_view token) {
    if (accept(token)) return;
    fail(FaultCode::kInvalidPtx, kAnyLane, "expected '%s' at '%.40s'", std::string(token).c_str(), rest());
}

int64_t Lexer::next_integer() {
    const bool negative = accept("-");
    const char* text = rest();
    next();
    if (*text < '0' || *text > '9')
        fail(FaultCode::kInvalidPtx, kAnyLane, "expected a number at '%.40s'", text);
    // 0f and 0d introduce the bits of a float and of a double.
    const bool float_bits = text[0] == '0' && ((text[1] | 0x20) == 'f' || (text[1] | 0x20) == 'd');
    const uint64_t value =
        float_bits ? std::strtoull(text + 2, nullptr, 16) : std::strtoull(text, nullptr, 0);
    return static_cast<int64_t>(negative ? 0 - value : value);
}

void Lexer::skip_line() {
    position_ = strchrnul(rest(), '\n');
    advance();
}

void Lexer::skip_past(std::string_view token) {
    while (next() != token) {
    }
}

void Lexer::skip_braces() {
    const char* at = position_;
    for (int depth = 1; depth > 0;) {
        at = std::strpbrk(at, "{}/");
        if (at == nullptr) fail(FaultCode::kInvalidPtx, kAnyLane, "a brace is never closed");
        depth += static_cast<int>(*at == '{') - static_cast<int>(*at == '}');
        const char* after = skip_comment(at);
        at = after != at ? after : at + 1;
    }
    position_ = at;
    advance();
}

}  // namespace sim
