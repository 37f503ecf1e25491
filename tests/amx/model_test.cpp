// That the model computes what the manual says, and faults where a processor would.
#include <doctest/doctest.h>

#include <functional>
#include <stdexcept>

#include "model.hpp"
#include "skip.hpp"

namespace amx_model {
namespace {

// Tiles 0, 1 and 2 suit the sums, A and B of a product of one row, two steps and one column.
Configuration one_sum() {
    return {1, 0, {}, {4, 8, 4}, {1, 1, 2}};
}

uint32_t sum_of(Product product, std::initializer_list<uint32_t> a, std::initializer_list<uint32_t> b) {
    Unit unit;
    unit.configure(one_sum());
    unit.load(1, reinterpret_cast<const char*>(a.begin()), 0);
    unit.load(2, reinterpret_cast<const char*>(b.begin()), sizeof(uint32_t));
    unit.multiply(product, 0, 1, 2);
    uint32_t sum = 0;
    unit.store(0, reinterpret_cast<char*>(&sum), 0);
    return sum;
}

TEST_CASE("the model multiplies bytes by their signs, and flushes subnormal bf16") {
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return runner::skip("the model needs AVX2 and FMA");
    CHECK(sum_of(Product::kSignedBytes, {0x000002ff, 0x03000000}, {0x000005fe, 0x04000000}) == 2 + 10 + 12);
    CHECK(sum_of(Product::kSignedByUnsignedBytes, {0xff, 0}, {0xfe, 0}) == static_cast<uint32_t>(-254));
    // 1 * 2 + 2 * 3 = 8, and then 2^-127 * 2^127.
    CHECK(sum_of(Product::kBFloats, {0x40003f80, 0}, {0x40404000, 0}) == 0x41000000);
    CHECK(sum_of(Product::kBFloats, {0x0040, 0}, {0x7f00, 0}) == 0);
}

TEST_CASE("the model refuses bad configurations, and products whose shapes do not agree") {
    const std::function<void(Configuration&)> faults[] = {
        [](Configuration& shapes) { shapes.palette = 0; },
        [](Configuration& shapes) { shapes.palette = 2; },
        [](Configuration& shapes) { shapes.reserved[5] = 1; },
        [](Configuration& shapes) { shapes.rows[3] = 17, shapes.row_bytes[3] = 4; },
        [](Configuration& shapes) { shapes.rows[3] = 1, shapes.row_bytes[3] = 68; },
        [](Configuration& shapes) { shapes.rows[3] = 1; },
        [](Configuration& shapes) { shapes.rows[8] = 1, shapes.row_bytes[8] = 4; },
        [](Configuration& shapes) { shapes.row_bytes[1] = 9; },
        [](Configuration& shapes) { shapes.rows[0] = 2; },
        [](Configuration& shapes) { shapes.row_bytes[0] = 8; },
        [](Configuration& shapes) { shapes.rows[2] = 3; }};
    Unit unit;
    for (const auto& plant : faults) {
        Configuration shapes = one_sum();
        plant(shapes);
        CHECK_THROWS_AS((unit.configure(shapes), unit.multiply(Product::kBFloats, 0, 1, 2)),
                        std::logic_error);
    }
    unit.configure({1, 0, {}, {4, 4}, {1, 1}});
    CHECK_THROWS_WITH(unit.multiply(Product::kBFloats, 0, 1, 1), "a product takes three different tiles");
    CHECK_THROWS_WITH(unit.clear(2), "the tile has no shape");
    unit.release();
    CHECK_THROWS_WITH(unit.clear(0), "the tiles are not configured");
}

}  // namespace
}  // namespace amx_model
