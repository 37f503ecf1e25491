// Steps that make, view, write, exchange and release tensors, which stay from one step to the next.
#include <algorithm>

#include "steps.hpp"

namespace fuzz {
namespace {

using namespace conformance;

const Held& pick(Session& session) {
    return session.tensors[session.input.between(0, std::ssize(session.tensors) - 1)];
}

// Reads through the tensor's own address and strides, so the sanitizer checks that they are in range.
Numbers values_of(const Tensor& tensor) {
    if (data_of(tensor) == nullptr) return {};
    return read_elements(data_of(tensor), bmm_tensor_dtype(tensor.get()), shape_of(tensor),
                         strides_of(tensor));
}

bool same_numbers(Number left, Number right) {
    return same(left.real(), right.real()) && same(left.imag(), right.imag());
}

void check_download(Session& session, const Tensor& tensor) {
    const bmm_dtype type = bmm_tensor_dtype(tensor.get());
    const Shape shape = shape_of(tensor);
    Bytes host(count_of(shape) * size_of(type));
    const size_t bytes = session.input.usually(std::ssize(host));
    if (bmm_tensor_download(session.device->stream(), tensor.get(), host.data(), bytes) != BMM_OK)
        return require(bytes != host.size() || data_of(tensor) == nullptr,
                       "a tensor with data can be downloaded");
    require(std::ranges::equal(values_of(tensor), read_elements(host.data(), type, {count_of(shape)}, {1}),
                               same_numbers),
            "a download has the elements in row-major order");
}

}  // namespace

Shape draw_shape(Input& input) {
    Shape shape(input.strays(16) ? input.between(0, BMM_MAX_RANK + 2) : input.between(0, 3));
    for (int64_t& extent : shape)
        extent = input.usually(shape.size() > 3 ? input.among({1, 1, 2}) : input.between(1, 4));
    return shape;
}

void keep(Session& session, bmm_status status, bmm_tensor* tensor, const std::shared_ptr<Operand>& memory) {
    Held held{memory, Tensor(tensor)};
    require(session.input.accepts(status) == (tensor != nullptr), "only success gives a tensor");
    if (tensor != nullptr && is_small(shape_of(held.tensor))) session.tensors.push_back(std::move(held));
}

void step_new_tensor(Session& session) {
    Input& input = session.input;
    const bmm_dtype type = input.enumerated(BMM_F32, BMM_F8E8M0);
    const Shape shape = draw_shape(input);
    const auto rank = static_cast<int32_t>(input.strays() ? input.among({-1, BMM_MAX_RANK + 1, INT32_MIN})
                                                          : std::ssize(shape));
    bmm_tensor* tensor = nullptr;
    if (input.one_in(2)) {
        const bmm_status status =
            bmm_tensor_create(session.stream(), type, rank, shape.data(), input.needed(&tensor));
        return keep(session, status, tensor, nullptr);
    }
    const auto memory = std::make_shared<Operand>(input, type, shape, draw_strides(input, shape, true));
    const bmm_status status = bmm_tensor_wrap(input.needed(session.device->context()), memory->data(), type,
                                              rank, shape.data(), memory->strides().data(), &tensor);
    keep(session, status, tensor, memory);
}

void step_view(Session& session) {
    Input& input = session.input;
    input.allow_failure();
    const Held& base = pick(session);
    const Shape shape = draw_shape(input), strides = draw_strides(input, shape, true);
    const int64_t offset = input.usually(input.between(-2, 9));
    bmm_tensor* tensor = nullptr;
    const bmm_status status =
        bmm_tensor_view(input.needed(base.tensor.get()), offset, static_cast<int32_t>(shape.size()),
                        shape.data(), input.one_in(4) ? nullptr : strides.data(), &tensor);
    keep(session, status, tensor, base.memory);
    check_download(session, session.tensors.back().tensor);
}

void step_write(Session& session) {
    Input& input = session.input;
    input.allow_failure();
    const Tensor& tensor = pick(session).tensor;
    const bmm_dtype type = bmm_tensor_dtype(tensor.get());
    const Numbers before = values_of(tensor);
    const double first = input.scalar(), second = input.scalar();
    const Bytes host(count_of(shape_of(tensor)) * size_of(type), input.between(0, 255));
    bmm_stream* const stream = session.stream();
    const int64_t kind = input.between(0, 4);
    const bmm_status status =
        kind == 0   ? bmm_tensor_fill(stream, tensor.get(), first)
        : kind == 1 ? bmm_tensor_upload(stream, tensor.get(), host.data(), input.usually(std::ssize(host)))
        : kind == 2 ? bmm_tensor_fill_uniform(stream, tensor.get(), first, second, 1)
        : kind == 3 ? bmm_tensor_fill_normal(stream, tensor.get(), first, second, 1)
                    : bmm_tensor_copy(stream, tensor.get(), pick(session).tensor.get());
    const Numbers after = values_of(tensor);
    if (!input.accepts(status))
        return require(std::ranges::equal(before, after, same_numbers), "a refused call writes nothing");
    require(after.empty() || bmm_tensor_is_read_only(tensor.get()) == 0, "a read-only tensor is not written");
    for (const Number value : after) {
        if (kind == 0) require(same_numbers(value, round_to(type, first)), "a fill gives the rounded value");
        if (kind == 1)
            require(same_numbers(value, decode(type, host.data())), "an upload sets every element");
    }
    check_download(session, tensor);
}

// Releases a tensor, perhaps leaving an import of its export.
void step_hand_over(Session& session) {
    Input& input = session.input;
    const auto position = session.tensors.begin() + input.between(0, std::ssize(session.tensors) - 1);
    Held held = std::move(*position);
    session.tensors.erase(position);
    if (input.one_in(2)) return;
    const Numbers before = values_of(held.tensor);
    DLManagedTensorVersioned* exported = nullptr;
    input.accepts(bmm_tensor_to_dlpack(held.tensor.get(), &exported));
    held.tensor.reset();
    bmm_tensor* imported = nullptr;
    const bmm_status status = bmm_tensor_from_dlpack(session.device->context(), exported, &imported);
    keep(session, status, imported, held.memory);
    require(std::ranges::equal(before, values_of(session.tensors.back().tensor), same_numbers),
            "DLPack keeps the values");
}

// The operands may overlap in any way, so only the sanitizers judge an accepted call.
void step_product_of_held(Session& session) {
    Input& input = session.input;
    input.allow_failure();
    const auto any = [&] { return pick(session).tensor.get(); };
    const auto perhaps = [&] { return input.one_in(6) ? any() : nullptr; };
    const bmm_matmul_options options{.struct_size = sizeof options,
                                     .flags = static_cast<uint32_t>(input.between(0, 7)),
                                     .addend = perhaps(),
                                     .bias = perhaps(),
                                     .scale_a = perhaps(),
                                     .scale_b = perhaps(),
                                     .scale_c = perhaps()};
    bmm_tensor *a = any(), *b = any(), *c = any();
    const bmm_tensor* const offsets = perhaps();
    const double alpha = input.scalar(), beta = input.scalar();
    input.accepts(offsets == nullptr
                      ? bmm_matmul(session.stream(), alpha, a, b, beta, c, &options)
                      : bmm_matmul_ragged(session.stream(), alpha, a, b, beta, c, offsets, &options));
}

}  // namespace fuzz
