#include "cpu/device/mailbox.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace bmm::cpu {
namespace {

// Not std::atomic::wait, which spins for a time of its own, and shares its counters among all waiters.
void futex(std::atomic<uint32_t>& word, int operation, uint32_t value) {
    syscall(SYS_futex, &word, operation, value, nullptr, nullptr, 0);
}

}  // namespace

bool Mailbox::change_if_free(uint32_t state) {
    uint32_t seen = kIdle;
    while (!state_.compare_exchange_weak(seen, state)) {
        if (seen != kIdle && seen != kAsleep) return false;
    }
    if (seen == kAsleep) futex(state_, FUTEX_WAKE_PRIVATE, 1);
    return true;
}

bool Mailbox::offer(Offer offer) {
    return change_if_free(state_of(offer));
}

void Mailbox::recall(Offer offer, bool yields) {
    const uint32_t offered = state_of(offer);
    uint32_t seen = state_.load(std::memory_order_acquire);
    if (seen == offered && state_.compare_exchange_strong(seen, kIdle)) return;
    const auto has_finished = [&] { return state_.load(std::memory_order_acquire) != (offered | kAccepted); };
    if (Spin{kUsualSpinTime, yields}.until(has_finished)) return;
    while (!has_finished()) std::this_thread::yield();
}

// An offer ends the sleep even if it is recalled: the next job of a burst finds the worker spinning.
std::optional<Offer> Mailbox::accept(const Spin& spin, std::atomic<int64_t>& sleepers) {
    while (true) {
        uint32_t seen = kIdle;
        if (spin.until([&] { return (seen = state_.load(std::memory_order_relaxed)) >= kDismissed; })) {
            if (seen == kDismissed) return std::nullopt;
            if (state_.compare_exchange_strong(seen, seen | kAccepted)) return offer_in(seen);
        } else if (seen == kIdle && state_.compare_exchange_strong(seen, kAsleep)) {
            sleepers.fetch_add(1);
            while (state_.load() == kAsleep) futex(state_, FUTEX_WAIT_PRIVATE, kAsleep);
            sleepers.fetch_sub(1);
        }
    }
}

}  // namespace bmm::cpu
