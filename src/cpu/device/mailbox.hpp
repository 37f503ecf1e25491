// A worker's own cache line. Only it and a thread that calls it ever look there.
//
//                 offer          accept          finish
//     idle, asleep ----> offered -----> accepted -----> idle
//                           '---- recall -----> idle
#pragma once

#include <optional>

#include "cpu/device/board.hpp"
#include "cpu/device/spin.hpp"

namespace bmm::cpu {

struct Offer {
    uint32_t board;
    int64_t seat;  // the worker's own, unless it stands in for one that another job has
    bool leads;    // it is to call the rest of that seat's squad
};

class alignas(kOwnLine) Mailbox {
public:
    // Returns false if the worker is busy, or there is none.
    bool offer(Offer offer);
    // Takes back an offer, or waits for the worker to finish it.
    void recall(Offer offer, bool yields);

    // For a seat that has just got a worker.
    void open() { state_.store(kIdle); }
    // Tells the worker to exit. Returns false if it is busy, or there is none.
    bool dismiss() { return change_if_free(kDismissed); }
    // For when it has exited.
    void close() { state_.store(kClosed); }

    // The worker's side. Returns nothing when it is dismissed.
    std::optional<Offer> accept(const Spin& spin, std::atomic<int64_t>& sleepers);
    void finish() { state_.store(kIdle, std::memory_order_release); }

private:
    // An offer is kOffered, with its seat and board above and its flags below.
    static constexpr uint32_t kClosed = 0, kIdle = 1, kAsleep = 2, kDismissed = 3;
    static constexpr uint32_t kAccepted = 1, kLeads = 2, kOffered = 4, kSeatShift = 3, kBoardShift = 16;
    static_assert(kMostThreads << kSeatShift <= 1 << kBoardShift);

    static uint32_t state_of(Offer offer) {
        return offer.board << kBoardShift | static_cast<uint32_t>(offer.seat) << kSeatShift | kOffered |
               (offer.leads ? kLeads : 0);
    }
    static Offer offer_in(uint32_t state) {
        return {state >> kBoardShift, state % (1U << kBoardShift) >> kSeatShift, (state & kLeads) != 0};
    }
    bool change_if_free(uint32_t state);

    std::atomic<uint32_t> state_{kClosed};
};

}  // namespace bmm::cpu
