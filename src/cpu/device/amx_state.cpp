#include "cpu/device/amx_state.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <system_error>

#include "core/support/fail.hpp"

namespace bmm::cpu {
namespace {

// Returns 0, or the error's number.
int ask_for_state() {
#if defined(__x86_64__)
    // ARCH_REQ_XCOMP_PERM, which headers before Linux 5.16 lack, and the number of the registers' state.
    constexpr long kRequestPermission = 0x1023, kTileData = 18;
    return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0 ? 0 : errno;
#else
    return ENOSYS;
#endif
}

}  // namespace

void require_amx_state() {
    // A refusal is not remembered, as the program may mend its cause.
    static std::atomic<bool> is_granted = false;
    if (is_granted.load(std::memory_order_acquire)) return;
    if (const int error = ask_for_state(); error != 0) {
        fail(BMM_ERROR_NO_DEVICE,
             "BMM_CPU_ISA is \"amx\", but the system refused this process AMX's registers (arch_prctl: {}): "
             "{}",
             std::generic_category().message(error),
             error == ENOSPC ? "every thread's sigaltstack must hold at least getauxval(AT_MINSIGSTKSZ) bytes"
                             : "it needs Linux 5.16 or later, and no sandbox that forbids the request");
    }
    is_granted.store(true, std::memory_order_release);
}

}  // namespace bmm::cpu
