// Register allocation: liveness over basic blocks, then a linear scan, for each function by itself.
#include <algorithm>
#include <bit>

#include "instructions/rules.hpp"
#include "ptx/decoder.hpp"

namespace sim {
namespace {

using RegisterSet = std::vector<uint64_t>;

struct BasicBlock {
    size_t begin, end;
    std::vector<size_t> successors;
    std::vector<uint32_t> written;  // of the registers that cross blocks
    RegisterSet live_in;
};

struct Interval {
    int64_t first = INT64_MAX, last = -1;  // a first of -1 is live on entry
    int crossing = -1;                     // its bit in a RegisterSet, if it is live into any block
    size_t written_in = SIZE_MAX;          // the latest block that wrote it

    void cover(int64_t at) {
        first = std::min(first, at);
        last = std::max(last, at);
    }
};

// Visits the registers that an instruction reads, then those that it writes.
template <class Visit>
void for_each_register(const Instruction& instruction, Visit visit) {
    if (instruction.guard != kUnguarded && (instruction.guard & kConstantBit) == 0)
        visit(instruction.guard / 4, false);
    for (const Operand tag : {Operand{0}, kWrittenBit}) {
        for (const Operand operand : std::span(instruction.op, instruction.operand_count)) {
            if ((operand & (kConstantBit | kWrittenBit)) == tag) visit(operand / 4, tag != 0);
        }
    }
}

// A call counts as falling through, since the callee has registers of its own.
std::vector<int64_t> targets(const Program& program, const Instruction& instruction) {
    if (instruction.flow == Flow::kBranch) return {instruction.offset};
    if (instruction.run == jump_through_table) return program.jump_tables[instruction.options<size_t>()];
    return {};
}

bool ends_block(const Instruction& instruction) {
    return instruction.flow >= Flow::kBranch && instruction.run != call_function;
}

std::vector<BasicBlock> find_blocks(const Program& program, size_t begin, size_t end) {
    std::vector<size_t> leaders{begin};
    for (size_t at = begin; at < end; ++at) {
        if (!ends_block(program.code[at])) continue;
        leaders.push_back(at + 1);
        for (const int64_t target : targets(program, program.code[at])) leaders.push_back(target);
    }
    std::sort(leaders.begin(), leaders.end());
    leaders.erase(std::unique(leaders.begin(), leaders.end()), leaders.end());

    std::vector<BasicBlock> blocks(leaders.size() - 1);
    for (size_t index = 0; index < blocks.size(); ++index) {
        BasicBlock& block = blocks[index];
        block.begin = leaders[index];
        block.end = leaders[index + 1];
        const Instruction& last = program.code[block.end - 1];
        if (!ends_block(last) || last.guard != kUnguarded) block.successors.push_back(index + 1);
        for (const size_t target : targets(program, last)) {
            block.successors.push_back(std::lower_bound(leaders.begin(), leaders.end(), target) -
                                       leaders.begin());
        }
    }
    return blocks;
}

RegisterSet live_out(const std::vector<BasicBlock>& blocks, const BasicBlock& block) {
    RegisterSet live(block.live_in.size());
    for (const size_t successor : block.successors) {
        for (size_t word = 0; word < live.size(); ++word) live[word] |= blocks[successor].live_in[word];
    }
    return live;
}

void propagate_liveness(std::vector<BasicBlock>& blocks) {
    for (bool changed = true; changed;) {
        changed = false;
        for (auto block = blocks.rbegin(); block != blocks.rend(); ++block) {
            RegisterSet live = live_out(blocks, *block);
            for (const uint32_t bit : block->written) live[bit / 64] &= ~(1ULL << bit % 64);
            for (size_t word = 0; word < live.size(); ++word) {
                changed |= (live[word] & ~block->live_in[word]) != 0;
                block->live_in[word] |= live[word];
            }
        }
    }
}

std::vector<Interval> find_intervals(const Program& program, size_t begin, size_t end, size_t registers) {
    std::vector<BasicBlock> blocks = find_blocks(program, begin, end);
    std::vector<Interval> intervals(registers);
    std::vector<uint32_t> crossing;
    std::vector<std::pair<size_t, uint32_t>> reads, writes;  // a block and a register
    for (size_t index = 0; index < blocks.size(); ++index) {
        for (size_t at = blocks[index].begin; at < blocks[index].end; ++at) {
            for_each_register(program.code[at], [&](uint32_t number, bool written) {
                Interval& interval = intervals[number];
                interval.cover(static_cast<int64_t>(at));
                if (interval.written_in == index) return;
                (written ? writes : reads).emplace_back(index, number);
                if (written) {
                    interval.written_in = index;
                } else if (interval.crossing < 0) {
                    interval.crossing = static_cast<int>(crossing.size());
                    crossing.push_back(number);
                }
            });
        }
    }
    for (BasicBlock& block : blocks) block.live_in.resize(crossing.size() / 64 + 1);
    for (const auto& [index, number] : reads) {
        const int bit = intervals[number].crossing;
        blocks[index].live_in[bit / 64] |= 1ULL << bit % 64;
    }
    for (const auto& [index, number] : writes) {
        if (intervals[number].crossing >= 0) blocks[index].written.push_back(intervals[number].crossing);
    }
    propagate_liveness(blocks);

    const auto cover = [&](const RegisterSet& live, int64_t at) {
        for (size_t word = 0; word < live.size(); ++word) {
            for (uint64_t bits = live[word]; bits != 0; bits &= bits - 1) {
                intervals[crossing[word * 64 + std::countr_zero(bits)]].cover(at);
            }
        }
    };
    cover(blocks[0].live_in, -1);
    for (const BasicBlock& block : blocks) {
        cover(block.live_in, static_cast<int64_t>(block.begin));
        cover(live_out(blocks, block), static_cast<int64_t>(block.end) - 1);
    }
    return intervals;
}

// Storage is reused only at the same size, since lanes lie differently in each size.
void assign(Program& program, const std::vector<Interval>& intervals, const std::vector<uint16_t>& bytes,
            std::vector<Operand>& places) {
    std::vector<std::pair<int64_t, uint32_t>> events;  // twice the position, plus one for an end
    for (uint32_t number = 0; number < intervals.size(); ++number) {
        if (intervals[number].last < 0) continue;
        events.emplace_back(2 * intervals[number].first, number);
        events.emplace_back(2 * intervals[number].last + 1, number);
    }
    std::sort(events.begin(), events.end());
    std::vector<Operand> spare[kWideBytes / kPredicateBytes + 1];
    for (const auto& [time, number] : events) {
        std::vector<Operand>& pool = spare[bytes[number] / kPredicateBytes];
        if (time % 2 != 0) {
            pool.push_back(places[number]);
        } else if (pool.empty()) {
            places[number] = program.register_bytes;
            program.register_bytes += bytes[number];
        } else {
            places[number] = pool.back();
            pool.pop_back();
        }
        if (time < 0) program.unwritten.emplace_back(places[number], bytes[number]);
    }
}

}  // namespace

void allocate_registers(Program& program, const std::vector<uint16_t>& register_bytes,
                        const std::vector<size_t>& starts) {
    std::vector<Operand> places(register_bytes.size());
    for (size_t index = 0; index < starts.size(); ++index) {
        const size_t end = index + 1 < starts.size() ? starts[index + 1] : program.code.size();
        assign(program, find_intervals(program, starts[index], end, places.size()), register_bytes, places);
    }
    const auto place = [&](Operand& operand) {
        if ((operand & kConstantBit) == 0) operand = places[operand / 4];
    };
    for (Operand& operand : program.operands) place(operand);
    for (Instruction& instruction : program.code) place(instruction.guard);
}

}  // namespace sim
