// What the runtime needs of a backend. Arguments arrive validated; failures are thrown as Error. Every method
// may be called from several threads, and a Device outlives its queues and markers.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "core/backend/elementwise.hpp"
#include "core/backend/launcher.hpp"

namespace bmm {

struct Packing;
struct Unpacking;

using DoneCallback = void (*)(void* user, bmm_status status, const char* message);

// The backend's half of an event.
class Marker {
public:
    virtual ~Marker() = default;
    virtual void record(Queue& queue) = 0;
    virtual void synchronize() = 0;
    virtual bool is_complete() = 0;
    // Both are recorded, complete and on one device.
    virtual double seconds_since(Marker& start) = 0;
};

// The backend's half of a stream.
class Queue {
public:
    virtual ~Queue() = default;

    // Zeroed in this queue's order, and aligned to 256 bytes. The deleter waits for work that may use it.
    virtual std::shared_ptr<void> allocate(size_t bytes) = 0;
    // Uninitialised and aligned to 256 bytes, for work that this thread queues here before it drops the
    // pointer, which does not wait. It works under capture, and is neither scratch nor the lent workspace.
    virtual std::shared_ptr<void> temporary(size_t bytes) { return allocate(bytes); }
    // The view is not empty, and `host` holds its elements in row-major order, at any alignment.
    virtual void upload(const View& destination, const void* host) = 0;
    virtual void download(const View& source, void* host) = 0;
    virtual void run(const Elementwise& operation) = 0;
    // The CPU's also sets the layout's least_exponent and has_wide_zeros.
    virtual void pack(Packing& packing) = 0;
    virtual void unpack(const Unpacking& unpacking) = 0;

    // Gives the launcher its record, if it needs one. Returns as Implementation::prepare does.
    virtual const char* prepare(Launcher& launcher, const Problem& problem) {
        return launcher.kernel->implementation->prepare(problem, launcher.pieces, *this, launcher.keeper,
                                                        launcher.record);
    }
    // Calls the launcher, inside whatever the backend must set up around it.
    virtual const char* launch(const Launcher& launcher, const Problem& problem) {
        return launcher.launch(problem, *this);
    }
    // The same with nothing prepared.
    const char* multiply(const Kernel& kernel, const Problem& problem, int32_t pieces) {
        return launch({&kernel, pieces}, problem);
    }

    // The defaults suit a device whose work is complete when the call returns.
    virtual void synchronize() {}
    virtual void wait(Marker& marker_of_any_device) { marker_of_any_device.synchronize(); }
    virtual void notify(DoneCallback done, void* user) { done(user, BMM_OK, ""); }
    virtual void set_workspace(void* /*data*/, size_t /*bytes*/) {}
    virtual bool is_capturing() { return false; }
    virtual void* native_handle() const { return nullptr; }

    // Rejects a non-null pointer, called `name` in the message, that work queued here could not reach.
    virtual void check_reachable(const void* /*pointer*/, const char* /*name*/) {}
};

// Memory that its owner may reuse as soon as it has it back.
class Loan {
public:
    // Keeps the memory until the work that is queued there, up to the loan's end, has finished.
    virtual void use_on(Queue& queue) = 0;
    // The same for every queue, once the memory's address is out and any call can get it as a raw pointer.
    virtual void use_anywhere() = 0;

protected:
    ~Loan() = default;
};

class Device {
public:
    static constexpr int kCpu = -1;

    virtual ~Device() = default;

    // kCpu, or the N of "cuda:N".
    virtual int ordinal() const = 0;
    virtual int64_t threads() const { return 1; }
    virtual const DeviceProperties& properties() const = 0;

    // Kernels live as long as the process. Some kernel accepts every valid problem.
    virtual std::span<const Kernel> kernels() const = 0;

    // The kernel for a product so small that choosing one would outlast it, or null. It accepts the
    // problem, is launched with one piece, and neither locks nor allocates.
    virtual const Kernel* shortcut(const Problem& /*problem*/) const { return nullptr; }
    // Sets the routine, if this kernel can make one of the problem, which it accepts.
    virtual void make_routine(const Kernel& /*kernel*/, const Problem& /*problem*/,
                              Routine& /*routine*/) const {}

    virtual std::unique_ptr<Queue> default_queue() = 0;
    virtual std::unique_ptr<Queue> create_queue() = 0;
    // Null if the device has no native streams.
    virtual std::unique_ptr<Queue> wrap_queue(void* /*native_handle*/) { return nullptr; }
    virtual std::unique_ptr<Marker> create_marker() = 0;

    // As a queue's, for memory whose queue is not yet known.
    virtual void check_reachable(const void* /*pointer*/, const char* /*name*/) const {}
    // The loan ends when it is dropped, and then drops `owner`. Null if no work outlasts its call.
    virtual std::shared_ptr<Loan> borrow(const std::shared_ptr<void>& /*owner*/) { return nullptr; }
};

}  // namespace bmm
