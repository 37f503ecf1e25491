// Host memory that starts on a cache line, and is not touched until it is used.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <new>

namespace bench::layers {

class Bytes {
public:
    static constexpr int64_t kLine = 64;

    Bytes() = default;
    // The last line may be used in full.
    explicit Bytes(int64_t size)
        : size_(size), data_(static_cast<uint8_t*>(operator new(size + kLine, std::align_val_t{kLine}))) {}

    int64_t size() const { return size_; }
    uint8_t* data() const { return data_.get(); }
    uint8_t* begin() const { return data(); }
    uint8_t* end() const { return data() + size_; }

private:
    struct Free {
        void operator()(uint8_t* data) const { operator delete(data, std::align_val_t{kLine}); }
    };
    int64_t size_ = 0;
    std::unique_ptr<uint8_t, Free> data_;
};

// Of a matrix of single bytes.
inline Bytes transposed(const Bytes& matrix, int64_t rows) {
    constexpr int64_t kStrip = 8;  // few enough rows for one set of the cache
    const int64_t columns = matrix.size() / rows;
    Bytes result(matrix.size());
    const uint8_t* const from = matrix.data();
    uint8_t* const to = result.data();
    for (int64_t first = 0; first < rows; first += kStrip) {
        const int64_t end = std::min(rows, first + kStrip);
        for (int64_t column = 0; column < columns; ++column) {
            for (int64_t row = first; row < end; ++row)
                to[column * rows + row] = from[row * columns + column];
        }
    }
    return result;
}

}  // namespace bench::layers
