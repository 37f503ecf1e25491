#include "machine.hpp"

#include <sys/syscall.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>

#include "cpu/device/x86_features.hpp"
#include "decoder.hpp"

namespace amx_model {

using bmm::cpu::X86Features;

const X86Features& real_features() asm("__real__ZN3bmm3cpu12x86_featuresEv");
const X86Features& features() asm("__wrap__ZN3bmm3cpu12x86_featuresEv");
void real_require_state() asm("__real__ZN3bmm3cpu17require_amx_stateEv");
void require_state() asm("__wrap__ZN3bmm3cpu17require_amx_stateEv");
long real_system_call(long number, ...) asm("__real_syscall");
// x86-64 passes these as it passes the variadic ones.
long system_call(long number, long first, long second, long third, long fourth, long fifth,
                 long sixth) asm("__wrap_syscall");

namespace {

constexpr long kGetSupported = 0x1021, kRequestPermission = 0x1023, kTileData = 18;

[[noreturn]] void stop(const char* breach) {
    std::fprintf(stderr, "AMX's model: %s\n", breach);
    std::abort();
}

struct ThreadsUnit : Unit {
    ~ThreadsUnit() {
        if (is_configured()) stop("a thread has ended without releasing the tiles");
    }
};

// The signal comes only from the library's tiles, so it is safe to allocate here.
void on_illegal_instruction(int /*signal*/, siginfo_t* /*info*/, void* context) {
    mcontext_t& thread = static_cast<ucontext_t*>(context)->uc_mcontext;
    try {
        if (!run_instruction(unit(), thread)) stop("an illegal instruction is not one of AMX's");
        if (!system().has_granted) stop("the tiles were used before their state was granted");
        while (run_instruction(unit(), thread)) continue;
    } catch (const std::logic_error& breach) {
        stop(breach.what());
    }
}

}  // namespace

bool stands_in() {
    return !real_features().amx;
}

Unit& unit() {
    thread_local ThreadsUnit own;
    return own;
}

System& system() {
    static System only;
    return only;
}

// A real unit that the system will not grant counts as absent, so that its tests are skipped.
const X86Features& features() {
    static const X86Features seen = [] {
        X86Features found = real_features();
        long supported = 0;
        found.amx = stands_in() || (real_system_call(SYS_arch_prctl, kGetSupported, &supported) == 0 &&
                                    (supported >> kTileData & 1) != 0);
        return found;
    }();
    return seen;
}

// doctest takes SIGILL back for each test case, so a case that reaches the tiles without asking fails.
void require_state() {
    if (stands_in()) {
        if (unit().is_configured()) stop("an earlier product did not release the tiles");
        struct sigaction action{};
        action.sa_sigaction = on_illegal_instruction;
        action.sa_flags = SA_SIGINFO;
        sigaction(SIGILL, &action, nullptr);
    }
    real_require_state();
}

long system_call(long number, long first, long second, long third, long fourth, long fifth, long sixth) {
    if (number != SYS_arch_prctl || first != kRequestPermission || second != kTileData)
        return real_system_call(number, first, second, third, fourth, fifth, sixth);
    ++system().requests;
    if (system().refusal != 0) {
        errno = system().refusal;
        return -1;
    }
    if (!stands_in()) return real_system_call(number, first, second);
    system().has_granted = true;
    return 0;
}

}  // namespace amx_model
