// The table of element types.
#pragma once

#include <bmm/bmm.h>

#include "core/support/portable.hpp"

namespace bmm {

constexpr bmm_dtype kNoType = 0;

enum class TypeKind { kReal, kFp8, kInteger, kComplex, kExponent, kPacked };

struct TypeFacts {
    bmm_dtype type;
    const char* name;
    int size_shift;  // log2 of its bytes
    TypeKind kind;
    bool widens_to_f32;  // these mix freely in a product
};

// A new type is refused by every kernel until that kernel declares it (features.hpp).
// clang-format off
inline constexpr TypeFacts kTypeTable[] = {
    {BMM_F32,    "f32",  2, TypeKind::kReal,    true},
    {BMM_F64,    "f64",  3, TypeKind::kReal,    false},
    {BMM_F16,    "f16",  1, TypeKind::kReal,    true},
    {BMM_BF16,   "bf16", 1, TypeKind::kReal,    true},
    {BMM_I8,     "i8",   0, TypeKind::kInteger, true},
    {BMM_I32,    "i32",  2, TypeKind::kInteger, false},
    {BMM_C64,    "c64",  3, TypeKind::kComplex, false},
    {BMM_C128,   "c128", 4, TypeKind::kComplex, false},
    {BMM_F8E4M3, "e4m3", 0, TypeKind::kFp8,     true},
    {BMM_F8E5M2, "e5m2", 0, TypeKind::kFp8,     true},
    {BMM_I64,    "i64",  3, TypeKind::kInteger, false},
    {BMM_U8,     "u8",   0, TypeKind::kInteger, true},
    {BMM_F8E8M0, "e8m0", 0, TypeKind::kExponent, false},
    {BMM_PACKED, "packed", 0, TypeKind::kPacked, false},  // so its strides count bytes
};
// clang-format on

// A set of types, or of other values below 32, with a bit for each.
using ValueSet = uint32_t;

template <class... Values>
BMM_INLINE constexpr ValueSet set_of(Values... values) {
    return ((ValueSet{1} << static_cast<int>(values)) | ...);
}

BMM_INLINE constexpr bool contains(ValueSet set, int32_t value) {
    return static_cast<uint32_t>(value) < 32 && (set >> value & 1) != 0;
}

// A column of the table as one constant, since a shift is cheaper than a lookup on a GPU.
template <class Fact>
constexpr uint64_t packed_column(int bits_each, Fact fact) {
    uint64_t column = 0;
    for (const TypeFacts& facts : kTypeTable)
        column |= static_cast<uint64_t>(fact(facts)) << (bits_each * facts.type);
    return column;
}

constexpr ValueSet types_of_kind(TypeKind kind) {
    return packed_column(1, [=](const TypeFacts& facts) { return facts.kind == kind; });
}

constexpr ValueSet kKnownTypes = packed_column(1, [](const TypeFacts&) { return true; }),
                   kIntegerBytes = set_of(BMM_I8, BMM_U8),
                   kRealFloatingTypes = types_of_kind(TypeKind::kReal) | types_of_kind(TypeKind::kFp8) |
                                        types_of_kind(TypeKind::kExponent),
                   kF32Types = packed_column(1, [](const TypeFacts& facts) { return facts.widens_to_f32; }),
                   kComplexTypes = types_of_kind(TypeKind::kComplex),
                   kFp8Types = types_of_kind(TypeKind::kFp8),
                   kIntegerTypes = types_of_kind(TypeKind::kInteger);
constexpr uint64_t kSizeShifts = packed_column(4, [](const TypeFacts& facts) { return facts.size_shift; });

BMM_INLINE constexpr bool is_dtype(bmm_dtype type) {
    return contains(kKnownTypes, type);
}

BMM_INLINE constexpr int size_shift(bmm_dtype type) {
    return static_cast<int>((kSizeShifts >> (4 * type)) & 15);
}

BMM_INLINE constexpr int size_of(bmm_dtype type) {
    return 1 << size_shift(type);
}

BMM_INLINE constexpr bool is_complex(bmm_dtype type) {
    return contains(kComplexTypes, type);
}

BMM_INLINE constexpr bool is_fp8(bmm_dtype type) {
    return contains(kFp8Types, type);
}

BMM_INLINE constexpr bool is_integer(bmm_dtype type) {
    return contains(kIntegerTypes, type);
}

BMM_INLINE constexpr bool is_integer_byte(bmm_dtype type) {
    return contains(kIntegerBytes, type);
}

BMM_INLINE constexpr bool is_real_floating(bmm_dtype type) {
    return contains(kRealFloatingTypes, type);
}

BMM_INLINE constexpr bool widens_to_f32(bmm_dtype type) {
    return contains(kF32Types, type);
}

// All that callers owe: a complex number is aligned like its real part.
BMM_INLINE constexpr int alignment_of(bmm_dtype type) {
    return size_of(type) >> (is_complex(type) ? 1 : 0);
}

// Null for an unknown type.
constexpr const char* name_of(bmm_dtype type) {
    for (const TypeFacts& facts : kTypeTable) {
        if (facts.type == type) return facts.name;
    }
    return nullptr;
}

// `data` moved on by a number of elements.
BMM_INLINE void* advance(const void* data, bmm_dtype type, int64_t elements) {
    return const_cast<char*>(static_cast<const char*>(data)) + elements * size_of(type);
}

}  // namespace bmm
