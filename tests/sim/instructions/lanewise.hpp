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

// Turns 8 rows of kColumns into kColumns rows of 8.
template <int kColumns, class T>
void transpose(const T* __restrict from, T* __restrict to) {
    for (int column = 0; column < kColumns; ++column) {
        for (int row = 0; row < 8; ++row) to[8 * column + row] = from[kColumns * row + column];
    }
}

namespace detail {

// A bool is a predicate, whose lanes are the bits of one word.
template <class T>
struct Input {
    const Slot<T>* values;
    Input(const Warp& warp, Operand operand) : values(warp.lanes<Slot<T>>(operand)) {}
    T operator[](int lane) const { return static_cast<T>(values[lane]); }
};

inline constexpr auto kLaneBits = [] {
    std::array<Mask, kLanes> bits{};
    for (int lane = 0; lane < kLanes; ++lane) bits[lane] = Mask{1} << lane;
    return bits;
}();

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
        Mask result = 0;
        for (int lane = 0; lane < kLanes; ++lane) result |= kLaneBits[lane] & -Mask{F{}(inputs[lane]...)};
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
