// Reads a file of cases, one on each line.
#include <fmt/format.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <sstream>

#include "shapes/shape.hpp"
#include "shapes/text.hpp"

namespace bench {
namespace {

constexpr size_t kMostBytes = 1 << 20;
constexpr size_t kMostFaults = 20;

std::string read_text(const std::string& path) {
    std::ifstream file(path, std::ios::binary);
    std::string text(kMostBytes + 1, '\0');
    file.read(text.data(), std::ssize(text));
    if (file.good()) refuse("{} has more than 1 MB, the limit for a file of shapes", path);
    if (!file.eof()) refuse("cannot read {}: {}", path, std::strerror(errno));
    text.resize(file.gcount());
    if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
        refuse("{} is UTF-16 or UTF-32, but must be saved as UTF-8", path);
    return text;
}

// Whatever an editor shows as the end of a line must also end a comment.
std::string with_plain_line_ends(std::string text) {
    for (const char* line_end : {"\r\n", "\r", "\v", "\f", "\u0085", "\u2028", "\u2029"})
        text = replaced(text, line_end, "\n");
    return text;
}

}  // namespace

std::vector<Case> read_cases(const std::string& path) {
    std::istringstream lines(with_plain_line_ends(read_text(path)));
    std::vector<Case> cases;
    std::vector<std::string> faults;
    std::string line;
    for (int64_t number = 1; faults.size() < kMostFaults && std::getline(lines, line); ++number) {
        line.resize(std::min(line.find('#'), line.size()));
        if (line.empty() || words_of(line).empty()) continue;
        try {
            if (line.find('\0') != std::string::npos) refuse("the line is not UTF-8 text");
            cases.push_back(parse_case(line));
        } catch (const std::invalid_argument& fault) {
            faults.push_back(fmt::format("{}:{}: {}", path, number, fault.what()));
        }
    }
    if (!faults.empty()) refuse("{}", fmt::join(faults, "\n"));
    if (cases.empty()) refuse("{} holds no shapes", path);
    return cases;
}

}  // namespace bench
