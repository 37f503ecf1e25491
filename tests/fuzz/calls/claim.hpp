// What a call was asked to compute, for the conformance suite's reference to judge.
#pragma once

#include "options.hpp"

namespace fuzz {

struct Claim {
    const Operand &a, &b, &c;
    const Options& options;
    Number alpha, beta;
    bool conjugate_a = false, conjugate_b = false;  // before the options' flags
    bool has_pointer_arrays = false;
    conformance::Form form = conformance::Form::kMatmul;
    Shape offsets{};         // of a ragged product
    int64_t first_item = 0;  // of a group, along the option tensors' batch
    // If B is packed, `b` holds its values, and these say whether A may be rounded.
    conformance::Storage weights{};
    bmm_precision precision = BMM_PRECISION_DEFAULT;
};

// Requires that a refused call wrote nothing, and that an accepted one wrote the right values and nothing
// else.
void check_claim(const conformance::Device& device, const Claim& claim, bool was_accepted);

}  // namespace fuzz
