// Reads CPU quotas and topologies from made-up /proc and /sys trees, and seats threads on them.
#include <doctest/doctest.h>
#include <unistd.h>

#include <fstream>

#include "cpu/device/host.hpp"
#include "cpu_machines.hpp"

namespace bmm::cpu {
namespace {

class FakeRoot {
public:
    FakeRoot(const char* mounts, const char* groups) {
        write("proc/self/mountinfo", mounts);
        write("proc/self/cgroup", groups);
    }
    ~FakeRoot() {
        std::error_code ignored;
        std::filesystem::remove_all(path_, ignored);
    }

    void write(const std::string& name, const std::string& text) const {
        std::filesystem::create_directories((path_ / name).parent_path());
        std::ofstream(path_ / name) << text;
    }
    int64_t limit() const { return cgroup_cpu_limit(path_); }
    Topology topology() const { return read_topology(path_); }

private:
    std::filesystem::path path_ =
        std::filesystem::temp_directory_path() / ("bmm-cgroup-" + std::to_string(getpid()));
};

TEST_CASE("a cgroup v2 quota is rounded up, and the tightest of the ancestors counts") {
    const FakeRoot root(
        "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 22 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n",
        "0::/pods/one\n");
    CHECK(root.limit() == 0);
    root.write("sys/fs/cgroup/pods/one/cpu.max", "max 100000\n");
    root.write("sys/fs/cgroup/pods/two/cpu.max", "100000 100000\n");
    CHECK(root.limit() == 0);
    root.write("sys/fs/cgroup/pods/one/cpu.max", "450000 100000\n");
    CHECK(root.limit() == 5);
    root.write("sys/fs/cgroup/pods/cpu.max", "300000 100000\n");
    CHECK(root.limit() == 3);
    root.write("sys/fs/cgroup/cpu.max", "5000 100000\n");
    CHECK(root.limit() == 1);
}

TEST_CASE("a cgroup v1 quota is found under the cpu controller, where a container mounts its own group") {
    const FakeRoot root(
        "31 22 0:27 /docker/x /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
        "32 22 0:28 /docker/x /sys/fs/cgroup/cpu,cpuacct ro master:9 - cgroup cgroup rw,cpu,cpuacct\n",
        "5:cpuset:/other\n4:cpu,cpuacct:/docker/x/job\n0::/\n");
    for (const std::string folder : {"cpuset/", "cpu,cpuacct/", "cpu,cpuacct/job/"}) {
        root.write("sys/fs/cgroup/" + folder + "cpu.cfs_period_us", "50000\n");
        root.write("sys/fs/cgroup/" + folder + "cpu.cfs_quota_us", folder == "cpuset/" ? "50000\n" : "-1\n");
    }
    CHECK(root.limit() == 0);
    root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "200000\n");
    CHECK(root.limit() == 4);
    root.write("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us", "100000\n");
    CHECK(root.limit() == 2);
}

TEST_CASE("a damaged quota counts as none") {
    const FakeRoot root("30 22 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\nnonsense\n", "0::/\n");
    for (const char* text : {"", "100000", "100000 0", "x y"}) {
        root.write("sys/fs/cgroup/cpu.max", text);
        CHECK(root.limit() == 0);
    }
}

std::vector<int> each(const Topology& cpus, int Cpu::* field) {
    std::vector<int> values;
    for (const Cpu& cpu : cpus) values.push_back(cpu.*field);
    return values;
}

TEST_CASE("the topology has the online CPUs' cores, last caches and nodes") {
    const FakeRoot root("", "");
    root.write("sys/devices/system/cpu/online", "0-5,7\n");
    for (int cpu = 0; cpu < 8; ++cpu) {
        const std::string folder = "sys/devices/system/cpu/cpu" + std::to_string(cpu);
        root.write(folder + "/topology/thread_siblings_list",
                   std::to_string(cpu % 4) + "," + std::to_string(cpu % 4 + 4) + "\n");
        root.write(folder + "/topology/core_siblings_list", "0-7\n");
    }
    Topology cpus = root.topology();
    CHECK(each(cpus, &Cpu::id) == std::vector{0, 1, 2, 3, 4, 5, 7});
    CHECK(each(cpus, &Cpu::core) == std::vector{0, 1, 2, 3, 0, 1, 3});
    CHECK(count_cores(cpus) == 4);
    CHECK(each(cpus, &Cpu::cache) == std::vector(7, 0));
    CHECK(each(cpus, &Cpu::node) == std::vector(7, 0));

    for (int cpu = 0; cpu < 8; ++cpu) {
        const std::string folder = "sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/cache/index";
        root.write(folder + "0/level", "2\n");
        root.write(folder + "1/level", "3\n");
        root.write(folder + "1/shared_cpu_list", cpu % 4 < 2 ? "0-1,4-5\n" : "2-3,6-7\n");
    }
    root.write("sys/devices/system/node/online", "0,2\n");
    root.write("sys/devices/system/node/node0/cpulist", "0-1,4-5\n");
    root.write("sys/devices/system/node/node2/cpulist", "2-3,6-7\n");
    cpus = root.topology();
    CHECK(each(cpus, &Cpu::cache) == std::vector{0, 0, 2, 2, 0, 0, 2});
    CHECK(each(cpus, &Cpu::node) == std::vector{0, 0, 2, 2, 0, 0, 2});
}

TEST_CASE("a damaged or missing topology makes each CPU a core") {
    const FakeRoot root("", "");
    CHECK(root.topology().empty());
    root.write("sys/devices/system/cpu/online", "0-2,5-99999999\n");
    for (const char* text : {"", "x", "-1", "2-", "3-1"}) {
        root.write("sys/devices/system/cpu/cpu0/topology/thread_siblings_list", text);
        CHECK(each(root.topology(), &Cpu::core) == std::vector{0, 1, 2});
        CHECK(each(root.topology(), &Cpu::cache) == std::vector{0, 0, 0});
    }
}

TEST_CASE("threads are pinned by default only if they fill the machine, and then to caches") {
    const Topology cpus = ImaginedMachine{16, 4, 8, 2}.topology();
    CHECK(seat_threads(cpus, 15, Pinning::kAuto).cpus_of_seat.empty());
    CHECK(seat_threads(cpus, 16, Pinning::kOff).cpus_of_seat.empty());
    const Seating seating = seat_threads(cpus, 16, Pinning::kAuto);
    REQUIRE(seating.groups.size() == 4);
    for (int seat = 0; seat < 16; ++seat) {
        const CacheGroup& group = seating.groups[seat / 4];
        CHECK((group.first_seat == seat - seat % 4 && group.threads == 4 && group.node == seat / 8));
        CHECK(seating.cpus_of_seat[seat].count() == 8);
        CHECK((seating.cpus_of_seat[seat].has(seat) && seating.cpus_of_seat[seat].has(seat + 16)));
    }
}

TEST_CASE("pinned threads are spread over the caches, and no core gets two while another has none") {
    const Topology cpus = ImaginedMachine{16, 4, 8, 2}.topology();
    for (const int threads : {4, 7, 16, 21, 32, 50}) {
        const Seating seating = seat_threads(cpus, threads, Pinning::kCores);
        REQUIRE(seating.groups.size() == 4);
        for (const CacheGroup& group : seating.groups) CHECK(std::abs(4 * group.threads - threads) < 4);
        for (int core = 0; core < 16; ++core) {
            const auto count =
                std::ranges::count_if(seating.cpus_of_seat, [&](const CpuSet& set) { return set.has(core); });
            CHECK(std::abs(16 * count - threads) < 16);
        }
    }
}

}  // namespace
}  // namespace bmm::cpu
