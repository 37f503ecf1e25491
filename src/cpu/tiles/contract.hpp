// The contract between the drivers, which are compiled once and know only byte strides, and the tiles in this
// folder, which are compiled for each instruction set. A tile is a block of sums that stays in registers.
// Kernels need no alignment, and touch no byte outside the elements that they are given.
#pragma once

#include "core/types/numbers.hpp"

namespace bmm::cpu {

constexpr int64_t kCacheLine = 64;

// In batch-invariant mode a floating-point sum is cut into chains of this many steps of a tile. A chain takes
// its terms in order, from nothing, and the chains' sums are added in order.
constexpr int64_t kChainSteps = 256;

// What a tile does with C.
struct Update {
    double alpha = 1, beta = 0;
    bool resumes = false;       // it starts from the sums so far; not for dot tiles
    bool scales = false;        // the sums are multiplied by alpha
    bool adds = false;          // beta * C is added
    int32_t resume_offset = 0;  // the sums so far lie this many bytes on from C
};

// `count` tiles, each this many bytes on from the last.
struct TileSteps {
    int64_t count, a, b, c;
};

// Strides are in bytes. In the outer form the columns of B and C are adjacent, and in the dot form the terms.
struct TileRun {
    const char* a;
    const char* b;
    char* c;
    int64_t a_row, a_depth, b_column, b_depth, c_row, c_column;
    int64_t depth, columns;  // a complex number is two columns
    TileSteps steps;
    Update update;
    bool conjugate_a, conjugate_b;      // for kernels that read complex numbers
    bool leaves_b_to_hardware = false;  // prefetching it would only be in the way
};

using TileKernel = void (*)(const TileRun&);

// Computes a whole block with these rows, where `steps` runs over blocks. It does not resume.
// It takes its addresses from the arguments, so that a prepared TileRun need not be copied.
using BlockKernel = void (*)(const TileRun&, int64_t rows, const char* a, const char* b, char* c);

// Computes whole blocks at the run's addresses, with `fold_rows` rows of C in each vector.
using FoldedKernel = void (*)(const TileRun&, int64_t rows, int fold_rows);

// How it loads an operand: all the terms at once, or each by itself.
enum class Window { kOneVector, kTwoVectors, kEachTerm };
constexpr int kWindowCount = 3;

constexpr int kMostTileColumns = 128, kMostTileShapes = 12, kFewRows = 12, kShallowDepth = 6,
              kWideShallowDepth = 5, kFoldedDepth = 8, kInOrderRows = 4;

struct TileShape {
    int least_columns, most_columns, most_rows;
    int vectors;               // accumulators in a row
    const TileKernel* kernel;  // by rows - 1
    // By depth - 1, or null. That of the shape with three vectors also takes any greater width.
    BlockKernel shallow[kShallowDepth];
};

enum class Form {
    kOuter,  // vectors lie along n, and each sum takes its terms in order of k
    kDot,    // vectors lie along k
};

// `count` blocks of rows x columns elements. Strides are in bytes, and columns are adjacent.
struct BlockMove {
    const char* from;
    char* to;
    int64_t from_row, to_row;
    int64_t rows, columns;
    int64_t count = 1, from_step = 0, to_step = 0;
};

using MoveKernel = void (*)(const BlockMove&);

// Processor features that only some of an instruction set's tiles use.
enum class Extension { kNone, kVnni, kAvxVnni, kBf16Dot, kAmx, kArmDot, kArmByteMatrix, kArmBFloatMatrix };

// How tiles that take several terms in a step want their operands packed. A cell holds a step's terms of one
// row of A, or of one column of B. In B the cells of a step are always adjacent.
struct Grouping {
    enum class Order { kEither, kByRows, kBySteps };

    int terms = 1;       // in a cell: 1 if the operands are not grouped
    int cell_bytes = 0;  // 4 or 8
    int step_unit = 1;   // cells of zeros pad a sum to a multiple of this many steps, a power of two
    Order a_order = Order::kEither;
    // Turn elements into cells, with terms that run across rows or along them. Columns and rows count the
    // source's, and the last cell is padded.
    MoveKernel from_rows = nullptr, from_columns = nullptr;
    // For the time model: a unit that adds a step to a vector of this many rows in a cycle, or 0.
    int rows_at_once = 0;
};

// Above every exponent field of bf16.
constexpr int kNoExponent = 256;

// Products are multiples of the elements' last places. While those are normal, so is every sum but zero.
BMM_INLINE bool bfloat_dot_may_flush(int least_exponent_of_a, int least_exponent_of_b) {
    constexpr int kLeastExponentSum = 2 * (127 + 7) - 126;
    return least_exponent_of_a == 0 || least_exponent_of_b == 0 ||
           least_exponent_of_a + least_exponent_of_b < kLeastExponentSum;
}

// The tile kernels for one kind of arithmetic.
struct TileSet {
    const char* suffix;  // of the name of a kernel that uses it
    Extension extension;
    Form form;
    bmm_dtype sum_type;        // complex only if the kernels themselves read complex numbers
    bmm_dtype a_type, b_type;  // what the kernels read
    int lanes;
    Grouping group;
    // For a unit with a state of its own, or null. A thread calls it after its share of a product. Only
    // grouped tiles may have it.
    void (*leave)();

    int shape_count, main_shape;
    TileShape shapes[kMostTileShapes];  // narrowest first
    // The narrowest shape that takes this many columns, or else the widest that takes fewer.
    uint8_t shape_index[kMostTileColumns + 1];
    // For a wide block with few rows, the shape that keeps the most sums in registers.
    uint8_t few_rows_index[kFewRows + 1];
    // For blocks of several tiles, or null. The second prefetches B, and needs more than a vector of columns.
    BlockKernel banded, banded_fetching;
    int least_banded_columns;
    FoldedKernel (*folded)(int64_t depth, Window a, Window b);  // or null
    // For the dot form in batch-invariant mode, or null. It sums one block in chains, and if it resumes, adds
    // them to C.
    BlockKernel in_order;
    // Set for bf16 instructions, which flush subnormal numbers and ignore the rounding mode: tiles that read
    // the same cells without those faults, and give the same bits for each sum that is not at risk; and the
    // least exponent field among the elements of `count` lanes that are not zero.
    const TileSet* careful;
    int (*least_exponent)(const uint32_t* lanes, int64_t count);

    BMM_INLINE bool is_grouped() const { return group.terms > 1; }
    BMM_INLINE const TileShape& main() const { return shapes[main_shape]; }
    BMM_INLINE const TileShape& widest() const { return shapes[shape_count - 1]; }
    BMM_INLINE const TileShape& shape_for(int64_t columns) const { return shapes[shape_index[columns]]; }
    BMM_INLINE const TileShape& shape_for_rows(int64_t rows) const {
        return shapes[rows <= kFewRows ? few_rows_index[rows] : main_shape];
    }
    BMM_INLINE bool is_one_tile(int64_t rows, int64_t columns) const {
        return columns <= kMostTileColumns && columns <= shape_for(columns).most_columns &&
               rows <= shape_for(columns).most_rows;
    }
    // Null if the block is better covered with tiles.
    BMM_INLINE BlockKernel block_kernel(int64_t rows, int64_t columns, int64_t depth) const {
        if (columns <= 2 * lanes && depth <= kShallowDepth) return shape_for(columns).shallow[depth - 1];
        if (depth <= kWideShallowDepth) return shape_for(3 * lanes).shallow[depth - 1];
        return columns < least_banded_columns || is_one_tile(rows, columns) ? nullptr : banded;
    }
    BMM_INLINE int least_columns() const { return shapes[0].least_columns; }
    BMM_INLINE int least_depth() const { return form == Form::kDot ? lanes : 1; }
};

}  // namespace bmm::cpu
