// What matrix units and dot instructions must not change. They flush subnormal bf16 numbers, ignore the
// rounding mode, and add in an order of their own, so their kernels choose between them and multiply-adds.
#include <cfenv>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "harness/everywhere.hpp"
#include "harness/storages.hpp"
#include "harness/test.hpp"

namespace conformance {
namespace {

Case plain(Case spec) {
    spec.types = {BMM_BF16, BMM_BF16, BMM_F32};
    return spec;
}

Case packed(const Case& spec) {
    return with_weights(plain(spec), dense(BMM_BF16));
}

// On x86 a program may set the vector unit's mode alone, which fegetround() does not see.
void set_rounding(int mode) {
#ifdef __x86_64__
    _MM_SET_ROUNDING_MODE(static_cast<unsigned>(mode) << 3);
#else
    std::fesetround(mode);
#endif
}

// Calls action(kernel) for each kernel of an instruction for bf16 that accepts the product.
void for_each_bf16_kernel(const Device& device, Product& product,
                          const std::function<void(const std::string&)>& action) {
    for (const std::string& kernel : device.kernels()) {
        if (!kernel.starts_with(product.spec().is_packed() ? "weights_bf16_" : "packed_bf16_")) continue;
        INFO("kernel ", kernel);
        product.force(kernel);
        product.upload();
        action(kernel);
    }
}

}  // namespace

TEST_SUITE_BEGIN("products" * unless_one_kernel());

TEST_CASE("with one subnormal bf16 input, the number of threads never changes the bits") {
    if (cpu_under_test() == nullptr) return;
    for (const Device& single : variants_of("cpu", {.threads = 1})) {
        // Threads cut the first by columns and the second by rows, so only some of them meet the number.
        for (const Case& spec :
             {plain({.m = 30, .n = 500, .k = 300}), packed({.m = 400, .n = 100, .k = 130})}) {
            Product product(single, spec);
            (spec.is_packed() ? product.a() : product.b()).set({}, 37, 70, 0x1p-130);
            for_each_bf16_kernel(single, product, [&](const std::string& kernel) {
                const Bytes expected = check(product);
                for (const int64_t threads : {2, 4}) {
                    for (const Device& device : variants_of("cpu", {.threads = threads})) {
                        if (device.kernels() != single.kernels()) continue;
                        product.upload();
                        CHECK_OK(product.call(device.stream()));
                        CHECK_EQ(bmm_last_kernel(), kernel);
                        CHECK_MESSAGE((product.bits() == expected), threads, " threads: ", describe(spec));
                    }
                }
            });
        }
    }
}

TEST_CASE("sums of bf16 follow the thread's rounding mode") {
    if (cpu_under_test() == nullptr) return;
    for (const Device& device : variants_of("cpu", {.threads = 2})) {
        for (const Case& spec : {plain({.m = 35, .n = 37, .k = 40}), packed({.m = 35, .n = 37, .k = 40})}) {
            // Each sum is 1 + 2^-30 in even rows, and its negative in odd ones.
            Product product(device, spec);
            product.a().assign([](int64_t, int64_t row, int64_t term) {
                return (row % 2 == 0 ? 1 : -1) * (term == 3 ? 1 : term == 38 ? 0x1p-30 : 0);
            });
            Array& b = spec.is_packed() ? product.checkpoint().data() : product.b();
            b.assign([](int64_t, int64_t, int64_t) { return 1.0; });
            if (spec.is_packed()) product.repack();
            for_each_bf16_kernel(device, product, [&](const std::string& /*kernel*/) {
                for (const int mode : {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}) {
                    set_rounding(mode);
                    const bmm_status status = product.call();
                    set_rounding(FE_TONEAREST);
                    CHECK_OK(status);
                    const Bytes bits = product.bits();
                    int wrong = 0;
                    for (int64_t at = 0; at < spec.m * spec.n; ++at) {
                        const bool is_positive = at / spec.n % 2 == 0;
                        const double size = mode == (is_positive ? FE_UPWARD : FE_DOWNWARD) ? 1 + 0x1p-23 : 1;
                        wrong += decode(BMM_F32, &bits[4 * at]) == (is_positive ? size : -size) ? 0 : 1;
                    }
                    CHECK_MESSAGE(wrong == 0, "mode ", mode, ": ", describe(spec));
                }
            });
        }
    }
}

TEST_CASE("in batch-invariant mode, every kernel that takes the packed weights gives the same bits") {
    if (cpu_under_test() == nullptr) return;
    for (const Device& device : variants_of("cpu", {.threads = 2})) {
        for (const Storage& storage : usual_storages()) {
            Product product(device, with_weights({.types = {BMM_BF16, BMM_F32, BMM_F32},
                                                  .m = 35,
                                                  .n = 37,
                                                  .k = 300,
                                                  .precision = BMM_PRECISION_INT8,
                                                  .invariant = BMM_ON},
                                                 storage));
            const Bytes expected = check(product);
            for (const std::string& kernel : device.kernels()) {
                if (!kernel.starts_with("weights_")) continue;
                product.force(kernel);
                product.upload();
                const bmm_status status = product.call();
                if (status == BMM_ERROR_UNSUPPORTED) continue;
                CHECK_OK(status);
                CHECK_MESSAGE((product.bits() == expected), describe(product.spec()));
            }
        }
    }
}

TEST_CASE("a matrix unit is chosen for many rows against packed weights, and vectors for one") {
    if (cpu_under_test() == nullptr) return;
    const auto has_unit = [](const std::string& kernel) {
        return kernel.ends_with("amx") || kernel.ends_with("i8mm") || kernel.ends_with("neonbf16");
    };
    int units = 0;
    for (const Device& device : variants_of("cpu", {.threads = 2})) {
        for (const auto& [type, prefix] :
             {std::pair{BMM_I8, "weights_int8_exact_"}, {BMM_BF16, "weights_bf16_"}}) {
            for (const std::string& kernel : device.kernels()) {
                if (!kernel.starts_with(prefix) || !has_unit(kernel)) continue;
                ++units;
                for (const int64_t m : {1, 64}) {
                    check(device, with_weights({.types = {type, type, BMM_F32}, .m = m, .n = 128, .k = 256},
                                               dense(type)));
                    CHECK_MESSAGE((bmm_last_kernel() == kernel) == (m > 1), m, " rows: ", kernel);
                }
            }
        }
    }
    if (units == 0) skip("no matrix unit is in use");
}

TEST_SUITE_END();

}  // namespace conformance
