#include "cpu/device/crew.hpp"

#include <bit>

#include "cpu/device/task_scope.hpp"

namespace bmm::cpu {
namespace {

// Waking takes about 75 us, of which the caller loses only a few.
constexpr double kWorthWakingSeconds = 100e-6;

template <class Action>
void for_each_bit(Bits bits, Action action) {
    for (; bits != 0; bits &= bits - 1) action(std::countr_zero(bits));
}

}  // namespace

// The workers that a squad's leader answers for: the rest of its squad, and for the caller a leader of each
// other squad. None of them is in the job once this is gone.
class Crew::Calls {
public:
    Calls(Crew& crew, Offer own, int64_t worker)
        : crew_(crew),
          squads_(crew.boards_.squads()),
          squad_(squads_[squads_.of_seat(own.seat)]),
          board_(own.board),
          threads_(crew.boards_[own.board].threads()),
          members_(squad_.seats_in(threads_) & ~bit(own.seat - squad_.first_seat)),
          other_squads_(own.seat == 0 ? squads_.in_team_of(threads_) & ~bit(0) : 0),
          next_stand_in_(std::max(threads_, worker + 1)) {}
    Calls(const Calls&) = delete;
    Calls& operator=(const Calls&) = delete;

    ~Calls() {
        while (count_ > 0) {
            const Call call = calls_[--count_];
            crew_.seats_[call.worker].mailbox.recall({board_, call.seat, call.leads}, crew_.spin_.yields);
        }
    }

    // Leaders come first, since they have calls of their own to make.
    void call_missing() {
        for_each_bit(other_squads_, [&](int squad) {
            if (call_leader(squads_[squad])) other_squads_ &= ~bit(squad);
        });
        for_each_bit(members_, [&](int member) {
            const int64_t seat = squad_.first_seat + member;
            if (call(seat, seat, false) || call_stand_in(seat, false)) members_ &= ~bit(member);
        });
    }

private:
    struct Call {
        uint16_t worker, seat;
        bool leads;
    };

    bool call(int64_t worker, int64_t seat, bool leads) {
        if (!crew_.seats_[worker].mailbox.offer({board_, seat, leads})) return false;
        calls_[count_++] = {static_cast<uint16_t>(worker), static_cast<uint16_t>(seat), leads};
        return true;
    }

    bool call_leader(const Squad& squad) {
        const int64_t end = std::min(threads_, squad.first_seat + squad.threads);
        for (int64_t seat = squad.first_seat; seat < end; ++seat) {
            if (call(seat, seat, true)) return true;
        }
        return call_stand_in(squad.first_seat, true);
    }

    // Each worker beyond the team is asked only once.
    bool call_stand_in(int64_t seat, bool leads) {
        while (next_stand_in_ <= crew_.hired_.load(std::memory_order_relaxed)) {
            if (call(next_stand_in_++, seat, leads)) return true;
        }
        return false;
    }

    Crew& crew_;
    const Squads& squads_;
    const Squad& squad_;
    const uint32_t board_;
    const int64_t threads_;
    Bits members_, other_squads_;  // that are still to be called
    int64_t next_stand_in_;
    int count_ = 0;
    Call calls_[2 * kMostBits];
};

Crew::Crew(const PoolSettings& settings, Boards& boards)
    : settings_(settings),
      spin_{settings.spin_time, settings.is_crowded},
      boards_(boards),
      seats_(settings.threads) {}

// All exit together, and before anything that they use is destroyed.
Crew::~Crew() {
    for (Seat& seat : seats_) seat.mailbox.dismiss();
    for (Seat& seat : seats_) seat.worker.reset();
}

bool Crew::try_run(const PoolJob& job, int64_t threads, bool keeps_to_nodes) {
    struct Claim {
        std::atomic<int64_t>& all;
        int64_t own, others = all.fetch_add(own, std::memory_order_relaxed);
        ~Claim() { all.fetch_sub(own, std::memory_order_relaxed); }
    };
    const Claim claim{claimed_, threads - 1};
    const int64_t workers = std::min(claim.own + claim.others, settings_.threads - 1);
    if (hired_.load() - sleepers_.load() < workers) {
        if (!is_worth_waking(job.seconds)) return false;
        hire(workers);
    }
    const TaskScope scope;
    return scope.is_marked() && boards_.with_one([&](uint32_t board) {
        boards_[board].post(job, threads, keeps_to_nodes);
        take_part({board, 0, true}, 0);
    });
}

// One short job is not worth it, but a job that closely follows another is likely to be one of many.
bool Crew::is_worth_waking(double seconds) {
    const Spin::Clock::time_point now = Spin::Clock::now();
    const bool follows =
        now - last_cold_job_.exchange(now) < spin_.time + std::chrono::duration<double>(2 * seconds);
    return (follows && spin_.time.count() > 0) || seconds >= kWorthWakingSeconds;
}

void Crew::hire(int64_t workers) noexcept {
    if (is_hiring_.exchange(true, std::memory_order_acquire)) return;
    std::optional<ThreadPriority> known;  // asking takes three system calls
    const auto own = [&] { return known ? *known : known.emplace(ThreadPriority::of_this_thread()); };
    try {
        for (int64_t index = 1; index <= workers; ++index) {
            Seat& seat = seats_[index];
            if (seat.low_hirer) dismiss_if_below(seat, own());
            if (seat.worker) continue;
            const std::vector<CpuSet>& pinned = settings_.seating.cpus_of_seat;
            const Placement placement{pinned.empty() ? settings_.placement.cpus : pinned[index],
                                      settings_.placement.priority};
            seat.worker.emplace(placement, hired_.load(), [this, index] { serve(index); });
            if (own().is_below(placement.priority)) seat.low_hirer = own();
            seat.mailbox.open();
            hired_.fetch_add(1);
        }
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the threads that exist take the
                                       // others' runs
    }
    is_hiring_.store(false, std::memory_order_release);
}

// Without privilege, a worker cannot rise above the thread that started it, but it can be replaced.
void Crew::dismiss_if_below(Seat& seat, const ThreadPriority& priority) {
    if (!seat.low_hirer || !seat.low_hirer->is_below(priority) || !seat.mailbox.dismiss()) return;
    seat.worker.reset();
    seat.low_hirer.reset();
    seat.mailbox.close();
    hired_.fetch_sub(1);
}

void Crew::serve(int64_t worker) {
    const TaskScope always;
    if (!always.is_marked()) return;
    Mailbox& mailbox = seats_[worker].mailbox;
    while (const std::optional<Offer> offer = mailbox.accept(spin_, sleepers_)) {
        fesetmode(&boards_[offer->board].float_mode());
        take_part(*offer, worker);
        mailbox.finish();
    }
}

void Crew::take_part(Offer offer, int64_t worker) {
    Board& board = boards_[offer.board];
    if (!offer.leads) {
        while (board.run_chunk(offer.seat)) continue;
        return;
    }
    board.arrive(offer.seat);
    Calls calls(*this, offer, worker);
    calls.call_missing();
    while (board.run_chunk(offer.seat)) calls.call_missing();
}

}  // namespace bmm::cpu
