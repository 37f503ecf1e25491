// The scales that change within a sum, which are applied to the inputs.
#pragma once

#include "cpu/driver/block_copy.hpp"

namespace bmm::cpu {

// Multiplies packed blocks of A or B, of a floating-point type, by their scales. `items` steps from the
// scales to the blocks.
void apply_scales(const Problem& problem, const InstructionSet& isa, const Origin& origin, Role role,
                  const Item& item, Range lines, Range terms, const Operand& packed,
                  const Repeat& items = {});

}  // namespace bmm::cpu
