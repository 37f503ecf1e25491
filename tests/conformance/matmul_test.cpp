// bmm_matmul: NumPy's shape rules, strides, edges, overlaps and limits.
#include "harness/test.hpp"

namespace conformance {
namespace {

// The status of a product of ones with these shapes, after checking that it wrote `sum` or nothing.
bmm_status multiply_ones(const Device& device, const Shape& a, const Shape& b, const Shape& c,
                         double sum = 0) {
    const Tensor result = device.filled(BMM_F32, c, -1);
    const bmm_status status =
        matmul(device, device.filled(BMM_F32, a, 1), device.filled(BMM_F32, b, 1), result);
    CHECK_EQ(device.values(result), Values(count_of(c), status == BMM_OK ? sum : -1));
    return status;
}

}  // namespace

TEST_SUITE_BEGIN("products" * unless_one_kernel());

TEST_CASE("vectors are promoted as in NumPy") {
    FOR_EACH_DEVICE(device) {
        const Tensor x = device.tensor(BMM_F32, {2}, {10, 1});
        const Tensor stack = device.tensor(BMM_F32, {2, 2, 2}, {1, 2, 3, 4, 5, 6, 7, 8}),
                     first = view(stack, 0, {2, 2});
        const auto result = [&](const Tensor& a, const Tensor& b, const Shape& shape,
                                const Tensor& bias = {}) {
            const Tensor c = device.filled(BMM_F32, shape, kNaN);
            bmm_matmul_options options = default_options();
            options.bias = bias.get();
            CHECK_OK(matmul(device, a, b, c, &options));
            return device.values(c);
        };
        CHECK_EQ(result(x, x, {}), Values{101});
        CHECK_EQ(result(first, x, {2}), Values{12, 34});
        CHECK_EQ(result(x, first, {2}), Values{13, 24});
        CHECK_EQ(result(stack, x, {2, 2}), Values{12, 34, 56, 78});
        CHECK_EQ(result(x, stack, {2, 2}), Values{13, 24, 57, 68});
        // A bias broadcasts to c as the caller sees it.
        CHECK_EQ(result(stack, x, {2, 2}, x), Values{22, 35, 66, 79});
        CHECK_EQ(result(x, stack, {2, 2}, view(x, 0, {2, 1})), Values{23, 34, 58, 69});
    }
}

TEST_CASE("A and B broadcast over any batch dimensions") {
    for (unsigned shared_a = 0; shared_a < 8; ++shared_a) {
        for (unsigned shared_b = 0; shared_b < 8; ++shared_b) {
            Case spec{.m = 5, .n = 6, .k = 7, .batch = {2, 3, 2}, .beta = shared_a % 2, .seed = shared_b};
            spec.a = {.shared = shared_a, .expanded = shared_b % 2 == 0};
            spec.b = {.shared = shared_b, .expanded = shared_a % 3 == 0};
            spec.order((shared_a + 3 * shared_b) % 8);
            if ((shared_a ^ shared_b) % 3 == 0) spec.pad(Padding::kAligned);
            check_everywhere(spec);
        }
    }
}

TEST_CASE("a product of rank 16 whose dimensions cannot merge is right") {
    Case spec{
        .m = 2, .n = 2, .k = 3, .batch = Shape(14, 2), .a = {.shared = 0x1555}, .b = {.shared = 0x2AAA}};
    spec.batch[3] = spec.batch[8] = spec.batch[11] = 1;
    spec.pad(Padding::kOdd);
    check_everywhere(spec);
}

TEST_CASE("any strides give the right values, and leave gaps alone") {
    Random random(3);
    for (uint64_t seed = 0; seed < 60; ++seed) {
        Case spec{.batch = {2, 3}, .beta = 1, .seed = seed};
        for (int64_t* size : {&spec.m, &spec.n, &spec.k}) *size = random.between(1, 20);
        for (Layout* layout : {&spec.a, &spec.b, &spec.c}) {
            layout->transposed = random.one_in(2);
            layout->padding = random.among({Padding::kNone, Padding::kOdd});
            layout->step = random.among({1, 1, 2});
            layout->reversed = random.one_in(2) ? random.between(0, 15) : 0;
            layout->interleaved = random.one_in(3);
        }
        check_everywhere(spec);
    }
}

TEST_CASE("an input's rows and columns may have stride 0, or overlap") {
    FOR_EACH_DEVICE(device) {
        const Tensor data = device.tensor(BMM_F32, {4}, {1, 2, 3, 4}), c = device.zeros(BMM_F32, {2, 2});
        CHECK_OK(matmul(device, view(data, 0, {2, 3}, {0, 1}), view(data, 1, {3, 2}, {1, 0}), c));
        CHECK_EQ(device.values(c), Values{20, 20, 20, 20});
        CHECK_OK(matmul(device, view(data, 0, {2, 3}, {1, 1}), view(data, 2, {3, 2}, {0, 1}), c));
        CHECK_EQ(device.values(c), Values{18, 24, 27, 36});
        const Tensor wide = device.zeros(BMM_F32, {70, 70});
        CHECK_OK(matmul(device, view(data, 1, {70, 40}, {0, 0}), view(data, 2, {40, 70}, {0, 0}), wide));
        CHECK_EQ(device.values(wide), Values(4900, 240));
    }
}

TEST_CASE("the stride of a dimension of size 1 is ignored") {
    FOR_EACH_DEVICE(device) {
        const Tensor data = device.tensor(BMM_F32, {3}, {1, 2, 3}), c = device.zeros(BMM_F32, {3});
        for (const int64_t any : {int64_t{0}, int64_t{-7}, INT64_MAX, INT64_MIN}) {
            CHECK_OK(matmul(device, view(data, 1, {1, 1, 1}, {any, any, any}),
                            view(data, 0, {1, 3}, {any, 1}), view(c, 0, {1, 1, 3}, {any, any, 1})));
            CHECK_EQ(device.values(c), Values{2, 4, 6});
        }
    }
}

TEST_CASE("disjoint blocks of one matrix can be A, B and C") {
    FOR_EACH_DEVICE(device) {
        // Columns 0 and 3 are A, 1 and 4 are B, 2 and 5 are C.
        const Tensor whole = device.tensor(BMM_F32, {2, 6}, {1, 5, 0, 2, 6, 0, 3, 7, 0, 4, 8, 0});
        const auto block = [&](int64_t first) { return view(whole, first, {2, 2}, {6, 3}); };
        CHECK_OK(matmul(device, block(0), block(1), block(2)));
        CHECK_EQ(device.values(whole), Values{1, 5, 19, 2, 6, 22, 3, 7, 43, 4, 8, 50});
    }
}

TEST_CASE("zero alpha or k leaves the rest of the formula, and never reads A or B") {
    for (const bmm_dtype type : {BMM_F32, BMM_F64, BMM_F16, BMM_I8}) {
        for (const int64_t k : {0, 9}) {
            Case spec{.types = all(type), .m = 7, .n = 33, .k = k, .batch = {2}, .alpha = k == 0 ? 2 : 0};
            check_everywhere(spec);
            spec.beta = -2;
            spec.bias = {type, kColumns};
            spec.scale_c = {BMM_F32, kRows};
            spec.activation = BMM_ACTIVATION_RELU;
            check_everywhere(spec);
        }
    }
    FOR_EACH_DEVICE(device) {
        const Tensor nothing = device.wrap(nullptr, BMM_F32, {2, 2}), c = device.filled(BMM_F32, {2, 2}, 3);
        CHECK_OK(matmul(device, nothing, nothing, c, nullptr, 0, 2));
        // An empty sum is zero whatever alpha is.
        CHECK_OK(matmul(device, device.zeros(BMM_F32, {2, 0}), device.zeros(BMM_F32, {0, 2}), c, nullptr,
                        kInfinity, 2));
        CHECK_INVALID(matmul(device, nothing, nothing, c), "a has a null data pointer");
        CHECK_EQ(device.values(c), Values(4, 12));
    }
}

TEST_CASE("zero beta reads neither C nor the addend") {
    FOR_EACH_DEVICE(device) {
        const Tensor ones = device.filled(BMM_F32, {2, 2}, 1), c = device.filled(BMM_F32, {2, 2}, kNaN);
        const Tensor addend = device.filled(BMM_F32, {2, 2}, kNaN);
        bmm_matmul_options options = default_options();
        options.addend = addend.get();
        CHECK_OK(matmul(device, ones, ones, c, &options, 1, -0.0));
        CHECK_EQ(device.values(c), Values(4, 2));
    }
}

TEST_CASE("NaN and infinity propagate, through zeros and ReLU too") {
    for (const bmm_dtype type : {BMM_F32, BMM_F64, BMM_F16, BMM_BF16, BMM_F8E4M3, BMM_C64}) {
        for (const int64_t m : {1, 4, 70}) {
            Case spec{.types = all(type), .m = m, .n = m == 4 ? 4 : 66, .k = m == 4 ? 4 : 32, .batch = {3}};
            spec.data = Data::kSpecials;
            if (type != BMM_C64) spec.activation = BMM_ACTIVATION_RELU;
            check_everywhere(spec);
        }
    }
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("api" * unless_one_kernel());

TEST_CASE("empty outputs succeed") {
    FOR_EACH_DEVICE(device) {
        CHECK_OK(multiply_ones(device, {0, 3}, {3, 4}, {0, 4}));
        CHECK_OK(multiply_ones(device, {2, 3}, {3, 0}, {2, 0}));
        CHECK_OK(multiply_ones(device, {0, 2, 3}, {1, 3, 4}, {0, 2, 4}));
        CHECK_EQ(bmm_last_kernel(), std::string());
        CHECK_OK(multiply_ones(device, {0}, {0}, {}, 0));
    }
}

TEST_CASE("shapes that do not agree are refused with the shapes") {
    FOR_EACH_DEVICE(device) {
        CHECK_INVALID(multiply_ones(device, {2, 3}, {4, 5}, {2, 5}), "bmm_matmul: ", "[2, 3]", "[4, 5]");
        CHECK_INVALID(multiply_ones(device, {2, 1}, {4, 5}, {2, 5}), "[2, 1]");
        CHECK_INVALID(multiply_ones(device, {2, 3}, {3, 5}, {3, 5}), "c has shape [3, 5]");
        CHECK_INVALID(multiply_ones(device, {1, 3}, {3, 5}, {2, 5}), "c has shape [2, 5]");
        CHECK_INVALID(multiply_ones(device, {2, 3}, {3, 5}, {2, 4}), "c has shape [2, 4]");
        CHECK_INVALID(multiply_ones(device, {2, 3}, {3, 5}, {10}), "c has shape [10]");
        CHECK_INVALID(multiply_ones(device, {2, 2, 3}, {3, 3, 5}, {3, 2, 5}), "broadcast");
        CHECK_INVALID(multiply_ones(device, {2, 2, 3}, {3, 5}, {2, 5}), "c has shape [2, 5]");
        CHECK_INVALID(multiply_ones(device, {2, 2, 3}, {3, 5}, {1, 2, 5}), "c has shape [1, 2, 5]");
        CHECK_INVALID(multiply_ones(device, {2, 3}, {3}, {2, 1}), "c has shape [2, 1]");
        CHECK_INVALID(multiply_ones(device, {}, {1}, {}), "a has rank 0");
        CHECK_INVALID(multiply_ones(device, {1}, {}, {}), "b has rank 0");
        // c's batch may be larger than that of A and B.
        CHECK_OK(multiply_ones(device, {2, 3}, {1, 3, 5}, {4, 2, 2, 5}, 3));
    }
}

TEST_CASE("an output that overlaps itself or starts at an input is refused") {
    FOR_EACH_DEVICE(device) {
        const Tensor input = device.filled(BMM_F32, {2, 2}, 1), c = device.filled(BMM_F32, {8}, 7);
        const Tensor square = view(c, 0, {2, 2});
        CHECK_INVALID(matmul(device, input, input, view(c, 0, {2, 2}, {0, 1})), "c has", "strides [0, 1]");
        CHECK_INVALID(matmul(device, input, input, view(c, 0, {2, 2, 2}, {0, 2, 1})), "c has",
                      "strides [0, 2, 1]");
        CHECK_INVALID(matmul(device, input, input, view(c, 0, {2, 2}, {1, 1})), "overlap");
        CHECK_INVALID(matmul(device, input, input, view(c, 1, {2, 2}, {1, -1})), "overlap");
        CHECK_INVALID(matmul(device, square, input, square), "overlap");
        CHECK_INVALID(matmul(device, input, square, square), "overlap");
        CHECK_OK(matmul(device, square, square, square, nullptr, 0, 1));
        CHECK_EQ(device.values(c), Values(8, 7));
    }
}

TEST_SUITE_END();

}  // namespace conformance
