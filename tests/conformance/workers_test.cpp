// Where the CPU's worker threads run, and how many there are.
#include <dlfcn.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "harness/host.hpp"
#include "harness/test.hpp"

namespace conformance {
namespace {

const Case kShared{.m = 256, .n = 256, .k = 256};

int cpus_of(pid_t thread) {
    cpu_set_t cpus;
    REQUIRE_EQ(sched_getaffinity(thread, sizeof cpus, &cpus), 0);
    return CPU_COUNT(&cpus);
}

void pin_this_thread() {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    REQUIRE_EQ(sched_setaffinity(0, sizeof one, &one), 0);
}

// Once there are `count`: a new thread names itself.
std::vector<pid_t> workers(size_t count) {
    std::vector<pid_t> found;
    for (int waited = 0; waited < 5000 && found.size() != count; ++waited, usleep(1000)) {
        found.clear();
        for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
            if (text_of(task.path() / "comm") == "bmm-worker\n")
                found.push_back(std::stoi(task.path().filename()));
        }
    }
    REQUIRE_EQ(found.size(), count);
    return found;
}

bool can_test_placement() {
    if (cpu_under_test() == nullptr) return false;
    if (cpus_of(0) >= 2) return in_fresh_process();
    skip("it needs two CPUs");
    return false;
}

}  // namespace

TEST_SUITE_BEGIN("process" * unless_one_kernel());

TEST_CASE("workers keep neither the CPUs nor the priority of the thread that first needs them") {
    if (!can_test_placement()) return;
    const int cpus = cpus_of(0), nice = getpriority(PRIO_PROCESS, 0);
    const Device device("cpu", {.threads = 2});
    const Product product(device, kShared);
    // Root's worker could raise its own priority.
    constexpr uid_t kNobody = 65534;
    if (geteuid() == 0) REQUIRE_EQ(seteuid(kNobody), 0);
    on_threads(1, [&](int) {
        pin_this_thread();
        REQUIRE_EQ(setpriority(PRIO_PROCESS, 0, 19), 0);
        must(product.call());
    });
    CHECK_EQ(cpus_of(workers(1)[0]), cpus);
    const auto worker_has_recovered = [&] {
        usleep(20'000);
        must(product.call());
        return getpriority(PRIO_PROCESS, workers(1)[0]) == nice;
    };
    bool has_recovered = false;
    for (int tries = 0; tries < 100 && !has_recovered; ++tries) has_recovered = worker_has_recovered();
    CHECK(has_recovered);
    REQUIRE_EQ(seteuid(getuid()), 0);
}

TEST_CASE("workers get all the process's CPUs though OpenMP has pinned its first thread") {
    const Environment bind("OMP_PROC_BIND", "true"), unset("BMM_NUM_THREADS", nullptr);
    if (!can_test_placement()) return;
    const int cpus = cpus_of(0);
    const int64_t usual = bmm_context_threads(Device("cpu").context());
    if (dlopen("libgomp.so.1", RTLD_NOW) == nullptr) return skip("libgomp is not installed");
    REQUIRE_LT(cpus_of(0), cpus);
    CHECK_EQ(bmm_context_threads(Device("cpu").context()), usual);
    const Device device("cpu", {.threads = 2});
    check(device, kShared);
    CHECK_EQ(cpus_of(workers(1)[0]), cpus);
}

TEST_CASE("BMM_PIN can keep a worker on one core") {
    if (!can_test_placement()) return;
    const Environment unset("BMM_NUM_THREADS", nullptr);
    if (bmm_context_threads(Device("cpu").context()) < 2) return skip("it needs two cores");
    for (const std::string pinning : {"off", "Cores"}) {
        const Environment pin("BMM_PIN", pinning.c_str());
        const Device device("cpu", {.threads = 2});
        check(device, kShared);
        CHECK_EQ(cpus_of(workers(1)[0]) < cpus_of(0), pinning != "off");
    }
}

TEST_CASE("BMM_SPIN_US says how long a worker stays awake") {
    if (!can_test_placement()) return;
    const auto sleeps_within = [](const char* microseconds, int looks) {
        const Environment spin("BMM_SPIN_US", microseconds);
        const Device device("cpu", {.threads = 2});
        check(device, kShared);
        const std::string stat = "/proc/self/task/" + std::to_string(workers(1)[0]) + "/stat";
        for (; looks > 0 && !contains(text_of(stat), ") S "); --looks) usleep(1000);
        return looks > 0;
    };
    CHECK(sleeps_within("0", 5000));
    CHECK_FALSE(sleeps_within("10000000", 20));
}

TEST_CASE("at most two threads work for each CPU, however many were asked for") {
    if (cpu_under_test() == nullptr || !in_fresh_process()) return;
    if (thread_count() > 1) return skip("another thread has the process's other CPUs");
    pin_this_thread();
    const Device device("cpu", {.threads = 64});
    CHECK_EQ(bmm_context_threads(device.context()), 64);
    check(device, kShared);
    CHECK_EQ(thread_count(), 2);
}

TEST_CASE("short of address space, a product runs on fewer threads") {
    if (cpu_under_test() == nullptr) return;
    if (is_sanitized()) return skip("a sanitizer needs its address space");
    if (!in_fresh_process()) return;
    const Product reference(*cpu_under_test(), kShared);
    const Bytes expected = check(reference);
    rlimit usual{};
    getrlimit(RLIMIT_AS, &usual);
    for (const rlim_t mebibytes : {8, 12, 17, 24, 31, 45, 80, 300, 880}) {
        INFO(mebibytes, " MiB left");
        const Device device("cpu", {.threads = 128});
        const Product product(device, kShared);
        // On a thread that has no scratch yet.
        on_threads(1, [&](int) {
            const rlimit tight{std::stoul(text_of("/proc/self/statm")) * getpagesize() + (mebibytes << 20),
                               usual.rlim_max};
            setrlimit(RLIMIT_AS, &tight);
            const bmm_status status = product.call();
            setrlimit(RLIMIT_AS, &usual);
            CHECK_OK(status);
        });
        CHECK((product.bits() == expected));
    }
}

TEST_SUITE_END();

}  // namespace conformance
