// A readable name for a normalised problem, for the log and as the tuning file's key.
#pragma once

#include <algorithm>
#include <bit>
#include <string>

#include "core/problem/problem.hpp"

namespace bmm {

// For example "4x(128,256,64) a=f32:row:16 b=f32:col:4:shared c=f32:row:16 beta bias". Saved tuning files
// depend on this text: a release may add words for new features, but must not change what it gives today.
std::string signature_of(const Problem& problem);

// The same for products that differ only in sizes that lie within a quarter of an octave.
std::string neighbourhood_of(std::string_view signature);

// Whether one matrix of the operand serves several items of the batch.
bool is_shared(const Problem& problem, Role role);

// Rounding up keeps a power of two apart from the sizes that overflow its tiles.
inline uint64_t rounded_size(uint64_t size) {
    constexpr int kKeptBits = 3;
    const int dropped = std::max(static_cast<int>(std::bit_width(size - 1)) - kKeptBits, 0);
    return (((size - 1) >> dropped) + 1) << dropped;
}

inline uint64_t hash_with_size(uint64_t hash, uint64_t size) {
    return (hash + rounded_size(size)) * 0x9E3779B97F4A7C15;
}

// Of the neighbourhood's sizes alone. The two agree, and the second writes no text.
uint64_t hash_of_neighbourhood(std::string_view signature);
inline uint64_t hash_of_neighbourhood(const Problem& problem) {
    uint64_t hash = 0;
    for (const int64_t size : {problem.batch_count(), problem.m, problem.n, problem.k})
        hash = hash_with_size(hash, size);
    return hash;
}

}  // namespace bmm
