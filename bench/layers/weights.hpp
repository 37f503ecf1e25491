// A layer's weights as a checkpoint stores them, and its activations, drawn at random.
#pragma once

#include <vector>

#include "layers/bytes.hpp"
#include "layers/kinds.hpp"

namespace bench::layers {

struct Layer {
    int64_t n, k;
    bool takes_last_row = false;  // as a model's logits do in a prefill

    int64_t rows(int64_t all) const { return takes_last_row ? 1 : all; }
};

// Each array has a row for each of the n outputs.
struct Weights {
    Layer layer;
    Bytes codes, scales, zeros;
};

// No real activation is larger.
inline constexpr float kLargestInput = 4;

Weights random_weights(const Kind& kind, Layer layer, uint64_t seed);
// Reals are close to Gaussian, and integers are uniform over their whole range.
Bytes random_input(bmm_dtype dtype, int64_t count, uint64_t seed);

// The benchmark's own decoding, so that checks do not lean on libbmm.
double decode_scale(const Kind& kind, const Weights& weights, int64_t index);
std::vector<double> decode_column(const Kind& kind, const Weights& weights, int64_t column);

}  // namespace bench::layers
