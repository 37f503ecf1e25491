// The kernel table of one instruction set.
#pragma once

#include <span>
#include <vector>

#include "cpu/family.hpp"

namespace bmm::cpu {

class Table {
public:
    // Built on first use, and never destroyed.
    static const Table& of(const InstructionSet& isa);

    std::span<const Kernel> kernels() const { return kernels_; }
    const Kernel* shortcut(const Problem& problem) const;

    struct Row {
        std::string name;
        const Family* family;
        Variant variant;
    };
    std::span<const Row> rows() const { return rows_; }
    static const char* refusal(const Row& row, const Problem& problem);

private:
    template <size_t kSet, size_t kRow>
    struct Thunks;

    explicit Table(size_t set_index);
    void add(const char* family_name, const Family& family, bmm_dtype sum_type, Form form,
             const TileSet* tiles);

    static void run_best(const Problem& problem, const Variant& variant, const Launch& launch);
    static const Family kUnevenFamily;

    const InstructionSet& isa_;
    std::vector<Row> rows_;
    std::vector<Kernel> kernels_;
    size_t tiny_f32_ = 0, tiny_f64_ = 0;
};

}  // namespace bmm::cpu
