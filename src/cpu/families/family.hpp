// A family is one way to organise a product. A kernel is a family with a variant: a sum type and its tiles.
#pragma once

#include <bit>

#include "core/backend/launcher.hpp"
#include "core/problem/normalise.hpp"
#include "cpu/device/pool.hpp"
#include "cpu/driver/item.hpp"
#include "cpu/isa/instruction_set.hpp"
#include "cpu/machines.hpp"

namespace bmm::cpu {

class Table;
struct WeightTileSet;

struct Variant {
    const Table* table;  // for a part of a product that needs another kernel
    const InstructionSet* isa;
    const DeviceProperties* host;
    const Machine* machine;
    bmm_dtype sum_type;
    const WeightTileSet* weight_tiles;
    const TileSet* tiles;  // for operands that are packed, or of the sum's type
    const TileSet*
        reading[std::bit_width(kKnownTypes)];  // by B's type: the tiles that read it in place, or null
};

struct Launch {
    Pool& pool;
    int32_t pieces;  // from the estimate, or from tuning
    Origin origin;
};

// For a part of a product that one thread has to itself.
inline Pool& one_thread() {
    static Pool pool(1);
    return pool;
}

// The end of a thread's scratch is for the sums of pieces or of spans, and kernels' other buffers stay out of
// it.
constexpr int64_t kReservedBytes = 1 << 20;

// As a Kernel's features and Implementation. The table has already refused other sum types.
struct Family {
    Features (*features)(const Variant&);
    const char* (*refusal)(const Problem&, const Variant&);
    Estimate (*estimate)(const Problem&, const Variant&);
    void (*run)(const Problem&, const Variant&, const Launch&);
    // Optional: as Device::make_routine, for a sum of at most kChainSteps terms.
    void (*make_routine)(const Problem&, const Variant&, const Pool&, Routine&) = nullptr;
};

extern const Family kGenericFamily, kDirectFamily, kFoldedFamily, kPackedFamily, kStreamFamily, kDotFamily,
    kScaledFamily, kSquareFamily, kStagedFamily, kAcrossFamily, kJoinedFamily, kGroupsFamily, kWeightsFamily,
    kBytesFamily;

// The packed family in f32, which takes block scales from any term on.
void run_with_scales_packed(const Problem& problem, const Variant& variant, const Launch& launch);

constexpr Features kCpuEpilogue = feature::kEpilogue | feature::scales_of(kRealFloatingTypes);

// What packing and the epilogue do for any family that uses them.
inline Features converting_features(const Variant& variant) {
    return feature::inputs(feature::types_summed_as(variant.sum_type)) | feature::kEvenBatches | kCpuEpilogue;
}

// For a family whose tiles read and write every operand where it lies.
inline Features in_place_features(const Variant& variant) {
    return feature::inputs(set_of(variant.sum_type)) | Features(kC, set_of(variant.sum_type)) |
           feature::kStrided | feature::kBeta | feature::kFixedOrder;
}

inline const char* no_refusal(const Problem& /*problem*/, const Variant& /*variant*/) {
    return nullptr;
}

template <auto kFlips, class Action>
auto maybe_flipped(const Problem& problem, Action action) {
    if (!kFlips(problem)) return action(problem, false);
    Problem flipped = problem;
    transpose(flipped);
    return action(flipped, true);
}

// A family whose functions get the transposed problem, C' = B' @ A', whenever kFlips asks for it.
template <auto kFlips, auto kFeatures, auto kRefusal, auto kEstimate, auto kRun>
constexpr Family oriented() {
    return {kFeatures,
            [](const Problem& given, const Variant& variant) {
                return maybe_flipped<kFlips>(
                    given, [&](const Problem& problem, bool) { return kRefusal(problem, variant); });
            },
            [](const Problem& given, const Variant& variant) {
                return maybe_flipped<kFlips>(
                    given, [&](const Problem& problem, bool) { return kEstimate(problem, variant); });
            },
            [](const Problem& given, const Variant& variant, const Launch& given_launch) {
                maybe_flipped<kFlips>(given, [&](const Problem& problem, bool is_flipped) {
                    Launch launch = given_launch;
                    if (is_flipped) std::swap(launch.origin.m, launch.origin.n);
                    kRun(problem, variant, launch);
                });
            }};
}

inline bool is_uneven(const Problem& problem) {
    return problem.is_ragged() || problem.addressing == Addressing::kGrouped;
}

// Whether the sum must be cut into chains (kChainSteps). Integer sums come out the same in any order.
inline bool has_chains(const Problem& problem, bmm_dtype sum_type) {
    return problem.batch_invariant && sum_type != BMM_I32;
}
inline int64_t chain_terms(const Problem& problem) {
    return is_complex(problem.a().type) ? kChainSteps / 2 : kChainSteps;
}
inline int64_t chains_in_k(const Problem& problem) {
    return ceil_div(problem.k, chain_terms(problem));
}
inline bool has_several_chains(const Problem& problem, bmm_dtype sum_type) {
    return has_chains(problem, sum_type) && (problem.k > chain_terms(problem) || problem.reduce_rank > 0);
}

inline const char* depth_refusal(const Problem& problem, const TileSet& tiles) {
    return problem.k * parts_of(problem.a().type) < tiles.least_depth()
               ? "it needs a k of at least one vector"
               : nullptr;
}

}  // namespace bmm::cpu
