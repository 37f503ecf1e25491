#include "failures.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

// The program's or its BLAS's, if it has them. Only the reference CBLAS has the variable.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
[[gnu::weak]] void xerbla_(const char* routine, const int* position, size_t routine_length);
[[gnu::weak]] void cblas_xerbla(int position, const char* routine, const char* format, ...);
[[gnu::weak]] extern int RowMajorStrg;
}
// NOLINTEND(readability-identifier-naming)

namespace bmm::blas {

void give_up(const char* routine, const char* message) noexcept {
    std::fprintf(stderr, "%.*s: %s\n", static_cast<int>(std::strcspn(routine, " ")), routine, message);
    std::abort();
}

void report_argument(const Routine& routine, Arguments arguments, const char* message) noexcept {
    const auto blamed = std::ranges::find(arguments, std::string_view(message, std::strcspn(message, " [")));
    if (blamed == arguments.end()) give_up(routine.name, message);
    const int position = static_cast<int>(blamed - arguments.begin()) + (routine.is_cblas ? 1 : 0);
    // Other libraries have given cblas_xerbla other parameters, and themselves report to xerbla.
    if (routine.is_cblas && &RowMajorStrg != nullptr && cblas_xerbla != nullptr) {
        RowMajorStrg = 0;  // or it would undo a swap of operands that was never made
        return cblas_xerbla(position, routine.name, "%s\n", message);
    }
    if (xerbla_ == nullptr) give_up(routine.name, message);
    xerbla_(routine.name, &position, std::strlen(routine.name));
}

// libbmm's message is like "bmm_sgemm: lda is 2, but ...".
void report(const Routine& routine, Arguments arguments, bmm_status status) noexcept {
    const char* const message = bmm_last_error();
    const char* const colon = std::strstr(message, ": ");
    if (status != BMM_ERROR_INVALID_ARGUMENT || colon == nullptr) give_up(routine.name, message);
    report_argument(routine, arguments, colon + 2);
}

}  // namespace bmm::blas
