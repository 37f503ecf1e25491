// Runs a check on each instruction set, and on each kernel.
#pragma once

#include "harness/product.hpp"

namespace conformance {

// With three threads, which divide no count of tiles evenly.
void for_each_variant(const std::function<void(const Device&)>& action);
// Each variant draws other values, which BMM_TEST_SEED changes.
void for_each_variant(const std::function<void(const Device&, Random&)>& action);

// Calls action(kernel), which returns whether the kernel accepted, for the library's choice and then for
// every kernel. The simulator has time only for the last of each family that accepts, whose tile is small.
void for_each_kernel(const Device& device, const std::function<bool(const std::string&)>& action);

// Calls `visit` while each accepting kernel's result is in C.
void check_on_each_kernel(const Device& device, Product& product, const std::function<void()>& visit = {});

}  // namespace conformance
