// Enumerations, element types and errors. Include <bmm/bmm.hpp>.
#pragma once

#include <bmm/bmm.h>

#include <complex>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>

namespace bmm::inline v1 {

enum class Status : bmm_status {
    kOk = BMM_OK,
    kInvalidArgument = BMM_ERROR_INVALID_ARGUMENT,
    kUnsupported = BMM_ERROR_UNSUPPORTED,
    kOutOfMemory = BMM_ERROR_OUT_OF_MEMORY,
    kNoDevice = BMM_ERROR_NO_DEVICE,
    kDevice = BMM_ERROR_DEVICE,
    kIo = BMM_ERROR_IO,
    kInternal = BMM_ERROR_INTERNAL,
};

enum class DType : bmm_dtype {
    kF32 = BMM_F32,
    kF64 = BMM_F64,
    kF16 = BMM_F16,
    kBf16 = BMM_BF16,
    kI8 = BMM_I8,
    kI32 = BMM_I32,
    kC64 = BMM_C64,
    kC128 = BMM_C128,
    kF8E4M3 = BMM_F8E4M3,
    kF8E5M2 = BMM_F8E5M2,
    kI64 = BMM_I64,
    kU8 = BMM_U8,
    kF8E8M0 = BMM_F8E8M0,
    kPacked = BMM_PACKED,
};

enum class Layout : bmm_layout { kRowMajor = BMM_ROW_MAJOR, kColMajor = BMM_COL_MAJOR };

enum class Transpose : bmm_transpose { kNo = BMM_NO_TRANS, kYes = BMM_TRANS, kConjugate = BMM_CONJ_TRANS };

enum class Precision : bmm_precision {
    kDefault = BMM_PRECISION_DEFAULT,
    kFull = BMM_PRECISION_FULL,
    kTf32 = BMM_PRECISION_TF32,
    kTf32x3 = BMM_PRECISION_TF32X3,
    kInt16 = BMM_PRECISION_INT16,
    kInt8 = BMM_PRECISION_INT8,
};

enum class Activation : bmm_activation {
    kNone = BMM_ACTIVATION_NONE,
    kRelu = BMM_ACTIVATION_RELU,
    kGelu = BMM_ACTIVATION_GELU,
    kGeluTanh = BMM_ACTIVATION_GELU_TANH,
    kSilu = BMM_ACTIVATION_SILU,
};

enum class LogLevel : bmm_log_level {
    kOff = BMM_LOG_OFF,
    kError = BMM_LOG_ERROR,
    kWarning = BMM_LOG_WARNING,
    kInfo = BMM_LOG_INFO,
    kDebug = BMM_LOG_DEBUG,
};

// The bit patterns of the types that C++20 lacks. Tensor::to converts them.
enum class F16 : uint16_t {};
enum class Bf16 : uint16_t {};
enum class F8E4M3 : uint8_t {};
enum class F8E5M2 : uint8_t {};
enum class F8E8M0 : uint8_t {};

template <DType Type>
using DTypeConstant = std::integral_constant<DType, Type>;

// To use another type with the same bits:
//     template <> struct bmm::DTypeOf<__half> : bmm::DTypeConstant<bmm::DType::kF16> {};
template <class T>
struct DTypeOf {};

// clang-format off
template <> struct DTypeOf<float> : DTypeConstant<DType::kF32> {};
template <> struct DTypeOf<double> : DTypeConstant<DType::kF64> {};
template <> struct DTypeOf<F16> : DTypeConstant<DType::kF16> {};
template <> struct DTypeOf<Bf16> : DTypeConstant<DType::kBf16> {};
template <> struct DTypeOf<int8_t> : DTypeConstant<DType::kI8> {};
template <> struct DTypeOf<int32_t> : DTypeConstant<DType::kI32> {};
template <> struct DTypeOf<std::complex<float>> : DTypeConstant<DType::kC64> {};
template <> struct DTypeOf<std::complex<double>> : DTypeConstant<DType::kC128> {};
template <> struct DTypeOf<F8E4M3> : DTypeConstant<DType::kF8E4M3> {};
template <> struct DTypeOf<F8E5M2> : DTypeConstant<DType::kF8E5M2> {};
template <> struct DTypeOf<int64_t> : DTypeConstant<DType::kI64> {};
template <> struct DTypeOf<uint8_t> : DTypeConstant<DType::kU8> {};
template <> struct DTypeOf<F8E8M0> : DTypeConstant<DType::kF8E8M0> {};
// clang-format on

template <class T>
concept Element = requires { DTypeOf<std::remove_const_t<T>>::value; };

template <class T>
concept WritableElement = Element<T> && !std::is_const_v<T>;

template <Element T>
inline constexpr DType kDTypeOf = DTypeOf<std::remove_const_t<T>>::value;

// What every failing call throws. what() names the call, the argument, its value and the rule.
class Error : public std::runtime_error {
public:
    Error(Status status, const std::string& message) : std::runtime_error(message), status_(status) {}
    Status status() const noexcept { return status_; }

private:
    Status status_;
};

namespace detail {

// Apart from check(), so that what is inlined at each call is one comparison.
[[noreturn]] inline void throw_last_error(bmm_status status) {
    throw Error(Status{status}, bmm_last_error());
}

[[noreturn]] inline void reject(const std::string& message) {
    throw Error(Status::kInvalidArgument, message);
}

template <class Enumeration>
constexpr int32_t to_c(Enumeration value) {
    return static_cast<int32_t>(value);
}

constexpr bmm_switch to_switch(std::optional<bool> setting) {
    if (!setting) return BMM_INHERIT;
    return *setting ? BMM_ON : BMM_OFF;
}

inline const char* null_if_empty(const std::string& text) {
    return text.empty() ? nullptr : text.c_str();
}

// Accessors return null when their handle was moved from.
template <class T>
T* non_null(T* result) {
    if (result == nullptr) throw_last_error(BMM_ERROR_INVALID_ARGUMENT);
    return result;
}

}  // namespace detail

// Throws if a call to the C API failed.
inline void check(bmm_status status) {
    if (status != BMM_OK) detail::throw_last_error(status);
}

namespace detail {

// Calls a function whose last argument receives a new handle.
template <class Handle, class Function, class... Arguments>
Handle* create(Function function, Arguments... arguments) {
    Handle* handle = nullptr;
    check(function(arguments..., &handle));
    return handle;
}

}  // namespace detail
}  // namespace bmm::inline v1
