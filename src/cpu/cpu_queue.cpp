// Memory, fills and copies on the CPU.
#include "cpu/cpu_queue.hpp"

#include <cstdlib>

#include "core/fail.hpp"

namespace bmm::cpu {

std::shared_ptr<void> CpuQueue::allocate(size_t bytes) {
    constexpr size_t kAlignment = 256;
    // calloc leaves fresh pages untouched, so a large tensor costs nothing until it is used.
    void* block = std::calloc(bytes + kAlignment, 1);
    if (block == nullptr) fail(BMM_ERROR_OUT_OF_MEMORY, "the host cannot allocate {} bytes", bytes);
    const std::shared_ptr<void> owner(block, std::free);
    return {owner,
            static_cast<char*>(block) + (kAlignment - reinterpret_cast<uintptr_t>(block) % kAlignment)};
}

void CpuQueue::upload(const View& destination, const void* host) {
    run(copy_operation(destination, contiguous_like(destination, host)));
}

void CpuQueue::download(const View& source, void* host) {
    run(copy_operation(contiguous_like(source, host), source));
}

void CpuQueue::run(const Elementwise& operation) {
    pool_.run(operation.count, 5e-9 * static_cast<double>(operation.count), [&](int64_t first, int64_t end) {
        for (int64_t index = first; index < end; ++index) apply(operation, index);
    });
}

}  // namespace bmm::cpu
