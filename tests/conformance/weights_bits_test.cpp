// Repeatable and batch-invariant bits with packed weights.
#include <algorithm>

#include "harness/everywhere.hpp"
#include "harness/storages.hpp"
#include "harness/test.hpp"

namespace conformance {
namespace {

void check_invariance(const Device& device, const Case& whole, Random& random) {
    const Bytes whole_bits = check(device, whole);
    const int64_t element = size_of(whole.types.c);
    for (const int64_t m : {int64_t{1}, random.between(2, 13)}) {
        Case part = whole;
        part.m = m;
        part.first_row = random.between(0, whole.m - m);
        part.batch = {random.between(1, 2)};
        part.b.shared = random.one_in(2);
        part.order(random.between(0, 7));
        part.pad(random.among({Padding::kNone, Padding::kAligned, Padding::kOdd}));
        if (random.one_in(3)) random.among({&part.a, &part.c})->step = 2;
        if (random.one_in(4)) part.form = Form::kRaggedM, part.offsets = {0, m, m};
        part.split_k = random.among({0, 0, 4});
        if (whole.weights.block_n <= 1 && random.one_in(2)) {
            part.n = random.between(1, whole.n);
            part.first_column = random.between(0, whole.n - part.n);
        }
        const Bytes bits = check(device, part);
        bool is_window = true;
        for (int64_t row = 0; row < m; ++row) {
            const auto mine = bits.begin() + row * part.n * element;
            is_window &= std::equal(
                mine, mine + part.n * element,
                whole_bits.begin() + ((part.first_row + row) * whole.n + part.first_column) * element);
        }
        CHECK_MESSAGE(is_window, "bits differ on ", std::string(bmm_last_kernel()), ": ", describe(part));
    }
}

}  // namespace

TEST_SUITE_BEGIN("products" * unless_one_kernel());

TEST_CASE("with packed weights, batch-invariant bits do not depend on m, n, the batch or strides") {
    for_each_variant([](const Device& device, Random& random) {
        for (const Storage& storage : usual_storages()) {
            for (const bmm_precision precision :
                 {BMM_PRECISION_FULL, BMM_PRECISION_INT16, BMM_PRECISION_INT8}) {
                if (!random.one_in(device.scaled(1, 10))) continue;
                Case whole{.m = device.scaled(40, 18),
                           .n = 19,
                           .k = random.among({100, 512, device.is_simulated() ? 288 : 1100}),
                           .batch = {1},
                           .precision = precision,
                           .invariant = BMM_ON};
                whole.types.a = random.among<bmm_dtype>({BMM_F32, BMM_F32, BMM_F16, BMM_BF16});
                whole.seed = random.between(1, 999999);
                if (random.one_in(3)) {
                    whole.alpha = 0.3, whole.beta = 1.1;
                    whole.bias = {BMM_F32, kColumns}, whole.scale_a = {BMM_F32, kRows};
                    whole.activation = BMM_ACTIVATION_GELU;
                }
                check_invariance(device, with_weights(whole, storage), random);
            }
        }
    });
}

TEST_CASE("with packed weights, the number of threads never changes the bits") {
    if (cpu_under_test() == nullptr) return;
    const Device single("cpu", {.threads = 1});
    const std::array<Device, 2> others = {Device("cpu", {.threads = 2}), Device("cpu", {.threads = 7})};
    const Case cases[] = {{.m = 1, .n = 700, .k = 1024},
                          {.m = 70, .n = 130, .k = 512},
                          {.m = 2, .n = 5, .k = 40'000},
                          {.m = 3, .n = 70, .k = 256, .batch = {12}, .c = {.shared = 1}},
                          {.form = Form::kRaggedM, .m = 50, .n = 130, .k = 256, .offsets = {0, 1, 40, 50}}};
    Random random(3);
    for (Case spec : cases) {
        for (const bmm_precision precision : {BMM_PRECISION_FULL, BMM_PRECISION_INT16, BMM_PRECISION_INT8}) {
            spec.precision = precision;
            spec.invariant = random.among<bmm_switch>({BMM_OFF, BMM_ON});
            const Product product(single, with_weights(spec, random.among(usual_storages())));
            const Bytes expected = check(product);
            for (const Device& device : others) {
                product.upload();
                CHECK_OK(product.call(device.stream()));
                CHECK_MESSAGE((product.bits() == expected), describe(product.spec()));
            }
            // Packing is divided among threads too.
            CHECK_MESSAGE((check(others.back(), product.spec()) == expected), describe(product.spec()));
        }
    }
}

TEST_CASE("a call's precision beats the context's, which it otherwise follows") {
    for (const std::string& name : device_names()) {
        const Device plain(name), fast(name, {.precision = BMM_PRECISION_INT8});
        Case spec = with_weights({.m = 2, .n = 32, .k = 256}, {kQ40});
        const Product inherited(fast, spec);
        CHECK_OK(inherited.call());
        spec.precision = BMM_PRECISION_INT8;
        CHECK((check(plain, spec) == inherited.bits()));
        spec.precision = BMM_PRECISION_FULL;
        CHECK((check(fast, spec) == check(plain, spec)));
    }
}

TEST_SUITE_END();

}  // namespace conformance
