// The life of the runtime, from first call through fork to exit, and its errors.
#include "runtime/runtime.hpp"

#include <pthread.h>

#include <cstdio>
#include <cstdlib>

#include "runtime/kernels.hpp"

namespace sim {
namespace {

// As in the real runtime, exit handlers registered before the first call run after this one.
void unload() {
    Runtime& state = runtime();
    const std::lock_guard guard(state.lock);
    if (!state.forked) write_coverage();
    state.unloading = true;
}

void initialise(Runtime& state) {
    for (int device = 0; device < kMaxDevices; ++device) state.contexts[device].device = device;
    std::atexit(unload);
    state.initialised = true;
}

void apply_planned_failure(const char* name, unsigned traits) {
    Runtime::PlannedFailure& failure = runtime().failure;
    if (failure.countdown <= 0) return;
    const bool counts =
        failure.name == name || failure.name == ((traits & kReleases) != 0 ? BMM_SIM_RELEASES : "");
    if (!counts || --failure.countdown > 0) return;
    if (failure.error != cudaErrorIllegalAddress) throw InjectedFailure{failure.error};
    runtime().sticky_error = cudaErrorIllegalAddress;
}

struct ErrorText {
    cudaError_t error;
    const char *name, *description;
};

#define SIM_ERROR(name, description) {name, #name, description}
constexpr ErrorText kErrors[] = {
    SIM_ERROR(cudaSuccess, "no error"),
    SIM_ERROR(cudaErrorInvalidValue, "invalid argument"),
    SIM_ERROR(cudaErrorMemoryAllocation, "out of memory"),
    SIM_ERROR(cudaErrorInitializationError, "initialization error"),
    SIM_ERROR(cudaErrorCudartUnloading, "driver shutting down"),
    SIM_ERROR(cudaErrorInvalidConfiguration, "invalid configuration argument"),
    SIM_ERROR(cudaErrorInvalidMemcpyDirection, "invalid copy direction for memcpy"),
    SIM_ERROR(cudaErrorInsufficientDriver, "CUDA driver version is insufficient for CUDA runtime version"),
    SIM_ERROR(cudaErrorInvalidDeviceFunction, "invalid device function"),
    SIM_ERROR(cudaErrorNoDevice, "no CUDA-capable device is detected"),
    SIM_ERROR(cudaErrorInvalidDevice, "invalid device ordinal"),
    SIM_ERROR(cudaErrorDeviceUninitialized, "invalid device context"),
    SIM_ERROR(cudaErrorNoKernelImageForDevice, "no kernel image is available for execution on the device"),
    SIM_ERROR(cudaErrorInvalidPtx, "a PTX JIT compilation failed"),
    SIM_ERROR(cudaErrorUnsupportedPtxVersion, "the provided PTX was compiled with an unsupported toolchain"),
    SIM_ERROR(cudaErrorJitCompilationDisabled, "PTX JIT compilation was disabled"),
    SIM_ERROR(cudaErrorInvalidResourceHandle, "invalid resource handle"),
    SIM_ERROR(cudaErrorIllegalState, "the operation cannot be performed in the present state"),
    SIM_ERROR(cudaErrorNotReady, "device not ready"),
    SIM_ERROR(cudaErrorIllegalAddress, "an illegal memory access was encountered"),
    SIM_ERROR(cudaErrorLaunchOutOfResources, "too many resources requested for launch"),
    SIM_ERROR(cudaErrorLaunchTimeout, "the launch timed out and was terminated"),
    SIM_ERROR(cudaErrorAssert, "device-side assert triggered"),
    SIM_ERROR(cudaErrorIllegalInstruction, "an illegal instruction was encountered"),
    SIM_ERROR(cudaErrorMisalignedAddress, "misaligned address"),
    SIM_ERROR(cudaErrorLaunchFailure, "unspecified launch failure"),
    SIM_ERROR(cudaErrorNotPermitted, "operation not permitted"),
    SIM_ERROR(cudaErrorNotSupported, "operation not supported"),
    SIM_ERROR(cudaErrorStreamCaptureUnsupported, "operation not permitted when stream is capturing"),
    SIM_ERROR(cudaErrorStreamCaptureInvalidated, "operation failed due to a previous error during capture"),
    SIM_ERROR(cudaErrorStreamCaptureMerge, "operation would merge separate capture sequences"),
    SIM_ERROR(cudaErrorStreamCaptureUnmatched, "capture was not ended in the same stream as it began"),
    SIM_ERROR(cudaErrorStreamCaptureUnjoined, "capturing stream has unjoined work"),
    SIM_ERROR(cudaErrorStreamCaptureIsolation, "dependency created on uncaptured work in another stream"),
    SIM_ERROR(cudaErrorStreamCaptureImplicit,
              "operation would make the legacy stream depend on a capturing blocking stream"),
    SIM_ERROR(cudaErrorCapturedEvent,
              "operation not permitted on an event last recorded in a capturing stream"),
    SIM_ERROR(cudaErrorStreamCaptureWrongThread,
              "attempt to terminate a thread-local capture sequence from another thread"),
    SIM_ERROR(cudaErrorInvalidClusterSize,
              "a kernel launch error has occurred due to cluster misconfiguration"),
    SIM_ERROR(cudaErrorUnknown, "unknown error"),
};

ErrorText text_of(cudaError_t error) {
    for (const ErrorText& text : kErrors) {
        if (text.error == error) return text;
    }
    return {error, "unrecognized error code", "unrecognized error code"};
}

}  // namespace

Runtime& runtime() {
    static Runtime& instance = *[] {
        pthread_atfork([] { runtime().lock.lock(); }, [] { runtime().lock.unlock(); },
                       [] {
                           runtime().forked = runtime().initialised;
                           runtime().lock.unlock();
                       });
        return new Runtime;
    }();
    return instance;
}

ThreadState& this_thread() {
    // Exit handlers run after the main thread's thread_local objects are destroyed, but before its keys are.
    static const pthread_key_t key = [] {
        pthread_key_t created{};
        pthread_key_create(&created, [](void* state) { delete static_cast<ThreadState*>(state); });
        return created;
    }();
    if (pthread_getspecific(key) == nullptr) pthread_setspecific(key, new ThreadState);
    return *static_cast<ThreadState*>(pthread_getspecific(key));
}

int current_device() {
    std::vector<CUctx_st*>& contexts = this_thread().contexts;
    if (contexts.empty()) contexts.push_back(&runtime().contexts[0]);
    return contexts.back()->device;
}

void set_current_context(CUctx_st* context) {
    std::vector<CUctx_st*>& contexts = this_thread().contexts;
    if (!contexts.empty()) contexts.pop_back();
    if (context != nullptr) contexts.push_back(context);
}

void require_device(int device) {
    require(device >= 0 && device < settings().devices, cudaErrorInvalidDevice);
}

Call::Call(const char* name, unsigned traits) : guard_(runtime().lock) {
    Runtime& state = runtime();
    require(!state.unloading, cudaErrorCudartUnloading);
    if (!state.initialised) initialise(state);
    require(!settings().is_driver_refused, cudaErrorInsufficientDriver);
    require(settings().devices > 0, cudaErrorNoDevice);
    require(!state.forked, cudaErrorInitializationError);
    require(!this_thread().in_callback, cudaErrorNotPermitted, name, "a stream callback must not call CUDA");
    apply_planned_failure(name, traits);
    if ((traits & kQuery) != 0) return;
    current_device();
    require(state.sticky_error == cudaSuccess, state.sticky_error);
}

void refuse(cudaError_t error) {
    throw error;
}

void require(bool condition, cudaError_t error, const char* subject, const char* rule) {
    if (condition) return;
    report(format("%s: %s", subject, rule));
    refuse(error);
}

void report(const std::string& text) {
    runtime().last_report = text;
    std::fprintf(stderr, "simulator: %s\n", text.c_str());
}

void report_fault(const Fault& fault, const std::string& subject) {
    report(fault.message + "\n  " + subject);
    runtime().sticky_error = static_cast<cudaError_t>(fault.code);
}

}  // namespace sim

using namespace sim;

const char* cudaGetErrorName(cudaError_t error) {
    return text_of(error).name;
}

const char* cudaGetErrorString(cudaError_t error) {
    return text_of(error).description;
}

cudaError_t cudaPeekAtLastError() {
    const std::lock_guard guard(runtime().lock);
    return runtime().sticky_error != cudaSuccess ? runtime().sticky_error : this_thread().last_error;
}

cudaError_t cudaGetLastError() {
    const cudaError_t error = cudaPeekAtLastError();
    this_thread().last_error = cudaSuccess;
    return error;
}
