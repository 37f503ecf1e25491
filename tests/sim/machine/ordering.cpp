#include "machine/ordering.hpp"

#include <algorithm>

#include "machine/state.hpp"

namespace sim {

void Knowledge::learn(Writer writer, uint32_t until) {
    if (until_.size() <= writer) until_.resize((writer | (kLanes - 1)) + 1);
    until_[writer] = std::max(until_[writer], until);
}

void Knowledge::learn(const Knowledge& other) {
    const size_t count = other.until_.size();
    if (until_.size() < count) until_.resize(count);
    for (size_t writer = 0; writer < count; ++writer)
        until_[writer] = std::max(until_[writer], other.until_[writer]);
}

void release(Warp& warp, Mask lanes, Knowledge& into) {
    for (const Observers& group : warp.observers) {
        if ((group.lanes & lanes) != 0) into.learn(group.knowledge);
    }
    const uint32_t now = ++warp.block->cluster->clock;
    for (const int lane : EachLane{lanes}) into.learn(warp.writer(lane), now);
}

void acquire(Warp& warp, Mask lanes, const Knowledge& from) {
    std::vector<Observers>& groups = warp.observers;
    for (size_t i = 0, count = groups.size(); i < count; ++i) {
        if ((groups[i].lanes & lanes) == 0) continue;
        if (const Mask rest = groups[i].lanes & ~lanes) {
            groups.push_back({rest, groups[i].knowledge});
            groups[i].lanes &= lanes;
        }
        groups[i].knowledge.learn(from);
    }
}

void exchange_knowledge(Warp& warp, Mask lanes) {
    std::vector<Observers>& groups = warp.observers;
    if (groups.size() == 1 && lanes == kAllLanes) return release(warp, lanes, groups[0].knowledge);
    Observers met{lanes, {}};
    release(warp, lanes, met.knowledge);
    for (Observers& group : groups) group.lanes &= ~lanes;
    std::erase_if(groups, [](const Observers& group) { return group.lanes == 0; });
    groups.push_back(std::move(met));
}

const Knowledge& knowledge_of(const Warp& warp, int lane) {
    const auto has_lane = [lane](const Observers& group) { return (group.lanes >> lane & 1) != 0; };
    return std::ranges::find_if(warp.observers, has_lane)->knowledge;
}

}  // namespace sim
