#include "dispatch/signature.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace bmm {
namespace {

std::string operand_text(const Problem& problem, Role role) {
    const Operand& operand = problem.operand[role];
    const char* const order = operand.col_stride == 1 ? "row" : operand.row_stride == 1 ? "col" : "strided";
    const bool shared =
        !problem.is_ragged() &&
        std::any_of(problem.dimension, problem.dimension + problem.batch_rank,
                    [=](const BatchDimension& dimension) { return dimension.stride[role] == 0; });
    return fmt::format("{}:{}:{}{}", name_of(operand.type), order, line_alignment(problem, role),
                       shared ? ":shared" : "");
}

}  // namespace

std::string signature_of(const Problem& problem) {
    constexpr const char* kAddressings[] = {"",          " pointers", " ragged_m",
                                            " ragged_n", " ragged_k", " grouped"};
    constexpr const char* kPrecisions[] = {"", "", " tf32", " tf32x3"};
    constexpr const char* kActivations[] = {"", " relu", " gelu", " gelu_tanh", " silu"};
    std::string text =
        fmt::format("{}x({},{},{}) a={} b={} c={}{}{}{}", problem.batch_count(), problem.m, problem.n,
                    problem.k, operand_text(problem, kA), operand_text(problem, kB),
                    operand_text(problem, kC), kAddressings[static_cast<int>(problem.addressing)],
                    kPrecisions[problem.precision], kActivations[problem.activation]);
    if (problem.reduce_rank > 0) text += fmt::format(" reduce={}", problem.reduce_count());
    if (problem.reads_addend()) text += " beta";
    if (problem.has(kBias)) text += " bias";
    if (problem.has(kScaleA) || problem.has(kScaleB))
        text += problem.scales_within_sum() ? " block_scales" : " scales";
    if (problem.has(kScaleC)) text += " scale_c";
    if (problem.batch_invariant) text += " invariant";
    if (problem.split_k != 0) text += fmt::format(" split_k={}", problem.split_k);
    return text;
}

}  // namespace bmm
