// The blocked driver, which runs a product of any size by a plan. blocking.cpp makes the plans.
#pragma once

#include "cpu/family.hpp"

namespace bmm::cpu {

// Cuts an extent into nearly equal parts at multiples of `unit`. The last part takes the remainder, so none
// is smaller than a unit unless the extent is.
class Partition {
public:
    Partition() = default;
    Partition(int64_t extent, int64_t unit, int64_t parts) : extent_(extent), unit_(unit), largest_(extent) {
        const int64_t units = parts > 1 ? extent / unit : 0;
        if (units <= 1) return;
        parts_ = std::min(parts, units);
        size_ = units / parts_;
        larger_ = units % parts_;
        largest_ = std::max((*this)[0].size, (*this)[parts_ - 1].size);
    }

    // Parts of less than `size` + `unit`.
    static Partition by_size(int64_t extent, int64_t unit, int64_t size) {
        return {extent, unit,
                extent <= size ? 1 : ceil_div(extent / unit, std::max<int64_t>(1, size / unit))};
    }

    int64_t count() const { return parts_; }
    int64_t largest() const { return largest_; }
    Range operator[](int64_t part) const {
        const int64_t first = (part * size_ + std::min(part, larger_)) * unit_;
        return {first, part + 1 == parts_ ? extent_ - first : (size_ + (part < larger_ ? 1 : 0)) * unit_};
    }

private:
    int64_t extent_ = 0, unit_ = 1, largest_ = 0, parts_ = 1, size_ = 0, larger_ = 0;
};

// Sizes count elements. Only `depth` and `pieces` can affect a result's bits, and they follow from the shape.
struct Blocking {
    const TileSet* tiles;
    bool packs_a, packs_b;
    bool prefetches_a, prefetches_b;
    int64_t tile_columns;             // the width of B's panels, and the unit in which columns are cut
    int64_t slab_rows;                // these rows of A stay in L1 while a block of B passes
    int64_t block_columns;            // a block of B stays in L2 while the slabs pass
    Partition depth;                  // of k
    int64_t pieces;                   // ranges of the sum that are computed apart, and then added in order
    int64_t task_rows, task_columns;  // the most in one thread's task
};

// The scratch for each of a task's packed A, packed B and sums, and for all the pieces' sums.
constexpr int64_t kPackedABytes = 1536 << 10, kPackedBBytes = 1 << 20, kSumsBytes = 2560 << 10,
                  kPiecesBytes = 1 << 20;

void run_blocked(const Problem& problem, const Variant& variant, const Blocking& blocking,
                 const Launch& launch);

}  // namespace bmm::cpu
