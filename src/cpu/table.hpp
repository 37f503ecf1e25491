// The kernels of one instruction set, on one kind of processor.
#pragma once

#include <span>
#include <vector>

#include "cpu/families/tiny.hpp"

namespace bmm::cpu {

// A family with a variant.
struct CpuKernel final : Implementation {
    CpuKernel(std::string called, const Family& of, const Variant& with)
        : name(std::move(called)), family(&of), variant(with) {}

    static const CpuKernel& of(const Kernel& kernel) {
        return static_cast<const CpuKernel&>(*kernel.implementation);
    }

    const char* refusal(const Problem& problem, const DeviceProperties& host) const override;
    Estimate estimate(const Problem& problem, const DeviceProperties& host) const override;
    const char* launch(const Problem& problem, int32_t pieces, Queue& queue) const override;

    std::string name;
    const Family* family;
    Variant variant;
};

class Table {
public:
    // It refers to all three.
    Table(const InstructionSet& isa, const DeviceProperties& host, const Machine& machine);
    Table(const Table&) = delete;
    Table& operator=(const Table&) = delete;

    // For this processor. Built on first use, and never destroyed.
    static const Table& of(const InstructionSet& isa);

    std::span<const Kernel> kernels() const { return kernels_; }

    const Kernel* shortcut(const Problem& problem) const {
        const Kernel* const tiny = tiny_[problem.c().type == BMM_F64 ? 1 : 0];
        return is_too_small_to_choose_for(problem) && tiny->features.includes(Features(problem)) &&
                       is_one_call(problem, *CpuKernel::of(*tiny).variant.tiles)
                   ? tiny
                   : nullptr;
    }

    // By estimate, among the kernels that sum in this type, for a problem whose items have one size.
    Candidate cheapest(const Problem& problem, bmm_dtype sum_type) const;
    // The same for a plain batch, among the families that run whole items in place of blocks.
    Candidate cheapest_for_items(const Problem& plain) const;
    // The direct family's variant, or null.
    const Variant* direct(bmm_dtype sum_type, Form form) const;

private:
    void add_families(bmm_dtype sum_type);
    void add_weight_kernels(const WeightTileSet& tiles);
    void add(const char* family_name, const Family& family, bmm_dtype sum_type, Form form,
             const TileSet* tiles);

    Variant untiled_;
    std::vector<CpuKernel> implementations_;
    std::vector<Kernel> kernels_;
    std::vector<const Kernel*> for_items_;
    const Kernel* tiny_[2]{};  // for f32 and f64
};

}  // namespace bmm::cpu
