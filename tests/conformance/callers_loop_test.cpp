// Contexts that compute through the caller's parallel loop.
#include <atomic>
#include <cfenv>
#include <thread>
#include <utility>

#include "harness/host.hpp"
#include "harness/storages.hpp"
#include "harness/test.hpp"

namespace conformance {
namespace {

using Tasks = std::function<void(int64_t index)>;

// A parallel loop that checks libbmm's side of the contract.
class Loop {
public:
    using Schedule = std::function<void(int64_t count, const Tasks& task)>;

    Loop(int64_t width, Schedule schedule) : width_(width), schedule_(std::move(schedule)) {}
    Loop(const Loop&) = delete;
    Loop& operator=(const Loop&) = delete;
    ~Loop() { CHECK_EQ(breaches_.load(), 0); }

    bmm_context_options options() { return {.threads = width_, .parallel_for = run, .parallel_user = this}; }
    int calls() const { return calls_; }

private:
    static void run(void* user, int64_t count, void (*task)(void*, int64_t), void* job) {
        static thread_local bool is_in_task = false;
        Loop& loop = *static_cast<Loop*>(user);
        ++loop.calls_;
        if (is_in_task || count < 1 || count > loop.width_) ++loop.breaches_;
        loop.schedule_(count, [&](int64_t index) {
            const int mode = std::fegetround();
            is_in_task = true;
            task(job, index);
            is_in_task = false;
            if (std::fegetround() != mode) ++loop.breaches_;
        });
    }

    int64_t width_;
    Schedule schedule_;
    std::atomic<int> calls_{0}, breaches_{0};
};

void backwards(int64_t count, const Tasks& task) {
    while (count > 0) task(--count);
}

// Their rounding mode is not the caller's.
void on_three_new_threads(int64_t count, const Tasks& task) {
    std::atomic<int64_t> next{0};
    std::jthread threads[3];
    for (std::jthread& thread : threads) {
        thread = std::jthread([&] {
            std::fesetround(FE_TOWARDZERO);
            for (int64_t index = next++; index < count; index = next++) task(index);
        });
    }
}

const Case kLarge{.m = 200, .n = 210, .k = 300}, kSplit{.m = 40, .n = 70, .k = 2100, .split_k = 8};

// Between them they reach every user of the threads, and each way to keep sums.
std::vector<Case> shared_cases() {
    return {kLarge,
            kSplit,
            {.m = 70, .n = 130, .k = 9000, .split_k = 8},
            {.types = all(BMM_BF16), .m = 200, .n = 210, .k = 1100, .a = {.transposed = true}},
            {.types = {BMM_I8, BMM_I8, BMM_I32}, .m = 130, .n = 400, .k = 500},
            {.types = all(BMM_C64), .m = 120, .n = 130, .k = 100, .batch = {3}},
            {.m = 1, .n = 1100, .k = 2100},
            {.m = 1100, .n = 1, .k = 2100},
            {.m = 5, .n = 5, .k = 5, .batch = {20000}},
            {.m = 2, .n = 3, .k = 300000, .split_k = 1},
            {.types = {BMM_F32, BMM_I8, BMM_F32},
             .m = 3,
             .n = 1500,
             .k = 512,
             .scale_b = {BMM_F32, kEverything, 32, 1}},
            {.form = Form::kRaggedM, .m = 500, .n = 200, .k = 100, .offsets = {0, 3, 400, 500}},
            with_weights({.m = 2, .n = 1500, .k = 1024}, in_groups({BMM_WEIGHTS_U4}, 128, BMM_F16, BMM_U8)),
            with_weights({.m = 100, .n = 300, .k = 512}, in_groups({BMM_WEIGHTS_U4}, 128, BMM_F16, BMM_U8)),
            with_weights({.m = 61, .n = 200, .k = 1024, .precision = BMM_PRECISION_INT8},
                         in_groups({BMM_WEIGHTS_U4}, 32, BMM_F16, BMM_U8))};
}

Bytes bits_from(const Product& product, const Device& device) {
    product.upload();
    CHECK_OK(product.call(device.stream()));
    return product.bits();
}

}  // namespace

TEST_SUITE_BEGIN("products" * unless_one_kernel());

TEST_CASE("the caller's loop changes neither the kernel nor the bits, at any width and in any order") {
    if (cpu_under_test() == nullptr) return;
    const Device single("cpu", {.threads = 1});
    for (Case& spec : shared_cases()) {
        for (const bmm_switch invariant : {BMM_OFF, BMM_ON}) {
            spec.invariant = invariant;
            const Product product(single, spec);
            const Bytes expected = check(product);
            const std::string kernel = bmm_last_kernel();
            for (const int64_t width : {2, 5, 16, 64, 4096}) {
                INFO("width ", width, ": ", describe(spec));
                Loop loop(width, width == 5 || width == 64 ? on_three_new_threads : backwards);
                CHECK((bits_from(product, Device("cpu", loop.options())) == expected));
                CHECK_EQ(bmm_last_kernel(), kernel);
                if (spec.k < 100000) CHECK_GT(loop.calls(), 0);
            }
        }
    }
}

TEST_CASE("many threads prepare the rows that meet packed weights once, and get the same bits") {
    if (cpu_under_test() == nullptr) return;
    const Storage nibbles = in_groups({BMM_WEIGHTS_U4}, 32, BMM_F16, BMM_U8);
    const Case wide{.m = 21, .n = 1024, .k = 2080};
    std::vector<Case> cases{with_weights(wide, nibbles), with_weights(wide, nibbles),
                            with_weights(wide, nibbles), with_weights(wide, dense(BMM_BF16)),
                            with_weights(wide, dense(BMM_I8))};
    cases[1].precision = BMM_PRECISION_INT8;
    cases[2].precision = BMM_PRECISION_INT16;
    cases[2].batch = {2};
    cases[3].types.a = BMM_BF16;
    cases[4].types.a = BMM_U8;
    cases[4].types.c = BMM_I32;
    const Device single("cpu", {.threads = 1});
    for (const Case& spec : cases) {
        INFO(describe(spec));
        Product product(single, spec);
        const auto compare = [&] {
            const Bytes expected = check(product);
            Loop loop(16, on_three_new_threads);
            CHECK((bits_from(product, Device("cpu", loop.options())) == expected));
            CHECK_GE(loop.calls(), 2);  // one to prepare, and one to multiply
        };
        compare();
        if (spec.types.a != BMM_BF16) continue;
        // A row that the bf16 dot would flush.
        for (int64_t term = 0; term < spec.k; ++term)
            product.a().set({}, 20, term, term == 2000 ? 0x1p-127 : 0);
        product.upload();
        compare();
    }
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("threads" * unless_one_kernel());

TEST_CASE("tasks round as the thread that called, whatever their own threads do") {
    if (cpu_under_test() == nullptr) return;
    Loop loop(4, on_three_new_threads);
    const Device single("cpu", {.threads = 1}), looping("cpu", loop.options());
    const Product product(single, kLarge);
    const Bytes nearest = check(product);
    std::fesetround(FE_UPWARD);
    const Bytes alone = bits_from(product, single), shared = bits_from(product, looping);
    std::fesetround(FE_TONEAREST);
    CHECK((shared == alone));
    CHECK((shared != nearest));
}

TEST_CASE("several threads can be in the caller's loop at once") {
    if (cpu_under_test() == nullptr) return;
    std::atomic<int> inside{0};
    Loop loop(8, [&](int64_t count, const Tasks& task) {
        for (++inside; inside < 3;) std::this_thread::yield();
        backwards(count, task);
    });
    const Device single("cpu", {.threads = 1}), looping("cpu", loop.options());
    const Product products[] = {{single, kLarge}, {single, kLarge}, {single, kSplit}};
    on_threads(3, [&](int thread) { must(products[thread].call(looping.stream())); });
    for (const Product& product : products) CHECK_EQ(product.fault(), "");
}

// As a pool that steals work does, while it waits.
TEST_CASE("the caller's loop may run another product before and after its tasks") {
    if (cpu_under_test() == nullptr) return;
    std::function<void()> other_work;
    bool is_nested = false;
    Loop loop(8, [&](int64_t count, const Tasks& task) {
        const bool is_outer = !std::exchange(is_nested, true);
        if (is_outer) other_work();
        backwards(count, task);
        if (is_outer) other_work(), is_nested = false;
    });
    const Device single("cpu", {.threads = 1}), looping("cpu", loop.options());
    for (const Case& spec : {kLarge, kSplit}) {
        Case other_spec = spec;
        other_spec.seed = spec.seed + 1;
        const Product product(single, spec), other(single, other_spec);
        const Bytes expected = check(product), other_expected = check(other);
        other_work = [&] { CHECK((bits_from(other, looping) == other_expected)); };
        for (int repeat = 0; repeat < 2; ++repeat) CHECK((bits_from(product, looping) == expected));
    }
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("process" * unless_one_kernel());

TEST_CASE("with the caller's loop libbmm starts no thread, and small products skip the loop") {
    if (cpu_under_test() == nullptr || !in_fresh_process()) return;
    const int64_t before = thread_count();
    Loop loop(6, backwards);
    const Device device("cpu", loop.options());
    CHECK_EQ(bmm_context_threads(device.context()), 6);
    check(device, {.m = 8, .n = 8, .k = 8});
    CHECK_EQ(loop.calls(), 0);
    for (const Case& spec : shared_cases()) check(device, spec);
    CHECK_GT(loop.calls(), 0);
    CHECK_EQ(thread_count(), before);
}

TEST_SUITE_END();

}  // namespace conformance
