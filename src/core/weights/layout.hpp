// How packed weights lie in memory. Every format comes down to codes, and up to five planes of numbers that
// each serve a block of codes:
//
//     weight = scale * scale_factor * (code - zero) + offset * offset_factor
//
// One matrix is [ codes ][ plane ][ plane ] ... The codes are in panels of 16 columns, and a panel is a
// sequence of lines that runs over all of k. In a line, each column has one cell of its next few terms:
//
//     line 0   [ column 0: terms 0-3 ][ column 1: terms 0-3 ] ... [ column 15: terms 0-3 ]
//     line 1   [ column 0: terms 4-7 ][ column 1: terms 4-7 ] ...
//
// A cell of 4-bit codes has eight terms in four bytes: the low nibbles, and then the high ones. Panels and
// their lines are padded with zero bytes. A layout that is `in_rows` has no panels: each column's codes are
// adjacent, as a GPU's dense kernels want them.
#pragma once

#include "core/types/arithmetic.hpp"

namespace bmm {

constexpr int kPanelColumns = 16;
constexpr int kLeastPanels = 4;  // fewer are padded
constexpr int kTermsInRun = 32;  // k is padded to a multiple of this

enum class Codes : int32_t {
    kNibble,      // 0 to 15
    kFp4,         // E2M1
    kByte,        // 0 to 255
    kSignedByte,  // only in rows
    kE4M3,
    kE5M2,
    kF16,
    kBF16,
    kF32,
};
constexpr int kCodesCount = 9;

BMM_INLINE constexpr int bits_of(Codes codes) {
    return codes <= Codes::kFp4 ? 4 : codes <= Codes::kE5M2 ? 8 : codes <= Codes::kBF16 ? 16 : 32;
}

// The element type that reads such a code, which has at least 8 bits.
BMM_INLINE constexpr bmm_dtype type_of(Codes codes) {
    switch (codes) {
        case Codes::kSignedByte: return BMM_I8;
        case Codes::kE4M3: return BMM_F8E4M3;
        case Codes::kE5M2: return BMM_F8E5M2;
        case Codes::kF16: return BMM_F16;
        case Codes::kBF16: return BMM_BF16;
        case Codes::kF32: return BMM_F32;
        default: return BMM_U8;
    }
}

// Twice the value of an E2M1 code, which is a whole number.
BMM_INLINE constexpr int doubled_fp4(uint32_t code) {
    const auto magnitude = static_cast<int>(0xc8643210U >> (code % 8 * 4) & 15);
    return code < 8 ? magnitude : -magnitude;
}

enum PlaneRole : int { kScalePlane, kScaleFactors, kZeroPlane, kOffsetPlane, kOffsetFactors, kPlaneCount };

// If each column has its own numbers they are in panels too, as [panel][block][16]. Otherwise, and in rows,
// they are [columns / column_block][block].
struct Plane {
    int64_t start;  // in bytes, from the matrix's
    int64_t column_block, term_block;
    int64_t blocks;  // along k
    bmm_dtype type;  // kNoType if there is no such plane
    int32_t lanes;   // 16 in panels, else 1

    BMM_INLINE bool present() const { return type != kNoType; }

    BMM_INLINE int64_t index_of_block(int64_t line, int64_t block) const {
        return lanes == 1 ? line * blocks + block
                          : (line / kPanelColumns * blocks + block) * kPanelColumns + line % kPanelColumns;
    }
    BMM_INLINE int64_t index(int64_t column, int64_t term) const {
        return index_of_block(column / column_block, term / term_block);
    }
};

struct WeightLayout {
    int64_t k, n;
    int64_t matrix_bytes;
    int64_t panel_bytes;  // of codes; in rows, of one column's
    Codes codes;
    int32_t cell_bytes;
    bool in_rows;
    bool is_biased;          // the codes are signed bytes plus 128, which is to be taken off too
    bool has_wide_zeros;     // on the CPU, whether f32 would round one
    bool scales_lack_nan;    // ggml reads the exponent 255 as 2^128
    float zero;              // if there is no plane of them
    int32_t least_exponent;  // on the CPU, the least exponent field of the bf16 codes that are not zero
    bmm_dtype counts_as;     // in the rules on types
    Plane plane[kPlaneCount];

    BMM_INLINE bool has(PlaneRole role) const { return plane[role].present(); }
    BMM_INLINE int terms_in_cell() const { return 8 * cell_bytes / bits_of(codes); }
    BMM_INLINE int line_bytes() const { return kPanelColumns * cell_bytes; }

    // Of the byte that holds a code. A cell of two bf16 has its first term on top, where the bf16 dot starts.
    BMM_INLINE int64_t code_offset(int64_t column, int64_t term) const {
        const int bits = bits_of(codes), terms = terms_in_cell();
        if (in_rows) return column * panel_bytes + term * (bits / 8);
        const auto place = static_cast<int>(term % terms);
        const int within = bits == 4                  ? place % 4
                           : bits == 16 && terms == 2 ? 2 - 2 * place
                                                      : place * bits / 8;
        return column / kPanelColumns * panel_bytes + term / terms * line_bytes() +
               column % kPanelColumns * cell_bytes + within;
    }
};

BMM_INLINE double plane_value(const WeightLayout& layout, const char* matrix, PlaneRole role, int64_t column,
                              int64_t term) {
    const Plane& plane = layout.plane[role];
    const double value = load_real(matrix + plane.start, plane.type, plane.index(column, term));
    return layout.scales_lack_nan && std::isnan(value) ? 0x1p128 : value;
}

BMM_INLINE double code_value(const WeightLayout& layout, const char* matrix, int64_t column, int64_t term) {
    const char* const at = matrix + layout.code_offset(column, term);
    if (layout.is_biased) return static_cast<uint8_t>(*at) - 128;
    if (bits_of(layout.codes) > 4) return load_as<float>(at, type_of(layout.codes), 0);
    const uint32_t nibble = static_cast<uint8_t>(*at) >> (term & 4) & 15;
    if (layout.codes == Codes::kNibble) return nibble;
    return nibble == 8 ? -0.0 : 0.5 * doubled_fp4(nibble);
}

// The definition of a weight, which every kernel is held to. It is slow.
BMM_INLINE double weight_at(const WeightLayout& layout, const char* matrix, int64_t column, int64_t term) {
    double scale = 1, zero = layout.zero, offset = 1;
    BMM_KEEP_LOOP
    for (int role = 0; role < kPlaneCount; ++role) {
        if (!layout.plane[role].present()) continue;
        const double value = plane_value(layout, matrix, static_cast<PlaneRole>(role), column, term);
        if (role == kZeroPlane) {
            zero = value;
        } else if (role < kZeroPlane) {
            scale *= value;
        } else {
            offset *= value;
        }
    }
    const double weight = scale * (code_value(layout, matrix, column, term) - zero);
    return layout.has(kOffsetPlane) ? weight + offset : weight;
}

// Equal for equal layouts, and never 0.
uint64_t hash_of(const WeightLayout& layout);

}  // namespace bmm
