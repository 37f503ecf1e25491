// Spreads a batch over threads for the peers' single-threaded calls. The threads spin for ever, which is the
// quickest start that a peer could be given; their process is stopped whenever it is not being timed.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <thread>

namespace bench {

class Team {
public:
    explicit Team(int64_t threads) : threads_(threads) {
        for (int64_t member = 1; member < threads; ++member)
            std::thread([this, member] { serve(member); }).detach();
    }

    int64_t threads() const { return threads_; }

    // Calls body(begin, end) on equal parts of [0, count).
    void spread(int64_t count, const auto& body) {
        if (threads_ == 1 || count == 1) return body(0, count);
        const auto part = [&](int64_t member) {
            body(count * member / threads_, count * (member + 1) / threads_);
        };
        job_ = std::ref(part);
        running_ = threads_ - 1;
        ++round_;
        part(0);
        spin_until([this] { return running_ == 0; });
    }

private:
    static void spin_until(const auto& ready) {
        for (int64_t spins = 1; !ready(); ++spins) {
            if (spins % 65536 == 0) std::this_thread::yield();
        }
    }

    [[noreturn]] void serve(int64_t member) {
        for (int64_t round = 1;; ++round) {
            spin_until([&] { return round_ == round; });
            job_(member);
            --running_;
        }
    }

    int64_t threads_;
    std::function<void(int64_t)> job_;
    std::atomic<int64_t> round_ = 0, running_ = 0;
};

}  // namespace bench
