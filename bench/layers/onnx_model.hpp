// A stack as an ONNX model, with a node and constant weights for each layer.
#pragma once

#include <string>

#include "layers/stack.hpp"

namespace bench::layers {

enum class OnnxOperator : uint8_t {
    kGemm,
    kMatMulInteger,
    kDynamicQuantizeMatMul,
    kNBitsLevel1,
    kNBitsLevel4
};

// ONNX's number for a type.
int onnx_type(bmm_dtype dtype);
// Layer i reads the input "a<i>", and writes the output "c<i>".
std::string onnx_model(const Stack& stack, OnnxOperator op);

}  // namespace bench::layers
