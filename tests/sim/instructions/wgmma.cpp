// wgmma. The last of a warpgroup's four warps to arrive computes the product for all. Until a wait covers it,
// its shared operands must not change and its accumulators must not be read.
#include <algorithm>

#include "instructions/tensor_core.hpp"
#include "machine/access.hpp"

namespace sim {
namespace {

constexpr int kGroupWarps = 4;

struct Options {
    Kind a_kind, b_kind;
    uint8_t bits, column_tiles;
    Sum sum;
    bool a_in_registers : 1, a_k_major : 1, b_k_major : 1, negated : 1;
};

// The accumulators follow these. A is one descriptor, or four registers.
enum OperandIndex { kKeepSums, kDescriptorB, kA, kAccumulators = kA + 4 };

struct Descriptor {
    uint32_t start, leading, stride, span;

    explicit Descriptor(uint64_t bits)
        : start((bits & 0x3FFF) << 4),
          leading((bits >> 16 & 0x3FFF) << 4),
          stride((bits >> 32 & 0x3FFF) << 4),
          span(bits >> 62 == 0 ? 16 : 256 >> (bits >> 62)) {
        if ((bits >> 49 & 7) != 0)
            fail(FaultCode::kIllegalInstruction, kAnyLane, "a descriptor's base offset is not modelled");
    }

    // Where a core matrix starts, before swizzling; its rows are `span` apart. `tile` counts 8 indices of M
    // or N, and `core` is the first or second half of K.
    uint32_t locate(bool k_major, uint32_t tile, uint32_t core) const {
        if (span == 16) return start + tile * stride + core * leading;
        if (k_major) return start + tile * stride + core * 16;
        return start + (16 * tile & (span - 1)) + (16 * tile >> std::countr_zero(span)) * leading +
               core * stride;
    }
};

// Gathers the two core matrices of each of an operand's tiles, and returns a checksum of them all.
template <class Use>
uint64_t read_operand(Warp& warp, uint64_t bits, bool k_major, int tiles, bool check_races, Use use) {
    const Descriptor descriptor(bits);
    const Block& block = *warp.block;
    uint64_t checksum = 0;
    for (int tile = 0; tile < tiles; ++tile) {
        for (int core = 0; core < 2; ++core) {
            alignas(32) uint64_t words[16];
            const uint32_t first = descriptor.locate(k_major, tile, core);
            for (size_t row = 0; row < 8; ++row) {
                const uint32_t address = swizzle(first + row * descriptor.span, descriptor.span);
                if (address < kSharedStart || address + 16 > block.shared_end)
                    find_shared(warp, 0, address, 16, 16, Space::kShared);
                if (check_races && block.written_at[address / 4] != 0) check_async_read(warp, 0, address, 4);
                std::memcpy(words + 2 * row, &block.shared[address], 16);
            }
            for (int i = 0; i < 16; ++i) checksum += std::rotl(words[i], 3 * i) ^ words[i] >> 29;
            checksum *= 0x9E3779B97F4A7C15;
            use(tile, core, words);
        }
    }
    return checksum;
}

template <class UseA, class UseB>
uint64_t read_operands(Warp& warp, const PendingWgmma& wgmma, bool check_races, UseA use_a, UseB use_b) {
    const auto options = wgmma.instruction->options<Options>();
    const uint64_t b =
        read_operand(warp, wgmma.descriptors[1], options.b_k_major, options.column_tiles, check_races, use_b);
    return options.a_in_registers
               ? b
               : b + read_operand(warp, wgmma.descriptors[0], options.a_k_major, 8, check_races, use_a);
}

uint64_t uniform_descriptor(std::span<const Warp> warps, Operand operand) {
    const uint64_t first = *warps[0].lanes<uint64_t>(operand);
    uint64_t differences = 0;
    for (const Warp& warp : warps) {
        for (int lane = 0; lane < kLanes; ++lane) differences |= warp.lanes<uint64_t>(operand)[lane] ^ first;
    }
    if (differences != 0)
        fail(FaultCode::kIllegalInstruction, kAnyLane, "a descriptor differs within the warpgroup");
    return first;
}

PendingWgmma multiply(Warp& issuer, const Instruction& instruction) {
    const auto options = instruction.options<Options>();
    const std::span<const Warp> warps(&issuer - issuer.index % kGroupWarps, kGroupWarps);
    for (const Warp& warp : warps) {
        if (warp.current != &instruction)
            fail(FaultCode::kIllegalInstruction, kAnyLane,
                 "the warpgroup's warps are at different instructions");
    }
    PendingWgmma wgmma{&instruction,
                       issuer.sync.wgmma_groups,
                       issuer.grid->program.sources[issuer.pc()].accumulators,
                       {options.a_in_registers ? 0 : uniform_descriptor(warps, instruction.op[kA]),
                        uniform_descriptor(warps, instruction.op[kDescriptorB])},
                       0};

    const Type a_type{options.a_kind, options.bits}, b_type{options.b_kind, options.bits};
    const int step = core_depth(a_type);
    Panel<float> a[8], b[32];
    wgmma.checksum = read_operands(
        issuer, wgmma, true,
        [&](int tile, int core, const void* raw) {
            widen_core(raw, a_type, options.a_k_major, a[tile].values + 8 * step * core);
        },
        [&](int tile, int core, const void* raw) {
            widen_core(raw, b_type, options.b_k_major, b[tile].values + 8 * step * core);
        });

    const int per_tile = options.sum == Sum::kF16 ? 1 : 2;
    for (int tile = 0; tile < 8; ++tile) {
        const Warp& warp = warps[tile / 2];
        for (int core = 0; options.a_in_registers && core < 2; ++core) {
            widen_core(warp.lanes<uint8_t>(instruction.op[kA + 2 * core + tile % 2]), a_type, true,
                       a[tile].values + 8 * step * core);
        }
        for (int i = 0; options.negated && i < 16 * step; ++i) a[tile].values[i] = -a[tile].values[i];
        const bool keep = warp.predicate(instruction.op[kKeepSums]) != 0;
        for (int column = 0; column < options.column_tiles; ++column) {
            const Operand* sums = instruction.op + kAccumulators + (2 * column + tile % 2) * per_tile;
            accumulate(warp, a[tile], b[column], 2 * step, options.sum, keep ? sums : nullptr, sums);
        }
    }
    return wgmma;
}

Warpgroup& group_of(const Warp& warp) {
    return warp.block->warpgroups[warp.index / kGroupWarps];
}

void issue(Warp& warp, const Instruction& instruction, Mask mask) {
    if (mask != kAllLanes ||
        static_cast<size_t>(warp.index | (kGroupWarps - 1)) >= warp.block->warps.size()) {
        fail(FaultCode::kIllegalInstruction, kAnyLane, "needs all 128 threads of a warpgroup");
    }
    if (!warp.sync.wgmma_fenced)
        fail(FaultCode::kLaunchFailure, kAnyLane, "no wgmma.fence precedes the first wgmma");
    Warpgroup& group = group_of(warp);
    if (++group.arrived < kGroupWarps) return warp.block_on(group.generation);
    group.pending.push_back(multiply(warp, instruction));
    group.arrived = 0;
    ++group.generation;
    warp.grid->progressed = true;
}

// One warp's wait ends the whole warpgroup's reads: CUTLASS lets a single thread release a stage.
void wait(Warp& warp, const Instruction& instruction, Mask) {
    std::erase_if(group_of(warp).pending, [&](const PendingWgmma& wgmma) {
        if (wgmma.group + instruction.options<uint32_t>() >= warp.sync.wgmma_groups) return false;
        const auto skip = [](int, int, const void*) {};
        if (read_operands(warp, wgmma, false, skip, skip) != wgmma.checksum) {
            fail(FaultCode::kLaunchFailure, kAnyLane,
                 "race: a wgmma's operands in shared memory changed before this wait");
        }
        return true;
    });
}

void decode_multiply(Decoder& d) {
    const MmaShape shape = take_shape(d);
    const Type result = d.take_type(), a = d.take_type(), b = d.take_type();
    d.check(shape.m == 64 && shape.n % 8 == 0 && shape.n <= 256 && a.bits <= 32 && a.bits == b.bits &&
            shape.k == 2 * core_depth(a));
    Options options{a.kind,
                    b.kind,
                    a.bits,
                    static_cast<uint8_t>(shape.n / 8),
                    take_sum(d, result),
                    d.argument(1).form == Argument::kList,
                    true,
                    true,
                    false};
    if (a.is_float()) options.negated = d.integer(4) * d.integer(5) < 0;
    if (a.is_float() && a.bits == 8 && result == kF32) options.sum = Sum::kHopperFp8;
    if (a.bits == 16) {
        options.a_k_major = options.a_in_registers || d.integer(6) == 0;
        options.b_k_major = d.integer(options.a_in_registers ? 6 : 7) == 0;
    }

    std::vector<Operand> operands{d.read(3, kPred), d.read(2, kU64)};
    d.check(d.elements(1).size() == (options.a_in_registers ? 4 : 1) &&
                std::cmp_equal(d.elements(0).size(), shape.n / (result == kF16 ? 4 : 2)),
            "a fragment has the wrong number of registers");
    for (const Argument& element : d.elements(1))
        operands.push_back(d.read(element, options.a_in_registers ? kU32 : kU64));
    operands.resize(kAccumulators, operands.back());
    for (const Argument& element : d.elements(0))
        operands.push_back(Decoder::as_read(d.write(element, kU32)));
    d.emit(issue, operands, Flow::kWholeWarp).set_options(options);
    d.mark_accumulators(std::span(operands).subspan(kAccumulators));
}

void decode_wgmma(Decoder& d) {
    d.require_sm90a();
    d.check(d.take("sync") && d.take("aligned"));
    if (d.take("fence")) {
        d.emit([](Warp& warp, const Instruction&, Mask) { warp.sync.wgmma_fenced = true; }, {},
               Flow::kWholeWarp);
    } else if (d.take("commit_group")) {
        d.emit([](Warp& warp, const Instruction&, Mask) { ++warp.sync.wgmma_groups; }, {}, Flow::kWholeWarp);
    } else if (d.take("wait_group")) {
        d.emit(wait, {}, Flow::kWholeWarp).set_options(static_cast<uint32_t>(d.integer(0)));
    } else {
        d.check(d.take("mma_async"));
        decode_multiply(d);
    }
}

}  // namespace

void run_if_accumulators_ready(Warp& warp, const Instruction& instruction, Mask mask) {
    const Source& source = warp.grid->program.sources[warp.pc()];
    for (const PendingWgmma& wgmma : group_of(warp).pending) {
        if (wgmma.accumulators == source.accumulators) {
            fail(FaultCode::kLaunchFailure, std::countr_zero(mask),
                 "race: reads the accumulators of a wgmma that nobody has waited for");
        }
    }
    source.unchecked(warp, instruction, mask);
}

void add_wgmma_rules(Rules& rules) {
    rules["wgmma"] = decode_wgmma;
}

}  // namespace sim
