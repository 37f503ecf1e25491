// Runs a job through the program's own parallel loop. There is a task for each seat, and any one of them can
// finish the whole job, so none waits for another.
#pragma once

#include "cpu/device/board.hpp"
#include "cpu/device/thread_options.hpp"

namespace bmm::cpu {

void run_in_loop(const CallersLoop& loop, Board& board);

}  // namespace bmm::cpu
