// Linux lets a process use AMX's registers only once it has asked. The grant is for every thread and for
// good, and it adds 8 KiB to each signal frame.
#pragma once

namespace bmm::cpu {

// Asks, unless it has been granted before. Throws an Error if it is refused.
void require_amx_state();

}  // namespace bmm::cpu
