// A quick hash of a few dozen integers.
#pragma once

#include "core/support/portable.hpp"

namespace bmm {

class Hasher {
public:
    template <class... Values>
    void add(Values... values) {
        (mix(static_cast<uint64_t>(values)), ...);
    }
    uint64_t value() const { return fold(state_, 0x9E3779B97F4A7C15); }

private:
    static uint64_t fold(uint64_t a, uint64_t b) {
        const auto product = static_cast<unsigned __int128>(a) * b;
        return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
    }

    // Each position has its own salt, so the multiplications do not wait for one another.
    void mix(uint64_t value) {
        salt_ += 0xD1B54A32D192ED03;
        state_ += fold(value ^ salt_, (value + 0x8CB92BA72F3D8DD7) ^ (salt_ >> 7));
    }

    uint64_t state_ = 0, salt_ = 0;
};

}  // namespace bmm
