// Each thread's packing buffer.
#pragma once

#include <cstddef>

namespace bmm::cpu {

constexpr size_t kScratchBytes = size_t{6} << 20;

// kScratchBytes of page-aligned memory, mapped on the thread's first call and unmapped when it exits. Only
// the pages that get used are resident. Throws std::bad_alloc, but never on a pool's worker.
char* thread_scratch();

}  // namespace bmm::cpu
