// The BMM_* environment variables. An empty one counts as unset, and a bad value is an argument error.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "cpu/device/thread_options.hpp"

namespace bmm {

std::string lower_case(std::string_view text);

// Without the white space around it, such as the CR that a script saved on Windows leaves, or the pair of
// quotes that a container's file of variables does.
std::string variable(const char* name);

bool switch_variable(const char* name, bool if_unset);

// 0 if unset.
int64_t threads_variable();

std::chrono::microseconds spin_variable();

cpu::Pinning pinning_variable();

// The library to load: empty for the default one, or nothing if cuBLAS is off.
std::optional<std::string> cublas_variable();

void apply_log_variable();

}  // namespace bmm
