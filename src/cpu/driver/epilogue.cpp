// The combining kernel reads rows of one real type. A term in any other type or layout is staged into that
// form first, a piece at a time, and so is the output. Short rows would leave most of its lanes idle, so a
// few of those are flattened into one row:
//
//     sums  [ 0 1 2 | 0 1 2 | 0 1 2 | ... ]      as they lie
//     bias  [ 0 1 2 | 0 1 2 | 0 1 2 | ... ]      staged once, as a pattern that serves every such row
#include "cpu/driver/epilogue.hpp"

#include <algorithm>
#include <span>

namespace bmm::cpu {
namespace {

constexpr int64_t kStageBytes = 12 << 10;  // for all the terms but the patterns

}  // namespace

// One call's terms. Their axes are in the order of the sums: items come last if those are adjacent.
class Epilogue::Pass {
public:
    Pass(const Epilogue& epilogue, const Outputs& outputs, const Box& sums)
        : epilogue_(epilogue),
          isa_(epilogue.isa_),
          value_type_(epilogue.value_type_),
          real_type_(alignment_of(value_type_) == 4 ? BMM_F32 : BMM_F64),
          row_axis_(outputs.count > 1 && sums.stride[0] == size_of(sums.type) ? 0 : 1),
          extents_(ordered({outputs.count, outputs.rows.size, outputs.columns.size})) {
        for (int slot = 0; slot < kSlotCount; ++slot) {
            if (epilogue.role_[slot] == kRoleCount) continue;
            Source& source = sources_[source_count_++];
            source.slot = static_cast<Slot>(slot);
            source.block = 1;
            source.is_pattern = false;
            source.box = slot == kSums ? sums : box_in(outputs, source);
            source.box.stride = ordered(source.box.stride);
            for (int axis = 0; axis < 3; ++axis) source.box.stride[axis] *= extents_[axis] > 1 ? 1 : 0;
        }
        if (extents_[0] > 1) stack_planes();
        is_flat_ = gains_from_flattening();
        for (Source& source : sources()) {
            source.is_staged = !is_readable(source);
            staged_count_ += source.is_staged ? 1 : 0;
        }
        if (is_flat_ && staged_count_ > 0) find_patterns();
    }

    void run(Patterns& patterns) {
        for (Source& source : sources()) {
            if (source.is_pattern) stage_pattern(source, patterns);
        }
        if (staged_count_ > 0) return run_staged();
        const bool is_one_piece = is_flat_ && cut_axis_ == 0;
        for (int64_t i = 0; i < (is_one_piece ? 1 : extents_[0]); ++i)
            run_piece({i, 0, 0}, {is_one_piece ? extents_[0] : 1, extents_[1], extents_[2]}, nullptr, 0);
    }

    double cycles() {
        constexpr double kToStart = 100, kPerRow = 6, kPerVector = 2, kWithSmoothActivation = 30;
        const auto rows = static_cast<double>(extents_[0] * extents_[1]);
        const double vectors =
            rows * static_cast<double>(extents_[2] * size_of(value_type_)) / isa_.vector_bytes;
        const bool is_smooth = epilogue_.problem_.activation > BMM_ACTIVATION_RELU;
        double cycles = kToStart +
                        (is_flat_ ? 0 : kPerRow * rows + kToStart * static_cast<double>(extents_[0] - 1)) +
                        vectors * (is_smooth ? kWithSmoothActivation : kPerVector);
        for (const Source& source : sources()) {
            if (!source.is_staged || source.is_pattern) continue;
            Triple held = extents_;
            const Box staged = staged_box(source, nullptr, held);
            cycles += source.slot == kResult ? copy_cycles(isa_, staged, source.box, held)
                                             : copy_cycles(isa_, source.box, staged, held);
        }
        return cycles;
    }

private:
    struct Source {
        Slot slot;
        Box box;
        bool is_staged, is_pattern;
        // A scale of A or B may serve several lines. The box starts this far into its first block.
        int64_t block, within;
    };

    std::span<Source> sources() { return {sources_, source_count_}; }
    std::span<const Source> sources() const { return {sources_, source_count_}; }

    // Makes the planes one tall plane, if they are that in every term.
    void stack_planes() {
        const auto stacks = [&](const Source& source) {
            return source.block == 1 &&
                   (extents_[1] == 1 || source.box.stride[0] == extents_[1] * source.box.stride[1]);
        };
        if (!std::ranges::all_of(sources(), stacks)) return;
        for (Source& source : sources()) {
            Triple& stride = source.box.stride;
            stride = {0, stride[extents_[1] == 1 ? 0 : 1], stride[2]};
        }
        extents_ = {1, extents_[0] * extents_[1], extents_[2]};
    }

    // A pattern is a term that is the same all along the axis that flat rows are cut from.
    void find_patterns() {
        constexpr int64_t kWantedVectors = 16, kLeastRows = 2;
        const int size = size_of(value_type_);
        const bool cuts_planes = extents_[0] > 1 && extents_[1] * extents_[2] * size <= Patterns::kBytes / 2;
        const int axis = cuts_planes ? 0 : 1;
        const auto is_pattern = [&](const Source& source) {
            return source.is_staged && source.slot != kSums && source.slot != kAdded &&
                   source.slot != kResult && source.block == 1 &&
                   (source.box.stride[0] | source.box.stride[axis]) == 0;
        };
        const int64_t count = std::ranges::count_if(sources(), is_pattern);
        if (count == 0) return;
        // Whole vectors if they fit.
        const int64_t step_bytes = (cuts_planes ? extents_[1] : 1) * extents_[2] * size,
                      room = (Patterns::kBytes / count & -kCacheLine) / step_bytes,
                      unit =
                          isa_.vector_bytes / std::min<int64_t>(step_bytes & -step_bytes, isa_.vector_bytes);
        const int64_t steps =
            std::min(room, round_up(ceil_div(kWantedVectors * isa_.vector_bytes, step_bytes), unit));
        if (steps == 0 || extents_[axis] * (cuts_planes ? 1 : extents_[0]) < kLeastRows * steps) return;
        cut_axis_ = axis;
        steps_in_row_ = std::min(steps, extents_[axis]);
        for (Source& source : sources()) source.is_pattern = is_pattern(source);
        staged_count_ -= count;
    }

    // Leaves the source pointing at its pattern.
    void stage_pattern(Source& source, Patterns& patterns) {
        Triple extents{1, extents_[1], extents_[2]};
        extents[cut_axis_] = steps_in_row_;
        char* const buffer = patterns.buffer_ + pattern_bytes_;
        const Box staged = staged_box(source, buffer, extents);
        pattern_bytes_ += round_up(extents[0] * staged.stride[0], kCacheLine);
        const Patterns::Key key{source.box.data, buffer, extents, source.box.stride};
        const uint32_t bit = 1U << source.slot;
        if ((patterns.held_ & bit) == 0 || patterns.keys_[source.slot] != key) {
            stage(source, {}, extents, staged);
            patterns.keys_[source.slot] = key;
            // It may have overwritten any pattern that this pass has not claimed.
            patterns.held_ = claimed_ | bit;
        }
        claimed_ |= bit;
        source.box.data = buffer;
    }

    bool gains_from_flattening() const {
        constexpr int64_t kLongRowVectors = 4, kFewLines = 15, kSmallPlane = 512;
        if (extents_[0] > 1 && extents_[1] * extents_[2] <= kSmallPlane) return true;
        return extents_[2] * size_of(value_type_) < kLongRowVectors * isa_.vector_bytes &&
               extents_[1] > kFewLines;
    }

    Triple ordered(const Triple& by_item) const {
        return row_axis_ == 0 ? Triple{by_item[1], by_item[2], by_item[0]} : by_item;
    }

    Box box_in(const Outputs& outputs, Source& source) const {
        const Problem& problem = epilogue_.problem_;
        const Role role = epilogue_.role_[source.slot];
        Box box = box_of(operand_at(problem, outputs.first, role, 0, 0), outputs.steps[role]);
        if (source.slot != kRowScale && source.slot != kColumnScale)
            return box.at({0, outputs.rows.first, outputs.columns.first});
        const bool is_of_rows = source.slot == kRowScale;
        const Range lines = is_of_rows ? outputs.rows : outputs.columns;
        const int64_t first = lines.first + (is_of_rows ? epilogue_.origin_.m : epilogue_.origin_.n),
                      block = is_of_rows ? problem.block_a[0] : problem.block_b[1];
        int64_t& stride = box.stride[is_of_rows ? 1 : 2];
        box.data += (block == 1 ? first : first / block) * stride;
        if (block == 1 || stride == 0) return box;
        source.within = first % block;
        if (source.within + lines.size <= block) {
            stride = 0;
        } else {
            source.block = block;
        }
        return box;
    }

    static bool is_constant(const Box& box) { return (box.stride[0] | box.stride[1] | box.stride[2]) == 0; }

    bool is_one_column(const Source& source) const {
        return source.slot != kResult && !is_complex(source.box.type) &&
               (is_flat_ ? is_constant(source.box) : source.box.stride[2] == 0);
    }

    bool is_readable(const Source& source) const {
        if (source.block > 1) return false;
        if (is_one_column(source)) return source.box.type == real_type_;
        if (source.box.type != value_type_) return false;
        int64_t bytes = size_of(value_type_);
        for (int axis = 2; axis >= (is_flat_ ? 0 : 2); bytes *= extents_[axis--]) {
            if (extents_[axis] > 1 && source.box.stride[axis] != bytes) return false;
        }
        return true;
    }

    // Leaves out of `extents` the axes along which the kernel itself can repeat the values.
    Box staged_box(const Source& source, char* buffer, Triple& extents) const {
        const bool is_column = is_one_column(source);
        if (is_column) extents[2] = 1;
        if (is_flat_ ? is_column : source.box.stride[1] == 0) extents[1] = 1;
        if (is_flat_ && is_column) extents[0] = 1;
        const int64_t size = size_of(is_column ? real_type_ : value_type_), row = extents[2] * size;
        return {buffer,
                is_complex(source.box.type) ? value_type_ : real_type_,
                {extents[1] * row, extents[1] == 1 ? 0 : row, size}};
    }

    void stage_blocks(const Source& source, Triple corner, Triple extents, const Box& staged) const {
        const int axis = row_axis_ + (source.slot == kRowScale ? 0 : 1);
        const int64_t first = source.within + corner[axis], count = extents[axis];
        for (int64_t done = 0; done < count; done += extents[axis]) {
            corner[axis] = (first + done) / source.block;
            extents[axis] = std::min(count - done, source.block - (first + done) % source.block);
            Box scale = source.box.at(corner), to = staged;
            scale.stride[axis] = 0;
            to.data += done * staged.stride[axis];
            copy_box(isa_, scale, to, extents);
        }
    }

    // A real factor of complex numbers is staged once for each part.
    void stage(const Source& source, const Triple& corner, const Triple& extents, Box staged) const {
        for (int64_t part = 0; part < staged.stride[2]; part += size_of(staged.type)) {
            source.block > 1 ? stage_blocks(source, corner, extents, staged)
                             : copy_box(isa_, source.box.at(corner), staged, extents);
            staged.data += size_of(staged.type);
        }
    }

    [[gnu::noinline]] void run_staged() const {
        alignas(kCacheLine) char buffer[kStageBytes];
        const int64_t bytes = kStageBytes / staged_count_ & -kCacheLine,
                      most = bytes >> size_shift(value_type_);
        Triple piece{is_flat_ && cut_axis_ == 0 ? extents_[0] : 1, extents_[1], extents_[2]};
        if (piece[0] * piece[1] * piece[2] > most) {
            // Sixteen rows are enough to transpose with whole vectors.
            const bool transposes = std::ranges::any_of(sources(), [](const Source& source) {
                return source.box.stride[1] != 0 &&
                       std::abs(source.box.stride[1]) < std::abs(source.box.stride[2]);
            });
            const int64_t least_rows = transposes ? std::min<int64_t>({piece[1], 16, most / 16}) : 1;
            piece[2] = std::min(piece[2], is_flat_ ? most : most / least_rows / 16 * 16);
            piece[1] = std::min(piece[1], most / piece[2]);
            piece[0] = std::min(piece[0], piece[1] < extents_[1] ? 1 : most / piece[2] / piece[1]);
            if (steps_in_row_ != 0 && piece[cut_axis_] > steps_in_row_)
                piece[cut_axis_] -= piece[cut_axis_] % steps_in_row_;
        }
        for_each_piece(extents_, piece, [&](const Triple& corner, const Triple& extents) {
            run_piece(corner, extents, buffer, bytes);
        });
    }

    // Unless the pass is flat, a piece has one place along the outermost axis.
    void run_piece(const Triple& corner, const Triple& extents, char* buffer, int64_t bytes_each) const {
        const int64_t size = size_of(value_type_), count = extents[0] * extents[1] * extents[2],
                      step = cut_axis_ == 0 ? extents_[1] * extents_[2] : extents_[2];
        const int64_t width = !is_flat_            ? extents[2]
                              : steps_in_row_ == 0 ? count
                                                   : std::min(count, steps_in_row_ * step);
        Term terms[kSlotCount]{};
        Box box{};
        for (const Source& source : sources()) {
            const bool is_column = is_one_column(source);
            if (source.is_pattern) {
                // A piece may be a part of one step.
                const int64_t within = (cut_axis_ == 0 ? corner[1] * extents_[2] : 0) + corner[2];
                terms[source.slot] = {source.box.data + (is_column ? 0 : within * size), 0, is_column};
                continue;
            }
            if (source.is_staged) {
                Triple held = extents;
                box = staged_box(source, buffer, held);
                buffer += bytes_each;
                if (source.slot != kResult) stage(source, corner, held, box);
            } else {
                box = source.box.at(corner);
            }
            terms[source.slot] = {box.data,
                                  !is_flat_   ? box.stride[1]
                                  : is_column ? 0
                                              : width * size,
                                  is_column};
        }
        const int64_t rows = !is_flat_ ? extents[1] : width == count ? 1 : count / width;
        combine(terms, box.data, rows, width);
        if (rows * width < count) {
            for (Term& term : terms) term.data += rows * term.row_stride;
            combine(terms, box.data + rows * width * size, 1, count - rows * width);
        }
        const Source& result = sources().back();
        if (result.is_staged) copy_box(isa_, box, result.box.at(corner), extents);
    }

    void combine(const Term (&terms)[kSlotCount], char* out, int64_t rows, int64_t columns) const {
        const Problem& problem = epilogue_.problem_;
        isa_.real(size_of(real_type_))
            .combine({terms[kSums], terms[kRowScale], terms[kColumnScale], terms[kAdded], terms[kBiasSlot],
                      terms[kOutputScale], out, terms[kResult].row_stride, rows,
                      columns * parts_of(value_type_), problem.alpha, problem.beta, problem.activation,
                      epilogue_.sum_type_ == BMM_I32});
    }

    const Epilogue& epilogue_;
    const InstructionSet& isa_;
    const bmm_dtype value_type_, real_type_;
    const int row_axis_;
    Triple extents_;
    bool is_flat_;
    Source sources_[kSlotCount];  // the result is last
    size_t source_count_ = 0;
    int64_t staged_count_ = 0;  // without the patterns
    // With patterns, a flat row is this many steps along the axis.
    int cut_axis_ = 0;
    int64_t steps_in_row_ = 0, pattern_bytes_ = 0;
    uint32_t claimed_ = 0;
};

Epilogue::Epilogue(const Problem& problem, const Variant& variant, const Origin& origin)
    : problem_(problem),
      isa_(*variant.isa),
      origin_(origin),
      sum_type_(variant.sum_type),
      value_type_(sum_type_) {
    if (sum_type_ == BMM_I32) value_type_ = problem.c().type == BMM_I32 ? BMM_F64 : BMM_F32;
    has_no_terms_ =
        problem.alpha.re == 1 && problem.alpha.im == 0 && problem.activation == BMM_ACTIVATION_NONE;
    const auto if_used = [&](Role role, bool is_used) {
        has_no_terms_ = has_no_terms_ && !(problem.has(role) && is_used);
        return problem.has(role) && is_used ? role : kRoleCount;
    };
    const bool scales_sums = (problem.has(kScaleA) || problem.has(kScaleB)) && !problem.scales_within_sum();
    role_[kSums] = role_[kResult] = kC;
    role_[kRowScale] = if_used(kScaleA, scales_sums);
    role_[kColumnScale] = if_used(kScaleB, scales_sums);
    role_[kAdded] = if_used(problem.has(kAddend) ? kAddend : kC, problem.reads_addend());
    role_[kBiasSlot] = if_used(kBias, true);
    role_[kOutputScale] = if_used(kScaleC, true);
}

// An integer sum is rounded to f32 on its way to any narrower type, and has no -0.
bool Epilogue::only_copies(const Box& sums) const {
    const bmm_dtype c = problem_.c().type;
    return has_no_terms_ && (sum_type_ != BMM_I32 || c == BMM_I32 || (c == BMM_F32 && sums.type == BMM_I32));
}

void Epilogue::apply(const Item& item, Range rows, Range columns, void* sums, int64_t sums_row_bytes) const {
    static constexpr ItemSteps kNoSteps{};
    apply({item, kNoSteps, 1, rows, columns},
          {static_cast<char*>(sums), sum_type_, {0, sums_row_bytes, size_of(sum_type_)}});
}

void Epilogue::apply(const Outputs& outputs, const Box& sums) const {
    Patterns patterns;
    apply(outputs, sums, patterns);
}

void Epilogue::apply(const Outputs& outputs, const Box& sums, Patterns& patterns) const {
    if (!only_copies(sums)) return Pass(*this, outputs, sums).run(patterns);
    const Box c = box_of(operand_at(problem_, outputs.first, kC, outputs.rows.first, outputs.columns.first),
                         outputs.steps[kC]);
    if (c.data != sums.data)
        copy_box(isa_, sums, c, {outputs.count, outputs.rows.size, outputs.columns.size});
}

double Epilogue::cycles(const Outputs& outputs, const Box& sums) const {
    if (!only_copies(sums)) return Pass(*this, outputs, sums).cycles();
    return copy_cycles(isa_, sums, box_of(problem_.c(), outputs.steps[kC]),
                       {outputs.count, outputs.rows.size, outputs.columns.size});
}

}  // namespace bmm::cpu
