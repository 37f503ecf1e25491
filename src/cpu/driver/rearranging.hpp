// Moves elements of one type between two layouts of up to three axes, in one pass, by the quickest kernel
// that the strides allow.
#pragma once

#include <array>
#include <cstdlib>

#include "cpu/isa/instruction_set.hpp"

namespace bmm::cpu {

// Strides are in bytes.
struct Axis {
    int64_t extent, from, to;
};

// Outermost first.
using Axes = std::array<Axis, 3>;

// Sorts the axes by the destination's strides, and merges those that continue one another on both sides.
// Those that are left over have an extent of 1.
BMM_INLINE Axes simplified(Axes axes, int from_size, int to_size) {
    const auto order = [](Axis& outer, Axis& inner) {
        if (outer.extent != 1 && (inner.extent == 1 || std::abs(outer.to) < std::abs(inner.to)))
            std::swap(outer, inner);
    };
    order(axes[1], axes[2]);
    order(axes[0], axes[1]);
    order(axes[1], axes[2]);
    const auto merge = [](Axis& outer, Axis& inner) {
        if (outer.extent != 1 &&
            (outer.from != inner.extent * inner.from || outer.to != inner.extent * inner.to))
            return false;
        inner.extent *= outer.extent;
        outer = {1, 0, 0};
        return true;
    };
    merge(axes[0], axes[1]);
    if (merge(axes[1], axes[2])) std::swap(axes[0], axes[1]);
    if (axes[2].extent == 1) axes[2] = {1, from_size, to_size};
    return axes;
}

BMM_INLINE int64_t element_count(const Axes& axes) {
    return axes[0].extent * axes[1].extent * axes[2].extent;
}

// For axes whose innermost has adjacent elements on both sides.
BMM_INLINE BlockMove move_of_rows(const char* from, char* to, const Axes& axes) {
    return {from,           to,           axes[1].from, axes[1].to, axes[1].extent, axes[2].extent,
            axes[0].extent, axes[0].from, axes[0].to};
}

// Both take simplified axes.
void rearrange(const InstructionSet& isa, const char* from, char* to, int size, const Axes& axes);
double rearranging_cycles(const InstructionSet& isa, int size, const Axes& axes);

}  // namespace bmm::cpu
