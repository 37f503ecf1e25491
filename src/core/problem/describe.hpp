// Turns each kind of call into a Problem, validating in the caller's terms so that messages name its
// arguments.
#pragma once

#include <vector>

#include "core/problem/problem.hpp"
#include "core/problem/view.hpp"

namespace bmm {

// bmm_matmul_options, checked on their own and merged with the context's settings.
struct ProductOptions {
    const char* kernel = nullptr;
    int64_t split_k = 0;
    bmm_precision precision = BMM_PRECISION_FULL;
    bool batch_invariant = false;
    bool has_epilogue = false;  // any of the fields from here on is set
    bmm_activation activation = BMM_ACTIVATION_NONE;
    uint32_t flags = 0;
    double alpha_imag = 0, beta_imag = 0;
    const View* tensor[kRoleCount] = {};
    int64_t block_a[2] = {1, 1}, block_b[2] = {1, 1};
};

// What the caller calls each operand.
using OperandNames = const char* const[3];
inline constexpr OperandNames kMatrixNames = {"a", "b", "c"};
inline constexpr OperandNames kGemvNames = {"a", "x", "y"};

struct TensorCall {
    double alpha, beta;
    const View &a, &b, &c;
    PackedOperand packed{};  // if b is
};

struct BlasMatrix {
    const void* data;
    bmm_dtype type;
    int64_t ld;  // or a vector's increment
    int64_t batch_stride;
};

struct GemmCall {
    bmm_layout layout;
    bmm_transpose trans_a, trans_b;
    int64_t m, n, k;
    Complex<double> alpha, beta;
    BlasMatrix a, b, c;
    int64_t batch;
    Addressing addressing;  // strided, or pointer arrays with batch strides of 1
};

struct GemvCall {
    bmm_layout layout;
    bmm_transpose trans;
    int64_t m, n;
    Complex<double> alpha, beta;
    BlasMatrix a, x, y;
    int64_t batch;
    Addressing addressing;
};

struct GroupedCall {
    bmm_layout layout;
    const bmm_gemm_group* groups;
    int64_t group_count;
    BlasMatrix a, b, c;  // only their pointer arrays and types
};

void describe_matmul(const TensorCall& call, const ProductOptions& options, Problem& problem);
void describe_ragged(const TensorCall& call, const View& offsets, const ProductOptions& options,
                     Problem& problem);
void describe_gemm(const GemmCall& call, const ProductOptions& options, Problem& problem);
void describe_gemv(const GemvCall& call, const ProductOptions& options, Problem& problem);
// The problem points into `groups`. If it `merges_equal_groups`, most that repeat the one before join it.
void describe_groups(const GroupedCall& call, const ProductOptions& options, bool merges_equal_groups,
                     Problem& problem, std::vector<Group>& groups);

}  // namespace bmm
