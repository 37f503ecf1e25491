// The calls that take no handle.
#include "core/support/log.hpp"
#include "core/types/dtype.hpp"
#include "runtime/context.hpp"
#include "runtime/product.hpp"
#include "shim.hpp"

using namespace bmm;

uint32_t bmm_version(void) {
    return BMM_VERSION;
}

const char* bmm_status_name(bmm_status status) {
    constexpr const char* kNames[] = {"BMM_OK",
                                      "BMM_ERROR_INVALID_ARGUMENT",
                                      "BMM_ERROR_UNSUPPORTED",
                                      "BMM_ERROR_OUT_OF_MEMORY",
                                      "BMM_ERROR_NO_DEVICE",
                                      "BMM_ERROR_DEVICE",
                                      "BMM_ERROR_IO",
                                      "BMM_ERROR_INTERNAL"};
    return status >= 0 && status < std::ssize(kNames) ? kNames[status] : "unknown status";
}

const char* bmm_last_error(void) {
    return last_error();
}

const char* bmm_last_kernel(void) {
    return last_kernel;
}

const char* bmm_dtype_name(bmm_dtype dtype) {
    return name_of(dtype);
}

size_t bmm_dtype_size(bmm_dtype dtype) {
    return is_dtype(dtype) && dtype != BMM_PACKED ? size_of(dtype) : 0;
}

bmm_status bmm_set_log_level(bmm_log_level level) {
    return guarded(__func__, [&] {
        if (level < BMM_LOG_OFF || level > BMM_LOG_DEBUG)
            reject("level is {}, but must be a bmm_log_level (0 to {})", level, int{BMM_LOG_DEBUG});
        set_log_level(level);
    });
}

void bmm_set_log_callback(void (*callback)(void* user, bmm_log_level level, const char* message),
                          void* user) {
    guarded(__func__, [&] { set_log_callback(callback, user); });
}

int64_t bmm_device_count(void) {
    return guarded_get(__func__, [] { return std::ssize(device_names()); });
}

const char* bmm_device_name(int64_t index) {
    return guarded_get(__func__, [&]() -> const char* {
        if (index == 0) return "cpu";  // without starting CUDA
        if (index < 0) return nullptr;
        const std::span<const std::string> names = device_names();
        return index < std::ssize(names) ? names[index].c_str() : nullptr;
    });
}
