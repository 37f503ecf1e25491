// The exception that carries a violation from where it is found to the runtime, which reports it.
#pragma once

#include <cstdint>
#include <string>

namespace sim {

// Values are those of cudaError_t.
enum class FaultCode {
    kInvalidPtx = 218,
    kIllegalAddress = 700,
    kTimeout = 702,
    kAssert = 710,
    kIllegalInstruction = 715,
    kMisaligned = 716,
    kLaunchFailure = 719,
};

struct Fault {
    FaultCode code;
    std::string message;
    int lane;  // the lane at fault, or kAnyLane
};

constexpr int kAnyLane = -1;

[[gnu::format(printf, 1, 2)]] std::string format(const char* pattern, ...);
[[noreturn, gnu::cold, gnu::format(printf, 3, 4)]] void fail(FaultCode code, int lane, const char* pattern,
                                                             ...);

}  // namespace sim
