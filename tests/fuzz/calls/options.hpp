// Draws option structs, and the tensors in them.
#pragma once

#include <optional>

#include "operand.hpp"

namespace fuzz {

// A struct as a program of another release would pass it: in exactly struct_size bytes.
conformance::Bytes resized_struct(Input& input, const void* fields, size_t size, size_t added_bytes = 0);

conformance::Types draw_types(Input& input);

// What the option tensors broadcast to.
struct Frame {
    conformance::Types types;
    Shape output, a, b;
};

struct Options {
    // All defaults.
    Options() = default;
    Options(Input& input, const conformance::Device& device, const Frame& frame, uint32_t flags);

    const bmm_matmul_options* pointer() const {
        return reinterpret_cast<const bmm_matmul_options*>(bytes.data());
    }

    bmm_matmul_options fields{};
    std::optional<Operand> addend, bias, scale_a, scale_b, scale_c;
    std::vector<conformance::Tensor> tensors;
    conformance::Bytes bytes;
};

}  // namespace fuzz
