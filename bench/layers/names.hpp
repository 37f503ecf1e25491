// Looks up what an option names.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "shapes/text.hpp"

namespace bench::layers {

std::string names_of(const auto& table) {
    std::vector<std::string_view> names;
    names.reserve(std::size(table));
    for (const auto& entry : table) names.emplace_back(entry.name);
    return fmt::format("{}", fmt::join(names, ", "));
}

// In any letter case.
const auto& find_named(const auto& table, std::string_view option, std::string_view name) {
    for (const auto& entry : table) {
        if (lower_case(std::string(entry.name)) == lower_case(std::string(name))) return entry;
    }
    refuse("{} is '{:.200}', but must be one of: {}", option, name, names_of(table));
}

}  // namespace bench::layers
