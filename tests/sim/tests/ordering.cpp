// Each kind of barrier orders the threads that take part in it, and no others.
#include "support.hpp"

namespace test {
namespace {

// Each launch draws another order of warps.
constexpr int kSchedules = 8;
// Makes a warp's lanes wait for each other without ordering their memory.
constexpr const char* kReconverge = "vote.sync.any.pred p, t0, -1;";

// Two warps, with a word `w`, a second word `flag`, and mbarriers `first` and `second` that each await one
// arrival. Whatever the order of the warps, the verdict must be the same.
void check_ordering(const std::string& body, const char* report) {
    const void* const kernel = kernel_from_ptx(
        ".shared .align 16 .b8 w[16]; .shared .align 4 .b32 flag; .shared .align 8 .b64 first;"
        ".shared .align 8 .b64 second; .reg .b32 t, x; .reg .b64 g; .reg .pred p, t0, t1, t32, t33, low;"
        "ld.param.u64 g, [data]; mov.u32 t, %tid.x; setp.lt.u32 low, t, 32; setp.eq.u32 t0, t, 0;"
        "setp.eq.u32 t1, t, 1; setp.eq.u32 t32, t, 32; setp.eq.u32 t33, t, 33; @t0 st.shared.u32 [flag], 0;"
        "@t0 mbarrier.init.shared.b64 [first], 1; @t0 mbarrier.init.shared.b64 [second], 1; bar.sync 0;" +
        body + "ret;");
    const Buffer<float> data(4);
    for (int schedule = 0; schedule < kSchedules; ++schedule) {
        INFO(body, "\n", std::string(bmm_sim_last_report()));
        CHECK(run_ptx(kernel, data.data(), 64) == (*report == '\0' ? cudaSuccess : cudaErrorLaunchFailure));
        CHECK(reported(report));
    }
}

void check_ordered(const std::string& body) {
    check_ordering(body, "");
}

void check_races(const std::string& body) {
    check_ordering(body, "no barrier");
}

// Each of these is a step that only the threads of the predicate `who` take.
std::string writes(const std::string& who) {
    return "@" + who + " st.shared.u32 [w], 1;";
}

std::string reads(const std::string& who) {
    return "@" + who + " ld.shared.u32 x, [w]; @" + who + " st.global.u32 [g], x;";
}

std::string arrives(const std::string& who, const std::string& mbarrier = "first") {
    return "@" + who + " mbarrier.arrive.shared.b64 _, [" + mbarrier + "];";
}

std::string waits(const std::string& who, const std::string& mbarrier = "first") {
    return "{ @!" + who + " bra done; again: mbarrier.try_wait.parity.shared.b64 p, [" + mbarrier +
           "], 0; @!p bra again; done: }";
}

// Holds `who` back until thread 0 has come here. That fixes the schedule, but publishes no other lane's
// write.
std::string follows_thread_0(const std::string& who) {
    return arrives("t0", "second") + waits(who, "second");
}

TEST_CASE("an mbarrier orders only those who arrive before those who wait") {
    check_ordered(writes("t0") + arrives("t0") + waits("t32") + reads("t32"));
    check_races(writes("t1") + arrives("t0") + waits("t32") + reads("t32"));
    check_ordered(writes("t1") + "bar.warp.sync -1;" + arrives("t0") + waits("t32") + reads("t32"));
    check_races(arrives("t0") + writes("t0") + waits("t32") + reads("t32"));
    check_races(writes("t1") + arrives("t1") + follows_thread_0("t32") + reads("t32"));

    const std::string heard = writes("t0") + arrives("t0") + waits("t32");
    check_races(heard + kReconverge + reads("t33"));
    check_ordered(heard + "bar.warp.sync -1;" + reads("t33"));
    check_ordered(heard + arrives("t32", "second") + waits("t1", "second") + reads("t1"));
}

TEST_CASE("a bulk copy is visible only to those who wait for it") {
    const std::string landed =
        "@t0 mbarrier.arrive.expect_tx.shared.b64 _, [first], 16;"
        "@t0 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [w], [g], 16, [first];" +
        waits("t1") + kReconverge;
    check_ordered(landed + reads("t1"));
    check_ordering(landed + reads("t0"), "has not waited for it");
}

TEST_CASE("cp.async's arrival does not cover a later write") {
    const std::string arrival = "@t0 cp.async.mbarrier.arrive.noinc.shared.b64 [first];";
    check_ordered("@t0 cp.async.ca.shared.global [w], [g], 4;" + arrival + waits("t32") + reads("t32"));
    check_ordered("@t0 cp.async.ca.shared.global [w], [g], 4;" + arrival + "cp.async.wait_all;" +
                  waits("t32") + reads("t32"));
    check_races(arrival + writes("t0") + waits("t32") + reads("t32"));
}

TEST_CASE("other barriers order only their members, and a fence orders nobody") {
    const std::string then_read = follows_thread_0("t32") + reads("t32");
    const std::string written_first = writes("t1") + follows_thread_0("t32") + kReconverge;
    check_ordered(written_first + "@low bar.arrive 1, 64; @!low bar.sync 1, 64;" + reads("t32"));
    check_races(written_first + "@low bar.sync 1, 64; @!low bar.arrive 1, 64;" + reads("t32"));
    check_races(written_first + "@!low bar.sync 1, 32;" + reads("t32"));
    check_races(writes("t1") + "membar.cta;" + then_read);
    check_races(writes("t1") + "@t1 bar.warp.sync 2;" + then_read);
    check_ordered(writes("t1") + "barrier.cluster.arrive; barrier.cluster.wait;" + reads("t32"));
    check_races("barrier.cluster.arrive;" + writes("t1") + "barrier.cluster.wait;" + then_read);
}

TEST_CASE("an atomic orders only those who use its word") {
    const std::string sets = "@t1 atom.shared.exch.b32 x, [flag], 1;";
    const std::string polls =
        "{ @!t32 bra done; again: ld.volatile.shared.u32 x, [flag]; setp.eq.u32 p, x, 0; @p bra again; done: "
        "}";
    check_ordered(writes("t1") + sets + polls + reads("t32"));
    check_races(writes("t0") + sets + polls + reads("t32"));
    check_races(writes("t1") + sets + follows_thread_0("t32") + reads("t32"));
}

TEST_CASE("a proxy fence serves only the thread that makes it") {
    const auto stored_after_fence_by = [](const std::string& who) {
        return writes("t1") + "@" + who + " fence.proxy.async; bar.sync 0;" +
               "@t32 cp.async.bulk.global.shared::cta.bulk_group [g], [w], 16;"
               "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;";
    };
    check_ordered(stored_after_fence_by("t1"));
    check_ordering(stored_after_fence_by("t0"), "no fence.proxy.async");
}

}  // namespace
}  // namespace test
