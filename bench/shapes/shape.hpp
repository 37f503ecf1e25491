// A product to measure, and its one-line text form, such as "384x512x512x64 f16 NT".
#pragma once

#include <bmm/bmm.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace bench {

// Of one operand. It keeps byte counts within reach.
constexpr double kMaxElements = 0x1p40;

struct Shape {
    std::vector<int64_t> batch;  // outermost first; empty for a single product
    int64_t m = 1, n = 1, k = 1;
    bmm_dtype a_type = BMM_F32, b_type = BMM_F32, c_type = BMM_F32;
    bmm_precision precision = BMM_PRECISION_DEFAULT;
    bmm_activation activation = BMM_ACTIVATION_NONE;
    bool trans_a = false, trans_b = false;  // storage is row-major, so a transposed B is n x k
    bool share_a = false, share_b = false;  // one matrix serves the whole of the last batch dimension
    bool interleave_c = false;              // C is stored [..., m, last batch dimension, n]
    bool misaligned = false;                // each operand starts one element past an aligned address
    bool invariant = false;
    bool bias = false;                      // one for each column
    bool addend = false;                    // a tensor laid out as C is, with a beta of 1
    bool scale_a = false, scale_b = false;  // a scale for each row of A, or each column of B
    bool scale_tensor = false;              // one scale for each 8-bit input
    bool scale_block = false;               // of 8-bit inputs, one for each 1 x 128 of A and 128 x 128 of B
    bool ragged = false;                    // `batch` groups of about m rows, each with its own B
    bool skewed = false;                    // likewise, but a few groups have most of the rows
    bool grouped = false;                   // `batch` products with sizes drawn from 1 to m, n and k
    bool pointers = false;                  // the batch is given as pointer arrays, in the order of memory
    bool shuffled = false;                  // likewise, in a random order
    bool tensors = false;                   // through bmm_matmul, even if a BLAS form could do it
    bool plan = false;                      // through a bmm_plan
    bool bias_c = false, addend_c = false;  // that operand is c itself
    bool one_buffer = false;                // the stored rows of A, B and C take turns in one buffer
    bool overlap = false;                   // C starts on the last element of A
    bool tiny_alpha = false;                // alpha is too small for a normal f32
    bool zero_alpha = false;
    bool trans_c = false;
    bool padded = false;                                     // stored rows, and items, have gaps between them
    bool inner_a = false, inner_b = false, inner_c = false;  // the last batch dimension has a stride of 1
    bool spaced_a = false, spaced_b = false, spaced_c = false;  // every other element is a gap
    bool reduce = false;                                        // the last batch dimension is summed
    bool ragged_k = false;  // `batch` groups of about k terms, each with its own C
    bool even = false;      // the groups have one size
    bool scale_32 = false;  // of an 8-bit B, one for each 32 terms of a column
    bool packed = false;    // B goes through bmm_tensor_pack, which is not timed
    bool copy = false;      // no product: A is copied to C

    int64_t products() const;
    bool is_ragged() const { return ragged || skewed || ragged_k; }
    bool has_groups() const { return is_ragged() || grouped; }
    bool has_pointer_arrays() const { return pointers || shuffled; }
    bool can_be_planned() const { return !has_groups() && !has_pointer_arrays() && !tensors && !copy; }
    bool reads_c() const { return bias_c || addend_c; }
    bool shares_storage() const { return one_buffer || overlap; }
    // Whether an output has to start from the same numbers each time.
    bool depends_on_c() const { return reads_c() || overlap; }
    double alpha() const { return zero_alpha ? 0 : tiny_alpha ? 1e-40 : 1; }
    bool has_scales() const { return scale_a || scale_b || scale_tensor || scale_block || scale_32; }
    bool has_epilogue() const {
        return bias || addend || activation != BMM_ACTIVATION_NONE || has_scales() || reads_c();
    }
    // Whether it has strides or options that only the calls on tensors are given.
    bool needs_tensors() const {
        return trans_c || inner_a || inner_b || inner_c || spaced_a || spaced_b || spaced_c || reduce ||
               zero_alpha || ragged_k || packed || copy;
    }
    // The peers know only dense operands, an alpha of 1, and cuBLASLt's scales.
    bool suits_peers() const {
        return !shares_storage() && !tiny_alpha && !needs_tensors() && !padded && !scale_32;
    }
    // Whether one batched s, d, c or z BLAS call can do it.
    bool is_plain_blas() const;
};

// A shape, and perhaps another one that libbmm runs beside it for comparison: "SHAPE vs SHAPE".
struct Case {
    Shape shape;
    std::optional<Shape> baseline;
};

extern const char* const kShapeGrammar;

// The words that only say yes.
struct Flag {
    std::string_view word;
    bool Shape::* member;
};
std::span<const Flag> shape_flags();

// Throws std::invalid_argument if some of its words do not go together.
void check_combination(const Shape& shape);

// The parsers throw std::invalid_argument with the cause.
Shape parse_shape(std::string_view text);
Case parse_case(std::string_view text);
// One case on each line; `#` starts a comment. The error lists bad lines as "path:number: cause".
std::vector<Case> read_cases(const std::string& path);

std::string to_string(const Shape& shape);

}  // namespace bench
