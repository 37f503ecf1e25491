// Who prepares a kernel's record and when, on a table of kernels that do nothing.
#include <doctest/doctest.h>

#include <functional>
#include <memory>
#include <utility>

#include "core/support/error.hpp"
#include "dispatch/dispatcher.hpp"
#include "fake_kernels.hpp"
#include "problems.hpp"

using namespace bmm;
using namespace bmm::test;

namespace {

struct Seen {
    int prepared = 0, alive = 0, launches = 0;
    Keeper keeper = Keeper::kCache;
    const char* declines = nullptr;
    std::function<void()> during_launch;
} seen;

struct CountedRecord final : Prepared {
    CountedRecord() { ++seen.alive; }
    ~CountedRecord() override { --seen.alive; }

    const char* launch(const Problem& /*problem*/, Queue& /*queue*/) const override {
        ++seen.launches;
        if (const auto call = std::exchange(seen.during_launch, nullptr)) call();
        return nullptr;
    }
};

struct Preparing : IdleKernel<1> {
    const char* prepare(const Problem& /*problem*/, int32_t /*pieces*/, Queue& /*queue*/, Keeper keeper,
                        std::unique_ptr<Prepared>& record) const override {
        ++seen.prepared;
        seen.keeper = keeper;
        if (seen.declines == nullptr) record = std::make_unique<CountedRecord>();
        return seen.declines;
    }
};

constexpr Kernel kKernels[] = {fake<IdleKernel<9>>("plain"), fake<Preparing>("preparing")};

struct IdleQueue final : Queue {
    bool is_captured = false;
    std::shared_ptr<void> allocate(size_t /*bytes*/) override { return nullptr; }
    void upload(const View& /*destination*/, const void* /*host*/) override {}
    void download(const View& /*source*/, void* /*host*/) override {}
    void run(const Elementwise& /*operation*/) override {}
    void pack(Packing& /*packing*/) override {}
    void unpack(const Unpacking& /*unpacking*/) override {}
    bool is_capturing() override { return is_captured; }
};

struct IdleDevice final : Device {
    DeviceProperties described{.model = "idle"};
    int ordinal() const override { return kCpu; }
    const DeviceProperties& properties() const override { return described; }
    std::span<const Kernel> kernels() const override { return kKernels; }
    std::unique_ptr<Queue> default_queue() override { return nullptr; }
    std::unique_ptr<Queue> create_queue() override { return nullptr; }
    std::unique_ptr<Marker> create_marker() override { return nullptr; }
};

Problem product(int64_t n) {
    return normalised(view({4, 8}), view({8, n}), view({4, n}));
}

struct Launchers {
    IdleDevice device;
    IdleQueue queue;
    std::unique_ptr<Dispatcher> dispatcher = std::make_unique<Dispatcher>(device, DispatchSettings{});

    Launchers() { seen = {}; }

    std::string run(int64_t n, const char* forced = nullptr) {
        return dispatcher->run(product(n), queue, forced).name;
    }
};

}  // namespace

TEST_CASE_FIXTURE(Launchers, "a thread keeps a record for its calls, and a plan has its own") {
    run(8);
    run(8);
    CHECK(seen.prepared == 1);
    CHECK(seen.launches == 2);
    CHECK(seen.keeper == Keeper::kCache);

    const Launcher planned = dispatcher->plan(product(8), queue, nullptr, true);
    CHECK(seen.keeper == Keeper::kPlan);
    CHECK(seen.alive == 2);
    dispatcher.reset();
    CHECK(seen.alive == 1);
}

TEST_CASE_FIXTURE(Launchers,
                  "a kernel that declines to prepare gives way, for good unless a capture was the cause") {
    seen.declines = "it did not load";
    CHECK(std::string(dispatcher->plan(product(8), queue, nullptr, true).kernel->name) == "plain");
    CHECK_THROWS_WITH_AS(dispatcher->plan(product(8), queue, "preparing", true),
                         doctest::Contains("it did not load"), Error);
    CHECK(run(8) == "plain");
    queue.is_captured = true;
    CHECK(run(9) == "plain");

    queue.is_captured = false;
    seen.declines = nullptr;
    CHECK(run(8) == "plain");
    CHECK(run(9) == "preparing");
}

TEST_CASE_FIXTURE(Launchers, "calls in the middle of a launch leave its record alone") {
    seen.during_launch = [&] {
        for (int64_t n = 9; n < 1000; ++n) run(n);
    };
    run(8);
    CHECK(seen.alive == 1);
    const int prepared = seen.prepared;
    run(8);
    CHECK(seen.prepared == prepared);
}
