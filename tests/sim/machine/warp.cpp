// Executes one warp. Divergent lanes run lowest address first and merge when they meet.
#include <algorithm>

#include "instructions/rules.hpp"
#include "machine/state.hpp"

namespace sim {
namespace {

constexpr uint64_t kTimeSlice = 1 << 20;  // steps; lets the scheduler notice an endless loop

Mask guarded(const Warp& warp, const Instruction& instruction, Mask lanes) {
    if (instruction.guard == kUnguarded) return lanes;
    return lanes & (warp.predicate(instruction.guard) ^ instruction.guard_flip);
}

// The lanes that must be present before `lanes` can execute a collective instruction.
Mask awaited(const Warp& warp, const Instruction& instruction, Mask lanes) {
    const Mask executing = guarded(warp, instruction, lanes);
    if (executing == 0) return 0;
    if (instruction.flow == Flow::kWholeWarp) return warp.alive;
    const Mask* members = warp.lanes<Mask>(instruction.op[instruction.operand_count - 1]);
    Mask all = 0;
    for (const int lane : EachLane{executing}) {
        if ((members[lane] >> lane & 1) == 0) {
            fail(FaultCode::kIllegalInstruction, lane, "the thread is not in its member mask 0x%08x",
                 members[lane]);
        }
        all |= members[lane];
    }
    return all & warp.alive;
}

// Releases gathering lanes whose partners have exited, or wait at another copy of the instruction.
bool admit_gathered(Warp& warp) {
    const Instruction* code = warp.grid->program.code.data();
    bool any = false;
    for (Path& path : warp.paths) {
        if (path.state != Path::kGathering) continue;
        const Instruction& instruction = code[path.pc];
        Mask present = path.lanes;
        for (const Path& other : warp.paths) {
            const bool waits = other.state == Path::kGathering || other.state == Path::kAdmitted;
            if (waits && instruction.meets_anywhere && code[other.pc].run == instruction.run)
                present |= other.lanes;
        }
        if ((awaited(warp, instruction, path.lanes) & ~present) != 0) continue;
        path.state = Path::kAdmitted;
        any = true;
    }
    return any;
}

// Removes the lanes that should run next from the warp's paths; none if all wait.
Path take_path(Warp& warp) {
    const Instruction* code = warp.grid->program.code.data();
    const Path* best = nullptr;
    for (Path& path : warp.paths) {
        if (path.state == Path::kBlocked && *path.gate != path.ticket) path.state = Path::kReady;
        if (path.state != Path::kReady && path.state != Path::kAdmitted) continue;
        // Lanes inside a call go first, so that those that skipped it are still there when they return.
        const auto order = [code](const Path& p) { return std::pair(-code[p.pc].function, p.pc); };
        if (best == nullptr || order(path) < order(*best)) best = &path;
    }
    if (best == nullptr) return admit_gathered(warp) ? take_path(warp) : Path{0, 0};

    Path taken = *best;
    std::erase_if(warp.paths, [&taken](const Path& path) {
        const bool joins =
            path.pc == taken.pc && path.state != Path::kBlocked && path.state != Path::kYielded;
        if (joins) taken.lanes |= path.lanes;
        return joins;
    });
    return taken;
}

void scatter(Warp& warp, Mask lanes) {
    while (lanes != 0) {
        Path path{warp.targets[std::countr_zero(lanes)], 0};
        for (const int lane : EachLane{lanes}) path.lanes |= Mask{warp.targets[lane] == path.pc} << lane;
        warp.paths.push_back(path);
        lanes &= ~path.lanes;
    }
}

// Runs lanes until they diverge, wait, exit or catch up with others, and puts them back among the paths.
void run_path(Warp& warp, const Path& path, uint64_t slice_end) {
    const Instruction* const code = warp.grid->program.code.data();
    Counters& counters = warp.grid->counters;
    const Mask lanes = path.lanes;
    bool admitted = path.state == Path::kAdmitted;

    const Instruction* meeting = nullptr;
    for (const Path& other : warp.paths) {
        if (other.pc > path.pc && (meeting == nullptr || code + other.pc < meeting))
            meeting = code + other.pc;
    }
    // Executions are kept as differences between neighbours, so a straight run costs two updates.
    const auto count = [&](const Instruction* first, const Instruction* end) {
        ++counters.executions[first - code];
        --counters.executions[end - code];
        counters.steps += end - first;
    };
    const auto park = [&](const Instruction* at, Mask parked, Path::State state = Path::kReady) {
        if (parked != 0) warp.paths.push_back({at - code, parked, state});
    };

    for (const Instruction* at = code + path.pc;; admitted = false) {
        const Instruction* const first = at;
        for (; at->flow == Flow::kPlain && at != meeting; ++at) {
            const Mask mask = guarded(warp, *at, lanes);
            warp.current = at;
            if (mask != 0) at->run(warp, *at, mask);
        }
        warp.current = at;
        const bool collective = at->flow == Flow::kWholeWarp || at->flow == Flow::kMembers;
        if (at == meeting ||
            (collective && !admitted && lanes != kAllLanes && (awaited(warp, *at, lanes) & ~lanes) != 0)) {
            count(first, at);
            return park(at, lanes, at == meeting ? Path::kReady : Path::kGathering);
        }
        count(first, at + 1);

        const Mask mask = guarded(warp, *at, lanes);
        if (mask == 0) {
            ++at;
            continue;
        }
        if (at->flow < Flow::kBranch) {
            warp.next = {at + 1 - code, mask};
            at->run(warp, *at, mask);
            if (warp.next.state == Path::kReady) {
                ++at;
                continue;
            }
            warp.paths.push_back(warp.next);
        } else if (at->flow == Flow::kBranch) {
            const bool in_time = counters.steps < slice_end;
            if (mask == lanes && warp.paths.empty() && in_time) {
                at = code + at->offset;
                continue;
            }
            park(code + at->offset, mask, in_time ? Path::kReady : Path::kYielded);
        } else if (at->flow == Flow::kJump) {
            at->run(warp, *at, mask);
            scatter(warp, mask);
        } else {
            retire_lanes(warp, mask);
        }
        return park(at + 1, lanes & ~mask);
    }
}

}  // namespace

bool run_warp(Warp& warp) {
    for (Path& path : warp.paths) {
        if (path.state == Path::kYielded) path.state = Path::kReady;
    }
    const uint64_t start = warp.grid->counters.steps;
    for (Path path = take_path(warp); path.lanes != 0; path = take_path(warp))
        run_path(warp, path, start + kTimeSlice);
    return warp.grid->counters.steps != start;
}

}  // namespace sim
