// Floating-point arithmetic. Approximate instructions are computed to full precision.
#include <cfenv>
#include <cmath>

#include "formats.hpp"
#include "instructions/lanewise.hpp"

namespace sim {
namespace {

// Zeros of opposite sign are ordered, and a NaN loses unless both are NaN.
template <class T>
T smaller(T a, T b) {
    return a < b || std::isnan(b) || (a == b && std::signbit(a)) ? a : b;
}

template <class T>
Handler operation(const Decoder& d, bool keep_nan) {
    const std::string_view name = d.mnemonic();
    if (name == "fma" || name == "mad") return lanewise([](T a, T b, T c) { return std::fma(a, b, c); });
    if (name == "add") return lanewise([](T a, T b) { return a + b; });
    if (name == "sub") return lanewise([](T a, T b) { return a - b; });
    if (name == "mul") return lanewise([](T a, T b) { return a * b; });
    if (name == "div") return lanewise([](T a, T b) { return a / b; });
    if (name == "neg") return lanewise([](T a) { return -a; });
    if (name == "abs") return lanewise([](T a) { return std::abs(a); });
    if (name == "copysign") return lanewise([](T a, T b) { return std::copysign(b, a); });
    if (name == "min" && keep_nan)
        return lanewise([](T a, T b) { return std::isunordered(a, b) ? a + b : smaller(a, b); });
    if (name == "max" && keep_nan)
        return lanewise([](T a, T b) { return std::isunordered(a, b) ? a + b : -smaller(-a, -b); });
    if (name == "min") return lanewise([](T a, T b) { return smaller(a, b); });
    if (name == "max") return lanewise([](T a, T b) { return -smaller(-a, -b); });
    if (name == "rcp") return lanewise([](T a) { return 1 / a; });
    if (name == "sqrt") return lanewise([](T a) { return std::sqrt(a); });
    if (name == "rsqrt") return lanewise([](T a) { return 1 / std::sqrt(a); });
    if (name == "ex2") return lanewise([](T a) { return std::exp2(a); });
    if (name == "lg2") return lanewise([](T a) { return std::log2(a); });
    if (name == "sin") return lanewise([](T a) { return std::sin(a); });
    if (name == "cos") return lanewise([](T a) { return std::cos(a); });
    if (name == "tanh") return lanewise([](T a) { return std::tanh(a); });
    d.reject("this form is not modelled");
}

void set_rounding(Warp&, const Instruction& instruction, Mask) {
    std::fesetround(instruction.options<int>());
}

// Each element goes through f64, which holds sums and products of 16-bit floats with bits to spare.
void decode_half(Decoder& d, Type type, bool keep_nan) {
    const bool bfloat = type.kind == Kind::kBf16;
    if (bfloat)
        d.require_target(d.mnemonic() == "add" || d.mnemonic() == "sub" || d.mnemonic() == "mul" ? 90 : 80);
    d.ignore({"rn", "approx"});
    if (bfloat && d.mnemonic() == "ex2") d.take("ftz");
    const bool saturate = d.take("sat"), relu = d.take("relu");
    Operand results[2] = {0, d.constant(0, kU32)};
    for (int element = 0; element < (type.pair ? 2 : 1); ++element) {
        std::vector<Operand> operands{d.temporary(kF64)};
        for (size_t index = 1; index < d.argument_count(); ++index) {
            const Operand single = widen_to_f32(d, d.read(index, type), type, element);
            operands.push_back(d.compute(lanewise([](float a) { return double{a}; }), kF64, {single}));
        }
        d.emit(operation<double>(d, keep_nan), operands);
        const Handler round = lanewise([](double a, bool to_bfloat, bool to_unit, bool to_positive) {
            if (to_unit) a = a > 0 ? std::min(a, 1.0) : 0;
            return narrow(to_positive && a < 0 ? 0 : a, to_bfloat ? kBfloat : kHalf);
        });
        results[element] = d.compute(round, kU32,
                                     {Decoder::as_read(operands[0]), d.constant(bfloat, kPred),
                                      d.constant(saturate, kPred), d.constant(relu, kPred)});
    }
    d.emit(lanewise([](uint32_t low, uint32_t high) { return low | high << 16; }),
           {d.write(0, type), results[0], results[1]});
}

void decode_test(Decoder& d) {
    // One bit for each of: NaN, infinite, subnormal, other.
    constexpr uint32_t kClasses[] = {0b0011, 0b0100, 0b0111, 0b1000, 0b0001, 0b0010};
    const int test = d.take_one({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
    d.check(test >= 0);
    const Type type = d.take_type();
    const Handler handler = by_float(type, []<class T>(T) {
        return lanewise([](T a, uint32_t classes) {
            return (classes & (std::isnan(a)                        ? 8
                               : std::isinf(a)                      ? 4
                               : std::fpclassify(a) == FP_SUBNORMAL ? 2
                                                                    : 1)) != 0;
        });
    });
    d.emit(handler, {d.write(0, kPred), d.read(1, type), d.constant(kClasses[test], kU32)});
}

Handler flusher() {
    return lanewise([](uint32_t bits) { return (bits & 0x7F800000U) == 0 ? bits & 0x80000000U : bits; });
}

}  // namespace

Operand flush_subnormals(Decoder& d, Operand value) {
    return d.compute(flusher(), kF32, {value});
}

void emit_rounded(Decoder& d, int rounding, Handler body, std::span<const Operand> operands) {
    constexpr int kModes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    if (rounding > 0) d.emit(set_rounding, {}).set_options(kModes[rounding]);
    d.emit(body, operands);
    if (rounding > 0) d.emit(set_rounding, {}).set_options(kModes[0]);
}

void decode_float_arithmetic(Decoder& d, Type type) {
    const bool keep_nan = d.take("NaN");
    if (keep_nan) d.require_target(80);
    if (type.bits == 16) return decode_half(d, type, keep_nan);
    d.check(type == kF32 || type == kF64);
    d.ignore({"approx", "full"});
    const int rounding = d.take_one({"rn", "rz", "rm", "rp"});
    const bool flush = d.take("ftz") && type == kF32, saturate = type == kF32 && d.take("sat");

    std::vector<Operand> operands{flush || saturate ? d.temporary(type) : d.write(0, type)};
    for (size_t index = 1; index < d.argument_count(); ++index) {
        const Operand source = d.read(index, type);
        operands.push_back(flush ? flush_subnormals(d, source) : source);
    }
    d.check(operands.size() < 4 || d.mnemonic() == "fma" || d.mnemonic() == "mad");
    emit_rounded(d, rounding, type == kF32 ? operation<float>(d, keep_nan) : operation<double>(d, keep_nan),
                 operands);

    const Operand result = Decoder::as_read(operands[0]);
    if (saturate) {
        d.emit(unit_saturation(), {d.write(0, type), flush ? flush_subnormals(d, result) : result});
    } else if (flush) {
        d.emit(flusher(), {d.write(0, type), result});
    }
}

Handler unit_saturation() {
    return lanewise([](float a) { return a > 0 ? std::min(a, 1.0F) : 0.0F; });
}

void add_float_rules(Rules& rules) {
    for (const char* name : {"fma", "copysign", "rcp", "sqrt", "rsqrt", "ex2", "lg2", "sin", "cos", "tanh"}) {
        rules[name] = [](Decoder& d) { decode_float_arithmetic(d, d.take_type()); };
    }
    rules["testp"] = decode_test;
}

}  // namespace sim
