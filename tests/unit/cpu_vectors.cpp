// Each instruction set's vector code against the scalar definitions: conversions, activations and covers.
#include <doctest/doctest.h>

#include <algorithm>

#include "core/backend/elementwise.hpp"
#include "cpu/driver/block_copy.hpp"
#include "cpu/driver/cover.hpp"
#include "cpu_sets.hpp"

namespace bmm::cpu {
namespace {

// Every 16-bit pattern; and for wider types, each of them at the top with the patterns that decide rounding.
std::vector<char> test_values(bmm_dtype type) {
    std::vector<char> bytes;
    const auto add = [&](auto value) {
        const auto* first = reinterpret_cast<const char*>(&value);
        bytes.insert(bytes.end(), first, first + sizeof value);
    };
    for (uint32_t top = 0; top < 0x10000; ++top) {
        if (size_of(type) <= 2) add(static_cast<uint16_t>(top));
        for (const uint32_t low : {0U, 1U, 0x1000U, 0x8000U, 0xffffU}) {
            if (size_of(type) == 4) add(top << 16 | low);
            if (size_of(type) == 8) add(static_cast<double>(bits_as<float>(top << 16 | low)));
        }
    }
    return bytes;
}

TEST_CASE("vector conversions give the scalar ones' values") {
    for (bmm_dtype from = BMM_F32; from <= BMM_I64; ++from) {
        std::vector<char> input = test_values(from);
        const auto count = static_cast<int64_t>(input.size()) / size_of(from) - 3;  // leaves an edge
        for (bmm_dtype to = BMM_F32; to <= BMM_I64; ++to) {
            for (const InstructionSet* isa : test::runnable_sets()) {
                if (from == to || from == BMM_I64 || isa->converter(from, to) == nullptr) continue;
                std::vector<char> output(count * size_of(to));
                copy_block(*isa, {input.data(), 0, 1, from, false}, {output.data(), 0, 1, to, false}, 1,
                           count);
                int64_t wrong = 0;
                for (int64_t i = 0; i < count; ++i) {
                    Complex<double> right{};
                    elementwise::store(&right, to, 0, elementwise::load(input.data(), from, i));
                    const bool is_nan = std::isnan(elementwise::load(&right, to, 0).re);
                    const bool same = is_nan ? std::isnan(elementwise::load(output.data(), to, i).re)
                                             : memcmp(&right, &output[i * size_of(to)], size_of(to)) == 0;
                    wrong += same ? 0 : 1;
                }
                CHECK_MESSAGE(wrong == 0, std::string(isa->name), ": ", std::string(name_of(from)), " to ",
                              std::string(name_of(to)));
            }
        }
    }
}

TEST_CASE("f32 activations are within 2e-6 of the result, or 1e-9 in the far tail") {
    std::vector<float> inputs = {0, 1e-30F, -1e-30F, 100, -100, 1e30F, -1e30F, INFINITY, NAN};
    for (int i = -20000; i <= 20000; ++i) inputs.push_back(static_cast<float>(i) * 0.000977F);
    for (const InstructionSet* isa : test::runnable_sets()) {
        for (const bmm_activation activation :
             {BMM_ACTIVATION_GELU, BMM_ACTIVATION_GELU_TANH, BMM_ACTIVATION_SILU}) {
            std::vector<float> outputs = inputs;
            auto* data = reinterpret_cast<char*>(outputs.data());
            isa->f32->combine({{data, 0, false},
                               {},
                               {},
                               {},
                               {},
                               {},
                               data,
                               0,
                               1,
                               std::ssize(inputs),
                               {1, 0},
                               {0, 0},
                               activation});
            int wrong = 0;
            for (size_t i = 0; i < inputs.size(); ++i) {
                const double right = activate<double>(activation, inputs[i]);
                const bool is_close =
                    std::fabs(outputs[i] - right) <= std::max(2e-6 * std::fabs(right), 1e-9);
                wrong +=
                    is_close || outputs[i] == right || (std::isnan(right) && std::isnan(outputs[i])) ? 0 : 1;
            }
            CHECK_MESSAGE(wrong == 0, std::string(isa->name), ", activation ", activation);
        }
    }
}

bool covers_once(const TileSet& tiles, int64_t rows, int64_t columns) {
    Cover cover;
    cover.plan(tiles, rows, columns, 0);
    std::vector<int> hits(rows * columns);
    for (const TileGrid& grid : cover.grids()) {
        const TileShape& shape = tiles.shape_for(grid.columns);
        if (grid.kernel == nullptr || grid.columns < shape.least_columns || grid.columns > shape.most_columns)
            return false;
        for (int64_t i = 0; i < grid.row_tiles * grid.rows; ++i) {
            for (int64_t j = 0; j < grid.column_tiles * grid.columns; ++j)
                ++hits.at((grid.row + i) * columns + grid.column + j);
        }
    }
    return std::count(hits.begin(), hits.end(), 1) == rows * columns;
}

TEST_CASE("a cover has each element in exactly one tile, of a width that its kernel takes") {
    for (const InstructionSet* isa : test::runnable_sets()) {
        for (const TileSet* const* tiles = isa->tile_sets; *tiles != nullptr; ++tiles) {
            int wrong = 0;
            for (const int64_t rows : {1, 2, 3, 5, 7, 13}) {
                for (int64_t columns = (*tiles)->least_columns(); columns < 280; ++columns)
                    wrong += covers_once(**tiles, rows, columns) ? 0 : 1;
            }
            CHECK_MESSAGE(wrong == 0, std::string(isa->name), ", tile set ", tiles - isa->tile_sets);
        }
    }
}

TEST_CASE("an unknown instruction set is an argument error that lists the known ones") {
    CHECK_THROWS_WITH(choose_instruction_set("sse9"),
                      "BMM_CPU_ISA is \"sse9\", but must be portable, avx2, avx512, amx or neon");
    CHECK(test::runnable_sets().back() == &choose_instruction_set(""));
    CHECK(test::runnable_sets().size() < 4);
}

}  // namespace
}  // namespace bmm::cpu
