#include "cpu/driver/weight_rows.hpp"

#include <atomic>

#include "cpu/driver/packing.hpp"
#include "cpu/driver/weight_packing.hpp"

namespace bmm::cpu {
namespace {

// No step of a tile takes more terms.
constexpr int64_t kPaddingTerms = 8;

// The rounding writes whole vectors.
int64_t numbers_in_strip(int64_t rows) {
    return (rows + 1) * kMostBlocks;
}

}  // namespace

bool WeightRows::are_whole(const Problem& problem, const WeightTileSet& set) {
    if (problem.has(kScaleA) && problem.scales_within_sum()) return false;
    return problem.a().type == BMM_I8 ||
           (problem.a().type == BMM_U8 && (set.term_bytes > 1 || problem.has_integer_inputs()));
}

int64_t WeightRows::extra_rows(const Problem& problem, const WeightTileSet& set) {
    return problem.a().type == BMM_U8 && set.term_bytes == 1 && are_whole(problem, set) ? 1 : 0;
}

int64_t WeightRows::strip_bytes(const WeightTileSet& set, int64_t rows) {
    return rows * kStripTerms * set.term_bytes +
           (set.round != nullptr ? 3 * numbers_in_strip(rows) * int64_t{sizeof(float)} : 0);
}

int WeightRows::least_exponent(const Problem& problem, const InstructionSet& isa, Pool& pool) {
    constexpr int64_t kRows = 8, kTerms = 1024;
    constexpr double kSecondsPerTerm = 1e-10;
    const int64_t bands = ceil_div(problem.m, kRows), items = problem.batch_count() * problem.reduce_count();
    std::atomic<int> least = kNoExponent;
    const double seconds =
        static_cast<double>(items * problem.m) * static_cast<double>(problem.k) * kSecondsPerTerm;
    pool.run(items * bands, seconds, [&](int64_t first, int64_t end) {
        uint16_t staged[kRows * kTerms];
        int own = kNoExponent;
        for (int64_t task = first; task < end; ++task) {
            const int64_t index = task / bands, row = task % bands * kRows,
                          rows = std::min(kRows, problem.m - row);
            const Item item = term_at(problem, item_at(problem, index / problem.reduce_count()),
                                      index % problem.reduce_count());
            for (int64_t term = 0; term < problem.k; term += kTerms) {
                const int64_t terms = std::min(kTerms, problem.k - term);
                copy_block(isa, operand_at(problem, item, kA, row, term), {staged, terms, 1, BMM_BF16, false},
                           rows, terms);
                own = std::min(own, least_exponent_of(staged, rows * terms));
            }
        }
        lower_to(least, own);
    });
    return least;
}

WeightRows::WeightRows(const Problem& problem, const InstructionSet& isa, const WeightTileSet& set,
                       const Origin& origin, int zero, int block_terms, char* memory, bool holds_all)
    : problem_(problem),
      isa_(isa),
      set_(set),
      origin_(origin),
      zero_(zero),
      block_terms_(block_terms),
      memory_(memory),
      holds_all_(holds_all),
      has_scales_(problem.has(kScaleA) && problem.scales_within_sum()),
      extra_rows_(extra_rows(problem, set)),
      strips_in_k_(ceil_div(problem.k, kStripTerms)) {}

// A few rows at a time are read from end to end, which is the order that memory likes.
void WeightRows::select(const Item& item, Range rows, Range strips) {
    item_ = item;
    rows_ = rows;
    least_exponent_ = kNoExponent;
    if (!holds_all_) return;
    for (int64_t row = 0; row < rows.size + extra_rows_; row += kMostRoundedRows) {
        const Range some{row, std::min<int64_t>(kMostRoundedRows, rows.size + extra_rows_ - row)};
        for (int64_t index = strips.first; index < strips.end(); ++index)
            prepare(index, some, place_of(index));
    }
}

void WeightRows::adopt(Range rows, const Prepared& prepared) {
    rows_ = rows;
    memory_ = prepared.memory;
    least_exponent_ = prepared.least_exponent;
}

WeightRows::Strip WeightRows::strip(int64_t index) {
    if (holds_all_) return place_of(index);
    const Strip only = place_of(0);
    for (int64_t row = 0; row < rows_.size + extra_rows_; row += kMostRoundedRows)
        prepare(index, {row, std::min<int64_t>(kMostRoundedRows, rows_.size + extra_rows_ - row)}, only);
    return only;
}

WeightRows::Strip WeightRows::place_of(int64_t slot) const {
    const int64_t rows = rows_.size + extra_rows_;
    char* const terms = memory_ + slot * strip_bytes(set_, rows);
    auto* const numbers = reinterpret_cast<float*>(terms + rows * kStripTerms * set_.term_bytes);
    const int64_t count = set_.round != nullptr ? numbers_in_strip(rows) : 0;
    return {terms, {numbers, reinterpret_cast<int32_t*>(numbers + count), numbers + 2 * count}};
}

// `rows` count from the selected ones.
void WeightRows::prepare(int64_t index, Range rows, const Strip& to) {
    const bool is_reduced = problem_.reduce_rank > 0;
    const Item& item = is_reduced ? term_at(problem_, item_, index / strips_in_k_) : item_;
    const int64_t first = (is_reduced ? index % strips_in_k_ : index) * kStripTerms;
    const Range terms{first, std::min<int64_t>(kStripTerms, problem_.k - first)};
    char* const first_row = to.terms + rows.first * kStripTerms * set_.term_bytes;
    if (set_.round != nullptr) return round(item, rows, terms, {first_row, to.numbers});
    if (set_.arithmetic == WeightArithmetic::kBFloats) return pair_up(item, rows, terms, first_row);
    auto* const floats = reinterpret_cast<float*>(first_row);
    convert(item, rows, terms, floats);
    for (int64_t row = 0; row < rows.size && terms.size % kPaddingTerms != 0; ++row)
        std::fill(floats + row * kStripTerms + terms.size,
                  floats + row * kStripTerms + round_up(terms.size, kPaddingTerms), -0.0F);
}

void WeightRows::convert(const Item& item, Range rows, Range terms, float* to) const {
    const Operand converted{to, kStripTerms, 1, BMM_F32, false};
    rows.first += rows_.first;
    copy_block(isa_, operand_at(problem_, item, kA, rows.first, terms.first), converted, rows.size,
               terms.size);
    if (has_scales_) apply_scales(problem_, isa_, origin_, kA, item, rows, terms, converted);
}

void WeightRows::round(const Item& item, Range rows, Range terms, const Strip& to) const {
    const int blocks = ceil_div(static_cast<int>(terms.size), block_terms_);
    const int64_t padded = int64_t{blocks} * block_terms_, at = rows.first * blocks;
    const int64_t own_rows = std::min(rows.size, rows_.size - rows.first);
    const Operand a =
        operand_at(problem_, item, kA, rows_.first + std::min(rows.first, rows_.size - 1), terms.first);
    Rounding job{static_cast<const float*>(a.data),
                 a.row_stride,
                 static_cast<int>(rows.size),
                 blocks,
                 block_terms_,
                 to.terms,
                 {to.numbers.scales + at, to.numbers.starts + at, to.numbers.sums + at},
                 zero_,
                 are_whole(problem_, set_),
                 extra_rows_ > 0 ? -128.0F : 0};
    if (a.type == BMM_F32 && a.col_stride == 1 && !has_scales_ && padded == terms.size)
        return set_.round(job);

    alignas(kCacheLine) float staged[kMostRoundedRows * kStripTerms];
    if (own_rows > 0) convert(item, {rows.first, own_rows}, terms, staged);
    for (int64_t row = 0; row < rows.size; ++row)
        std::fill(staged + row * kStripTerms + (row < own_rows ? terms.size : 0),
                  staged + row * kStripTerms + padded, 0.0F);
    job.from = staged;
    job.from_row = kStripTerms;
    set_.round(job);
}

// The first of two terms goes on top, as in the weights.
void WeightRows::pair_up(const Item& item, Range rows, Range terms, char* to) {
    constexpr uint16_t kNegativeZero = 0x8000;
    copy_block(isa_, operand_at(problem_, item, kA, rows_.first + rows.first, terms.first),
               {to, kStripTerms, 1, BMM_BF16, false}, rows.size, terms.size);
    const int64_t pairs = ceil_div(terms.size, 2);
    for (int64_t row = 0; row < rows.size; ++row) {
        auto* const line = reinterpret_cast<uint16_t*>(to) + row * kStripTerms;
        std::fill(line + terms.size, line + round_up(terms.size, kUnitTerms), kNegativeZero);
        least_exponent_ = std::min(least_exponent_, least_exponent_of(line, 2 * pairs));
        for (int64_t pair = 0; pair < pairs; ++pair) {
            uint32_t both = 0;
            memcpy(&both, line + 2 * pair, sizeof both);
            both = std::rotl(both, 16);
            memcpy(line + 2 * pair, &both, sizeof both);
        }
    }
}

}  // namespace bmm::cpu
