// Comparison and selection. Every comparison is one of a few, with its sources swapped or its result
// inverted.
#include "instructions/lanewise.hpp"

namespace sim {
namespace {

enum Relation : uint8_t { kEqual, kLess, kLessOrEqual, kApart, kOrdered };

struct Comparison {
    Relation relation;
    bool swapped, inverted;
};

Comparison take_comparison(Decoder& d, Type type) {
    if (type.is_float()) {
        constexpr Comparison kForms[] = {
            {kEqual, false, false},       {kApart, false, false},      {kLess, false, false},
            {kLessOrEqual, false, false}, {kLess, true, false},        {kLessOrEqual, true, false},
            {kApart, false, true},        {kEqual, false, true},       {kLessOrEqual, true, true},
            {kLess, true, true},          {kLessOrEqual, false, true}, {kLess, false, true},
            {kOrdered, false, false},     {kOrdered, false, true}};
        const int form = d.take_one(
            {"eq", "ne", "lt", "le", "gt", "ge", "equ", "neu", "ltu", "leu", "gtu", "geu", "num", "nan"});
        d.check(form >= 0, "the comparison is unknown");
        return kForms[form];
    }
    constexpr Comparison kOrders[] = {
        {kLess, false, false}, {kLess, true, true}, {kLess, true, false}, {kLess, false, true}};
    const int form = d.take_one({"lt", "le", "gt", "ge", "lo", "ls", "hi", "hs", "eq", "ne"});
    d.check(form >= 0, "the comparison is unknown");
    return form < 8 ? kOrders[form % 4] : Comparison{kEqual, false, form == 9};
}

Handler comparer(Type type, Relation relation) {
    if (!type.is_float()) {
        if (relation == kEqual)
            return by_width(type, []<class T>(T) { return lanewise([](T a, T b) { return a == b; }); });
        return by_integer(type, []<class T>(T) { return lanewise([](T a, T b) { return a < b; }); });
    }
    return by_float(type, [relation]<class T>(T) {
        switch (relation) {
            case kEqual: return lanewise([](T a, T b) { return a == b; });
            case kLess: return lanewise([](T a, T b) { return a < b; });
            case kLessOrEqual: return lanewise([](T a, T b) { return a <= b; });
            case kApart: return lanewise([](T a, T b) { return a < b || b < a; });
            default: return lanewise([](T a, T b) { return !__builtin_isunordered(a, b); });
        }
    });
}

// Compares arguments 1 and 2, or one element of each, into the predicate `result`.
void emit_comparison(Decoder& d, Type type, Comparison comparison, bool flush, int element, Operand result) {
    Operand sources[2];
    for (const int index : {0, 1}) {
        Operand value = type.is_float() ? d.read(index + 1, type) : d.read_extended(index + 1, type);
        if (type.is_float() && type.bits == 16) value = widen_to_f32(d, value, type, element);
        sources[index ^ int{comparison.swapped}] = flush ? flush_subnormals(d, value) : value;
    }
    d.emit(comparer(type, comparison.relation), {result, sources[0], sources[1]})
        .set_options(comparison.inverted ? kAllLanes : 0);
}

struct Combination {
    int operation;  // and, or, xor; otherwise none
    Mask flip;
};

void combine(Warp& warp, const Instruction& instruction, Mask mask) {
    const auto [operation, flip] = instruction.options<Combination>();
    const Mask a = warp.predicate(instruction.op[1]) ^ flip, b = warp.predicate(instruction.op[2]);
    warp.set_predicate(instruction.op[0],
                       operation == 0   ? a & b
                       : operation == 1 ? a | b
                       : operation == 2 ? a ^ b
                                        : a,
                       mask);
}

void decode_set_predicate(Decoder& d) {
    const Type type = d.take_type();
    const Comparison comparison = take_comparison(d, type);
    const bool flush = type == kF32 && d.take("ftz");
    const int operation = d.take_one({"and", "or", "xor"});
    const auto results = d.elements(0);
    if (operation < 0 && results.size() == 1)
        return emit_comparison(d, type, comparison, flush, 0, d.write(0, kPred));

    // The second result is the other element's for a pair, and otherwise the complement.
    const Operand other = operation < 0 ? d.constant(0, kPred) : d.read(3, kPred);
    for (size_t index = 0; index < results.size(); ++index) {
        const Operand raw = d.temporary(kPred);
        emit_comparison(d, type, comparison, flush, type.pair ? static_cast<int>(index) : 0, raw);
        d.emit(combine, {d.write(results[index], kPred), Decoder::as_read(raw), other})
            .set_options(Combination{operation, index == 1 && !type.pair ? kAllLanes : 0});
    }
}

Handler selector(Type type) {
    return by_width(type,
                    []<class T>(T) { return lanewise([](T a, T b, bool first) { return first ? a : b; }); });
}

void decode_set(Decoder& d) {
    const Type to = d.take_type(), from = d.take_type();
    const Comparison comparison = take_comparison(d, from);
    const bool flush = from == kF32 && d.take("ftz");
    uint32_t truth = from.pair ? 0xFFFF : ~0U;
    if (to.is_float()) truth = to == kF32 ? 0x3F800000 : to.kind == Kind::kBf16 ? 0x3F80 : 0x3C00;

    Operand value = d.constant(0, kU32);
    for (int element = 0; element < (from.pair ? 2 : 1); ++element) {
        const Operand holds = d.temporary(kPred);
        emit_comparison(d, from, comparison, flush, element, holds);
        const Operand with =
            d.compute(integer_addition(kU32), kU32, {value, d.constant(truth << 16 * element, kU32)});
        value = d.compute(selector(kU32), kU32, {with, value, Decoder::as_read(holds)});
    }
    d.emit(integer_conversion(kU32, kU32), {d.write(0, to), value});
}

void decode_select(Decoder& d) {
    const Type type = d.take_type();
    d.emit(selector(type), {d.write(0, type), d.read(1, type), d.read(2, type), d.read(3, kPred)});
}

}  // namespace

void add_compare_rules(Rules& rules) {
    rules["setp"] = decode_set_predicate;
    rules["set"] = decode_set;
    rules["selp"] = decode_select;
}

}  // namespace sim
