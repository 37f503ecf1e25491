// The queues behind streams, and the timer that drains them when nobody waits.
#include "runtime/streams.hpp"

#include <algorithm>
#include <chrono>
#include <map>
#include <utility>

namespace sim {
namespace {

using Clock = std::chrono::steady_clock;

struct Queues {
    std::vector<std::shared_ptr<Stream>> streams;  // including destroyed ones with work left
    Stream* legacy[kMaxDevices] = {};
    std::map<std::pair<std::thread::id, int>, Stream*> per_thread;
    bool timer_started = false, timer_armed = false;
    Clock::time_point due;
    std::condition_variable timer_changed;
};

Queues& queues() {
    static Queues& instance = *new Queues;
    return instance;
}

void finish_task(Stream& stream) {
    stream.tasks.pop_front();
    ++stream.finished;
}

void arm_timer(Clock::time_point due);

void start_host_task(Stream& stream) {
    stream.in_host_task = true;
    std::thread([held = stream.shared_from_this(), run = stream.tasks.front().work.run] {
        this_thread().in_callback = true;
        run();
        const std::lock_guard guard(runtime().lock);
        held->in_host_task = false;
        finish_task(*held);
        runtime().change.notify_all();
        if (held->timer_waits) arm_timer(Clock::now());
        held->timer_waits = false;
    }).detach();
}

// Runs what the mark depends on. Returns the stream whose host task is in the way, if one is.
Stream* advance(const Mark& mark) {
    Stream& stream = *mark.stream;
    while (!mark.reached()) {
        if (stream.in_host_task) return &stream;
        const Stream::Task& task = stream.tasks.front();
        for (const Mark& earlier : task.after) {
            if (Stream* obstacle = advance(earlier)) return obstacle;
            stream.clock_ms = std::max(stream.clock_ms, earlier.stream->clock_ms);
        }
        if (task.work.kind == Work::kHost) {
            start_host_task(stream);
            return &stream;
        }
        try {
            const bool runs = task.work.kind == Work::kBookkeeping || runtime().sticky_error == cudaSuccess;
            if (runs && task.work.run) stream.clock_ms += task.work.run();
        } catch (const Fault& fault) {
            report_fault(fault, task.work.name);
        }
        finish_task(stream);
    }
    return nullptr;
}

// The newest stream goes first, since it is the likeliest to lack a wait for an older one.
void run_timer() {
    Queues& state = queues();
    std::unique_lock guard(runtime().lock);
    while (!runtime().unloading) {
        if (!state.timer_armed) {
            state.timer_changed.wait(guard);
        } else if (const Clock::time_point due = state.due; Clock::now() < due) {
            state.timer_changed.wait_until(guard, due);
        } else {
            state.timer_armed = false;
            for (auto stream = state.streams.rbegin(); stream != state.streams.rend(); ++stream) {
                if (Stream* obstacle = advance((*stream)->tail())) obstacle->timer_waits = true;
            }
        }
    }
}

void arm_timer(Clock::time_point due) {
    Queues& state = queues();
    if (!std::exchange(state.timer_started, true)) std::thread(run_timer).detach();
    if (!state.timer_armed || due < state.due) state.timer_changed.notify_one();
    state.timer_armed = true;
    state.due = due;
}

bool has_work(const std::shared_ptr<Stream>& stream) {
    return !stream->tasks.empty();
}

// The legacy stream and the blocking streams of a device wait for each other.
bool implicitly_ordered(const Stream& one, const Stream& other) {
    return one.device == other.device && one.blocking && other.blocking && one.legacy != other.legacy;
}

void wait_for(const Mark& mark) {
    std::unique_lock guard(runtime().lock, std::adopt_lock);
    while (advance(mark) != nullptr) runtime().change.wait(guard);
    guard.release();
}

void end_synchronisation() {
    ++runtime().usage.synchronizations;
    require(runtime().sticky_error == cudaSuccess, runtime().sticky_error);
}

}  // namespace

bool Mark::reached() const {
    return stream == nullptr || stream->finished >= count;
}

const std::vector<std::shared_ptr<Stream>>& all_streams() {
    return queues().streams;
}

Stream& create_stream(int device, bool blocking) {
    std::erase_if(queues().streams,
                  [](const auto& stream) { return stream->destroyed && !has_work(stream); });
    Stream& stream = *queues().streams.emplace_back(std::make_shared<Stream>());
    stream.device = device;
    stream.blocking = blocking;
    return stream;
}

bool is_default_stream(cudaStream_t handle) {
    return handle == nullptr || handle == cudaStreamLegacy || handle == cudaStreamPerThread;
}

Stream& find_stream(cudaStream_t handle) {
    if (is_default_stream(handle)) {
        const int device = current_device();
        const bool legacy = handle != cudaStreamPerThread;
        Stream*& stream =
            legacy ? queues().legacy[device] : queues().per_thread[{std::this_thread::get_id(), device}];
        if (stream == nullptr) stream = &create_stream(device, true);
        stream->legacy = legacy;
        return *stream;
    }
    const bool live = std::ranges::any_of(
        all_streams(), [handle](const auto& s) { return s.get() == handle && !s->destroyed; });
    require(live, cudaErrorInvalidResourceHandle);
    return *handle;
}

Stream& use_stream(cudaStream_t handle) {
    Stream& stream = find_stream(handle);
    for (const auto& other : all_streams()) {
        if (stream.legacy && other->capture && implicitly_ordered(stream, *other)) {
            invalidate_capture(*other, cudaErrorStreamCaptureImplicit);
        }
    }
    require(!stream.capture || !stream.capture->invalidated, cudaErrorStreamCaptureInvalidated);
    return stream;
}

void enqueue(Stream& stream, Work work, std::vector<Mark> after) {
    if (stream.capture) {
        stream.captured_before.insert(stream.capture->graph.nodes.size());
        stream.capture->graph.nodes.push_back(std::move(work));
        return;
    }
    for (const auto& other : all_streams()) {
        if (has_work(other) && implicitly_ordered(stream, *other)) after.push_back(other->tail());
    }
    // The delay counts from the oldest task that is still waiting.
    if (!queues().timer_armed || std::ranges::none_of(all_streams(), has_work)) {
        arm_timer(Clock::now() + std::chrono::milliseconds(settings().delay_ms));
    }
    stream.tasks.push_back({std::move(work), std::move(after)});
}

Mark end_of(Stream& stream) {
    forbid_capture(stream);
    const auto pending = [&stream](const auto& other) {
        return has_work(other) && implicitly_ordered(stream, *other);
    };
    if (stream.legacy && std::ranges::any_of(all_streams(), pending)) enqueue(stream, {});
    return stream.tail();
}

void synchronise(const Mark& mark) {
    if (!mark.reached()) wait_for(mark);
    end_synchronisation();
}

void synchronise_device(int device) {
    std::vector<Mark> tails;
    for (const auto& stream : all_streams()) {
        if (stream->device == device) tails.push_back(stream->tail());
    }
    std::for_each(tails.rbegin(), tails.rend(), wait_for);
    end_synchronisation();
}

void query(const Mark& mark) {
    if (mark.reached()) return;
    arm_timer(Clock::now());
    refuse(cudaErrorNotReady);
}

void invalidate_capture(Stream& stream, cudaError_t error) {
    stream.capture->invalidated = true;
    refuse(error);
}

void forbid_capture(Stream& stream) {
    if (stream.capture) invalidate_capture(stream, cudaErrorStreamCaptureUnsupported);
}

void forbid_during_capture() {
    const cudaStreamCaptureMode mine = this_thread().capture_mode;
    for (const auto& stream : all_streams()) {
        const Capture* capture = stream->capture.get();
        if (capture == nullptr || capture->mode == cudaStreamCaptureModeRelaxed ||
            mine == cudaStreamCaptureModeRelaxed)
            continue;
        const bool both_global =
            capture->mode == cudaStreamCaptureModeGlobal && mine == cudaStreamCaptureModeGlobal;
        if (both_global || capture->thread == std::this_thread::get_id()) forbid_capture(*stream);
    }
}

}  // namespace sim
