// A layer's weights as a checkpoint stores them: the inputs of bmm_tensor_pack, and the values that they
// mean.
#pragma once

#include "harness/array.hpp"
#include "harness/gguf.hpp"

namespace conformance {

class Checkpoint {
public:
    // Draws and uploads the weights of spec's B. The device must outlive them.
    Checkpoint(const Device& device, const Case& spec, const Shape& batch);

    // For a test that wants other data: change the arrays, then upload().
    Array& data() { return data_; }
    Array* scale() { return scale_.get(); }
    Array* zero() { return zero_.get(); }
    void upload() const;

    const Tensor& data_tensor() const { return data_tensor_; }
    bmm_pack_options options() const;
    Tensor pack() const;

    // By the format's formula, in the row-major order of [batch..., k, n].
    Values weights() const;

private:
    std::unique_ptr<Array> per_block(const Extra& extra) const;
    void draw_codes();
    void draw_zero_points();
    void decode_row(const Shape& index, int64_t row, Values& weights) const;

    const Device& device_;
    Case spec_;
    Array data_;
    std::unique_ptr<Array> scale_, zero_;
    Tensor data_tensor_, scale_tensor_, zero_tensor_;
};

Tensor pack(const Device& device, const Tensor& data, const bmm_pack_options* options = nullptr);

}  // namespace conformance
