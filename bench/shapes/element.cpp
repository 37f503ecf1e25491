// The table of element types, and their decoding.
#include "shapes/element.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <stdexcept>
#include <utility>

namespace bench {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

constexpr std::array<Element, 11> kElements{{
    {BMM_F32, "f32", 4, 0x1p-23, 0, kInfinity},
    {BMM_F64, "f64", 8, 0x1p-52, 0, kInfinity},
    {BMM_F16, "f16", 2, 0x1p-10, 0x1p-24, kInfinity},
    {BMM_BF16, "bf16", 2, 0x1p-7, 0, kInfinity},
    {BMM_I8, "i8", 1, 0, 1, 127},
    {BMM_U8, "u8", 1, 0, 1, 255},
    {BMM_I32, "i32", 4, 0, 0, kInfinity},
    {BMM_C64, "c64", 8, 0x1p-23, 0, kInfinity},
    {BMM_C128, "c128", 16, 0x1p-52, 0, kInfinity},
    {BMM_F8E4M3, "e4m3", 1, 0x1p-3, 0x1p-9, 448},
    {BMM_F8E5M2, "e5m2", 1, 0x1p-2, 0x1p-16, 57344},
}};

// Not "complex" or "fp8", which could each mean two types.
constexpr std::pair<std::string_view, bmm_dtype> kOtherNames[] = {{"fp32", BMM_F32},
                                                                  {"float32", BMM_F32},
                                                                  {"float", BMM_F32},
                                                                  {"single", BMM_F32},
                                                                  {"fp64", BMM_F64},
                                                                  {"float64", BMM_F64},
                                                                  {"double", BMM_F64},
                                                                  {"fp16", BMM_F16},
                                                                  {"float16", BMM_F16},
                                                                  {"half", BMM_F16},
                                                                  {"bfloat16", BMM_BF16},
                                                                  {"int8", BMM_I8},
                                                                  {"s8", BMM_I8},
                                                                  {"uint8", BMM_U8},
                                                                  {"int32", BMM_I32},
                                                                  {"s32", BMM_I32},
                                                                  {"complex64", BMM_C64},
                                                                  {"complex128", BMM_C128},
                                                                  {"f8e4m3", BMM_F8E4M3},
                                                                  {"fp8-e4m3", BMM_F8E4M3},
                                                                  {"e4m3fn", BMM_F8E4M3},
                                                                  {"float8-e4m3fn", BMM_F8E4M3},
                                                                  {"f8e5m2", BMM_F8E5M2},
                                                                  {"fp8-e5m2", BMM_F8E5M2},
                                                                  {"float8-e5m2", BMM_F8E5M2}};

template <typename T>
T load(const void* bytes) {
    T value;
    std::memcpy(&value, bytes, sizeof(T));
    return value;
}

// Magnitudes from `first_special` up are infinity or NaN; no right result is either, so both give NaN.
double decode_small_float(unsigned bits, int exponent_bits, int fraction_bits, unsigned first_special) {
    const unsigned sign = 1U << (exponent_bits + fraction_bits);
    const unsigned magnitude = bits & (sign - 1);
    // e4m3's one special code has a fraction.
    if (magnitude == first_special && magnitude % 2 == 0) return (bits & sign) != 0 ? -kInfinity : kInfinity;
    if (magnitude >= first_special) return kNan;
    const int exponent = static_cast<int>(magnitude >> fraction_bits);
    const unsigned one = 1U << fraction_bits;
    const unsigned significand = (magnitude & (one - 1)) + (exponent > 0 ? one : 0);
    const int bias = (1 << (exponent_bits - 1)) - 1;
    const double value = std::ldexp(significand, std::max(exponent, 1) - bias - fraction_bits);
    return (bits & sign) != 0 ? -value : value;
}

}  // namespace

const Element& element(bmm_dtype dtype) {
    const auto* found = std::ranges::find(kElements, dtype, &Element::dtype);
    if (found == kElements.end()) throw std::logic_error("not a type for products");
    return *found;
}

std::optional<bmm_dtype> dtype_named(std::string_view name) {
    for (const auto& [other_name, dtype] : kOtherNames) {
        if (name == other_name) return dtype;
    }
    const auto* found = std::ranges::find(kElements, name, &Element::name);
    return found == kElements.end() ? std::nullopt : std::optional(found->dtype);
}

std::complex<double> decode(bmm_dtype dtype, const void* bytes) {
    switch (dtype) {
        case BMM_F32: return load<float>(bytes);
        case BMM_F64: return load<double>(bytes);
        case BMM_F16: return decode_small_float(load<uint16_t>(bytes), 5, 10, 0x7C00);
        case BMM_BF16: return decode_small_float(load<uint16_t>(bytes), 8, 7, 0x7F80);
        case BMM_I8: return load<int8_t>(bytes);
        case BMM_U8: return load<uint8_t>(bytes);
        case BMM_I32: return load<int32_t>(bytes);
        case BMM_C64: return load<std::complex<float>>(bytes);
        case BMM_C128: return load<std::complex<double>>(bytes);
        case BMM_F8E4M3: return decode_small_float(load<uint8_t>(bytes), 4, 3, 0x7F);
        case BMM_F8E5M2: return decode_small_float(load<uint8_t>(bytes), 5, 2, 0x7C);
        default: throw std::logic_error("not a type for products");
    }
}

}  // namespace bench
