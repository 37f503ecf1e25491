// The ways of storing weights that the tests of packed weights try.
#pragma once

#include "harness/case.hpp"
#include "harness/gguf.hpp"

namespace conformance {

inline Storage dense(bmm_dtype type) {
    return {.format = BMM_WEIGHTS_DENSE, .type = type};
}

// With a scale, and perhaps a zero point, for each `block_k` terms of a row; 0 means for the whole row.
Storage in_groups(Storage storage, int64_t block_k, bmm_dtype scale, bmm_dtype zero = 0);

// What real checkpoints hold, each format at least once.
const std::vector<Storage>& usual_storages();

// Any format, with any blocks, scales, zero points, strides and padding.
Storage random_storage(Random& random);

// Makes B packed weights, and lengthens k to whole blocks if the format needs them.
Case with_weights(Case spec, const Storage& storage);

// Adds random strides, batching and options to a product with packed weights.
Case with_random_features(Case spec, Random& random);

// Whether packed weights may be B in such a call.
bool suits_weights(const Case& spec);

}  // namespace conformance
