// Streams, host callbacks and events.
#include "runtime/streams.hpp"

using namespace sim;

struct CUevent_st {
    int device = 0;
    bool timed = true;
    Mark mark;
    std::shared_ptr<double> time_ms;  // null until it is recorded

    std::shared_ptr<Capture> capture;  // where it was last recorded, if in a capture
    std::set<size_t> captured_before;
};

namespace {

std::set<cudaEvent_t>& live_events() {
    static auto& events = *new std::set<cudaEvent_t>;
    return events;
}

CUevent_st& find_event(cudaEvent_t handle) {
    require(live_events().contains(handle), cudaErrorInvalidResourceHandle);
    return *handle;
}

const CUevent_st& uncaptured_event(cudaEvent_t handle) {
    const CUevent_st& event = find_event(handle);
    if (event.capture) {
        event.capture->invalidated = true;
        refuse(event.capture->ended ? cudaErrorInvalidValue : cudaErrorCapturedEvent);
    }
    return event;
}

cudaError_t new_stream(const char* name, cudaStream_t* stream, unsigned flags) {
    return api(name, kOrdinary, [&] {
        require(flags <= cudaStreamNonBlocking);
        *stream = &create_stream(current_device(), flags == cudaStreamDefault);
        ++runtime().usage.live_streams;
    });
}

cudaError_t new_event(const char* name, cudaEvent_t* event, unsigned flags) {
    return api(name, kOrdinary, [&] {
        require((flags & ~(cudaEventBlockingSync | cudaEventDisableTiming)) == 0);
        *event = *live_events().insert(new CUevent_st).first;
        (*event)->device = current_device();
        (*event)->timed = (flags & cudaEventDisableTiming) == 0;
        ++runtime().usage.live_events;
    });
}

// A wait on a captured event draws the stream into that capture.
void join_capture(Stream& stream, const CUevent_st& event) {
    require(!event.capture->ended);
    if (stream.capture && stream.capture != event.capture)
        invalidate_capture(stream, cudaErrorStreamCaptureMerge);
    require(!stream.legacy, cudaErrorStreamCaptureImplicit);
    stream.capture = event.capture;
    stream.captured_before.insert(event.captured_before.begin(), event.captured_before.end());
}

void enqueue_on_host(Stream& stream, const std::function<void(cudaError_t)>& function) {
    const auto run = [function] {
        function(cudaPeekAtLastError());  // a new thread has no error but a sticky one
        return 0.0;
    };
    enqueue(stream, {run, Work::kHost});
}

}  // namespace

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
    return new_stream(__func__, stream, cudaStreamDefault);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
    return new_stream(__func__, stream, flags);
}

cudaError_t cudaStreamDestroy(cudaStream_t handle) {
    return api(__func__, kReleases | kQuery, [&] {
        require(!is_default_stream(handle), cudaErrorInvalidResourceHandle);
        Stream& stream = find_stream(handle);
        if (stream.capture && stream.capture->origin == &stream) stream.capture->invalidated = true;
        stream.capture = nullptr;
        stream.destroyed = true;
        --runtime().usage.live_streams;
    });
}

cudaError_t cudaStreamGetDevice(cudaStream_t stream, int* device) {
    return api(__func__, kOrdinary, [&] { *device = find_stream(stream).device; });
}

cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned* flags) {
    return api(__func__, kOrdinary,
               [&] { *flags = find_stream(stream).blocking ? cudaStreamDefault : cudaStreamNonBlocking; });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return api(__func__, kOrdinary, [&] {
        const Mark end = end_of(use_stream(stream));
        forbid_during_capture();
        synchronise(end);
    });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
    return api(__func__, kOrdinary, [&] { query(end_of(use_stream(stream))); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t handle, cudaEvent_t awaited, unsigned flags) {
    return api(__func__, kOrdinary, [&] {
        require(flags == cudaEventWaitDefault);
        Stream& stream = use_stream(handle);
        const CUevent_st& event = find_event(awaited);
        if (event.capture) return join_capture(stream, event);
        if (!event.time_ms) return;
        if (stream.capture) invalidate_capture(stream, cudaErrorStreamCaptureIsolation);
        enqueue(stream, {}, {event.mark});
    });
}

cudaError_t cudaStreamAddCallback(cudaStream_t handle, cudaStreamCallback_t callback, void* data,
                                  unsigned flags) {
    return api(__func__, kOrdinary, [&] {
        require(callback != nullptr && flags == 0);
        Stream& stream = use_stream(handle);
        forbid_capture(stream);
        enqueue_on_host(stream, [=](cudaError_t status) { callback(handle, status, data); });
    });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
    return api(__func__, kOrdinary, [&] {
        require(function != nullptr);
        enqueue_on_host(use_stream(stream), [=](cudaError_t status) {
            if (status == cudaSuccess) function(data);
        });
    });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
    return new_event(__func__, event, cudaEventDefault);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
    return new_event(__func__, event, flags);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    return api(__func__, kReleases | kQuery, [&] {
        require(live_events().erase(event) == 1, cudaErrorInvalidResourceHandle);
        delete event;
        --runtime().usage.live_events;
    });
}

cudaError_t cudaEventRecord(cudaEvent_t handle, cudaStream_t on) {
    return api(__func__, kOrdinary, [&] {
        CUevent_st& event = find_event(handle);
        Stream& stream = use_stream(on);
        require(event.device == stream.device, cudaErrorInvalidResourceHandle);
        event.capture = stream.capture;
        event.captured_before = stream.captured_before;
        if (stream.capture) return;
        constexpr double kRecordMs = 0.0005;
        event.time_ms = std::make_shared<double>();
        const auto note_time = [time = event.time_ms, &stream] {
            *time = stream.clock_ms;
            return kRecordMs;
        };
        enqueue(stream, {note_time, Work::kBookkeeping});
        event.mark = stream.tail();
    });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
    return api(__func__, kOrdinary, [&] {
        const Mark mark = uncaptured_event(event).mark;
        forbid_during_capture();
        query(mark);
    });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    return api(__func__, kOrdinary, [&] {
        const Mark mark = uncaptured_event(event).mark;
        forbid_during_capture();
        synchronise(mark);
    });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
    return api(__func__, kOrdinary, [&] {
        for (cudaEvent_t handle : {start, end}) {
            const CUevent_st& event = uncaptured_event(handle);
            require(event.timed && event.time_ms && event.device == start->device,
                    cudaErrorInvalidResourceHandle);
            require(event.mark.reached(), cudaErrorNotReady);
        }
        *milliseconds = static_cast<float>(*end->time_ms - *start->time_ms);
    });
}
