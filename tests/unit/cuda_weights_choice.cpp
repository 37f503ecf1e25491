// The choice of a kernel for quantised weights, on GPUs that need not be here.
#include <doctest/doctest.h>

#include "core/weights/describe_packing.hpp"
#include "cuda_products.hpp"

using namespace bmm;
using namespace bmm::test;

namespace {

constexpr int64_t kSide = 8192;

// Rows of bf16 times kSide x kSide weights.
Problem layer(int64_t rows) {
    return ShapeProblem(bench::parse_shape(std::to_string(rows) + "x8192x8192 bf16 NT")).problem;
}

std::string kernel_for(const Problem& problem, int architecture) {
    return GpuChoice(gpu(architecture))->by_default(problem).candidate.kernel->name;
}

struct FourBits {
    bmm_weight_format format;
    int64_t block;
    bmm_dtype scale;
};

std::string kernel_for(int64_t rows, const FourBits& stored, int architecture, bool is_invariant = false) {
    alignas(16) static char unread;
    const View data{&unread, BMM_U8, 2, {kSide, kSide / 2}, {kSide / 2, 1}};
    const int64_t blocks = ceil_div(kSide, stored.block);
    const View scale{&unread, stored.scale, 2, {kSide, blocks}, {blocks, 1}};
    const WeightLayout layout =
        describe_packing({data, stored.format, 0, {1, stored.block}, &scale, nullptr}, true).layout;
    Problem problem = layer(rows);
    problem.operand[kB] = {&unread, 0, 0, BMM_PACKED, false};
    problem.packed = {&layout, hash_of(layout), layout.counts_as};
    problem.batch_invariant = is_invariant;
    return kernel_for(problem, architecture);
}

}  // namespace

TEST_CASE("packed codes get the tile that suits their rows, and many rows get a dense kernel if they can") {
    const FourBits grouped{BMM_WEIGHTS_U4, 128, BMM_F16}, by_column{BMM_WEIGHTS_U4, kSide, BMM_F16},
        mxfp4{BMM_WEIGHTS_E2M1, 32, BMM_F8E8M0};
    for (const int architecture : {80, 89, 90, 120}) {
        CAPTURE(architecture);
        for (const FourBits& stored : {grouped, by_column, mxfp4}) {
            for (const int64_t rows : {1, 16})
                CHECK(kernel_for(rows, stored, architecture) == "weights_bf16_16");
            CHECK(kernel_for(4096, stored, architecture, true).starts_with("weights_bf16"));
        }
        CHECK(kernel_for(4096, {BMM_WEIGHTS_U4, 24, BMM_F16}, architecture) == "converted_f32");
    }
    for (const int architecture : {80, 90}) {
        CAPTURE(architecture);
        CHECK(kernel_for(4096, grouped, architecture) == "weights_bf16_64");
        for (const FourBits& exact : {by_column, mxfp4})
            CHECK(kernel_for(4096, exact, architecture) == "weights_widened");
    }
}

TEST_CASE("8-bit weights are streamed for a few rows, and widened once for many") {
    for (const int architecture : {80, 90}) {
        for (const bmm_dtype type : {BMM_I8, BMM_U8, BMM_F8E4M3}) {
            CAPTURE(architecture);
            Problem few = layer(16), many = layer(4096);
            few.operand[kB].type = many.operand[kB].type = type;
            CHECK(kernel_for(few, architecture) == "skinny_bf16_8bit_16");
            CHECK(kernel_for(many, architecture) == "weights_widened");
        }
    }
}
