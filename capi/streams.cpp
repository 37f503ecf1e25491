// The calls on streams and events.
#include "runtime/context.hpp"
#include "shim.hpp"

using namespace bmm;

namespace {

std::unique_ptr<bmm_stream> stream_over(bmm_context& context, std::unique_ptr<Queue> queue) {
    return std::make_unique<bmm_stream>(bmm_stream{hold(context), &context, std::move(queue)});
}

Marker& recorded_marker(bmm_event* event, const char* name) {
    if (!not_null(event, name).is_recorded)
        reject("{} was never recorded, but a time needs two recorded events", name);
    return *event->marker;
}

}  // namespace

bmm_status bmm_stream_create(bmm_context* context, bmm_stream** out) {
    return guarded_create(__func__, out, [&] {
        Device& device = *not_null(context, "context").device;
        return stream_over(*context, device.create_queue());
    });
}

bmm_status bmm_stream_wrap_cuda(bmm_context* context, void* cuda_stream, bmm_stream** out) {
    return guarded_create(__func__, out, [&] {
        std::unique_ptr<Queue> queue = not_null(context, "context").device->wrap_queue(cuda_stream);
        if (!queue)
            fail(BMM_ERROR_UNSUPPORTED, "context is on {}, but only a GPU's context can wrap a CUDA stream",
                 context->name);
        return stream_over(*context, std::move(queue));
    });
}

bmm_status bmm_stream_synchronize(bmm_stream* stream) {
    return guarded(__func__, [&] { not_null(stream, "stream").queue->synchronize(); });
}

bmm_status bmm_stream_notify(bmm_stream* stream,
                             void (*done)(void* user, bmm_status status, const char* message), void* user) {
    return guarded(__func__, [&] {
        not_null(stream, "stream");
        not_null(done, "done");
        stream->queue->notify(done, user);
    });
}

bmm_status bmm_stream_set_workspace(bmm_stream* stream, void* workspace, size_t bytes) {
    return guarded(__func__, [&] {
        const bmm_context& context = *not_null(stream, "stream").context;
        if (workspace == nullptr && bytes > 0) reject("workspace is null, but bytes is {}", bytes);
        if (reinterpret_cast<uintptr_t>(workspace) % 256 != 0)
            reject("workspace is at {}, but must be aligned to 256 bytes", workspace);
        if (workspace != nullptr && context.checks_pointers)
            stream->queue->check_reachable(workspace, "workspace");
        stream->queue->set_workspace(workspace, bytes);
    });
}

bmm_context* bmm_stream_context(const bmm_stream* stream) {
    return guarded_get(__func__, [&] { return not_null(stream, "stream").context; });
}

void* bmm_stream_native_handle(const bmm_stream* stream) {
    return guarded_get(__func__, [&] { return not_null(stream, "stream").queue->native_handle(); });
}

void bmm_stream_release(bmm_stream* stream) {
    if (stream != nullptr && stream->hold) delete stream;
}

bmm_status bmm_event_create(bmm_context* context, bmm_event** out) {
    return guarded_create(__func__, out, [&] {
        return std::unique_ptr<bmm_event>(
            new bmm_event{hold(not_null(context, "context")), context->device->create_marker()});
    });
}

bmm_status bmm_event_record(bmm_event* event, bmm_stream* stream) {
    return guarded(__func__, [&] {
        const bmm_context& context = *not_null(event, "event").context;
        check_same_device(not_null(stream, "stream"), context, "event");
        event->marker->record(*stream->queue);
        event->is_recorded = true;
    });
}

bmm_status bmm_stream_wait_event(bmm_stream* stream, bmm_event* event) {
    return guarded(__func__, [&] {
        Queue& queue = *not_null(stream, "stream").queue;
        queue.wait(*not_null(event, "event").marker);
    });
}

bmm_status bmm_event_synchronize(bmm_event* event) {
    return guarded(__func__, [&] { not_null(event, "event").marker->synchronize(); });
}

bmm_status bmm_event_query(bmm_event* event, int32_t* complete) {
    return guarded(__func__, [&] {
        Marker& marker = *not_null(event, "event").marker;
        not_null(complete, "complete") = marker.is_complete() ? 1 : 0;
    });
}

bmm_status bmm_event_elapsed_ms(bmm_event* start, bmm_event* end, double* milliseconds) {
    return guarded(__func__, [&] {
        Marker& first = recorded_marker(start, "start");
        Marker& last = recorded_marker(end, "end");
        double& result = not_null(milliseconds, "milliseconds");
        if (start->context->ordinal != end->context->ordinal) {
            reject("start is on {} and end is on {}, but they must be on one device", start->context->name,
                   end->context->name);
        }
        first.synchronize();
        last.synchronize();
        result = 1000 * last.seconds_since(first);
    });
}

void bmm_event_release(bmm_event* event) {
    delete event;
}
