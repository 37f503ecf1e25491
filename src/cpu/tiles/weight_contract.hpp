// The contract between the drivers and the tiles that read weights in panels (core/weights/layout.hpp). A sum
// is cut into strips of 256 terms, and a strip into equal blocks. A tile sums each block in registers, from
// nothing, and then scales that sum and adds it to a total in memory. So the order of a sum follows from k
// and the weights alone, whatever the tile's shape.
#pragma once

#include "core/weights/layout.hpp"
#include "cpu/tiles/contract.hpp"

namespace bmm::cpu {

constexpr int kStripTerms = kChainSteps, kLeastBlockTerms = 16, kMostBlocks = kStripTerms / kLeastBlockTerms;
constexpr int kMostPanels = 4, kMostGroupColumns = kMostPanels * kPanelColumns, kMostBandRows = 6;

// A tile's step takes this many bytes from each panel.
constexpr int kStepBytes = 64;
BMM_INLINE constexpr int terms_in_step(Codes codes) {
    return 8 * kStepBytes / kPanelColumns / bits_of(codes);
}

static_assert(kMostPanels <= kLeastPanels);

// Tiles take fp4 as whole numbers: twice its value, plus this.
constexpr int kFp4Bias = 12;

// One number for each block of a strip, and each column of a tile.
using BlockNumbers = float[kMostBlocks][kMostGroupColumns];

// What is kept of each block of a rounded A, as [row][block].
struct RowNumbers {
    float* scales;
    int32_t* starts;  // of the integer sums: minus the codes' constant zero point, times the block's sum
    float* sums;
};

// A band of rows against a group of panels, for one strip.
struct WeightRun {
    const char* a;  // rows are kStripTerms terms apart
    RowNumbers of_a;
    int blocks;
    int steps, steps_in_block;
    const char* codes;
    int64_t panel_stride;
    // Each step prefetches a line of each panel, from here on.
    const char* fetch;
    int64_t fetch_panel_stride, fetch_step;
    // These point into BlockNumbers. The block's sum is of `code - zero`, and is multiplied by `scales`. If
    // there are none, the totals are i32.
    float zero;
    const float* scales;
    // If this is not null, it replaces `scales`: the commonest, f16, are read from the weights' own plane.
    const char* half_scales;
    int64_t half_scales_stride;  // of a panel
    // Integer tiles also take off `zeros` and add `offsets`, if they are not null. Floating-point tiles of
    // the affine kind multiply each code by `slopes` and add `offsets`.
    const float *zeros, *offsets, *slopes;
    char* totals;  // rows are kMostGroupColumns totals apart
};

using WeightKernel = void (*)(const WeightRun&);

// The tiles for one kind of codes.
struct WeightTiles {
    int most_rows;                     // 0 if there are none
    WeightKernel band[kMostBandRows];  // by rows - 1
    // Writes the run's codes to `to` as cells that the set's `ready` tiles read, with panels
    // `to_stride` bytes apart. Null if they are such cells already.
    void (*widen)(const WeightRun&, int panels, char* to, int64_t to_stride);
};

// Rounds rows of one strip, whose terms are adjacent and fill whole blocks.
struct Rounding {
    const float* from;
    int64_t from_row;  // in terms
    int rows, blocks, block_terms;
    char* to;
    RowNumbers numbers;
    int zero;       // the codes' constant zero point
    bool is_whole;  // the terms are whole numbers that fit once `shift` is added, so they are not scaled
    float shift;
};
constexpr int kMostRoundedRows = 8;

enum class WeightArithmetic { kFloats, kBFloats, kShorts, kBytes };

// A matrix unit cuts its own bands, and reads only ready cells, which its set's `widen` may put in any order.
struct WeightUnit {
    // For any number of rows. Each band of the set's `ready.most_rows` goes on prefetching from the last.
    void (*run)(const WeightRun&, int rows) = nullptr;
    int rows_at_once = 1;            // fewer take as long
    double cycles_to_end_block = 0;  // for a vector of sums, beyond those of other tiles
    void (*leave)() = nullptr;       // as a TileSet's
};
// A row of bf16 is padded with zeros to a multiple of this many terms.
constexpr int kUnitTerms = 32;

struct WeightTileSet {
    WeightArithmetic arithmetic;
    const char* suffix;  // of the name of a kernel that uses it
    Extension extension;
    int term_bytes;              // of A
    int most_block_terms;        // that its sums can hold
    double cycles;               // to add a vector of cells to the sums
    int panels, one_row_panels;  // in a tile
    WeightTiles ready;
    WeightKernel ready_without_fetching;  // with the most rows
    WeightTiles reading[kCodesCount], affine[kCodesCount];
    void (*round)(const Rounding&);        // null for floating-point sets
    const WeightTileSet* for_long_blocks;  // the same arithmetic in a wider tile, or null
    WeightUnit unit;                       // if there is one, the set has no `band` kernels

    BMM_INLINE bool has_unit() const { return unit.run != nullptr; }
    BMM_INLINE bool reads(Codes codes) const { return reading[static_cast<int>(codes)].most_rows > 0; }
};

// Converts one plane's numbers for the blocks of a strip.
struct PlaneRun {
    const char* from;  // the first panel's numbers for the first block
    int64_t panel_stride;
    int panels, blocks, block_terms;
    int64_t terms_left, term_block;  // in the plane's present block, and in each later one
    float factor;
    bool lacks_nan;
    bool multiplies;  // what is in `to`
    BlockNumbers* to;
};

// Unpacked weights with adjacent terms, in blocks of whole vectors. Their scaled sums are added to `sums`.
constexpr int kScaledDotBlocks = 128, kScaledDotColumns = 32;
struct ScaledDots {
    const float* a;
    const char* b;
    int64_t a_row, b_column;  // in terms, and in bytes
    int64_t rows, columns, blocks, block_terms;
    const float* scales;  // [kScaledDotColumns][kScaledDotBlocks], set for a multiple of four columns
    float* sums;          // [rows][columns]
};

struct WeightKernels {
    const WeightTileSet* const* sets;  // the quickest first; ends with null
    // For any real type.
    void (*(*plane_reader)(bmm_dtype))(const PlaneRun&);
    // Turns widened codes of some terms of a panel into `(code - zero) * scale`, with a number for each
    // column.
    void (*scale_terms)(float* cells, int terms, const float* zeros, const float* scales);
    // Lays out up to a strip of unpacked bytes as the panels of Codes::kByte. The source's rows are terms, or
    // they are columns, and `to_row` is the stride of a panel. `flip` is added to each byte.
    void (*panels_from_terms)(const BlockMove&, uint8_t flip),
        (*panels_from_columns)(const BlockMove&, uint8_t flip);
    void (*add_scaled_dots)(bmm_dtype type_of_b, const ScaledDots&);
};

}  // namespace bmm::cpu
