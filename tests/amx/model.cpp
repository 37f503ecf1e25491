#include "model.hpp"

#include <immintrin.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace amx_model {
namespace {

constexpr int kCellsInRow = kMostRowBytes / 4, kLanes = 8;
using Words = uint32_t __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));

void require(bool condition, const char* rule) {
    if (!condition) throw std::logic_error(rule);
}

// These two take a row of A, and eight columns of B and of the sums.

[[gnu::target("avx2")]] void add_bytes(uint32_t* sums, const uint32_t* a, const uint32_t* b, int steps,
                                       bool is_b_signed) {
    Words total, cells;
    memcpy(&total, sums, sizeof total);
    for (int step = 0; step < steps; ++step, b += kCellsInRow) {
        memcpy(&cells, b, sizeof cells);
        for (int shift = 0; shift < 32; shift += 8) {
            const Words bytes = is_b_signed ? (Words)((Ints)(cells << shift) >> 24) : cells << shift >> 24;
            total += bytes * static_cast<uint32_t>(static_cast<int32_t>(a[step] << shift) >> 24);
        }
    }
    memcpy(sums, &total, sizeof total);
}

// Even and odd terms are summed apart, from zero.
[[gnu::target("avx2,fma"), gnu::noinline]] void add_bfloats(uint32_t* sums, const uint32_t* a,
                                                            const uint32_t* b, int steps) {
    __m256 even{}, odd{}, total;
    for (int step = 0; step < steps; ++step, b += kCellsInRow) {
        const Words of_a = Words{} + a[step];
        Words of_b;
        memcpy(&of_b, b, sizeof of_b);
        even = _mm256_fmadd_ps((__m256)(of_a << 16), (__m256)(of_b << 16), even);
        odd = _mm256_fmadd_ps((__m256)(of_a & 0xffff0000), (__m256)(of_b & 0xffff0000), odd);
    }
    memcpy(&total, sums, sizeof total);
    total += even + odd;
    memcpy(sums, &total, sizeof total);
}

}  // namespace

void Unit::configure(const Configuration& wanted) {
    if (wanted.palette == 0) return release();
    require(wanted.palette == 1, "the palette must be 0 or 1");
    require(wanted.start_row == 0, "only an interrupted instruction may leave a start row");
    require(std::ranges::all_of(wanted.reserved, [](uint8_t byte) { return byte == 0; }),
            "reserved bytes must be 0");
    for (int tile = 0; tile < std::ssize(wanted.rows); ++tile) {
        const int rows = wanted.rows[tile], row_bytes = wanted.row_bytes[tile];
        require(rows <= kMostRows && row_bytes <= kMostRowBytes, "a tile has at most 16 rows of 64 bytes");
        require((rows == 0) == (row_bytes == 0), "a tile has both rows and columns, or neither");
        require(tile < kRegisters || rows == 0, "there are only eight tiles");
    }
    configuration_ = wanted;
    memset(tiles_, 0, sizeof tiles_);
}

void Unit::check_usable(int tile) const {
    require(is_configured(), "the tiles are not configured");
    require(tile < kRegisters && configuration_.rows[tile] > 0, "the tile has no shape");
    require(configuration_.row_bytes[tile] % 4 == 0, "a row must be whole cells of 4 bytes");
}

void Unit::clear(int tile) {
    check_usable(tile);
    memset(tiles_[tile], 0, sizeof(Tile));
}

void Unit::load(int tile, const char* from, int64_t stride) {
    clear(tile);
    for (int row = 0; row < configuration_.rows[tile]; ++row)
        memcpy(tiles_[tile][row], from + row * stride, configuration_.row_bytes[tile]);
}

void Unit::store(int tile, char* to, int64_t stride) const {
    check_usable(tile);
    for (int row = 0; row < configuration_.rows[tile]; ++row)
        memcpy(to + row * stride, tiles_[tile][row], configuration_.row_bytes[tile]);
}

void Unit::multiply(Product product, int sums, int a, int b) {
    for (const int tile : {sums, a, b}) check_usable(tile);
    require(sums != a && sums != b && a != b, "a product takes three different tiles");
    const Configuration& shapes = configuration_;
    require(shapes.rows[sums] == shapes.rows[a], "the sums and A must have as many rows");
    require(shapes.row_bytes[sums] == shapes.row_bytes[b], "the sums and B must have as many columns");
    require(shapes.row_bytes[a] / 4 == shapes.rows[b], "A must have a cell for each row of B");

    // The unit flushes subnormal inputs and results, rounds to nearest, and leaves the thread's flags alone.
    constexpr unsigned kFlushingAndQuiet = 0x9fc0;
    const unsigned callers_mode = _mm_getcsr();
    _mm_setcsr(kFlushingAndQuiet);
    for (int row = 0; row < shapes.rows[sums]; ++row) {
        for (int column = 0; column < kCellsInRow; column += kLanes) {
            uint32_t* const to = tiles_[sums][row] + column;
            const uint32_t* const of_b = reinterpret_cast<const uint32_t*>(tiles_[b]) + column;
            if (product == Product::kBFloats) {
                add_bfloats(to, tiles_[a][row], of_b, shapes.rows[b]);
            } else {
                add_bytes(to, tiles_[a][row], of_b, shapes.rows[b], product == Product::kSignedBytes);
            }
        }
        std::fill(tiles_[sums][row] + shapes.row_bytes[sums] / 4, std::end(tiles_[sums][row]), 0);
    }
    _mm_setcsr(callers_mode);
}

}  // namespace amx_model
