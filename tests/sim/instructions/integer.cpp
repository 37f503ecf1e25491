// Integer arithmetic, logic and bit manipulation. 16-bit forms are computed in 32 bits.
#include <algorithm>
#include <functional>

#include "instructions/lanewise.hpp"

namespace sim {
namespace {

template <class T>
constexpr uint32_t kBits = 8 * sizeof(T);
template <class T>
using Unsigned = std::make_unsigned_t<T>;
template <class T>
using Doubled = std::conditional_t<sizeof(T) == 4, std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>,
                                   std::conditional_t<std::is_signed_v<T>, __int128, unsigned __int128>>;

template <class T>
T low_bits(uint32_t count) {
    return count >= kBits<T> ? ~T{0} : (T{1} << count) - 1;
}

// For operations whose low bits depend only on their sources' low bits.
void emit_plain(Decoder& d, Type type, Handler handler) {
    std::vector<Operand> operands{d.write(0, type)};
    for (size_t index = 1; index < d.argument_count(); ++index) operands.push_back(d.read(index, type));
    d.emit(handler, operands);
}

void emit_extended(Decoder& d, Type type, Handler handler) {
    d.emit(handler, {d.write(0, type), d.read_extended(1, type), d.read_extended(2, type)});
}

bool uses_carry(const Decoder& d) {
    return d.mnemonic().ends_with('c') || d.has("cc");
}

void emit_with_carry(Decoder& d, Type type, Operand a, Operand b) {
    const bool subtract = d.mnemonic().starts_with("sub");
    const bool carry_in = d.mnemonic().ends_with('c'), carry_out = d.take("cc");
    const Operand flag = d.carry_flag();
    const Operand carry = carry_in ? flag : d.constant(0, kPred);
    const Operand result =
        d.compute(by_width(type,
                           [subtract]<class T>(T) {
                               return subtract ? lanewise([](T x, T y, bool c) -> T { return x - y - c; })
                                               : lanewise([](T x, T y, bool c) -> T { return x + y + c; });
                           }),
                  type, {a, b, carry});
    if (carry_out) {
        const Handler wrapped = by_width(
            type, []<class T>(T) { return lanewise([](T x, T y, bool c) { return c ? x <= y : x < y; }); });
        d.emit(wrapped, {flag, subtract ? a : result, subtract ? b : a, carry});
    }
    d.emit(integer_conversion(type, type), {d.write(0, type), result});
}

void decode_add(Decoder& d, Type type) {
    if (uses_carry(d)) return emit_with_carry(d, type, d.read(1, type), d.read(2, type));
    const Handler difference =
        by_width(type, []<class T>(T) { return lanewise([](T a, T b) { return a - b; }); });
    emit_plain(d, type, d.mnemonic() == "sub" ? difference : integer_addition(type));
}

Handler high_product(Type type) {
    if (type.bits == 16) return lanewise([](uint32_t a, uint32_t b) { return a * b >> 16; });
    return by_integer(type, []<class T>(T) {
        return lanewise([](T a, T b) { return static_cast<T>(Doubled<T>{a} * b >> kBits<T>); });
    });
}

void decode_multiply(Decoder& d, Type type) {
    enum { kLow, kHigh, kWide };
    const int half = d.take_one({"lo", "hi", "wide"});
    d.check(half >= 0, "needs .lo, .hi or .wide");
    const bool adds = d.mnemonic() != "mul", fused = adds && half == kLow && !uses_carry(d);
    const Handler low = by_width(type, [fused]<class T>(T) {
        return fused ? lanewise([](T a, T b, T c) { return a * b + c; })
                     : lanewise([](T a, T b) { return a * b; });
    });
    if (fused) return emit_plain(d, type, low);

    const Handler wide = type.is_signed() ? lanewise([](int32_t a, int32_t b) { return int64_t{a} * b; })
                                          : lanewise([](uint32_t a, uint32_t b) { return uint64_t{a} * b; });
    const Handler multiply = half == kHigh                     ? high_product(type)
                             : half == kLow || type.bits == 16 ? low
                                                               : wide;
    const Type result{type.kind, static_cast<uint8_t>(half == kWide ? 2 * type.bits : type.bits)};
    const Operand a = d.read_extended(1, type), b = d.read_extended(2, type);
    if (uses_carry(d)) {
        emit_with_carry(d, type, d.compute(multiply, type, {a, b}), d.read(3, type));
    } else if (adds) {
        d.emit(integer_addition(result),
               {d.write(0, result), d.compute(multiply, result, {a, b}), d.read(3, result)});
    } else {
        d.emit(multiply, {d.write(0, result), a, b});
    }
}

// Hardware gives all ones for a division by zero, and does not trap.
template <class T>
T quotient(T a, T b) {
    if (b == 0) return ~T{0};
    return std::is_signed_v<T> && b == ~T{0} ? static_cast<T>(0 - static_cast<Unsigned<T>>(a)) : a / b;
}

void decode_divide(Decoder& d, Type type) {
    emit_extended(d, type, by_integer(type, [&d]<class T>(T) {
                      if (d.mnemonic() == "div") return lanewise([](T a, T b) { return quotient(a, b); });
                      return lanewise([](T a, T b) -> T {
                          return b == 0 ? ~T{0} : a - static_cast<Unsigned<T>>(quotient(a, b)) * b;
                      });
                  }));
}

void decode_extreme(Decoder& d, Type type) {
    emit_extended(d, type, by_integer(type, [&d]<class T>(T) {
                      return d.mnemonic() == "min" ? lanewise([](T a, T b) { return a < b ? a : b; })
                                                   : lanewise([](T a, T b) { return a < b ? b : a; });
                  }));
}

void decode_sign(Decoder& d, Type type) {
    const Handler handler = by_width(type, [&d]<class T>(T) {
        return d.mnemonic() == "neg" ? lanewise([](T a) { return 0 - a; })
                                     : lanewise([](T a) { return a >> (kBits<T> - 1) != 0 ? 0 - a : a; });
    });
    d.emit(handler, {d.write(0, type), d.read_extended(1, type)});
}

template <void (*kDecodeInteger)(Decoder&, Type)>
void integer_or_float(Decoder& d) {
    const Type type = d.take_type();
    (type.is_float() ? decode_float_arithmetic : kDecodeInteger)(d, type);
}

template <class F>
void decode_logic(Decoder& d) {
    const Type type = d.take_type();
    const Handler on_predicates = [](Warp& warp, const Instruction& in, Mask mask) {
        warp.set_predicate(in.op[0], F{}(warp.predicate(in.op[1]), warp.predicate(in.op[2])), mask);
    };
    const Handler on_bits =
        by_width(type, []<class T>(T) { return lanewise([](T a, T b) { return F{}(a, b); }); });
    emit_plain(d, type, type == kPred ? on_predicates : on_bits);
}

void decode_not(Decoder& d) {
    const Type type = d.take_type();
    const Handler on_bits = by_width(type, []<class T>(T) { return lanewise([](T a) { return ~a; }); });
    emit_plain(d, type, type == kPred ? invert_predicate : on_bits);
}

void decode_lop3(Decoder& d) {
    emit_plain(d, d.take_type(), lanewise([](uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
                   uint32_t result = 0;
                   for (int row = 0; row < 8; ++row) {
                       result |=
                           (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c) & -(table >> row & 1);
                   }
                   return result;
               }));
}

void decode_shift(Decoder& d) {
    const Type type = d.take_type();
    // Counts are widened to the value's type, which vector shifts need.
    const Handler left = by_width(type, []<class T>(T) {
        return lanewise([](T a, uint32_t n) -> T { return a << (T{n} & (kBits<T> - 1)) & -T{n < kBits<T>}; });
    });
    const Handler right = by_integer(type, []<class T>(T) {
        return lanewise([](T a, uint32_t n) -> T {
            const T shifted = a >> static_cast<T>(std::min(n, kBits<T> - 1));
            return std::is_signed_v<T> || n < kBits<T> ? shifted : 0;
        });
    });
    d.emit(d.mnemonic() == "shl" ? left : right,
           {d.write(0, type), d.read_extended(1, type), d.read(2, kU32)});
}

void decode_funnel_shift(Decoder& d) {
    const bool left = d.take_one({"l", "r"}) == 0, wrap = d.take_one({"wrap", "clamp"}) == 0;
    const Type type = d.take_type();
    const Operand count = d.compute(wrap ? lanewise([](uint32_t n) { return n & 31; })
                                         : lanewise([](uint32_t n) { return std::min(n, 32U); }),
                                    kU32, {d.read(3, kU32)});
    const Handler handler = left ? lanewise([](uint32_t a, uint32_t b, uint32_t n) -> uint32_t {
        return (uint64_t{b} << 32 | a) << (n & 63) >> 32;
    })
                                 : lanewise([](uint32_t a, uint32_t b, uint32_t n) -> uint32_t {
                                       return (uint64_t{b} << 32 | a) >> (n & 63);
                                   });
    d.emit(handler, {d.write(0, type), d.read(1, type), d.read(2, type), count});
}

void decode_extract(Decoder& d) {
    const Type type = d.take_type();
    const Handler handler = by_integer(type, []<class T>(T) {
        return lanewise([](T a, uint32_t start, uint32_t length) -> T {
            start &= 0xFF;
            length &= 0xFF;
            if (length == 0 || (start >= kBits<T> && !std::is_signed_v<T>)) return 0;
            const uint32_t spare = kBits<T> - std::min(length, kBits<T>);
            const Unsigned<T> field = a >> std::min(start, kBits<T> - 1);
            return static_cast<T>(field << spare) >> spare;
        });
    });
    d.emit(handler, {d.write(0, type), d.read(1, type), d.read(2, kU32), d.read(3, kU32)});
}

void decode_insert(Decoder& d) {
    const Type type = d.take_type();
    const Handler handler = by_width(type, []<class T>(T) {
        return lanewise([](T a, T b, uint32_t start, uint32_t length) -> T {
            start &= 0xFF;
            if (start >= kBits<T>) return b;
            const T field = low_bits<T>(length & 0xFF) << start;
            return (b & ~field) | (a << start & field);
        });
    });
    d.emit(handler, {d.write(0, type), d.read(1, type), d.read(2, type), d.read(3, kU32), d.read(4, kU32)});
}

void decode_permute(Decoder& d) {
    emit_plain(d, d.take_type(), lanewise([](uint32_t a, uint32_t b, uint32_t selectors) {
                   uint32_t result = 0;
                   for (int byte = 0; byte < 4; ++byte) {
                       const uint32_t selector = selectors >> 4 * byte;
                       const uint32_t value = (selector & 4 ? b : a) >> 8 * (selector & 3) & 0xFF;
                       result |= (selector & 8 ? (value >> 7) * 0xFF : value) << 8 * byte;
                   }
                   return result;
               }));
}

void decode_count(Decoder& d) {
    const Type type = d.take_type();
    const Handler handler = by_width(type, [&d]<class T>(T) {
        return d.mnemonic() == "popc" ? lanewise([](T a) { return std::popcount(a); })
                                      : lanewise([](T a) { return std::countl_zero(a); });
    });
    d.emit(handler, {d.write(0, kU32), d.read(1, type)});
}

void decode_find(Decoder& d) {
    const Operand as_shift = d.constant(d.take("shiftamt"), kPred);
    const Type type = d.take_type();
    const Handler handler = by_integer(type, []<class T>(T) {
        return lanewise([](T a, bool shift) -> uint32_t {
            const Unsigned<T> bits = std::cmp_less(a, 0) ? ~a : a;
            if (bits == 0) return ~0U;
            return shift ? std::countl_zero(bits) : kBits<T> - 1 - std::countl_zero(bits);
        });
    });
    d.emit(handler, {d.write(0, kU32), d.read(1, type), as_shift});
}

void decode_reverse(Decoder& d) {
    const Type type = d.take_type();
    emit_plain(d, type, by_width(type, []<class T>(T) {
                   return lanewise([](T a) {
                       T result = 0;
                       for (uint32_t bit = 0; bit < kBits<T>; ++bit) result = result << 1 | (a >> bit & 1);
                       return result;
                   });
               }));
}

void decode_dot(Decoder& d) {
    // Flipping an unsigned byte's top bit and sign-extending gives its value less 128.
    const Operand a_bias = d.constant(d.take_type().is_signed() ? 0 : 0x80, kU32);
    const Operand b_bias = d.constant(d.take_type().is_signed() ? 0 : 0x80, kU32);
    const Handler handler =
        lanewise([](uint32_t a, uint32_t b, uint32_t sum, uint32_t a_flip, uint32_t b_flip) {
            for (int shift = 0; shift < 32; shift += 8) {
                sum += (static_cast<int8_t>(a >> shift ^ a_flip) + a_flip) *
                       (static_cast<int8_t>(b >> shift ^ b_flip) + b_flip);
            }
            return sum;
        });
    d.emit(handler, {d.write(0, kU32), d.read(1, kU32), d.read(2, kU32), d.read(3, kU32), a_bias, b_bias});
}

}  // namespace

Handler integer_addition(Type type) {
    return by_width(type, []<class T>(T) { return lanewise([](T a, T b) { return a + b; }); });
}

void invert_predicate(Warp& warp, const Instruction& instruction, Mask mask) {
    warp.set_predicate(instruction.op[0], ~warp.predicate(instruction.op[1]), mask);
}

void add_integer_rules(Rules& rules) {
    for (const char* name : {"add", "sub", "addc", "subc"}) rules[name] = integer_or_float<decode_add>;
    rules["mul"] = rules["mad"] = rules["madc"] = integer_or_float<decode_multiply>;
    rules["div"] = rules["rem"] = integer_or_float<decode_divide>;
    rules["min"] = rules["max"] = integer_or_float<decode_extreme>;
    rules["neg"] = rules["abs"] = integer_or_float<decode_sign>;
    rules["and"] = decode_logic<std::bit_and<>>;
    rules["or"] = decode_logic<std::bit_or<>>;
    rules["xor"] = decode_logic<std::bit_xor<>>;
    rules["not"] = decode_not;
    rules["lop3"] = decode_lop3;
    rules["shl"] = rules["shr"] = decode_shift;
    rules["shf"] = decode_funnel_shift;
    rules["bfe"] = decode_extract;
    rules["bfi"] = decode_insert;
    rules["prmt"] = decode_permute;
    rules["popc"] = rules["clz"] = decode_count;
    rules["bfind"] = decode_find;
    rules["brev"] = decode_reverse;
    rules["dp4a"] = decode_dot;
}

}  // namespace sim
