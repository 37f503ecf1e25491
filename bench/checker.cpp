// The reference sums and their tolerance.
#include "checker.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>

#include "shapes/draw.hpp"
#include "shapes/element.hpp"

namespace bench {
namespace {

using Line = std::vector<std::complex<double>>;

Line read_line(bmm_stream* stream, const bmm_tensor* tensor, int64_t offset, int64_t length, int64_t stride) {
    if (length == 0) return {};
    const bmm_dtype dtype = bmm_tensor_dtype(tensor);
    const int64_t size = element(dtype).bytes;
    std::vector<char> bytes(length * size);
    check(bmm_tensor_download(stream, make_view(tensor, offset, {length}, {stride}).get(), bytes.data(),
                              bytes.size()));
    Line line(length);
    for (int64_t i = 0; i < length; ++i) line[i] = decode(dtype, &bytes[i * size]);
    return line;
}

// Times the scales of a row of A, or of a column of B.
void apply_scales(Line& line, const Line& scales, int64_t block, int64_t first_term) {
    for (size_t step = 0; step < line.size(); ++step)
        line[step] *= scales[scales.size() == 1 ? 0 : (first_term + step) / block].real();
}

double activate(bmm_activation activation, double x) {
    using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
    switch (activation) {
        case BMM_ACTIVATION_RELU: return std::max(x, 0.0);
        case BMM_ACTIVATION_GELU: return x / 2 * std::erfc(-x / sqrt2);
        case BMM_ACTIVATION_GELU_TANH:
            return x / 2 * (1 + std::tanh(sqrt2 * inv_sqrtpi * (x + 0.044715 * x * x * x)));
        case BMM_ACTIVATION_SILU: return x / (1 + std::exp(-x));
        default: return x;
    }
}

int64_t first_term_of(const Layout& layout, int64_t index) {
    return layout.shape.ragged_k ? layout.offsets[index] : 0;
}

// Row `row` of one product's A, scaled.
Line read_row(Workload& workload, int64_t index, int64_t row) {
    const Layout& layout = workload.layout();
    const Product product = layout.product(index);
    Line line = read_line(workload.stream(), workload.first().a.get(),
                          product.a.offset + row * product.a.row_stride, product.k, product.a.column_stride);
    if (const auto& scales = layout.scale_a) {
        const int64_t first = scales->offset(
            row + (layout.shape.is_ragged() && !layout.shape.ragged_k ? layout.offsets[index] : 0), 0);
        apply_scales(
            line,
            read_line(workload.stream(), workload.scale_a(), first, scales->columns, scales->column_stride),
            scales->block_columns, first_term_of(layout, index));
    }
    return line;
}

Line read_column(Workload& workload, int64_t index, int64_t column) {
    const Product product = workload.layout().product(index);
    Line line =
        read_line(workload.stream(), workload.first().b.get(),
                  product.b.offset + column * product.b.column_stride, product.k, product.b.row_stride);
    if (const auto& scales = workload.layout().scale_b) {
        apply_scales(line,
                     read_line(workload.stream(), workload.scale_b(), scales->offset(0, column), scales->rows,
                               scales->row_stride),
                     scales->block_rows, first_term_of(workload.layout(), index));
    }
    return line;
}

// The lines of all the products that are summed with this one, end to end.
Line read_summed(Line (*read)(Workload&, int64_t, int64_t), Workload& workload, int64_t index, int64_t line) {
    const Shape& shape = workload.layout().shape;
    const int64_t count = shape.reduce ? shape.batch.back() : 1;
    Line all;
    for (int64_t item = 0; item < count; ++item)
        std::ranges::copy(read(workload, index / count * count + item, line), std::back_inserter(all));
    return all;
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

Checker::Checker(Platform& platform, Workload& workload) : platform_(platform), workload_(workload) {
    const Layout& layout = workload.layout();
    const Shape& shape = layout.shape;
    if (shape.depends_on_c()) workload.reset_output();
    Draw draw(layout.c.elements);
    const int64_t count = shape.k > 32768 ? 3 : 6;
    for (const int64_t index : pick(draw, shape.products(), count)) {
        const Product product = layout.product(index);
        if (product.m == 0) continue;
        const std::vector<int64_t> rows = pick(draw, product.m, count);
        std::ranges::copy(expect(index, rows, pick(draw, product.n, count)), std::back_inserter(sampled_));
    }
    // Once C has been overwritten, no more sums that read it can be worked out. And only a dense C can be
    // compared as a vector.
    if (sampled_.empty() || shape.reads_c() || shape.shares_storage() || shape.needs_tensors() ||
        shape.padded || !platform.can_compare(shape.c_type))
        return;
    for (const Expected& expected : sampled_) usual_tolerance_ += expected.tolerance / sampled_.size();
    output_ = make_view(workload.first().c.get(), 0, {layout.c.elements}, {1});
    kept_ = platform.output_vector(shape.c_type, layout.c.elements);
}

std::vector<Checker::Expected> Checker::expect(int64_t index, const std::vector<int64_t>& rows,
                                               const std::vector<int64_t>& columns) const {
    const Shape& shape = workload_.layout().shape;
    const auto [m, n, k, a, b, c] = workload_.layout().product(index);
    const Element& output = element(shape.c_type);
    const auto read = [&](const bmm_tensor* tensor, int64_t offset) {
        return tensor != nullptr ? read_line(workload_.stream(), tensor, offset, 1, 1)[0] : 0;
    };
    const bmm_tensor* const old_c = shape.reads_c() ? workload_.first().c.get() : nullptr;

    std::vector<Line> a_rows;
    a_rows.reserve(rows.size());
    for (const int64_t row : rows) a_rows.push_back(read_summed(read_row, workload_, index, row));
    std::vector<Expected> expected;
    for (const int64_t column : columns) {
        const Line b_column = shape.copy ? Line() : read_summed(read_column, workload_, index, column);
        const std::complex<double> bias = read(workload_.bias(), column);
        for (size_t i = 0; i < rows.size(); ++i) {
            const int64_t offset = c.offset + rows[i] * c.row_stride + column * c.column_stride;
            std::complex<double> sum = 0;
            double squares = 0;
            const auto add = [&](std::complex<double> term) {
                sum += term;
                squares += term.real() * term.real() + term.imag() * term.imag();
            };
            add(bias);
            add(read(workload_.first().addend.get(), offset));
            add(read(old_c, offset) * (shape.bias_c && shape.addend_c ? 2.0 : 1.0));
            if (shape.copy) add(a_rows[i][column]);
            for (size_t step = 0; step < b_column.size(); ++step)
                add(shape.alpha() * a_rows[i][step] * b_column[step]);
            const double rounding =
                output.epsilon == 0 && (shape.has_epilogue() || shape.copy) ? 1 : output.least_gap;
            const double tolerance = relative_tolerance(shape, std::max<int64_t>(std::ssize(b_column), 1)) *
                                         (std::sqrt(squares) + std::abs(sum)) +
                                     rounding;
            sum.real(std::clamp(activate(shape.activation, sum.real()),
                                output.dtype == BMM_U8 ? 0 : -output.limit - (output.dtype == BMM_I8 ? 1 : 0),
                                output.limit));
            expected.push_back({{index, rows[i], column}, offset, sum, tolerance});
        }
    }
    return expected;
}

std::optional<std::string> Checker::first_miss(const bmm_tensor* output,
                                               const std::vector<Expected>& expected) const {
    const Element& type = element(bmm_tensor_dtype(output));
    std::vector<int64_t> offsets(expected.size());
    std::ranges::transform(expected, offsets.begin(), &Expected::offset);
    const std::vector<char> bytes = platform_.gather(output, offsets);
    for (size_t i = 0; i < expected.size(); ++i) {
        const auto& [place, offset, value, tolerance] = expected[i];
        const std::complex<double> found = decode(type.dtype, &bytes[i * type.bytes]);
        if (std::abs(found - value) <= tolerance) continue;
        constexpr double kLargestHalf = 65504;
        if (type.dtype == BMM_F16 && std::isinf(found.real()) &&
            std::copysign(1, found.real()) * value.real() + tolerance > kLargestHalf)
            continue;
        const auto text = [](std::complex<double> number) {
            return number.imag() == 0 ? fmt::format("{:.9g}", number.real())
                                      : fmt::format("{:.9g}{:+.9g}i", number.real(), number.imag());
        };
        return fmt::format("C[{}, {}, {}] is {}, not {}", place.product, place.row, place.column, text(found),
                           text(value));
    }
    return std::nullopt;
}

std::optional<Checker::Fault> Checker::find_fault(size_t author) {
    if (const auto miss = first_miss(workload_.first().c.get(), sampled_)) return Fault{author, *miss};
    return kept_ ? compare_with_kept(author) : std::nullopt;
}

// The comparison only says where to look: the sum in double says who is wrong. The first output meets its own
// copy, which finds the elements that it left unwritten.
std::optional<Checker::Fault> Checker::compare_with_kept(size_t author) {
    if (!kept_author_) keep(author);
    const Difference difference = platform_.compare(output_.get(), kept_.get());
    if (difference.size <= usual_tolerance_) return std::nullopt;
    const Place place = workload_.layout().place_at(difference.offset);
    const std::vector<Expected> expected = expect(place.product, {place.row}, {place.column});
    if (const auto miss = first_miss(output_.get(), expected)) {
        if (kept_author_ == author) kept_author_.reset();
        return Fault{author, *miss};
    }
    const auto miss = first_miss(kept_.get(), expected);
    if (!miss) return std::nullopt;
    Fault earlier{kept_author_.value_or(author), *miss};
    keep(author);
    return earlier;
}

void Checker::keep(size_t author) {
    check(bmm_tensor_copy(workload_.stream(), kept_.get(), output_.get()));
    kept_author_ = author;
}

}  // namespace bench
