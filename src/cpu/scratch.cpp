// A pthread key frees the buffer: unlike a thread_local object, it still works in exit handlers and in other
// keys' destructors.
#include "cpu/scratch.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <new>

namespace bmm::cpu {
namespace {

pthread_key_t key;
bool has_key = false;
pthread_once_t key_once = PTHREAD_ONCE_INIT;

void create_key() {
    has_key = pthread_key_create(&key, [](void* buffer) { munmap(buffer, kScratchBytes); }) == 0;
}

}  // namespace

char* thread_scratch() {
    pthread_once(&key_once, create_key);
    if (!has_key) throw std::bad_alloc();
    void* buffer = pthread_getspecific(key);
    if (buffer != nullptr) return static_cast<char*>(buffer);

    buffer = mmap(nullptr, kScratchBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (buffer == MAP_FAILED) throw std::bad_alloc();
    if (pthread_setspecific(key, buffer) != 0) {
        munmap(buffer, kScratchBytes);
        throw std::bad_alloc();
    }
    // Huge pages spread a packed block evenly over the L2 cache's sets. It is only a hint.
    madvise(buffer, kScratchBytes, MADV_HUGEPAGE);
    return static_cast<char*>(buffer);
}

}  // namespace bmm::cpu
