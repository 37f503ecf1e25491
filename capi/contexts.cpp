// The calls on contexts.
#include "runtime/context.hpp"
#include "shim.hpp"

using namespace bmm;

bmm_status bmm_context_create(const char* device, const bmm_context_options* options, bmm_context** out) {
    return guarded_create(__func__, out, [&] { return create_context(device, options); });
}

void bmm_context_release(bmm_context* context) {
    if (context != nullptr) ReleaseContext{}(context);
}

const char* bmm_context_device(const bmm_context* context) {
    return guarded_get(__func__, [&] { return not_null(context, "context").name.c_str(); });
}

const char* bmm_context_model(const bmm_context* context) {
    return guarded_get(__func__,
                       [&] { return not_null(context, "context").device->properties().model.c_str(); });
}

int64_t bmm_context_threads(const bmm_context* context) {
    return guarded_get(__func__, [&] { return not_null(context, "context").device->threads(); });
}

const char* bmm_context_kernel(const bmm_context* context, int64_t index) {
    return guarded_get(__func__, [&] {
        const std::span<const Kernel> kernels = not_null(context, "context").device->kernels();
        return index >= 0 && index < std::ssize(kernels) ? kernels[index].name : nullptr;
    });
}

bmm_stream* bmm_context_default_stream(bmm_context* context) {
    return guarded_get(__func__, [&] { return &not_null(context, "context").default_stream; });
}

bmm_status bmm_context_save_tuning(bmm_context* context, const char* path) {
    return guarded(__func__, [&] {
        const TuningTable& tuning = not_null(context, "context").dispatcher.tuning();
        if (path == nullptr && tuning.path().empty())
            reject("path is null, but the context has no tuning file to default to");
        if (path != nullptr && path[0] == '\0') reject("path is \"\", but must name a file");
        tuning.save(path != nullptr ? path : tuning.path());
    });
}
