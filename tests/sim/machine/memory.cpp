// Allocations and their storage.
#include "machine/memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "fault.hpp"

namespace sim {
namespace {

constexpr size_t kAlignment = 256;  // all that cudaMalloc promises, so all that it gets
constexpr size_t kChunk = 16 << 20;

void require_host(bool succeeded) {
    if (succeeded) return;
    std::perror("simulator: cannot get host memory");
    std::abort();
}

int poison_file() {
    static const int file = [] {
        const int created = memfd_create("poison", MFD_CLOEXEC);
        const std::vector<uint8_t> poison(kChunk, kPoison);
        require_host(write(created, poison.data(), kChunk) == kChunk);
        return created;
    }();
    return file;
}

// Large allocations are private mappings of one poisoned file, so pages cost nothing until they are touched.
uint8_t* new_storage(size_t bytes) {
    if (bytes < kChunk) {
        void* storage = std::aligned_alloc(kAlignment, round_up(bytes + 1, kAlignment));
        require_host(storage != nullptr);
        return static_cast<uint8_t*>(std::memset(storage, kPoison, bytes));
    }
    constexpr int kFlags = MAP_PRIVATE | MAP_NORESERVE;
    void* whole = mmap(nullptr, round_up(bytes, kChunk), PROT_NONE, kFlags | MAP_ANONYMOUS, -1, 0);
    require_host(whole != MAP_FAILED);
    auto* storage = static_cast<uint8_t*>(whole);
    for (size_t at = 0; at < bytes; at += kChunk) {
        require_host(mmap(storage + at, kChunk, PROT_READ | PROT_WRITE, kFlags | MAP_FIXED, poison_file(),
                          0) != MAP_FAILED);
    }
    return storage;
}

}  // namespace

Memory& memory() {
    static Memory& instance = *new Memory;
    return instance;
}

Allocation& Memory::reserve(MemoryKind kind, int device, size_t bytes) {
    Allocation allocation{0, bytes, nullptr, kind, device};
    if (kind != MemoryKind::kDevice) commit(allocation);
    if (kind == MemoryKind::kPinned || kind == MemoryKind::kManaged) {
        allocation.address = reinterpret_cast<uint64_t>(allocation.host);
    } else {
        allocation.address = next_window_ + kAlignment;
        next_window_ += 1ULL << 36;
    }
    return allocations_[allocation.address] = allocation;
}

void Memory::commit(Allocation& allocation) {
    decommit(allocation);
    allocation.host = new_storage(allocation.bytes);
    if (allocation.kind != MemoryKind::kVariable) live_bytes_ += allocation.bytes;
}

void Memory::decommit(Allocation& allocation) {
    if (allocation.host == nullptr) return;
    if (allocation.bytes < kChunk) {
        std::free(allocation.host);
    } else {
        munmap(allocation.host, round_up(allocation.bytes, kChunk));
    }
    allocation.host = nullptr;
    live_bytes_ -= allocation.bytes;
}

void Memory::release(uint64_t address) {
    auto entry = allocations_.extract(address);
    if (entry) decommit(entry.mapped());
}

uint64_t Memory::add_variable(size_t bytes, const std::vector<uint8_t>& initial) {
    const Allocation& variable = reserve(MemoryKind::kVariable, 0, bytes);
    std::memset(variable.host, 0, bytes);
    std::copy(initial.begin(), initial.end(), variable.host);
    return variable.address;
}

Allocation* Memory::find(uint64_t address) {
    auto above = allocations_.upper_bound(address);
    if (above == allocations_.begin()) return nullptr;
    Allocation& below = (--above)->second;
    return below.holds(address, 1) ? &below : nullptr;
}

const Allocation& Memory::require(uint64_t address, size_t bytes, int device, int lane) {
    constexpr FaultCode kCode = FaultCode::kIllegalAddress;
    const auto window = allocations_.find((address >> 36 << 36) + kAlignment);
    const Allocation* allocation = window != allocations_.end() ? &window->second : find(address);
    if (allocation == nullptr) {
        fail(kCode, lane, "out-of-bounds access of %zu bytes at 0x%" PRIx64 ", which is %s", bytes, address,
             is_device_address(address) ? "in no live allocation" : "not memory that a GPU can reach");
    }
    if (!allocation->holds(address, bytes)) {
        fail(kCode, lane, "out-of-bounds access of %zu bytes at offset %" PRId64 " of an allocation of %zu",
             bytes, static_cast<int64_t>(address - allocation->address), allocation->bytes);
    }
    if (allocation->host == nullptr) {
        fail(kCode, lane, "access to stream-ordered memory before its allocation or after its free");
    }
    if (allocation->kind == MemoryKind::kDevice && device != kAnyDevice && device != allocation->device) {
        fail(kCode, lane, "access from device %d to memory of device %d", device, allocation->device);
    }
    return *allocation;
}

uint8_t* Memory::reach(uint64_t address, size_t bytes, int device, int lane) {
    const Allocation& allocation = require(address, bytes, device, lane);
    return allocation.host + (address - allocation.address);
}

}  // namespace sim
