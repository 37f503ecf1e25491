// Two scales that change along k, whose product lies outside f32's range, on each GPU kernel that takes them.
#include <cstring>

#include "harness/storages.hpp"
#include "harness/test.hpp"

namespace conformance {
namespace {

// Calls `test` with a product for each kernel and each way in which it applies two scales.
template <class Test>
void for_each_scaled_product(Test test) {
    FOR_EACH_DEVICE(device) {
        if (!device.is_gpu()) {
            skip("it is about a GPU's kernels");
            continue;
        }
        int products = 0;
        for (const std::string& kernel : device.kernels()) {
            const bool is_vector = kernel.starts_with("gemv") && contains(kernel, "8bit");
            if (!is_vector && !kernel.starts_with("skinny_8bit") && !kernel.ends_with("_scaled") &&
                !kernel.starts_with("wgmma_e4m3_1") && !kernel.starts_with("narrow_fp8"))
                continue;
            const bmm_dtype type = contains(kernel, "_i8_") ? BMM_I8 : BMM_F8E4M3;
            // gemv takes rows that are not aligned an element at a time.
            for (const auto& [columns, padding] :
                 {std::pair{1, Padding::kNone}, {128, Padding::kNone}, {1, Padding::kOdd}}) {
                if (padding == Padding::kOdd && !is_vector) continue;
                Product product(device, {.types = {type, type, BMM_F32},
                                         .m = is_vector ? 1 : 16,
                                         .n = contains(kernel, "x256x") ? 256 : 32,
                                         .k = 256,
                                         .b = {.transposed = !contains(kernel, "axpy"), .padding = padding},
                                         .scale_a = {BMM_F32, kEverything, 1, 128},
                                         .scale_b = {BMM_F32, kEverything, 128, columns},
                                         .kernel = kernel});
                if (product.call() == BMM_ERROR_UNSUPPORTED) continue;
                INFO(describe(product.spec()));
                test(product);
                ++products;
            }
        }
        CHECK_GE(products, 8);
    }
}

void fill(Array& array, double value) {
    array.assign([=](int64_t, int64_t, int64_t) { return value; });
}

std::vector<float> results_of(Product& product) {
    product.upload();
    must(product.call());
    const Bytes bits = product.bits();
    std::vector<float> results(bits.size() / sizeof(float));
    std::memcpy(results.data(), bits.data(), bits.size());
    return results;
}

}  // namespace

TEST_SUITE_BEGIN("products" * unless_one_kernel());

TEST_CASE("two scales along k count though their product is outside f32's range") {
    for_each_scaled_product([](Product& product) {
        struct Extreme {
            double input, of_a, of_b;
        };
        const double smallest = product.spec().types.a == BMM_I8 ? 0 : 0x1p-9;
        for (const auto [input, of_a, of_b] :
             {Extreme{64, 0x1.1p-72, -0x1.3p-73}, Extreme{smallest, 0x1.1p68, 0x1.3p65}}) {
            fill(product.a(), input);
            fill(product.b(), input);
            fill(*product.extras().scale_a, of_a);
            fill(*product.extras().scale_b, of_b);
            const std::vector<float> results = results_of(product);
            const auto expected = static_cast<float>(256 * input * input * of_a * of_b);
            INFO("expected ", expected, ", and the first is ", results.front());
            CHECK(results == std::vector<float>(results.size(), expected));
        }
    });
}

TEST_CASE("an extreme scale in one column leaves the other columns' bits alone") {
    for_each_scaled_product([](Product& product) {
        if (product.spec().scale_b.block_columns != 1) return;
        std::vector<float> usual = results_of(product);
        product.extras().scale_b->set({}, 1, 0, 0x1p-130);
        std::vector<float> beside_extreme = results_of(product);
        for (size_t first = 0; first < usual.size(); first += product.spec().n)
            usual[first] = beside_extreme[first] = 0;
        CHECK(usual == beside_extreme);
    });
}

TEST_CASE("a tiny alpha works with dense weights that were packed with their scales") {
    FOR_EACH_DEVICE(device) {
        for (const int64_t block : {0, 64}) {
            Product product(device, with_weights({.m = 3, .n = 20, .k = 128, .alpha = 0x1.000002p-140},
                                                 in_groups(dense(BMM_I8), block, BMM_F32)));
            fill(product.a(), 0x1p60);
            product.upload();
            check(product);
        }
    }
}

TEST_SUITE_END();

}  // namespace conformance
