// What keeps mixed types and unusual scale blocks off the GPU's generic kernel, at sizes beyond the sweep's.
#include "harness/storages.hpp"
#include "harness/test.hpp"

namespace conformance {
namespace {

// Scratch has room for 63 rows or columns of so long a sum, so they are cut into panels of 32.
// It has room for two such panels if the sum is a little shorter.
constexpr int64_t kLong = (1 << 17) + 4;

void check_converted(Case spec) {
    spec.kernel = "converted_f32";
    spec.data = Data::kExact;
    FOR_EACH_DEVICE(device) {
        if (device.is_gpu()) {
            check(device, spec);
        } else {
            skip("it is about a GPU's kernels");
        }
    }
}

}  // namespace

TEST_SUITE_BEGIN("products" * unless_one_kernel());

TEST_CASE("each panel of a converted input gets its own part of C, bias and scales") {
    check_converted({.types = {BMM_F32, BMM_BF16, BMM_F32},
                     .m = 2,
                     .n = 65,
                     .k = kLong,
                     .b = {.transposed = true},
                     .beta = 1,
                     .bias = {BMM_F32, kColumns},
                     .scale_b = {BMM_F32, kColumns, 0, 2}});
}

TEST_CASE("two converted inputs are cut along both rows and columns") {
    check_converted({.types = {BMM_F16, BMM_BF16, BMM_F32},
                     .m = 35,
                     .n = 34,
                     .k = kLong - 8,
                     .a = {.transposed = true},
                     .beta = 1,
                     .addend = {BMM_F16, kEverything},
                     .scale_a = {BMM_F32, kRows},
                     .scale_c = {BMM_F32, kRows | kColumns}});
}

TEST_CASE("the converted weights of ragged groups are cut along their columns") {
    check_converted({.form = Form::kRaggedM,
                     .types = {BMM_F32, BMM_F16, BMM_F32},
                     .m = 5,
                     .n = 33,
                     .k = kLong - 8,
                     .bias = {BMM_F32, kColumns | kBatch},
                     .offsets = {0, 2, 5}});
}

TEST_CASE("short scale blocks on two 8-bit inputs use tensor cores at any number of rows") {
    FOR_EACH_DEVICE(device) {
        if (!device.is_gpu()) {
            skip("it is about a GPU's kernels");
            continue;
        }
        for (const bmm_dtype type : {BMM_F8E4M3, BMM_I8}) {
            check(device, {.types = {type, type, BMM_F32},
                           .m = 50,
                           .n = 140,
                           .k = 200,
                           .b = {.transposed = true},
                           .scale_a = {BMM_F32, kEverything, 1, 32},
                           .scale_b = {BMM_F32, kEverything, 64, 1},
                           .kernel = "skinny_8bit_16"});
        }
    }
}

TEST_CASE("a batch of converted inputs is cut between items, with their block scales") {
    check_converted({.types = {BMM_F16, BMM_I8, BMM_F32},
                     .m = 2,
                     .n = 20,
                     .k = kLong,
                     .batch = {3},
                     .a = {.shared = 1},
                     .beta = 1,
                     .bias = {BMM_F32, kBatch},
                     .scale_b = {BMM_F32, kEverything, 24, 1}});
}

TEST_CASE("packed weights that no tile reads are decoded once for all rows") {
    check_converted(with_weights({.types = all(BMM_BF16), .m = 70, .n = 37, .k = 96, .batch = {2}},
                                 in_groups({BMM_WEIGHTS_U4}, 24, BMM_F16, BMM_U8)));
}

TEST_SUITE_END();

}  // namespace conformance
