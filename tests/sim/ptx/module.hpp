// An index of one PTX file. Function bodies stay as text until a kernel that needs them is decoded.
#pragma once

#include <array>
#include <map>
#include <string>

#include "ptx/syntax.hpp"

namespace sim {

using Extent = std::array<unsigned, 3>;

inline uint64_t volume(const Extent& extent) {
    return uint64_t{extent[0]} * extent[1] * extent[2];
}

struct Function {
    std::vector<Variable> results, parameters;
    const char* body = nullptr;  // at its opening brace; null if it is only declared
    Extent max_threads{}, required_threads{}, required_cluster{};  // zeros where not stated
};

struct Module {
    explicit Module(std::string ptx);
    Module(const Module&) = delete;
    Module& operator=(const Module&) = delete;

    std::string text;
    int target = 0;              // 90 for sm_90 and sm_90a
    bool arch_specific = false;  // the "a"
    std::map<std::string_view, Function> functions;
    std::map<std::string_view, Variable> shared;
    std::map<std::string_view, Variable> globals;    // .global and .const
    std::map<std::string_view, uint64_t> addresses;  // of the globals that have been given memory
};

}  // namespace sim
