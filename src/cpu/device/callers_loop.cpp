#include "cpu/device/callers_loop.hpp"

#include <exception>

#include "core/support/float_mode.hpp"
#include "cpu/device/scratch.hpp"
#include "cpu/device/task_scope.hpp"

namespace bmm::cpu {
namespace {

struct LoopJob {
    Board& board;
    std::atomic<bool> has_failed{false};
    std::exception_ptr failure{};
};

// A thread that is short of memory leaves its part to the others.
void run_task(void* erased, int64_t seat) noexcept {
    LoopJob& job = *static_cast<LoopJob*>(erased);
    const TaskScope scope;
    if (!scope.is_marked() || !has_scratch()) return;
    const FloatModeScope as_the_caller(job.board.float_mode());
    try {
        while (job.board.run_chunk(seat)) continue;
    } catch (...) {
        if (!job.has_failed.exchange(true)) job.failure = std::current_exception();
    }
}

}  // namespace

void run_in_loop(const CallersLoop& loop, Board& board) {
    LoopJob job{board};
    {
        // While it waits, a loop may give this thread other work, and that may be another product.
        const ScratchSetAside in_use;
        loop.run(loop.user, board.threads(), run_task, &job);
    }
    if (job.failure) std::rethrow_exception(job.failure);
    const TaskScope scope;
    if (!scope.is_marked()) throw std::bad_alloc();
    while (board.run_chunk(0)) continue;
}

}  // namespace bmm::cpu
