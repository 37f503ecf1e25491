#include "dispatch/tuning/signature.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "core/weights/layout.hpp"

namespace bmm {
namespace {

// Such as "packed:u4:32:zeros", with the terms that share a scale.
std::string weights_text(const WeightLayout& layout) {
    const Plane& finest = layout.plane[layout.has(kScaleFactors) ? kScaleFactors : kScalePlane];
    return fmt::format("packed:{}{}{}{}",
                       layout.codes == Codes::kNibble ? "u4"
                       : layout.codes == Codes::kFp4  ? "e2m1"
                                                      : name_of(type_of(layout.codes)),
                       finest.present() ? fmt::format(":{}", finest.term_block) : "",
                       layout.has(kZeroPlane) ? ":zeros" : "", layout.has(kOffsetPlane) ? ":offsets" : "");
}

std::string operand_text(const Problem& problem, Role role) {
    if (role == kB && problem.is_packed()) return weights_text(*problem.packed.layout);
    const Operand& operand = problem.operand[role];
    const char* const order = operand.col_stride == 1 ? "row" : operand.row_stride == 1 ? "col" : "strided";
    return fmt::format("{}:{}:{}{}", name_of(operand.type), order, line_alignment(problem, role),
                       is_shared(problem, role) ? ":shared" : "");
}

// Returns the length of the signature's part that holds them.
template <class Action>
size_t for_each_size(std::string_view signature, Action action) {
    const std::string_view sizes = signature.substr(0, signature.find(' '));
    for (const char* at = sizes.begin(); at < sizes.end(); ++at) {
        uint64_t size = 0;
        const auto [end, error] = std::from_chars(at, sizes.end(), size);
        if (error != std::errc()) continue;
        action(size);
        at = end - 1;
    }
    return sizes.size();
}

}  // namespace

std::string signature_of(const Problem& problem) {
    constexpr const char* kAddressings[] = {"",          " pointers", " ragged_m",
                                            " ragged_n", " ragged_k", " grouped"};
    constexpr const char* kPrecisions[] = {"", "", " tf32", " tf32x3", " int16", " int8"};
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

std::string neighbourhood_of(std::string_view signature) {
    std::string text;
    const size_t length =
        for_each_size(signature, [&](uint64_t size) { text += fmt::format("{} ", rounded_size(size)); });
    return text += signature.substr(length);
}

uint64_t hash_of_neighbourhood(std::string_view signature) {
    uint64_t hash = 0;
    for_each_size(signature, [&](uint64_t size) { hash = hash_with_size(hash, size); });
    return hash;
}

bool is_shared(const Problem& problem, Role role) {
    return !problem.is_ragged() &&
           std::any_of(problem.dimension, problem.dimension + problem.batch_rank,
                       [=](const BatchDimension& dimension) { return dimension.stride[role] == 0; });
}

}  // namespace bmm
