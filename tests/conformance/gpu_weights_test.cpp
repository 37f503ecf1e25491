// The GPU's kernels for quantised weights, beyond one tile and one panel, and what they read.
#include "harness/storages.hpp"
#include "harness/test.hpp"
#include "sim/control.h"

namespace conformance {
namespace {

const Storage kU4{BMM_WEIGHTS_U4}, kFp4{BMM_WEIGHTS_E2M1};

template <class Test>
void for_each_gpu(Test test) {
    FOR_EACH_DEVICE(device) {
        if (device.is_gpu()) {
            test(device);
        } else {
            skip("it is about a GPU's kernels");
        }
    }
}

// Unless the GPU is too old for the kernel.
void check_forced(const Device& device, const Case& spec) {
    const Product product(device, spec);
    const bmm_status status = product.call();
    if (status == BMM_ERROR_UNSUPPORTED && contains(bmm_last_error(), "sm_")) return skip(bmm_last_error());
    check_outcome(product, status);
}

bmm_sim_launch launch_of(const Device& device, const Case& spec) {
    check(device, spec);
    const Product product(device, spec);
    must(product.call());
    must(bmm_stream_synchronize(device.stream()));
    bmm_sim_launch launch;
    REQUIRE(BMM_SIM_FIND(bmm_sim_last_launch)(&launch));
    return launch;
}

}  // namespace

TEST_CASE("up to 16 rows, each packed weight is read once, and without bank conflicts" *
          doctest::test_suite("counters") * unless_one_kernel()) {
    for_each_gpu([](const Device& device) {
        if (!device.is_simulated()) return skip("only the simulator has counters");
        const std::pair<Storage, double> bytes_for_each_weight[] = {
            {in_groups(kU4, 32, BMM_F16), 0.5 + 2.0 / 32},
            {in_groups(kU4, 128, BMM_F16, BMM_U8), 0.5 + 3.0 / 128},
            {in_groups(kFp4, 16, BMM_F8E4M3), 0.5 + 1.0 / 16},
            {in_groups(dense(BMM_U8), 32, BMM_F16, BMM_U8), 1 + 3.0 / 32}};
        for (const auto& [storage, bytes] : bytes_for_each_weight) {
            for (const int64_t m : {1, 16}) {
                constexpr int64_t kColumns = 128, kSectorBytes = 32;
                Case spec = with_weights({.types = all(BMM_F16),
                                          .m = m,
                                          .n = kColumns,
                                          .k = 512,
                                          .split_k = 1,
                                          .kernel = "weights_f16_16"},
                                         storage);
                INFO(describe(spec));
                const bmm_sim_launch launch = launch_of(device, spec);
                const double ideal = static_cast<double>(spec.k) *
                                     (kColumns * bytes + static_cast<double>(2 * m)),
                             moved = static_cast<double>(launch.load_sectors * kSectorBytes);
                CHECK_GE(moved, ideal);
                CHECK_LE(moved, 1.15 * ideal);
                spec.k *= 2;
                CHECK_EQ(launch_of(device, spec).bank_conflicts, launch.bank_conflicts);
            }
        }
    });
}

TEST_SUITE_BEGIN("products" * unless_one_kernel());

TEST_CASE("the tiles for packed codes are right across their edges, pieces and rings") {
    for_each_gpu([](const Device& device) {
        const std::pair<const char*, bmm_dtype> kernels[] = {{"weights_f16_16", BMM_F8E4M3},
                                                             {"weights_f16_64", BMM_F16},
                                                             {"weights_bf16_16", BMM_BF16},
                                                             {"weights_bf16_64", BMM_BF16},
                                                             {"weights_f32_16", BMM_F32}};
        for (const auto& [kernel, type] : kernels) {
            for (const Storage& storage :
                 {in_groups(kU4, 256, BMM_BF16, BMM_I32), in_groups(kFp4, 32, BMM_F8E8M0),
                  in_groups(dense(BMM_I8), 16, BMM_F16, BMM_I8)}) {
                check_forced(device, with_weights({.types = {type, BMM_F32, BMM_F32},
                                                   .m = contains(kernel, "64") ? 67 : 19,
                                                   .n = 133,
                                                   .k = 1160,
                                                   .bias = {BMM_F32, kColumns},
                                                   .split_k = 2,
                                                   .kernel = kernel},
                                                  storage));
            }
        }
    });
}

TEST_CASE("weights that are exact in 16 bits are widened for the dense kernels") {
    for_each_gpu([](const Device& device) {
        for (const bmm_dtype type : {BMM_F16, BMM_BF16}) {
            const Case layer{.types = {type, BMM_I8, type},
                             .m = 40,
                             .n = 77,
                             .k = 100,
                             .bias = {type, kColumns},
                             .kernel = "weights_widened"};
            for (const Storage& storage :
                 {in_groups(kU4, 0, BMM_F16, BMM_U8), in_groups(kFp4, 16, BMM_F8E4M3),
                  in_groups(kFp4, 0, BMM_F32), in_groups(dense(BMM_I8), 0, BMM_F32, BMM_I8),
                  in_groups(dense(BMM_F8E4M3), 0, BMM_F32)})
                check(device, with_weights(layer, storage));
            unsigned order = 0;
            for (const bmm_dtype stored : {BMM_I8, BMM_U8, BMM_F8E4M3, BMM_F8E5M2}) {
                for (const Padding padding : {Padding::kAligned, Padding::kOdd}) {
                    Case spec = layer;
                    spec.types.b = stored;
                    spec.scale_a = {BMM_F32, kRows}, spec.scale_b = {BMM_F32, kColumns};
                    spec.order(order++);
                    spec.pad(padding);
                    check(device, spec);
                }
            }
            for (const Storage& inexact : {in_groups(kU4, 32, BMM_F16), in_groups(kU4, 0, BMM_F16, BMM_F32)})
                CHECK_UNSUPPORTED(Product(device, with_weights(layer, inexact)).call(), "exact");
        }
    });
}

// Scratch has room for 256 columns of so long a sum.
TEST_CASE("each panel of widened weights gets its own columns of C, bias and scales") {
    for_each_gpu([](const Device& device) {
        const Case spec{.types = {BMM_F16, BMM_I8, BMM_F32},
                        .m = 17,
                        .n = 264,
                        .k = 32768,
                        .b = {.transposed = true},
                        .beta = 1,
                        .bias = {BMM_F32, kColumns},
                        .scale_b = {BMM_F32, kColumns, 0, 2},
                        .kernel = "weights_widened",
                        .data = Data::kExact};
        check(device, spec);
    });
}

TEST_CASE("u8 runs on the fast kernels for bytes") {
    for_each_gpu([](const Device& device) {
        for (const Types& types :
             {Types{BMM_U8, BMM_I8, BMM_I32}, Types{BMM_I8, BMM_U8, BMM_F32}, all(BMM_U8)})
            check(device, {.types = types,
                           .m = 20,
                           .n = 70,
                           .k = 200,
                           .alpha = types.c == BMM_U8 ? 0x1p-14 : 1,
                           .kernel = "skinny_i8_16"});
        check(
            device,
            {.types = {BMM_F16, BMM_U8, BMM_F32}, .m = 9, .n = 70, .k = 200, .kernel = "skinny_f16_8bit_16"});
        check_forced(device, {.types = {BMM_BF16, BMM_U8, BMM_F32},
                              .m = 9,
                              .n = 70,
                              .k = 200,
                              .kernel = "skinny_bf16_8bit_16"});
        check(device, {.types = {BMM_F32, BMM_U8, BMM_F32}, .n = 64, .k = 256, .kernel = "gemv_axpy_8bit"});
        check(device, {.types = {BMM_U8, BMM_F16, BMM_F32}, .n = 64, .k = 256, .kernel = "gemv_axpy_f16"});
    });
}

TEST_SUITE_END();

}  // namespace conformance
