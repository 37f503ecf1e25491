// Works out strides, and draws the sizes of ragged and grouped shapes.
#include "shapes/layout.hpp"

#include <functional>
#include <numeric>
#include <utility>

#include "shapes/draw.hpp"
#include "shapes/element.hpp"

namespace bench {
namespace {

// A shape's text stands for the same groups in every run.
constexpr uint64_t kGroupSeed = 1;

MatrixLayout packed(int64_t offset, int64_t rows, int64_t columns, bool transposed) {
    return transposed ? MatrixLayout{offset, 1, rows, rows} : MatrixLayout{offset, columns, 1, columns};
}

struct Order {
    bool is_transposed, is_shared, is_inner, is_spaced, is_padded;
};

OperandLayout stack(bmm_dtype dtype, const std::vector<int64_t>& batch, int64_t rows, int64_t columns,
                    Order order) {
    constexpr int64_t kGap = 3;
    const size_t row_axis = batch.size();
    OperandLayout operand{dtype, batch, std::vector<int64_t>(row_axis + 2), order.is_spaced ? 2 : 1};
    if (order.is_shared) operand.extents.back() = 1;
    operand.extents.insert(operand.extents.end(), {rows, columns});
    const auto lay = [&](size_t axis) {
        operand.strides[axis] = axis < row_axis && operand.extents[axis] == 1 ? 0 : operand.elements;
        operand.elements *= operand.extents[axis];
    };
    if (order.is_inner) lay(row_axis - 1);
    for (const bool is_column : {!order.is_transposed, order.is_transposed}) {
        lay(row_axis + (is_column ? 1 : 0));
        operand.elements += order.is_padded ? kGap : 0;
    }
    for (size_t axis = row_axis - (order.is_inner ? 1 : 0); axis-- > 0;) lay(axis);
    return operand;
}

Order order_of_a(const Shape& shape) {
    return {shape.trans_a, shape.share_a, shape.inner_a, shape.spaced_a, shape.padded};
}
Order order_of_b(const Shape& shape) {
    return {shape.trans_b, shape.share_b, shape.inner_b, shape.spaced_b, shape.padded};
}
Order order_of_c(const Shape& shape) {
    return {shape.trans_c, shape.reduce, shape.inner_c, shape.spaced_c, shape.padded};
}

MatrixLayout matrix_at(const OperandLayout& operand, const std::vector<int64_t>& batch, int64_t index,
                       bool transposed) {
    const int64_t row_stride = operand.strides.end()[-2];
    const int64_t column_stride = operand.strides.end()[-1];
    MatrixLayout matrix{0, row_stride, column_stride, transposed ? column_stride : row_stride};
    for (size_t axis = batch.size(); axis-- > 0; index /= batch[axis]) {
        matrix.offset += index % batch[axis] * operand.strides[axis];
    }
    return matrix;
}

// Sizes within half of the mean, or if skewed log-uniform over a range of 64 to 1.
std::vector<int64_t> draw_offsets(const Shape& shape) {
    Draw draw(kGroupSeed);
    std::vector<double> ends(shape.products());
    for (double& weight : ends)
        weight = shape.even ? 1 : shape.skewed ? std::exp2(6 * draw.fraction()) : 0.5 + draw.fraction();
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    std::vector<int64_t> offsets{0};
    for (const double end : ends)
        offsets.push_back(
            std::llround(end / ends.back() * shape.products() * (shape.ragged_k ? shape.k : shape.m)));
    return offsets;
}

}  // namespace

double OperandLayout::count() const {
    return std::accumulate(extents.begin(), extents.end(), 1.0, std::multiplies());
}

Layout::Layout(Shape described) : shape(std::move(described)) {
    if (shape.grouped) {
        lay_out_grouped();
    } else if (shape.is_ragged()) {
        lay_out_ragged();
    } else {
        lay_out_dense();
    }
    if (shape.has_scales()) lay_out_scales();
}

void Layout::lay_out_dense() {
    a = stack(shape.a_type, shape.batch, shape.m, shape.k, order_of_a(shape));
    b = stack(shape.b_type, shape.batch, shape.k, shape.n, order_of_b(shape));
    c = stack(shape.c_type, shape.batch, shape.m, shape.n, order_of_c(shape));
    if (shape.interleave_c) {
        c.strides.end()[-3] = shape.n;
        c.strides.end()[-2] = shape.n * shape.batch.back();
    }
    if (shape.one_buffer) interleave_rows();
    if (shape.overlap) c.start = a.elements - 1;
}

// A line of the buffer holds a stored row of A, then one of B, then one of C.
void Layout::interleave_rows() {
    const int64_t a_width = shape.trans_a ? shape.m : shape.k, b_width = shape.trans_b ? shape.k : shape.n;
    const int64_t line = a_width + b_width + shape.n;
    const int64_t lines =
        std::max({shape.trans_a ? shape.k : shape.m, shape.trans_b ? shape.n : shape.k, shape.m});
    const auto place = [&](OperandLayout& operand, bool transposed, int64_t start) {
        operand.strides.end()[transposed ? -1 : -2] = line;
        int64_t stride = lines * line;
        for (size_t axis = shape.batch.size(); axis-- > 0; stride *= shape.batch[axis])
            operand.strides[axis] = stride;
        operand.start = start;
        operand.elements = stride - start;
    };
    place(a, shape.trans_a, 0);
    place(b, shape.trans_b, a_width);
    place(c, false, a_width + b_width);
}

void Layout::lay_out_ragged() {
    offsets = draw_offsets(shape);
    const std::vector<int64_t> none, &of_b = shape.ragged_k ? none : shape.batch,
                                     &of_c = shape.ragged_k ? shape.batch : none;
    const int64_t m = shape.ragged_k ? shape.m : offsets.back(),
                  k = shape.ragged_k ? offsets.back() : shape.k;
    a = stack(shape.a_type, none, m, k, order_of_a(shape));
    b = stack(shape.b_type, of_b, k, shape.n, order_of_b(shape));
    c = stack(shape.c_type, of_c, m, shape.n, order_of_c(shape));
    for (int64_t group = 0; group < shape.products(); ++group) {
        const int64_t first = offsets[group];
        Product part{m,
                     shape.n,
                     k,
                     matrix_at(a, none, 0, shape.trans_a),
                     matrix_at(b, of_b, group, shape.trans_b),
                     matrix_at(c, of_c, group, shape.trans_c)};
        (shape.ragged_k ? part.k : part.m) = offsets[group + 1] - first;
        part.a.offset += first * (shape.ragged_k ? part.a.column_stride : part.a.row_stride);
        MatrixLayout& cut = shape.ragged_k ? part.b : part.c;
        cut.offset += first * cut.row_stride;
        groups_.push_back(part);
    }
}

void Layout::lay_out_grouped() {
    Draw draw(kGroupSeed);
    const auto size = [&](int64_t most) { return shape.even ? most : draw.uniform(1, most); };
    for (int64_t group = 0; group < shape.products(); ++group) {
        const int64_t m = size(shape.m);
        const int64_t n = size(shape.n);
        const int64_t k = size(shape.k);
        groups_.push_back({m, n, k, packed(a.elements, m, k, shape.trans_a),
                           packed(b.elements, k, n, shape.trans_b), packed(c.elements, m, n, false)});
        a.elements += m * k;
        b.elements += k * n;
        c.elements += m * n;
    }
    a = {shape.a_type, {a.elements}, {1}, a.elements};
    b = {shape.b_type, {b.elements}, {1}, b.elements};
    c = {shape.c_type, {c.elements}, {1}, c.elements};
}

void Layout::lay_out_scales() {
    constexpr int64_t kBlock = 128;
    const auto count = [](int64_t length, int64_t block) { return (length + block - 1) / block; };
    const int64_t rows = a.extents.end()[-2], k = a.extents.back(), steps = count(k, kBlock);
    if (shape.scale_a) scale_a = ScaleLayout{rows, 1, 1, 0};
    if (shape.scale_b) scale_b = ScaleLayout{1, shape.n, 0, 1};
    if (shape.scale_32) {
        const int64_t blocks = count(k, 32);
        scale_b =
            ScaleLayout{blocks, shape.n, shape.trans_b ? 1 : shape.n, shape.trans_b ? blocks : 1, 32, 1};
    }
    if (is_8_bit(shape.a_type)) {
        if (shape.scale_tensor) scale_a = ScaleLayout{};
        if (shape.scale_block) scale_a = ScaleLayout{rows, steps, 1, rows, 1, kBlock};
    }
    if (is_8_bit(shape.b_type)) {
        if (shape.scale_tensor) scale_b = ScaleLayout{};
        if (shape.scale_block)
            scale_b = ScaleLayout{steps, count(shape.n, kBlock), 1, 4 * count(steps, 4), kBlock, kBlock};
    }
}

Place Layout::place_at(int64_t offset) const {
    if (!groups_.empty()) {
        const auto group =
            std::ranges::upper_bound(groups_, offset, {}, [](const Product& each) { return each.c.offset; }) -
            1;
        offset -= group->c.offset;
        return {group - groups_.begin(), offset / group->n, offset % group->n};
    }
    // Peels off the axes from the longest stride down.
    std::vector<size_t> axes(c.extents.size());
    std::iota(axes.begin(), axes.end(), 0);
    std::ranges::sort(axes, std::greater(), [&](size_t axis) { return c.strides[axis]; });
    std::vector<int64_t> index(axes.size());
    for (const size_t axis : axes) {
        if (c.extents[axis] == 1) continue;
        index[axis] = offset / c.strides[axis];
        offset %= c.strides[axis];
    }
    Place place{0, index.end()[-2], index.back()};
    for (size_t axis = 0; axis < shape.batch.size(); ++axis)
        place.product = place.product * shape.batch[axis] + index[axis];
    return place;
}

Product Layout::product(int64_t index) const {
    if (!groups_.empty()) return groups_[index];
    return {shape.m,
            shape.n,
            shape.k,
            matrix_at(a, shape.batch, index, shape.trans_a),
            matrix_at(b, shape.batch, index, shape.trans_b),
            matrix_at(c, shape.batch, index, shape.trans_c)};
}

double Layout::flops() const {
    if (shape.copy) return c.count();
    double terms = groups_.empty() ? static_cast<double>(shape.products()) * shape.m * shape.n * shape.k : 0;
    for (const Product& group : groups_) terms += static_cast<double>(group.m * group.n) * group.k;
    return terms * (is_complex(shape.a_type) ? 8 : 2);
}

double Layout::bytes() const {
    double total = shape.addend ? c.count() * element(c.dtype).bytes : 0;
    for (const OperandLayout* operand : {&a, &b, &c}) {
        if (operand != &b || !shape.copy) total += operand->count() * element(operand->dtype).bytes;
    }
    return total;
}

}  // namespace bench
