// A call of Pool::run, without the type of its body.
#pragma once

#include <cstdint>

namespace bmm::cpu {

struct PoolJob {
    void (*call)(const void* body, int64_t first, int64_t end);
    const void* body;
    int64_t count;
    double seconds;
};

}  // namespace bmm::cpu
