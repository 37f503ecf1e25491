// Rounding, encoding and decoding, written from the formats' exponent and mantissa widths.
#include "harness/numbers.hpp"

#include <algorithm>
#include <cfloat>
#include <cstring>
#include <vector>

namespace conformance {
namespace {

int lowest_exponent(const Format& format) {
    return 2 - (1 << (format.exponent_bits - 1));
}

// The code with every exponent and mantissa bit set, which is NaN in each format.
uint32_t nan_code(const Format& format) {
    return (1U << (format.exponent_bits + format.mantissa_bits)) - 1;
}

uint32_t infinity_code(const Format& format) {
    return nan_code(format) >> format.mantissa_bits << format.mantissa_bits;
}

double value_of_code(bmm_dtype type, uint32_t code) {
    const Format& format = format_of(type);
    const uint32_t magnitude = code & nan_code(format), one = 1U << format.mantissa_bits;
    const int field = static_cast<int>(magnitude / one);
    double value = std::ldexp(magnitude % one + (field == 0 ? 0 : one),
                              lowest_exponent(format) + std::max(field - 1, 0) - format.mantissa_bits);
    if (value > format.largest) value = magnitude == infinity_code(format) ? kInfinity : kNaN;
    return code == magnitude ? value : -value;
}

// `value` is one that the format holds.
uint32_t code_of_value(const Format& format, double value) {
    if (std::isnan(value)) return nan_code(format);
    const uint32_t sign = std::signbit(value) ? nan_code(format) + 1 : 0;
    if (std::isinf(value)) return sign | infinity_code(format);
    const int exponent = std::max(std::ilogb(value), lowest_exponent(format));
    const auto mantissa = static_cast<uint32_t>(std::ldexp(std::abs(value), format.mantissa_bits - exponent));
    return sign |
           ((static_cast<uint32_t>(exponent - lowest_exponent(format)) << format.mantissa_bits) + mantissa);
}

const std::vector<double>& values_by_code(bmm_dtype type) {
    static const auto tables = [] {
        std::array<std::vector<double>, kAllTypes.size() + 1> all;
        for (const bmm_dtype narrow : {BMM_F16, BMM_BF16, BMM_F8E4M3, BMM_F8E5M2}) {
            for (uint32_t code = 0; code < 1U << (8 * size_of(narrow)); ++code) {
                all[narrow].push_back(value_of_code(narrow, code));
            }
        }
        return all;
    }();
    return tables[type];
}

constexpr int kPowerBias = 127, kPowerNaN = 255;

double nearest_power_of_two(double value) {
    if (std::isnan(value) || value < 0) return kNaN;
    value = std::clamp(value, 0x1p-127, 0x1p127);
    const double below = std::ldexp(1.0, std::ilogb(value));
    return value < 1.5 * below ? below : 2 * below;
}

template <class Stored>
Stored load(const void* element) {
    Stored value;
    std::memcpy(&value, element, sizeof value);
    return value;
}

template <class Stored>
void store(void* element, Stored value) {
    std::memcpy(element, &value, sizeof value);
}

}  // namespace

const Format& format_of(bmm_dtype type) {
    static constexpr std::array<Format, BMM_F8E8M0 + 1> kFormats = {{
        {"none", 0, 0, 0, 0, 0},
        {"f32", 4, 1, 8, 23, FLT_MAX},
        {"f64", 8, 1, 11, 52, DBL_MAX},
        {"f16", 2, 1, 5, 10, 65504},
        {"bf16", 2, 1, 8, 7, 0x1.FEp127},
        {"i8", 1, 1, 0, 7, 127},
        {"i32", 4, 1, 0, 31, INT32_MAX},
        {"c64", 8, 2, 8, 23, FLT_MAX},
        {"c128", 16, 2, 11, 52, DBL_MAX},
        {"e4m3", 1, 1, 4, 3, 448},
        {"e5m2", 1, 1, 5, 2, 57344},
        {"i64", 8, 1, 0, 63, 0x1p63},
        {"u8", 1, 1, 0, 8, 255},
        {"e8m0", 1, 1, 8, 0, 0x1p127},
    }};
    return kFormats.at(type);
}

double epsilon_of(bmm_dtype type) {
    return std::ldexp(1.0, -format_of(type).mantissa_bits);
}

double round_to(bmm_dtype type, double value) {
    const Format& format = format_of(type);
    if (type == BMM_F8E8M0) return nearest_power_of_two(value);
    if (format.exponent_bits == 0) {
        const double lowest = type == BMM_U8 ? 0 : -format.largest - 1;
        return std::isnan(value) ? 0 : std::clamp(std::nearbyint(value), lowest, format.largest);
    }
    if (format.mantissa_bits == 52 || std::isnan(value)) return value;
    if (format.mantissa_bits == 23) return static_cast<float>(value);
    if (std::isfinite(value)) {
        const int last_place = std::max(std::ilogb(value), lowest_exponent(format)) - format.mantissa_bits;
        value = std::ldexp(std::nearbyint(std::ldexp(value, -last_place)), last_place);
    }
    if (std::abs(value) <= format.largest) return value;
    return std::copysign(is_fp8(type) ? format.largest : kInfinity, value);
}

void encode(bmm_dtype type, Number value, void* element) {
    const double real = round_to(type, value.real());
    switch (type) {
        case BMM_F32: return store(element, static_cast<float>(real));
        case BMM_F64: return store(element, real);
        case BMM_C64: return store(element, std::complex<float>(value));
        case BMM_C128: return store(element, value);
        case BMM_I8: return store(element, static_cast<int8_t>(real));
        case BMM_U8: return store(element, static_cast<uint8_t>(real));
        case BMM_F8E8M0:
            return store(element,
                         static_cast<uint8_t>(std::isnan(real) ? kPowerNaN : std::ilogb(real) + kPowerBias));
        case BMM_I32: return store(element, static_cast<int32_t>(real));
        case BMM_I64: return store(element, real < 0x1p63 ? static_cast<int64_t>(real) : INT64_MAX);
        case BMM_F16:
        case BMM_BF16: return store(element, static_cast<uint16_t>(code_of_value(format_of(type), real)));
        default: return store(element, static_cast<uint8_t>(code_of_value(format_of(type), real)));
    }
}

Number decode(bmm_dtype type, const void* element) {
    switch (type) {
        case BMM_F32: return load<float>(element);
        case BMM_F64: return load<double>(element);
        case BMM_C64: return load<std::complex<float>>(element);
        case BMM_C128: return load<Number>(element);
        case BMM_I8: return load<int8_t>(element);
        case BMM_U8: return load<uint8_t>(element);
        case BMM_F8E8M0:
            return load<uint8_t>(element) == kPowerNaN ? kNaN
                                                       : std::ldexp(1.0, load<uint8_t>(element) - kPowerBias);
        case BMM_I32: return load<int32_t>(element);
        case BMM_I64: return static_cast<double>(load<int64_t>(element));
        case BMM_F16:
        case BMM_BF16: return values_by_code(type)[load<uint16_t>(element)];
        default: return values_by_code(type)[load<uint8_t>(element)];
    }
}

}  // namespace conformance
