#include "cpu/families/small_groups.hpp"

#include <utility>

#include "cpu/device/scratch.hpp"
#include "cpu/driver/cover.hpp"
#include "cpu/driver/epilogue.hpp"
#include "cpu/driver/packing.hpp"
#include "cpu/driver/spans.hpp"
#include "cpu/table.hpp"

namespace bmm::cpu {
namespace {

// Each of packed A, packed B and the sums has a third.
constexpr int64_t kPartBytes = int64_t{kStackScratchBytes} / 3 / kCacheLine * kCacheLine;

// Stores to a run stall the kernels that copy it, so blocks pass their addresses beside it. It holds one
// block's steps, and its depth and columns.
BMM_INLINE void run_block(const TileSet& tiles, TileRun& run, int64_t rows, const char* a, const char* b,
                          char* c) {
    if (const BlockKernel block = tiles.block_kernel(rows, run.columns, run.depth))
        return block(run, rows, a, b, c);
    run.a = a;
    run.b = b;
    run.c = c;
    if (tiles.is_one_tile(rows, run.columns)) return tiles.shape_for(run.columns).kernel[rows - 1](run);
    Cover cover;
    cover.plan(tiles, rows, run.columns, 0);
    TileRun moving = run;
    cover.run(moving, run.steps);
}

template <class Offset>
int64_t read_ends(const RaggedOffsets& offsets, int64_t extent, int64_t first, int64_t start,
                  int64_t most_lines, Range sizes, std::span<int64_t> ends) {
    const Offset* offset = static_cast<const Offset*>(offsets.data) + first * offsets.stride;
    int64_t last = start;
    for (int64_t& end : ends) {
        end = std::clamp<int64_t>(*(offset += offsets.stride), 0, extent);
        if (end - start > most_lines || end - last < sizes.first || end - last >= sizes.end())
            return &end - ends.data();
        last = end;
    }
    return std::ssize(ends);
}

}  // namespace

class SmallGroups::Runner {
public:
    Runner(const SmallGroups& groups, char* scratch)
        : groups_(groups),
          problem_(groups.problem_),
          size_(size_of(groups.outer_->sum_type)),
          packed_a_(scratch),
          packed_b_(scratch + kPartBytes),
          sums_(scratch + 2 * kPartBytes) {
        run_.steps = {1, 0, 0, 0};
        run_.c_column = alignment_of(groups.outer_->sum_type);
    }

    int64_t run(int64_t first, int64_t end) {
        if (!problem_.is_ragged()) return run_grouped(first, end);
        const Variant& variant = groups_.tiles_for(problem_.n, cuts_terms() ? 0 : problem_.k);
        // A run shares its options, so none that it applies to the whole may change from group to group.
        bool is_alike = !problem_.scales_within_sum() ||
                        (problem_.dimension[0].stride[kScaleA] | problem_.dimension[0].stride[kScaleB]) == 0;
        for (int role = kAddend; role < kRoleCount && !cuts_terms(); ++role)
            is_alike = is_alike && problem_.dimension[0].stride[role] == 0;
        while (first < end) {
            const int64_t next = run_ragged(variant, first, is_alike ? end : first + 1);
            if (next == first) break;
            first = next;
        }
        return first;
    }

private:
    bool cuts_terms() const { return problem_.addressing == Addressing::kRaggedK; }
    bool finishes_in_c() const { return tiles_can_finish(problem_, groups_.of_sums_.sum_type); }

    // Points the run at `count` B's and C's, and returns their steps.
    TileSteps prepare(const Variant& variant, const Item& item, const ItemSteps& steps, int64_t count,
                      Range rows, Range terms) {
        const TileSet& tiles = *variant.tiles;
        const Packer packer(problem_, variant, tiles, origin_);
        const bool scales = problem_.scales_within_sum();
        TileSteps next{count, 0, steps[kB], steps[kC]};
        if (reads_a_in_place(problem_, tiles) && !(scales && problem_.has(kScaleA))) {
            packer.point_at_a(run_, item, rows.first, terms.first);
        } else {
            packer.pack_a(run_, item, rows, terms, packed_a_);
        }
        if (reads_b_in_place(problem_, tiles) && !(scales && problem_.has(kScaleB))) {
            packer.point_at_b(run_, item, 0, terms.first);
        } else {
            next.b = packer.b_bytes(problem_.n, terms.size);
            packer.pack_b(run_, item, {0, problem_.n}, terms, problem_.n, packed_b_,
                          {cuts_terms() ? 1 : count, steps[kB], next.b});
        }
        const bool is_finished = finishes_in_c();
        run_.update = is_finished ? finishing_update(problem_) : Update{};
        run_.c = is_finished ? static_cast<char*>(operand_at(problem_, item, kC, rows.first, 0).data) : sums_;
        run_.c_row = (is_finished ? problem_.c().row_stride : problem_.n) * size_;
        run_.depth = tile_depth(problem_, tiles, terms.size);
        run_.columns = problem_.n * parts_of(variant.sum_type);
        if (!is_finished) next.c = rows.size * run_.c_row;
        return next;
    }

    void finish(const Outputs& outputs) {
        if (finishes_in_c()) return;
        Epilogue(problem_, groups_.of_sums_, origin_)
            .apply(outputs,
                   {sums_, groups_.outer_->sum_type, {outputs.rows.size * run_.c_row, run_.c_row, size_}},
                   patterns_);
    }

    // How many groups fit the scratch, and the rows or terms at which each ends.
    int64_t gather_ends(int64_t first, int64_t end, int64_t start, std::span<int64_t> ends) const {
        const int64_t m = problem_.m, n = problem_.n, k = problem_.k, room = kPartBytes / size_,
                      wide = n * parts_of(groups_.outer_->sum_type);
        const int64_t most_lines = room / (cuts_terms() ? std::max(m, wide) : std::max(k, n)),
                      most =
                          std::min({end - first, std::ssize(ends), room / (cuts_terms() ? m * n : k * wide)});
        const Range sizes = !cuts_terms()                ? Range{0, room + 1}
                            : groups_.clears_empty_sums_ ? Range{0, groups_.most_terms_ + 1}
                                                         : Range{1, groups_.most_terms_};
        return (problem_.offsets.type == BMM_I32 ? read_ends<int32_t>
                                                 : read_ends<int64_t>)(problem_.offsets, cuts_terms() ? k : m,
                                                                       first, start, most_lines, sizes,
                                                                       ends.first(most));
    }

    void run_row_groups(const TileSet& tiles, int64_t last, std::span<const int64_t> ends, int64_t b_step) {
        const char *a = run_.a, *b = run_.b;
        char* c = run_.c;
        const int64_t a_row = run_.a_row, c_row = run_.c_row;
        for (const int64_t end : ends) {
            const int64_t rows = end - std::exchange(last, end);
            if (rows > 0) run_block(tiles, run_, rows, a, b, c);
            a += rows * a_row;
            b += b_step;
            c += rows * c_row;
        }
    }

    void run_term_groups(const TileSet& tiles, int64_t last, std::span<const int64_t> ends, int64_t c_step) {
        const char *a = run_.a, *b = run_.b;
        char* c = run_.c;
        const int64_t rows = problem_.m, parts = parts_of(groups_.outer_->sum_type);
        for (const int64_t end : ends) {
            const int64_t depth = (end - std::exchange(last, end)) * parts;
            if (depth == 0) {
                for (int64_t row = 0; row < rows; ++row) memset(c + row * run_.c_row, 0, problem_.n * size_);
            } else if (const BlockKernel block = depth > kWideShallowDepth
                                                     ? nullptr
                                                     : tiles.block_kernel(rows, run_.columns, depth)) {
                block(run_, rows, a, b, c);
            } else {
                run_.depth = depth;
                run_block(tiles, run_, rows, a, b, c);
            }
            a += depth * run_.a_depth;
            b += depth * run_.b_depth;
            c += c_step;
        }
    }

    int64_t run_ragged(const Variant& variant, int64_t first, int64_t end) {
        constexpr int kMostInRun = 256;
        int64_t ends[kMostInRun];
        const int64_t start = ragged_offset(problem_, first), count = gather_ends(first, end, start, ends);
        if (count == 0) return first;
        // Groups that have no rows are done. Those that have no terms leave nothing to pack.
        if (ends[count - 1] == start) return cuts_terms() ? first : first + count;
        const Range cut{start, ends[count - 1] - start}, rows = cuts_terms() ? Range{0, problem_.m} : cut;
        const Item item = item_at(problem_, first);
        const ItemSteps steps = steps_along(problem_, 0);
        const TileSteps next =
            prepare(variant, item, steps, count, rows, cuts_terms() ? cut : Range{0, problem_.k});
        cuts_terms() ? run_term_groups(*variant.tiles, start, std::span(ends, count), next.c)
                     : run_row_groups(*variant.tiles, start, std::span(ends, count), next.b);
        finish({item, steps, cuts_terms() ? count : 1, rows, {0, problem_.n}});
        return first + count;
    }

    void become(const Group& group) {
        problem_.m = group.m;
        problem_.n = group.n;
        problem_.k = group.k;
        problem_.alpha = group.alpha;
        problem_.beta = group.beta;
        for (const Role role : {kA, kB, kC}) {
            Operand& operand = problem_.operand[role];
            operand.row_stride = group.row_stride[role];
            operand.col_stride = group.col_stride[role];
            operand.conjugate = role != kC && group.conjugate[role];
        }
    }

    Item item_in_arrays(int64_t index) const {
        if (!problem_.is_plain()) return item_at(problem_, index);
        return {array_entry(problem_, kA, index), array_entry(problem_, kB, index),
                array_entry(problem_, kC, index)};
    }

    BMM_INLINE void run_in_place(const Group& group) {
        run_.a_row = group.row_stride[kA] * size_;
        run_.a_depth = group.col_stride[kA] * size_;
        run_.b_column = size_;
        run_.b_depth = group.row_stride[kB] * size_;
        run_.c_row = group.row_stride[kC] * size_;
        run_.depth = group.k;
        run_.columns = group.n;
        run_.update = {group.alpha.re, group.beta.re, false, group.alpha.re != 1, group.beta.re != 0};
        const auto entry = [&](Role role, int64_t index) {
            return static_cast<char* const*>(problem_.operand[role].data)[index];
        };
        for (int64_t index = group.first; index < group.first + group.count; ++index)
            run_block(*groups_.outer_->tiles, run_, group.m, entry(kA, index), entry(kB, index),
                      entry(kC, index));
    }

    int64_t run_grouped(int64_t first, int64_t end) {
        static constexpr ItemSteps kNoSteps{};
        const bmm_dtype type = groups_.outer_->sum_type;
        const bool is_plain = problem_.is_plain() && !is_complex(type) && problem_.a().type == type &&
                              problem_.b().type == type && problem_.c().type == type;
        for (; first < end; ++first) {
            const Group& group = problem_.groups[first];
            if (!groups_.is_small({group.m, group.n, group.k, group.count})) break;
            const Variant& variant = groups_.tiles_for(group.n, group.k);
            if (is_plain && &variant == groups_.outer_ && group.col_stride[kC] == 1 &&
                are_adjacent(group.col_stride[kB], group.n)) {
                run_in_place(group);
                continue;
            }
            become(group);
            for (int64_t index = group.first; index < group.first + group.count; ++index) {
                const Item item = item_in_arrays(index);
                prepare(variant, item, kNoSteps, 1, {0, group.m}, {0, group.k});
                run_block(*variant.tiles, run_, group.m, run_.a, run_.b, run_.c);
                finish({item, kNoSteps, 1, {0, group.m}, {0, group.n}});
            }
        }
        return first;
    }

    const SmallGroups& groups_;
    Problem problem_;  // a grouped one takes on each group's sizes in turn
    const Origin origin_;
    const int64_t size_;
    char *const packed_a_, *const packed_b_, *const sums_;
    TileRun run_{};
    Epilogue::Patterns patterns_;
};

SmallGroups::SmallGroups(const Problem& uneven, const Variant& variant)
    : problem_(uneven), of_sums_(variant) {
    const bmm_dtype sum_type = of_sums_.sum_type = uneven.sum_type();
    const bool cuts_columns = uneven.addressing == Addressing::kRaggedN;
    if (uneven.is_packed() || uneven.k == 0 || kernel_sum_type(uneven) != sum_type ||
        (cuts_columns && !may_transpose(uneven)))
        return;
    if (cuts_columns) transpose(problem_);
    // Short sums of bytes are exact in f32.
    const bmm_dtype lane_type = sum_type == BMM_I32 ? BMM_F32 : sum_type;
    const bool is_ordered = has_chains(uneven, sum_type);
    most_terms_ = sum_type == BMM_I32 ? most_integer_terms_in_f32(uneven)
                  : is_ordered        ? chain_terms(uneven)
                                      : kPartBytes;
    clears_empty_sums_ = (uneven.scales_within_sum() || (!uneven.has(kScaleA) && !uneven.has(kScaleB))) &&
                         uneven.alpha.re > 0 && std::isfinite(uneven.alpha.re) && uneven.alpha.im == 0 &&
                         !(tiles_can_finish(uneven, sum_type) && uneven.reads_addend());
    outer_ = variant.table->direct(lane_type, Form::kOuter);
    dot_ = is_ordered ? nullptr : variant.table->direct(lane_type, Form::kDot);
}

SmallGroups::Sizes SmallGroups::sizes_of(int64_t group) const {
    if (!problem_.is_ragged()) {
        const Group& own = problem_.groups[group];
        return {own.m, own.n, own.k, own.count};
    }
    const int64_t size = ragged_offset(problem_, group + 1) - ragged_offset(problem_, group);
    return problem_.addressing == Addressing::kRaggedK ? Sizes{problem_.m, problem_.n, size, 1}
                                                       : Sizes{size, problem_.n, problem_.k, 1};
}

BMM_INLINE bool SmallGroups::is_small(const Sizes& sizes) const {
    constexpr int64_t kMostItems = 8;
    const int64_t room = kPartBytes >> size_shift(outer_->sum_type);
    const auto [m, n, k, count] = sizes;
    return k > 0 && k <= most_terms_ && m <= room && n <= room && count <= kMostItems &&
           std::max({m * k, k * n * parts_of(outer_->sum_type), m * n}) <= room;
}

const Variant& SmallGroups::tiles_for(int64_t n, int64_t k) const {
    constexpr int64_t kColumnsInVector = 4, kLeastVectors = 2;
    const bool is_deep = dot_ != nullptr && n * kColumnsInVector <= dot_->tiles->lanes &&
                         k >= kLeastVectors * dot_->tiles->lanes;
    return is_deep ? *dot_ : *outer_;
}

int64_t SmallGroups::run(int64_t first, int64_t end) const {
    if (outer_ == nullptr || !is_small(sizes_of(first))) return first;
    with_scratch(kStackScratchBytes, [&](char* scratch) { first = Runner(*this, scratch).run(first, end); });
    return first;
}

}  // namespace bmm::cpu
