// Options that suit a product, with now and then a hostile field.
#include "options.hpp"

#include <algorithm>
#include <cstring>

namespace fuzz {

using namespace conformance;

Bytes resized_struct(Input& input, const void* fields, size_t size, size_t added_bytes) {
    const size_t claimed = input.usually(static_cast<int64_t>(size) + input.among({0, 0, 0, 8, 100}));
    if (claimed < size - added_bytes) input.demand_failure();
    Bytes bytes(claimed < sizeof claimed || claimed > 8192 ? sizeof claimed : claimed);
    std::memcpy(bytes.data(), fields, std::min(size, bytes.size()));
    std::memcpy(bytes.data(), &claimed, sizeof claimed);
    if (bytes.size() > size && input.one_in(16)) {
        bytes.back() = 1;
        input.demand_failure();
    }
    return bytes;
}

Types draw_types(Input& input) {
    const std::vector<Types>& legal = legal_types();
    const Types types = input.one_in(2) ? legal[input.between(0, std::ssize(legal) - 1)]
                                        : all(kBlasTypes[input.between(0, 3)]);
    return {input.type(types.a), input.type(types.b), input.type(types.c)};
}

Options::Options(Input& input, const Device& device, const Frame& frame, uint32_t flags) {
    if (flags == 0 && !input.is_dry() && input.one_in(4)) return;
    const bmm_dtype output = frame.types.c;
    const bool has_imaginary = output == BMM_C64 || output == BMM_C128;
    fields.split_k = input.usually(input.among({0, 1, 2, 5}));
    fields.precision = input.enumerated(BMM_PRECISION_DEFAULT, BMM_PRECISION_INT8);
    fields.batch_invariant = input.enumerated(BMM_INHERIT, BMM_OFF);
    if (has_imaginary ? input.strays() : input.one_in(3))
        fields.activation = input.enumerated(BMM_ACTIVATION_NONE, BMM_ACTIVATION_SILU);
    fields.flags = input.enumerated(static_cast<int32_t>(flags | input.between(0, 3)), 0, 7);
    if (has_imaginary || input.strays())
        fields.alpha_imag = input.scalar(), fields.beta_imag = input.scalar();
    if (input.is_dry()) {
        fields.kernel = "absent";
    } else if (input.strays(3)) {
        const char* kernel =
            bmm_context_kernel(device.context(), input.between(0, std::ssize(device.kernels()) + 2));
        fields.kernel = kernel != nullptr ? kernel : input.among({"", "generic_f32", "{}%n"});
    }

    const auto add = [&](std::optional<Operand>& operand, bmm_dtype type, Shape shape) -> const bmm_tensor* {
        if (!input.one_in(4)) return nullptr;
        for (int64_t& extent : shape) extent = input.usually(input.one_in(3) ? 1 : extent);
        while (!shape.empty() && shape[0] == 1 && input.one_in(2)) shape.erase(shape.begin());
        operand.emplace(input, input.type(type), shape, draw_strides(input, shape, true));
        const bmm_tensor* tensor = tensors.emplace_back(operand->wrap(input, device.context())).get();
        // Without the tensor the call could succeed, so it gets another fault instead.
        if (tensor == nullptr) fields.split_k = -1, input.demand_failure();
        return tensor;
    };
    const auto in_blocks = [&](Shape shape, int64_t(&block)[2]) {
        for (const int d : {0, 1}) {
            block[d] = input.usually(input.among({0, 1, 2, 3, 16, 32}));
            int64_t& extent = shape.end()[d - 2];
            if (block[d] > 0 && extent > 0) extent = (extent - 1) / block[d] + 1;
        }
        return shape;
    };
    const bmm_dtype wide = has_imaginary || output == BMM_F64 ? output : BMM_F32;
    const auto scale_type = [&] {
        return input.one_in(3) ? kScaleTypes[input.between(0, kScaleTypes.size() - 1)] : BMM_F32;
    };
    fields.addend = add(addend, input.among({output, wide}), frame.output);
    fields.bias = add(bias, input.among({output, wide}), frame.output);
    fields.scale_c = add(scale_c, scale_type(), frame.output);
    fields.scale_a = add(scale_a, scale_type(), in_blocks(frame.a, fields.block_a));
    fields.scale_b = add(scale_b, scale_type(), in_blocks(frame.b, fields.block_b));
    bytes = resized_struct(input, &fields, sizeof fields);
}

}  // namespace fuzz
