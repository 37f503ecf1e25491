// Opens the device that the command line names.
#pragma once

#include "arguments.hpp"
#include "platform.hpp"

namespace bench {

Context open_context(const std::string& device, int64_t threads, const std::string& tuning_file);
std::unique_ptr<Platform> open_platform(const Context& context, const Arguments& arguments);

}  // namespace bench
