// The caller's rounding, flushing and trapping modes, and activations at the ends of their range.
#include <cfenv>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "harness/test.hpp"

namespace conformance {
namespace {

using ModeSetter = void (*)();

const std::vector<std::pair<const char*, ModeSetter>> kRoundingModes = {
    {"upward", [] { std::fesetround(FE_UPWARD); }},
    {"downward", [] { std::fesetround(FE_DOWNWARD); }},
    {"toward zero", [] { std::fesetround(FE_TOWARDZERO); }},
#ifdef __x86_64__
    {"upward, in the vector unit alone", [] { _MM_SET_ROUNDING_MODE(_MM_ROUND_UP); }},
#endif
};

// What shows of the mode: three roundings and a subnormal.
Values symptoms_of_mode() {
    const volatile float one = 1, least_normal = 0x1p-126F;
    return {one + 0x1p-30F, one - 0x1p-30F, 0x1p-30F - one, least_normal / 2 > 0 ? 1.0 : 0.0};
}

// Makes a call in another mode, and checks that the call leaves that mode as it was.
void call_in_mode(ModeSetter set_mode, const std::function<bmm_status()>& call) {
    std::fenv_t saved;
    std::fegetenv(&saved);
    set_mode();
    const Values before = symptoms_of_mode();
    const bmm_status status = call();
    const Values after = symptoms_of_mode();
    std::fesetenv(&saved);
    CHECK_OK(status);
    CHECK_EQ(after, before);
}

// Values on, between and beside the steps of every narrow type, from their subnormals to past their ends.
Values awkward_values() {
    Values values{-0.3, -1.0001, 0.3, 0.5, 1.5, 2.5, -2.5, 1e-40, -1e-46, 1e300, 16777217, 0};
    Random random(12);
    while (values.size() < 600) {
        const double magnitude =
            random.one_in(2) ? static_cast<double>(random.between(-40, 40)) / 8 : random.uniform(-2, 2);
        values.push_back(std::ldexp(magnitude, static_cast<int>(random.between(-26, 30))));
    }
    return values;
}

void check_copies(const Device& device, ModeSetter set_mode) {
    const Values values = awkward_values();
    const Shape shape{static_cast<int64_t>(values.size())};
    for (const bmm_dtype from : {BMM_F64, BMM_F32, BMM_BF16, BMM_I32, BMM_I64}) {
        const Tensor source = device.tensor(from, shape, values);
        for (const bmm_dtype to : kAllTypes) {
            if (is_complex(to)) continue;
            INFO(std::string(format_of(from).name), " to ", std::string(format_of(to).name));
            const Tensor destination = device.zeros(to, shape);
            call_in_mode(set_mode,
                         [&] { return bmm_tensor_copy(device.stream(), destination.get(), source.get()); });
            Values expected = device.values(source);
            for (double& value : expected) value = round_to(to, value);
            CHECK_EQ(device.values(destination), expected);
        }
    }
}

template <class Check>
void on_every_variant(Check check) {
    for (const std::string& name : device_names()) {
        for (const Device& device : variants_of(name, {.threads = 2})) {
            INFO("device ", name, ", kernels like ", device.kernels().front());
            check(device);
        }
    }
}

}  // namespace

TEST_SUITE_BEGIN("products" * unless_one_kernel());

TEST_CASE("copies round to nearest even in every rounding mode") {
    on_every_variant([](const Device& device) {
        for (const auto& mode : kRoundingModes) {
            INFO("rounding ", std::string(mode.first));
            check_copies(device, mode.second);
        }
    });
}

TEST_CASE("copies keep subnormals for a caller that flushes them") {
#ifdef __x86_64__
    on_every_variant(
        [](const Device& device) { check_copies(device, [] { _mm_setcsr(_mm_getcsr() | 0x8040); }); });
#else
    skip("the test knows only x86's flushing modes");
#endif
}

TEST_CASE("fills give the same bits in every rounding mode") {
    FOR_EACH_DEVICE(device) {
        for (const bmm_dtype type : {BMM_F64, BMM_F32, BMM_F16, BMM_I32}) {
            const Tensor tensor = device.zeros(type, {device.scaled(50'000, 100)});
            const std::function<bmm_status()> fills[] = {
                [&] { return bmm_tensor_fill(device.stream(), tensor.get(), 0.3); },
                [&] { return bmm_tensor_fill_uniform(device.stream(), tensor.get(), -0.1, 700.7, 1); },
                [&] { return bmm_tensor_fill_normal(device.stream(), tensor.get(), 0.1, 70, 1); }};
            for (const auto& fill : fills) {
                CHECK_OK(fill());
                const Bytes expected = device.bytes(tensor);
                for (const auto& mode : kRoundingModes) {
                    call_in_mode(mode.second, fill);
                    CHECK_MESSAGE(device.bytes(tensor) == expected, std::string(mode.first));
                }
            }
        }
    }
}

TEST_CASE("a product that converts or activates gives the same bits in every rounding mode") {
    const Case cases[] = {
        {.types = {BMM_F32, BMM_F32, BMM_I8}, .alpha = 0.3},
        {.types = {BMM_I8, BMM_I8, BMM_I32}, .alpha = 0.3},
        {.types = {BMM_I8, BMM_I8, BMM_F32}, .alpha = 0.3},
        {.types = all(BMM_F16), .alpha = 1e-6},
        {.types = {BMM_BF16, BMM_BF16, BMM_F8E4M3}, .alpha = 1e-3},
        {.activation = BMM_ACTIVATION_GELU},
        {.types = all(BMM_F64), .activation = BMM_ACTIVATION_SILU},
    };
    on_every_variant([&](const Device& device) {
        for (Case spec : cases) {
            spec.m = spec.n = device.scaled(200, 20);
            spec.k = 33;
            INFO(describe(spec));
            const Product product(device, spec);
            const Bytes expected = check(product);
            for (const auto& mode : kRoundingModes) {
                product.upload();
                call_in_mode(mode.second, [&] { return product.call(); });
                CHECK_MESSAGE(product.bits() == expected, std::string(mode.first));
            }
        }
    });
}

TEST_CASE("tuning raises no overflow, though its repeats pile up") {
    if (cpu_under_test() == nullptr) return;
    const Device device("cpu", {.autotune = BMM_ON});
    const Tensor ones = device.filled(BMM_F32, {16, 16}, 1), c = device.filled(BMM_F32, {16, 16}, 1);
    std::feclearexcept(FE_ALL_EXCEPT);
    const bmm_status status = matmul(device, ones, ones, c, nullptr, 1, 1e6);
    CHECK_EQ(std::fetestexcept(FE_OVERFLOW | FE_INVALID), 0);
    CHECK_OK(status);
    CHECK_EQ(device.values(c), Values(256, 1'000'016));
}

TEST_CASE("activations reach their limits, and raise neither overflow nor invalid on the way") {
    on_every_variant([](const Device& device) {
        for (const bmm_dtype type : {BMM_F32, BMM_F64}) {
            const double largest = format_of(type).largest;
            const Values inputs{-kInfinity, -largest, -0x1p64, -1e4,    -800,     -200, -100,
                                -89,        -30,      -11,     11,      30,       89,   200,
                                800,        1e4,      0x1p64,  largest, kInfinity};
            const Shape shape{1, static_cast<int64_t>(inputs.size())};
            const Tensor zero = device.zeros(type, {1, 1}), zeros = device.zeros(type, shape),
                         bias = device.tensor(type, shape, inputs), c = device.zeros(type, shape);
            bmm_matmul_options options = default_options();
            options.bias = bias.get();
            for (options.activation = BMM_ACTIVATION_RELU; options.activation <= BMM_ACTIVATION_SILU;
                 ++options.activation) {
                INFO(std::string(format_of(type).name), ", activation ", options.activation);
                std::feclearexcept(FE_ALL_EXCEPT);
                const bmm_status status = matmul(device, zero, zeros, c, &options);
                // The simulator's arithmetic raises the flags of whichever thread runs it.
                const int raised = device.is_gpu() ? 0 : std::fetestexcept(FE_OVERFLOW | FE_INVALID);
                CHECK_OK(status);
                CHECK_EQ(raised, 0);
                const Values results = device.values(c);
                for (size_t i = 0; i < inputs.size(); ++i) {
                    const double x = inputs[i], limit = std::max(x, 0.0);
                    INFO("x = ", x, " gives ", results[i]);
                    if (std::abs(x) >= 800) {
                        CHECK_EQ(results[i], limit);
                    } else {
                        CHECK_LE(std::abs(results[i] - activate(options.activation, x)),
                                 2e-6 * std::max(limit, 1.0));
                    }
                }
            }
        }
    });
}

TEST_SUITE_END();

}  // namespace conformance
