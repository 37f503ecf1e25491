// Makes a handler from a function of one lane's values. The loop over the lanes vectorises.
#pragma once

#include <type_traits>
#include <utility>

#include "instructions/rules.hpp"
#include "machine/state.hpp"

namespace sim {

// How a register holds one lane's value.
template <class T>
using Slot = std::conditional_t<sizeof(T) < 4, uint32_t, T>;

inline constexpr auto kLaneBits = [] {
    std::array<Mask, kLanes> bits{};
    for (int lane = 0; lane < kLanes; ++lane) bits[lane] = Mask{1} << lane;
    return bits;
}();

template <class Condition>
[[gnu::always_inline]] inline Mask lanes_where(Condition holds) {
    Mask lanes = 0;
    for (int lane = 0; lane < kLanes; ++lane) lanes |= kLaneBits[lane] & -Mask{holds(lane)};
    return lanes;
}

// Copies the masked lanes of `from`, which holds 32 values of `bytes` each.
void merge_lanes(void* to, const void* from, Mask mask, size_t bytes);

template <class T>
void write_lanes(const Warp& warp, Operand operand, const T* values, Mask mask) {
    if (mask == kAllLanes) {
        std::memcpy(warp.lanes<T>(operand), values, kLanes * sizeof(T));
    } else {
        merge_lanes(warp.lanes<T>(operand), values, mask, sizeof(T));
    }
}

// Turns 8 rows of kColumns into kColumns rows of 8. Interleaving the upper rows with the lower rotates the
// bits of each element's index by one, so three rounds move the row's bits to the bottom.
template <int kColumns, class T>
[[gnu::always_inline]] inline void transpose(const T* from, T* to) {
    using Row [[gnu::vector_size(kColumns * sizeof(T)), gnu::aligned(1)]] = T;
    const auto interleave = []<int... I>(const Row* in, Row* out, std::integer_sequence<int, I...>) {
#pragma GCC unroll 4
        for (ptrdiff_t i = 0; i < 4; ++i) {
            out[2 * i] = __builtin_shufflevector(in[i], in[i + 4], (I / 2 + I % 2 * kColumns)...);
            out[2 * i + 1] =
                __builtin_shufflevector(in[i], in[i + 4], ((I + kColumns) / 2 + I % 2 * kColumns)...);
        }
    };
    constexpr auto kIndices = std::make_integer_sequence<int, kColumns>();
    Row once[8], twice[8];
    interleave(reinterpret_cast<const Row*>(from), once, kIndices);
    interleave(once, twice, kIndices);
    interleave(twice, reinterpret_cast<Row*>(to), kIndices);
}

namespace detail {

// A bool is a predicate, whose lanes are the bits of one word.
template <class T>
struct Input {
    const Slot<T>* values;
    Input(const Warp& warp, Operand operand) : values(warp.lanes<Slot<T>>(operand)) {}
    T operator[](int lane) const { return static_cast<T>(values[lane]); }
};

template <>
struct Input<bool> {
    Mask bits;
    Input(const Warp& warp, Operand operand) : bits(warp.predicate(operand)) {}
    bool operator[](int lane) const { return (bits & kLaneBits[lane]) != 0; }
};

template <class F, class R, class... Inputs>
[[gnu::always_inline]] inline void apply(Warp& warp, const Instruction& instruction, Mask mask,
                                         Inputs... inputs) {
    if constexpr (std::is_same_v<R, bool>) {
        const Mask result = lanes_where([=](int lane) { return F{}(inputs[lane]...); });
        warp.set_predicate(instruction.op[0], result ^ instruction.options<Mask>(), mask);
    } else {
        alignas(32) Slot<R> partial[kLanes];
        Slot<R>* const destination = warp.lanes<Slot<R>>(instruction.op[0]);
        Slot<R>* const out = mask == kAllLanes ? destination : partial;
        // A destination is either one of the sources or apart from them all.
#pragma GCC ivdep
        for (int lane = 0; lane < kLanes; ++lane) out[lane] = F{}(inputs[lane]...);
        if (mask != kAllLanes) merge_lanes(destination, partial, mask, sizeof(Slot<R>));
    }
}

template <class F, class R, class... A>
Handler handler_for(R (F::*)(A...) const) {
    return []<size_t... I>(std::index_sequence<I...>) -> Handler {
        return [](Warp& warp, const Instruction& instruction, Mask mask) {
            apply<F, R>(warp, instruction, mask, Input<A>(warp, instruction.op[I + 1])...);
        };
    }(std::index_sequence_for<A...>{});
}

}  // namespace detail

// Operand 0 is the result, and the rest are the arguments. The function runs on inactive lanes too, so it
// must accept any bits. A predicate result is inverted in the lanes of the instruction's options.
template <class F>
Handler lanewise(F) {
    return detail::handler_for(&F::operator());
}

// Each of these calls `make` with a zero of the host type that stands for `type`.
template <class Make>
Handler by_width(Type type, Make make) {
    return type.bits == 64 ? make(uint64_t{}) : make(uint32_t{});
}

template <class Make>
Handler by_integer(Type type, Make make) {
    if (!type.is_signed()) return by_width(type, make);
    return type.bits == 64 ? make(int64_t{}) : make(int32_t{});
}

template <class Make>
Handler by_float(Type type, Make make) {
    return type.bits == 64 ? make(double{}) : make(float{});
}

}  // namespace sim
