// Runs AMX's machine code on the model.
#pragma once

#include <ucontext.h>

#include "model.hpp"

namespace amx_model {

// Runs the instruction that a thread has stopped at, and moves on. Returns false, and changes nothing, if it
// is not one that the model has.
bool run_instruction(Unit& unit, mcontext_t& thread);

}  // namespace amx_model
