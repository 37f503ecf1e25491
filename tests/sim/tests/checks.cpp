// Each planted fault is caught while its correct twin passes, and the counters count.
#include <algorithm>
#include <cmath>

#include "support.hpp"

namespace test {
namespace {

// Each launch draws another order of warps.
constexpr int kSchedules = 5;

void check_reverses(Kernel which) {
    const Operands data;
    REQUIRE(data.run(which, kThreads) == cudaSuccess);
    CHECK(std::equal(data.in.begin(), data.in.end(), std::make_reverse_iterator(data.out.end())));
}

void check_caught(Kernel which, int fault, cudaError_t error, const char* report, unsigned blocks = 1) {
    const Operands data(size_t{kThreads} * blocks);
    for (int schedule = 0; schedule < kSchedules; ++schedule) {
        CAPTURE(fault);
        CHECK(data.run(which, kThreads, fault, blocks) == error);
        CHECK(reported(report));
    }
}

TEST_CASE("a missing barrier is caught") {
    check_reverses(Kernel::kReverseWithBarrier);
    check_caught(Kernel::kReverseWithBarrier, 1, cudaErrorLaunchFailure, "no barrier");
    check_caught(Kernel::kReverseWithBarrier, 2, cudaErrorLaunchFailure, "no barrier");
}

TEST_CASE("a missing __syncwarp is caught") {
    const Operands data;
    REQUIRE(data.run(Kernel::kSwapInWarp, kThreads) == cudaSuccess);
    CHECK(data.out[6] == 7);
    check_caught(Kernel::kSwapInWarp, 1, cudaErrorLaunchFailure, "no barrier");
}

TEST_CASE("a missing wait for cp.async is caught") {
    check_reverses(Kernel::kReverseWithAsync);
    check_reverses(Kernel::kReverseWithCopyArrival);
    check_caught(Kernel::kReverseWithAsync, 1, cudaErrorLaunchFailure, "nobody has waited for");
    check_caught(Kernel::kReverseWithAsync, 2, cudaErrorLaunchFailure, "race");
}

TEST_CASE("a tail overrun is caught, with its kernel, thread and instruction") {
    const Operands data(200);
    REQUIRE(data.run(Kernel::kCopy, 200, 0, 2) == cudaSuccess);
    CHECK(std::equal(data.in.begin(), data.in.end(), data.out.begin()));
    CHECK(data.run(Kernel::kCopy, 200, 1, 2) == cudaErrorIllegalAddress);
    for (const char* part :
         {"out-of-bounds", "copy(test::Arguments)", "block (1,0,0), thread (72,0,0)", "ld.global"}) {
        CHECK(reported(part));
    }
    CHECK(cudaGetLastError() == cudaErrorIllegalAddress);
    CHECK(data.launch(Kernel::kCopy, 1) == cudaErrorIllegalAddress);  // it is sticky
}

TEST_CASE("a kernel that may start early is caught touching memory before it has waited") {
    const auto run = [](const std::string& wait) {
        const Buffer<float> word(1);
        cudaLaunchAttribute early{};
        early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
        early.val.programmaticStreamSerializationAllowed = 1;
        const cudaLaunchConfig_t config{1, 1, 0, nullptr, &early, 1};
        void* data = word.data();
        void* arguments[] = {&data};
        const void* const store =
            kernel_from_ptx(".reg .b64 p; ld.param.u64 p, [data]; " + wait + " st.global.u32 [p], 1; ret;");
        REQUIRE(cudaLaunchKernelExC(&config, store, arguments) == cudaSuccess);
        const cudaError_t result = cudaDeviceSynchronize();
        CHECK((result == cudaSuccess || reported("no griddepcontrol.wait")));
        return result;
    };
    CHECK(run("griddepcontrol.wait;") == cudaSuccess);
    CHECK(run("griddepcontrol.launch_dependents;") == cudaErrorLaunchFailure);
}

TEST_CASE("a misaligned vector load is caught") {
    const Operands data;
    REQUIRE(data.run(Kernel::kCopyVectors, 8, 4) == cudaSuccess);
    CHECK(data.out[31] == 35);
    CHECK(data.run(Kernel::kCopyVectors, 8, 2) == cudaErrorMisalignedAddress);
    CHECK(reported("not a multiple of 16"));
}

TEST_CASE("a wrong mbarrier byte count is caught") {
    check_reverses(Kernel::kReverseWithBulk);
    check_caught(Kernel::kReverseWithBulk, 16, cudaErrorLaunchTimeout,
                 "awaiting 0 of 1 arrivals and 16 bytes");
    check_caught(Kernel::kReverseWithBulk, -16, cudaErrorLaunchFailure, "wrong byte count");
    check_caught(Kernel::kReverseWithBulk, -256, cudaErrorLaunchFailure, "wrong byte count");
}

TEST_CASE("misuse of a bulk store is caught") {
    check_reverses(Kernel::kReverseAndBulkStore);
    check_caught(Kernel::kReverseAndBulkStore, 1, cudaErrorLaunchFailure, "no fence.proxy.async");
    check_caught(Kernel::kReverseAndBulkStore, 2, cudaErrorLaunchFailure, "changed before this wait");
    check_caught(Kernel::kReverseAndBulkStore, 3, cudaErrorLaunchFailure, "exits with a bulk store");
}

TEST_CASE("misuse of wgmma is caught") {
    const Operands data;
    REQUIRE(data.run(Kernel::kWgmma, kThreads) == cudaSuccess);
    CHECK(std::count(data.out.begin(), data.out.end(), 16.0F) == kThreads);
    check_caught(Kernel::kWgmma, 1, cudaErrorLaunchFailure, "reads the accumulators");
    check_caught(Kernel::kWgmma, 2, cudaErrorLaunchFailure, "no fence.proxy.async");
    check_caught(Kernel::kWgmma, 3, cudaErrorLaunchFailure, "changed before this wait");
}

TEST_CASE("reading a block that has exited is caught") {
    const Operands data(size_t{2} * kThreads);
    REQUIRE(data.run(Kernel::kSwapBlocks, 0, 0, 2) == cudaSuccess);
    CHECK(data.out[3] == kThreads + 3);
    CHECK(data.out[kThreads + 3] == 3);
    int caught = 0;  // only when one block's warps all run before another's
    for (int schedule = 0; schedule < 10; ++schedule)
        caught += data.run(Kernel::kSwapBlocks, 0, 1, 2) != cudaSuccess && reported("has exited");
    CHECK(caught > 0);
}

TEST_CASE("a deadlock is caught, and waiting for another block is not one") {
    const Operands data;
    REQUIRE(data.run(Kernel::kNamedBarriers, kThreads) == cudaSuccess);
    CHECK(data.copied());
    check_caught(Kernel::kNamedBarriers, 1, cudaErrorLaunchTimeout, "deadlock");

    data.out[0] = 0;
    CHECK(data.run(Kernel::kTurnstile, 0, 0, 20) == cudaSuccess);
    CHECK(data.out[0] == 20);
    CHECK(data.run(Kernel::kTurnstile, 0, 0, 2) == cudaErrorLaunchTimeout);  // their turns have passed
}

TEST_CASE("kernels cannot reach pageable memory, freed memory or another device's") {
    const Operands data;
    const auto copy_from = [&data](const void* source) {
        bmm_sim_reset();
        REQUIRE(launch(Kernel::kCopy, {static_cast<const float*>(source), data.out.data(), 4, 0}) ==
                cudaSuccess);
        return cudaDeviceSynchronize();
    };
    void *own = nullptr, *other = nullptr;
    REQUIRE(cudaSetDevice(1) == cudaSuccess);
    REQUIRE(cudaMalloc(&other, 16) == cudaSuccess);
    REQUIRE(cudaSetDevice(0) == cudaSuccess);
    REQUIRE(cudaMalloc(&own, size_t{5} << 30) == cudaSuccess);
    data.out[0] = 0;
    CHECK(copy_from(static_cast<char*>(own) + (size_t{9} << 29)) == cudaSuccess);
    CHECK(std::isnan(data.out[0]));  // fresh memory is poisoned
    REQUIRE(cudaFree(own) == cudaSuccess);

    const float pageable[4] = {};
    for (const void* source : {static_cast<const void*>(pageable), static_cast<const void*>(own),
                               static_cast<const void*>(other)}) {
        CHECK(copy_from(source) == cudaErrorIllegalAddress);
    }
    bmm_sim_reset();
    CHECK(cudaFree(other) == cudaSuccess);
}

TEST_CASE("sectors and bank conflicts are counted") {
    constexpr uint64_t kWarps = kThreads / 32;
    const Operands data(size_t{32} * kThreads);
    for (const int stride : {1, 2, 3, 32}) {
        REQUIRE(data.run(Kernel::kStrided, stride) == cudaSuccess);
        bmm_sim_launch counted{};
        REQUIRE(BMM_SIM_FIND(bmm_sim_last_launch)(&counted));
        CHECK(std::string(counted.kernel).find("strided") != std::string::npos);
        CHECK(counted.block[0] == kThreads);
        CHECK(counted.load_bytes == 4 * kThreads);
        CHECK(counted.load_sectors == kWarps * std::min(4 * stride, 32));
        CHECK(counted.store_sectors == kWarps * 4);
        CHECK(counted.bank_conflicts == kWarps * ((stride & -stride) - 1));
        CHECK(bmm_sim_opcode_count("st.shared") == kWarps);
        CHECK(bmm_sim_opcode_count("") == counted.instructions);
    }
    std::vector<bmm_sim_instruction> list(bmm_sim_last_instructions(nullptr, 0));
    bmm_sim_last_instructions(list.data(), list.size());
    const auto worst = std::ranges::max(list, {}, &bmm_sim_instruction::bank_conflicts);
    CHECK(std::string(worst.text, worst.text_length).starts_with("st.shared"));
    CHECK(worst.executions == kWarps);
}

}  // namespace
}  // namespace test
