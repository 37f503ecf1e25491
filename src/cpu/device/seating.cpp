#include "cpu/device/seating.hpp"

#include <map>
#include <tuple>

namespace bmm::cpu {
namespace {

// A cache that spans nodes, as with sub-NUMA clustering, is a group in each.
std::pair<int, int> group_of(const Cpu& cpu) {
    return {cpu.node, cpu.cache};
}

// Every beginning of this order is spread over the groups in proportion to their cores.
Topology in_order_of_use(const Topology& cpus) {
    std::map<std::pair<int, int>, std::map<int, Topology>> groups;
    for (const Cpu& cpu : cpus) groups[group_of(cpu)][cpu.core].push_back(cpu);
    std::multimap<double, Cpu> ranked;
    for (const auto& [group, cores] : groups) {
        double place = 0.5;
        for (const auto& [core, siblings] : cores) {
            for (int sibling = 0; sibling < std::ssize(siblings); ++sibling)
                ranked.emplace(sibling + place / static_cast<double>(cores.size()), siblings[sibling]);
            ++place;
        }
    }
    Topology ordered;
    for (const auto& [rank, cpu] : ranked) ordered.push_back(cpu);
    return ordered;
}

}  // namespace

Seating seat_threads(const Topology& cpus, int64_t threads, Pinning pinning) {
    if (cpus.empty() || pinning == Pinning::kOff) return {};
    // Programs that each use a part of the machine would all choose the same part.
    if (pinning == Pinning::kAuto && threads < count_cores(cpus)) return {};

    const Topology ordered = in_order_of_use(cpus);
    Topology seats;
    for (int64_t seat = 0; seat < threads; ++seat) seats.push_back(ordered[seat % std::ssize(ordered)]);
    std::ranges::sort(seats, {}, [](const Cpu& cpu) { return std::tuple(group_of(cpu), cpu.core); });

    Seating seating;
    for (int64_t seat = 0; seat < threads; ++seat) {
        const Cpu& own = seats[seat];
        if (seat == 0 || group_of(own) != group_of(seats[seat - 1]))
            seating.groups.push_back({seat, 0, own.node});
        ++seating.groups.back().threads;
        CpuSet& allowed = seating.cpus_of_seat.emplace_back();
        for (const Cpu& cpu : cpus) {
            if (pinning == Pinning::kCores ? cpu.core == own.core : group_of(cpu) == group_of(own))
                allowed.add(cpu.id);
        }
    }
    return seating;
}

}  // namespace bmm::cpu
