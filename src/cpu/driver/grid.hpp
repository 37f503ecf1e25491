// Cuts a product's output into tasks that share nothing: a pure function of its shape and the number of
// threads.
#pragma once

#include "cpu/driver/partition.hpp"

namespace bmm::cpu {

// Each sheet is cut alike. A sheet is one item of a batch, or one piece of an item's sum.
struct Grid {
    struct Task {
        int64_t sheet;
        Range rows, columns;
    };

    int64_t sheets = 1;
    Partition rows{}, columns{};

    int64_t task_count() const { return sheets * rows.count() * columns.count(); }
    // Columns change fastest.
    Task operator[](int64_t task) const {
        const int64_t band = task / columns.count();
        return {band / rows.count(), rows[band % rows.count()], columns[task % columns.count()]};
    }
};

// Besides its outputs, a task fetches or packs a line of A for each row, and one of B for each column. These
// are the costs of a line, in outputs.
constexpr double kCostToFetch = 16, kCostToPack = 32;
struct LineCosts {
    double row = kCostToFetch, column = kCostToFetch;
};

// The cheapest grid that is at least as fine as `least`. If the shape allows, no thread gets over a tenth
// more than its share.
Grid cut_for_threads(const Grid& least, int64_t threads, LineCosts costs = {});

}  // namespace bmm::cpu
