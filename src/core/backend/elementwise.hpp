// Fills and converting copies, defined one element at a time so that every device gives the same values.
#pragma once

#include "core/problem/view.hpp"
#include "core/support/philox.hpp"
#include "core/types/arithmetic.hpp"

namespace bmm {

struct Elementwise {
    enum class Kind : int32_t { kFill, kUniform, kNormal, kCopy };

    Kind kind;
    View destination;
    View source;  // of a copy, with the destination's shape; for other kinds, only its strides are set, to 0
    int64_t count;  // at least 1
    double offset;  // the fill's value, the lowest uniform value, or the mean
    double spread;  // the uniform range's width, or the deviation
    uint64_t seed;
};

// These merge the dimensions that they can, so a contiguous operation has rank 1. The destination is not
// empty.
Elementwise fill_operation(Elementwise::Kind kind, const View& destination, double offset, double spread,
                           uint64_t seed);
Elementwise copy_operation(const View& destination, const View& source);

namespace elementwise {

// For a value that is rounded again: folding the bits that f64 lacks into its last one keeps it off any tie.
BMM_INLINE double round_to_odd(int64_t value) {
    constexpr int64_t kExact = int64_t{1} << 53, kLostBits = 2047;
    if (value >= -kExact && value <= kExact) return static_cast<double>(value);
    return static_cast<double>((value & kLostBits) == 0 ? value : (value & ~kLostBits) | (kLostBits + 1));
}

BMM_INLINE Complex<double> load(const void* data, bmm_dtype type, int64_t at) {
    if (type == BMM_C128) return static_cast<const Complex<double>*>(data)[at];
    if (type == BMM_C64) return convert<Complex<double>>(static_cast<const Complex<float>*>(data)[at]);
    return {load_real(data, type, at), 0};
}

BMM_INLINE void store(void* data, bmm_dtype type, int64_t at, Complex<double> value) {
    const auto store_real = [=](auto stored) {
        static_cast<decltype(stored)*>(data)[at] = convert<decltype(stored)>(value.re);
    };
    switch (type) {
        case BMM_C128: static_cast<Complex<double>*>(data)[at] = value; break;
        case BMM_C64: static_cast<Complex<float>*>(data)[at] = convert<Complex<float>>(value); break;
        case BMM_F64: store_real(double{}); break;
        case BMM_I64: store_real(int64_t{}); break;
        case BMM_F8E8M0: store_real(Float8E8M0{}); break;
        default: with_narrow_type(type, store_real);
    }
}

BMM_INLINE void convert_element(void* to, bmm_dtype to_type, const void* from, bmm_dtype from_type) {
    const bool rounds_twice = from_type == BMM_I64 && to_type != BMM_F64 && to_type != BMM_C128;
    store(to, to_type, 0,
          rounds_twice ? Complex<double>{round_to_odd(*static_cast<const int64_t*>(from)), 0}
                       : load(from, from_type, 0));
}

// Keeps every bit, as a conversion would not for NaNs and large i64 values.
BMM_INLINE void move(void* to, const void* from, bmm_dtype type) {
    const auto move_words = [=](auto word) {
        using Word = decltype(word);
        for (int i = 0; i < size_of(type) / int{sizeof word}; ++i) {
#ifdef __CUDA_ARCH__
            static_cast<Word*>(to)[i] = static_cast<const Word*>(from)[i];
#else
            memcpy(static_cast<char*>(to) + i * sizeof word, static_cast<const char*>(from) + i * sizeof word,
                   sizeof(Word));
#endif
        }
    };
    switch (alignment_of(type)) {
        case 1: move_words(uint8_t{}); break;
        case 2: move_words(uint16_t{}); break;
        case 4: move_words(uint32_t{}); break;
        default: move_words(uint64_t{});
    }
}

BMM_INLINE Complex<double> generate(const Elementwise& operation, int64_t index) {
    if (operation.kind == Elementwise::Kind::kFill) return {operation.offset, 0};
    Complex<double> unit = philox_pair(operation.seed, index);
    if (operation.kind == Elementwise::Kind::kNormal) {
        // Box and Muller's transform.
        const double radius = std::sqrt(-2 * std::log(1 - unit.re));
#ifdef __CUDA_ARCH__
        // sincos would need a stack, and sinpi a table that it reads with ld.global.nc.
        sincospi(2 * unit.im, &unit.im, &unit.re);
        unit = {radius * unit.re, radius * unit.im};
#else
        unit = {radius * std::cos(2 * M_PI * unit.im), radius * std::sin(2 * M_PI * unit.im)};
#endif
    }
    const double re = multiply_add(unit.re, operation.spread, operation.offset);
    const bool floors =
        operation.kind == Elementwise::Kind::kUniform && is_integer(operation.destination.type);
    return {floors ? std::floor(re) : re, multiply_add(unit.im, operation.spread, operation.offset)};
}

}  // namespace elementwise

// Writes the element with this row-major index.
BMM_INLINE void apply(const Elementwise& operation, int64_t index) {
    const View& destination = operation.destination;
    const View& source = operation.source;
    int64_t to = 0, from = 0, rest = index;
    for (int d = destination.rank - 1; d >= 0; --d) {
        const int64_t outer = d == 0 ? 0 : rest / destination.shape[d];
        const int64_t coordinate = rest - outer * destination.shape[d];
        to += coordinate * destination.strides[d];
        from += coordinate * source.strides[d];
        rest = outer;
    }
    if (operation.kind != Elementwise::Kind::kCopy) {
        elementwise::store(destination.data, destination.type, to, elementwise::generate(operation, index));
    } else if (source.type == destination.type) {
        elementwise::move(advance(destination.data, source.type, to), advance(source.data, source.type, from),
                          source.type);
    } else {
        elementwise::convert_element(advance(destination.data, destination.type, to), destination.type,
                                     advance(source.data, source.type, from), source.type);
    }
}

}  // namespace bmm
