// One thread's walk over a rectangle of C with the weight tiles:
//
//     for each group of four panels
//         for each strip of k
//             read the strip's scales, and widen its codes if many rows will meet them
//             for each band of rows: run a tile
//         the epilogue turns the group's totals into C
#pragma once

#include "cpu/driver/epilogue.hpp"
#include "cpu/driver/weight_rows.hpp"
#include "cpu/driver/weight_source.hpp"

namespace bmm::cpu {

// How one set of tiles serves one product.
struct WeightPlan {
    WeightPlan(const Problem& product, const Variant& variant, const WeightTileSet& tiles);

    // Whether to widen each strip once, and not in every band.
    bool widens_for(int64_t rows) const;
    int64_t scratch_bytes(int64_t rows) const;

    const Problem& problem;
    WeightFacts facts;
    const WeightTileSet& set;
    bool scales_each_weight;  // since no tile can: the strip is widened, and then scaled
    bool is_affine;
    const WeightTiles* reading;
    bool reads_for_free;  // as quickly as it would widened codes
    int block_terms;
    int64_t extra_rows, most_rows;
    bool holds_all_strips;
    int64_t source_bytes;
};

class WeightSweep {
public:
    // `scratch` is for up to `most_rows` rows.
    WeightSweep(const WeightPlan& plan, const Variant& variant, const Origin& origin, int64_t most_rows,
                char* scratch);

    // Returns false, having written nothing, if the bf16 dot might flush a number to zero.
    bool run(int64_t item, Range rows, Range panels, const WeightRows::Prepared& shared);

private:
    bool run_far_apart(Range panels);
    bool sum_group(const PanelGroup& group);
    void add_item(const Item& item, const PanelGroup& group, int64_t first_strip);
    WeightRun run_for_every_strip() const;
    void read_numbers(const Item& item, const PanelGroup& group, WeightSource::Blocks blocks);
    void add_strip(const Item& item, const PanelGroup& group, Range terms, WeightRun run, const char* next);
    void scale_each_weight(const Item& item, const PanelGroup& group, Range terms, int first_panel,
                           int panels);
    void run_bands(WeightRun run, const WeightTiles& tiles, const char* next) const;

    const WeightPlan& plan_;
    const Problem& problem_;
    const InstructionSet& isa_;
    bool sums_integers_;
    Epilogue epilogue_;

    BlockNumbers *scales_, *others_;
    char *widened_, *totals_, *gathered_;
    WeightSource source_;
    WeightRows prepared_;
    bool has_half_scales_, reads_numbers_;
    WeightRun common_;

    int64_t item_index_ = -1;
    Item item_{};
    Range rows_{};
    int64_t all_rows_ = 0;  // with any extra one
    int tile_panels_ = 0;
    bool widens_ = false;
};

}  // namespace bmm::cpu
