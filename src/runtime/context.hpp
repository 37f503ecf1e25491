// Lists and opens devices.
#pragma once

#include "runtime/handles.hpp"

namespace bmm {

// The usable devices' names, the CPU first. They live as long as the process.
std::span<const std::string> device_names();

ContextHold create_context(const char* device, const bmm_context_options* options);

// Rejects a handle, called `name` in the message, from another device than the stream's.
void check_same_device(const bmm_stream& stream, const bmm_context& context, const char* name);

// For work that cannot be part of a CUDA graph.
void check_not_capturing(bmm_stream& stream);

}  // namespace bmm
