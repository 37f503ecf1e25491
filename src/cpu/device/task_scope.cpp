// A pthread key holds the mark: a thread_local would make a worker allocate, if libbmm came from dlopen.
#include "cpu/device/task_scope.hpp"

#include <pthread.h>

namespace bmm::cpu {
namespace {

pthread_key_t key;

bool has_key() {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static bool is_made = false;
    pthread_once(&once, [] { is_made = pthread_key_create(&key, nullptr) == 0; });
    return is_made;
}

}  // namespace

TaskScope::TaskScope() : is_marked_(has_key() && pthread_setspecific(key, &key) == 0) {}

TaskScope::~TaskScope() {
    if (is_marked_) pthread_setspecific(key, nullptr);
}

bool TaskScope::is_inside() {
    return has_key() && pthread_getspecific(key) != nullptr;
}

}  // namespace bmm::cpu
