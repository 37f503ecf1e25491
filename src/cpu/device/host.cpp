// Reads /proc and /sys. Anything missing or unreadable leaves a common default.
#include "cpu/device/host.hpp"

#include <algorithm>
#include <sstream>
#include <thread>

#include "cpu/device/system_file.hpp"
#include "cpu/device/x86_features.hpp"

namespace bmm::cpu {
namespace {

namespace fs = std::filesystem;

std::string processor_name() {
    std::ifstream info = open_file("/proc/cpuinfo");
    std::string part = "CPU";
    for (std::string line; std::getline(info, line);) {
        const size_t value = line.find(": ");
        if (value == std::string::npos) continue;
        if (line.starts_with("model name")) return line.substr(value + 2);
        if (line.starts_with("CPU part")) part = "Arm part " + line.substr(value + 2);
    }
    return part;
}

DeviceProperties read_properties() {
    DeviceProperties properties{processor_name(), 32 << 10, 512 << 10, 8 << 20};
    for (int index = 0;; ++index) {
        const std::string folder = "/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index);
        int level = 0;
        int64_t kibibytes = 0;
        std::string type;
        if (!(open_file(folder + "/level") >> level)) return properties;
        open_file(folder + "/type") >> type;
        open_file(folder + "/size") >> kibibytes;
        if (type == "Instruction" || kibibytes <= 0) continue;
        if (level == 1) properties.l1_bytes = kibibytes << 10;
        if (level == 2) properties.l2_bytes = kibibytes << 10;
        if (level == 3) properties.l3_bytes = kibibytes << 10;
    }
}

// For limits where 0 means none.
int64_t tighter(int64_t first, int64_t second) {
    return first == 0 || second == 0 ? first + second : std::min(first, second);
}

// "max" and -1, which mean no quota, both give 0.
int64_t quota_in(const fs::path& folder) {
    int64_t quota = 0, period = 0;
    if (!(open_file(folder / "cpu.max") >> quota >> period)) {
        open_file(folder / "cpu.cfs_quota_us") >> quota;
        open_file(folder / "cpu.cfs_period_us") >> period;
    }
    return quota > 0 && period > 0 ? ceil_div(quota, period) : 0;
}

bool lists_cpu(const std::string& comma_separated) {
    return ("," + comma_separated + ",").find(",cpu,") != std::string::npos;
}

// This process's place in the v2 hierarchy, or in v1's cpu hierarchy.
fs::path own_cgroup(const fs::path& root, bool version2) {
    std::ifstream file = open_file(root / "proc/self/cgroup");
    for (std::string id, controllers, path;
         std::getline(file, id, ':') && std::getline(file, controllers, ':') && std::getline(file, path);) {
        if (version2 ? controllers.empty() : lists_cpu(controllers)) return path;
    }
    return "/";
}

}  // namespace

const DeviceProperties& host_properties() {
    static const auto* const properties = new DeviceProperties(read_properties());  // outlives exit handlers
    return *properties;
}

const Machine& host_machine() {
    if (!x86_features().is_amd) return kOtherCores;
    return x86_features().avx_vnni ? kZen5 : kZen;
}

int64_t cgroup_cpu_limit(const fs::path& root) {
    int64_t limit = 0;
    std::ifstream mounts = open_file(root / "proc/self/mountinfo");
    for (std::string line; std::getline(mounts, line);) {
        std::istringstream fields(line);
        fields.exceptions(std::ios::badbit);
        std::string skipped, mounted_group, mount_point, type, options;
        fields >> skipped >> skipped >> skipped >> mounted_group >> mount_point;
        while (fields >> skipped && skipped != "-") continue;
        fields >> type >> skipped >> options;
        if (type != "cgroup2" && !(type == "cgroup" && lists_cpu(options))) continue;

        fs::path folder = root / fs::path(mount_point).relative_path();
        limit = tighter(limit, quota_in(folder));
        for (const fs::path& step : own_cgroup(root, type == "cgroup2").lexically_relative(mounted_group)) {
            if (step == "..") break;
            folder /= step;
            limit = tighter(limit, quota_in(folder));
        }
    }
    return limit;
}

int64_t available_threads(const CpuSet& cpus) {
    const int64_t count = cpus.count() > 0 ? cpus.count() : std::thread::hardware_concurrency();
    return std::max<int64_t>(1, tighter(count, cgroup_cpu_limit("/")));
}

}  // namespace bmm::cpu
