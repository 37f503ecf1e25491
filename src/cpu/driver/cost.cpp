// The parts of the time model that the families share.
#include "cpu/driver/cost.hpp"

namespace bmm::cpu {
namespace {

constexpr int kSquareBytes = 16;  // a side of the squares in which blocks are transposed

// The least cycles for a step of a tile. Short sums overlap those of the next tile, which hides their
// latency.
double step_latency(double steps) {
    constexpr double kMultiplyAddLatency = 4, kOverlappedSteps = 32;
    return std::min(kMultiplyAddLatency, 1 + steps / kOverlappedSteps);
}

}  // namespace

double banded_cycles(const TileSet& tiles, int64_t rows, int64_t columns, int64_t depth) {
    const int64_t vectors = ceil_div(columns, tiles.lanes);
    const auto count =
        static_cast<double>(std::max(ceil_div(rows * vectors, tiles.main().most_rows * tiles.main().vectors),
                                     ceil_div(vectors, tiles.widest().vectors)));
    const auto steps = static_cast<double>(depth);
    return steps * std::max(static_cast<double>(rows * vectors) / kMultiplyAddsPerCycle,
                            count * step_latency(steps)) +
           count;
}

double in_order_cycles(const TileSet& tiles, int64_t rows, int64_t columns, int64_t depth) {
    // Each band of rows turns and widens B again. Longer vectors take more shuffles to gather.
    constexpr double kToTurnFp8 = 3, kToTurnF16 = 1.75, kToTurnOthers = 1.25, kLongVectorSlowdown = 2;
    constexpr double kToEnd = 15, kToCopyColumn = 10;
    const double turning = (is_fp8(tiles.b_type)      ? kToTurnFp8
                            : tiles.b_type == BMM_F16 ? kToTurnF16
                                                      : kToTurnOthers) *
                           (tiles.lanes * size_of(tiles.sum_type) == kCacheLine ? kLongVectorSlowdown : 1);
    const double step = turning * static_cast<double>(ceil_div(rows, kInOrderRows)) +
                        static_cast<double>(rows) / kMultiplyAddsPerCycle;
    // Terms that do not fill a square are copied, a column at a time.
    const double ending =
        kToEnd + (depth * size_of(tiles.b_type) % kSquareBytes != 0 ? kToCopyColumn * tiles.lanes : 0);
    return static_cast<double>(ceil_div(columns, tiles.lanes)) * (static_cast<double>(depth) * step + ending);
}

double tile_cycles(const TileSet& tiles, const Cover& cover, int64_t depth) {
    constexpr double kToWidenFp8 = 2.5, kDotAndAdd = 1.25, kWordMultiplyAndAdd = 1.75,
                     kStraddlingSlowdown = 1.15;
    constexpr double kToEndDots = 7, kToEndOneDot = 1.75, kToEndTile = 3, kToEndWideRow = 0.25;
    // Guesses: a unit's last product must finish, and its sums pass through memory.
    constexpr double kToEndUnitTile = 100, kToEndUnitSum = 2;
    const bool is_dot = tiles.form == Form::kDot;
    const auto steps = static_cast<double>(is_dot ? ceil_div(depth, tiles.lanes) : depth);
    const double passes = is_complex(tiles.sum_type) ? 2 : 1;
    // Widening B, or swapping its parts, takes the multipliers' ports.
    const double b_work = is_fp8(tiles.b_type)                          ? kToWidenFp8
                          : tiles.b_type != tiles.a_type || passes == 2 ? 1
                                                                        : 0;
    // Lanes that hold groups: a dot and an add, unless one instruction does both.
    const double step_work = tiles.sum_type != BMM_I32 || tiles.extension != Extension::kNone ? 1
                             : tiles.is_grouped()                                             ? kDotAndAdd
                                                  : kWordMultiplyAndAdd;
    const double latency = step_latency(steps);
    // Both of a dot tile's operands are vectors, and those as long as a line straddle two.
    const double straddling =
        is_dot && tiles.lanes * size_of(tiles.sum_type) == kCacheLine ? kStraddlingSlowdown : 1;
    double cycles = 0;
    for (const TileGrid& grid : cover.grids()) {
        const double sums = grid.rows * grid.vectors;
        const int at_once = tiles.group.rows_at_once;
        const double step =
            at_once > 0
                ? ceil_div(grid.rows, at_once) * grid.vectors
                : passes * std::max({(sums * step_work + b_work * grid.vectors) / kMultiplyAddsPerCycle,
                                     (grid.rows + grid.vectors) / kLoadsPerCycle, latency});
        const double ending = is_dot ? kToEndDots + sums * kToEndOneDot
                              : at_once > 0
                                  ? kToEndUnitTile + sums * kToEndUnitSum
                                  : kToEndTile + grid.rows * (grid.vectors == 1 ? 1 : kToEndWideRow);
        cycles +=
            static_cast<double>(grid.row_tiles * grid.column_tiles) * (steps * step * straddling + ending);
    }
    return cycles;
}

double packing_cycles(const Problem& problem, const Variant& variant, const TileSet& tiles, Role role,
                      double lines, double terms) {
    // Cycles for a vector.
    constexpr double kToCopy = 1.5, kToTranspose = 2.2, kToExpand = 2.5, kToWiden = 0.5, kToWidenFp8 = 2,
                     kToScale = 4;
    constexpr double kToStartStrip = 8, kLongVectorSlowdown = 2.5, kMostInterleaved = 3, kToGroupByte = 0.3;
    const Operand source = role == kA ? problem.a() : transposed(problem.b());
    const bool along_terms = source.col_stride == 1, along_lines = source.row_stride == 1;
    const bool wants_terms =
        tiles.form == Form::kDot || (role == kA && (along_terms || is_complex(source.type)));
    const double lanes = tiles.lanes / static_cast<double>(parts_of(source.type));
    // A short side still costs a whole vector.
    const double across = wants_terms ? lines : terms,
                 along = std::max(1.0, (wants_terms ? terms : lines) / lanes);
    const double vectors = across * along, side = 1.0 * kSquareBytes / size_of(variant.sum_type);
    // A transposition works in squares, unless two or three lines are interleaved.
    const bool is_interleaved =
        across <= kMostInterleaved &&
        across == static_cast<double>(wants_terms ? source.col_stride : source.row_stride);
    // It moves at most 32 bytes at once, so a longer vector takes two passes and more.
    const double transposing =
        (variant.isa->has_line_vectors() ? kLongVectorSlowdown : 1) *
        (is_interleaved ? kToTranspose * vectors
                        : (kToTranspose * std::ceil(across / side) * side + kToStartStrip) * along);
    double cycles = (wants_terms ? along_terms : along_lines) ? kToCopy * vectors
                    : along_terms || along_lines              ? transposing
                                                              : kToCopy * lines * terms;
    // Packing waits for its operand, where tiles that read it in place would compute meanwhile.
    if (exceeds(problem, variant.host->l2_bytes))
        cycles += lines * terms * size_of(source.type) / kL2BytesPerCycle;
    if (is_complex(source.type)) return cycles + (role == kB ? kToExpand * vectors : 0);
    if (tiles.is_grouped() && tiles.sum_type == BMM_I32) cycles += kToGroupByte * lines * terms;
    if (source.type != tiles.a_type) cycles += (is_fp8(source.type) ? kToWidenFp8 : kToWiden) * vectors;
    return cycles + (problem.scales_within_sum() ? kToScale * vectors : 0);
}

double in_place_slowdown(const Problem& problem, const Variant& variant) {
    constexpr double kCrowded = 1.3, kFarApart = 1.15, kStraddling = 1.06, kAligned = 1.02;
    constexpr int64_t kFewPassesRows = 32, kFarBytes = 1024;
    const int64_t size = size_of(problem.b().type), stride = std::abs(problem.b().row_stride) * size;
    const double bytes = static_cast<double>(problem.k) * static_cast<double>(problem.n * size);
    if (bytes <= static_cast<double>(variant.host->l1_bytes)) return 1;
    if (crowds_sets(stride)) return kCrowded;
    if (problem.m <= kFewPassesRows) return 1;
    // Rows may straddle cache lines.
    return stride > kFarBytes ? kFarApart : stride % variant.isa->vector_bytes != 0 ? kStraddling : kAligned;
}

double epilogue_cycles(const Problem& problem, const Variant& variant) {
    constexpr double kToTranspose = 3, kToCombine = 4, kWithSmoothActivation = 30;
    const double transposing = are_adjacent(problem.c().col_stride, problem.n) ? 0 : kToTranspose;
    const double per_vector =
        transposing + (problem.activation > BMM_ACTIVATION_RELU ? kWithSmoothActivation : kToCombine);
    const double lanes = variant.isa->vector_bytes / static_cast<double>(size_of(variant.sum_type));
    constexpr double kToStoreNearby = 0.25, kToStoreAlone = 3;
    const int64_t gap = std::min(std::abs(problem.c().col_stride),
                                 problem.m > 1 ? std::abs(problem.c().row_stride) : INT64_MAX);
    const double scattering = gap <= 1 ? 0 : gap <= 3 ? kToStoreNearby : kToStoreAlone;
    return per_vector / std::min(lanes, static_cast<double>(problem.n)) + scattering;
}

}  // namespace bmm::cpu
