// A software model of AMX: one thread's tile registers, and the instructions that libbmm uses. It follows
// Intel's Software Developer's Manual, and throws std::logic_error where a processor would fault.
#pragma once

#include <cstdint>

namespace amx_model {

constexpr int kRegisters = 8, kMostRows = 16, kMostRowBytes = 64;

struct Configuration {
    uint8_t palette, start_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
};

enum class Product { kSignedBytes, kSignedByUnsignedBytes, kBFloats };

class Unit {
public:
    bool is_configured() const { return configuration_.palette != 0; }
    const Configuration& configuration() const { return configuration_; }
    void configure(const Configuration& wanted);
    void release() { configuration_ = {}; }

    void clear(int tile);
    void load(int tile, const char* from, int64_t stride);
    void store(int tile, char* to, int64_t stride) const;
    // It needs AVX2 and FMA.
    void multiply(Product product, int sums, int a, int b);

private:
    using Tile = uint32_t[kMostRows][kMostRowBytes / 4];

    void check_usable(int tile) const;

    Configuration configuration_{};
    Tile tiles_[kRegisters]{};
};

}  // namespace amx_model
