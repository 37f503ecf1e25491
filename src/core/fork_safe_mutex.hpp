// Process-wide mutexes that a forked child never inherits in the locked state.
#pragma once

#include <pthread.h>

#include <mutex>
#include <new>

namespace bmm {

// One mutex for each Tag. It is never destroyed, so it also works during exit.
template <class Tag>
std::recursive_mutex& fork_safe_mutex() {
    alignas(std::recursive_mutex) static char storage[sizeof(std::recursive_mutex)];
    static auto* const mutex = [] {
        pthread_atfork([] { fork_safe_mutex<Tag>().lock(); }, [] { fork_safe_mutex<Tag>().unlock(); },
                       // The child's thread has a new id, so it cannot unlock; it starts afresh.
                       [] { new (storage) std::recursive_mutex; });
        return new (storage) std::recursive_mutex;
    }();
    return *mutex;
}

}  // namespace bmm
