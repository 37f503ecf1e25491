// The calls that take no handle: version, names, devices and the log. Include <bmm/bmm.hpp>.
#pragma once

#include <bmm/cpp/types.hpp>
#include <functional>
#include <memory>
#include <mutex>
#include <string_view>
#include <utility>
#include <vector>

namespace bmm::inline v1 {

inline uint32_t version() {
    return bmm_version();
}

inline std::string_view name(Status status) {
    return bmm_status_name(detail::to_c(status));
}

// Empty for an unknown value.
inline std::string_view name(DType type) {
    const char* const text = bmm_dtype_name(detail::to_c(type));
    return text == nullptr ? "" : text;
}

// 0 for packed weights and for an unknown value.
inline size_t element_size(DType type) {
    return bmm_dtype_size(detail::to_c(type));
}

// The kernel of this thread's last product.
inline std::string last_kernel() {
    return bmm_last_kernel();
}

// "cpu", then each usable GPU. Starts CUDA if there is a driver.
inline std::vector<std::string> devices() {
    std::vector<std::string> names(static_cast<size_t>(bmm_device_count()));
    for (size_t i = 0; i < names.size(); ++i) names[i] = bmm_device_name(static_cast<int64_t>(i));
    return names;
}

inline void set_log_level(LogLevel level) {
    check(bmm_set_log_level(detail::to_c(level)));
}

using LogCallback = std::function<void(LogLevel, std::string_view)>;

// Sends log lines to `callback`, which must not throw; an empty one restores stderr.
inline void set_log_callback(LogCallback callback) {
    struct Slot {
        std::mutex mutex;
        std::shared_ptr<LogCallback> callback;
    };
    static Slot& slot = *new Slot;  // never destroyed, since libbmm may log during exit
    const auto forward = [](void*, bmm_log_level level, const char* message) noexcept {
        std::unique_lock lock(slot.mutex);
        const std::shared_ptr<LogCallback> current = slot.callback;
        lock.unlock();  // so that a callback can replace itself
        if (current) (*current)(LogLevel{level}, message);
    };
    const bool is_set = callback != nullptr;
    std::shared_ptr<LogCallback> other =
        is_set ? std::make_shared<LogCallback>(std::move(callback)) : nullptr;
    {
        const std::lock_guard lock(slot.mutex);
        slot.callback.swap(other);
    }
    bmm_set_log_callback(is_set ? +forward : nullptr, nullptr);
}

}  // namespace bmm::inline v1
