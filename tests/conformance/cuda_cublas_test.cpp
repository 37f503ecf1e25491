// What the environment, and a shortage of memory, do to cuBLAS.
#include <cublas_v2.h>

#include "cuda_support.hpp"
#include "sim/control.h"

namespace conformance {
namespace {

// Small enough for the simulator. With so few terms, rounding the inputs to TF32 breaks the error bound.
Case small(bmm_dtype type, bmm_precision precision = BMM_PRECISION_DEFAULT) {
    return {.types = all(type), .m = 64, .n = 64, .k = 32, .precision = precision};
}

bool goes_to_cublas(const Device& device, const Case& spec) {
    check(device, spec);
    return bmm_last_kernel() == std::string("cublas");
}

bool has_cublas(const Device& device) {
    return was_served(
        Product(device, {.types = all(BMM_F16), .m = 8, .n = 8, .k = 8, .kernel = "cublas"}).call());
}

}  // namespace

TEST_CASE("NVIDIA_TF32_OVERRIDE does not reach true f32 or c64, even after it has been unset") {
    if (!in_fresh_process()) return;
    const Environment preferred("BMM_KERNEL", "cublas");
    const Device device = open_gpu();
    {
        const Environment forced("NVIDIA_TF32_OVERRIDE", "1");
        if (!has_cublas(device)) return;
        CHECK_FALSE(goes_to_cublas(device, small(BMM_F32)));
        CHECK_FALSE(goes_to_cublas(device, small(BMM_F32, BMM_PRECISION_TF32X3)));
        CHECK_FALSE(goes_to_cublas(device, small(BMM_C64)));
        CHECK(goes_to_cublas(device, small(BMM_F32, BMM_PRECISION_TF32)));
        CHECK(goes_to_cublas(device, small(BMM_F64)));
    }
    const Product forced(device, {.m = 8, .n = 8, .k = 8, .kernel = "cublas"});
    CHECK_UNSUPPORTED(forced.call(), "NVIDIA_TF32_OVERRIDE");
    CHECK(forced.is_untouched());
}

TEST_CASE("cuBLAS's variables count when they are set late, and not when they are 0") {
    if (!in_fresh_process()) return;
    const Environment preferred("BMM_KERNEL", "cublas");
    const std::pair<const char*, bmm_dtype> variables[] = {{"NVIDIA_TF32_OVERRIDE", BMM_F32},
                                                           {"CUBLAS_EMULATE_SINGLE_PRECISION", BMM_C64},
                                                           {"CUBLAS_EMULATE_DOUBLE_PRECISION", BMM_F64},
                                                           {"CUBLAS_EMULATE_DOUBLE_PRECISION", BMM_C128}};
    for (const auto& [name, type] : variables) {
        const Environment off(name, "0");
        const Device device = open_gpu();
        if (!has_cublas(device)) return;
        CHECK_MESSAGE(goes_to_cublas(device, small(type)), name);
        const Environment on(name, "1");
        CHECK_FALSE_MESSAGE(goes_to_cublas(device, small(type)), name);
    }
}

TEST_CASE("a product goes ahead without cuBLAS if that cannot get ready") {
    const auto fail_call = BMM_SIM_FIND(bmm_sim_fail_call);
    if (fail_call == nullptr) return skip("it needs an injected failure");
    if (!in_fresh_process()) return;
    const Environment preferred("BMM_KERNEL", "cublas");
    const std::pair<const char*, int> failures[] = {
        {"cublasCreate_v2", CUBLAS_STATUS_NOT_INITIALIZED},
        {"cublasCreate_v2", CUBLAS_STATUS_INTERNAL_ERROR},
        {"cublasCreate_v2", CUBLAS_STATUS_ALLOC_FAILED},
        {"cudaMallocFromPoolAsync", cudaErrorMemoryAllocation},
        {"cublasSetStream_v2", CUBLAS_STATUS_NOT_INITIALIZED},
        {"cublasGemmStridedBatchedEx", CUBLAS_STATUS_ALLOC_FAILED}};
    for (const auto& [call, error] : failures) {
        INFO(std::string(call));
        const Device device = open_gpu();
        const Product product(device, small(BMM_F16));
        fail_call(call, 1, error);
        check(product);
        CHECK_FALSE(BMM_SIM_FIND(bmm_sim_failure_pending)());
        CHECK_NE(std::string(bmm_last_kernel()), "cublas");
    }
    CHECK(goes_to_cublas(open_gpu(), small(BMM_F16)));
}

}  // namespace conformance
