#include "runtime/environment.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "core/support/fail.hpp"
#include "core/support/log.hpp"

namespace bmm {
namespace {

std::optional<int64_t> count_variable(const char* name, int64_t most) {
    const std::string value = variable(name);
    if (value.empty()) return std::nullopt;
    int64_t count = -1;
    const char* const end = value.data() + value.size();
    if (std::from_chars(value.data(), end, count).ptr != end || count < 0 || count > most)
        reject("{} is \"{:.200}\", but must be a whole number from 0 to {}", name, value, most);
    return count;
}

}  // namespace

std::string lower_case(std::string_view text) {
    std::string lower(text);
    // Not tolower, which follows the program's locale.
    std::ranges::transform(lower, lower.begin(), [](char c) {
        return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    });
    return lower;
}

std::string variable(const char* name) {
    const char* const value =
        secure_getenv(name);  // a setuid program must not load the library that a user names
    std::string text = value == nullptr ? "" : value;
    constexpr const char* kSpace = " \t\r\n";
    text.erase(text.find_last_not_of(kSpace) + 1);
    text.erase(0, text.find_first_not_of(kSpace));
    const bool is_quoted = text.size() >= 2 && text[0] == text.back() && (text[0] == '"' || text[0] == '\'');
    return is_quoted ? text.substr(1, text.size() - 2) : text;
}

bool switch_variable(const char* name, bool if_unset) {
    const std::string value = lower_case(variable(name));
    if (value.empty()) return if_unset;
    if (value == "1" || value == "on" || value == "true" || value == "yes") return true;
    if (value == "0" || value == "off" || value == "false" || value == "no") return false;
    reject("{} is \"{:.200}\", but must be on, off, 1 or 0", name, variable(name));
}

int64_t threads_variable() {
    return count_variable("BMM_NUM_THREADS", cpu::kMostThreads).value_or(0);
}

std::chrono::microseconds spin_variable() {
    constexpr int64_t kMostMicroseconds = 10'000'000;
    return std::chrono::microseconds(
        count_variable("BMM_SPIN_US", kMostMicroseconds).value_or(cpu::kUsualSpinTime.count()));
}

cpu::Pinning pinning_variable() {
    using enum cpu::Pinning;
    constexpr std::pair<std::string_view, cpu::Pinning> kChoices[] = {
        {"", kAuto}, {"auto", kAuto}, {"off", kOff}, {"caches", kCaches}, {"cores", kCores}};
    const std::string value = variable("BMM_PIN");
    for (const auto& [name, pinning] : kChoices) {
        if (name == lower_case(value)) return pinning;
    }
    reject("BMM_PIN is \"{:.200}\", but must be auto, off, caches or cores", value);
}

std::optional<std::string> cublas_variable() {
    std::string value = variable("BMM_CUBLAS");
    if (lower_case(value) == "off") return std::nullopt;
    return value;
}

void apply_log_variable() {
    constexpr std::pair<std::string_view, bmm_log_level> kLevels[] = {
        {"", BMM_LOG_OFF},         {"off", BMM_LOG_OFF},         {"error", BMM_LOG_ERROR},
        {"warn", BMM_LOG_WARNING}, {"warning", BMM_LOG_WARNING}, {"info", BMM_LOG_INFO},
        {"debug", BMM_LOG_DEBUG}};
    const std::string value = variable("BMM_LOG");
    for (const auto& [name, level] : kLevels) {
        if (name == lower_case(value)) return suggest_log_level(level);
    }
    reject("BMM_LOG is \"{:.200}\", but must be off, error, warning, info or debug", value);
}

}  // namespace bmm
