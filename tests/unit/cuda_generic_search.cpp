// Searches random legal calls for those that fall to the GPU's generic kernels.
#include <doctest/doctest.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "cuda_products.hpp"
#include "shapes/any_call.hpp"

using namespace bmm;
using namespace bmm::test;

namespace {

// Of those that "What is slow" in docs/fast-paths.md lists, or null.
const char* slow_kind(const Problem& problem, const Estimate& estimate) {
    constexpr double kFewLaunchesSeconds = 20e-6;
    constexpr int64_t kMostTermsForWidePanels = 1 << 14, kSmallSide = 32;
    const bmm_dtype a = problem.a().type, b = problem.b().type;
    if (problem.k == 0) return "nothing to multiply";
    if (problem.has_integer_inputs() && problem.sum_type() == BMM_F64) return "block scales into i32";
    if (problem.sum_type() == BMM_F32 && (a != b || problem.scales_within_sum())) {
        if (problem.batch_invariant) return "mixed or scaled, batch-invariant";
        if (problem.has_pointer_arrays()) return "mixed or scaled, pointer arrays or groups";
        if (estimate.seconds < kFewLaunchesSeconds) return "mixed or scaled, too short for a second launch";
        const int64_t matrices = problem.is_ragged() ? problem.batch_count() : problem.reduce_count();
        if (matrices * problem.k > kMostTermsForWidePanels) return "mixed or scaled, too large for scratch";
        return estimate.pieces > 1 ? "mixed or scaled, a sum that must be split" : nullptr;
    }
    if (problem.reduce_rank > 0 && (a == BMM_U8 || b == BMM_U8)) return "u8, reduced";
    return size_of(a) == 1 && std::min(problem.m, problem.n) <= kSmallSide ? "small 8-bit items" : nullptr;
}

// The work of the search on a CPU, times this, takes a GPU some microseconds or milliseconds.
constexpr double kScale = 256;

bench::Shape draw_call(int64_t index) {
    constexpr int64_t kMostGroups = 256;  // each is laid out on the host
    bench::Shape shape = bench::any_call(1, index, kScale);
    if (shape.has_groups()) shape.batch[0] = std::min(shape.batch[0], kMostGroups);
    return shape;
}

Candidate choose(const GpuChoice& choice, const bench::Shape& shape) {
    return choice->by_default(ShapeProblem(shape).problem).candidate;
}

bool is_generic(const Candidate& candidate) {
    return std::string_view(candidate.kernel->name).starts_with("generic");
}

}  // namespace

TEST_CASE("among random calls, only the kinds that the manual calls slow fall to a generic kernel") {
    constexpr int kCalls = 4000;
    struct Tally {
        int calls;
        double log_of_ratios;
    };
    for (const int architecture : {80, 90}) {
        const GpuChoice choice(gpu(architecture, false));
        std::map<std::string, Tally> kinds;
        int products = 0;
        for (int index = 0; index < kCalls; ++index) {
            const bench::Shape shape = draw_call(index);
            if (shape.copy) continue;
            ++products;
            const ShapeProblem call(shape);
            const Candidate chosen = choice->by_default(call.problem).candidate;
            if (!is_generic(chosen)) continue;
            const char* const kind = slow_kind(call.problem, chosen.estimate);
            CHECK_MESSAGE(kind != nullptr, to_string(shape), " on sm_", architecture);
            const bench::Shape plain{.batch = shape.batch, .m = shape.m, .n = shape.n, .k = shape.k};
            Tally& tally = kinds[kind != nullptr ? kind : "unlisted"];
            ++tally.calls;
            tally.log_of_ratios += std::log(chosen.estimate.seconds / choose(choice, plain).estimate.seconds);
        }
        fmt::print("sm_{}: calls on generic among {}, and their estimate over plain f32's\n", architecture,
                   products);
        for (const auto& [kind, tally] : kinds)
            fmt::print("{:6}{:8.1f}  {}\n", tally.calls, std::exp(tally.log_of_ratios / tally.calls), kind);
    }
}

TEST_CASE("large products of mixed types, or with unusual scale blocks, stay off the generic kernel") {
    const std::pair<const char*, std::string> expected[] = {
        {"2048x8192x4096 f32 b=bf16 NT", "converted_f32"},
        {"2048x4096x4096 f16 b=bf16", "converted_f32"},
        {"8x512x4096x4096 f32 b=f16 NT ragged", "converted_f32"},
        {"1048576x4x4x4 e4m3", "converted_f32"},
        {"2048x4096x4096 e4m3 NT scale-32", "skinny_8bit_16"},
        {"2048x4096x4096 f32 b=i8 NT scale-b", "skinny_f32_8bit_16"}};
    for (const int architecture : {80, 90}) {
        const GpuChoice choice(gpu(architecture));
        for (const auto& row : expected) {
            INFO(std::string(row.first), " on sm_", architecture);
            CHECK(choose(choice, bench::parse_shape(row.first)).kernel->name == row.second);
        }
    }
}
