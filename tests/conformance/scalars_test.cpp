// An alpha, a beta or a product of scales that f32 cannot hold, in a product whose epilogue is in f32.
#include "harness/test.hpp"

namespace conformance {
namespace {

// alpha * a @ b + beta * c, for single elements.
struct Single {
    Single(const Device& on, bmm_dtype type, double a_value, double b_value, double c_value)
        : device(on),
          a(on.filled(type, {1, 1}, a_value)),
          b(on.filled(type, {1, 1}, b_value)),
          c(on.filled(type, {1, 1}, c_value)) {}

    bmm_status run(double alpha, double beta, const bmm_matmul_options* options = nullptr) const {
        return matmul(device, a, b, c, options, alpha, beta);
    }
    double result() const { return device.values(c)[0]; }

    const Device& device;
    Tensor a, b, c;
};

}  // namespace

TEST_SUITE_BEGIN("products" * unless_one_kernel());

TEST_CASE("a scalar that is too large for f32 is refused, unless the product is in f64 or does not use it") {
    FOR_EACH_DEVICE(device) {
        for (const bmm_dtype type : {BMM_F32, BMM_BF16, BMM_C64}) {
            const Single single(device, type, 1e-19, 1e-19, 1);
            CHECK_INVALID(single.run(1e40, 0), "alpha is 1e+40", "applied in f32");
            CHECK_INVALID(single.run(1, -1e40), "beta is -1e+40", "applied in f32");
            CHECK_EQ(single.result(), 1);
        }
        const Single wide(device, BMM_F64, 1e-19, 1e-19, 0), infinite(device, BMM_F32, 1, 1, 0);
        CHECK_OK(wide.run(1e40, 0));
        CHECK_EQ(wide.result(), doctest::Approx(100));
        CHECK_OK(infinite.run(kInfinity, 0));
        CHECK_EQ(infinite.result(), kInfinity);
        CHECK_OK(Product(device, {.form = Form::kGrouped, .groups = {{.alpha = kNaN, .beta = kNaN}}}).call());
        const Tensor c = device.filled(BMM_F32, {1, 1}, 3);
        CHECK_OK(matmul(device, device.zeros(BMM_F32, {1, 0}), device.zeros(BMM_F32, {0, 1}), c, nullptr,
                        1e40, 2));
        CHECK_EQ(device.values(c), Values{6});
    }
}

TEST_CASE("a scalar that is too small for f32 keeps its digits") {
    FOR_EACH_DEVICE(device) {
        for (const bmm_dtype type : {BMM_F32, BMM_C64}) {
            for (const int exponent : {-140, -160, -240}) {
                INFO(std::string(format_of(type).name), ", exponent ", exponent);
                const double tiny = std::ldexp(1 + 0x1p-20, exponent);
                const Single of_alpha(device, type, 0x1p60, 0x1p60, 0), of_beta(device, type, 0, 0, 0x1p120),
                    scaled(device, type, 0x1p60, 0x1p58, 0);
                const Tensor four = device.filled(BMM_F32, {}, 4);
                bmm_matmul_options options = default_options();
                options.scale_a = four.get();
                CHECK_OK(of_alpha.run(tiny, 0));
                CHECK_OK(of_beta.run(1, tiny));
                CHECK_INVALID(scaled.run(tiny, 0, &options), "alpha is", "an input's scale");
                for (const Single* single : {&of_alpha, &of_beta}) CHECK_EQ(single->result(), tiny * 0x1p120);
            }
        }
        // It is not 0, so what it multiplies is read.
        const Single vanishing(device, BMM_F32, 1, 1, 5), infinite(device, BMM_F32, kInfinity, 1, 0);
        CHECK_OK(vanishing.run(1e-300, 1e-300));
        CHECK_EQ(vanishing.result(), 0);
        CHECK_OK(infinite.run(1e-300, 0));
        CHECK_EQ(infinite.result(), kInfinity);
    }
}

TEST_CASE("two scales count though their product is outside f32's range") {
    FOR_EACH_DEVICE(device) {
        const double cases[][4] = {{0x1p-60, 0x1p70, 0x1p68, 0x1p18},
                                   {0, 0x1p70, -0x1p70, 0},
                                   {0x1p60, -0x1p-80, 0x1p-90, -0x1p-50},
                                   {0x1p60, 0x1.00002p-70, 0x1p-70, 0x1.00002p-20}};
        for (const auto& [input, of_a, of_b, result] : cases) {
            const Single single(device, BMM_F32, input, input, 1);
            const Tensor scale_a = device.filled(BMM_F32, {}, of_a),
                         scale_b = device.filled(BMM_F32, {}, of_b);
            bmm_matmul_options options = default_options();
            options.scale_a = scale_a.get();
            options.scale_b = scale_b.get();
            CHECK_OK(single.run(1, 0, &options));
            CHECK_EQ(single.result(), result);
        }
    }
}

TEST_CASE("a group's scalar outside f32's range is refused") {
    FOR_EACH_DEVICE(device) {
        for (const double alpha : {1e40, 1e-50}) {
            const Product product(device, {.form = Form::kGrouped, .groups = {{}, {.alpha = alpha}}});
            CHECK_INVALID(product.call(), "the alpha of the group that starts at item 1");
            CHECK(product.is_untouched());
        }
    }
}

TEST_SUITE_END();

}  // namespace conformance
