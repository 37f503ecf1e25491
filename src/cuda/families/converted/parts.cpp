#include "cuda/families/converted/parts.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "core/problem/normalise.hpp"
#include "core/problem/scale_grid.hpp"

namespace bmm::cuda {
namespace {

// Rows and columns are cut at multiples of a large dense tile's side, or failing that of a small one's.
constexpr int64_t kLineUnits[] = {128, 32};

// A's rows and B's columns are their lines.
int64_t line_stride(const Operand& operand, Role input) {
    return input == kA ? operand.row_stride : operand.col_stride;
}

int64_t term_stride(const Operand& operand, Role input) {
    return input == kA ? operand.col_stride : operand.row_stride;
}

}  // namespace

ConvertedParts::ConvertedParts(const Problem& problem) : problem_(problem) {
    for (int d = 0; d < problem.batch_rank; ++d) extent_[d] = problem.dimension[d].extent;
    extent_[axis_of_lines(kA)] = problem.m;
    extent_[axis_of_lines(kB)] = problem.n;
    step_ = extent_;
    while (!fit()) {
        const Role larger = bytes(kA) > bytes(kB) ? kA : kB;
        if (!halve(larger) && !halve(larger == kA ? kB : kA)) break;
    }
}

bool ConvertedParts::converts(Role input) const {
    return problem_.operand[input].type != BMM_F32 || scales_panel(input);
}

bool ConvertedParts::panel_varies(Role input, int dimension) const {
    const int64_t* const strides = problem_.dimension[dimension].stride;
    return converts(input) && (strides[input] != 0 || (scales_panel(input) && strides[scale_of(input)] != 0));
}

double ConvertedParts::bytes(Role input) const {
    if (!converts(input)) return 0;
    const int64_t lines = step_[axis_of_lines(input)];
    auto elements = static_cast<double>(is_along_k(input) ? lines * round_up(problem_.k, kConvertedRun)
                                                          : problem_.k * round_up(lines, kConvertedRun));
    for (int d = 0; d < rank(); ++d) {
        if (panel_varies(input, d)) elements *= static_cast<double>(items_along(d, step_));
    }
    return elements * sizeof(float);
}

int64_t ConvertedParts::parts_for_panel(Role input) const {
    for (int axis = axes() - 1; axis >= 0; --axis) {
        const bool varies =
            axis < problem_.batch_rank ? panel_varies(input, axis) : axis == axis_of_lines(input);
        if (varies && step_[axis] < extent_[axis]) return parts_within(axis);
    }
    return count();
}

Conversion ConvertedParts::conversion(Role input, int64_t part, void* scratch) const {
    const Box box = box_of(part);
    const Operand& source = problem_.operand[input];
    const Role scale = scale_of(input);
    Conversion job{};
    job.source = item_at(input, box);
    job.to = panel_in(scratch, input);
    job.type = source.type;
    if (source.type == BMM_PACKED) job.layout = *problem_.packed.layout;

    job.along = {0, term_stride(source, input), 0, Reciprocal(1)};
    job.across = {static_cast<int>(box.first[axis_of_lines(input)]), line_stride(source, input), 0,
                  Reciprocal(1)};
    if (scales_panel(input)) {
        const ScaleGrid grid(problem_, scale);
        job.scales = static_cast<const float*>(item_at(scale, box));
        job.along.scale_stride = grid.term_stride;
        job.along.scale_block = Reciprocal(grid.term_block);
        job.across.scale_stride = grid.line_stride;
        job.across.scale_block = Reciprocal(grid.line_block);
    }
    int64_t length = problem_.k, lines = box.size[axis_of_lines(input)];
    if (!is_along_k(input)) {
        std::swap(job.along, job.across);
        std::swap(length, lines);
    }
    const int64_t runs_in_line = ceil_div(length, kConvertedRun);
    job.length = static_cast<int>(length);
    job.runs_in_line = Reciprocal(runs_in_line);
    job.lines = Reciprocal(lines);
    job.runs = static_cast<int>(lines * runs_in_line);

    for (int d = rank() - 1; d >= 0; --d) {
        if (!panel_varies(input, d)) continue;
        const int64_t items = items_along(d, box.size), *const strides = problem_.dimension[d].stride;
        job.dimension[job.rank++] = {Reciprocal(items), strides[input], strides[scale]};
        job.runs *= static_cast<int>(items);
    }
    return job;
}

Problem ConvertedParts::product(int64_t part, void* scratch) const {
    const Box box = box_of(part);
    Problem dense = problem_;
    for (const Role input : {kA, kB}) {
        if (scales_panel(input)) drop_operand(dense, scale_of(input));
    }
    narrow(dense, box);
    for (const Role input : {kA, kB}) {
        if (converts(input)) read_from_panel(dense, input, box, scratch);
    }
    dense.precision = BMM_PRECISION_FULL;
    dense.split_k = 1;
    normalise(dense);
    return dense;
}

int64_t ConvertedParts::items_along(int dimension, const ForEachAxis& size) const {
    return dimension < problem_.batch_rank ? size[dimension] : problem_.dimension[dimension].extent;
}

// Scales that are constant through the sum are left to the dense kernel's epilogue.
bool ConvertedParts::scales_panel(Role input) const {
    return problem_.has(scale_of(input)) && problem_.scales_within_sum();
}

bool ConvertedParts::is_along_k(Role input) const {
    const Operand& source = problem_.operand[input];
    const int64_t terms = std::abs(term_stride(source, input)), lines = std::abs(line_stride(source, input));
    return source.type == BMM_PACKED || terms == 1 || (lines != 1 && terms < lines);
}

// Of a scale that is left to the epilogue.
int64_t ConvertedParts::lines_for_scale(Role input) const {
    if (!problem_.has(scale_of(input)) || scales_panel(input)) return 1;
    const ScaleGrid grid(problem_, scale_of(input));
    return grid.line_stride == 0 ? 1 : std::min(grid.line_block, extent_[axis_of_lines(input)]);
}

// Returns false if the input's panel can be no smaller.
bool ConvertedParts::halve(Role input) {
    if (!converts(input)) return false;
    const auto halve_axis = [&](int axis, int64_t unit) {
        const int64_t half = round_up(ceil_div(step_[axis], 2), unit);
        if (half >= step_[axis]) return false;
        step_[axis] = half;
        return true;
    };
    // Only the device knows where a ragged group starts, and that depends on the groups before it.
    for (int d = 0; d < problem_.batch_rank && !problem_.is_ragged(); ++d) {
        if (panel_varies(input, d) && halve_axis(d, 1)) return true;
    }
    if (problem_.addressing == (input == kA ? Addressing::kRaggedM : Addressing::kRaggedN)) return false;
    return std::ranges::any_of(kLineUnits, [&](int64_t unit) {
        return halve_axis(axis_of_lines(input), std::lcm(unit, lines_for_scale(input)));
    });
}

// One step along this axis.
int64_t ConvertedParts::parts_within(int axis) const {
    int64_t parts = 1;
    while (++axis < axes()) parts *= ceil_div(extent_[axis], step_[axis]);
    return parts;
}

ConvertedParts::Box ConvertedParts::box_of(int64_t part) const {
    Box box{};
    for (int axis = axes() - 1; axis >= 0; --axis) {
        const int64_t steps = ceil_div(extent_[axis], step_[axis]);
        box.first[axis] = part % steps * step_[axis];
        box.size[axis] = std::min(step_[axis], extent_[axis] - box.first[axis]);
        part /= steps;
    }
    return box;
}

// The start of the operand in the box's first batch item.
void* ConvertedParts::item_at(Role role, const Box& box) const {
    int64_t offset = 0;
    for (int d = 0; d < problem_.batch_rank; ++d) offset += box.first[d] * problem_.dimension[d].stride[role];
    return advance(problem_.operand[role].data, problem_.operand[role].type, offset);
}

float* ConvertedParts::panel_in(void* scratch, Role input) const {
    return static_cast<float*>(advance(scratch, BMM_U8, input == kA ? 0 : static_cast<int64_t>(bytes(kA))));
}

void ConvertedParts::narrow(Problem& part, const Box& box) const {
    const int rows = axis_of_lines(kA), columns = axis_of_lines(kB);
    part.m = box.size[rows];
    part.n = box.size[columns];
    for (int d = 0; d < part.batch_rank; ++d) part.dimension[d].extent = box.size[d];
    for (const Role role : {kA, kB, kC, kAddend, kBias, kScaleA, kScaleB, kScaleC}) {
        Operand& operand = part.operand[role];
        if (!operand.present()) continue;
        const int64_t row = role == kB ? 0 : box.first[rows] / (role == kScaleA ? lines_for_scale(kA) : 1),
                      column =
                          role == kA ? 0 : box.first[columns] / (role == kScaleB ? lines_for_scale(kB) : 1);
        operand.data =
            advance(item_at(role, box), operand.type, row * operand.row_stride + column * operand.col_stride);
        // A last part may have one row or column, along which normalise() expects no stride and no block.
        if (role > kC && part.m == 1) operand.row_stride = 0;
        if (role > kC && part.n == 1) operand.col_stride = 0;
    }
    if (part.m == 1) part.block_a[0] = 1;
    if (part.n == 1) part.block_b[1] = 1;
}

void ConvertedParts::read_from_panel(Problem& part, Role input, const Box& box, void* scratch) const {
    const int64_t lines = box.size[axis_of_lines(input)];
    const int64_t pitch = round_up(is_along_k(input) ? part.k : lines, kConvertedRun);
    const bool is_row_major = is_along_k(input) == (input == kA);
    part.operand[input] = {panel_in(scratch, input), is_row_major ? pitch : 1, is_row_major ? 1 : pitch,
                           BMM_F32, false};
    int64_t elements = pitch * (is_along_k(input) ? lines : part.k);
    for (int d = rank() - 1; d >= 0; --d) {
        if (!panel_varies(input, d)) continue;
        part.dimension[d].stride[input] = elements;
        elements *= items_along(d, box.size);
    }
}

}  // namespace bmm::cuda
