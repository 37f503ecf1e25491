// Exchanges between the lanes of a warp: shfl, vote, match, elect and activemask.
#include <algorithm>

#include "instructions/lanewise.hpp"

namespace sim {
namespace {

enum Shuffle { kUp, kDown, kButterfly, kIndex };

// Operands: the result, whether the source lane was in range, the value, b, c, and the member mask.
template <Shuffle kMode>
void shuffle(Warp& warp, const Instruction& instruction, Mask mask) {
    const uint32_t* values = warp.lanes<uint32_t>(instruction.op[2]);
    const int* b = warp.lanes<int>(instruction.op[3]);
    const int* c = warp.lanes<int>(instruction.op[4]);
    int sources[kLanes];
    Mask in_range = 0;
    for (int lane = 0; lane < kLanes; ++lane) {
        const int step = b[lane] & 31, segment = c[lane] >> 8 & 31;
        const int limit = (lane & segment) | (c[lane] & 31 & ~segment);
        const int source = kMode == kUp          ? lane - step
                           : kMode == kDown      ? lane + step
                           : kMode == kButterfly ? lane ^ step
                                                 : (lane & segment) | (step & ~segment);
        const bool valid = kMode == kUp ? source >= limit : source <= limit;
        sources[lane] = valid ? source : lane;
        in_range |= kLaneBits[lane] & -Mask{valid};
    }
    uint32_t results[kLanes];
    // A lane that takes no part has no defined value to give.
    for (int lane = 0; lane < kLanes; ++lane)
        results[lane] = values[sources[lane]] | ((mask >> sources[lane] & 1) - 1);
    write_lanes(warp, instruction.op[0], results, mask);
    warp.set_predicate(instruction.op[1], in_range, mask);
}

Operand second_result(Decoder& d) {
    return d.elements(0).size() == 2 ? d.write(d.elements(0)[1], kPred) : d.temporary(kPred);
}

void decode_shuffle(Decoder& d) {
    constexpr Handler kHandlers[] = {shuffle<kUp>, shuffle<kDown>, shuffle<kButterfly>, shuffle<kIndex>};
    const int mode = d.take_one({"up", "down", "bfly", "idx"});
    d.check(mode >= 0 && d.take("sync") && d.take("b32"));
    d.emit(kHandlers[mode],
           {d.write(d.elements(0)[0], kU32), second_result(d), d.read(1, kU32), d.read(2, kU32),
            d.read(3, kU32), d.read(4, kU32)},
           Flow::kMembers);
}

enum Vote { kAll, kAny, kUniform, kBallot };

void vote(Warp& warp, const Instruction& instruction, Mask mask) {
    const int mode = instruction.options<int>();
    const Mask ayes = warp.predicate(instruction.op[1]);
    Mask ballots[kLanes], verdicts = 0;
    for (int lane = 0; lane < kLanes; ++lane) {
        const Mask members = warp.lanes<Mask>(instruction.op[2])[lane] & mask;
        ballots[lane] = ayes & members;
        const bool all = ballots[lane] == members, any = ballots[lane] != 0;
        verdicts |= Mask{mode == kAll ? all : mode == kAny ? any : all || !any} << lane;
    }
    if (mode == kBallot) return write_lanes(warp, instruction.op[0], ballots, mask);
    warp.set_predicate(instruction.op[0], verdicts, mask);
}

void decode_vote(Decoder& d) {
    const int mode = d.take_one({"all", "any", "uni", "ballot"});
    d.check(mode >= 0 && d.take("sync"));
    d.emit(vote, {d.write(0, d.take_type()), d.read(1, kPred), d.read(2, kU32)}, Flow::kMembers)
        .set_options(mode);
}

template <class T>
void match_any(Warp& warp, const Instruction& instruction, Mask mask) {
    const T* values = warp.lanes<T>(instruction.op[1]);
    Mask equals[kLanes] = {};
    for (const int lane : EachLane{mask}) {
        for (const int other : EachLane{warp.lanes<Mask>(instruction.op[2])[lane] & mask}) {
            equals[lane] |= Mask{values[other] == values[lane]} << other;
        }
    }
    write_lanes(warp, instruction.op[0], equals, mask);
}

void decode_match(Decoder& d) {
    d.check(d.take("any") && d.take("sync"));
    const Type type = d.take_type();
    d.emit(type.bits == 64 ? match_any<uint64_t> : match_any<uint32_t>,
           {d.write(0, kU32), d.read(1, type), d.read(2, kU32)}, Flow::kMembers);
}

void elect(Warp& warp, const Instruction& instruction, Mask mask) {
    Mask leaders = 0;
    for (const int lane : EachLane{mask}) {
        const int leader = std::countr_zero(warp.lanes<Mask>(instruction.op[2])[lane] & mask);
        warp.lanes<int>(instruction.op[0])[lane] = leader;
        leaders |= Mask{leader == lane} << lane;
    }
    warp.set_predicate(instruction.op[1], leaders, mask);
}

void decode_elect(Decoder& d) {
    d.require_target(90);
    d.take("sync");
    d.emit(elect, {d.write(d.elements(0)[0], kU32), second_result(d), d.read(1, kU32)}, Flow::kMembers);
}

void active_mask(Warp& warp, const Instruction& instruction, Mask mask) {
    for (const int lane : EachLane{mask}) warp.lanes<Mask>(instruction.op[0])[lane] = mask;
}

}  // namespace

void add_exchange_rules(Rules& rules) {
    rules["shfl"] = decode_shuffle;
    rules["vote"] = decode_vote;
    rules["match"] = decode_match;
    rules["elect"] = decode_elect;
    rules["activemask"] = [](Decoder& d) { d.emit(active_mask, {d.write(0, d.take_type())}); };
}

}  // namespace sim
