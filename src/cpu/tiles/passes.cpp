// Kernels that move elements between awkward layouts, and the table of all the passes.
#include "cpu/isa/masks.hpp"
#include "cpu/tiles/moves.hpp"
#include "cpu/tiles/pass_contract.hpp"

namespace bmm::cpu::BMM_ISA {

void f64_to_odd_f32(const BlockMove& move);
void scale_f32(const Scaling& given);
BlockKernel across_kernel(bmm_dtype type);
BlockKernel square_kernel(bmm_dtype type, int64_t size);

namespace {

// Interleaving the first half of a square's lines with the second, once for each bit of their number,
// transposes it.
template <class T, int kBytes>
BMM_INLINE void transpose_narrow_piece(const char* from, int64_t from_row, char* to, int64_t to_row) {
    using V = Vector<T, kBytes>;
    constexpr int kSide = 16 / sizeof(T);
    V lines[kSide], mixed[kSide];
    BMM_UNROLL for (int i = 0; i < kSide; ++i, from = opaque(from + from_row)) {
        lines[i] = (V)joined_pieces<Vector<float, kBytes>>(
            [&](int p) { return load<Vector<float, 16>>(from + p * kSide * from_row); });
    }
    BMM_UNROLL for (int done = 1; done < kSide; done *= 2) {
        BMM_UNROLL for (int i = 0; i < kSide / 2; ++i) {
            mixed[2 * i] = interleave<1, false>(lines[i], lines[i + kSide / 2]);
            mixed[2 * i + 1] = interleave<1, true>(lines[i], lines[i + kSide / 2]);
        }
        BMM_UNROLL for (int i = 0; i < kSide; ++i) lines[i] = mixed[i];
    }
    BMM_UNROLL for (int i = 0; i < kSide; ++i, to = opaque(to + to_row)) store(to, lines[i]);
}

// Calls action(at) as for_each_piece() does, from one place.
template <int kPiece, class Action>
BMM_INLINE void for_each_large_piece(int64_t extent, Action action) {
    for (int64_t at = 0; at < extent; at += kPiece) action(at < extent - kPiece ? at : extent - kPiece);
}

template <class T, int kBytes = (kVectorBytes < 32 ? kVectorBytes : 32)>
void transpose_narrow(const BlockMove& given) {
    constexpr int kRows = kBytes / sizeof(T);
    if constexpr (kBytes > 16) {
        if (given.rows < kRows) return transpose_narrow<T, 16>(given);
    }
    const BlockMove move = given;
    for (int64_t block = 0; block < move.count; ++block) {
        for_each_large_piece<kRows>(move.rows, [&](int64_t row) {
            for_each_large_piece<16 / sizeof(T)>(move.columns, [&](int64_t column) {
                transpose_narrow_piece<T, kBytes>(
                    move.from + block * move.from_step + row * move.from_row + column * sizeof(T),
                    move.from_row, move.to + block * move.to_step + column * move.to_row + row * sizeof(T),
                    move.to_row);
            });
        });
    }
}

// Picks one vector of interleaved rows: from the first two rows, or from that result and the third.
template <int kRows, int kVector, bool kFromThird>
struct InterleavedLanes {
    static constexpr int lane(int i, int lanes) {
        const int row = (kVector * lanes + i) % kRows, column = (kVector * lanes + i) / kRows;
        if (row < 2) return kFromThird ? i : row * lanes + column;
        return kFromThird ? lanes + column : 0;
    }
};

template <class T, int... kRow>
void interleave_rows(const BlockMove& given, std::integer_sequence<int, kRow...> /*rows*/) {
    using V = Vector<T>;
    constexpr int kRows = sizeof...(kRow);
    const BlockMove move = given;
    for (int64_t block = 0; block < move.count; ++block) {
        for_each_piece<kLanes<T>>(move.columns, [&](int64_t column) __attribute__((always_inline)) {
            const char* const from = move.from + block * move.from_step + column * sizeof(T);
            char* const to = move.to + block * move.to_step + column * kRows * sizeof(T);
            const V read[] = {load<V>(from + kRow * move.from_row)...};
            (store(to + kRow * sizeof(V),
                   shuffle<InterleavedLanes<kRows, kRow, true>>(
                       shuffle<InterleavedLanes<kRows, kRow, false>>(read[0], read[1]), read[kRows - 1])),
             ...);
        });
    }
}

template <class T>
void interleave_rows(const BlockMove& move) {
    move.rows == 2 ? interleave_rows<T>(move, std::make_integer_sequence<int, 2>{})
                   : interleave_rows<T>(move, std::make_integer_sequence<int, 3>{});
}

template <class Action>
BMM_INLINE void for_each_window(const WindowMove::Loop& loop, const char* from, char* to, Action action) {
    for (int64_t i = 0; i + 1 < loop.count; ++i) action(from + i * loop.from_step, to + i * loop.to_step);
    action(from + loop.from_last, to + loop.to_last);
}

template <int kUnitBytes>
void move_windows(const WindowMove& move) {
    const WindowMove::Loop outer = move.loop[0], middle = move.loop[1], inner = move.loop[2];
    const uint32_t reads = move.reads, writes = move.writes;
    const auto picks = load<UnitPicks>(move.picks);
    for_each_window(outer, move.from, move.to, [&](const char* from_plane, char* to_plane) {
        for_each_window(middle, from_plane, to_plane, [&](const char* from_line, char* to_line) {
            for_each_window(inner, from_line, to_line, [&](const char* from, char* to) {
                move_units<kUnitBytes>(from, reads, to, writes, picks);
            });
        });
    });
}

template <int kUnitBytes>
constexpr void (*window_kernel())(const WindowMove&) {
    if constexpr (kHasMasks) return move_windows<kUnitBytes>;
    return nullptr;
}

template <bool kGathers, int kPiece = kVectorBytes>
void move_listed(const BlockMove& given, void* const* list, int64_t readable) {
    if constexpr (kPiece > 1) {
        if (given.columns < kPiece) return move_listed<kGathers, kPiece / 2>(given, list, readable);
    }
    constexpr int64_t kItemsOfLead = 12, kMostLeadBytes = 512;
    const BlockMove move = given;
    const int64_t span = (move.rows - 1) * (kGathers ? move.from_row : move.to_row) + move.columns,
                  lead_bytes = span < kMostLeadBytes ? span : kMostLeadBytes;
    for (int64_t item = 0; item < move.count; ++item) {
        const auto* const ahead =
            static_cast<const char*>(list[item + kItemsOfLead < readable ? item + kItemsOfLead : item]);
        for (int64_t at = 0; at < lead_bytes; at += kCacheLine) __builtin_prefetch(ahead + at);
        __builtin_prefetch(ahead + lead_bytes - 1);
        const char* from =
            kGathers ? static_cast<const char*>(list[item]) : move.from + item * move.from_step;
        char* to = kGathers ? move.to + item * move.to_step : static_cast<char*>(list[item]);
        for (int64_t row = 0; row < move.rows; ++row, from += move.from_row, to += move.to_row) {
            for_each_piece<kPiece>(
                move.columns, [=](int64_t at) { store(to + at, load<Vector<char, kPiece>>(from + at)); });
        }
    }
}

}  // namespace

extern const PassKernels kPassKernels;
constinit const PassKernels kPassKernels{{transpose_narrow<uint8_t>, transpose_narrow<uint16_t>},
                                         {interleave_rows<float>, interleave_rows<double>},
                                         {window_kernel<1>(), window_kernel<2>()},
                                         move_listed<true>,
                                         move_listed<false>,
                                         f64_to_odd_f32,
                                         scale_f32,
                                         across_kernel,
                                         square_kernel};

}  // namespace bmm::cpu::BMM_ISA
