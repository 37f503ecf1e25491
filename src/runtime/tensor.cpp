#include "runtime/tensor.hpp"

#include <cmath>

#include "core/problem/separation.hpp"
#include "core/support/fail.hpp"
#include "core/support/float_mode.hpp"
#include "runtime/context.hpp"
#include "runtime/weights.hpp"

namespace bmm {
namespace {

// Returns false if there is nothing to write.
bool check_writable(const View& view, const char* name) {
    if (element_count(view) == 0) return false;
    check_no_self_overlap(view, name);
    check_data(view.data, view.type, name);
    return true;
}

void check_host_buffer(const View& view, const void* host, size_t bytes) {
    const auto needed = static_cast<unsigned __int128>(element_count(view)) * size_of(view.type);
    if (bytes != needed)
        reject("bytes is {}, but a {} tensor of shape {} has {}", bytes, name_of(view.type), shape_text(view),
               needed);
    if (bytes > 0 && host == nullptr) reject("host is null, but bytes is {}", bytes);
}

void generate(bmm_stream& stream, bmm_tensor* tensor, Elementwise::Kind kind, double offset, double spread,
              uint64_t seed) {
    const View& view = output_view(stream, tensor, "tensor");
    if (check_writable(view, "tensor")) stream.queue->run(fill_operation(kind, view, offset, spread, seed));
}

}  // namespace

uint64_t next_tensor_number() {
    static std::atomic<uint64_t> last{0};
    return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

TensorHandle create_tensor(bmm_stream& stream, View view) {
    check_not_capturing(stream);
    const size_t bytes = static_cast<size_t>(element_count(view)) * size_of(view.type);
    std::shared_ptr<void> storage = bytes == 0 ? nullptr : stream.queue->allocate(bytes);
    view.data = storage.get();
    return TensorHandle(
        new bmm_tensor{hold(*stream.context), view, span_of(view), std::move(storage), false});
}

TensorHandle wrap_tensor(bmm_context& context, const View& view) {
    if (view.data != nullptr && element_count(view) > 0) {
        check_data(view.data, view.type, "data");
        if (context.checks_pointers) context.device->check_reachable(view.data, "data");
    }
    return TensorHandle(new bmm_tensor{hold(context), view, span_of(view), nullptr, false});
}

TensorHandle view_tensor(const bmm_tensor& base, int64_t offset, View view) {
    const Span span = span_of(view);
    const __int128 lowest = __int128{offset} + span.lowest, highest = __int128{offset} + span.highest;
    if (lowest < base.storage.lowest || highest > base.storage.highest) {
        if (element_count(view) > 0) {
            reject(
                "offset is {}, so shape {} with strides {} reaches elements {} to {}, but the storage has "
                "only {} to {}",
                offset, shape_text(view), list_text(view.strides, view.rank), lowest, highest,
                base.storage.lowest, base.storage.highest);
        }
        offset = 0;  // an empty slice reaches nothing, wherever it starts
    }
    view.data = base.view.data == nullptr ? nullptr : advance(base.view.data, view.type, offset);
    const Span storage{base.storage.lowest - offset, base.storage.highest - offset};
    return TensorHandle(
        new bmm_tensor{hold(*base.context), view, storage, base.owner, base.is_read_only, base.loan});
}

const bmm_tensor& not_packed(const bmm_tensor* tensor, const char* name) {
    if (not_null(tensor, name).weights == nullptr) return *tensor;
    reject("{} is packed weights, which can only be b in a product or the source of bmm_tensor_copy", name);
}

PackedOperand packed_operand(const bmm_tensor& tensor) {
    const PackedWeights* const weights = tensor.weights;
    return weights == nullptr ? PackedOperand{}
                              : PackedOperand{&weights->layout, weights->form, weights->layout.counts_as};
}

const View& input_view(const bmm_stream& stream, const bmm_tensor* tensor, const char* name) {
    return weights_view(stream, &not_packed(tensor, name), name);
}

const View& weights_view(const bmm_stream& stream, const bmm_tensor* tensor, const char* name) {
    check_same_device(stream, *not_null(tensor, name).context, name);
    tensor->use_on(stream);
    return tensor->view;
}

const View& output_view(const bmm_stream& stream, const bmm_tensor* tensor, const char* name) {
    if (not_packed(tensor, name).is_read_only)
        reject("{} is read-only, but an output must be writable", name);
    return input_view(stream, tensor, name);
}

void upload(bmm_stream& stream, bmm_tensor* tensor, const void* host, size_t bytes) {
    const View& view = output_view(stream, tensor, "tensor");
    check_host_buffer(view, host, bytes);
    check_not_capturing(stream);
    if (!check_writable(view, "tensor")) return;
    const View source = contiguous_like(view, host);
    if (!may_share_bytes(view, source)) return stream.queue->upload(view, host);
    const TemporaryView between(*stream.queue, source);
    stream.queue->upload(between.view(), host);
    stream.queue->run(copy_operation(view, between.view()));
}

void download(bmm_stream& stream, const bmm_tensor* tensor, void* host, size_t bytes) {
    const View& view = input_view(stream, tensor, "tensor");
    check_host_buffer(view, host, bytes);
    check_not_capturing(stream);
    if (bytes == 0) return;
    check_data(view.data, view.type, "tensor");
    if (!may_share_bytes(contiguous_like(view, host), view)) return stream.queue->download(view, host);
    stream.queue->download(copy_aside(*stream.queue, view).view(), host);
}

void fill(bmm_stream& stream, bmm_tensor* tensor, double value) {
    generate(stream, tensor, Elementwise::Kind::kFill, value, 0, 0);
}

void fill_uniform(bmm_stream& stream, bmm_tensor* tensor, double low, double high, uint64_t seed) {
    const FloatModeScope as_on_every_device(FloatModeScope::kAllDefaults);
    const volatile double end = high;  // keeps the subtraction inside the scope
    const double width = end - low;
    if (!std::isfinite(width) || low > high)
        reject("low is {} and high is {}, but they must be a finite range with low <= high", low, high);
    generate(stream, tensor, Elementwise::Kind::kUniform, low, width, seed);
}

void fill_normal(bmm_stream& stream, bmm_tensor* tensor, double mean, double deviation, uint64_t seed) {
    if (!std::isfinite(mean)) reject("mean is {}, but must be finite", mean);
    if (!std::isfinite(deviation) || deviation < 0)
        reject("deviation is {}, but must be finite and not negative", deviation);
    generate(stream, tensor, Elementwise::Kind::kNormal, mean, deviation, seed);
}

void copy(bmm_stream& stream, bmm_tensor* destination, const bmm_tensor* source) {
    const View& to = output_view(stream, destination, "destination");
    const View& from = weights_view(stream, source, "source");
    if (is_complex(from.type) && !is_complex(to.type)) {
        fail(BMM_ERROR_UNSUPPORTED,
             "source is {} and destination is {}, but a complex source converts only to c64 or c128",
             name_of(from.type), name_of(to.type));
    }
    View broadcast = to;
    broadcast.data = from.data;
    broadcast.type = from.type;
    if (!broadcast_strides(from, to.shape, to.rank, broadcast.strides)) {
        reject("source has shape {}, but must broadcast to destination's, {}", shape_text(from),
               shape_text(to));
    }
    if (!check_writable(to, "destination")) return;
    if (source->weights != nullptr) return unpack(stream, to, *source, broadcast);
    check_data(from.data, from.type, "source");
    if (!may_share_bytes(to, broadcast)) return stream.queue->run(copy_operation(to, broadcast));
    if (!are_same_elements(to, broadcast))
        stream.queue->run(copy_operation(to, copy_aside(*stream.queue, broadcast).view()));
}

}  // namespace bmm
