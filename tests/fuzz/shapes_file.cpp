// Fuzzes bmm-bench's shapes file. A refusal names the file, and an accepted shape can be printed, read again
// and laid out.
#include <stdexcept>

#include "fuzz.hpp"
#include "shapes/layout.hpp"

namespace fuzz {
namespace {

constexpr int64_t kMostGroupsLaidOut = 1000;

void check_shape(const bench::Shape& shape) {
    const std::string text = bench::to_string(shape);
    require(bench::to_string(bench::parse_shape(text)) == text, "a shape's text reads back: " + text);
    if (shape.has_groups() && shape.products() > kMostGroupsLaidOut) return;
    const bench::Layout layout(shape);
    const bench::Product last = layout.product(shape.products() - 1);
    const auto fits = [](const bench::MatrixLayout& matrix, int64_t rows, int64_t columns,
                         const bench::OperandLayout& operand) {
        return rows == 0 || columns == 0 ||
               matrix.offset + (rows - 1) * matrix.row_stride + (columns - 1) * matrix.column_stride <
                   operand.elements;
    };
    require(fits(last.a, last.m, last.k, layout.a) && fits(last.b, last.k, last.n, layout.b) &&
                fits(last.c, last.m, last.n, layout.c),
            "the last product lies within the operands: " + text);
    require(layout.flops() > 0 && layout.bytes() > 0, "there is work to do: " + text);
}

}  // namespace
}  // namespace fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    const fuzz::InputFile file(data, size);
    std::vector<bench::Case> cases;
    try {
        cases = bench::read_cases(file.path());
    } catch (const std::invalid_argument& refusal) {
        fuzz::require(std::string_view(refusal.what()).starts_with(file.path()),
                      "the refusal names the file");
        return 0;
    }
    fuzz::require(!cases.empty(), "an accepted file has shapes");
    for (const bench::Case& read : cases) {
        fuzz::check_shape(read.shape);
        if (read.baseline) fuzz::check_shape(*read.baseline);
    }
    return 0;
}
