// Where a shape's operands lie in memory: as tensors for libbmm, and as single products for checks and peers.
#pragma once

#include <cstdint>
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

class Layout {
public:
    explicit Layout(Shape described);

    // Index runs over the batch in row-major order. A ragged group may have no rows.
    Product product(int64_t index) const;
    double flops() const;
    // Each operand moved once.
    double bytes() const;

    Shape shape;
    OperandLayout a, b, c;
    std::vector<int64_t> row_offsets;  // of a ragged shape

private:
    void lay_out_dense();
    void interleave_rows();
    void lay_out_ragged();
    void lay_out_grouped();

    std::vector<Product> groups_;  // of a ragged or grouped shape
};

}  // namespace bench
