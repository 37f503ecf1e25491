// The CPU backend's one entry point.
#pragma once

#include <memory>
#include <string_view>

#include "core/backend/device.hpp"
#include "cpu/device/thread_options.hpp"

namespace bmm::cpu {

// `instruction_set` is BMM_CPU_ISA's value in lower case, or empty for the best that the processor has.
std::unique_ptr<Device> open_device(const ThreadOptions& options, std::string_view instruction_set);

}  // namespace bmm::cpu
