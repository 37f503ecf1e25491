// The thread pool, and each thread's scratch.
#include <doctest/doctest.h>
#include <sys/mman.h>

#include <cfenv>
#include <mutex>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "cpu/device/board.hpp"
#include "cpu/device/pool.hpp"
#include "cpu/device/scratch.hpp"
#include "cpu_machines.hpp"

namespace bmm::cpu {
namespace {

constexpr double kLongJob = 1;

bool visits_each_once(Pool& pool, int64_t count, double seconds) {
    std::vector<int> visits(count);
    pool.run(count, seconds, [&](int64_t first, int64_t end) {
        for (int64_t i = first; i < end; ++i) ++visits[i];
    });
    return std::count(visits.begin(), visits.end(), 1) == count;
}

// Runs `action` on so many threads at once: no task ends until all have begun.
template <class Action>
void on_threads(Pool& pool, int64_t threads, Action action) {
    std::atomic<int64_t> begun{0};
    pool.run(threads, kLongJob, [&](int64_t first, int64_t end) {
        begun += end - first;
        while (begun < threads) std::this_thread::yield();
        action(first);
    });
}

template <class Action>
void on_two_threads(Pool& pool, Action action) {
    on_threads(pool, 2, action);
}

int faults_among_callers(Pool& pool, int callers) {
    std::atomic<int> faults{0};
    const auto call = [&] {
        for (int round = 0; round < 5; ++round) {
            for (const int64_t count : {0, 1, 2, 3, 64, 1001}) {
                for (const double seconds : {0.0, 1e-5, 1e-4, kLongJob})
                    faults += visits_each_once(pool, count, seconds) ? 0 : 1;
            }
        }
    };
    std::vector<std::jthread> threads(callers);
    for (std::jthread& thread : threads) thread = std::jthread(call);
    threads.clear();
    return faults;
}

TEST_CASE("a pool visits each index once, for any team and with several callers") {
    for (const int64_t threads : {1, 2, 5, 70}) {
        Pool pool(threads);
        CHECK(faults_among_callers(pool, 2) == 0);
    }
    Pool grouped(ImaginedMachine{64, 6, 36}.pool_settings());
    CHECK(faults_among_callers(grouped, 3) == 0);
    Pool sleepy(PoolSettings{.threads = 12, .spin_time = {}});
    CHECK(faults_among_callers(sleepy, 20) == 0);  // more callers than boards
}

TEST_CASE("a job reaches all 64 threads of a pool through their cache groups") {
    Pool pool(ImaginedMachine{64, 8, 32}.pool_settings());
    std::vector<std::thread::id> ids(64);
    on_threads(pool, 64, [&](int64_t task) { ids[task] = std::this_thread::get_id(); });
    CHECK(std::set(ids.begin(), ids.end()).size() == 64);
}

TEST_CASE("a second caller gets the workers that the first leaves idle") {
    for (const int64_t each : {3, 12}) {
        Pool pool(PoolSettings{.threads = 2 * each - 1, .is_crowded = true});
        std::mutex mutex;
        std::set<std::thread::id> ids;
        std::atomic<int64_t> inside{0};
        const auto call = [&] {
            on_threads(pool, each, [&](int64_t /*task*/) {
                for (++inside; inside < 2 * each;) std::this_thread::yield();
                const std::lock_guard lock(mutex);
                ids.insert(std::this_thread::get_id());
            });
        };
        std::thread first(call);
        while (inside < each) std::this_thread::yield();
        call();
        first.join();
        CHECK(std::ssize(ids) == 2 * each);
    }
}

TEST_CASE("a job that found the workers busy gets them when they are free") {
    Pool pool(2);
    std::atomic<int> held{0};
    std::atomic<bool> is_let_go{false};
    std::thread first([&] {
        on_two_threads(pool, [&](int64_t /*task*/) {
            for (++held; !is_let_go;) std::this_thread::yield();
        });
    });
    while (held < 2) std::this_thread::yield();
    const std::thread::id caller = std::this_thread::get_id();
    std::atomic<bool> was_helped{false};
    pool.run(4, kLongJob, [&](int64_t start, int64_t /*end*/) {
        if (std::this_thread::get_id() != caller) {
            was_helped = true;
        } else if (start == 0) {
            is_let_go = true;
            first.join();
        } else {
            while (!was_helped) std::this_thread::yield();
        }
    });
    CHECK(was_helped);
}

// Posts a job with two indices for each of 16 seats, in groups of 4 and nodes of 8, and plays some of the
// seats.
class PlayedBoard {
public:
    explicit PlayedBoard(bool keeps_to_nodes) {
        const auto record = [](const void* seats, int64_t first, int64_t /*end*/) {
            (*static_cast<std::vector<int64_t>* const*>(seats))->push_back(first / 2);
        };
        board_.post({record, static_cast<const void*>(&target_), 32, kLongJob}, 16, keeps_to_nodes);
    }

    void arrive(int64_t seat) { board_.arrive(seat); }
    // The seats whose chunks it ran, in order.
    std::vector<int64_t> play(int64_t seat) {
        while (board_.run_chunk(seat)) continue;
        return std::exchange(seats_, {});
    }

private:
    const std::vector<CacheGroup> groups_ = ImaginedMachine{16, 4, 8}.groups();
    const Squads squads_{Team(16, groups_)};
    Board board_{squads_};
    std::vector<int64_t> seats_, *const target_ = &seats_;
};

TEST_CASE("a thread takes its own work, then its cache group's, then its node's, and then the rest") {
    const std::vector<int64_t> seats = PlayedBoard(false).play(13);
    REQUIRE(seats.size() == 32);
    const auto distance = [](int64_t seat) { return seat == 13 ? 0 : seat >= 12 ? 1 : seat >= 8 ? 2 : 3; };
    CHECK(std::ranges::is_sorted(seats, {}, distance));
}

TEST_CASE("work that keeps to nodes is taken from another node only if none of its threads has come") {
    PlayedBoard attended(true), unattended(true);
    attended.arrive(0);
    attended.arrive(8);
    const std::vector<int64_t> near = attended.play(0);
    CHECK(near.size() == 16);
    CHECK(std::ranges::max(near) == 7);
    CHECK(attended.play(8).size() == 16);
    unattended.arrive(0);
    CHECK(unattended.play(0).size() == 32);
}

TEST_CASE("no thread starts or waits for more than a squad's threads and one of each other squad") {
    for (const ImaginedMachine& machine : kManyCoreMachines) {
        const std::vector<CacheGroup> groups = machine.groups();
        const Team team(machine.cores, groups);
        const Squads squads(team);
        CHECK(squads.seat_count() == machine.cores);
        CHECK(squads.count() <= 16);
        for (int index = 0; index < squads.count(); ++index) {
            const Squad& squad = squads[index];
            CHECK(squad.threads <= 8);
            CHECK(team.group_of(squad.first_seat) == team.group_of(squad.first_seat + squad.threads - 1));
        }
    }
    CHECK(Squads(Team(kMostThreads)).count() == kMostBits);
}

TEST_CASE("a team grows more slowly than its work, and by whole cache groups") {
    const Pool pool(ImaginedMachine{128, 8, 64}.pool_settings());
    CHECK(pool.threads_for(2e-6) == 1);
    CHECK(pool.threads_for(3.1e-6) == 2);
    CHECK(pool.threads_for(20e-6) == 8);
    CHECK(pool.threads_for(200e-6) == 64);
    CHECK(pool.threads_for(1e-3) == 128);
    CHECK(pool.team_by_node(200e-6).threads() == 128);
    CHECK(pool.team_by_node(200e-6).keeps_to_nodes());
    CHECK_FALSE(pool.team_by_node(20e-6).keeps_to_nodes());
}

TEST_CASE("the shared scratch is lent to one job at a time") {
    Pool pool(2);
    SharedScratch::Loan loan = pool.borrow_shared_scratch();
    REQUIRE(loan != nullptr);
    char* const buffer = loan.get();
    buffer[2 * kSharedBytesPerThread - 1] = 1;
    CHECK(pool.borrow_shared_scratch() == nullptr);
    loan.reset();
    CHECK(pool.borrow_shared_scratch().get() == buffer);
}

TEST_CASE("two threads are dealt equal shares of a job whose chunks are unequal") {
    Pool pool(2);
    for (const int64_t count : {34, 40, 50, 1002}) {
        std::vector<int> starts_chunk(count);
        pool.run(count, kLongJob, [&](int64_t first, int64_t /*end*/) { starts_chunk[first] = 1; });
        const auto middle = starts_chunk.begin() + count / 2;
        CHECK(std::count(starts_chunk.begin(), middle, 1) == std::count(middle, starts_chunk.end(), 1));
        CHECK(*middle == 1);
    }
}

TEST_CASE("sleeping workers wake, and adopt the caller's rounding mode") {
    Pool pool(2);
    for (const int mode : {FE_UPWARD, FE_DOWNWARD, FE_TONEAREST}) {
        std::this_thread::sleep_for(std::chrono::milliseconds(2));
        std::fesetround(mode);
        int seen[2] = {-1, -1};
        on_two_threads(pool, [&](int64_t task) { seen[task] = std::fegetround(); });
        std::fesetround(FE_TONEAREST);
        CHECK(seen[0] == mode);
        CHECK(seen[1] == mode);
    }
}

TEST_CASE("a job inside a job runs on the thread that asks") {
    Pool pool(2);
    std::atomic<int> whole_ranges{0};
    on_two_threads(pool, [&](int64_t /*task*/) {
        pool.run(100, kLongJob,
                 [&](int64_t first, int64_t end) { whole_ranges += end - first == 100 ? 1 : 0; });
    });
    CHECK(whole_ranges == 2);
}

TEST_CASE("a pool still works after the caller's share has thrown") {
    Pool pool(2);
    const std::thread::id caller = std::this_thread::get_id();
    CHECK_THROWS_AS(on_two_threads(pool,
                                   [&](int64_t /*task*/) {
                                       if (std::this_thread::get_id() == caller) throw std::bad_alloc();
                                   }),
                    std::bad_alloc);
    std::thread::id ids[2];
    on_two_threads(pool, [&](int64_t task) { ids[task] = std::this_thread::get_id(); });
    CHECK(ids[0] != ids[1]);
    CHECK(ids[1] != std::thread::id{});
}

TEST_CASE("a thread's scratch is under 8 MB, and is unmapped when the thread exits") {
    static_assert(kScratchBytes + kSharedBytesPerThread <= 8'000'000);
    char* scratch = nullptr;
    const auto is_mapped = [&] { return msync(scratch, kScratchBytes, MS_ASYNC) == 0; };
    std::thread([&] {
        scratch = thread_scratch();
        CHECK(scratch == thread_scratch());
        CHECK(is_mapped());
    }).join();
    CHECK_FALSE(is_mapped());
}

}  // namespace
}  // namespace bmm::cpu
