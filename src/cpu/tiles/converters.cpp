// Kernels that convert rows of adjacent elements.
#include "cpu/isa/masks.hpp"
#include "cpu/tiles/moves.hpp"

namespace bmm::cpu::BMM_ISA {
namespace {

using Longs = Vector<int64_t>;
template <class T>
using HalfVector = Vector<T, kVectorBytes / 2>;

// convert_vector(from, to) converts kCount elements.
template <int kCount, int kFromSize, int kToSize, class Convert>
BMM_INLINE void convert_rows(const BlockMove& move, Convert convert_vector) {
    const int64_t columns = move.columns;
    if (columns >= kCount) {
        return for_each_row(move, [=](const char* from, char* to) {
            for_each_piece<kCount>(
                columns, [=](int64_t at) { convert_vector(from + at * kFromSize, to + at * kToSize); });
        });
    }
    for_each_row(move, [=](const char* from, char* to) {
        Vector<char, kCount * kFromSize> given{};
        Vector<char, kCount * kToSize> converted;
        if constexpr (kHasMasks) {
            given = load_bytes<sizeof given>(from, (uint64_t{1} << columns * kFromSize) - 1);
        } else {
            memcpy(&given, from, columns * kFromSize);
        }
        convert_vector(reinterpret_cast<const char*>(&given), reinterpret_cast<char*>(&converted));
        if constexpr (kHasMasks) {
            store_bytes(to, (uint64_t{1} << columns * kToSize) - 1, converted);
        } else {
            memcpy(to, &converted, columns * kToSize);
        }
    });
}

// Through lanes of type T.
template <class From, class T, class To>
void convert_block(const BlockMove& move) {
    convert_rows<kLanes<T>, sizeof(From), sizeof(To)>(move, [](const char* from, char* to) {
        if constexpr (sizeof(To) == sizeof(T) && (std::is_same_v<To, T> || std::is_integral_v<T>)) {
            store(to, load_as<T, From>(from));
        } else {
            store_as<To>(to, load_as<T, From>(from));
        }
    });
}

void f32_to_i32(const BlockMove& move) {
    convert_rows<kLanes<float>, 4, 4>(move, [](const char* from, char* to) {
        const auto value = load<Floats>(from);
        const auto size = (Floats)((Ints)value & INT32_MAX);
        const Ints sign = (Ints)value >> 31;
        // From 2^23 on, every number is whole.
        const Floats whole = size < 0x1p23F ? size + 0x1p23F - 0x1p23F : size;
        const Ints fitting = __builtin_convertvector(size < 0x1p31F ? whole : Floats{}, Ints);
        store(to, size >= 0x1p31F ? sign ^ INT32_MAX : (fitting ^ sign) - sign);
    });
}

void i64_to_i32(const BlockMove& move) {
    convert_rows<kLanes<int64_t>, 8, 4>(move, [](const char* from, char* to) {
        auto value = load<Longs>(from);
        value = value < INT32_MIN ? splat<Longs>(INT32_MIN) : value;
        value = value > INT32_MAX ? splat<Longs>(INT32_MAX) : value;
        store(to, __builtin_convertvector(value, HalfVector<int32_t>));
    });
}

void i64_to_f32(const BlockMove& move) {
    convert_rows<kLanes<int64_t>, 8, 4>(move, [](const char* from, char* to) {
        store(to, __builtin_convertvector(load<Longs>(from), HalfVector<float>));
    });
}

template <class Narrow>
constexpr MoveKernel to_or_from_f32(bool to_f32) {
    return to_f32 ? convert_block<Narrow, float, float> : convert_block<float, float, Narrow>;
}

MoveKernel between_f32_and(bmm_dtype other, bool to_f32) {
    switch (other) {
        case BMM_F16: return to_or_from_f32<Half>(to_f32);
        case BMM_BF16: return to_or_from_f32<BFloat16>(to_f32);
        case BMM_I8: return to_or_from_f32<int8_t>(to_f32);
        case BMM_U8: return to_or_from_f32<uint8_t>(to_f32);
        case BMM_F8E4M3: return to_or_from_f32<Float8E4M3>(to_f32);
        case BMM_F8E5M2: return to_or_from_f32<Float8E5M2>(to_f32);
        case BMM_F64:
            return to_f32 ? convert_block<double, double, float> : convert_block<float, double, double>;
        case BMM_I32: return to_f32 ? convert_block<int32_t, float, float> : f32_to_i32;
        case BMM_I64: return to_f32 ? i64_to_f32 : nullptr;
        default: return nullptr;
    }
}

}  // namespace

// Rounds towards zero, and sets the last bit if anything was lost.
void f64_to_odd_f32(const BlockMove& move) {
    convert_rows<kLanes<double>, 8, 4>(move, [](const char* from, char* to) {
        const auto size_of = [](Vector<double> value) { return (Vector<double>)((Longs)value & INT64_MAX); };
        const auto value = load<Vector<double>>(from);
        const auto nearest = __builtin_convertvector(value, HalfVector<float>);
        const auto given = size_of(value),
                   rounded = size_of(__builtin_convertvector(nearest, Vector<double>));
        const auto rose = __builtin_convertvector(rounded > given, HalfVector<int32_t>),
                   fell = __builtin_convertvector(rounded < given, HalfVector<int32_t>);
        store(to, ((HalfVector<int32_t>)nearest + rose) | ((rose | fell) & 1));
    });
}

MoveKernel converter(bmm_dtype from, bmm_dtype to) {
    if (to == BMM_F32) return between_f32_and(from, true);
    if (from == BMM_F32) return between_f32_and(to, false);
    if (from == BMM_I8 && to == BMM_I32) return convert_block<int8_t, uint32_t, int32_t>;
    if (from == BMM_U8 && to == BMM_I32) return convert_block<uint8_t, uint32_t, int32_t>;
    if (from == BMM_I32 && to == BMM_F64) return convert_block<int32_t, double, double>;
    if (from == BMM_F64 && to == BMM_I32) return convert_block<double, double, int32_t>;
    if (from == BMM_I32 && to == BMM_I64) return convert_block<int32_t, int64_t, int64_t>;
    if (from == BMM_I64 && to == BMM_F64) return convert_block<int64_t, double, double>;
    return from == BMM_I64 && to == BMM_I32 ? i64_to_i32 : nullptr;
}

}  // namespace bmm::cpu::BMM_ISA
