// Which types mix, how they sum, and how results are rounded.
#include <algorithm>

#include "harness/test.hpp"

namespace conformance {
namespace {

// Multiplies [count, 1] by a one, so that the output is the input, converted.
void check_passes_through(const Device& device, Types types, const Values& values, double alpha = 1) {
    Product product(
        device,
        {.types = types, .m = static_cast<int64_t>(values.size()), .alpha = alpha, .data = Data::kExact});
    product.a().assign([&](int64_t, int64_t row, int64_t) { return values[row]; });
    product.b().set({}, 0, 0, 1);
    product.upload();
    check(product);
}

// The one element of a dot product of constant vectors.
double dot_of(const Device& device, Types types, int64_t k, double a, double b, double alpha = 1,
              double old = 0) {
    const Tensor c = device.filled(types.c, {}, old);
    CHECK_OK(matmul(device, device.filled(types.a, {k}, a), device.filled(types.b, {k}, b), c, nullptr, alpha,
                    old != 0));
    return device.values(c)[0];
}

}  // namespace

TEST_SUITE_BEGIN("products" * unless_one_kernel());

TEST_CASE("every legal combination of types is right") {
    Random random(4);
    for (const Types& types : legal_types()) {
        const int64_t m = random.among({1, 3, 7, 37});
        Case spec{.types = types, .m = m, .n = m == 3 ? 4 : 40, .k = m == 3 ? 4 : 48, .batch = {2}};
        spec.beta = random.among({0.0, 0.5});
        spec.data = random.among({Data::kUniform, Data::kExact});
        spec.form = random.among({Form::kMatmul, Form::kStridedEx, Form::kPointersEx});
        spec.order(random.between(0, 7));
        check_everywhere(spec);
    }
}

TEST_CASE("narrow types sum in f32") {
    FOR_EACH_DEVICE(device) {
        for (const bmm_dtype type : kMixingTypes) {
            CHECK_EQ(dot_of(device, {type, type, BMM_F32}, 5001, 1, 1), 5001);
        }
        // The sum is beyond f16, but the result is not.
        CHECK_EQ(dot_of(device, all(BMM_F16), 64, 256, 256, 0x1p-12), 1024);
    }
}

TEST_CASE("i8 sums are integers, and an i32 output's epilogue is in f64") {
    FOR_EACH_DEVICE(device) {
        const Types wide{BMM_I8, BMM_I8, BMM_I32};
        CHECK_EQ(dot_of(device, wide, 4097, 127, 127), 66080513);
        CHECK_EQ(dot_of(device, wide, 131073, -128, -128), -2147467264);
        CHECK_EQ(dot_of(device, {BMM_I8, BMM_I8, BMM_F32}, 131073, -128, -128), 2147500032);
        CHECK_EQ(dot_of(device, wide, 4097, 127, 127, 3, 1000000001), 1198241540);
        CHECK_EQ(dot_of(device, wide, 4097, 127, 127, -1000), INT32_MIN);
        CHECK_EQ(dot_of(device, wide, 5, 1, 1, 0.5), 2);
        CHECK_EQ(dot_of(device, wide, 1, 1, 1, kNaN), 0);
    }
}

TEST_CASE("outputs round to nearest even, and integers and fp8 saturate") {
    Values values = {0,     kNaN,  kInfinity, 1e30,  448,   464,   465, 57344,
                     61440, 65519, 65520,     126.5, 127.5, 128.5, 0.5, 1.5};
    for (const int bits : {2, 3, 7, 10}) {
        for (const double ties : {1.0, 3.0, 1.001, 2.999}) {
            values.push_back(1 + std::ldexp(ties, -bits - 1));
            for (const int smallest : {-9, -16, -24}) values.push_back(std::ldexp(ties, smallest - 1));
        }
    }
    FOR_EACH_DEVICE(device) {
        for (const bmm_dtype type : kMixingTypes) {
            for (const double sign : {1, -1})
                check_passes_through(device, {BMM_F32, BMM_F32, type}, values, sign);
        }
    }
}

TEST_CASE("every finite value of a narrow input reaches the sum unchanged") {
    FOR_EACH_DEVICE(device) {
        for (const bmm_dtype type : {BMM_F16, BMM_BF16, BMM_I8, BMM_U8, BMM_F8E4M3, BMM_F8E5M2}) {
            Values values;
            const uint32_t step = size_of(type) == 2 ? device.scaled(1, 7) : 1;
            for (uint32_t code = 0; code < 1U << (8 * size_of(type)); code += step) {
                const double value = decode(type, &code).real();
                if (std::isfinite(value)) values.push_back(value);
            }
            check_passes_through(device, {type, type, BMM_F32}, values);
            check_passes_through(device, {type, BMM_F32, BMM_F32}, values);
        }
    }
}

TEST_CASE("each precision keeps its bound, and a call's setting beats the context's") {
    for (const std::string& name : device_names()) {
        const Device fast(name, {.precision = BMM_PRECISION_TF32});
        for (const bmm_precision precision : {BMM_PRECISION_FULL, BMM_PRECISION_TF32, BMM_PRECISION_TF32X3}) {
            check(fast, {.m = 130, .n = 132, .k = 24, .precision = precision});
            // Only f32 may lose precision.
            check(fast, {.types = all(BMM_F64), .m = 66, .n = 68, .k = 24, .precision = precision});
            check(fast, {.types = all(BMM_C64), .m = 66, .n = 68, .k = 24, .precision = precision});
        }
    }
}

TEST_CASE("the integer precisions keep their bound against a narrow B, and round nothing else") {
    for (const bmm_precision precision : {BMM_PRECISION_INT16, BMM_PRECISION_INT8}) {
        for (const bmm_dtype b : kMixingTypes) {
            for (const bmm_dtype a : {BMM_F32, BMM_I8})
                check_everywhere({.types = {a, b, BMM_F32},
                                  .m = 3,
                                  .n = 40,
                                  .k = 300,
                                  .b = {.transposed = true},
                                  .precision = precision});
        }
    }
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("api" * unless_one_kernel());

TEST_CASE("e8m0 is only for scales") {
    FOR_EACH_DEVICE(device) {
        const Tensor powers = device.filled(BMM_F8E8M0, {1, 1}, 2), one = device.filled(BMM_F32, {1, 1}, 1),
                     c = device.filled(BMM_F32, {1, 1}, 7);
        CHECK_UNSUPPORTED(matmul(device, powers, one, c), "e8m0");
        CHECK_UNSUPPORTED(matmul(device, one, powers, c), "e8m0");
        CHECK_UNSUPPORTED(matmul(device, one, one, powers), "e8m0");
        bmm_matmul_options options = default_options();
        options.bias = powers.get();
        CHECK_UNSUPPORTED(matmul(device, one, one, c, &options), "bias", "e8m0");
        CHECK_EQ(device.values(c), Values{7});
    }
}

TEST_CASE("every other combination of types is refused with the legal ones") {
    FOR_EACH_DEVICE(device) {
        std::array<Tensor, kAllTypes.size() + 1> inputs, outputs;
        for (const bmm_dtype type : kAllTypes) {
            inputs[type] = device.filled(type, {1, 1}, 1);
            outputs[type] = device.filled(type, {1, 1}, 7);
        }
        for (const bmm_dtype a : kAllTypes) {
            for (const bmm_dtype b : kAllTypes) {
                for (const bmm_dtype c : kAllTypes) {
                    const auto is_this = [&](const Types& legal) {
                        return legal.a == a && legal.b == b && legal.c == c;
                    };
                    if (std::any_of(legal_types().begin(), legal_types().end(), is_this)) continue;
                    CHECK_UNSUPPORTED(matmul(device, inputs[a], inputs[b], outputs[c]), format_of(a).name,
                                      "legal", "e5m2", "c128");
                }
            }
        }
        for (const bmm_dtype type : kAllTypes) CHECK_EQ(device.values(outputs[type])[0], 7);
    }
}

TEST_SUITE_END();

}  // namespace conformance
