// Even cuts of a range of rows, columns or terms.
#pragma once

#include <algorithm>

#include "cpu/driver/item.hpp"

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

    Partition in_parts(int64_t parts) const { return {extent_, unit_, parts}; }

    int64_t extent() const { return extent_; }
    int64_t count() const { return parts_; }
    int64_t most_parts() const { return std::max<int64_t>(1, extent_ / unit_); }
    int64_t largest() const { return largest_; }
    Range operator[](int64_t part) const {
        const int64_t first = (part * size_ + std::min(part, larger_)) * unit_;
        return {first, part + 1 == parts_ ? extent_ - first : (size_ + (part < larger_ ? 1 : 0)) * unit_};
    }

private:
    int64_t extent_ = 0, unit_ = 1, largest_ = 0, parts_ = 1, size_ = 0, larger_ = 0;
};

// Whether equal tasks keep the threads busy for nine tenths of the time.
inline bool divides_well(int64_t tasks, int64_t threads) {
    return threads == 1 || 10 * tasks >= 9 * round_up(tasks, threads);
}

// Into how many parts to cut each item, so that they divide well.
inline int64_t cuts_to_share(int64_t items, int64_t threads) {
    int64_t count = 1;
    while (!divides_well(items * count, threads)) ++count;
    return count;
}

}  // namespace bmm::cpu
