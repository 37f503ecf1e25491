// The arithmetic that mma and wgmma share.
//
// Their unit is the core matrix: 8 rows of 16 bytes (32 for f64). A fragment register, read as memory, is
// exactly one, because lane 4g + t holds quarter t of row g. An 8 x 8 tile of sums, read row by row, likewise
// alternates between two accumulator registers, because lane 4g + t holds columns 2t and 2t + 1 of row g.
#pragma once

#include "instructions/lanewise.hpp"

namespace sim {

constexpr int kMaxDepth = 32;

// Eight rows of A or columns of B, as values[k][8].
template <class T>
struct Panel {
    alignas(32) T values[8 * kMaxDepth];
};

// How many K indices one core matrix covers.
inline int core_depth(Type type) {
    return type == kF64 ? 4 : 128 / type.bits;
}

// Widens a core matrix into a panel's values. Its rows are K indices unless it is K-major.
void widen_core(const void* core, Type type, bool k_major, float* out);

// How a tensor core sums, which depends on the type of its accumulators.
enum class Sum : uint8_t { kF32, kF16, kS32, kS32Saturating, kHopperFp8 };

// to = from + A x B, for one 8 x 8 tile. Each side is two registers, or one of f16 pairs; a null `from` is
// zero.
void accumulate(const Warp& warp, const Panel<float>& a, const Panel<float>& b, int depth, Sum sum,
                const Operand* from, const Operand* to);

struct MmaShape {
    int m, n, k;
};

MmaShape take_shape(Decoder& d);
Sum take_sum(Decoder& d, Type accumulator);

}  // namespace sim
