// How the staged and across families cut a batch into chunks, and where a chunk's operands lie.
#pragma once

#include "cpu/driver/epilogue.hpp"

namespace bmm::cpu {

struct CpuKernel;

enum class ChunkOrder {
    kItemByItem,
    kItemsInnermost,
};

// Where the tiles find one of A, B and the sums.
struct ChunkOperand {
    bool is_staged;
    Triple stride;  // in bytes, of items, rows and columns
    int64_t bytes;  // of scratch
};

// It follows from the problem alone, so threads may share out the chunks without changing a bit.
class ChunkPlan {
public:
    // The problem is strided.
    ChunkPlan(const Problem& problem, const Variant& variant, ChunkOrder order);

    // The type in which the tiles sum. Short sums of bytes are exact in floating point.
    static bmm_dtype lane_type_of(const Problem& problem, bmm_dtype sum_type);

    // Of A, B or C in a chunk of `items` and `rows`.
    Triple extents_of(Role role, int64_t items, int64_t rows) const;
    double cycles() const;
    // Plans for one product give the same bits if they agree in this. The first goes by k and the options.
    bool may_sum_by_dots() const;
    bool sums_by_dots() const;

    const Problem& problem;
    const Variant& variant;
    const ChunkOrder order;
    const bmm_dtype lane_type;
    const int along;        // the dimension that chunks are cut from, or -1
    const bool sums_items;  // that dimension is reduced
    const int64_t extent;
    const ItemSteps steps;
    int64_t chunk, band;  // items, and rows of each
    ChunkOperand operand[3];
    // A chunk as a plain product, without its addresses. Items that lie one by one have a kernel for it.
    Problem core;
    const CpuKernel* kernel = nullptr;

private:
    bool is_in_place(Role role) const;
    bool has_items_innermost() const;
    void choose_sizes();
    void lay_out(Role role);
    void describe_core();
    double across_cycles() const;

    double core_cycles_ = 0;
};

}  // namespace bmm::cpu
