// Makes tensors, and moves and sets their elements.
#pragma once

#include "runtime/handles.hpp"

namespace bmm {

using TensorHandle = std::unique_ptr<bmm_tensor>;

// These three take the geometry from make_view().
TensorHandle create_tensor(bmm_stream& stream, View view);
TensorHandle wrap_tensor(bmm_context& context, const View& view);
TensorHandle view_tensor(const bmm_tensor& base, int64_t offset, View view);

// The view of a tensor that work on this stream may read or write, or an error that calls it `name`.
const View& input_view(const bmm_stream& stream, const bmm_tensor* tensor, const char* name);
const View& output_view(const bmm_stream& stream, const bmm_tensor* tensor, const char* name);
// Likewise for a tensor that may be packed weights.
const View& weights_view(const bmm_stream& stream, const bmm_tensor* tensor, const char* name);
PackedOperand packed_operand(const bmm_tensor& tensor);

// The tensor, unless it is null or packed weights.
const bmm_tensor& not_packed(const bmm_tensor* tensor, const char* name);

void upload(bmm_stream& stream, bmm_tensor* tensor, const void* host, size_t bytes);
void download(bmm_stream& stream, const bmm_tensor* tensor, void* host, size_t bytes);
void fill(bmm_stream& stream, bmm_tensor* tensor, double value);
void fill_uniform(bmm_stream& stream, bmm_tensor* tensor, double low, double high, uint64_t seed);
void fill_normal(bmm_stream& stream, bmm_tensor* tensor, double mean, double deviation, uint64_t seed);
void copy(bmm_stream& stream, bmm_tensor* destination, const bmm_tensor* source);

}  // namespace bmm
