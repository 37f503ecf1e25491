// The suite's own parts: its conversions against known codes, and that its judge finds planted faults.
#include "harness/storages.hpp"
#include "harness/test.hpp"

namespace conformance {
namespace {

uint32_t code_of(bmm_dtype type, double value) {
    uint32_t code = 0;
    encode(type, value, &code);
    return code;
}

// Runs a right product, then overwrites one place in its output.
std::string fault_after_writing(const Device& device, const Case& spec, int64_t elements_from_start,
                                double value) {
    Product product(device, spec);
    REQUIRE(check_outcome(product, product.call()));
    const Tensor place =
        device.wrap(product.c().address() + elements_from_start * size_of(spec.types.c), spec.types.c, {});
    must(bmm_tensor_fill(device.stream(), place.get(), value));
    return product.fault();
}

}  // namespace

TEST_SUITE_BEGIN("api" * unless_one_kernel());

TEST_CASE("the reference's conversions give the formats' published codes") {
    CHECK_EQ(code_of(BMM_F16, 1), 0x3C00);
    CHECK_EQ(code_of(BMM_F16, -65504), 0xFBFF);
    CHECK_EQ(code_of(BMM_F16, 65520), 0x7C00);
    CHECK_EQ(code_of(BMM_F16, 0x1p-24), 0x0001);
    CHECK_EQ(code_of(BMM_F16, 0x1p-25), 0x0000);
    CHECK_EQ(code_of(BMM_F16, 2049), 0x6800);
    CHECK_EQ(code_of(BMM_F16, 2051), 0x6802);
    CHECK_EQ(code_of(BMM_BF16, 3.140625), 0x4049);
    CHECK_EQ(code_of(BMM_F8E4M3, kInfinity), 0x7E);
    CHECK_EQ(code_of(BMM_F8E4M3, -0x1p-9), 0x81);
    CHECK_EQ(code_of(BMM_F8E5M2, 1e9), 0x7B);
    CHECK_EQ(code_of(BMM_F8E5M2, 0x1p-16), 0x01);
    CHECK_EQ(code_of(BMM_I8, -200), 0x80);
    CHECK_EQ(code_of(BMM_U8, -1), 0x00);
    CHECK_EQ(code_of(BMM_U8, 300), 0xFF);
    CHECK_EQ(code_of(BMM_F8E8M0, 1), 127);
    CHECK_EQ(code_of(BMM_F8E8M0, 0.75), 127);
    CHECK_EQ(code_of(BMM_F8E8M0, 0), 0);
    CHECK_EQ(code_of(BMM_F8E8M0, kInfinity), 254);
    CHECK_EQ(code_of(BMM_F8E8M0, -1), 255);
    const uint8_t top_exponent = 0x7C;
    CHECK_EQ(decode(BMM_F8E4M3, &top_exponent).real(), 384);
    CHECK_EQ(decode(BMM_F8E5M2, &top_exponent).real(), kInfinity);
    CHECK(std::isnan(decode(BMM_F8E4M3, &kNaNByte).real()));
}

TEST_CASE("the judge finds a wrong element, an unwritten one, and a write to a gap or a guard zone") {
    FOR_EACH_DEVICE(device) {
        const Case spec{.m = 3, .n = 5, .k = 7, .c = {.padding = Padding::kAligned}};
        float first = 0;
        std::copy_n(check(device, spec).begin(), sizeof first, reinterpret_cast<uint8_t*>(&first));
        CHECK_EQ(fault_after_writing(device, spec, 0, first), "");
        CHECK(contains(fault_after_writing(device, spec, 0, first + 1e-5), "1 wrong, first c[][0,0]"));
        CHECK(contains(fault_after_writing(device, spec, 9, kNaN), "c[][1,1]"));
        CHECK(contains(fault_after_writing(device, spec, 5, 0), "wrote outside c, 20 bytes"));
        CHECK(contains(fault_after_writing(device, spec, -1, 0), "wrote outside c, -4 bytes"));
        CHECK(contains(Product(device, spec).fault(), "15 wrong"));
    }
}

TEST_CASE("the judge allows for rounded activations only as far as the precision does") {
    FOR_EACH_DEVICE(device) {
        Case spec = with_weights({.k = 32}, {kQ40});
        float right = 0;
        std::copy_n(check(device, spec).begin(), sizeof right, reinterpret_cast<uint8_t*>(&right));
        const auto is_allowed = [&](bmm_precision precision, double error) {
            spec.precision = precision;
            return fault_after_writing(device, spec, 0, right + error).empty();
        };
        double weights = 0;
        for (const double weight : Checkpoint(device, spec, {}).weights()) weights += std::abs(weight);
        // The largest activation is a little below 1.
        CHECK_FALSE(is_allowed(BMM_PRECISION_FULL, weights / 100000));
        CHECK(is_allowed(BMM_PRECISION_INT16, weights / 100000));
        CHECK_FALSE(is_allowed(BMM_PRECISION_INT16, weights / 40000));
        CHECK(is_allowed(BMM_PRECISION_INT8, weights / 400));
        CHECK_FALSE(is_allowed(BMM_PRECISION_INT8, weights / 250));
    }
}

TEST_SUITE_END();

}  // namespace conformance
