// Tensor-core arithmetic, on vectors that each hold one row of an 8 x 8 tile.
#include "instructions/tensor_core.hpp"

#include <cstdio>

#include "formats.hpp"

namespace sim {
namespace {

using Floats [[gnu::vector_size(32)]] = float;
using Integers [[gnu::vector_size(32)]] = int32_t;

// Reorders the raw elements, which are narrower than floats, and then widens them.
template <class T, class Widen>
void widen_as(const void* core, bool k_major, float* __restrict out, Widen widen) {
    constexpr int kColumns = 16 / sizeof(T);
    const auto* elements = static_cast<const T*>(core);
    alignas(32) T transposed[8 * kColumns];
    if (k_major) transpose<kColumns>(std::exchange(elements, transposed), transposed);
    for (int i = 0; i < 8 * kColumns; ++i) out[i] = widen(elements[i]);
}

const Floats& row_of(const Panel<float>& panel, int k) {
    return reinterpret_cast<const Floats*>(panel.values)[k];
}

// Exact for 8-bit integers too, whose 32 products sum to less than 2^24.
void multiply(const Panel<float>& a, const Panel<float>& b, int depth, Floats* tile) {
    Floats rows[8] = {};
    for (int k = 0; k < depth; ++k) {
#pragma GCC unroll 8
        for (int row = 0; row < 8; ++row) rows[row] += a.values[8 * k + row] * row_of(b, k);
    }
    for (int row = 0; row < 8; ++row) tile[row] = rows[row];
}

// Users of Hopper have measured that its fp8 sums align every term to the largest and keep about 14 bits. So
// does this, so that a kernel which never promotes its sums to f32 loses small terms here too.
void add_truncated(const Panel<float>& a, const Panel<float>& b, int depth, const Floats* exact,
                   Floats* sums) {
    constexpr int32_t kExponent = 0x7F800000, kKept = 13 << 23;
    for (int row = 0; row < 8; ++row) {
        Integers largest = reinterpret_cast<Integers>(sums[row]) & kExponent;
        for (int k = 0; k < depth; ++k) {
            const Integers exponent =
                reinterpret_cast<Integers>(a.values[8 * k + row] * row_of(b, k)) & kExponent;
            largest = exponent > largest ? exponent : largest;
        }
        const Integers usable = largest > kKept && largest < kExponent;
        const auto quantum = reinterpret_cast<Floats>(usable ? largest - kKept : 127 << 23);
        const Floats scale = 1 / quantum;
        Integers total = __builtin_convertvector(sums[row] * scale, Integers);
        for (int k = 0; k < depth; ++k)
            total += __builtin_convertvector(a.values[8 * k + row] * row_of(b, k) * scale, Integers);
        sums[row] = usable ? __builtin_convertvector(total, Floats) * quantum : sums[row] + exact[row];
    }
}

template <class T, class Add>
void add_tile(const Warp& warp, const float* tile, const Operand* from, const Operand* to, Add add) {
    alignas(32) static constexpr T kZeros[kLanes] = {};
    const T* even = from != nullptr ? warp.lanes<T>(from[0]) : kZeros;
    const T* odd = from != nullptr ? warp.lanes<T>(from[1]) : kZeros;
    T* const even_out = warp.lanes<T>(to[0]);
    T* const odd_out = warp.lanes<T>(to[1]);
#pragma GCC ivdep
    for (ptrdiff_t lane = 0; lane < kLanes; ++lane) {
        const T first = add(even[lane], tile[2 * lane]), second = add(odd[lane], tile[2 * lane + 1]);
        even_out[lane] = first;
        odd_out[lane] = second;
    }
}

}  // namespace

void widen_core(const void* core, Type type, bool k_major, float* out) {
    switch (type.kind) {
        case Kind::kFloat:
            return widen_as<uint16_t>(core, k_major, out, [](uint16_t x) { return from_half(x); });
        case Kind::kBf16:
            return widen_as<uint16_t>(core, k_major, out, [](uint16_t x) { return from_bfloat(x); });
        case Kind::kE4m3:
            return widen_as<uint8_t>(core, k_major, out, [](uint8_t x) { return from_e4m3(x); });
        case Kind::kE5m2:
            return widen_as<uint8_t>(core, k_major, out, [](uint8_t x) { return from_e5m2(x); });
        case Kind::kSigned:
            return widen_as<uint8_t>(core, k_major, out,
                                     [](uint8_t x) -> float { return static_cast<int8_t>(x); });
        case Kind::kUnsigned:
            return widen_as<uint8_t>(core, k_major, out, [](uint8_t x) -> float { return x; });
        // The unit ignores the low bits of a tf32 operand, and does not round.
        default:
            return widen_as<uint32_t>(core, k_major, out,
                                      [](uint32_t x) { return std::bit_cast<float>(x & ~0x1FFFU); });
    }
}

void accumulate(const Warp& warp, const Panel<float>& a, const Panel<float>& b, int depth, Sum sum,
                const Operand* from, const Operand* to) {
    Floats rows[8];
    multiply(a, b, depth, rows);
    const auto* tile = reinterpret_cast<const float*>(rows);
    switch (sum) {
        case Sum::kF32: return add_tile<float>(warp, tile, from, to, [](float c, float p) { return c + p; });
        case Sum::kS32:
            return add_tile<uint32_t>(warp, tile, from, to,
                                      [](uint32_t c, float p) { return c + static_cast<int32_t>(p); });
        case Sum::kS32Saturating:
            return add_tile<int32_t>(warp, tile, from, to, [](int32_t c, float p) -> int32_t {
                return std::clamp<int64_t>(int64_t{c} + static_cast<int32_t>(p), INT32_MIN, INT32_MAX);
            });
        case Sum::kF16:
            for (int i = 0; i < 64; ++i) {
                const float c = from != nullptr ? from_half(warp.lanes<uint16_t>(from[0])[i]) : 0;
                warp.lanes<uint16_t>(to[0])[i] = narrow(c + tile[i], kHalf);
            }
            return;
        case Sum::kHopperFp8: {
            Floats sums[8] = {};
            auto* flat = reinterpret_cast<float*>(sums);
            for (int i = 0; from != nullptr && i < 64; ++i) flat[i] = warp.lanes<float>(from[i % 2])[i / 2];
            add_truncated(a, b, depth, rows, sums);
            return add_tile<float>(warp, flat, nullptr, to, [](float, float total) { return total; });
        }
    }
}

MmaShape take_shape(Decoder& d) {
    MmaShape shape{};
    const std::string name(d.take_prefixed("m"));
    // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): four digits cannot overflow
    d.check(std::sscanf(name.c_str(), "m%4dn%4dk%4d", &shape.m, &shape.n, &shape.k) == 3,
            "the shape is missing");
    return shape;
}

Sum take_sum(Decoder& d, Type accumulator) {
    if (accumulator == kS32) return d.take("satfinite") ? Sum::kS32Saturating : Sum::kS32;
    return accumulator == kF16 ? Sum::kF16 : Sum::kF32;
}

}  // namespace sim
