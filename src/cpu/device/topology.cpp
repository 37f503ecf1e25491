#include "cpu/device/topology.hpp"

#include <algorithm>
#include <set>
#include <string>

#include "cpu/device/system_file.hpp"

namespace bmm::cpu {
namespace {

namespace fs = std::filesystem;

constexpr int kUnknown = -1;

// A list such as "0-3,8". It ends at the first thing that makes no sense.
std::vector<int> read_list(const fs::path& path) {
    std::ifstream file = open_file(path);
    std::vector<int> listed;
    for (int first = 0; file >> first; file.ignore()) {
        int last = first;
        if (file.peek() == '-' && !(file.ignore() >> last)) break;
        if (first < 0 || last >= CpuSet::kMostCpus) break;
        while (first <= last) listed.push_back(first++);
    }
    return listed;
}

std::vector<int> sharers_of_last_cache(const fs::path& cpu) {
    for (int index = 0;; ++index) {
        const fs::path folder = cpu / ("cache/index" + std::to_string(index));
        int level = 0;
        if (!(open_file(folder / "level") >> level)) return read_list(cpu / "topology/core_siblings_list");
        if (level == 3) return read_list(folder / "shared_cpu_list");
    }
}

void set_for_each(Topology& cpus, const std::vector<int>& listed, int Cpu::* field, int value) {
    for (const int id : listed) {
        const auto found = std::ranges::lower_bound(cpus, id, {}, &Cpu::id);
        if (found != cpus.end() && found->id == id) (*found).*field = value;
    }
}

}  // namespace

Topology read_topology(const std::string& root) {
    const fs::path system = fs::path(root) / "sys/devices/system";
    Topology cpus;
    for (const int id : read_list(system / "cpu/online")) cpus.push_back({id, kUnknown, kUnknown, 0});
    // One CPU's file speaks for all that it lists.
    for (Cpu& cpu : cpus) {
        const fs::path folder = system / ("cpu/cpu" + std::to_string(cpu.id));
        if (cpu.core == kUnknown) {
            cpu.core = cpu.id;
            set_for_each(cpus, read_list(folder / "topology/thread_siblings_list"), &Cpu::core, cpu.id);
        }
        if (cpu.cache == kUnknown) set_for_each(cpus, sharers_of_last_cache(folder), &Cpu::cache, cpu.id);
        if (cpu.cache == kUnknown) cpu.cache = cpus.front().id;
    }
    for (const int node : read_list(system / "node/online"))
        set_for_each(cpus, read_list(system / ("node/node" + std::to_string(node)) / "cpulist"), &Cpu::node,
                     node);
    return cpus;
}

Topology host_topology(const CpuSet& allowed) {
    static const auto* const all = new Topology(read_topology("/"));  // outlives exit handlers
    Topology cpus = *all;
    std::erase_if(cpus, [&](const Cpu& cpu) { return !allowed.has(cpu.id); });
    // A container's /sys may be missing, or may number the CPUs in its own way.
    if (std::ssize(cpus) == allowed.count()) return cpus;
    cpus.clear();
    for (int id = 0; id < CpuSet::kMostCpus; ++id) {
        if (allowed.has(id)) cpus.push_back({.id = id, .core = id});
    }
    return cpus;
}

int64_t count_cores(const Topology& cpus) {
    std::set<int> cores;
    for (const Cpu& cpu : cpus) cores.insert(cpu.core);
    return std::ssize(cores);
}

}  // namespace bmm::cpu
