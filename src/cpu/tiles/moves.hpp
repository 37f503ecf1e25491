// Kernels that copy and transpose blocks. As in the tiles, the last piece of a row overlaps the one
// before it.
#pragma once

#include "cpu/isa/instruction_set.hpp"
#include "cpu/tiles/columns.hpp"

namespace bmm::cpu::BMM_ISA {

// Calls action(at) for pieces of kPiece that cover [0, extent), which holds at least one.
template <int kPiece, class Action>
BMM_INLINE void for_each_piece(int64_t extent, Action action) {
    const int64_t last = extent - kPiece;
    for (int64_t at = 0; at < last; at += kPiece) action(at);
    action(last);
}

// `move` is a copy, so that stores cannot seem to change it.
template <class Action>
BMM_INLINE void for_each_row(const BlockMove move, Action action) {
    for (int64_t block = 0; block < move.count; ++block) {
        const char* from = move.from + block * move.from_step;
        char* to = move.to + block * move.to_step;
        for (int64_t row = 0; row < move.rows; ++row, from += move.from_row, to += move.to_row)
            action(from, to);
    }
}

template <int kPiece = 2 * kVectorBytes>
void copy_bytes(const BlockMove& move) {
    const int64_t bytes = move.columns;
    if constexpr (kPiece > 1) {
        if (bytes < kPiece) return copy_bytes<kPiece / 2>(move);
    }
    constexpr int kPart = kPiece < kVectorBytes ? kPiece : kVectorBytes;
    for_each_row(move, [=](const char* from, char* to) {
        for_each_piece<kPiece>(bytes, [=](int64_t at) {
            BMM_UNROLL for (int part = 0; part < kPiece; part += kPart) {
                store(to + at + part, load<Vector<char, kPart>>(from + at + part));
            }
        });
    });
}

// Transposes the square in each 16 bytes of the vectors.
template <class V>
BMM_INLINE void transpose_squares(V (&lines)[2]) {
    const V low = interleave<1, false>(lines[0], lines[1]);
    lines[1] = interleave<1, true>(lines[0], lines[1]);
    lines[0] = low;
}
template <class V>
BMM_INLINE void transpose_squares(V (&lines)[4]) {
    BMM_UNROLL for (int i = 0; i < 4; i += 2) {
        const V low = interleave<1, false>(lines[i], lines[i + 1]);
        lines[i + 1] = interleave<1, true>(lines[i], lines[i + 1]);
        lines[i] = low;
    }
    const V first = interleave<2, false>(lines[0], lines[2]),
            second = interleave<2, true>(lines[0], lines[2]);
    lines[2] = interleave<2, false>(lines[1], lines[3]);
    lines[3] = interleave<2, true>(lines[1], lines[3]);
    lines[0] = first;
    lines[1] = second;
}

// A vector whose 16 bytes number p are piece(p).
template <class V, class Piece>
BMM_INLINE V joined_pieces(Piece piece) {
    if constexpr (sizeof(V) == 16) return piece(0);
    if constexpr (sizeof(V) == 32) return join(piece(0), piece(1));
    if constexpr (sizeof(V) == 64) return join(join(piece(0), piece(1)), join(piece(2), piece(3)));
}

// Transposes in pieces: `Read` gives 16 bytes of each source row, and `Write` stores a vector of each
// destination row. Loading straight into a vector's halves leaves only the cheap shuffles within 16 bytes.
template <class T, class Read, class Write>
void transpose_with(const BlockMove& given) {
    using V = typename Write::V;
    constexpr int kSide = 16 / sizeof(T);
    const BlockMove move = given;
    // Pieces of a short side, which has 2 or 3 elements, hold lines 0, 1, last - 1 and last.
    constexpr bool kShortRows = Write::kMost < kSide, kShortColumns = Read::kMost < kSide;
    const int64_t third_row = (kShortRows ? move.rows - 2 : 2) * move.from_row;
    const int64_t third_column = (kShortColumns ? move.columns - 2 : 2) * move.to_row;
    const Read read{move.columns};
    const Write write{move.rows};

    const auto transpose_piece = [&](const char* from, char* to) __attribute__((always_inline)) {
        V lines[kSide];
        BMM_UNROLL for (int i = 0; i < kSide; ++i) {
            const char* row = from + i / 2 * third_row + i % 2 * move.from_row;
            lines[i] = joined_pieces<V>([&](int p) { return read.get(row + p * kSide * move.from_row, 0); });
        }
        transpose_squares(lines);
        BMM_UNROLL for (int i = 0; i < kSide; ++i)
            write.put(to + i / 2 * third_column + i % 2 * move.to_row, 0, lines[i]);
    };
    const int64_t rows = kShortRows ? kSide : move.rows, columns = kShortColumns ? kSide : move.columns;
    for (int64_t row = 0; row < rows; row += kLanesOf<V>) {
        row = row < rows - kLanesOf<V> ? row : rows - kLanesOf<V>;
        const char* from = move.from + row * move.from_row;
        char* to = move.to + row * sizeof(T);
        for (int64_t block = move.count; block > 0; --block, from += move.from_step, to += move.to_step) {
            for_each_piece<kSide>(columns, [&](int64_t column) __attribute__((always_inline)) {
                transpose_piece(opaque(from + column * sizeof(T)), opaque(to + column * move.to_row));
            });
        }
    }
}

template <class T, class Read>
BMM_INLINE void transpose_reading(const BlockMove& move) {
    if (move.rows >= kLanes<T>) return transpose_with<T, Read, WholeVectors<T, 1>>(move);
    if constexpr (kVectorBytes == 64) {
        if (move.rows >= kLanes<T> / 2) return transpose_with<T, Read, OnePiece<T, 32>>(move);
    }
    if constexpr (sizeof(T) == 4) {
        if (move.rows < 4) return transpose_with<T, Read, TwoPieces<T, 8>>(move);
    }
    transpose_with<T, Read, OnePiece<T, 16>>(move);
}

// Picks one column of interleaved rows: from the first two vectors, or from that result and the third.
template <int kColumns, int kColumn, bool kFromThird>
struct ColumnLanes {
    static constexpr int lane(int i, int lanes) {
        const int element = i * kColumns + kColumn;
        if (element < 2 * lanes) return kFromThird ? i : element;
        return kFromThird ? element - lanes : 0;
    }
};

// Transposes rows of two or three elements that follow one another, by loading them as whole vectors.
template <class T, int... kColumn>
void deinterleave(const BlockMove& given, std::integer_sequence<int, kColumn...> /*columns*/) {
    using V = Vector<T>;
    constexpr int kColumns = sizeof...(kColumn);
    const BlockMove move = given;
    for (int64_t block = 0; block < move.count; ++block) {
        for_each_piece<kLanes<T>>(move.rows, [&](int64_t row) __attribute__((always_inline)) {
            const char* const from = move.from + block * move.from_step + row * kColumns * sizeof(T);
            char* const to = move.to + block * move.to_step + row * sizeof(T);
            const V read[] = {load<V>(from + kColumn * sizeof(V))...};
            (store(to + kColumn * move.to_row,
                   shuffle<ColumnLanes<kColumns, kColumn, true>>(
                       shuffle<ColumnLanes<kColumns, kColumn, false>>(read[0], read[1]), read[kColumns - 1])),
             ...);
        });
    }
}

template <class T>
void transpose(const BlockMove& move) {
    if (move.rows >= kLanes<T> && move.from_row == move.columns * int64_t{sizeof(T)}) {
        if (move.columns == 2) return deinterleave<T>(move, std::make_integer_sequence<int, 2>{});
        if (move.columns == 3) return deinterleave<T>(move, std::make_integer_sequence<int, 3>{});
    }
    if constexpr (sizeof(T) == 4) {
        if (move.columns < 4) return transpose_reading<T, TwoPieces<T, 8>>(move);
    }
    transpose_reading<T, OnePiece<T, 16>>(move);
}

// Pieces cannot overlap here, as the straight form is written in place.
template <class T>
void expand_complex(const BlockMove& move, int64_t swapped_offset, Signs signs) {
    using V = Vector<T>;
    const MaskOf<V> straight = sign_bits<V>(signs.straight[0], signs.straight[1]);
    const MaskOf<V> swapped = sign_bits<V>(signs.swapped[0], signs.swapped[1]);
    const int64_t bytes = move.columns * 2 * sizeof(T);
    for_each_row(move, [=](const char* /*from*/, char* row) {
        int64_t at = 0;
        for (; at + kVectorBytes <= bytes; at += kVectorBytes) {
            const V value = load<V>(row + at);
            store(row + at, flip_signs(value, straight));
            store(row + at + swapped_offset, flip_signs(swap_pairs(value), swapped));
        }
        for (; at < bytes; at += 2 * sizeof(T)) {
            const auto [re, im] = load<Complex<T>>(row + at);
            store(row + at, Complex<T>{signs.straight[0] ? -re : re, signs.straight[1] ? -im : im});
            store(row + at + swapped_offset,
                  Complex<T>{signs.swapped[0] ? -im : im, signs.swapped[1] ? -re : re});
        }
    });
}

}  // namespace bmm::cpu::BMM_ISA
