// What both backends must agree on about sums that are too long for one accumulator. Each cuts such a sum
// into spans, and adds the spans' sums in a wider type.
#pragma once

#include <bit>

#include "core/problem/problem.hpp"

namespace bmm {

// The greatest size of a term of two bytes.
BMM_INLINE int64_t largest_integer_term(const Problem& problem) {
    return (problem.a().type == BMM_U8 ? 255 : 128) * (problem.type_of_b() == BMM_U8 ? 255 : 128);
}

// How many such terms an i32 surely holds, and how many an f32 holds exactly.
BMM_INLINE int64_t most_terms_in_i32(const Problem& problem) {
    return INT32_MAX / largest_integer_term(problem);
}
BMM_INLINE int64_t most_integer_terms_in_f32(const Problem& problem) {
    return (1 << 24) / largest_integer_term(problem);
}

// A span of an integer sum has this many terms, which is a power of two.
inline int64_t terms_in_integer_span(const Problem& problem) {
    return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(most_terms_in_i32(problem))));
}

// The type in which the sums of spans are added.
template <class Sum>
using TotalOf = std::conditional_t<std::is_integral_v<Sum>, int64_t,
                                   std::conditional_t<kIsComplex<Sum>, Complex<double>, double>>;

// Counts the terms of a reduced batch too.
inline bool has_more_terms_than(const Problem& problem, int64_t limit) {
    return problem.k > (problem.reduce_rank == 0 ? limit : limit / problem.reduce_count());
}

// The one case in which an integer sum is taken modulo 2^32. A grouped product has an alpha for each group.
BMM_INLINE bool wraps_sums(const Problem& problem, Complex<double> alpha) {
    return problem.c().type == BMM_I32 && alpha.re == 1 && problem.activation == BMM_ACTIVATION_NONE &&
           !problem.has(kScaleA) && !problem.has(kScaleB) && !problem.has(kScaleC);
}

// Whether this is a product of bytes whose scales change within the sum, but so seldom that an f32 would
// round the integers between two changes.
inline bool has_long_integer_blocks(const Problem& problem) {
    if (!problem.has_integer_inputs() || !problem.scales_within_sum()) return false;
    const int64_t most = most_integer_terms_in_f32(problem);
    return (!problem.scale_a_changes_along_k() || problem.block_a[1] > most) &&
           (!problem.scale_b_changes_along_k() || problem.block_b[0] > most) &&
           (problem.reduce_rank == 0 || problem.k > most);
}

// Cuts k into spans of at most `most_terms`. If k is shorter, a span takes whole items of a reduced batch.
struct SpanShape {
    int64_t terms, items;  // in a span
    int64_t per_item;      // spans across k
    int64_t count;
};

inline SpanShape spans_of(const Problem& problem, int64_t most_terms, int64_t most_items) {
    const int64_t per_item = ceil_div(problem.k, most_terms), items = per_item > 1 ? 1 : most_items;
    return {most_terms, items, per_item, per_item * ceil_div(problem.reduce_count(), items)};
}

}  // namespace bmm
