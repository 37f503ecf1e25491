// Contexts, streams and events. Copies of one refer to the same object. Include <bmm/bmm.hpp>.
#pragma once

#include <bmm/cpp/types.hpp>
#include <chrono>
#include <concepts>
#include <exception>
#include <functional>
#include <future>
#include <memory>
#include <utility>
#include <vector>

namespace bmm::inline v1 {

// The tasks of one parallel loop. task(i) runs one, on any thread.
class ParallelTask {
public:
    ParallelTask(void (*task)(void*, int64_t), void* job) noexcept : task_(task), job_(job) {}
    void operator()(int64_t index) const noexcept { task_(job_, index); }

private:
    void (*task_)(void*, int64_t);
    void* job_;
};

// Calls task(i) once for each i below count, and returns when all have returned. It may be called from
// several threads at once, and must not throw.
using ParallelFor = std::function<void(int64_t count, ParallelTask task)>;

// An unset field takes the environment's value, or else the default.
struct ContextOptions {
    std::string tuning_file{};
    int64_t threads = 0;
    Precision precision = Precision::kDefault;
    std::optional<bool> batch_invariant{};
    std::optional<bool> pointer_checks{};
    std::optional<bool> autotune{};
    // Takes the place of libbmm's threads, and `threads` is its width. The Context and its Streams keep a
    // copy.
    ParallelFor parallel_for{};
};

class Stream;

// A device, with its settings and tuning.
class Context {
public:
    // `device` is "cpu", "cuda", "cuda:N" or "auto".
    explicit Context(const std::string& device = "auto", const ContextOptions& options = {}) {
        const auto loop =
            options.parallel_for ? std::make_shared<ParallelFor>(options.parallel_for) : nullptr;
        const bmm_context_options raw{sizeof raw,
                                      detail::null_if_empty(options.tuning_file),
                                      options.threads,
                                      detail::to_c(options.precision),
                                      detail::to_switch(options.batch_invariant),
                                      detail::to_switch(options.pointer_checks),
                                      detail::to_switch(options.autotune),
                                      loop ? run_loop : nullptr,
                                      loop.get()};
        handle_.reset(detail::create<bmm_context>(bmm_context_create, device.c_str(), &raw),
                      [loop](bmm_context* context) { bmm_context_release(context); });
    }

    std::string device() const { return detail::non_null(bmm_context_device(get())); }
    std::string model() const { return detail::non_null(bmm_context_model(get())); }
    int64_t threads() const { return bmm_context_threads(get()); }

    std::vector<std::string> kernels() const {
        std::vector<std::string> names;
        while (const char* kernel = bmm_context_kernel(get(), std::ssize(names))) names.emplace_back(kernel);
        return names;
    }

    // On a GPU, CUDA's legacy stream. It keeps the context alive.
    Stream default_stream() const;

    // An empty path means the context's tuning file.
    void save_tuning(const std::string& path = {}) const {
        check(bmm_context_save_tuning(get(), detail::null_if_empty(path)));
    }

    // Borrowed, for the C API.
    bmm_context* get() const noexcept { return handle_.get(); }

private:
    static void run_loop(void* loop, int64_t count, void (*task)(void*, int64_t), void* job) noexcept {
        (*static_cast<const ParallelFor*>(loop))(count, {task, job});
    }

    std::shared_ptr<bmm_context> handle_;
};

// A point in a stream.
class Event {
public:
    explicit Event(const Context& context)
        : handle_(detail::create<bmm_event>(bmm_event_create, context.get()), bmm_event_release) {}

    void record(const Stream& stream) const;
    void synchronize() const { check(bmm_event_synchronize(get())); }

    bool is_complete() const {
        int32_t complete = 0;
        check(bmm_event_query(get(), &complete));
        return complete != 0;
    }

    // Waits for both events.
    std::chrono::duration<double, std::milli> since(const Event& start) const {
        double milliseconds = 0;
        check(bmm_event_elapsed_ms(start.get(), get(), &milliseconds));
        return std::chrono::duration<double, std::milli>(milliseconds);
    }

    bmm_event* get() const noexcept { return handle_.get(); }

private:
    std::shared_ptr<bmm_event> handle_;
};

// An ordered queue of work.
class Stream {
public:
    // A new stream, which does not wait for the default one.
    explicit Stream(const Context& context)
        : Stream(context, detail::create<bmm_stream>(bmm_stream_create, context.get())) {}

    // Borrows a cudaStream_t, which the caller keeps alive.
    static Stream wrap_cuda(const Context& context, void* cuda_stream) {
        return {context, detail::create<bmm_stream>(bmm_stream_wrap_cuda, context.get(), cuda_stream)};
    }

    void synchronize() const { check(bmm_stream_synchronize(get())); }

    // Makes later work wait for the event.
    void wait(const Event& event) const { check(bmm_stream_wait_event(get(), event.get())); }

    // A new event at the present end of the stream.
    Event record() const {
        Event event(context_);
        event.record(*this);
        return event;
    }

    // Calls `done` once, perhaps on another thread, when the work queued so far has ended. Its argument is
    // null, or holds the Error. It must not throw.
    template <std::invocable<std::exception_ptr> Done>
    void notify(Done done) const {
        const auto forward = [](void* user, bmm_status status, const char* message) noexcept {
            const std::unique_ptr<Done> callback(static_cast<Done*>(user));
            (*callback)(status == BMM_OK ? nullptr : std::make_exception_ptr(Error(Status{status}, message)));
        };
        Done* const user = new Done(std::move(done));
        const bmm_status status = bmm_stream_notify(get(), forward, user);
        if (status == BMM_OK) return;
        const std::unique_ptr<Done> never_called(user);
        detail::throw_last_error(status);
    }

    // Ready when the work queued so far has ended; get() throws if it failed.
    std::future<void> done() const {
        std::promise<void> promise;
        std::future<void> future = promise.get_future();
        notify([result = std::move(promise)](const std::exception_ptr& error) mutable {
            error ? result.set_exception(error) : result.set_value();
        });
        return future;
    }

    // Lends device memory, aligned to 256 bytes, as scratch. Null ends the loan.
    void set_workspace(void* workspace, size_t bytes) const {
        check(bmm_stream_set_workspace(get(), workspace, bytes));
    }

    const Context& context() const noexcept { return context_; }

    // The cudaStream_t; null on the CPU.
    void* native_handle() const { return bmm_stream_native_handle(get()); }

    bmm_stream* get() const noexcept { return handle_.get(); }

private:
    friend class Context;

    // The deleter holds the context, since the default stream does not.
    Stream(const Context& context, bmm_stream* handle)
        : context_(context), handle_(handle, [context](bmm_stream* stream) { bmm_stream_release(stream); }) {}

    Context context_;
    std::shared_ptr<bmm_stream> handle_;
};

inline Stream Context::default_stream() const {
    return {*this, detail::non_null(bmm_context_default_stream(get()))};
}

inline void Event::record(const Stream& stream) const {
    check(bmm_event_record(get(), stream.get()));
}

}  // namespace bmm::inline v1
