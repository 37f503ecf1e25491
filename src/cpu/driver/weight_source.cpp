#include "cpu/driver/weight_source.hpp"

#include "core/problem/scale_grid.hpp"
#include "cpu/driver/block_copy.hpp"

namespace bmm::cpu {
namespace {

constexpr int64_t kMostChunkBytes = 1 << 20;

struct Chunk {
    int64_t panels, terms;

    // An odd number of lines keeps the panels in different sets of the caches.
    int64_t panel_bytes() const { return terms * kPanelColumns + kCacheLine; }
};

// A B with adjacent columns is read in rows as long as L2 allows. One with adjacent terms needs only a group.
Chunk chunk_of(const Problem& problem, const DeviceProperties& host) {
    const int64_t terms = std::min(round_up(problem.k, kStripTerms), kMostChunkBytes / kMostGroupColumns);
    if (problem.b().col_stride != 1 || terms < problem.k || problem.reduce_rank > 0)
        return {kMostPanels, terms};
    const int64_t groups = std::min(host.l2_bytes / 2, kMostChunkBytes) / (terms * kMostGroupColumns);
    return {kMostPanels * std::clamp<int64_t>(groups, 1, ceil_div(problem.n, kMostGroupColumns)), terms};
}

void scale_all(BlockNumbers& numbers, int blocks, int columns, const BlockNumbers& factors) {
    for (int block = 0; block < blocks; ++block) {
        for (int column = 0; column < columns; ++column) numbers[block][column] *= factors[block][column];
    }
}

}  // namespace

int64_t WeightSource::buffer_bytes(const Problem& problem, const DeviceProperties& host) {
    if (problem.is_packed()) return 0;
    const Chunk chunk = chunk_of(problem, host);
    return chunk.panels * chunk.panel_bytes();
}

WeightSource::WeightSource(const Problem& problem, const Variant& variant, const Origin& origin, char* buffer)
    : problem_(problem),
      isa_(*variant.isa),
      origin_(origin),
      layout_(problem.is_packed() ? problem.packed.layout : nullptr),
      has_call_scales_(problem.has(kScaleB) && problem.scales_within_sum()),
      buffer_(buffer) {
    if (layout_ != nullptr) return;
    const Chunk chunk = chunk_of(problem, *variant.host);
    chunk_panels_ = chunk.panels;
    chunk_terms_ = chunk.terms;
}

PanelGroup WeightSource::group_at(int64_t first_panel, int count) const {
    if (layout_ == nullptr) return {first_panel, 1, count};
    const int64_t last = std::max<int64_t>(ceil_div(layout_->n, kPanelColumns), kLeastPanels) - count;
    return {std::min(first_panel, last - origin_.n / kPanelColumns), 1, count};
}

StripOfCodes WeightSource::codes(const Item& item, const PanelGroup& group, Range terms) {
    if (layout_ != nullptr) {
        const int64_t bytes_of_term = bits_of(layout_->codes) * kPanelColumns / 8;
        const char* const panel = static_cast<const char*>(item.data[kB]) +
                                  (origin_.n / kPanelColumns + group.first) * layout_->panel_bytes;
        const char* const first = panel + (origin_.k + terms.first) * bytes_of_term;
        const char* const next = terms.end() < problem_.k
                                     ? first + kStripTerms * bytes_of_term
                                     : panel + (group.step == 1 ? kMostPanels : 1) * layout_->panel_bytes +
                                           origin_.k * bytes_of_term;
        return {first, group.step * layout_->panel_bytes, next};
    }
    if (item.data[kB] != held_matrix_ || group.first < held_panel_ ||
        group.first + kMostPanels > held_panel_ + chunk_panels_ || terms.first < held_term_ ||
        terms.first >= held_term_ + chunk_terms_)
        lay_out_chunk(item, group.first, terms.first);
    const int64_t stride = Chunk{chunk_panels_, chunk_terms_}.panel_bytes();
    const char* const first =
        buffer_ + (group.first - held_panel_) * stride + (terms.first - held_term_) * kPanelColumns;
    return {first, stride, first + kStripTerms * kPanelColumns};
}

// Past B's edges, terms meet zeros of A and columns go to totals that nobody reads. They are cleared all the
// same, for tools that watch for uninitialised memory.
void WeightSource::lay_out_chunk(const Item& item, int64_t first_panel, int64_t first_term) {
    held_matrix_ = item.data[kB];
    held_panel_ = first_panel;
    held_term_ = first_term;
    const int64_t column = first_panel * kPanelColumns,
                  columns = std::min(chunk_panels_ * kPanelColumns, problem_.n - column),
                  terms = std::min(chunk_terms_, problem_.k - first_term),
                  stride = Chunk{chunk_panels_, chunk_terms_}.panel_bytes();
    const Operand b = operand_at(problem_, item, kB, first_term, column);
    const auto* const from = static_cast<const char*>(b.data);
    const uint8_t flip = b.type == BMM_I8 ? 0x80 : 0;
    for (int64_t panel = 0; panel * kPanelColumns < round_up(columns, kMostGroupColumns); ++panel) {
        const int64_t first_step = (panel + 1) * kPanelColumns > columns ? 0 : terms / 4;
        memset(buffer_ + panel * stride + first_step * kStepBytes, 0,
               (ceil_div(terms, 4) - first_step) * kStepBytes);
    }
    if (b.col_stride == 1) {
        isa_.weights->panels_from_terms({from, buffer_, b.row_stride, stride, terms, columns}, flip);
    } else {
        isa_.weights->panels_from_columns({from, buffer_, b.col_stride, stride, columns, terms}, flip);
    }
}

void WeightSource::read_scales(const Item& item, const PanelGroup& group, Blocks blocks,
                               BlockNumbers& to) const {
    if (layout_ == nullptr) return read_call_scales(item, group, blocks, false, to);
    const float unit = layout_->codes == Codes::kFp4 ? 0.5F : 1;
    if (layout_->has(kScalePlane)) {
        read_plane(item, group, blocks, kScalePlane, unit, to);
    } else {
        std::fill_n(to[0], blocks.count * kMostGroupColumns, unit);
    }
    if (layout_->has(kScaleFactors)) read_plane(item, group, blocks, kScaleFactors, 1, to);
    if (has_call_scales_) read_call_scales(item, group, blocks, true, to);
}

void WeightSource::read_zeros(const Item& item, const PanelGroup& group, Blocks blocks, float sign,
                              BlockNumbers& to) const {
    read_plane(item, group, blocks, kZeroPlane, layout_->codes == Codes::kFp4 ? 2 * sign : sign, to);
}

void WeightSource::read_rest_of_zeros(const Item& item, const PanelGroup& group, int64_t term,
                                      BlockNumbers& to) const {
    for (int at = 0; at < group.count * kPanelColumns; ++at) {
        const int64_t column =
            std::min(origin_.n + group.first_column(at / kPanelColumns) + at % kPanelColumns, layout_->n - 1);
        const double zero = plane_value(*layout_, static_cast<const char*>(item.data[kB]), kZeroPlane, column,
                                        origin_.k + term);
        const double rest = std::isfinite(static_cast<float>(zero)) ? zero - static_cast<float>(zero) : 0;
        to[0][at] = static_cast<float>(layout_->codes == Codes::kFp4 ? 2 * rest : rest);
    }
}

void WeightSource::read_offsets(const Item& item, const PanelGroup& group, Blocks blocks,
                                BlockNumbers& to) const {
    read_plane(item, group, blocks, kOffsetPlane, 1, to);
    if (layout_->has(kOffsetFactors)) read_plane(item, group, blocks, kOffsetFactors, 1, to);
    if (has_call_scales_) read_call_scales(item, group, blocks, true, to);
}

bool WeightSource::has_half_scales(int block_terms) const {
    if (layout_ == nullptr || has_call_scales_ || layout_->has(kScaleFactors) ||
        layout_->codes == Codes::kFp4)
        return false;
    const Plane& plane = layout_->plane[kScalePlane];
    return plane.type == BMM_F16 && plane.lanes == kPanelColumns && plane.term_block == block_terms &&
           origin_.k == 0;
}

void WeightSource::point_at_half_scales(const Item& item, const PanelGroup& group, WeightRun& run) const {
    const Plane& plane = layout_->plane[kScalePlane];
    const int64_t panel_bytes = plane.blocks * kPanelColumns * int64_t{sizeof(Half)};
    run.half_scales = static_cast<const char*>(item.data[kB]) + plane.start +
                      (origin_.n / kPanelColumns + group.first) * panel_bytes;
    run.half_scales_stride = group.step * panel_bytes;
}

int64_t WeightSource::terms_with_same_numbers(int64_t term) const {
    int64_t terms = kStripTerms;
    for (const Plane& plane : layout_->plane) {
        if (plane.blocks > 1)
            terms = std::min(terms, plane.term_block - (origin_.k + term) % plane.term_block);
    }
    return terms;
}

// A plane of factors multiplies what is there.
void WeightSource::read_plane(const Item& item, const PanelGroup& group, Blocks blocks, PlaneRole role,
                              float factor, BlockNumbers& to) const {
    const Plane& plane = layout_->plane[role];
    const auto* const matrix = static_cast<const char*>(item.data[kB]);
    const int64_t term = origin_.k + blocks.first_term;
    if (plane.lanes == kPanelColumns) {
        const auto read = isa_.weights->plane_reader(plane.type);
        const int64_t block = plane.blocks == 1 ? 0 : term / plane.term_block;
        const int64_t block_bytes = int64_t{kPanelColumns} * size_of(plane.type),
                      panel_bytes = plane.blocks * block_bytes;
        return read({matrix + plane.start + (origin_.n / kPanelColumns + group.first) * panel_bytes +
                         block * block_bytes,
                     group.step * panel_bytes, group.count, blocks.count, blocks.terms,
                     (block + 1) * plane.term_block - term, plane.term_block, factor,
                     layout_->scales_lack_nan, role == kScaleFactors || role == kOffsetFactors, &to});
    }
    // Several columns share each number. Divisions are slow, so the loops step from one number to the next.
    const int64_t lines = ceil_div(layout_->n, plane.column_block), first_block = term / plane.term_block;
    for (int p = 0; p < group.count; ++p) {
        const int64_t first = origin_.n + group.first_column(p);
        int64_t line = first / plane.column_block, columns_left = (line + 1) * plane.column_block - first;
        for (int64_t j = 0; j < kPanelColumns; j += columns_left, columns_left = plane.column_block, ++line) {
            // The padding past the last column takes the last number.
            if (line + 1 >= lines) columns_left = kPanelColumns;
            int64_t at = plane.index_of_block(std::min(line, lines - 1), first_block),
                    terms_left = (first_block + 1) * plane.term_block - term;
            for (int block = 0; block < blocks.count; ++block) {
                std::fill_n(to[block] + p * kPanelColumns + j, std::min(columns_left, kPanelColumns - j),
                            static_cast<float>(load_real(matrix + plane.start, plane.type, at) * factor));
                terms_left -= blocks.terms;
                if (terms_left > 0) continue;
                terms_left = plane.term_block;
                ++at;
            }
        }
    }
}

// The call's own scale_b, where the epilogue does not apply it.
void WeightSource::read_call_scales(const Item& item, const PanelGroup& group, Blocks blocks, bool multiplies,
                                    BlockNumbers& to) const {
    alignas(kCacheLine) BlockNumbers factors;
    BlockNumbers& read = multiplies ? factors : to;
    const ScaleGrid grid(problem_, kScaleB);
    const bmm_dtype type = problem_.operand[kScaleB].type;
    const int64_t term = origin_.k + blocks.first_term, first = group.first_column(0);
    const bool is_matrix = group.step == 1 && first >= 0 && grid.line_block == 1 &&
                           (grid.term_stride == 0 || grid.term_block == blocks.terms);
    const int64_t columns = std::min<int64_t>(int64_t{group.count} * kPanelColumns, problem_.n - first);
    if (!is_matrix || columns < kMostGroupColumns)
        std::fill_n(read[0], blocks.count * kMostGroupColumns, 0.0F);
    if (is_matrix) {
        copy_block(isa_,
                   {advance(item.data[kScaleB], type, grid.offset(origin_.n + first, term)), grid.term_stride,
                    grid.line_stride, type, false},
                   {read, kMostGroupColumns, 1, BMM_F32, false}, blocks.count, columns);
    }
    for (int p = 0; p < group.count && !is_matrix; ++p) {
        const int64_t start = group.first_column(p), end = std::min(start + kPanelColumns, problem_.n);
        for (int64_t column = std::max<int64_t>(start, 0), run = 0; column < end; column += run) {
            run = std::min(end - column, grid.line_block - (origin_.n + column) % grid.line_block);
            for (int block = 0; block < blocks.count; ++block) {
                const int64_t at = grid.offset(origin_.n + column, term + int64_t{block} * blocks.terms);
                std::fill_n(read[block] + p * kPanelColumns + (column - start), run,
                            static_cast<float>(load_real(item.data[kScaleB], type, at)));
            }
        }
    }
    if (multiplies) scale_all(to, blocks.count, group.count * kPanelColumns, factors);
}

}  // namespace bmm::cpu
