#include "cpu/driver/weight_sweep.hpp"

#include <array>
#include <utility>

#include "cpu/driver/packing.hpp"

namespace bmm::cpu {
namespace {

// Up to so many rows wait for memory.
constexpr int64_t kMostRowsFarApart = 16;
constexpr int64_t kMostRows = 512, kMostPreparedBytes = 3 << 20;
constexpr int kMostReadingBands = 4, kMostFetchingBands = 8, kLeadBytes = 2048;
constexpr int64_t kTotalsRowBytes = kMostGroupColumns * sizeof(float);
constexpr int64_t kGatheredBytes = 64 << 10;

alignas(kCacheLine) constexpr auto kOnes = [] {
    std::array<float, size_t{kMostBlocks} * kMostGroupColumns> ones{};
    ones.fill(1);
    return ones;
}();

int64_t widened_panel_bytes(const WeightTileSet& set) {
    return int64_t{kStripTerms} * kPanelColumns * set.term_bytes + kCacheLine;
}

int64_t widened_bytes(const WeightPlan& plan, int64_t rows) {
    return plan.widens_for(rows + plan.extra_rows) ? kMostPanels * widened_panel_bytes(plan.set) : 0;
}

int64_t gathered_bytes(const Problem& problem, int64_t rows) {
    return std::min(kGatheredBytes, std::min(rows, kMostRowsFarApart) * round_up(problem.n, kPanelColumns) *
                                        int64_t{sizeof(float)});
}

const WeightTileSet* widest_that_pays(const WeightTileSet* set, const WeightFacts& facts) {
    const WeightTileSet* const wide = set->for_long_blocks;
    return wide != nullptr && facts.block_terms == kStripTerms && wide->reads(facts.codes) ? wide : set;
}

}  // namespace

WeightPlan::WeightPlan(const Problem& product, const Variant& variant, const WeightTileSet& tiles)
    : problem(product),
      facts(product),
      set(*widest_that_pays(&tiles, facts)),
      extra_rows(WeightRows::extra_rows(product, tiles)),
      source_bytes(WeightSource::buffer_bytes(product, *variant.host)) {
    const auto codes = static_cast<int>(facts.codes);
    const bool wants_affine = set.round == nullptr && (facts.has_zeros || facts.has_offsets);
    scales_each_weight = !facts.has_even_blocks() || (wants_affine && set.affine[codes].most_rows == 0);
    is_affine = wants_affine && !scales_each_weight;
    reading = &(is_affine ? set.affine : set.reading)[codes];
    reads_for_free =
        reading->widen == nullptr || (facts.codes == Codes::kF16 && variant.machine->widens_f16_for_free);
    block_terms = scales_each_weight ? kStripTerms : std::min(facts.block_terms, set.most_block_terms);

    const int64_t room = kMostPreparedBytes / WeightRows::strip_count(problem);
    const int64_t row_bytes = WeightRows::strip_bytes(set, 1) - WeightRows::strip_bytes(set, 0);
    const int64_t fitting = (room - WeightRows::strip_bytes(set, extra_rows)) / row_bytes;
    // With fewer rows at a time, reading the weights again would cost more than preparing A again.
    constexpr int64_t kLeastRows = 32;
    holds_all_strips = fitting >= std::min(problem.m, kLeastRows);
    most_rows = holds_all_strips ? std::min(fitting, kMostRows) : kMostRows;
    // Where nothing is widened, reading the weights again costs less than letting A and C leave L2.
    constexpr int64_t kRowsToHideMemory = 144;
    if (reads_for_free && set.round == nullptr && !set.has_unit() && problem.is_packed() &&
        holds_all_strips) {
        const int64_t in_l2 = variant.host->l2_bytes / 2 / (row_bytes * WeightRows::strip_count(problem));
        most_rows = std::min(most_rows, std::max(in_l2, kRowsToHideMemory));
    }
}

bool WeightPlan::widens_for(int64_t rows) const {
    if (set.has_unit()) return reading->widen != nullptr;
    return scales_each_weight || (!reads_for_free && rows > int64_t{kMostReadingBands} * reading->most_rows);
}

int64_t WeightPlan::scratch_bytes(int64_t rows) const {
    return 2 * int64_t{sizeof(BlockNumbers)} + widened_bytes(*this, rows) +
           (rows + extra_rows) * kTotalsRowBytes + gathered_bytes(problem, rows) + source_bytes +
           (holds_all_strips ? WeightRows::strip_count(problem) : 1) *
               WeightRows::strip_bytes(set, rows + extra_rows);
}

WeightSweep::WeightSweep(const WeightPlan& plan, const Variant& variant, const Origin& origin,
                         int64_t most_rows, char* scratch)
    : plan_(plan),
      problem_(plan.problem),
      isa_(*variant.isa),
      sums_integers_(variant.sum_type == BMM_I32),
      epilogue_(problem_, variant, origin),
      scales_(reinterpret_cast<BlockNumbers*>(scratch)),
      others_(scales_ + 1),
      widened_(reinterpret_cast<char*>(others_ + 1)),
      totals_(widened_ + widened_bytes(plan, most_rows)),
      gathered_(totals_ + (most_rows + plan.extra_rows) * kTotalsRowBytes),
      source_(problem_, variant, origin, gathered_ + gathered_bytes(problem_, most_rows)),
      prepared_(problem_, isa_, plan.set, origin, plan.facts.zero, plan.block_terms,
                gathered_ + gathered_bytes(problem_, most_rows) + plan.source_bytes, plan.holds_all_strips),
      has_half_scales_(!plan.scales_each_weight && !(plan.is_affine && plan.facts.has_offsets) &&
                       source_.has_half_scales(plan.block_terms)),
      reads_numbers_(!plan.scales_each_weight && ((plan.facts.has_scales && !has_half_scales_) ||
                                                  plan.facts.has_zeros || plan.facts.has_offsets)),
      common_(run_for_every_strip()) {}

// Its numbers are where read_numbers() puts them.
WeightRun WeightSweep::run_for_every_strip() const {
    const WeightFacts& facts = plan_.facts;
    WeightRun run{};
    run.steps_in_block = plan_.block_terms / terms_in_step(facts.codes);
    run.fetch_step = kStepBytes;
    run.zero = static_cast<float>(facts.zero);
    run.totals = totals_;
    if (sums_integers_) return run;
    run.scales = facts.has_scales && !plan_.scales_each_weight ? (*scales_)[0] : kOnes.data();
    if (plan_.is_affine) {
        run.slopes = facts.has_offsets ? std::exchange(run.scales, kOnes.data()) : kOnes.data();
        run.offsets = (*others_)[0];
    } else if (facts.has_zeros || facts.has_offsets) {
        (facts.has_zeros ? run.zeros : run.offsets) = (*others_)[0];
    }
    return run;
}

bool WeightSweep::run(int64_t item, Range rows, Range panels, const WeightRows::Prepared& shared) {
    if (item != item_index_ || rows.first != rows_.first) {
        item_index_ = item;
        item_ = item_at(problem_, item);
        rows_ = rows;
        all_rows_ = rows.size + plan_.extra_rows;
        tile_panels_ = all_rows_ == 1 ? plan_.set.one_row_panels : plan_.set.panels;
        widens_ = plan_.widens_for(all_rows_);
        shared.memory != nullptr ? prepared_.adopt(rows, shared)
                                 : prepared_.select(item_, rows, {0, WeightRows::strip_count(problem_)});
    }
    int64_t panel = panels.first;
    if (problem_.is_packed() && rows.size <= kMostRowsFarApart) {
        const int64_t most = kGatheredBytes / kTotalsRowBytes / rows.size * kMostPanels;
        // The matrix's last panel may be partial, which the epilogue must know.
        for (int64_t count = 0;
             (count = std::min(most, (panels.end() - panel) / kMostPanels * kMostPanels)) > kMostPanels;
             panel += count) {
            if (!run_far_apart({panel, count})) return false;
        }
    }
    for (; panel < panels.end(); panel += kMostPanels) {
        const auto count = static_cast<int>(std::min<int64_t>(kMostPanels, panels.end() - panel));
        const PanelGroup group = source_.group_at(panel, round_up(count, tile_panels_));
        if (!sum_group(group)) return false;
        const int64_t column = panel * kPanelColumns;
        epilogue_.apply(item_, rows_,
                        {column, std::min<int64_t>(int64_t{count} * kPanelColumns, problem_.n - column)},
                        totals_ + (panel - group.first) * kPanelColumns * sizeof(float), kTotalsRowBytes);
    }
    return true;
}

// Memory delivers four long sequences fastest, so each quarter of the panels is read from end to end.
bool WeightSweep::run_far_apart(Range panels) {
    constexpr int64_t kPanelBytes = kPanelColumns * sizeof(float);
    const int64_t step = panels.size / kMostPanels, row_bytes = panels.size * kPanelBytes;
    for (int64_t i = 0; i < step; ++i) {
        if (!sum_group({panels.first + i, step, kMostPanels})) return false;
        for (int64_t row = 0; row < rows_.size; ++row) {
            for (int p = 0; p < kMostPanels; ++p)
                memcpy(gathered_ + row * row_bytes + (i + p * step) * kPanelBytes,
                       totals_ + row * kTotalsRowBytes + p * kPanelBytes, kPanelBytes);
        }
    }
    const int64_t column = panels.first * kPanelColumns;
    epilogue_.apply(item_, rows_, {column, std::min(panels.size * kPanelColumns, problem_.n - column)},
                    gathered_, row_bytes);
    return true;
}

bool WeightSweep::sum_group(const PanelGroup& group) {
    auto* const totals = reinterpret_cast<uint32_t*>(totals_);
    std::fill_n(totals, all_rows_ * kMostGroupColumns, sums_integers_ ? 0 : bits_as<uint32_t>(-0.0F));
    add_item(item_, group, 0);
    for (int64_t reduced = 1; reduced < problem_.reduce_count(); ++reduced)
        add_item(term_at(problem_, item_, reduced), group, reduced * ceil_div(problem_.k, kStripTerms));
    if (plan_.extra_rows > 0) {
        for (int64_t at = 0; at < rows_.size * kMostGroupColumns; at += kMostGroupColumns) {
            for (int j = 0; j < kMostGroupColumns; ++j)
                totals[at + j] -= totals[rows_.size * kMostGroupColumns + j];
        }
    }
    return plan_.set.arithmetic != WeightArithmetic::kBFloats ||
           !bfloat_dot_may_flush(prepared_.least_exponent(), problem_.packed.layout->least_exponent);
}

void WeightSweep::add_item(const Item& item, const PanelGroup& group, int64_t first_strip) {
    const int step_shift = std::countr_zero(static_cast<unsigned>(terms_in_step(plan_.facts.codes))),
              block_shift = std::countr_zero(static_cast<unsigned>(plan_.block_terms));
    const bool is_one_tile = !widens_ && !plan_.set.has_unit() && all_rows_ <= plan_.reading->most_rows &&
                             group.count == tile_panels_;
    WeightRun run = common_;
    if (has_half_scales_) source_.point_at_half_scales(item, group, run);
    for (int64_t term = 0, strip = first_strip; term < problem_.k; term += kStripTerms, ++strip) {
        const Range terms{term, std::min<int64_t>(kStripTerms, problem_.k - term)};
        const WeightRows::Strip a = prepared_.strip(strip);
        const StripOfCodes codes = source_.codes(item, group, terms);
        run.a = a.terms;
        run.of_a = a.numbers;
        run.blocks = static_cast<int>(((terms.size - 1) >> block_shift) + 1);
        run.steps = static_cast<int>(((terms.size - 1) >> step_shift) + 1);
        run.codes = codes.first;
        run.fetch = codes.first + kLeadBytes;
        run.panel_stride = run.fetch_panel_stride = codes.panel_stride;
        if (reads_numbers_) read_numbers(item, group, {term, run.blocks, plan_.block_terms});
        is_one_tile ? plan_.reading->band[all_rows_ - 1](run)
                    : add_strip(item, group, terms, run, codes.next);
        if (has_half_scales_) run.half_scales += sizeof(Half) * run.blocks * kPanelColumns;
    }
}

void WeightSweep::read_numbers(const Item& item, const PanelGroup& group, WeightSource::Blocks blocks) {
    const WeightFacts& facts = plan_.facts;
    if (facts.has_scales && !has_half_scales_) source_.read_scales(item, group, blocks, *scales_);
    if (facts.has_offsets) source_.read_offsets(item, group, blocks, *others_);
    if (facts.has_zeros) source_.read_zeros(item, group, blocks, plan_.is_affine ? -1 : 1, *others_);
}

void WeightSweep::add_strip(const Item& item, const PanelGroup& group, Range terms, WeightRun run,
                            const char* next) {
    const WeightTileSet& set = plan_.set;
    const int64_t widened_stride = widened_panel_bytes(set);
    for (int p = 0; p < group.count; p += tile_panels_) {
        if (widens_) {
            if (plan_.reading->widen != nullptr) {
                plan_.reading->widen(run, tile_panels_, widened_, widened_stride);
            } else {
                isa_.copy_bytes({run.codes, widened_, run.panel_stride, widened_stride, tile_panels_,
                                 int64_t{run.steps} * kStepBytes});
            }
            if (plan_.scales_each_weight) scale_each_weight(item, group, terms, p, tile_panels_);
            const int growth = set.term_bytes * terms_in_step(plan_.facts.codes) / 4;
            WeightRun ready = run;
            ready.codes = widened_;
            ready.panel_stride = widened_stride;
            ready.steps *= growth;
            ready.steps_in_block *= growth;
            run_bands(ready, set.ready, next);
        } else if (all_rows_ <= plan_.reading->most_rows && !set.has_unit()) {
            plan_.reading->band[all_rows_ - 1](run);
        } else {
            run_bands(run, *plan_.reading, next);
        }
        const int64_t columns = int64_t{tile_panels_} * kPanelColumns;
        for (const char** codes : {&run.codes, &run.fetch, &next}) *codes += tile_panels_ * run.panel_stride;
        run.totals += columns * sizeof(float);
        run.half_scales += tile_panels_ * run.half_scales_stride;
        for (const float** numbers : {&run.scales, &run.zeros, &run.offsets, &run.slopes}) {
            if (*numbers != nullptr) *numbers += columns;
        }
    }
}

void WeightSweep::scale_each_weight(const Item& item, const PanelGroup& group, Range terms, int first_panel,
                                    int panels) {
    const PanelGroup part{group.first + first_panel * group.step, group.step, panels};
    if (!plan_.facts.has_zeros) std::fill_n((*others_)[0], kMostGroupColumns, 0.0F);
    for (int64_t term = 0, count = 0; term < terms.size; term += count) {
        count = std::min(terms.size - term, source_.terms_with_same_numbers(terms.first + term));
        const WeightSource::Blocks one{terms.first + term, 1, 1};
        const auto scale_terms = [&](const float* scales) {
            for (int p = 0; p < panels; ++p) {
                auto* const cells = reinterpret_cast<float*>(widened_ + p * widened_panel_bytes(plan_.set));
                isa_.weights->scale_terms(cells + term * kPanelColumns, static_cast<int>(count),
                                          (*others_)[0] + p * kPanelColumns, scales + p * kPanelColumns);
            }
        };
        source_.read_scales(item, part, one, *scales_);
        if (plan_.facts.has_zeros) source_.read_zeros(item, part, one, 1, *others_);
        if (problem_.packed.layout->has_wide_zeros) {
            scale_terms(kOnes.data());
            source_.read_rest_of_zeros(item, part, one.first_term, *others_);
        }
        scale_terms((*scales_)[0]);
    }
}

// The first bands share the fetching of the next strip.
void WeightSweep::run_bands(WeightRun run, const WeightTiles& tiles, const char* next) const {
    const WeightTileSet& set = plan_.set;
    const auto all_rows = static_cast<int>(all_rows_), bands = ceil_div(all_rows, tiles.most_rows);
    const int fetching = set.has_unit() ? bands : std::min<int>(bands, kMostFetchingBands);
    const int strip_bytes = kStripTerms / terms_in_step(plan_.facts.codes) * kStepBytes;
    run.fetch = next;
    run.fetch_step = std::min(kStepBytes, ceil_div(strip_bytes, fetching * run.steps));
    if (set.has_unit()) return set.unit.run(run, all_rows);
    const bool is_ready = tiles.widen == nullptr;
    // The last two bands share what is left, so that neither has one row, whose tile has other columns.
    for (int band = 0, left = all_rows; band < bands; ++band) {
        const int rows = band + 2 == bands ? (left + 1) / 2 : std::min(left, tiles.most_rows);
        if (band == fetching) run.fetch_step = 0;
        (band >= fetching && is_ready && rows == tiles.most_rows ? set.ready_without_fetching
                                                                 : tiles.band[rows - 1])(run);
        left -= rows;
        run.fetch += run.fetch_step * run.steps;
        run.a += int64_t{rows} * kStripTerms * set.term_bytes;
        run.totals += rows * kTotalsRowBytes;
        if (set.round == nullptr) continue;
        const int numbers = rows * run.blocks;
        run.of_a = {run.of_a.scales + numbers, run.of_a.starts + numbers, run.of_a.sums + numbers};
    }
}

}  // namespace bmm::cpu
