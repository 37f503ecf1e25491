// A pthread key frees the buffer: unlike a thread_local object, it still works in exit handlers and in other
// keys' destructors.
#include "cpu/device/scratch.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <new>
#include <tuple>

namespace bmm::cpu {
namespace {

pthread_key_t key, spare_key;  // a spare buffer serves while the usual one is set aside

bool has_key() {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static bool is_made = false;
    pthread_once(&once, [] {
        const auto unmap = [](void* own) { UnmapScratch{}(own); };
        is_made = pthread_key_create(&key, unmap) == 0 && pthread_key_create(&spare_key, unmap) == 0;
    });
    return is_made;
}

void* map_or_null(size_t bytes) {
    void* const buffer = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (buffer == MAP_FAILED) return nullptr;
    // Huge pages spread a packed block evenly over the L2 cache's sets. It is only a hint.
    madvise(buffer, bytes, MADV_HUGEPAGE);
    return buffer;
}

}  // namespace

void UnmapScratch::operator()(void* buffer) const {
    munmap(buffer, kScratchBytes);
}

Scratch map_scratch() {
    Scratch scratch(map_or_null(kScratchBytes));
    if (!scratch) throw std::bad_alloc();
    return scratch;
}

bool give_to_this_thread(Scratch& scratch) {
    if (!has_key() || pthread_setspecific(key, scratch.get()) != 0) return false;
    std::ignore = scratch.release();
    return true;
}

char* thread_scratch() {
    if (!has_scratch()) throw std::bad_alloc();
    return static_cast<char*>(pthread_getspecific(key));
}

bool has_scratch() noexcept {
    if (!has_key()) return false;
    if (pthread_getspecific(key) != nullptr) return true;
    Scratch fresh(map_or_null(kScratchBytes));
    return fresh && give_to_this_thread(fresh);
}

// Setting a key cannot fail once it has had a value on this thread, or if the value is null.
ScratchSetAside::ScratchSetAside() : usual_(has_key() ? pthread_getspecific(key) : nullptr) {
    if (usual_ == nullptr) return;
    pthread_setspecific(key, pthread_getspecific(spare_key));
    pthread_setspecific(spare_key, nullptr);
}

ScratchSetAside::~ScratchSetAside() {
    if (usual_ == nullptr) return;
    Scratch spare(pthread_getspecific(key));
    pthread_setspecific(key, usual_);
    if (pthread_getspecific(spare_key) == nullptr && pthread_setspecific(spare_key, spare.get()) == 0)
        std::ignore = spare.release();
}

SharedScratch::~SharedScratch() {
    if (buffer_ != nullptr) munmap(buffer_, bytes_);
}

SharedScratch::Loan SharedScratch::borrow() {
    if (is_lent_.exchange(true, std::memory_order_acquire)) return {};
    if (buffer_ == nullptr) buffer_ = map_or_null(bytes_);
    if (buffer_ != nullptr) return {static_cast<char*>(buffer_), {&is_lent_}};
    is_lent_.store(false, std::memory_order_release);
    return {};
}

}  // namespace bmm::cpu
