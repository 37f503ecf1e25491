// The calls on tensors.
#include "runtime/dlpack.hpp"
#include "runtime/tensor.hpp"
#include "runtime/weights.hpp"
#include "shim.hpp"

using namespace bmm;

bmm_status bmm_tensor_create(bmm_stream* stream, bmm_dtype dtype, int32_t rank, const int64_t* shape,
                             bmm_tensor** out) {
    return guarded_create(__func__, out, [&] {
        bmm_stream& on = not_null(stream, "stream");
        return create_tensor(on, make_view(nullptr, dtype, rank, shape, nullptr));
    });
}

bmm_status bmm_tensor_wrap(bmm_context* context, void* data, bmm_dtype dtype, int32_t rank,
                           const int64_t* shape, const int64_t* strides, bmm_tensor** out) {
    return guarded_create(__func__, out, [&] {
        bmm_context& on = not_null(context, "context");
        return wrap_tensor(on, make_view(data, dtype, rank, shape, strides));
    });
}

bmm_status bmm_tensor_view(const bmm_tensor* base, int64_t offset, int32_t rank, const int64_t* shape,
                           const int64_t* strides, bmm_tensor** out) {
    return guarded_create(__func__, out, [&] {
        const bmm_dtype type = not_packed(base, "base").view.type;
        return view_tensor(*base, offset, make_view(nullptr, type, rank, shape, strides));
    });
}

bmm_status bmm_tensor_upload(bmm_stream* stream, bmm_tensor* tensor, const void* host, size_t bytes) {
    return guarded(__func__, [&] { upload(not_null(stream, "stream"), tensor, host, bytes); });
}

bmm_status bmm_tensor_download(bmm_stream* stream, const bmm_tensor* tensor, void* host, size_t bytes) {
    return guarded(__func__, [&] { download(not_null(stream, "stream"), tensor, host, bytes); });
}

bmm_status bmm_tensor_fill(bmm_stream* stream, bmm_tensor* tensor, double value) {
    return guarded(__func__, [&] { fill(not_null(stream, "stream"), tensor, value); });
}

bmm_status bmm_tensor_fill_uniform(bmm_stream* stream, bmm_tensor* tensor, double low, double high,
                                   uint64_t seed) {
    return guarded(__func__, [&] { fill_uniform(not_null(stream, "stream"), tensor, low, high, seed); });
}

bmm_status bmm_tensor_fill_normal(bmm_stream* stream, bmm_tensor* tensor, double mean, double deviation,
                                  uint64_t seed) {
    return guarded(__func__, [&] { fill_normal(not_null(stream, "stream"), tensor, mean, deviation, seed); });
}

bmm_status bmm_tensor_copy(bmm_stream* stream, bmm_tensor* destination, const bmm_tensor* source) {
    return guarded(__func__, [&] { bmm::copy(not_null(stream, "stream"), destination, source); });
}

bmm_status bmm_tensor_pack(bmm_stream* stream, const bmm_tensor* data, const bmm_pack_options* options,
                           bmm_tensor** out) {
    return guarded_create(__func__, out, [&] { return pack(not_null(stream, "stream"), data, options); });
}

void* bmm_tensor_data(const bmm_tensor* tensor) {
    return guarded_get(__func__, [&] {
        if (Loan* const loan = not_null(tensor, "tensor").loan) loan->use_anywhere();
        return tensor->weights == nullptr ? tensor->view.data : nullptr;
    });
}

bmm_dtype bmm_tensor_dtype(const bmm_tensor* tensor) {
    return guarded_get(__func__, [&] { return not_null(tensor, "tensor").view.type; });
}

int32_t bmm_tensor_rank(const bmm_tensor* tensor) {
    return guarded_get(__func__, [&] { return not_null(tensor, "tensor").view.rank; });
}

const int64_t* bmm_tensor_shape(const bmm_tensor* tensor) {
    return guarded_get(__func__, [&] { return not_null(tensor, "tensor").view.shape; });
}

const int64_t* bmm_tensor_strides(const bmm_tensor* tensor) {
    return guarded_get(__func__, [&] {
        return not_null(tensor, "tensor").weights == nullptr ? tensor->view.strides : nullptr;
    });
}

int32_t bmm_tensor_is_read_only(const bmm_tensor* tensor) {
    return guarded_get(__func__, [&] { return not_null(tensor, "tensor").is_read_only ? 1 : 0; });
}

bmm_context* bmm_tensor_context(const bmm_tensor* tensor) {
    return guarded_get(__func__, [&] { return not_null(tensor, "tensor").context.get(); });
}

void bmm_tensor_release(bmm_tensor* tensor) {
    delete tensor;
}

bmm_status bmm_tensor_from_dlpack(bmm_context* context, DLManagedTensorVersioned* source, bmm_tensor** out) {
    return guarded_create(__func__, out, [&] {
        bmm_context& on = not_null(context, "context");
        return import_dlpack(on, not_null(source, "source"));
    });
}

bmm_status bmm_tensor_to_dlpack(const bmm_tensor* tensor, DLManagedTensorVersioned** out) {
    return guarded(__func__, [&] {
        not_null(out, "out") = nullptr;
        *out = export_dlpack(not_packed(tensor, "tensor"));
    });
}
