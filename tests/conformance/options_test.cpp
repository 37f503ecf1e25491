// The option structs: their layout, the rules that let them grow, and forcing a kernel.
#include <cstddef>
#include <cstring>

#include "harness/test.hpp"

namespace conformance {
namespace {

// As a later release might declare it.
template <class Options>
struct Longer {
    Options known{.struct_size = sizeof(Longer)};
    int64_t unknown = 0;
};

bmm_status open_with(const bmm_context_options& options) {
    bmm_context* context = nullptr;
    const bmm_status status = bmm_context_create("cpu", &options, &context);
    bmm_context_release(context);
    return status;
}

// Checks that c is written only on success.
bmm_status multiply_with(const Device& device, const bmm_matmul_options& options) {
    const Tensor ones = device.filled(BMM_F32, {2, 2}, 1), c = device.filled(BMM_F32, {2, 2}, 7);
    const bmm_status status = matmul(device, ones, ones, c, &options);
    CHECK_EQ(device.values(c), Values(4, status == BMM_OK ? 2 : 7));
    return status;
}

}  // namespace

TEST_SUITE_BEGIN("api" * unless_one_kernel());

TEST_CASE("struct sizes and constants are those of release 1.0") {
    CHECK_EQ(offsetof(bmm_context_options, parallel_for), 40);
    CHECK_EQ(offsetof(bmm_context_options, autotune), 36);
    CHECK_EQ(sizeof(bmm_matmul_options), 128);
    CHECK_EQ(offsetof(bmm_matmul_options, addend), 56);
    CHECK_EQ(offsetof(bmm_matmul_options, block_b), 112);
    CHECK_EQ(sizeof(bmm_gemm_group), 96);
    CHECK_EQ(Shape(kAllTypes.begin(), kAllTypes.end()), Shape{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12});
    CHECK_EQ(Shape{BMM_ROW_MAJOR, BMM_COL_MAJOR, BMM_NO_TRANS, BMM_TRANS, BMM_CONJ_TRANS},
             Shape{101, 102, 111, 112, 113});
    CHECK_EQ(Shape{BMM_INHERIT, BMM_ON, BMM_OFF, BMM_CONJ_A, BMM_CONJ_B, BMM_REDUCE_BATCH},
             Shape{0, 1, 2, 1, 2, 4});
    CHECK_EQ(Shape{BMM_PRECISION_DEFAULT, BMM_PRECISION_FULL, BMM_PRECISION_TF32, BMM_PRECISION_TF32X3},
             Shape{0, 1, 2, 3});
    CHECK_EQ(Shape{BMM_ACTIVATION_NONE, BMM_ACTIVATION_RELU, BMM_ACTIVATION_GELU, BMM_ACTIVATION_GELU_TANH,
                   BMM_ACTIVATION_SILU},
             Shape{0, 1, 2, 3, 4});
}

TEST_CASE("struct sizes and constants are those of release 1.1") {
    CHECK_EQ(sizeof(bmm_context_options), 56);
    CHECK_EQ(sizeof(bmm_pack_options), 56);
    CHECK_EQ(offsetof(bmm_pack_options, k), 16);
    CHECK_EQ(offsetof(bmm_pack_options, zero), 48);
    CHECK_EQ(Shape{BMM_U8, BMM_F8E8M0, BMM_PACKED, BMM_PRECISION_INT16, BMM_PRECISION_INT8},
             Shape{12, 13, 14, 4, 5});
    CHECK_EQ(Shape{BMM_WEIGHTS_DENSE, BMM_WEIGHTS_U4, BMM_WEIGHTS_E2M1, BMM_WEIGHTS_GGUF},
             Shape{0, 1, 2, 256});
}

TEST_CASE("context options: a short struct is an error, and a longer one works if the rest is zero") {
    CHECK_INVALID(open_with({}), "struct_size is 0");
    CHECK_INVALID(open_with({.struct_size = 39}), "struct_size is 39");
    Longer<bmm_context_options> longer;
    CHECK_OK(open_with(longer.known));
    longer.unknown = INT64_MIN;
    CHECK_UNSUPPORTED(open_with(longer.known), "struct_size is 64");
    bmm_context_options cut{.struct_size = 44};
    CHECK_OK(open_with(cut));
    std::memset(static_cast<void*>(&cut.parallel_for), 1, sizeof cut.parallel_for);
    CHECK_INVALID(open_with(cut), "struct_size is 44", "parallel_for");
    cut.struct_size = 40;  // what follows a struct of release 1.0 is not read
    CHECK_OK(open_with(cut));
}

TEST_CASE("context options out of range are refused by name") {
    CHECK_INVALID(open_with({.struct_size = 40, .threads = -1}), "threads is -1");
    CHECK_INVALID(open_with({.struct_size = 40, .threads = 4097}), "threads is 4097", "4096");
    CHECK_INVALID(open_with({.struct_size = 40, .precision = 6}), "precision is 6");
    CHECK_INVALID(open_with({.struct_size = 40, .batch_invariant = 3}), "batch_invariant is 3");
    CHECK_INVALID(open_with({.struct_size = 40, .pointer_checks = -1}), "pointer_checks is -1");
    CHECK_INVALID(open_with({.struct_size = 40, .autotune = 3}), "autotune is 3");
    CHECK_OK(open_with({.struct_size = 40, .threads = 4096}));
}

TEST_CASE("product options: a short struct is an error, and a longer one works if the rest is zero") {
    FOR_EACH_DEVICE(device) {
        CHECK_INVALID(multiply_with(device, {}), "bmm_matmul: ", "struct_size is 0");
        CHECK_INVALID(multiply_with(device, {.struct_size = 127}), "struct_size is 127");
        Longer<bmm_matmul_options> longer;
        CHECK_OK(multiply_with(device, longer.known));
        longer.unknown = 1;
        CHECK_UNSUPPORTED(multiply_with(device, longer.known), "struct_size is 136");
    }
}

TEST_CASE("product options out of range are refused by name") {
    FOR_EACH_DEVICE(device) {
        CHECK_INVALID(multiply_with(device, {.struct_size = 128, .split_k = -1}), "split_k is -1");
        CHECK_INVALID(multiply_with(device, {.struct_size = 128, .precision = -1}), "precision is -1");
        CHECK_INVALID(multiply_with(device, {.struct_size = 128, .batch_invariant = 3}),
                      "batch_invariant is 3");
        CHECK_INVALID(multiply_with(device, {.struct_size = 128, .activation = 5}), "activation is 5");
        CHECK_UNSUPPORTED(multiply_with(device, {.struct_size = 128, .flags = 8}), "flags is 8");
        CHECK_OK(multiply_with(device,
                               {.struct_size = 128, .split_k = INT64_MAX, .flags = BMM_CONJ_A | BMM_CONJ_B}));
    }
}

TEST_CASE("a forced kernel that does not exist or cannot serve is refused with the reason") {
    FOR_EACH_DEVICE(device) {
        CHECK_UNSUPPORTED(multiply_with(device, {.struct_size = 128, .kernel = "no_%s_{}"}), "no_%s_{}",
                          "bmm_context_kernel");
        check(device, {.types = all(BMM_C128)});
        const std::string complex_kernel = bmm_last_kernel();
        CHECK_UNSUPPORTED(multiply_with(device, {.struct_size = 128, .kernel = complex_kernel.c_str()}),
                          complex_kernel.c_str(), "cannot serve this call: ");
    }
}

TEST_SUITE_END();

}  // namespace conformance
