// When libbmm asks for AMX's state. The grant lasts for the process, so this is one test.
#include <bmm/bmm.h>
#include <doctest/doctest.h>

#include <cerrno>
#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

#include "machine.hpp"
#include "skip.hpp"

namespace amx_model {
namespace {

using Context = std::unique_ptr<bmm_context, decltype(&bmm_context_release)>;
using Tensor = std::unique_ptr<bmm_tensor, decltype(&bmm_tensor_release)>;

constexpr int64_t kSide = 256;

// Null if there is no such device.
Context context_with(const char* instruction_set) {
    setenv("BMM_CPU_ISA", instruction_set, 1);
    bmm_context* context = nullptr;
    const bmm_status status = bmm_context_create("cpu", nullptr, &context);
    REQUIRE((status == BMM_OK || status == BMM_ERROR_NO_DEVICE));
    return {context, bmm_context_release};
}

// Squares a matrix of ones. C must then hold the answer, or after a failure the zeros that it began with.
bmm_status square(const Context& context, bmm_dtype type) {
    bmm_stream* const stream = bmm_context_default_stream(context.get());
    const auto zeros = [&](bmm_dtype of) {
        const int64_t shape[] = {kSide, kSide};
        bmm_tensor* tensor = nullptr;
        REQUIRE(bmm_tensor_create(stream, of, 2, shape, &tensor) == BMM_OK);
        return Tensor(tensor, bmm_tensor_release);
    };
    const Tensor ones = zeros(type), c = zeros(BMM_F32);
    REQUIRE(bmm_tensor_fill(stream, ones.get(), 1) == BMM_OK);
    const bmm_status status = bmm_matmul(stream, 1, ones.get(), ones.get(), 0, c.get(), nullptr);
    const auto* const sums = static_cast<const float*>(bmm_tensor_data(c.get()));
    CHECK((std::vector(sums, sums + kSide * kSide) ==
           std::vector<float>(kSide * kSide, status == BMM_OK ? kSide : 0)));
    return status;
}

bool ran_on_amx() {
    return std::string(bmm_last_kernel()).ends_with("amx");
}

TEST_CASE("AMX's state is asked for by the first product that may need it, and again only after a refusal") {
    const Context usual = context_with(""), chosen = context_with("amx");
    if (chosen == nullptr) return runner::skip(bmm_last_error());
    for (const bmm_dtype type : {BMM_BF16, BMM_I8}) {
        CHECK(square(usual, type) == BMM_OK);
        CHECK_FALSE(ran_on_amx());
    }
    for (const bmm_dtype type : {BMM_F32, BMM_F16}) CHECK(square(chosen, type) == BMM_OK);
    CHECK(system().requests == 0);

    for (const auto& [error, advice] : {std::pair{ENOSPC, "sigaltstack"}, {EINVAL, "Linux 5.16"}}) {
        system().refusal = error;
        CHECK(square(chosen, BMM_BF16) == BMM_ERROR_NO_DEVICE);
        const std::string message = bmm_last_error();
        CHECK_MESSAGE(message.find("BMM_CPU_ISA is \"amx\"") != message.npos, message);
        CHECK_MESSAGE(message.find(advice) != message.npos, message);
    }
    system().refusal = 0;
    for (const bmm_dtype type : {BMM_BF16, BMM_I8}) {
        CHECK(square(chosen, type) == BMM_OK);
        CHECK(ran_on_amx());
        CHECK_FALSE(unit().is_configured());
    }
    CHECK(system().requests == 3);
}

}  // namespace
}  // namespace amx_model
