// One instruction set's kernels: its tiles, and its passes over blocks. The rules of tiles/contract.hpp hold
// for all.
#pragma once

#include <string_view>

#include "cpu/tiles/contract.hpp"

namespace bmm::cpu {

// ---- The epilogue ----

// A block of values of the epilogue's real type. Strides are in bytes.
struct Term {
    const char* data;  // null if there is no such term
    int64_t row_stride;
    bool is_one_column;  // one value serves a whole row
};

// out = scale_c * act(alpha * (sums * (scale_a * scale_b)) + beta * addend + bias). `out` may be `sums` or
// `addend`. A complex number is two columns.
struct Combination {
    Term sums, scale_a, scale_b, addend, bias, scale_c;
    char* out;
    int64_t out_row;
    int64_t rows, columns;
    Complex<double> alpha, beta;
    bmm_activation activation;
    bool has_integer_sums = false;  // so a sum of -0 means 0
};

// ---- Complex products as real ones ----

// Which parts of (re, im) and of (im, re) are negated.
struct Signs {
    bool straight[2], swapped[2];
};

// ---- One instruction set's kernels ----

struct RealKernels {
    // `to` gets `columns` rows of `rows` elements. Both are at least 2.
    MoveKernel transpose;
    // Rewrites each complex row of `to`, and writes its swapped form `swapped_offset` bytes on.
    void (*expand_complex)(const BlockMove& move, int64_t swapped_offset, Signs signs);
    void (*combine)(const Combination&);
};

struct PassKernels;
struct WeightKernels;

struct InstructionSet {
    const char* name;
    bool fuses;  // multiply-adds round once
    int vector_bytes;
    const TileSet* const* tile_sets;  // ends with null
    const RealKernels *f32, *f64;
    MoveKernel copy_bytes;  // a column is a byte
    // Null if there is no vector kernel for the pair.
    MoveKernel (*converter)(bmm_dtype from, bmm_dtype to);
    const PassKernels* passes;
    const WeightKernels* weights;
    // One that has_extension() does not grant, but that was asked for by name.
    Extension chosen_extension = Extension::kNone;

    bool uses(Extension extension) const;
    // Whether a vector is as long as a cache line, so that it straddles two unless it is aligned.
    BMM_INLINE bool has_line_vectors() const { return vector_bytes == kCacheLine; }
    BMM_INLINE const RealKernels& real(int bytes) const { return bytes == 4 ? *f32 : *f64; }
};

// The set with this name, or the best that this processor runs if it is empty. "amx" is AVX-512's set with
// that extension chosen, and is never the default.
const InstructionSet& choose_instruction_set(std::string_view name);

// Whether this processor has it, and it may be used unasked.
bool has_extension(Extension extension);

}  // namespace bmm::cpu
