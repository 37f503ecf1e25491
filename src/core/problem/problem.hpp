// The one description of a product that every entry point builds and every kernel reads:
//
//   c = scale_c * act(alpha * sum over k and the reduced dimensions (A @ B) + beta * addend + bias)
//
// It is plain data, so that it can be a GPU kernel's parameter.
#pragma once

#include "core/types/numbers.hpp"

namespace bmm {

enum Role : int { kA, kB, kC, kAddend, kBias, kScaleA, kScaleB, kScaleC, kRoleCount };

// Element (row, column) of a batch item lies row * row_stride + column * col_stride elements past the item's
// start.
struct Operand {
    void* data;
    int64_t row_stride, col_stride;
    bmm_dtype type;  // kNoType if the product has no such operand
    bool conjugate;  // only ever set on a complex A or B

    BMM_INLINE bool present() const { return type != kNoType; }
};

struct BatchDimension {
    int64_t extent;
    int64_t stride[kRoleCount];  // 0 for an absent or broadcast operand
};

enum class Addressing : int32_t {
    kStrided,
    // The `data` of A, B and C are arrays of pointers: see array_entry(). At most one batch dimension, whose
    // strides for A, B and C count array entries.
    kPointerArray,
    // One batch dimension, of groups. Group g covers only offsets[g] to offsets[g + 1] of m, n or k, in the
    // whole matrices' coordinates; the operands that are cut have batch stride 0.
    kRaggedM,
    kRaggedN,
    kRaggedK,
    // As kPointerArray, but sizes, strides of A, B and C, conjugation and scalars are in `groups`; m, n and k
    // are the groups' largest.
    kGrouped,
};

struct RaggedOffsets {
    const void* data;  // in device memory; clamp each value to the extent that it cuts
    int64_t stride;
    bmm_dtype type;  // i32 or i64
};

// Batch items first to first + count - 1 of a grouped product. m, n and count are at least 1; k may be 0.
struct Group {
    int64_t m, n, k;
    int64_t first, count;
    int64_t row_stride[3], col_stride[3];  // of A, B and C
    Complex<double> alpha, beta;
    bool conjugate[2];
};

struct WeightLayout;

// What a product knows of a B whose type is BMM_PACKED. That B's `data` is at a matrix's start, its batch
// strides count bytes, and its other strides are 0.
struct PackedOperand {
    const WeightLayout* layout;  // in host memory, and valid only during a call
    uint64_t form;               // its hash
    bmm_dtype counts_as;
};

// Kernels see only normalised problems (normalise.hpp lists what they may rely on).
struct Problem {
    int64_t m, n, k;
    Complex<double> alpha, beta;
    Operand operand[kRoleCount];  // an absent addend means C itself
    Addressing addressing;
    bmm_precision precision;  // FULL unless it permits something for these types
    bmm_activation activation;
    bool batch_invariant;
    int64_t split_k;  // the caller's wish: 0 automatic, else the most pieces

    // A[i, j] is scaled by scale_a[i / block_a[0], j / block_a[1]], and likewise B. Set only with their
    // scale.
    int64_t block_a[2], block_b[2];
    RaggedOffsets offsets;  // set only for ragged products
    const Group* groups;    // in host memory; set only for grouped products
    int64_t group_count;
    PackedOperand packed;  // set only for packed weights

    // The output's batch dimensions, outermost first, then those that are summed. The rest is not
    // initialised.
    int32_t batch_rank, reduce_rank;
    BatchDimension dimension[BMM_MAX_RANK];

    BMM_INLINE const Operand& a() const { return operand[kA]; }
    BMM_INLINE const Operand& b() const { return operand[kB]; }
    BMM_INLINE const Operand& c() const { return operand[kC]; }
    BMM_INLINE bool has(Role role) const { return operand[role].present(); }

    BMM_INLINE bool is_packed() const { return b().type == BMM_PACKED; }
    // In the rules on types.
    BMM_INLINE bmm_dtype type_of_b() const { return is_packed() ? packed.counts_as : b().type; }
    BMM_INLINE bool has_integer_inputs() const {
        return is_integer_byte(a().type) && is_integer_byte(type_of_b());
    }

    // Of A, B, or any operand with C's shape.
    BMM_INLINE int64_t rows_of(Role role) const { return role == kB ? k : m; }
    BMM_INLINE int64_t columns_of(Role role) const { return role == kA ? k : n; }

    BMM_INLINE int64_t batch_count() const { return extent_product(0, batch_rank); }
    BMM_INLINE int64_t reduce_count() const { return extent_product(batch_rank, batch_rank + reduce_rank); }

    BMM_INLINE bool is_ragged() const {
        return addressing >= Addressing::kRaggedM && addressing <= Addressing::kRaggedK;
    }
    BMM_INLINE bool has_pointer_arrays() const {
        return addressing == Addressing::kPointerArray || addressing == Addressing::kGrouped;
    }

    BMM_INLINE bool is_empty() const { return m == 0 || n == 0 || has_zero_extent(0, batch_rank); }
    BMM_INLINE bool reads_inputs() const {
        return k != 0 && (alpha.re != 0 || alpha.im != 0) &&
               !has_zero_extent(batch_rank, batch_rank + reduce_rank);
    }
    BMM_INLINE bool reads_addend() const { return beta.re != 0 || beta.im != 0; }

    // Whether there is nothing but c = alpha * (A @ B) + beta * c.
    BMM_INLINE bool is_plain() const {
        return (operand[kAddend].type | operand[kBias].type | operand[kScaleA].type | operand[kScaleB].type |
                operand[kScaleC].type | activation) == 0;
    }

    // In batch-invariant mode a scale with stride 0 counts as changing if the same values, dense, would. It
    // then has a block above 1 along k.
    BMM_INLINE bool scale_a_changes_along_k() const {
        return has(kScaleA) && (operand[kScaleA].col_stride != 0 || block_a[1] > 1);
    }
    BMM_INLINE bool scale_b_changes_along_k() const {
        return has(kScaleB) && (operand[kScaleB].row_stride != 0 || block_b[0] > 1);
    }

    // Whether a scale changes within one output's sum. If not, both scales can be applied to the finished
    // sum.
    BMM_INLINE bool scales_within_sum() const {
        bool varies = scale_a_changes_along_k() || scale_b_changes_along_k();
        BMM_KEEP_LOOP
        for (int d = batch_rank; d < batch_rank + reduce_rank; ++d) {
            varies = varies || dimension[d].stride[kScaleA] != 0 || dimension[d].stride[kScaleB] != 0;
        }
        return varies;
    }

    // The type in which products are summed. The epilogue is in the same type, except after an i32 sum: then
    // it is in f64 for an i32 output, and else in f32. See long_sums.hpp for sums that outgrow it.
    BMM_INLINE bmm_dtype sum_type() const {
        if (!widens_to_f32(a().type)) return a().type;
        if (!has_integer_inputs()) return BMM_F32;
        if (!scales_within_sum()) return BMM_I32;
        return c().type == BMM_I32 ? BMM_F64 : BMM_F32;
    }

private:
    BMM_INLINE bool has_zero_extent(int first, int end) const {
        for (int d = first; d < end; ++d) {
            if (dimension[d].extent == 0) return true;
        }
        return false;
    }

    BMM_INLINE int64_t extent_product(int first, int end) const {
        int64_t product = 1;
        BMM_KEEP_LOOP
        for (int d = first; d < end; ++d) product *= dimension[d].extent;
        return product;
    }
};

// The largest power of two, up to 16, that divides the byte address of every line of an operand, a line being
// a row or a column with unit stride. For pointer arrays it leaves out the entries, which only the device can
// see.
BMM_INLINE int line_alignment(const Problem& problem, Role role) {
    const Operand& operand = problem.operand[role];
    if (operand.row_stride != 1 && operand.col_stride != 1) return alignment_of(operand.type);
    uint64_t elements = operand.col_stride == 1 ? operand.row_stride : operand.col_stride;
    uint64_t bytes = 16;
    if (role > kC || !problem.has_pointer_arrays()) {
        for (int d = 0; d < problem.batch_rank + problem.reduce_rank; ++d)
            elements |= problem.dimension[d].stride[role];
        bytes |= reinterpret_cast<uintptr_t>(operand.data);
    }
    bytes |= elements << size_shift(operand.type);
    return static_cast<int>(bytes & (0 - bytes));
}

// The start of A, B or C in item `index` of a pointer array. Always find it this way: the entry for a vector
// with a negative increment is, as in BLAS, the address of its last element.
BMM_INLINE void* array_entry(const Problem& problem, Role role, int64_t index) {
    const Operand& operand = problem.operand[role];
    int64_t first = 0;
    if (operand.row_stride < 0) first += (1 - problem.rows_of(role)) * operand.row_stride;
    if (operand.col_stride < 0) first += (1 - problem.columns_of(role)) * operand.col_stride;
    return advance(static_cast<void* const*>(operand.data)[index], operand.type, first);
}

// Where a ragged product's group starts; the group after the last gives the last one's end.
BMM_INLINE int64_t ragged_offset(const Problem& problem, int64_t group) {
    const RaggedOffsets& offsets = problem.offsets;
    const int64_t index = group * offsets.stride;
    const int64_t value = offsets.type == BMM_I32 ? static_cast<const int32_t*>(offsets.data)[index]
                                                  : static_cast<const int64_t*>(offsets.data)[index];
    const int64_t extent = problem.addressing == Addressing::kRaggedM   ? problem.m
                           : problem.addressing == Addressing::kRaggedN ? problem.n
                                                                        : problem.k;
    return value < 0 ? 0 : value > extent ? extent : value;
}

}  // namespace bmm
