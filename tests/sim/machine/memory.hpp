// The address space. The host cannot dereference a device address, and no device address is used twice.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

namespace sim {

// Generic addresses of the other state spaces. Local and parameter addresses are always generic.
constexpr int kWindowShift = 56;
constexpr uint64_t kSharedWindow = 1ULL << kWindowShift;
constexpr uint64_t kLocalWindow = 2ULL << kWindowShift;
constexpr uint64_t kParamWindow = 3ULL << kWindowShift;

constexpr uint32_t kSharedStart = 1024;  // hardware reserves what lies below
constexpr int kRankShift = 24;           // a shared address holds 1 + another block's rank here, or 0
constexpr uint8_t kPoison = 0xFF;        // NaN in every float format

constexpr size_t round_up(size_t value, size_t multiple) {
    return (value + multiple - 1) / multiple * multiple;
}

enum class MemoryKind : uint8_t { kDevice, kPinned, kManaged, kVariable };

struct Allocation {
    uint64_t address = 0;
    size_t bytes = 0;
    uint8_t* host = nullptr;  // null before a stream-ordered allocation takes effect, and after its free
    MemoryKind kind = MemoryKind::kDevice;
    int device = 0;
    bool stream_ordered = false, in_graph = false;
    bool freed = false;  // its free is queued

    bool holds(uint64_t start, size_t length) const {
        return start - address <= bytes && length <= bytes - (start - address);
    }
};

class Memory {
public:
    static constexpr size_t kLargest = (1ULL << 36) - 4096;
    static constexpr int kAnyDevice = -1;

    // Device memory gets only an address; other kinds are usable at once.
    Allocation& reserve(MemoryKind kind, int device, size_t bytes);
    void commit(Allocation& allocation);  // gives it poisoned storage
    void decommit(Allocation& allocation);
    void release(uint64_t address);
    uint64_t add_variable(size_t bytes, const std::vector<uint8_t>& initial);

    Allocation* find(uint64_t address);
    // The allocation through which `device` reaches these bytes. Throws a Fault if there is none.
    const Allocation& require(uint64_t address, size_t bytes, int device, int lane);
    uint8_t* reach(uint64_t address, size_t bytes, int device, int lane);
    size_t live_bytes() const { return live_bytes_; }

    static bool is_device_address(uint64_t address) { return address >= kFirstDeviceAddress; }

private:
    static constexpr uint64_t kFirstDeviceAddress = 1ULL << 60;

    std::map<uint64_t, Allocation> allocations_;
    uint64_t next_window_ = kFirstDeviceAddress;
    size_t live_bytes_ = 0;
};

Memory& memory();

}  // namespace sim
