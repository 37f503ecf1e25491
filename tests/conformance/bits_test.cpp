// Repeatable bits, and batch-invariant mode.
#include <algorithm>

#include "harness/features.hpp"
#include "harness/test.hpp"

namespace conformance {
namespace {

// Whether `part`'s first matrix has the bits of the same elements of `whole`'s.
bool is_window(const Case& part, const Bytes& part_bits, const Case& whole, const Bytes& whole_bits) {
    const int64_t element = size_of(part.types.c);
    for (int64_t row = 0; row < part.m; ++row) {
        const auto mine = part_bits.begin() + row * part.n * element;
        const auto theirs =
            whole_bits.begin() + ((part.first_row + row) * whole.n + part.first_column) * element;
        if (!std::equal(mine, mine + part.n * element, theirs)) return false;
    }
    return true;
}

void check_invariance(const Device& device, const Case& whole) {
    const Bytes whole_bits = check(device, whole);
    Random random(whole.seed);
    const std::pair<int64_t, int64_t> windows[] = {{1, 1},  {1, whole.n}, {whole.m, 1}, {3, 4},
                                                   {8, 37}, {37, 5},      {35, 34}};
    for (const auto& [m, n] : windows) {
        Case part = whole;
        part.m = m, part.n = n;
        part.first_row = random.between(0, whole.m - m);
        part.first_column = random.between(0, whole.n - n);
        part.batch = {random.between(1, 3)};
        part.order(random.between(0, 7));
        part.pad(random.among({Padding::kNone, Padding::kAligned, Padding::kOdd}));
        part.form = random.among({Form::kMatmul, Form::kMatmul, Form::kStridedEx, Form::kPointersEx});
        if (part.form == Form::kMatmul && random.one_in(2))
            random.among({&part.a, &part.b, &part.c})->step = 2;
        part.b.shared = random.one_in(3);
        part.split_k = random.among({0, 0, 4});
        CHECK_MESSAGE(is_window(part, check(device, part), whole, whole_bits), "bits differ on ",
                      std::string(bmm_last_kernel()), ": ", describe(part));
    }
}

}  // namespace

TEST_SUITE_BEGIN("products" * unless_one_kernel());

TEST_CASE("in batch-invariant mode, bits do not depend on m, n, the batch, strides or alignment") {
    const Types types[] = {all(BMM_F32),
                           all(BMM_F64),
                           {BMM_F16, BMM_F16, BMM_F32},
                           all(BMM_BF16),
                           all(BMM_C64),
                           all(BMM_C128),
                           {BMM_F8E4M3, BMM_F8E5M2, BMM_F32},
                           {BMM_BF16, BMM_I8, BMM_F32},
                           {BMM_I8, BMM_I8, BMM_F32}};
    for (const Device& under_test : devices()) {
        for (const Device& device : variants_of(under_test.name())) {
            uint64_t seed = 0;
            for (const Types& type : types) {
                Case whole{.types = type,
                           .m = 72,
                           .n = 80,
                           .k = device.scaled(1100, 144),
                           .batch = {1},
                           .invariant = BMM_ON};
                whole.b.transposed = true;
                whole.seed = ++seed;
                check_invariance(device, whole);

                const double imaginary = is_complex(type.c) ? 1 : 0;
                whole.k = 19;
                whole.alpha = {0.3, 0.7 * imaginary};
                whole.beta = {1.1, -0.9 * imaginary};
                whole.bias = {type.c, kColumns};
                whole.conjugate_a = imaginary != 0;
                if (imaginary == 0) whole.activation = BMM_ACTIVATION_GELU;
                if (mixes(type.a)) whole.scale_a = {BMM_F32, kRows}, whole.scale_b = {BMM_F32, kColumns};
                check_invariance(device, whole);
            }
            for (const bmm_precision precision : {BMM_PRECISION_TF32, BMM_PRECISION_TF32X3}) {
                check_invariance(
                    device,
                    {.m = 72, .n = 80, .k = 72, .batch = {1}, .precision = precision, .invariant = BMM_ON});
            }
        }
    }
}

TEST_CASE("in batch-invariant mode, a token's bits are the same in a ragged, a grouped and a plain product") {
    FOR_EACH_DEVICE(device) {
        for (const Types types : {all(BMM_F32), Types{BMM_BF16, BMM_BF16, BMM_F32}}) {
            Case spec{.types = types, .m = 20, .n = 48, .k = 200, .invariant = BMM_ON};
            const Bytes plain = check(device, spec);
            spec.form = Form::kRaggedM;
            spec.offsets = {0, 20, 20};
            CHECK((check(device, spec) == plain));
            spec.form = Form::kGrouped;
            spec.groups = {{20, 48, 200}, {3, 3, 3}};
            CHECK(std::equal(plain.begin(), plain.end(), check(device, spec).begin()));
        }
    }
}

TEST_CASE("batch-invariant mode can be a context's default, and then ignores tuning") {
    for (const std::string& name : device_names()) {
        const Device plain(name), invariant(name, {.batch_invariant = BMM_ON, .autotune = BMM_ON});
        Case spec{.form = Form::kGemv, .m = 24, .k = 300};
        const Bytes inherited = check(invariant, spec);
        spec.form = Form::kMatmul;
        spec.invariant = BMM_ON;
        CHECK((check(plain, spec) == inherited));
        spec.invariant = BMM_OFF;
        CHECK((check(plain, spec) == check(Device(name, {.batch_invariant = BMM_ON}), spec)));
    }
}

TEST_CASE("the same call gives the same bits, in another context and on another stream") {
    FOR_EACH_DEVICE(device) {
        const Device other(device.name());
        const Stream stream = other.new_stream();
        for (const Case& spec : {Case{.m = 9, .n = 17, .k = 5000}, Case{.n = 70, .k = 3000},
                                 Case{.m = 70, .n = 70, .k = 700, .split_k = 3}}) {
            const Product again(other, spec);
            CHECK_OK(again.call(stream.get()));
            must(bmm_stream_synchronize(stream.get()));
            CHECK((again.bits() == check(device, spec)));
        }
    }
}

TEST_CASE("the number of threads never changes the bits") {
    if (cpu_under_test() == nullptr) return;
    std::vector<Case> cases = {
        {.m = 300, .n = 290, .k = 600},
        {.types = all(BMM_F64), .m = 3, .n = 3, .k = 300000},
        {.m = 1, .n = 1100, .k = 2100},
        {.m = 1100, .n = 1, .k = 2100},
        {.m = 1, .n = 8, .k = 300000, .split_k = 8},
        {.types = all(BMM_BF16), .m = 8, .n = 900, .k = 1100},
        {.m = 5, .n = 5, .k = 5, .batch = {20000}},
        {.m = 30, .n = 30, .k = 30, .batch = {300}, .c = {.shared = 1}},
        {.types = all(BMM_C64), .m = 120, .n = 130, .k = 300},
        {.form = Form::kRaggedM, .m = 500, .n = 200, .k = 100, .offsets = {0, 3, 400, 500}}};
    for (Case& spec : cases) {
        for (const bmm_switch invariant : {BMM_OFF, BMM_ON}) {
            spec.invariant = invariant;
            const Device single("cpu", {.threads = 1});
            const Product product(single, spec);
            const Bytes expected = check(product);
            for (const int64_t threads : {2, 3, 7}) {
                const Device device("cpu", {.threads = threads});
                product.upload();
                CHECK_OK(product.call(device.stream()));
                CHECK_MESSAGE((product.bits() == expected), threads, " threads: ", describe(spec));
            }
        }
    }
}

TEST_SUITE_END();

}  // namespace conformance
