#include "cpu/driver/rearranging.hpp"

#include <algorithm>
#include <bit>

#include "cpu/tiles/pass_contract.hpp"

namespace bmm::cpu {
namespace {

constexpr int kSquareBytes = 16;  // a side of the squares in which blocks are transposed

enum class Method { kRows, kSpreading, kTransposing, kInterleaving, kWindows, kElements };

struct Way {
    Method method;
    double cycles;
    int turned = 0;          // the axis along which the source's elements are adjacent
    int64_t window[3] = {};  // elements along each axis

    void keep_if_better(const Way& other) {
        if (other.cycles < cycles) *this = other;
    }
};

double real(int64_t count) {
    return static_cast<double>(count);
}

// `unit` is a power of two.
int64_t pieces_of(int64_t extent, uint64_t unit) {
    return static_cast<int64_t>((extent + unit - 1) >> std::countr_zero(unit));
}

Way transposing(const InstructionSet& isa, int size, const Axes& axes, int turned) {
    constexpr double kPerInterleavedVector = 2, kPerVector = 0.6, kPerSquare = 0.6;
    const int shift = std::countr_zero(static_cast<unsigned>(size));
    const int64_t rows = axes[2].extent, columns = axes[turned].extent, lanes = isa.vector_bytes >> shift,
                  side = kSquareBytes >> shift;
    if (size == 16 || (size < 4 && std::min(rows, columns) < side)) return {Method::kElements, INFINITY};
    const double interleaved = kPerInterleavedVector * real(pieces_of(element_count(axes), lanes));
    if (size >= 4 && rows <= 3 && columns >= lanes && axes[turned].to == rows * size)
        return {Method::kInterleaving, interleaved, turned};
    if (size >= 4 && columns <= 3 && rows >= lanes && axes[2].from == columns * size)
        return {Method::kTransposing, interleaved, turned};
    const auto height = std::bit_floor(static_cast<uint64_t>(std::clamp(rows, side, lanes)));
    const int64_t vectors =
        axes[1 - turned].extent * pieces_of(rows, height) * pieces_of(columns, side) * side;
    return {Method::kTransposing, real(vectors) * (kPerVector + kPerSquare * real(pieces_of(height, side))),
            turned};
}

// A window takes as much as it can of the axis with the shortest strides, and then of the next.
Way by_windows(int size, const Axes& axes) {
    constexpr double kToStart = 120, kPerWindow = 2;
    const auto reach = [&](int axis) { return std::max(std::abs(axes[axis].from), std::abs(axes[axis].to)); };
    int order[] = {2, 1, 0};
    for (const int i : {0, 1, 0}) {
        if (reach(order[i]) > reach(order[i + 1])) std::swap(order[i], order[i + 1]);
    }
    Way way{Method::kWindows, kPerWindow};
    int from_room = kWindowUnits * std::min(size, 2) - size, to_room = from_room;
    for (const int axis : order) {
        const int64_t extent = axes[axis].extent, from = std::abs(axes[axis].from),
                      to = std::abs(axes[axis].to);
        int64_t more = from > from_room || to > to_room ? 0 : extent - 1;
        if (more * from > from_room) more = from_room / static_cast<int>(from);
        if (more * to > to_room) more = to_room / static_cast<int>(to);
        way.window[axis] = more + 1;
        from_room -= static_cast<int>(more * from);
        to_room -= static_cast<int>(more * to);
        way.cycles *= real(more == 0 ? extent : ceil_div(extent, more + 1));
    }
    way.cycles += kToStart;
    return way;
}

BMM_INLINE Way best_way(const InstructionSet& isa, int size, const Axes& axes) {
    constexpr double kPerRow = 1.5, kPerVector = 1.3, kToSpreadRow = 4, kFewCycles = 150;
    constexpr int64_t kLongSide = 8;
    const Axis& inner = axes[2];
    const int64_t bytes = inner.extent * size;
    const double rows = real(axes[0].extent * axes[1].extent);
    Way way{Method::kElements, rows * (kPerRow + real(inner.extent))};
    if (inner.to == size && inner.from == size) {
        way = {Method::kRows, rows * (kPerRow + kPerVector * real(pieces_of(bytes, isa.vector_bytes) - 1))};
        if (bytes > kSquareBytes * 2) return way;
    } else if (inner.to == size && inner.from == 0) {
        way.keep_if_better({Method::kSpreading, rows * (kToSpreadRow + real(bytes / kSquareBytes))});
    } else if (inner.to == size) {
        for (const int turned : {1, 0}) {
            if (axes[turned].from != size) continue;
            way.keep_if_better(transposing(isa, size, axes, turned));
            if (std::min(inner.extent, axes[turned].extent) >= 2 * kLongSide) return way;
        }
    }
    if (way.cycles > kFewCycles && isa.passes->move_windows[0] != nullptr)
        way.keep_if_better(by_windows(size, axes));
    return way;
}

// The innermost loop is the last axis, unless that is much too short for one.
template <class Loop>
void lengthen_inner_loop(Loop* loops, int64_t Loop::* count) {
    constexpr int64_t kShort = 4;
    for (const int other : {1, 0}) {
        if (loops[2].*count < kShort && loops[other].*count > loops[2].*count)
            std::swap(loops[other], loops[2]);
    }
}

void move_windows(const InstructionSet& isa, const char* from, char* to, int size, const Axes& axes,
                  const int64_t (&window)[3]) {
    const int shift = size == 1 ? 0 : 1, units = size >> shift;
    WindowMove move{from, to, {}, 0, 0, {}};
    // Where the window's first element lies in it, which is not its start if a stride is negative.
    int64_t from_first = 0, to_first = 0;
    for (int a = 0; a < 3; ++a) {
        const auto [extent, from_stride, to_stride] = axes[a];
        const int64_t last = extent - window[a];
        move.loop[a] = {window[a] == 1 ? extent : ceil_div(extent, window[a]), window[a] * from_stride,
                        window[a] * to_stride, last * from_stride, last * to_stride};
        from_first -= (window[a] - 1) * std::min<int64_t>(from_stride, 0);
        to_first -= (window[a] - 1) * std::min<int64_t>(to_stride, 0);
    }
    move.from -= from_first;
    move.to -= to_first;
    uint32_t reads = 0, writes = 0;
    const uint32_t element = (1U << units) - 1;
    for (int64_t i = 0; i < window[0]; ++i) {
        for (int64_t j = 0; j < window[1]; ++j) {
            for (int64_t l = 0; l < window[2]; ++l) {
                const int64_t source =
                                  (from_first + i * axes[0].from + j * axes[1].from + l * axes[2].from) >>
                                  shift,
                              target = (to_first + i * axes[0].to + j * axes[1].to + l * axes[2].to) >> shift;
                reads |= element << source;
                writes |= element << target;
                for (int unit = 0; unit < units; ++unit)
                    move.picks[target + unit] = static_cast<uint16_t>(source + unit);
            }
        }
    }
    move.reads = reads;
    move.writes = writes;
    lengthen_inner_loop(move.loop, &WindowMove::Loop::count);
    isa.passes->move_windows[shift](move);
}

template <int kSize>
void move_elements(const char* from, char* to, Axes axes, bool spreads) {
    if (!spreads) lengthen_inner_loop(axes.data(), &Axis::extent);
    const auto [outer, middle, inner] = axes;
    for (int64_t i = 0; i < outer.extent; ++i) {
        for (int64_t j = 0; j < middle.extent; ++j) {
            const char* const source = from + i * outer.from + j * middle.from;
            char* const target = to + i * outer.to + j * middle.to;
            if (spreads) {
                char element[kSize];
                memcpy(element, source, kSize);
                for (int64_t l = 0; l < inner.extent; ++l) memcpy(target + l * kSize, element, kSize);
                continue;
            }
#pragma GCC unroll 4
            for (int64_t l = 0; l < inner.extent; ++l)
                memcpy(target + l * inner.to, source + l * inner.from, kSize);
        }
    }
}

}  // namespace

void rearrange(const InstructionSet& isa, const char* from, char* to, int size, const Axes& axes) {
    const Way way = best_way(isa, size, axes);
    const int shift = std::countr_zero(static_cast<unsigned>(size));
    if (way.method == Method::kRows) {
        BlockMove move = move_of_rows(from, to, axes);
        move.columns *= size;
        return isa.copy_bytes(move);
    }
    if (way.method == Method::kWindows) return move_windows(isa, from, to, size, axes, way.window);
    if (way.method == Method::kTransposing || way.method == Method::kInterleaving) {
        const Axis &turned = axes[way.turned], &repeated = axes[1 - way.turned];
        const MoveKernel kernel = way.method == Method::kInterleaving ? isa.passes->interleave[size / 8]
                                  : size < 4                          ? isa.passes->transpose_narrow[shift]
                                                                      : isa.real(size).transpose;
        return kernel({from, to, axes[2].from, turned.to, axes[2].extent, turned.extent, repeated.extent,
                       repeated.from, repeated.to});
    }
    static constexpr decltype(&move_elements<1>) kBySize[] = {
        move_elements<1>, move_elements<2>, move_elements<4>, move_elements<8>, move_elements<16>};
    kBySize[shift](from, to, axes, way.method == Method::kSpreading);
}

double rearranging_cycles(const InstructionSet& isa, int size, const Axes& axes) {
    return best_way(isa, size, axes).cycles;
}

}  // namespace bmm::cpu
