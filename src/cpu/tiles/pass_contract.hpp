// The kernels that are not tiles: passes over awkward layouts, and products of whole small items. The rules
// of contract.hpp hold.
#pragma once

#include "cpu/tiles/contract.hpp"

namespace bmm::cpu {

// A window has this many units, which are bytes if elements are, and else pairs of bytes.
constexpr int kWindowUnits = 32;

// Moves a few scattered elements at a time: one masked load, one permutation and one masked store.
struct WindowMove {
    // The last window along an axis may overlap the one before it.
    struct Loop {
        int64_t count, from_step, to_step, from_last, to_last;
    };

    const char* from;
    char* to;
    Loop loop[3];            // outermost first
    uint32_t reads, writes;  // a bit for each unit
    uint16_t picks[kWindowUnits];
};

// A scale along one direction of a block.
struct ScaleAxis {
    int64_t first, size;  // in the operand's elements
    int64_t block, scale_stride;
    int64_t packed_stride;
};

// Multiplies `count` blocks by their scales, in place. Elements are adjacent along `inner`, and steps are in
// bytes.
struct Scaling {
    void* packed;
    const void* scales;
    ScaleAxis outer, inner;
    int64_t count = 1, packed_step = 0, scale_step = 0;
};

constexpr int kMostAcrossSide = 3, kMostComplexAcrossSide = 2, kLargestSquare = 16;

struct PassKernels {
    // For elements of 1 and 2 bytes, by the logarithm of that. Both sides are at least 16 bytes.
    MoveKernel transpose_narrow[2];
    // For elements of 4 and 8 bytes: transposes 2 or 3 rows, at least a vector long, into adjacent ones.
    MoveKernel interleave[2];
    // For units of 1 and 2 bytes. Null without masks.
    void (*move_windows[2])(const WindowMove&);
    // As copy_bytes, where block i starts at list[i] on one side. Any further entries are for prefetching.
    void (*gather_items)(const BlockMove&, void* const* list, int64_t entries),
        (*scatter_items)(const BlockMove&, void* const* list, int64_t entries);
    // Keeps a value off any tie, so that it may be rounded again.
    MoveKernel f64_to_odd_f32;
    void (*scale_f32)(const Scaling&);  // by f32 scales
    // For a batch whose items are adjacent in A, B and C. `steps.count` and `columns` count whole numbers.
    BlockKernel (*across)(bmm_dtype type);
    // For dense f32 or f64 squares from 2 up. It reads only the run's steps and update, and items that are
    // shorter than a vector must follow one another.
    BlockKernel (*square)(bmm_dtype type, int64_t size);
};

}  // namespace bmm::cpu
