#include "cpu/device/pool.hpp"

#include <pthread.h>

#include <cmath>

#include "cpu/device/callers_loop.hpp"
#include "cpu/device/crew.hpp"
#include "cpu/device/task_scope.hpp"

namespace bmm::cpu {
namespace {

// Counts the forks that led to this process. Threads do not survive one.
std::atomic<int> fork_depth{0};

}  // namespace

// All that a fork leaves useless.
struct Pool::State {
    State(const PoolSettings& settings, State* parents)
        : abandoned(parents),
          shared_scratch(settings.threads),
          boards(Team(settings.threads, settings.seating.groups)),
          crew(settings, boards) {}

    bool is_in_this_process() const { return depth == fork_depth.load(std::memory_order_relaxed); }

    const int depth = fork_depth.load(std::memory_order_relaxed);
    State* abandoned;  // the parent process's, whose threads cannot be touched; kept so that it is not a leak
    SharedScratch shared_scratch;
    Boards boards;
    Crew crew;
};

Pool::Pool(PoolSettings settings) : settings_(std::move(settings)) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, [] { pthread_atfork(nullptr, nullptr, [] { fork_depth.fetch_add(1); }); });
}

Pool::~Pool() {
    const State* state = state_.load();
    if (state != nullptr && state->is_in_this_process()) delete state;
}

Pool::State& Pool::state() {
    State* current = state_.load(std::memory_order_acquire);
    if (current != nullptr && current->is_in_this_process()) return *current;
    auto fresh = std::make_unique<State>(settings_, current);
    return state_.compare_exchange_strong(current, fresh.get()) ? *fresh.release() : *current;
}

// Each thread is charged about one transfer of a cache line, so t threads take seconds / t + t * charge,
// which is least at the square root.
int64_t Pool::threads_for_long(double seconds) const {
    constexpr double kChargePerThread = 40e-9;
    if (TaskScope::is_inside()) return 1;
    const auto all = static_cast<double>(threads());
    if (seconds >= all * std::max(kLeastSecondsPerThread, all * kChargePerThread)) return threads();
    const auto wanted = static_cast<int64_t>(
        std::min({seconds / kLeastSecondsPerThread, std::sqrt(seconds / kChargePerThread), all}));
    if (wanted == threads() || settings_.seating.groups.empty()) return wanted;
    // A part of a further cache would fetch all that it shares with the others, for few threads.
    const Team whole(threads(), settings_.seating.groups);
    const int64_t in_whole_groups = whole.group(whole.group_of(wanted)).first_seat;
    return in_whole_groups > 1 ? in_whole_groups : wanted;
}

bool Pool::has_several_nodes() const {
    const std::vector<CacheGroup>& groups = settings_.seating.groups;
    return !groups.empty() && groups.front().node != groups.back().node;
}

Team Pool::team_by_node(double seconds) const {
    constexpr int64_t kMostGrowth = 4;
    const int64_t wanted = threads_for(seconds);
    const bool takes_all = has_several_nodes() && wanted > 1 && wanted * kMostGrowth >= threads();
    return Team(takes_all ? threads() : wanted, settings_.seating.groups, takes_all);
}

SharedScratch::Loan Pool::borrow_shared_scratch() {
    // A product can do without it, so it must not take the room for the thread's own.
    return has_scratch() ? state().shared_scratch.borrow() : nullptr;
}

void Pool::share(const PoolJob& job, int64_t threads, bool keeps_to_nodes) {
    State& own = state();
    threads = std::min(threads, job.count);
    const auto run_in_the_loop = [&](uint32_t board) {
        own.boards[board].post(job, threads, keeps_to_nodes);
        run_in_loop(settings_.loop, own.boards[board]);
    };
    const bool is_done = settings_.loop.run != nullptr ? own.boards.with_one(run_in_the_loop)
                                                       : own.crew.try_run(job, threads, keeps_to_nodes);
    if (!is_done) job.call(job.body, 0, job.count);
}

}  // namespace bmm::cpu
