// Each thread's packing buffer, and the one that a pool's threads share.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace bmm::cpu {

constexpr size_t kScratchBytes = size_t{6} << 20;

struct UnmapScratch {
    void operator()(void* buffer) const;
};
using Scratch = std::unique_ptr<void, UnmapScratch>;

// kScratchBytes of page-aligned memory. Only the pages that get used are resident. Throws std::bad_alloc.
Scratch map_scratch();

// For a thread that has none yet. Returns false, and leaves `scratch` as it is, if memory is short.
bool give_to_this_thread(Scratch& scratch);

// This thread's buffer, mapped on its first call and unmapped when it exits. Throws std::bad_alloc, but never
// on a pool's worker.
char* thread_scratch();

// Likewise, but returns false if memory is short.
bool has_scratch() noexcept;

// Until the end of the scope this thread uses another buffer, and what is in its usual one is safe.
class ScratchSetAside {
public:
    ScratchSetAside();
    ~ScratchSetAside();
    ScratchSetAside(const ScratchSetAside&) = delete;
    ScratchSetAside& operator=(const ScratchSetAside&) = delete;

private:
    void* usual_;
};

constexpr int64_t kSharedBytesPerThread = 1536 << 10;

// Mapped on first need, and lent to one job at a time. A page lies on the node of the thread that first used
// it.
class SharedScratch {
public:
    struct GiveBack {
        std::atomic<bool>* is_lent;
        void operator()(char* /*buffer*/) const { is_lent->store(false, std::memory_order_release); }
    };
    using Loan = std::unique_ptr<char, GiveBack>;

    explicit SharedScratch(int64_t threads) : bytes_(threads * kSharedBytesPerThread) {}
    ~SharedScratch();
    SharedScratch(const SharedScratch&) = delete;
    SharedScratch& operator=(const SharedScratch&) = delete;

    // Null if it is lent, or memory is short.
    Loan borrow();

private:
    size_t bytes_;
    void* buffer_ = nullptr;
    std::atomic<bool> is_lent_{false};
};

constexpr size_t kStackScratchBytes = 32 << 10;

template <size_t kBytes, class Action>
[[gnu::noinline]] void with_stack_scratch(const Action& action) {
    alignas(64) char on_stack[kBytes];
    action(on_stack);
}

// Calls action(buffer) with `bytes` of cache-aligned memory: on the stack if it is little, so that a small
// product allocates nothing.
template <size_t kMostOnStack = kStackScratchBytes, class Action>
void with_scratch(size_t bytes, const Action& action) {
    const auto once_compiled = [&](char* buffer) __attribute__((noinline)) { action(buffer); };
    bytes <= kMostOnStack ? with_stack_scratch<kMostOnStack>(once_compiled) : once_compiled(thread_scratch());
}

}  // namespace bmm::cpu
