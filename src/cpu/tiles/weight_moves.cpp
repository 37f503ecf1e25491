// What brings weights and their numbers to the tiles, and the list of an instruction set's weight kernels.
#include "cpu/tiles/moves.hpp"
#include "cpu/tiles/weight_tile.hpp"

namespace bmm::cpu::BMM_ISA {
namespace {

template <class Stored>
BMM_INLINE Floats load_numbers(const char* from, const PlaneRun& run) {
    if constexpr (std::is_same_v<Stored, Float8E8M0>) {
        const Words exponents = load_words(reinterpret_cast<const int8_t*>(from)) & 255;
        const auto is_special = ((exponents + 1) & 254) == 0;
        const Floats value = (Floats)(exponents << 23 | ((Words)is_special & 1U << 22)) * run.factor;
        return run.lacks_nan ? (exponents == 255 ? splat<Floats>(0x1p127F) * (2 * run.factor) : value)
                             : value;
    } else {
        return load_as<float, Stored>(from) * run.factor;
    }
}

template <class Stored>
void read_plane(const PlaneRun& given) {
    constexpr int kBlockBytes = kPanelColumns * sizeof(Stored);
    const PlaneRun run = given;
    const char* from = run.from;
    int64_t left = run.terms_left;
    for (int block = 0; block < run.blocks; ++block) {
        for (int p = 0; p < run.panels; ++p) {
            const char* const numbers = from + p * run.panel_stride;
            fetch_to_l2(numbers + kNumbersLead);
            BMM_UNROLL for (int part = 0; part < kVectorsInPanel; ++part) {
                float* const to = (*run.to)[block] + p * kPanelColumns + part * kLanes<float>;
                const Floats value =
                    load_numbers<Stored>(numbers + part * kLanes<float> * sizeof(Stored), run);
                store(to, run.multiplies ? value * load<Floats>(to) : value);
            }
        }
        left -= run.block_terms;
        if (left > 0) continue;
        left = run.term_block;
        from += kBlockBytes;
    }
}

auto plane_reader(bmm_dtype type) -> void (*)(const PlaneRun&) {
    if (type == BMM_F8E8M0) return read_plane<Float8E8M0>;
    if (type == BMM_F64) return read_plane<double>;
    if (type == BMM_I64) return read_plane<int64_t>;
    return with_narrow_type(type, [](auto stored) { return &read_plane<decltype(stored)>; });
}

void scale_terms(float* cells, int terms, const float* zeros, const float* scales) {
    for (int term = 0; term < terms; ++term, cells += kPanelColumns) {
        BMM_UNROLL for (int at = 0; at < kPanelColumns; at += kLanes<float>) store(
            cells + at, (load<Floats>(cells + at) - load<Floats>(zeros + at)) * load<Floats>(scales + at));
    }
}

// Bytes that fill no whole piece are moved one at a time. The strides are the source's.
void move_loose_bytes(const BlockMove& move, int64_t column_stride, int64_t term_stride, int64_t first_column,
                      int64_t columns, int64_t first_term, int64_t terms, uint8_t flip) {
    for (int64_t column = first_column; column < columns; ++column) {
        char* const cells = move.to + column / kPanelColumns * move.to_row + column % kPanelColumns * 4;
        for (int64_t term = first_term; term < terms; ++term)
            cells[term / 4 * kStepBytes + term % 4] =
                static_cast<char>(move.from[column * column_stride + term * term_stride] ^ flip);
    }
}

void panels_from_terms(const BlockMove& given, uint8_t flip) {
    using Row = Vector<uint8_t, kPanelColumns>;
    using Pairs = Vector<uint16_t, kPanelColumns>;
    constexpr int kRowsAhead = 32;
    const BlockMove move = given;
    const int64_t terms = move.rows / 4 * 4, columns = move.columns / kPanelColumns * kPanelColumns;
    for (int64_t term = 0; term < terms; term += 4) {
        for (int64_t column = 0; column < columns; column += kPanelColumns) {
            fetch_to_l2(move.from + (term + kRowsAhead + column / kPanelColumns % 4) * move.from_row +
                        column / kCacheLine * kCacheLine);
            const auto row = [&](int i) {
                return load<Row>(move.from + (term + i) * move.from_row + column) ^ flip;
            };
            const Row rows[] = {row(0), row(1), row(2), row(3)};
            const Pairs first[] = {(Pairs)interleave<1, false>(rows[0], rows[1]),
                                   (Pairs)interleave<1, true>(rows[0], rows[1])},
                        second[] = {(Pairs)interleave<1, false>(rows[2], rows[3]),
                                    (Pairs)interleave<1, true>(rows[2], rows[3])};
            char* const cells = move.to + column / kPanelColumns * move.to_row + term / 4 * kStepBytes;
            BMM_UNROLL for (int half = 0; half < 2; ++half) {
                store(cells + 32 * half, interleave<1, false>(first[half], second[half]));
                store(cells + 32 * half + 16, interleave<1, true>(first[half], second[half]));
            }
        }
    }
    move_loose_bytes(move, 1, move.from_row, 0, columns, terms, move.rows, flip);
    move_loose_bytes(move, 1, move.from_row, columns, move.columns, 0, move.rows, flip);
}

// Cells are turned as whole lanes, in squares of four.
void panels_from_columns(const BlockMove& given, uint8_t flip) {
    using Piece = Vector<uint32_t, 16>;
    constexpr int kPieceTerms = 16;
    const BlockMove move = given;
    const int64_t terms = move.columns / kPieceTerms * kPieceTerms,
                  columns = move.rows / kLanes<float> * kLanes<float>;
    for (int64_t column = 0; column < columns; column += kLanes<float>) {
        char* cells = move.to + column / kPanelColumns * move.to_row + column % kPanelColumns * 4;
        const char* next_column = move.from + (column + kLanes<float>)*move.from_row;
        int64_t fetched = 0;
        for (int64_t term = 0; term < terms; term += kPieceTerms, cells += 4 * kStepBytes) {
            // The next columns are fetched in the order of memory.
            BMM_UNROLL for (int line = 0; line < kLanes<float> * kPieceTerms / kCacheLine; ++line) {
                fetch_to_l2(next_column + fetched);
                fetched += kCacheLine;
                if (fetched < terms) continue;
                fetched = 0;
                next_column += move.from_row;
            }
            Words lines[4];
            BMM_UNROLL for (int i = 0; i < 4; ++i) {
                const char* const first = opaque(move.from + (column + i) * move.from_row + term);
                const auto piece = [&](int p) { return load<Piece>(first + 4 * p * move.from_row); };
                lines[i] = joined_pieces<Words>(piece);
            }
            transpose_squares(lines);
            BMM_UNROLL for (int i = 0; i < 4; ++i)
                store(cells + i * kStepBytes, lines[i] ^ flip * 0x01010101U);
        }
    }
    move_loose_bytes(move, move.from_row, 1, 0, columns, terms, move.columns, flip);
    move_loose_bytes(move, move.from_row, 1, columns, move.rows, 0, move.columns, flip);
}

constexpr const WeightTileSet* kSets[] = {
#if defined(BMM_AMX) || defined(BMM_MMLA)
    &kUnitBFloatWeights,
    &kUnitByteWeights,
#endif
#ifdef BMM_BFLOAT_DOT
    &kBFloatWeights,
#endif
#if defined(BMM_MIXED_BYTE_DOT) || defined(BMM_DOTS_TAKE_BYTES)
    &kExtendedByteWeights,
#endif
#ifdef BMM_SMALL_BYTE_DOT
    &kByteWeights,
#endif
#ifdef BMM_MIXED_BYTE_DOT
    &kExtendedShortWeights,
#endif
#ifdef BMM_DOTS_TAKE_BYTES
    &kFloatWeights,
    &kByteWeights,
#else
    &kShortWeights, &kFloatWeights,
#endif
    nullptr};

}  // namespace

constinit const WeightKernels kWeightKernels{
    kSets, plane_reader, scale_terms, panels_from_terms, panels_from_columns, add_scaled_dots};

}  // namespace bmm::cpu::BMM_ISA
