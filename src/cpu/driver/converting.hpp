// Converts rows of adjacent elements between any two types, rounding once.
#pragma once

#include "cpu/isa/instruction_set.hpp"

namespace bmm::cpu {

void convert_rows(const InstructionSet& isa, bmm_dtype from, bmm_dtype to, const BlockMove& move);

}  // namespace bmm::cpu
