// What the readers of shapes share: words as people type or paste them, and refusals.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace bench {

template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
    throw std::invalid_argument(fmt::format(format, std::forward<Args>(args)...));
}

inline std::string replaced(std::string_view text, std::string_view part, std::string_view by) {
    std::string result;
    for (size_t at = 0; (at = text.find(part)) != text.npos; text.remove_prefix(at + part.size()))
        result.append(text.substr(0, at)).append(by);
    return result.append(text);
}

inline std::string lower_case(std::string text) {
    for (char& letter : text) letter = letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
    return text;
}

// Spaces that do not break, that are thin or that are invisible, as a byte order mark is, part words too.
inline std::vector<std::string> words_of(std::string_view text) {
    std::string plain(text);
    for (const char* space : {"\u00A0", "\u2009", "\u200B", "\u202F", "\uFEFF"})
        plain = replaced(plain, space, " ");
    std::istringstream stream(plain);
    return {std::istream_iterator<std::string>(stream), {}};
}

}  // namespace bench
