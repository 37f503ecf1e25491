// How a product is cut into parts whose converted inputs fit in scratch.
#include <doctest/doctest.h>

#include <utility>

#include "cuda/families/converted/parts.hpp"
#include "cuda/panel_kernel.hpp"
#include "cuda_products.hpp"

using namespace bmm;
using namespace bmm::test;

namespace {

bool is_same_panel(const cuda::Conversion& one, const cuda::Conversion& other) {
    return one.source == other.source && one.scales == other.scales && one.runs == other.runs &&
           one.along.first == other.along.first && one.across.first == other.across.first;
}

}  // namespace

TEST_CASE("converted parts cover the output, stay in scratch, and find the panels that they need") {
    for (const std::string text :
         {"4096x14336x4096 f32 b=bf16 NT", "5000x3001x4099 f16 b=bf16 TN",
          "7x9x300x500x2000 f16 b=bf16 share-a", "3x3000x3000x4096 f16 b=i8 scale-32 scale-a",
          "5x4x700x900x3000 bf16 b=f32 reduce", "8x100x1000x4096 f32 b=f16 ragged",
          "8x1000x1000x4096 f16 b=bf16 ragged-k"}) {
        CAPTURE(text);
        const ShapeProblem whole(bench::parse_shape(text));
        const cuda::ConvertedParts parts(whole.problem);
        REQUIRE(parts.fit());
        CHECK(parts.count() > 1);
        const auto outputs_of = [](const Problem& problem) {
            return problem.batch_count() * problem.m * problem.n;
        };
        char* const scratch = static_cast<char*>(cuda::stand_in_for_scratch());
        int64_t outputs = 0;
        for (int64_t part = 0; part < parts.count(); ++part) {
            outputs += outputs_of(parts.product(part, scratch));
            uintptr_t end = reinterpret_cast<uintptr_t>(scratch);
            for (const Role input : {kA, kB}) {
                if (!parts.converts(input)) continue;
                const cuda::Conversion job = parts.conversion(input, part, scratch);
                CHECK(is_same_panel(
                    job, parts.conversion(input, part - part % parts.parts_for_panel(input), scratch)));
                CHECK(reinterpret_cast<uintptr_t>(job.to) >= end);
                end = reinterpret_cast<uintptr_t>(job.to) + sizeof(float) * cuda::kConvertedRun * job.runs;
            }
            CHECK(std::cmp_less_equal(end - reinterpret_cast<uintptr_t>(scratch), parts.scratch_bytes()));
        }
        CHECK(outputs == outputs_of(whole.problem));
    }
}
