// What the benchmark knows of each element type. It decodes them itself, so that checks do not lean on
// libbmm.
#pragma once

#include <bmm/bmm.h>

#include <complex>
#include <cstdint>
#include <optional>
#include <string_view>

namespace bench {

struct Element {
    bmm_dtype dtype;
    std::string_view name;
    int64_t bytes;
    double epsilon;    // the relative gap between neighbouring values
    double least_gap;  // the absolute gap near zero
    double limit;      // where outputs saturate
};

const Element& element(bmm_dtype dtype);
// Also by other libraries' names, in lower case and with "-" for "_".
std::optional<bmm_dtype> dtype_named(std::string_view name);
std::complex<double> decode(bmm_dtype dtype, const void* bytes);

inline bool is_complex(bmm_dtype dtype) {
    return dtype == BMM_C64 || dtype == BMM_C128;
}
inline bool is_double(bmm_dtype dtype) {
    return dtype == BMM_F64 || dtype == BMM_C128;
}
inline bool is_fp8(bmm_dtype dtype) {
    return dtype == BMM_F8E4M3 || dtype == BMM_F8E5M2;
}
inline bool is_integer_byte(bmm_dtype dtype) {
    return dtype == BMM_I8 || dtype == BMM_U8;
}
inline bool is_8_bit(bmm_dtype dtype) {
    return is_integer_byte(dtype) || is_fp8(dtype);
}

}  // namespace bench
