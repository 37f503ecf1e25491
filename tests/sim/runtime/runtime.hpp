// What every entry point shares: one lock, initialisation, contexts, errors and reports.
// Inside a call, an error is a thrown cudaError_t. Nothing here is ever destroyed, so that calls at exit are
// safe.
#pragma once

#include <cuda_runtime_api.h>

#include <condition_variable>
#include <mutex>
#include <vector>

#include "control.h"
#include "fault.hpp"
#include "runtime/gpu.hpp"

// A device's primary context.
struct CUctx_st {
    int device, retains;
};

namespace sim {

struct Runtime {
    std::mutex lock;                 // held through every call, and while a kernel runs
    std::condition_variable change;  // work was queued or finished
    bool initialised = false, forked = false, unloading = false;
    cudaError_t sticky_error = cudaSuccess;
    std::string last_report;
    bmm_sim_usage usage{};
    CUctx_st contexts[kMaxDevices] = {};

    struct PlannedFailure {
        std::string name;
        int countdown = 0, error = 0;
    } failure;
};

struct ThreadState {
    cudaError_t last_error = cudaSuccess;
    std::vector<CUctx_st*> contexts;  // a stack, whose top is current
    cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;
    bool in_callback = false;
};

Runtime& runtime();
ThreadState& this_thread();

// The current context's device. A thread without a context gets that of device 0.
int current_device();
void set_current_context(CUctx_st* context);
void require_device(int device);

enum CallTraits : unsigned {
    kOrdinary = 0,
    kQuery = 1,     // needs no context, and works after a fault
    kReleases = 2,  // gives something back, so a failure must be aimed at it
};

// Thrown for a failure that a test planned; 0 stands for running out of memory.
struct InjectedFailure {
    int error;
};

// Holds the lock, and throws if the call must not go ahead.
class Call {
public:
    Call(const char* name, unsigned traits);

private:
    std::unique_lock<std::mutex> guard_;
};

template <class Body>
cudaError_t run_call(const char* name, unsigned traits, Body body) {
    try {
        const Call call(name, traits);
        body();
        return cudaSuccess;
    } catch (const cudaError_t& error) {
        return error;
    } catch (const InjectedFailure& injected) {
        return injected.error != 0 ? static_cast<cudaError_t>(injected.error) : cudaErrorMemoryAllocation;
    }
}

// A runtime function, which also records its error for cudaGetLastError.
template <class Body>
cudaError_t api(const char* name, unsigned traits, Body body) {
    const cudaError_t error = run_call(name, traits, body);
    if (error != cudaSuccess && error != cudaErrorNotReady) this_thread().last_error = error;
    return error;
}

[[noreturn]] void refuse(cudaError_t error);
inline void require(bool condition, cudaError_t error = cudaErrorInvalidValue) {
    if (!condition) refuse(error);
}
// For refusals that a bare error code would leave a mystery.
void require(bool condition, cudaError_t error, const char* subject, const char* rule);

void report(const std::string& text);
// Reports the fault and makes its error sticky.
void report_fault(const Fault& fault, const std::string& subject);

}  // namespace sim
