// The launch that writes one panel: a part of A or B, as f32.
#pragma once

#include "core/weights/layout.hpp"
#include "cuda/plan/strided_product.hpp"

namespace bmm::cuda {

// A panel keeps its source's orientation. Its lines are padded to runs of this many elements.
constexpr int kConvertedRun = 4;

struct Conversion {
    struct Direction {
        int first;  // the panel's corner, in the whole matrix
        int64_t stride, scale_stride;
        Reciprocal scale_block;
    };
    struct Dimension {
        Reciprocal extent;
        int64_t stride, scale_stride;
    };

    const void* source;   // at the start of the panel's first matrix
    const float* scales;  // likewise, or null
    float* to;
    bmm_dtype type;
    int length, runs;  // of a line, and of the whole panel
    Reciprocal runs_in_line, lines;
    Direction along, across;  // a line; the lines of packed weights are their columns
    int rank;
    Dimension dimension[BMM_MAX_RANK];  // innermost first
    WeightLayout layout;                // only of packed weights
};

void launch_conversion(Queue& queue, const Conversion& job);

}  // namespace bmm::cuda
