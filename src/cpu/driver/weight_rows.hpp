// Prepares rows of A for the weight tiles, as [strip][row][256 terms]: converted, scaled, and perhaps rounded
// to integers. The strips of a reduced batch's items follow one another.
#pragma once

#include "cpu/driver/weight_facts.hpp"
#include "cpu/families/family.hpp"

namespace bmm::cpu {

class WeightRows {
public:
    struct Strip {
        char* terms;
        RowNumbers numbers;
    };

    // All the strips of some rows.
    struct Prepared {
        char* memory = nullptr;
        int least_exponent = kNoExponent;
    };

    // Whether integer tiles can take A's terms as they are.
    static bool are_whole(const Problem& problem, const WeightTileSet& set);
    // Byte tiles take u8 as signed bytes, less 128. One more row, of zeros, then finds what that takes off
    // each sum.
    static int64_t extra_rows(const Problem& problem, const WeightTileSet& set);
    static int64_t strip_bytes(const WeightTileSet& set, int64_t rows);
    static int64_t strip_count(const Problem& problem) {
        return problem.reduce_count() * ceil_div(problem.k, kStripTerms);
    }

    // Of all the terms of an A of bf16.
    static int least_exponent(const Problem& problem, const InstructionSet& isa, Pool& pool);

    // If `memory` is for one strip and not for all, each is prepared again whenever it is needed.
    WeightRows(const Problem& problem, const InstructionSet& isa, const WeightTileSet& set,
               const Origin& origin, int zero, int block_terms, char* memory, bool holds_all);

    // If it holds all strips, it prepares these now.
    void select(const Item& item, Range rows, Range strips);
    // In place of every select(), for rows that others have prepared.
    void adopt(Range rows, const Prepared& prepared);
    Strip strip(int64_t index);

    // Of the bf16 terms that have been prepared since select().
    int least_exponent() const { return least_exponent_; }

private:
    Strip place_of(int64_t slot) const;
    void prepare(int64_t index, Range rows, const Strip& to);
    void convert(const Item& item, Range rows, Range terms, float* to) const;
    void round(const Item& item, Range rows, Range terms, const Strip& to) const;
    void pair_up(const Item& item, Range rows, Range terms, char* to);

    const Problem& problem_;
    const InstructionSet& isa_;
    const WeightTileSet& set_;
    const Origin& origin_;
    int zero_, block_terms_;
    char* memory_;
    bool holds_all_, has_scales_;
    int64_t extra_rows_, strips_in_k_;

    Item item_{};
    Range rows_{};
    int least_exponent_ = 0;
};

}  // namespace bmm::cpu
