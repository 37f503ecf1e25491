// cvt, between every pair of integer and floating-point types.
#include <cmath>
#include <limits>

#include "formats.hpp"
#include "instructions/lanewise.hpp"

namespace sim {
namespace {

FloatFormat format_of(Type type) {
    switch (type.kind) {
        case Kind::kBf16: return kBfloat;
        case Kind::kTf32: return kTensorFloat;
        case Kind::kE4m3: return kE4m3;
        case Kind::kE5m2: return kE5m2;
        default: return kHalf;
    }
}

int first_target(Type type) {
    if (type.bits == 8 && type.is_float()) return 89;
    return type.kind == Kind::kBf16 || type.kind == Kind::kTf32 ? 80 : 0;
}

struct Narrowing {
    FloatFormat format;
    Rounding rounding;
    bool saturate, relu;
    uint8_t shift;  // where the result goes in the register
};

// Operands: the result, the value, and bits to merge with it.
template <class T>
void narrow_lanes(Warp& warp, const Instruction& instruction, Mask mask) {
    const auto how = instruction.options<Narrowing>();
    const T* values = warp.lanes<T>(instruction.op[1]);
    const uint32_t* others = warp.lanes<uint32_t>(instruction.op[2]);
    uint32_t* results = warp.lanes<uint32_t>(instruction.op[0]);
    for (const int lane : EachLane{mask}) {
        const double value = how.relu && values[lane] < 0 ? 0 : values[lane];
        results[lane] = narrow(value, how.format, how.rounding, how.saturate) << how.shift | others[lane];
    }
}

template <class To, class From>
To clamp_to(From value) {
    using Limits = std::numeric_limits<To>;
    if constexpr (std::is_floating_point_v<From>) {
        // Hardware turns NaN into zero from f32 to 32 bits, and otherwise into the top bit alone.
        if (std::isnan(value))
            return sizeof(From) == 4 && sizeof(To) == 4 ? 0 : To{1} << (8 * sizeof(To) - 1);
        if (value >= static_cast<From>(Limits::max())) return Limits::max();
        return value <= static_cast<From>(Limits::min()) ? Limits::min() : static_cast<To>(value);
    } else {
        if (std::cmp_greater(value, Limits::max())) return Limits::max();
        return std::cmp_less(value, Limits::min()) ? Limits::min() : static_cast<To>(value);
    }
}

// Clamps a 32-bit value to the range of a narrower type.
Operand clamp_narrow(Decoder& d, Operand value, Type to) {
    const int64_t lowest = to.is_signed() ? -(1 << (to.bits - 1)) : 0;
    const Handler clamp = lanewise([](int32_t a, int32_t low, int32_t high) {
        return a < low ? low : a > high ? high : a;
    });
    return d.compute(clamp, kS32,
                     {value, d.constant(lowest, kS32), d.constant(lowest + (1 << to.bits) - 1, kS32)});
}

// Saturates an integer, or an integral float, to an integer type.
void emit_saturated(Decoder& d, Operand value, Type to, Type from) {
    const Type via = to.bits < 32 ? kS32 : to;
    const auto make = [via]<class From>(From) {
        return by_integer(via, []<class To>(To) { return lanewise([](From a) { return clamp_to<To>(a); }); });
    };
    value = d.compute(from.is_float() ? by_float(from, make) : by_integer(from, make), via, {value});
    d.emit(integer_conversion(via, via), {d.write(0, to), to.bits < 32 ? clamp_narrow(d, value, to) : value});
}

void decode_between_integers(Decoder& d, Type to, Type from) {
    if (d.take("sat")) return emit_saturated(d, d.read_extended(1, from), to, from);
    // Truncating to a narrow type extends by that type's sign, since the register may be wider.
    if (to.bits < 32 && to.bits <= from.bits) from = {to.kind, to.bits};
    d.emit(integer_conversion(to, from), {d.write(0, to), d.read(1, from)});
}

void decode_pack(Decoder& d) {
    d.take("sat");
    const Type to = d.take_type(), from = d.take_type();
    const Operand rest = d.take("b32") ? d.read(3, kU32) : d.constant(0, kU32);
    const Handler pack = lanewise([](uint32_t a, uint32_t b, uint32_t c, uint32_t bits) {
        const uint32_t field = (1U << (bits & 31)) - 1;
        return ((c << (bits & 31) | (a & field)) << (bits & 31)) | (b & field);
    });
    d.emit(pack, {d.write(0, kU32), clamp_narrow(d, d.read(1, from), to),
                  clamp_narrow(d, d.read(2, from), to), rest, d.constant(to.bits, kU32)});
}

Operand round_to_integral(Decoder& d, Operand value, Type type, int mode) {
    return d.compute(by_float(type,
                              [mode]<class T>(T) {
                                  switch (mode) {
                                      case 0: return lanewise([](T a) { return std::nearbyint(a); });
                                      case 1: return lanewise([](T a) { return std::trunc(a); });
                                      case 2: return lanewise([](T a) { return std::floor(a); });
                                      default: return lanewise([](T a) { return std::ceil(a); });
                                  }
                              }),
                     type, {value});
}

// Main loops round every operand to tf32, so this form has a vector path. Like ptxas's code, it only cuts a
// NaN's low bits off, which can leave an infinity.
Handler tf32_rounding(Rounding rounding) {
    constexpr static auto kRound = [](uint32_t bits, uint32_t bias) {
        return ((bits & 0x7FFFFFFFU) > 0x7F800000U ? bits : bits + bias) & ~0x1FFFU;
    };
    if (rounding == Rounding::kNearestAway) return lanewise([](uint32_t a) { return kRound(a, 0x1000); });
    if (rounding == Rounding::kNearestEven)
        return lanewise([](uint32_t a) { return kRound(a, 0xFFF + (a >> 13 & 1)); });
    return lanewise([](uint32_t a) { return kRound(a, 0); });
}

// `values` are f32 or f64, lowest element first.
void emit_narrowing(Decoder& d, Type to, Type from, std::span<const Operand> values, int rounding) {
    Narrowing how{format_of(to), static_cast<Rounding>(std::max(0, rounding)), d.take("satfinite"),
                  d.take("relu"), 0};
    if (to.kind == Kind::kTf32) {
        if (how.rounding != Rounding::kNearestAway) d.require_target(90);
        how.shift = 13;
        if (!how.saturate && !how.relu) {
            d.emit(tf32_rounding(how.rounding), {d.write(0, to), values[0]});
            return;
        }
    }
    Operand merged = d.constant(0, kU32);
    for (const Operand& value : values) {
        const Operand result = &value == &values.back() ? d.write(0, to) : d.temporary(kU32);
        d.emit(from == kF64 ? narrow_lanes<double> : narrow_lanes<float>, {result, value, merged})
            .set_options(how);
        merged = Decoder::as_read(result);
        how.shift += to.bits;
    }
}

void decode_from_integer(Decoder& d, Type to, Type from, int rounding) {
    const Type via = to == kF32 ? kF32 : kF64;
    const Handler convert = by_integer(from, [via]<class From>(From) {
        return by_float(via,
                        []<class To>(To) { return lanewise([](From a) { return static_cast<To>(a); }); });
    });
    const Operand operands[] = {to == via ? d.write(0, to) : d.temporary(via), d.read_extended(1, from)};
    emit_rounded(d, rounding, convert, operands);
    const Operand value = Decoder::as_read(operands[0]);
    if (to != via) emit_narrowing(d, to, via, {&value, 1}, rounding);
}

void decode_from_float(Decoder& d, Type to, Type from, int rounding) {
    const bool flush = d.take("ftz"), saturate = d.take("sat");
    const int integral = d.take_one({"rni", "rzi", "rmi", "rpi"});
    const Type via = from == kF64 ? kF64 : kF32;

    std::vector<Operand> values;
    for (int element = 0; element < (to.pair ? 2 : 1); ++element) {
        // Of two separate sources, the first goes to the upper half.
        Operand value = d.read(to.pair && !from.pair ? 2 - element : 1, from);
        if (from != via) value = widen_to_f32(d, value, from, element);
        if (flush && from == kF32) value = flush_subnormals(d, value);
        if (integral >= 0) value = round_to_integral(d, value, via, integral);
        if (saturate && to.is_float()) {
            d.check(via == kF32);
            value = d.compute(unit_saturation(), kF32, {value});
        }
        values.push_back(value);
    }
    if (!to.is_float()) return emit_saturated(d, values[0], to, via);
    if (to != kF32 && to != kF64) return emit_narrowing(d, to, via, values, rounding);

    Handler convert = integer_conversion(to, to);
    if (to != via)
        convert = to == kF64 ? lanewise([](float a) { return double{a}; })
                             : lanewise([](double a) { return static_cast<float>(a); });
    const bool flush_result = flush && to == kF32 && via == kF64;
    const Operand operands[] = {flush_result ? d.temporary(to) : d.write(0, to), values[0]};
    emit_rounded(d, rounding, convert, operands);
    if (flush_result)
        d.emit(integer_conversion(to, to),
               {d.write(0, to), flush_subnormals(d, Decoder::as_read(operands[0]))});
}

void decode_convert(Decoder& d) {
    if (d.take("pack")) return decode_pack(d);
    const Type to = d.take_type(), from = d.take_type();
    d.require_target(std::max({first_target(to), first_target(from), to.pair ? 80 : 0}));
    if (!to.is_float() && !from.is_float()) return decode_between_integers(d, to, from);
    const int rounding = d.take_one({"rn", "rz", "rm", "rp", "rna"});
    d.check(rounding < 4 || to.kind == Kind::kTf32);
    (from.is_float() ? decode_from_float : decode_from_integer)(d, to, from, rounding);
}

template <class From>
Handler extension(Type to) {
    return by_width(to, []<class To>(To) { return lanewise([](From a) { return static_cast<To>(a); }); });
}

}  // namespace

// Extends by the sign of `from`, or truncates; between equal widths, copies.
Handler integer_conversion(Type to, Type from) {
    switch (from.width()) {
        case 8: return from.is_signed() ? extension<int8_t>(to) : extension<uint8_t>(to);
        case 16: return from.is_signed() ? extension<int16_t>(to) : extension<uint16_t>(to);
        case 32: return from.is_signed() ? extension<int32_t>(to) : extension<uint32_t>(to);
        default: return extension<uint64_t>(to);
    }
}

Operand widen_to_f32(Decoder& d, Operand value, Type type, int element) {
    if (element == 1) {
        value = d.compute(lanewise([](uint32_t a, uint32_t bits) { return a >> (bits & 31); }), kU32,
                          {value, d.constant(type.bits, kU32)});
    }
    switch (type.kind) {
        case Kind::kFloat: return d.compute(lanewise([](uint32_t a) { return from_half(a); }), kF32, {value});
        case Kind::kBf16:
            return d.compute(lanewise([](uint32_t a) { return from_bfloat(a); }), kF32, {value});
        case Kind::kE4m3: return d.compute(lanewise([](uint32_t a) { return from_e4m3(a); }), kF32, {value});
        case Kind::kE5m2: return d.compute(lanewise([](uint32_t a) { return from_e5m2(a); }), kF32, {value});
        default: d.reject("this type cannot be a source");
    }
}

void add_convert_rules(Rules& rules) {
    rules["cvt"] = decode_convert;
}

}  // namespace sim
