#include "stream.hpp"

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "failures.hpp"

namespace bmm::blas {
namespace {

std::string_view variable(const char* name) {
    const char* const value = secure_getenv(name);
    return value == nullptr ? "" : value;
}

// 0 leaves the choice to libbmm. OpenMP's variable is a list whose first number counts, and as it is not
// ours, a bad one is ignored.
int64_t threads() {
    constexpr int64_t kMostThreads = 4096;
    if (variable("BMM_NUM_THREADS").find_first_not_of(" \t\r\n") != std::string_view::npos) return 0;
    const char* const list = secure_getenv("OMP_NUM_THREADS");
    return list == nullptr ? 0 : std::clamp<int64_t>(std::strtoll(list, nullptr, 10), 0, kMostThreads);
}

}  // namespace

// The context is never released, since a program may multiply while it exits.
bmm_stream* open_stream() noexcept {
    bmm_context_options options{};
    options.struct_size = sizeof options;
    options.threads = threads();
    bmm_context* context = nullptr;
    if (bmm_context_create("cpu", &options, &context) != BMM_OK) give_up("libbmm_blas", bmm_last_error());
    return bmm_context_default_stream(context);
}

}  // namespace bmm::blas
