// Gives the weight tiles a group's codes and numbers, a strip at a time. Packed weights are read where they
// lie. An ordinary B of bytes is first laid out in panels, a chunk at a time, in memory that stays in L2.
#pragma once

#include "cpu/driver/weight_facts.hpp"
#include "cpu/families/family.hpp"

namespace bmm::cpu {

struct StripOfCodes {
    const char* first;  // of the group's first panel
    int64_t panel_stride;
    const char* next;  // likewise, of the strip that will probably be wanted next
};

class WeightSource {
public:
    static int64_t buffer_bytes(const Problem& problem, const DeviceProperties& host);

    WeightSource(const Problem& problem, const Variant& variant, const Origin& origin, char* buffer);

    // Tiles of several panels may read four, so a group at the edge is moved back. Its first may be negative.
    PanelGroup group_at(int64_t first_panel, int count) const;

    StripOfCodes codes(const Item& item, const PanelGroup& group, Range terms);

    // These write the numbers of `blocks` blocks from this term on, in the tiles' units.
    struct Blocks {
        int64_t first_term;
        int count, terms;
    };
    void read_scales(const Item& item, const PanelGroup& group, Blocks blocks, BlockNumbers& to) const;
    void read_zeros(const Item& item, const PanelGroup& group, Blocks blocks, float sign,
                    BlockNumbers& to) const;
    // What rounding one block's zero points to f32 leaves over.
    void read_rest_of_zeros(const Item& item, const PanelGroup& group, int64_t term, BlockNumbers& to) const;
    void read_offsets(const Item& item, const PanelGroup& group, Blocks blocks, BlockNumbers& to) const;

    // Whether tiles with blocks of this many terms can read the scales where they lie, and if so, pointing
    // them there.
    bool has_half_scales(int block_terms) const;
    void point_at_half_scales(const Item& item, const PanelGroup& group, WeightRun& run) const;

    // From this term, until the next change of a scale or a zero point.
    int64_t terms_with_same_numbers(int64_t term) const;

private:
    void read_plane(const Item& item, const PanelGroup& group, Blocks blocks, PlaneRole role, float factor,
                    BlockNumbers& to) const;
    void read_call_scales(const Item& item, const PanelGroup& group, Blocks blocks, bool multiplies,
                          BlockNumbers& to) const;
    void lay_out_chunk(const Item& item, int64_t first_panel, int64_t first_term);

    const Problem& problem_;
    const InstructionSet& isa_;
    const Origin& origin_;
    const WeightLayout* layout_;  // null for an ordinary B
    bool has_call_scales_;

    char* buffer_;
    int64_t chunk_panels_ = 0, chunk_terms_ = 0;
    const void* held_matrix_ = nullptr;
    int64_t held_panel_ = 0, held_term_ = 0;
};

}  // namespace bmm::cpu
