// The dispatcher's order of preference, its cache and its fallback, on a table of kernels that do nothing.
#include <doctest/doctest.h>
#include <unistd.h>

#include <filesystem>
#include <set>

#include "core/support/error.hpp"
#include "dispatch/dispatcher.hpp"
#include "dispatch/tuning/rotation.hpp"
#include "dispatch/tuning/signature.hpp"
#include "fake_kernels.hpp"
#include "problems.hpp"

using namespace bmm;
using namespace bmm::test;

namespace {

// What the kernels saw, and a clock that only they advance.
struct Record {
    int estimates = 0, declined_launches = 0;
    int32_t pieces = 0;
    double now = 0;
} record;

template <int kExpected, int kTaken>
struct Timed : Implementation {
    Estimate estimate(const Problem& problem, const DeviceProperties& /*device*/) const override {
        ++record.estimates;
        return {kExpected * 1e-6, static_cast<int32_t>(std::max<int64_t>(problem.split_k, 1))};
    }
    const char* launch(const Problem& /*problem*/, int32_t pieces, Queue& /*queue*/) const override {
        record.pieces = pieces;
        record.now += kTaken * 1e-6 / pieces;
        return nullptr;
    }
};

struct Wide : Timed<3, 3> {
    const char* refusal(const Problem& problem, const DeviceProperties& /*device*/) const override {
        return problem.n >= 64 ? nullptr : "it needs 64 columns";
    }
};

struct Unloadable : Timed<1, 1> {
    const char* refusal(const Problem& problem, const DeviceProperties& /*device*/) const override {
        return problem.k == 7 ? nullptr : "it needs k of 7";
    }
    const char* launch(const Problem& /*problem*/, int32_t /*pieces*/, Queue& /*queue*/) const override {
        ++record.declined_launches;
        return "it did not load";
    }
};

constexpr Kernel kKernels[] = {fake<Timed<9, 9>>("slow"), fake<Timed<5, 1>>("underrated"), fake<Wide>("wide"),
                               fake<Unloadable>("unloadable")};

struct FakeQueue : Queue {
    std::shared_ptr<void> allocate(size_t bytes) override { return std::make_shared<char[]>(bytes); }
    void upload(const View& /*destination*/, const void* /*host*/) override {}
    void download(const View& /*source*/, void* /*host*/) override {}
    void run(const Elementwise& /*operation*/) override {}
    void pack(Packing& /*packing*/) override {}
    void unpack(const Unpacking& /*unpacking*/) override {}
};

struct FakeMarker final : Marker {
    double time = 0;
    void record(Queue& /*queue*/) override { time = ::record.now; }
    void synchronize() override {}
    bool is_complete() override { return true; }
    double seconds_since(Marker& start) override { return time - static_cast<FakeMarker&>(start).time; }
};

struct FakeDevice final : Device {
    DeviceProperties described{.model = "fake"};
    int ordinal() const override { return kCpu; }
    const DeviceProperties& properties() const override { return described; }
    std::span<const Kernel> kernels() const override { return kKernels; }
    std::unique_ptr<Queue> default_queue() override { return std::make_unique<FakeQueue>(); }
    std::unique_ptr<Queue> create_queue() override { return default_queue(); }
    std::unique_ptr<Marker> create_marker() override { return std::make_unique<FakeMarker>(); }
};

Problem product(int64_t n, int64_t k = 8) {
    return normalised(view({4, k}), view({k, n}), view({4, n}));
}

struct Fixture {
    FakeDevice device;
    FakeQueue queue;

    Fixture() { record = {}; }

    std::string run(Dispatcher& dispatcher, const Problem& problem, const char* forced = nullptr) {
        return dispatcher.run(problem, queue, forced).name;
    }
};

}  // namespace

TEST_CASE_FIXTURE(Fixture, "the least estimate wins among the kernels that accept") {
    Dispatcher dispatcher(device, {});
    CHECK(run(dispatcher, product(64)) == "wide");
    CHECK(run(dispatcher, product(63)) == "underrated");
}

TEST_CASE_FIXTURE(Fixture, "a plan is cached for its shape and dispatcher alone") {
    Dispatcher dispatcher(device, {}), preferring(device, {"sl", "", false});
    run(dispatcher, product(64));
    const int estimates = record.estimates;
    CHECK(run(dispatcher, product(64)) == "wide");
    CHECK(record.estimates == estimates);
    CHECK(run(preferring, product(64)) == "slow");
    CHECK(run(dispatcher, product(64), "slow") == "slow");
    CHECK(run(dispatcher, product(64), "underrated") == "underrated");
    CHECK(run(dispatcher, product(64)) == "wide");
}

TEST_CASE_FIXTURE(Fixture, "a forced kernel must serve, and a preferred one need not") {
    Dispatcher dispatcher(device, {"wide", "", false});
    CHECK(run(dispatcher, product(8)) == "underrated");
    CHECK_THROWS_WITH_AS(run(dispatcher, product(8), "wide"),
                         "options.kernel is \"wide\", which cannot serve this call: it needs 64 columns",
                         Error);
    CHECK_THROWS_AS(run(dispatcher, product(8), "absent"), Error);
}

TEST_CASE_FIXTURE(Fixture, "a kernel that declines at launch gives way, once") {
    Dispatcher dispatcher(device, {});
    CHECK(run(dispatcher, product(64, 7)) == "wide");
    CHECK(run(dispatcher, product(64, 7)) == "wide");
    CHECK(record.declined_launches == 1);
    CHECK_THROWS_WITH_AS(run(dispatcher, product(64, 7), "unloadable"),
                         "options.kernel is \"unloadable\", which cannot serve this call: it did not load",
                         Error);
}

TEST_CASE_FIXTURE(Fixture,
                  "measurement beats the estimate, and its kernel and split come back from the file") {
    const std::filesystem::path path =
        std::filesystem::temp_directory_path() / ("bmm-dispatch-" + std::to_string(getpid()));
    Dispatcher dispatcher(device, {"", path, false});
    CHECK(run(dispatcher, product(64, 7)) == "wide");
    CHECK(std::string(dispatcher.tune(product(64, 7), queue).name) == "underrated");
    CHECK(run(dispatcher, product(64, 7)) == "underrated");
    dispatcher.tuning().save(path);

    Dispatcher later(device, {"", path, false});
    std::filesystem::remove(path);
    CHECK(run(later, product(64, 7)) == "underrated");
    CHECK(record.pieces == 2);
    CHECK(run(later, product(65)) == "wide");
}

TEST_CASE("timed inputs rotate through copies that fill the cache twice, with their strides and alignment") {
    struct CopyingQueue final : FakeQueue {
        void run(const Elementwise& operation) override { copies.push_back(operation); }
        std::vector<Elementwise> copies;
    } queue;
    View a = view({16, 32}, {-40, 1});
    a.data = advance(a.data, a.type, 1);
    Problem problem = normalised(a, view({32, 64}), view({16, 64}));
    const Problem original = problem;
    constexpr int64_t kCacheBytes = 1 << 20;
    Rotation rotation(queue, problem, kCacheBytes);
    std::set<void*> seen;
    for (rotation.turn(problem); seen.insert(problem.a().data).second; rotation.turn(problem))
        CHECK((static_cast<char*>(problem.a().data) - static_cast<char*>(original.a().data)) % 16 == 0);
    CHECK(problem.a().data == original.a().data);
    CHECK(problem.b().data == original.b().data);
    CHECK(queue.copies.size() == 2 * (seen.size() - 1));
    CHECK(seen.size() * (16 * 32 + 32 * 64) * sizeof(float) > kCacheBytes * 3 / 2);

    queue.copies.clear();
    Rotation(queue, problem, 1024).turn(problem);
    CHECK(queue.copies.empty());
}

TEST_CASE("signatures, which key saved tuning files, keep their text") {
    CHECK(signature_of(normalised(view({4, 128, 64}), view({4, 64, 256}, {0, 1, 65}),
                                  view({4, 128, 256}, {40000, 256, 1}))) ==
          "4x(128,256,64) a=f32:row:16 b=f32:col:4:shared c=f32:row:16");
    const View bias = view({6}), scale = view({4, 2});
    ProductOptions options;
    options.has_epilogue = options.batch_invariant = true;
    options.activation = BMM_ACTIVATION_SILU;
    options.tensor[kBias] = &bias;
    options.tensor[kScaleA] = &scale;
    options.block_a[1] = 4;
    CHECK(signature_of(normalised(view({4, 8}, {}, BMM_BF16), view({8, 6}, {}, BMM_I8), view({4, 6}, {12, 2}),
                                  options)) ==
          "1x(4,6,8) a=bf16:row:16 b=i8:row:2 c=f32:strided:4 silu bias block_scales invariant");
}
