// Lists each family with each sum type that it serves. A name reads family, type, main tile, instruction set.
#include "cpu/table.hpp"

#include "cpu/device/amx_state.hpp"
#include "cpu/device/cpu_queue.hpp"
#include "cpu/device/host.hpp"
#include "cpu/driver/spans.hpp"
#include "cpu/isa/built_sets.hpp"
#include "cpu/tiles/weight_contract.hpp"

namespace bmm::cpu {
namespace {

// The tiles of this form that sum in `sum_type` and read one term of `b_type` in each lane, or null.
const TileSet* find_tiles(const InstructionSet& isa, Form form, bmm_dtype sum_type, bmm_dtype b_type) {
    for (const TileSet* const* tiles = isa.tile_sets; *tiles != nullptr; ++tiles) {
        const TileSet& set = **tiles;
        if (set.form == form && set.sum_type == sum_type && set.b_type == b_type && !set.is_grouped())
            return &set;
    }
    return nullptr;
}

// The real tiles that serve packed operands.
const TileSet* packed_tiles(const InstructionSet& isa, Form form, bmm_dtype sum_type) {
    const bmm_dtype lane = sum_type == BMM_C64 ? BMM_F32 : sum_type == BMM_C128 ? BMM_F64 : sum_type;
    return find_tiles(isa, form, lane, lane);
}

// An integer kernel never sees scales that change within a sum: they are applied to its spans.
Features features_of(const CpuKernel& kernel) {
    return kernel.family->features(kernel.variant) |
           feature::kScalesWithinSum.only_if(kernel.variant.sum_type == BMM_I32);
}

template <class Answer>
Answer ask(Answer (*question)(const Problem&, const Variant&), const Problem& problem,
           const Variant& variant) {
    if (variant.sum_type != BMM_I32 || !problem.scales_within_sum()) return question(problem, variant);
    return question(without_input_scales(problem), variant);
}

Priority priority_of(const CpuKernel& kernel) {
    const Variant& variant = kernel.variant;
    const Extension extension = variant.tiles != nullptr          ? variant.tiles->extension
                                : variant.weight_tiles != nullptr ? variant.weight_tiles->extension
                                                                  : Extension::kNone;
    const bool is_slow_dot = extension == Extension::kBf16Dot && !variant.machine->has_quick_bf16_dot;
    return is_slow_dot || kernel.family == &kGenericFamily ? Priority::kLastResort : Priority::kUsual;
}

// Any kernel may hand a part of its product to another, on any thread. So this goes by the types and the
// precision.
bool may_reach_amx(const Problem& problem) {
    const bmm_dtype a = problem.a().type, b = problem.b().type;
    const WeightLayout* const packed = problem.is_packed() ? problem.packed.layout : nullptr;
    if (a == BMM_BF16 && (packed != nullptr ? packed->codes == Codes::kBF16 : b == BMM_BF16)) return true;
    const bool has_codes = packed != nullptr ? packed->codes <= Codes::kByte : is_integer_byte(b);
    return problem.precision == BMM_PRECISION_INT8 ? has_codes || is_integer_byte(a)
                                                   : has_codes && is_integer_byte(a);
}

}  // namespace

const char* CpuKernel::refusal(const Problem& problem, const DeviceProperties& /*host*/) const {
    if (variant.sum_type != kNoType && variant.sum_type != kernel_sum_type(problem))
        return "it sums in another type";
    return ask(family->refusal, problem, variant);
}

Estimate CpuKernel::estimate(const Problem& problem, const DeviceProperties& /*host*/) const {
    return ask(family->estimate, problem, variant);
}

const char* CpuKernel::launch(const Problem& problem, int32_t pieces, Queue& queue) const {
    if (variant.isa->chosen_extension == Extension::kAmx && may_reach_amx(problem)) [[unlikely]]
        require_amx_state();
    run_whole(*family, problem, variant, {static_cast<CpuQueue&>(queue).pool(), pieces, {}});
    return nullptr;
}

Candidate Table::cheapest(const Problem& problem, bmm_dtype sum_type) const {
    const Features needed(problem);
    Candidate best;
    for (const Kernel& kernel : kernels_) {
        const CpuKernel& own = CpuKernel::of(kernel);
        if (own.variant.sum_type == sum_type && kernel.features.includes(needed) &&
            ask(own.family->refusal, problem, own.variant) == nullptr)
            best.keep_if_better({&kernel, own.estimate(problem, *untiled_.host)});
    }
    return best;
}

Candidate Table::cheapest_for_items(const Problem& plain) const {
    const Features needed(plain);
    Candidate best;
    for (const Kernel* kernel : for_items_) {
        const CpuKernel& own = CpuKernel::of(*kernel);
        if (own.variant.sum_type == plain.c().type && kernel->features.includes(needed) &&
            own.family->refusal(plain, own.variant) == nullptr)
            best.keep_if_better({kernel, own.family->estimate(plain, own.variant)});
    }
    return best;
}

const Variant* Table::direct(bmm_dtype sum_type, Form form) const {
    for (const Kernel* kernel : for_items_) {
        const CpuKernel& own = CpuKernel::of(*kernel);
        if (own.family == &kDirectFamily && own.variant.sum_type == sum_type &&
            own.variant.tiles->form == form)
            return &own.variant;
    }
    return nullptr;
}

void Table::add(const char* family_name, const Family& family, bmm_dtype sum_type, Form form,
                const TileSet* tiles) {
    Variant variant = untiled_;
    variant.sum_type = sum_type;
    variant.tiles = tiles;
    for (const TypeFacts& facts : kTypeTable)
        variant.reading[facts.type] = find_tiles(*variant.isa, form, sum_type, facts.type);
    const TileSet& named = tiles != nullptr ? *tiles : *variant.reading[BMM_I8];
    const bmm_dtype type = named.is_grouped() || sum_type == BMM_I32 ? named.b_type : sum_type;
    implementations_.emplace_back(std::string(family_name) + "_" + name_of(type) + "_" +
                                      std::to_string(named.main().most_rows) + "x" +
                                      std::to_string(named.main().most_columns / parts_of(sum_type)) + "_" +
                                      variant.isa->name + named.suffix,
                                  family, variant);
}

void Table::add_families(bmm_dtype sum_type) {
    const TileSet* outer = packed_tiles(*untiled_.isa, Form::kOuter, sum_type);
    const TileSet* dot = packed_tiles(*untiled_.isa, Form::kDot, sum_type);
    if (sum_type == BMM_F32 || sum_type == BMM_F64) {
        add("tiny", kTinyFamily, sum_type, Form::kOuter, outer);
        if (outer->folded != nullptr) add("folded", kFoldedFamily, sum_type, Form::kOuter, outer);
        add("directdot", kDirectFamily, sum_type, Form::kDot, dot);
    }
    if (outer != nullptr) {
        add("direct", kDirectFamily, sum_type, Form::kOuter, outer);
        add("packed", kPackedFamily, sum_type, Form::kOuter, outer);
        add("joined", kJoinedFamily, sum_type, Form::kOuter, outer);
    }
    if (sum_type == BMM_F32) {
        add("scaled", kScaledFamily, sum_type, Form::kOuter, outer);
        add("scaleddot", kScaledFamily, sum_type, Form::kDot, dot);
    }
    add("stream", kStreamFamily, sum_type, Form::kOuter, outer);
    add("dot", kDotFamily, sum_type, Form::kDot, dot);
    const auto add_untiled = [&](const std::string& name, const Family& family) {
        implementations_.emplace_back(name, family, untiled_).variant.sum_type = sum_type;
    };
    const std::string ending =
        std::string(name_of(sum_type == BMM_I32 ? BMM_I8 : sum_type)) + "_" + untiled_.isa->name;
    if (sum_type == BMM_F32 || sum_type == BMM_F64) add_untiled("square_" + ending, kSquareFamily);
    add_untiled("staged_" + ending, kStagedFamily);
    add_untiled("across_" + ending, kAcrossFamily);
    add_untiled(std::string("generic_") + name_of(sum_type), kGenericFamily);
}

// These are named after the type in which they read A, or `exact` if their sums are integers to the end.
void Table::add_weight_kernels(const WeightTileSet& tiles) {
    constexpr const char* kArithmetic[] = {"f32", "bf16", "int16", "int8"};
    const auto add_kernel = [&](const char* family_name, const Family& family, bmm_dtype sum_type) {
        Variant variant = untiled_;
        variant.sum_type = sum_type;
        variant.weight_tiles = &tiles;
        implementations_.emplace_back(
            std::string(family_name) + "_" + kArithmetic[static_cast<int>(tiles.arithmetic)] +
                (sum_type == BMM_I32 ? "_exact_" : "_") + std::to_string(tiles.ready.most_rows) + "x" +
                std::to_string(tiles.panels * kPanelColumns) + "_" + variant.isa->name + tiles.suffix,
            family, variant);
    };
    add_kernel("weights", kWeightsFamily, BMM_F32);
    if (!tiles.reads(Codes::kByte)) return;
    add_kernel("bytes", kBytesFamily, BMM_F32);
    if (tiles.round == nullptr) return;
    add_kernel("weights", kWeightsFamily, BMM_I32);
    add_kernel("bytes", kBytesFamily, BMM_I32);
}

Table::Table(const InstructionSet& isa, const DeviceProperties& host, const Machine& machine)
    : untiled_{this, &isa, &host, &machine, kNoType, nullptr, nullptr, {}} {
    for (const bmm_dtype type : {BMM_F32, BMM_F64, BMM_C64, BMM_C128, BMM_I32}) add_families(type);
    for (const TileSet* const* tiles = isa.tile_sets; *tiles != nullptr; ++tiles) {
        if ((*tiles)->is_grouped() && isa.uses((*tiles)->extension))
            add("packed", kPackedFamily, (*tiles)->sum_type, Form::kOuter, *tiles);
    }
    for (const WeightTileSet* const* tiles = isa.weights->sets; *tiles != nullptr; ++tiles) {
        if (isa.uses((*tiles)->extension)) add_weight_kernels(**tiles);
    }
    implementations_.emplace_back(std::string("groups_") + isa.name, kGroupsFamily, untiled_);

    kernels_.reserve(implementations_.size());
    for (const CpuKernel& kernel : implementations_) {
        kernels_.push_back({kernel.name.c_str(), features_of(kernel), &kernel, priority_of(kernel)});
        if (kernel.family == &kTinyFamily || kernel.family == &kFoldedFamily ||
            kernel.family == &kSquareFamily || kernel.family == &kDirectFamily)
            for_items_.push_back(&kernels_.back());
        if (kernel.family == &kTinyFamily)
            tiny_[kernel.variant.sum_type == BMM_F64 ? 1 : 0] = &kernels_.back();
    }
}

const Table& Table::of(const InstructionSet& isa) {
    static const Table* tables[std::size(kBuiltSets)];
    [[maybe_unused]] static const bool built = [] {
        // If one throws, the next call goes on from there.
        for (size_t set = 0; set < std::size(kBuiltSets); ++set) {
            if (tables[set] == nullptr)
                tables[set] = new Table(*kBuiltSets[set], host_properties(), host_machine());
        }
        return true;
    }();
    return *tables[std::ranges::find(kBuiltSets, &isa) - kBuiltSets];
}

}  // namespace bmm::cpu
