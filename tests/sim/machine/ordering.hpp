// Which writes to shared memory a thread may read: vector clocks, passed on by each kind of barrier.
#pragma once

#include <cstdint>
#include <vector>

#include "ptx/program.hpp"

namespace sim {

struct Warp;

// Numbers the threads of a cluster, and after them the bulk copies that signal each mbarrier.
using Writer = uint16_t;

// For each writer, the time on the cluster's clock before which its writes are visible.
class Knowledge {
public:
    bool covers(Writer writer, uint32_t time) const {
        return writer < until_.size() && time < until_[writer];
    }
    void learn(Writer writer, uint32_t until);
    void learn(const Knowledge& other);
    void clear() { until_.clear(); }

private:
    std::vector<uint32_t> until_;
};

// Lanes of one warp that know the same.
struct Observers {
    Mask lanes;
    Knowledge knowledge;
};

// A word through which threads signal: an mbarrier, or the target of atomic or volatile accesses.
struct Signal {
    Knowledge released;
    Knowledge completed;  // what had been released when an mbarrier's last phase ended
    Writer copier = 0;    // of an mbarrier's bulk copies, once it has had one
};

// Adds to `into` what these lanes have written and what they know.
void release(Warp& warp, Mask lanes, Knowledge& into);
void acquire(Warp& warp, Mask lanes, const Knowledge& from);
// Each of the lanes acquires what all of them release.
void exchange_knowledge(Warp& warp, Mask lanes);

const Knowledge& knowledge_of(const Warp& warp, int lane);

}  // namespace sim
