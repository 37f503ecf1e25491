// The reference sums and their tolerance.
#include "checker.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "shapes/draw.hpp"
#include "shapes/element.hpp"

namespace bench {
namespace {

using Line = std::vector<std::complex<double>>;

Line read_line(bmm_stream* stream, const bmm_tensor* tensor, int64_t offset, int64_t length, int64_t stride) {
    const bmm_dtype dtype = bmm_tensor_dtype(tensor);
    const int64_t size = element(dtype).bytes;
    std::vector<char> bytes(length * size);
    check(bmm_tensor_download(stream, make_view(tensor, offset, {length}, {stride}).get(), bytes.data(),
                              bytes.size()));
    Line line(length);
    for (int64_t i = 0; i < length; ++i) line[i] = decode(dtype, &bytes[i * size]);
    return line;
}

// The first, the last, and others up to `count`.
std::vector<int64_t> pick(Draw& draw, int64_t extent, int64_t count) {
    std::set<int64_t> picked{0, extent - 1};
    for (int64_t i = 2; i < count; ++i) picked.insert(draw.uniform(0, extent - 1));
    return {picked.begin(), picked.end()};
}

// The error allowed, as a part of the terms' Euclidean norm. Terms have random signs, so rounding errors grow
// with the root of k; the worst-case bound would pass any value at all when k is deep.
double relative_tolerance(const Shape& shape, int64_t k) {
    if (shape.c_type == BMM_I32 && !shape.has_epilogue()) return 0;
    const double sum_epsilon = element(is_double(shape.a_type) ? BMM_F64 : BMM_F32).epsilon;
    double tolerance = 2 * element(shape.c_type).epsilon + 64 * std::sqrt(k) * sum_epsilon;
    if (shape.precision == BMM_PRECISION_TF32) tolerance += 0x1p-7;
    // fp8 tensor cores keep about 13 bits of a partial sum.
    if (is_fp8(shape.a_type) && is_fp8(shape.b_type)) tolerance += 0x1p-6;
    return tolerance;
}

}  // namespace

Checker::Checker(Workload& workload) : workload_(workload) {
    const Layout& layout = workload.layout();
    if (layout.shape.reads_c()) workload.reset_output();
    Draw draw(layout.c.elements);
    const int64_t count = layout.shape.k > 65536 ? 3 : 6;
    for (const int64_t index : pick(draw, layout.shape.products(), count)) {
        const Product product = layout.product(index);
        if (product.m == 0) continue;
        const std::vector<int64_t> rows = pick(draw, product.m, count);
        expect_product(index, rows, pick(draw, product.n, count));
    }
}

void Checker::expect_product(int64_t index, const std::vector<int64_t>& rows,
                             const std::vector<int64_t>& columns) {
    const Shape& shape = workload_.layout().shape;
    const auto [m, n, k, a, b, c] = workload_.layout().product(index);
    const Element& output = element(shape.c_type);
    bmm_stream* stream = workload_.stream();
    const auto per_column = [&](const bmm_tensor* tensor, int64_t column, double absent) {
        return tensor != nullptr ? read_line(stream, tensor, column, 1, 1)[0].real() : absent;
    };

    std::vector<Line> a_rows;
    a_rows.reserve(rows.size());
    for (const int64_t row : rows) {
        a_rows.push_back(
            read_line(stream, workload_.first().a.get(), a.offset + row * a.row_stride, k, a.column_stride));
    }
    for (const int64_t column : columns) {
        const Line b_column = read_line(stream, workload_.first().b.get(),
                                        b.offset + column * b.column_stride, k, b.row_stride);
        const double scale = per_column(workload_.scale_b(), column, 1);
        const double bias = per_column(workload_.bias(), column, 0);
        for (size_t i = 0; i < rows.size(); ++i) {
            const int64_t offset = c.offset + rows[i] * c.row_stride + column;
            std::complex<double> sum = bias;
            double squares = bias * bias;
            if (shape.reads_c()) {
                const std::complex<double> old =
                    read_line(stream, workload_.first().c.get(), offset, 1, 1)[0];
                sum += shape.bias_c && shape.addend_c ? 2.0 * old : old;
                squares += std::norm(old);
            }
            for (int64_t step = 0; step < k; ++step) {
                const std::complex<double> term = a_rows[i][step] * b_column[step] * scale;
                sum += term;
                squares += std::norm(term);
            }
            const double rounding = output.epsilon == 0 && shape.has_epilogue() ? 1 : output.least_gap;
            const double tolerance =
                relative_tolerance(shape, k) * (std::sqrt(squares) + std::abs(sum)) + rounding;
            sum.real(std::clamp(sum.real(), shape.bias_relu ? 0 : -output.limit, output.limit));
            expected_.push_back({index, rows[i], column, offset, sum, tolerance});
        }
    }
}

std::optional<std::string> Checker::find_fault() const {
    for (const Expected& expected : expected_) {
        const std::complex<double> found =
            read_line(workload_.stream(), workload_.first().c.get(), expected.offset, 1, 1)[0];
        if (std::abs(found - expected.value) <= expected.tolerance) continue;
        const auto text = [](std::complex<double> value) {
            return value.imag() == 0 ? fmt::format("{:.9g}", value.real())
                                     : fmt::format("{:.9g}{:+.9g}i", value.real(), value.imag());
        };
        return fmt::format("C[{}, {}, {}] is {}, not {}", expected.product, expected.row, expected.column,
                           text(found), text(expected.value));
    }
    return std::nullopt;
}

}  // namespace bench
