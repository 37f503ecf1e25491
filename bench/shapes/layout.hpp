// Where a shape's operands lie in memory: as tensors for libbmm, and as single products for checks and peers.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "shapes/shape.hpp"

namespace bench {

// One operand as bmm_matmul or bmm_matmul_ragged takes it. A grouped shape's are flat.
struct OperandLayout {
    bmm_dtype dtype = BMM_F32;
    std::vector<int64_t> extents, strides;
    int64_t elements = 0;  // of storage, from its first element on
    int64_t start = 0;     // of that element, in a buffer that the operands share

    // Its own elements, each counted once.
    double count() const;
};

struct MatrixLayout {
    int64_t offset = 0, row_stride = 0, column_stride = 0;
    int64_t leading = 0;  // BLAS's ld
};

struct Product {
    int64_t m = 0, n = 0, k = 0;
    MatrixLayout a, b, c;
};

// An input's f32 scales, which the whole batch shares. They lie as cuBLASLt wants them.
struct ScaleLayout {
    int64_t rows = 1, columns = 1;
    int64_t row_stride = 0, column_stride = 0;
    int64_t block_rows = 1, block_columns = 1;

    // Of the scale for this element of the input.
    int64_t offset(int64_t row, int64_t column) const {
        return row / block_rows * row_stride + column / block_columns * column_stride;
    }
    int64_t elements() const { return std::max({rows * row_stride, columns * column_stride, int64_t{1}}); }
};

// An element of C.
struct Place {
    int64_t product = 0, row = 0, column = 0;
};

class Layout {
public:
    explicit Layout(Shape described);

    // Index runs over the batch in row-major order. A ragged group may have no rows, or no terms.
    Product product(int64_t index) const;
    // The element that lies at this offset in a dense C.
    Place place_at(int64_t offset) const;
    double flops() const;
    // Each operand moved once.
    double bytes() const;

    Shape shape;
    OperandLayout a, b, c;
    std::optional<ScaleLayout> scale_a, scale_b;
    std::vector<int64_t> offsets;  // of a ragged shape

private:
    void lay_out_dense();
    void interleave_rows();
    void lay_out_ragged();
    void lay_out_grouped();
    void lay_out_scales();

    std::vector<Product> groups_;  // of a ragged or grouped shape
};

}  // namespace bench
