#include "runtime/weights.hpp"

#include <optional>

#include "core/problem/separation.hpp"
#include "core/weights/describe_packing.hpp"
#include "runtime/context.hpp"
#include "runtime/options.hpp"

namespace bmm {
namespace {

// The readers of coded formats take a row's bytes as they lie.
std::optional<TemporaryView> make_rows_adjacent(Queue& queue, Packing& packing) {
    View& data = packing.data;
    if (packing.format == BMM_WEIGHTS_DENSE || data.strides[data.rank - 1] == 1) return std::nullopt;
    TemporaryView copy(queue, contiguous_like(data, nullptr));
    queue.run(copy_operation(copy.view(), data));
    data = copy.view();
    return copy;
}

}  // namespace

TensorHandle pack(bmm_stream& stream, const bmm_tensor* data, const bmm_pack_options* given) {
    const bmm_pack_options options = read_pack_options(given);
    const auto if_given = [&](const bmm_tensor* tensor, const char* name) {
        return tensor == nullptr ? nullptr : &input_view(stream, tensor, name);
    };
    const PackCall call{input_view(stream, data, "data"),
                        options.format,
                        options.k,
                        {options.block[0], options.block[1]},
                        if_given(options.scale, "options.scale"),
                        if_given(options.zero, "options.zero")};
    Packing packing = describe_packing(call, stream.context->ordinal != Device::kCpu);
    check_not_capturing(stream);

    const auto weights = std::make_shared<PackedWeights>();
    TensorHandle tensor(
        new bmm_tensor{hold(*stream.context), view_of_packed(packing), {0, -1}, weights, true});
    if (packing.matrices > 0) {
        weights->memory = stream.queue->allocate(packing.matrices * packing.layout.matrix_bytes);
        tensor->view.data = packing.to = static_cast<char*>(weights->memory.get());
        const std::optional<TemporaryView> rows = make_rows_adjacent(*stream.queue, packing);
        stream.queue->pack(packing);
    }
    weights->layout = packing.layout;
    weights->form = hash_of(packing.layout);
    tensor->weights = weights.get();
    return tensor;
}

void unpack(bmm_stream& stream, const View& destination, const bmm_tensor& source, const View& broadcast) {
    stream.queue->unpack({source.weights->layout, broadcast, destination});
}

}  // namespace bmm
