// Message formatting for faults.
#include "fault.hpp"

#include <cstdarg>
#include <cstdio>
#include <cstdlib>

namespace sim {
namespace {

std::string format_list(const char* pattern, va_list arguments) {
    char* text = nullptr;
    if (vasprintf(&text, pattern, arguments) < 0) return pattern;
    std::string result = text;
    std::free(text);
    return result;
}

}  // namespace

std::string format(const char* pattern, ...) {
    va_list arguments;
    va_start(arguments, pattern);
    std::string text = format_list(pattern, arguments);
    va_end(arguments);
    return text;
}

void fail(FaultCode code, int lane, const char* pattern, ...) {
    va_list arguments;
    va_start(arguments, pattern);
    std::string text = format_list(pattern, arguments);
    va_end(arguments);
    throw Fault{code, std::move(text), lane};
}

}  // namespace sim
