// Gives a processor without AMX the model in its place. libbmm's own objects are linked to this with --wrap:
// they find the unit and are granted its state, and each of its instructions raises SIGILL and runs on the
// model. On a processor that has AMX, nothing is replaced.
#pragma once

#include <atomic>

#include "model.hpp"

namespace amx_model {

bool stands_in();

// The calling thread's.
Unit& unit();

struct System {
    std::atomic<int> requests = 0;  // for the state
    std::atomic<int> refusal = 0;   // the error that they get
    std::atomic<bool> has_granted = false;
};
System& system();

}  // namespace amx_model
