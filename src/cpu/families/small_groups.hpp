// Groups that take less time than choosing a kernel would. They go straight to the direct family's tiles, and
// a run of ragged ones shares its packing and its epilogue.
#pragma once

#include "cpu/families/family.hpp"

namespace bmm::cpu {

class SmallGroups {
public:
    SmallGroups(const Problem& uneven, const Variant& variant);

    // Runs groups from `first` on, and returns the first that is not small, or else `end`. Which are small
    // follows from each group alone.
    int64_t run(int64_t first, int64_t end) const;

private:
    class Runner;

    struct Sizes {
        int64_t m, n, k, count;
    };

    Sizes sizes_of(int64_t group) const;
    bool is_small(const Sizes& sizes) const;
    const Variant& tiles_for(int64_t n, int64_t k) const;

    Problem problem_;  // never ragged in n
    Variant of_sums_;
    const Variant *outer_ = nullptr, *dot_ = nullptr;  // without the first, no group is small
    int64_t most_terms_ = 0;
    bool clears_empty_sums_ = false;  // sums of 0 give the result of a group that has no terms
};

}  // namespace bmm::cpu
