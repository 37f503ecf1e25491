// Scales, addend, bias and activations.
#include "harness/test.hpp"

namespace conformance {

TEST_SUITE_BEGIN("products" * unless_one_kernel());

TEST_CASE("the formula applies its parts in order") {
    FOR_EACH_DEVICE(device) {
        const auto tensor = [&](const Shape& shape, const Values& values) {
            return device.tensor(BMM_F32, shape, values);
        };
        const Tensor a = tensor({2, 1}, {1, -4}), b = tensor({1, 2}, {2, 3}),
                     c = tensor({2, 2}, Values(4, kNaN));
        const Tensor addend = tensor({2, 1}, {10, 20}), bias = tensor({2}, {1, 2});
        const Tensor scale_a = tensor({}, {0.5}), scale_b = tensor({1, 2}, {1, 2}),
                     scale_c = tensor({}, {-3});
        const bmm_matmul_options options{.struct_size = sizeof options,
                                         .activation = BMM_ACTIVATION_RELU,
                                         .addend = addend.get(),
                                         .bias = bias.get(),
                                         .scale_a = scale_a.get(),
                                         .scale_b = scale_b.get(),
                                         .scale_c = scale_c.get()};
        CHECK_OK(matmul(device, a, b, c, &options, 2, 0.5));
        CHECK_EQ(device.values(c), Values{-3 * (2 + 5 + 1), -3 * (6 + 5 + 2), -3 * (-8 + 10 + 1), 0});
    }
}

TEST_CASE("the addend may be C itself") {
    FOR_EACH_DEVICE(device) {
        const Tensor ones = device.filled(BMM_F32, {40, 40}, 1), c = device.filled(BMM_F32, {40, 40}, 3);
        bmm_matmul_options options = default_options();
        options.addend = c.get();
        CHECK_OK(matmul(device, ones, ones, c, &options, 1, 2));
        CHECK_EQ(device.values(c), Values(1600, 46));
    }
}

TEST_CASE("addend, bias and output scale broadcast along any dimensions, in either layout") {
    for (Extra Case::* role : {&Case::addend, &Case::bias, &Case::scale_c}) {
        for (unsigned varies = kNothing; varies <= kEverything; ++varies) {
            for (const bmm_dtype type : {BMM_F32, BMM_C128}) {
                Case spec{.form = type == BMM_F32 ? Form::kMatmul : Form::kStridedEx,
                          .types = all(type),
                          .m = 9,
                          .n = 21,
                          .k = 5,
                          .batch = {3},
                          .beta = 0.5};
                spec.*role = {role == &Case::scale_c ? BMM_F32 : type, varies};
                // Sharing an input lets the batch fold into m or n, unless the tensor prevents it.
                (varies % 2 == 0 ? spec.a : spec.b).shared = 1;
                for (const unsigned order : {0, 7}) {
                    spec.order(order);
                    check_everywhere(spec);
                }
            }
        }
    }
}

TEST_CASE("activations are good to the output's precision across their range") {
    FOR_EACH_DEVICE(device) {
        for (const Types types :
             {all(BMM_F32), all(BMM_F64), all(BMM_F16), Types{BMM_BF16, BMM_BF16, BMM_F32}}) {
            for (bmm_activation activation = BMM_ACTIVATION_RELU; activation <= BMM_ACTIVATION_SILU;
                 ++activation) {
                Product product(
                    device,
                    {.types = types, .m = 129, .n = 18, .activation = activation, .data = Data::kExact});
                product.a().assign([](int64_t, int64_t row, int64_t) {
                    return row == 0 ? kNaN : static_cast<double>(row - 64) / 16;
                });
                product.b().assign([](int64_t, int64_t, int64_t column) {
                    return std::ldexp(1.0, static_cast<int>(column) - 6);
                });
                product.upload();
                check(product);
            }
        }
    }
}

TEST_CASE("scales may have any real floating type") {
    Random random(9);
    for (const bmm_dtype type : kScaleTypes) {
        for (const Types& types :
             {all(BMM_F32), Types{BMM_U8, BMM_I8, BMM_F32}, Types{BMM_F8E4M3, BMM_F8E4M3, BMM_BF16}}) {
            Case spec{
                .types = types, .m = random.among({1, 5, 35}), .n = 40, .k = 256, .b = {.transposed = true}};
            spec.scale_a = {type, kRows}, spec.scale_b = {type, kColumns}, spec.scale_c = {type, kEverything};
            check_everywhere(spec);
            spec.scale_a = {type, kEverything, 1, 128}, spec.scale_b = {type, kEverything, 128, 128};
            check_everywhere(spec);
        }
    }
}

// The bound is of f64's rounding, which a scale that passed through f32 would miss by far.
TEST_CASE("f64 scales keep their precision in f64 and c128 products") {
    for (const bmm_dtype type : {BMM_F64, BMM_C128}) {
        for (const int64_t m : {1, 35}) {
            Case spec{.types = all(type), .m = m, .n = 20, .k = 24, .scale_c = {BMM_F64, kEverything}};
            check_everywhere(spec);
            spec.scale_a = {BMM_F64, kRows}, spec.scale_b = {BMM_F64, kColumns};
            check_everywhere(spec);
            spec.scale_b = {BMM_F64, kEverything, 8, 1};
            check_everywhere(spec);
        }
    }
}

TEST_CASE("scales follow one rule, from a whole tensor down to single elements") {
    const std::pair<Extra, Extra> scales[] = {
        {{BMM_F32}, {}},
        {{}, {BMM_F32, kBatch}},
        {{BMM_F32, kRows}, {BMM_F32, kColumns | kBatch}},
        {{BMM_F32, kColumns}, {BMM_F32, kRows}},
        {{}, {BMM_F32, kRows | kColumns, 128, 1}},
        {{BMM_F32, kEverything, 1, 128}, {BMM_F32, kEverything, 128, 128}},
        {{BMM_F32, kEverything}, {BMM_F32, kEverything, 1000, 3}},
        {{BMM_F32, kRows, 4, 7}, {BMM_F32, kRows | kColumns, 5, 9}}};
    const Types types[] = {{BMM_I8, BMM_I8, BMM_F32},
                           {BMM_I8, BMM_I8, BMM_I32},
                           {BMM_F8E4M3, BMM_F8E4M3, BMM_BF16},
                           {BMM_F16, BMM_I8, BMM_F16},
                           {BMM_F32, BMM_F8E5M2, BMM_F32}};
    Random random(5);
    for (const auto& [scale_a, scale_b] : scales) {
        for (const Types& type : types) {
            Case spec{.form = random.among({Form::kMatmul, Form::kStridedEx}),
                      .types = type,
                      .m = random.among({1, 6, 20}),
                      .n = 144,
                      .k = random.among({256, 150}),
                      .batch = {2},
                      .scale_a = scale_a,
                      .scale_b = scale_b};
            spec.order(random.among({2, 2, 0, 6}));
            spec.b.shared = random.one_in(3);
            spec.data = random.among({Data::kUniform, Data::kExact});
            check_everywhere(spec);
        }
    }
}

TEST_CASE("complex products take complex scalars and conjugate either input") {
    for (const bmm_dtype type : {BMM_C64, BMM_C128}) {
        for (unsigned variant = 0; variant < 8; ++variant) {
            Case spec{.types = all(type),
                      .m = 3 + 4 * variant,
                      .n = 11,
                      .k = 6,
                      .alpha = {0, 1.5},
                      .beta = {0, -2}};
            spec.conjugate_a = (variant & 1) != 0;
            spec.conjugate_b = (variant & 2) != 0;
            spec.c.transposed = (variant & 4) != 0;
            check_everywhere(spec);
        }
    }
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("api" * unless_one_kernel());

TEST_CASE("an option tensor of the wrong shape or type is refused by name") {
    using Options = bmm_matmul_options;
    FOR_EACH_DEVICE(device) {
        const Tensor a = device.filled(BMM_F32, {4, 10}, 1), b = device.filled(BMM_F32, {10, 6}, 1);
        const Tensor c = device.filled(BMM_F32, {4, 6}, 7);
        const auto with = [&](const bmm_tensor* Options::* field, const Tensor& tensor,
                              int64_t block_rows = 0) {
            Options options = default_options();
            options.*field = tensor.get();
            options.block_b[0] = block_rows;
            return matmul(device, a, b, c, &options, 1, 1);
        };
        CHECK_INVALID(with(&Options::bias, device.zeros(BMM_F32, {4})), "bias", "[4]");
        CHECK_INVALID(with(&Options::addend, device.zeros(BMM_F32, {2, 4, 6})), "addend", "[2, 4, 6]");
        CHECK_INVALID(with(&Options::scale_c, device.zeros(BMM_F32, {6, 1})), "scale_c", "[6, 1]");
        CHECK_INVALID(with(&Options::scale_a, device.zeros(BMM_F32, {4, 6})), "scale_a", "[4, 6]");
        CHECK_INVALID(with(&Options::scale_b, device.zeros(BMM_F32, {2, 6}), 4), "scale_b", "[2, 6]",
                      "[3, 6]");
        CHECK_INVALID(with(&Options::scale_b, device.zeros(BMM_F32, {}), -1), "block_b", "-1");
        CHECK_INVALID(with(&Options::bias, device.wrap(nullptr, BMM_F32, {6})), "bias", "null");
        CHECK_UNSUPPORTED(with(&Options::scale_a, device.zeros(BMM_I8, {})), "scale_a", "i8", "floating");
        CHECK_UNSUPPORTED(with(&Options::scale_c, device.zeros(BMM_C64, {})), "scale_c", "c64", "floating");
        CHECK_UNSUPPORTED(with(&Options::bias, device.zeros(BMM_C64, {})), "bias", "c64");
        CHECK_EQ(device.values(c), Values(24, 7));
        CHECK_OK(with(&Options::scale_b, device.filled(BMM_F32, {1, 6}, 2), INT64_MAX));
        CHECK_EQ(device.values(c), Values(24, 27));
    }
}

TEST_CASE("activations are for real types, and imaginary parts for complex ones") {
    FOR_EACH_DEVICE(device) {
        CHECK_UNSUPPORTED(Product(device, {.types = all(BMM_C64), .activation = BMM_ACTIVATION_RELU}).call(),
                          "activation");
        CHECK_INVALID(Product(device, {.alpha = {1, 2}}).call(), "alpha_imag is 2");
        CHECK_INVALID(Product(device, {.beta = {1, 3}}).call(), "beta_imag is 3");
    }
}

TEST_SUITE_END();

}  // namespace conformance
