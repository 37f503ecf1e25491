// Fills and the converting copy.
#include <algorithm>
#include <cstring>
#include <set>

#include "harness/test.hpp"

namespace conformance {
namespace {

using RandomFill = bmm_status (*)(bmm_stream*, bmm_tensor*, double, double, uint64_t);

Values drawn(const Device& device, RandomFill fill, bmm_dtype type, int64_t count, double first,
             double second, uint64_t seed = 42) {
    const Tensor tensor = device.zeros(type, {count});
    CHECK_OK(fill(device.stream(), tensor.get(), first, second, seed));
    return device.values(tensor);
}

// The mean of x[i] * x[i + lag].
double moment(const Values& values, size_t lag) {
    double sum = 0;
    for (size_t i = 0; i + lag < values.size(); ++i) sum += values[i] * values[i + lag];
    return sum / static_cast<double>(values.size() - lag);
}

double share_below(const Values& values, double limit) {
    return static_cast<double>(
               std::count_if(values.begin(), values.end(), [=](double x) { return x < limit; })) /
           static_cast<double>(values.size());
}

void check_conversion(const Device& device, const Tensor& source, const Values& values, bmm_dtype to) {
    const Tensor destination = device.filled(to, shape_of(source), 3);
    CHECK_OK(bmm_tensor_copy(device.stream(), destination.get(), source.get()));
    const Values got = device.values(destination);
    const size_t parts = format_of(to).parts;
    for (size_t i = 0; i < values.size(); ++i) {
        // Within one type nothing is converted, so an e5m2 infinity does not saturate.
        const double wanted = bmm_tensor_dtype(source.get()) == to ? values[i] : round_to(to, values[i]);
        const bool keeps_sign =
            is_integer(to) || std::isnan(wanted) || std::signbit(wanted) == std::signbit(got[i * parts]);
        if (same(got[i * parts], wanted) && keeps_sign && (parts == 1 || got[2 * i + 1] == 0)) continue;
        FAIL_CHECK(std::string(format_of(bmm_tensor_dtype(source.get())).name), " to ",
                   std::string(format_of(to).name), ": ", Values{values[i], got[i * parts], wanted},
                   " are the input, the result and what is right");
        return;
    }
}

// Around every value of each narrow type, or every `step`th: the value, the tie above it, and a hair either
// side.
Values near_ties(double hair, uint32_t step) {
    Values values = {kNaN,        kInfinity, -kInfinity, 1e300,  0x1p31,
                     -0x1p31 - 1, 0x1p63,    -0x1p64,    1e-320, 0x1.FFFFFFp127};
    for (const bmm_dtype type : {BMM_F16, BMM_BF16, BMM_I8, BMM_U8, BMM_F8E4M3, BMM_F8E5M2}) {
        for (uint32_t code = 1; code < 1U << (8 * size_of(type)); code += size_of(type) == 2 ? step : 1) {
            const uint32_t previous = code - 1;
            const double value = decode(type, &code).real(), gap = value - decode(type, &previous).real();
            const double tie = value + gap / 2;
            if (std::isfinite(tie))
                values.insert(values.end(), {value, tie, tie * (1 - hair), tie * (1 + hair)});
        }
    }
    return values;
}

}  // namespace

TEST_SUITE_BEGIN("api" * unless_one_kernel());

TEST_CASE("a fill converts its value, and writes only the view") {
    FOR_EACH_DEVICE(device) {
        for (const bmm_dtype type : kAllTypes) {
            for (const double value : {2.5, -1e6, 1 + 0x1p-11 + 0x1p-40, kNaN}) {
                const Values got = device.values(device.filled(type, {2}, value));
                CHECK(same(got.front(), round_to(type, value)));
                CHECK(same(got.back(), is_complex(type) ? 0 : got.front()));
            }
        }
        const Tensor tensor = device.zeros(BMM_F16, {2, 4});
        CHECK_OK(bmm_tensor_fill(device.stream(), view(tensor, 7, {2, 2}, {-2, -4}).get(), 5));
        CHECK_EQ(device.values(tensor), Values{0, 5, 0, 5, 0, 5, 0, 5});
    }
}

TEST_CASE("random fills depend on the seed and the row-major index alone, on every device") {
    const Device cpu("cpu", {.threads = 1});
    FOR_EACH_DEVICE(device) {
        const int64_t count = device.scaled(300000, 3000);
        for (const RandomFill fill : {bmm_tensor_fill_uniform, bmm_tensor_fill_normal}) {
            const Values expected = drawn(cpu, fill, BMM_F64, count, -3, 5),
                         got = drawn(device, fill, BMM_F64, count, -3, 5);
            const double allowed = fill == bmm_tensor_fill_uniform ? 0 : 1e-13;
            CHECK(std::equal(got.begin(), got.end(), expected.begin(),
                             [=](double x, double y) { return std::abs(x - y) <= allowed; }));
            const Values start(got.begin(), got.begin() + 30);
            for (const uint64_t seed : {uint64_t{43}, 42 + (uint64_t{1} << 32)})
                CHECK_NE(drawn(device, fill, BMM_F64, 30, -3, 5, seed), start);

            const Tensor strided = view(device.zeros(BMM_F64, {100}), 4, {2, 3, 5}, {5, 30, -1});
            CHECK_OK(fill(device.stream(), strided.get(), -3, 5, 42));
            CHECK_EQ(device.values(strided), start);
            for (const bmm_dtype type : {BMM_F32, BMM_F16, BMM_BF16, BMM_F8E4M3, BMM_F8E5M2}) {
                Values rounded = start;
                for (double& value : rounded) value = round_to(type, value);
                CHECK_EQ(drawn(device, fill, type, 30, -3, 5), rounded);
            }
        }
    }
}

// Each allowance is about five standard errors.
TEST_CASE("random fills have their distributions, with independent neighbours and complex parts") {
    FOR_EACH_DEVICE(device) {
        const Values uniform = drawn(device, bmm_tensor_fill_uniform, BMM_C128, 10000, -3, 3);
        CHECK_EQ(share_below(uniform, -3), 0);
        CHECK_EQ(share_below(uniform, 3), 1);
        CHECK_LT(std::abs(share_below(uniform, -1.5) - 0.25), 0.016);
        CHECK_LT(std::abs(moment(uniform, 0) - 3), 0.1);
        const Values normal = drawn(device, bmm_tensor_fill_normal, BMM_C64, 10000, 0, 2);
        CHECK_LT(std::abs(share_below(normal, -4) - 0.02275), 0.006);
        CHECK_LT(std::abs(moment(normal, 0) - 4), 0.2);
        for (const size_t lag : {1, 2}) {
            CHECK_LT(std::abs(moment(uniform, lag)), 0.11);
            CHECK_LT(std::abs(moment(normal, lag)), 0.15);
        }
        const Values integers = drawn(device, bmm_tensor_fill_uniform, BMM_I8, 1000, -2, 2);
        CHECK((std::set(integers.begin(), integers.end()) == std::set<double>{-2, -1, 0, 1}));
        CHECK_EQ(drawn(device, bmm_tensor_fill_uniform, BMM_F32, 2, 4, 4), Values{4, 4});
        CHECK_EQ(drawn(device, bmm_tensor_fill_normal, BMM_F32, 2, 4, 0), Values{4, 4});
    }
}

TEST_CASE("a random fill's parameters are checked") {
    FOR_EACH_DEVICE(device) {
        const Tensor tensor = device.filled(BMM_F32, {2}, 7);
        CHECK_INVALID(bmm_tensor_fill_uniform(device.stream(), tensor.get(), 2, 1, 0), "low is 2",
                      "high is 1");
        CHECK_INVALID(bmm_tensor_fill_uniform(device.stream(), tensor.get(), kNaN, 1, 0), "finite");
        CHECK_INVALID(bmm_tensor_fill_uniform(device.stream(), tensor.get(), 0, kInfinity, 0), "finite");
        CHECK_INVALID(bmm_tensor_fill_normal(device.stream(), tensor.get(), 0, -1, 0), "deviation is -1");
        CHECK_INVALID(bmm_tensor_fill_normal(device.stream(), tensor.get(), 0, kNaN, 0), "deviation");
        CHECK_EQ(device.values(tensor), Values{7, 7});
    }
}

TEST_CASE("a copy converts every value of each 8-bit and 16-bit type to every type") {
    FOR_EACH_DEVICE(device) {
        for (const bmm_dtype from : {BMM_F16, BMM_BF16, BMM_I8, BMM_U8, BMM_F8E4M3, BMM_F8E5M2, BMM_F8E8M0}) {
            const int64_t count = int64_t{1} << (8 * size_of(from));
            Bytes codes(count * size_of(from));
            for (int64_t code = 0; code < count; ++code)
                std::memcpy(&codes[code * size_of(from)], &code, size_of(from));
            const Tensor source = device.zeros(from, {count});
            must(bmm_tensor_upload(device.stream(), source.get(), codes.data(), codes.size()));
            const Values values = device.values(source);
            for (const bmm_dtype to : kAllTypes) check_conversion(device, source, values, to);
        }
    }
}

TEST_CASE("a copy from a wide type rounds once, to nearest even, and saturates") {
    FOR_EACH_DEVICE(device) {
        for (const bmm_dtype from : {BMM_F32, BMM_F64, BMM_I32, BMM_I64}) {
            const Values wanted = near_ties(from == BMM_F32 ? 0x1p-23 : 0x1p-30, device.scaled(3, 61));
            const Tensor source = device.tensor(from, {static_cast<int64_t>(wanted.size())}, wanted);
            const Values values = device.values(source);
            for (const bmm_dtype to : kAllTypes) check_conversion(device, source, values, to);
        }
    }
}

TEST_CASE("a copy to e8m0 takes the nearest power of two, with ties upward, and saturates") {
    FOR_EACH_DEVICE(device) {
        Values wanted = {0, 1e-300, 1e300, kInfinity, kNaN, -1, -kInfinity};
        for (int exponent = -129; exponent <= 128; ++exponent) {
            for (const double mantissa : {1.0, 1.5 - 0x1p-18, 1.5 - 0x1p-40, 1.5, 1.99})
                wanted.push_back(std::ldexp(mantissa, exponent));
        }
        for (const bmm_dtype from : {BMM_F32, BMM_F64, BMM_BF16, BMM_I32}) {
            const Tensor source = device.tensor(from, {std::ssize(wanted)}, wanted);
            check_conversion(device, source, device.values(source), BMM_F8E8M0);
        }
        CHECK_EQ(device.values(device.filled(BMM_F8E8M0, {1}, 3)), Values{4});
    }
}

TEST_CASE("a copy keeps every bit within a type, and rounds a large i64 once") {
    FOR_EACH_DEVICE(device) {
        // As f32 this is just above a tie, and as f64 exactly on it.
        const int64_t large = (int64_t{1} << 60) + (int64_t{1} << 36) + 1;
        const Tensor source = device.zeros(BMM_I64, {}), copy = device.zeros(BMM_I64, {}),
                     real = device.zeros(BMM_F32, {});
        must(bmm_tensor_upload(device.stream(), source.get(), &large, sizeof large));
        CHECK_OK(bmm_tensor_copy(device.stream(), copy.get(), source.get()));
        CHECK((device.bytes(copy) == device.bytes(source)));
        CHECK_OK(bmm_tensor_copy(device.stream(), real.get(), source.get()));
        CHECK_EQ(device.values(real), Values{0x1p60 + 0x1p37});
    }
}

TEST_CASE("a copy broadcasts its source, follows both views' strides, and does not drop imaginary parts") {
    FOR_EACH_DEVICE(device) {
        const Tensor source = device.tensor(BMM_F32, {3}, {1, 2, 3}), grid = device.zeros(BMM_F16, {3, 3});
        CHECK_OK(bmm_tensor_copy(device.stream(), view(grid, 0, {2, 3}, {2, 3}).get(),
                                 view(source, 2, {3}, {-1}).get()));
        CHECK_EQ(device.values(grid), Values{3, 0, 3, 2, 0, 2, 1, 0, 1});
        CHECK_INVALID(bmm_tensor_copy(device.stream(), grid.get(), view(source, 0, {2}).get()), "source",
                      "[2]", "[3, 3]");
        CHECK_INVALID(bmm_tensor_copy(device.stream(), source.get(), grid.get()), "broadcast");

        const Tensor wide = device.tensor(BMM_C128, {1}, {0.1, -0.2}), narrow = device.zeros(BMM_C64, {1});
        CHECK_OK(bmm_tensor_copy(device.stream(), narrow.get(), wide.get()));
        CHECK_EQ(device.values(narrow), Values{0.1F, -0.2F});
        CHECK_UNSUPPORTED(bmm_tensor_copy(device.stream(), source.get(), wide.get()), "c128", "f32");
        CHECK_EQ(device.values(source), Values{1, 2, 3});
    }
}

TEST_SUITE_END();

}  // namespace conformance
