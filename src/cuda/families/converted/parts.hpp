// Cuts a product into parts whose inputs fit in scratch as f32, and states each as a product of two f32.
//
// It cuts the output's batch dimensions, rows and columns, which are the axes here, and never a sum. Parts
// are numbered along the axes in that order, with the columns innermost.
#pragma once

#include <array>

#include "cuda/families/converted/conversion.hpp"

namespace bmm::cuda {

class ConvertedParts {
public:
    explicit ConvertedParts(const Problem& problem);

    // Whether A or B gets a panel. It is otherwise read where it lies.
    bool converts(Role input) const;
    // Along a batch dimension, a reduced one too.
    bool panel_varies(Role input, int dimension) const;

    // If not, no cut is small enough, and nothing below may be asked.
    bool fit() const { return bytes(kA) + bytes(kB) <= kMostScratchBytes; }
    int64_t scratch_bytes() const { return static_cast<int64_t>(bytes(kA) + bytes(kB)); }
    // Of the input's largest panel.
    double bytes(Role input) const;

    int64_t count() const { return parts_within(-1); }
    // So many parts in a row share a panel.
    int64_t parts_for_panel(Role input) const;

    Conversion conversion(Role input, int64_t part, void* scratch) const;
    Problem product(int64_t part, void* scratch) const;

private:
    using ForEachAxis = std::array<int64_t, BMM_MAX_RANK + 2>;
    struct Box {
        ForEachAxis first, size;
    };

    int axes() const { return problem_.batch_rank + 2; }
    int axis_of_lines(Role input) const { return problem_.batch_rank + (input == kA ? 0 : 1); }
    int rank() const { return problem_.batch_rank + problem_.reduce_rank; }
    int64_t items_along(int dimension, const ForEachAxis& size) const;
    bool scales_panel(Role input) const;
    bool is_along_k(Role input) const;
    int64_t lines_for_scale(Role input) const;
    bool halve(Role input);
    int64_t parts_within(int axis) const;
    Box box_of(int64_t part) const;
    void* item_at(Role role, const Box& box) const;
    float* panel_in(void* scratch, Role input) const;
    void narrow(Problem& part, const Box& box) const;
    void read_from_panel(Problem& part, Role input, const Box& box, void* scratch) const;

    const Problem& problem_;
    ForEachAxis extent_{}, step_{};
};

}  // namespace bmm::cuda
