// A window of C has its totals, and the sums of a round of spans, at the end of a thread's scratch:
//
//     [ what kernels use ... ][ totals ][ span 0 ][ span 1 ][ span 2 ]
//
// Windows and spans follow from the problem alone, and totals take their spans in order, so threads may share
// out either without changing a bit.
#include "cpu/driver/spans.hpp"

#include "core/problem/scale_grid.hpp"
#include "cpu/device/scratch.hpp"
#include "cpu/driver/block_copy.hpp"
#include "cpu/driver/cost.hpp"
#include "cpu/driver/epilogue.hpp"
#include "cpu/driver/partition.hpp"
#include "cpu/table.hpp"

namespace bmm::cpu {
namespace {

constexpr int64_t kSpanTerms = 1 << 16, kChainsInSpan = 256;
// An f32 sum loses accuracy long before it stops growing at 2^24 terms.
constexpr int64_t kMostTermsInPiece = 1 << 17;
constexpr int64_t kMostSpansInRound = 64;

bool needs_spans(const Problem& problem, bmm_dtype sum_type, int32_t pieces) {
    if (is_uneven(problem) || problem.k == 0) return false;
    if (sum_type == BMM_I32) {
        return problem.scales_within_sum() || (has_more_terms_than(problem, most_terms_in_i32(problem)) &&
                                               !wraps_sums(problem, problem.alpha));
    }
    if (problem.batch_invariant) return chains_in_k(problem) > kChainsInSpan / problem.reduce_count();
    return alignment_of(sum_type) == 4 && has_more_terms_than(problem, kMostTermsInPiece * pieces);
}

// Integer sums are exact however they are cut, so their spans are equal, and enough for threads to share.
int64_t terms_in_equal_spans(const Problem& problem) {
    constexpr int64_t kSpanMultiple = 16, kTermMultiple = 256;
    const int64_t k = problem.k, most = terms_in_integer_span(problem);
    if (k <= most) return most;
    return round_up(ceil_div(k, round_up(ceil_div(k, most), kSpanMultiple)), kTermMultiple);
}

// Some terms of one item of a reduced batch, or all those of several.
struct Span {
    Range items, terms;
};

// A rectangle of one item's C, as a product of its own.
struct Window {
    Problem problem;
    Origin origin;
};

template <class Total, class Lane>
void add_lanes(char* totals, const char* sums, int64_t count) {
    auto* __restrict to = reinterpret_cast<Total*>(totals);
    const auto* __restrict from = reinterpret_cast<const Lane*>(sums);
    for (int64_t i = 0; i < count; ++i) to[i] += from[i];
}

class Spans {
public:
    Spans(const Family& family, const Problem& problem, const Variant& variant, const Origin& origin)
        : family_(family),
          problem_(problem),
          variant_(variant),
          origin_(origin),
          parts_(parts_of(variant.sum_type)),
          scales_spans_(variant.sum_type == BMM_I32 && problem.scales_within_sum()),
          value_type_(variant.sum_type != BMM_I32   ? variant.sum_type
                      : problem.c().type == BMM_I32 ? BMM_F64
                                                    : BMM_F32) {
        const bool counts_chains = has_chains(problem, variant.sum_type);
        const bool sums_integers = variant.sum_type == BMM_I32;
        const int64_t usual = sums_integers ? terms_in_integer_span(problem) : kSpanTerms;
        most_terms_ = counts_chains                     ? kChainsInSpan * chain_terms(problem)
                      : sums_integers && !scales_spans_ ? terms_in_equal_spans(problem)
                                                        : usual;
        most_items_ = scales_spans_   ? 1
                      : counts_chains ? kChainsInSpan / chains_in_k(problem)
                                      : usual / problem.k;
        // The finished values take the place of the spans' sums.
        constexpr int64_t kColumnUnit = 16, kSide = 256;
        const int64_t room = (kReservedBytes - 2 * kCacheLine) / (parts_ * 8 + size_of(value_type_));
        columns_ =
            Partition::by_size(problem.n, kColumnUnit, std::max(kSide, room / problem.m - kColumnUnit));
        rows_ = Partition::by_size(problem.m, 1, room / columns_.largest());
    }

    void run(Pool& pool) const {
        const int64_t windows = problem_.batch_count() * rows_.count() * columns_.count();
        const double seconds = least_seconds(problem_, variant_);
        const int64_t threads = pool.threads_for(seconds);
        if (windows < 4 * threads && !divides_well(windows, threads)) {
            for (int64_t index = 0; index < windows; ++index) run_window(window_at(index), pool);
            return;
        }
        pool.run(windows, seconds, [&](int64_t first, int64_t end) {
            for (int64_t index = first; index < end; ++index) run_window(window_at(index), one_thread());
        });
    }

private:
    Window window_at(int64_t index) const {
        const Range rows = rows_[index % rows_.count()],
                    columns = columns_[index / rows_.count() % columns_.count()];
        Origin origin = origin_;
        Problem slice = slice_of(problem_, index / rows_.count() / columns_.count(), rows, columns,
                                 {0, problem_.k}, origin);
        std::copy_n(problem_.dimension + problem_.batch_rank, problem_.reduce_rank, slice.dimension);
        return {slice, origin};
    }

    // The items of a span must be a box: a range of one reduced dimension, and the whole of those inside it.
    int64_t items_from(const Problem& window, int64_t item) const {
        int64_t inside = 1;
        for (int d = window.reduce_rank - 1; d >= 0; --d) {
            const int64_t extent = window.dimension[d].extent, room = most_items_ / inside;
            if (extent > room) return inside * std::clamp<int64_t>(room, 1, extent - item / inside % extent);
            inside *= extent;
        }
        return inside;
    }

    Span span_from(const Window& window, int64_t item, int64_t term) const {
        int64_t terms = std::min(most_terms_, problem_.k - term);
        const auto end_with = [&](int64_t block) {
            terms = std::min(terms, block - (window.origin.k + term) % block);
        };
        if (scales_spans_ && problem_.scale_a_changes_along_k()) end_with(problem_.block_a[1]);
        if (scales_spans_ && problem_.scale_b_changes_along_k()) end_with(problem_.block_b[0]);
        return {{item, items_from(window.problem, item)}, {term, terms}};
    }

    static Item first_item(const Problem& window, const Span& span) {
        return term_at(window, item_at(window, 0), span.items.first);
    }

    void sum_span(const Window& window, const Span& span, char* sums, Pool& pool) const {
        Problem part = window.problem;
        const Item item = first_item(part, span);
        for (int role = 0; role < kRoleCount; ++role) part.operand[role].data = item.data[role];
        int64_t items = span.items.size;
        for (int d = part.reduce_rank - 1; d >= 0; --d) {
            part.dimension[d].extent = std::min(part.dimension[d].extent, items);
            items /= part.dimension[d].extent;
        }
        Origin origin = window.origin;
        part = slice_of(part, 0, {0, part.m}, {0, part.n}, span.terms, origin);
        if (scales_spans_ || !part.scales_within_sum()) part = without_input_scales(part);
        part.operand[kAddend] = part.operand[kBias] = part.operand[kScaleC] = {};
        part.operand[kC] = {sums, part.n, 1, variant_.sum_type, false};
        part.alpha = {1, 0};
        part.beta = {0, 0};
        part.activation = BMM_ACTIVATION_NONE;
        part.split_k = 1;  // the pieces' scratch is in use here
        const Launch launch{pool, 1, origin};
        if (family_.refusal(part, variant_) == nullptr) return family_.run(part, variant_, launch);
        // A last span or window can be too small for this family.
        const CpuKernel& other = CpuKernel::of(*variant_.table->cheapest(part, variant_.sum_type).kernel);
        other.family->run(part, other.variant, launch);
    }

    static void add_scaled(const Window& window, const Span& span, const int32_t* sums, double* totals) {
        const Problem& problem = window.problem;
        const Item item = first_item(problem, span);
        const auto scale = [&](Role role, int64_t offset) -> double {
            return problem.has(role) ? load_real(item.data[role], problem.operand[role].type, offset) : 1;
        };
        const ScaleGrid of_a(problem, kScaleA), of_b(problem, kScaleB);
        const int64_t term = window.origin.k + span.terms.first,
                      first_of_b = of_b.offset(window.origin.n, term);
        for (int64_t i = 0; i < problem.m; ++i) {
            const double of_row = scale(kScaleA, of_a.offset(window.origin.m + i, term));
            int64_t at = first_of_b, left = of_b.line_block - window.origin.n % of_b.line_block;
            for (int64_t j = 0; j < problem.n; ++j) {
                *totals++ += *sums++ * (of_row * scale(kScaleB, at));
                if (--left != 0) continue;
                left = of_b.line_block;
                at += of_b.line_stride;
            }
        }
    }

    void add_span(const Window& window, const Span& span, const char* sums, char* totals) const {
        if (scales_spans_) {
            return add_scaled(window, span, reinterpret_cast<const int32_t*>(sums),
                              reinterpret_cast<double*>(totals));
        }
        const auto add = variant_.sum_type == BMM_I32           ? add_lanes<int64_t, int32_t>
                         : alignment_of(variant_.sum_type) == 4 ? add_lanes<double, float>
                                                                : add_lanes<double, double>;
        add(totals, sums, window.problem.m * window.problem.n * parts_);
    }

    void run_window(const Window& window, Pool& pool) const {
        const Problem& problem = window.problem;
        const int64_t outputs = problem.m * problem.n,
                      totals_bytes = round_up(outputs * parts_ * 8, kCacheLine),
                      sums_bytes = round_up(outputs * size_of(variant_.sum_type), kCacheLine);
        const int64_t most_spans = std::min(kMostSpansInRound, (kReservedBytes - totals_bytes) / sums_bytes);
        char* const totals = thread_scratch() + kScratchBytes - kReservedBytes;
        char* const sums = totals + totals_bytes;
        std::fill_n(totals, totals_bytes, 0);
        const int64_t items = problem.reduce_count();
        const double seconds_per_term =
            least_seconds(problem, variant_) / static_cast<double>(items) / static_cast<double>(problem.k);

        for (int64_t item = 0, term = 0; item < items;) {
            Span spans[kMostSpansInRound];
            int64_t count = 0, terms = 0;
            for (; count < most_spans && item < items; ++count) {
                const Span& span = spans[count] = span_from(window, item, term);
                terms += span.items.size * span.terms.size;
                term = span.terms.end() % problem.k;
                if (term == 0) item = span.items.end();
            }
            const auto sum_spans = [&](int64_t first, int64_t end, Pool& team) {
                for (int64_t s = first; s < end; ++s) sum_span(window, spans[s], sums + s * sums_bytes, team);
            };
            // Threads share the spans, unless there are few and the window is large enough to share.
            constexpr int64_t kLeastSharedOutputs = 256;
            if (count < 2 * pool.threads() && outputs >= kLeastSharedOutputs) {
                sum_spans(0, count, pool);
            } else {
                pool.run(count, seconds_per_term * static_cast<double>(terms),
                         [&](int64_t first, int64_t end) { sum_spans(first, end, one_thread()); });
            }
            for (int64_t s = 0; s < count; ++s) add_span(window, spans[s], sums + s * sums_bytes, totals);
        }
        finish(window, totals, sums);
    }

    void finish(const Window& window, char* totals, char* values) const {
        const Problem& problem = window.problem;
        const bmm_dtype total_lane = variant_.sum_type == BMM_I32 && !scales_spans_ ? BMM_I64 : BMM_F64,
                        value_lane = alignment_of(value_type_) == 4 ? BMM_F32 : BMM_F64;
        copy_block(*variant_.isa, {totals, 0, 1, total_lane, false}, {values, 0, 1, value_lane, false}, 1,
                   problem.m * problem.n * parts_);
        Variant of_values = variant_;
        of_values.sum_type = value_type_;
        Epilogue(problem, of_values, window.origin)
            .apply(item_at(problem, 0), {0, problem.m}, {0, problem.n}, values,
                   problem.n * size_of(value_type_));
    }

    const Family& family_;
    const Problem& problem_;
    const Variant& variant_;
    const Origin& origin_;
    const int64_t parts_;
    const bool scales_spans_;
    const bmm_dtype value_type_;  // the epilogue's
    int64_t most_terms_, most_items_;
    Partition rows_, columns_;
};

}  // namespace

Problem without_input_scales(Problem problem) {
    drop_operand(problem, kScaleA);
    drop_operand(problem, kScaleB);
    return problem;
}

void run_in_spans_if_needed(const Family& family, const Problem& problem, const Variant& variant,
                            const Launch& launch) {
    if (!needs_spans(problem, variant.sum_type, launch.pieces)) return family.run(problem, variant, launch);
    Spans(family, problem, variant, launch.origin).run(launch.pool);
}

}  // namespace bmm::cpu
