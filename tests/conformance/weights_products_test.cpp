// Products with packed weights, on the kernel that the library chooses.
#include "harness/everywhere.hpp"
#include "harness/features.hpp"
#include "harness/storages.hpp"
#include "harness/test.hpp"

namespace conformance {
namespace {

constexpr std::array<bmm_precision, 3> kPrecisions = {BMM_PRECISION_DEFAULT, BMM_PRECISION_INT16,
                                                      BMM_PRECISION_INT8};

Case drawn(Random& random, int64_t m, int64_t n, int64_t k) {
    Case spec{.m = m, .n = n, .k = k};
    spec.types.a = random.among<bmm_dtype>({BMM_F32, BMM_F32, BMM_F16, BMM_BF16});
    spec.types.c = random.one_in(4) ? spec.types.a : BMM_F32;
    spec.precision = random.among(kPrecisions);
    spec.data = random.among({Data::kUniform, Data::kExact});
    spec.placement = random.among({Placement::kGuarded, Placement::kAtEnd, Placement::kAtStart});
    spec.seed = random.between(1, 999999);
    return spec;
}

int64_t near(Random& random, std::initializer_list<int64_t> sizes) {
    const int64_t size = random.among(sizes);
    return size + random.between(-1, 1);
}

}  // namespace

TEST_SUITE_BEGIN("products" * unless_one_kernel());

TEST_CASE("packed weights multiply any number of rows") {
    for_each_variant([](const Device& device, Random& random) {
        for (const Storage& storage : usual_storages()) {
            for (const int64_t m : {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 25, 101}) {
                if (m > 1 && !random.one_in(device.scaled(2, 12))) continue;
                const int64_t n = device.is_simulated() || m > 100 ? near(random, {16, 32})
                                                                   : near(random, {16, 48, 64, 80, 128});
                const int64_t k = near(random, {16, 64, 128, 256});
                check(device, with_weights(drawn(random, m, n, k), storage));
            }
        }
    });
}

TEST_CASE("packed weights multiply across spans of k and panels of n") {
    for_each_variant([](const Device& device, Random& random) {
        for (const Storage& storage : usual_storages()) {
            if (!random.one_in(device.scaled(1, 4))) continue;
            const int64_t m = random.among({1, 2, 7, 14}),
                          k = device.is_simulated() ? 2100 : near(random, {1280, 4160, 8448});
            check(device, with_weights(drawn(random, m, 17, k), storage));
            if (device.is_simulated() || !random.one_in(3)) continue;
            const Case wide = drawn(random, m, 1030, 64), tall = drawn(random, 270, 70, 300);
            check(device, with_weights(random.one_in(3) ? tall : wide, storage));
        }
        for (const bmm_precision precision : kPrecisions)
            check(device, with_weights({.m = 2,
                                        .n = 3,
                                        .k = device.scaled(70000, 9000),
                                        .precision = precision,
                                        .data = Data::kExact},
                                       {kQ80}));
    });
}

TEST_CASE("packed weights multiply sums so long that few rows of A can be prepared at once") {
    const Device* const cpu = cpu_under_test();
    if (cpu == nullptr) return;
    Case reduced{.m = 9, .n = 3, .k = 2, .batch = {4000}, .c = {.shared = 1}, .data = Data::kExact};
    reduced.types.a = BMM_BF16;
    check(*cpu, with_weights(reduced, dense(BMM_BF16)));
    for (const int64_t k : {20'000, 40'000})
        check(*cpu, with_weights({.m = 45, .n = 2, .k = k, .data = Data::kExact}, dense(BMM_F32)));
}

TEST_CASE("packed weights take every option, layout and kind of batch") {
    for_each_variant([](const Device& device, Random& random) {
        for (const Feature& feature : features()) {
            for (int64_t round = 0; round < device.scaled(4, 1); ++round) {
                Case spec = drawn(random, random.among({1, 3, 14, 27}), 37, 96);
                if (!feature.apply(spec, random) || !suits_weights(spec)) continue;
                check(device, with_weights(spec, random.among(usual_storages())));
            }
        }
    });
}

TEST_CASE("with nothing to multiply, a product with packed weights is its epilogue, in either mode") {
    for (const bmm_switch invariant : {BMM_OFF, BMM_ON}) {
        for (Case spec :
             {Case{.m = 3, .n = 5, .k = 32, .alpha = 0}, Case{.m = 3, .n = 5, .k = 0},
              Case{.form = Form::kRaggedM, .m = 3, .n = 5, .k = 32, .alpha = 0, .offsets = {0, 1, 3}}}) {
            spec.beta = 2;
            spec.invariant = invariant;
            check_everywhere(with_weights(spec, {kQ40}));
        }
    }
}

TEST_CASE("packed weights take every type of A and of C") {
    for_each_variant([](const Device& device, Random& random) {
        for (const bmm_dtype a : kMixingTypes) {
            for (const bmm_dtype c : kMixingTypes) {
                Case spec = drawn(random, random.among({1, 5, 18}), 33, 65);
                spec.types = {a, BMM_F32, c};
                check(device, with_weights(spec, random.among(usual_storages())));
            }
        }
    });
}

TEST_CASE("random combinations of formats and options are right") {
    for_each_variant([](const Device& device, Random& random) {
        for (int64_t i = 0; i < device.scaled(400, 60); ++i) {
            const int64_t m = random.between(1, random.among({1, 6, 30})), n = random.between(1, 70);
            const int64_t k = random.between(1, random.among({20, 140, device.is_simulated() ? 140 : 600}));
            Case spec = drawn(random, m, n, k);
            if (random.one_in(4)) spec.types.a = random.among(kMixingTypes);
            const Storage storage =
                random.one_in(3) ? random.among(usual_storages()) : random_storage(random);
            check(device, with_random_features(with_weights(spec, storage), random));
        }
    });
}

TEST_CASE("experts take their own rows, scales and biases") {
    for_each_variant([](const Device& device, Random& random) {
        for (const Storage& storage : usual_storages()) {
            if (!random.one_in(device.scaled(1, 4))) continue;
            Case spec = drawn(random, 40, 35, 96);
            spec.form = Form::kRaggedM;
            spec.offsets = {1, 2, 2, 7, 38};
            spec.bias = {BMM_F32, kBatch | kColumns};
            spec.scale_b = {random.among(kScaleTypes), kBatch | kColumns};
            if (random.one_in(2)) spec.scale_a = {BMM_F32, kRows | kColumns, 1, 32};
            check(device, with_weights(spec, storage));
        }
    });
}

TEST_CASE("a plan with packed weights gives bmm_matmul's bits, and follows a and c") {
    for_each_variant([](const Device& device, Random& random) {
        for (const Storage& storage : usual_storages()) {
            if (!random.one_in(device.scaled(2, 6))) continue;
            Case spec = with_weights(drawn(random, random.among({1, 4, 20}), 40, 128), storage);
            spec.placement = Placement::kGuarded;
            spec.beta = 0.5;
            // The plan outlives the weights' handle. These rows are others of the same product.
            const Plan plan = Product(device, spec).plan();
            spec.first_row = 50;
            const Product moved(device, spec);
            const Bytes direct = check(moved);
            CHECK_EQ(std::string(bmm_plan_kernel(plan.get())), bmm_last_kernel());
            moved.upload();
            check_outcome(moved, moved.run(plan));
            CHECK_MESSAGE((moved.bits() == direct), describe(spec));
        }
    });
}

TEST_CASE("tuning a product with packed weights leaves c alone, and later products right") {
    for (const std::string& name : device_names()) {
        const Device device(name);
        const Product tuned(device, with_weights({.m = 2, .n = 32, .k = 256}, {kQ40}));
        CHECK_OK(tuned.tune());
        const std::string fastest = bmm_last_kernel();
        CHECK(tuned.is_untouched());
        check(tuned);
        CHECK_EQ(bmm_last_kernel(), fastest);
        // The same shape in other formats.
        check(device, with_weights({.m = 2, .n = 32, .k = 256}, {kQ6K}));
        check(device, {.m = 2, .n = 32, .k = 256});
    }
}

TEST_CASE("weights packed in one context multiply in every other of the device") {
    for (const std::string& name : device_names()) {
        const std::vector<Device> variants = variants_of(name);
        const Device other(name);
        Random random(5);
        for (const Storage& storage : usual_storages()) {
            if (!random.one_in(other.scaled(1, 6))) continue;
            for (const Device& packer : variants) {
                const Product product(packer,
                                      with_weights(drawn(random, random.among({1, 14}), 70, 64), storage));
                const Device& user = random.one_in(2) ? other : variants.front();
                check_outcome(product, product.call(user.stream()));
            }
        }
    }
}

TEST_SUITE_END();

}  // namespace conformance
