// Environment variables, read by the library's rule.
#pragma once

#include <cstdlib>
#include <string>

namespace bench {

// Without the white space or the pair of quotes around it. Empty if unset.
inline std::string variable(const char* name) {
    const char* const value = std::getenv(name);
    std::string text = value == nullptr ? "" : value;
    constexpr const char* kSpace = " \t\r\n";
    text.erase(text.find_last_not_of(kSpace) + 1);
    text.erase(0, text.find_first_not_of(kSpace));
    const bool is_quoted = text.size() >= 2 && text[0] == text.back() && (text[0] == '"' || text[0] == '\'');
    return is_quoted ? text.substr(1, text.size() - 2) : text;
}

}  // namespace bench
