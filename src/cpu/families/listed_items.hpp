// Items that pointer arrays scatter over memory, as a strided batch that is gathered a chunk at a time.
#pragma once

#include "cpu/driver/item.hpp"
#include "cpu/isa/instruction_set.hpp"

namespace bmm::cpu {

class ListedItems {
public:
    // Whether each of A, B and C is made of rows or columns that run forwards with no gaps.
    static bool can_gather(const Problem& listed);

    ListedItems(const Problem& listed, const InstructionSet& isa) : listed_(listed), isa_(isa) {}

    // The same product on dense items, which keep the order of their rows and columns.
    Problem dense() const;
    int64_t scratch_bytes(int64_t items) const;
    double cycles_per_item() const;

    // Points `item` at the scratch, and fills that with whatever the product reads.
    void gather(Range items, char* scratch, Item& item) const;
    void scatter(Range items, const Item& item) const;

private:
    int64_t item_bytes(Role role) const;
    BlockMove move_of(Role role, int64_t count, bool is_gathered, void* dense) const;

    const Problem& listed_;
    const InstructionSet& isa_;
};

}  // namespace bmm::cpu
