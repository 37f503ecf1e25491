// A board for each job that a pool is running. They are made on first need.
#pragma once

#include <array>
#include <memory>

#include "cpu/device/board.hpp"

namespace bmm::cpu {

class Boards {
public:
    explicit Boards(const Team& whole_pool) : squads_(whole_pool) {}

    const Squads& squads() const { return squads_; }
    Board& operator[](uint32_t index) const { return *slots_[index].board; }

    // Calls action(index) with a board that no other job has. Returns false if there is none.
    template <class Action>
    bool with_one(const Action& action) {
        for (uint32_t index = 0; index < slots_.size(); ++index) {
            Slot& slot = slots_[index];
            if (slot.is_taken.load(std::memory_order_relaxed) ||
                slot.is_taken.exchange(true, std::memory_order_acquire))
                continue;
            const std::unique_ptr<Slot, GiveBack> taken(&slot);
            if (!slot.board) slot.board = std::make_unique<Board>(squads_);
            action(index);
            return true;
        }
        return false;
    }

private:
    // With more callers than this, the CPUs have enough to do.
    static constexpr size_t kMostJobs = 16;

    struct Slot {
        alignas(kOwnLine) std::atomic<bool> is_taken{false};
        alignas(kOwnLine) std::unique_ptr<Board> board;  // workers read this
    };
    struct GiveBack {
        void operator()(Slot* slot) const { slot->is_taken.store(false, std::memory_order_release); }
    };

    Squads squads_;
    std::array<Slot, kMostJobs> slots_;
};

}  // namespace bmm::cpu
