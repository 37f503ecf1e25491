// BLAS returns no status. A bad argument goes to the program's xerbla, and anything else ends the process.
#pragma once

#include <bmm/bmm.h>

#include <span>
#include <string_view>

namespace bmm::blas {

struct Routine {
    const char* name;  // as xerbla wants it, such as "SGEMM " or "cblas_sgemm"
    bool is_cblas;     // and so it starts with a layout
};

// libbmm's names for a routine's arguments, in CBLAS's order.
using Arguments = std::span<const std::string_view>;

[[noreturn]] void give_up(const char* routine, const char* message) noexcept;

// The message starts with the argument's name.
void report_argument(const Routine& routine, Arguments arguments, const char* message) noexcept;

// For a call of libbmm's that has just failed.
void report(const Routine& routine, Arguments arguments, bmm_status status) noexcept;

}  // namespace bmm::blas
