// Instructions that the calibration kernels do not use: against the host's C++, and against worked values.
#include <cmath>
#include <random>

#include "support.hpp"

namespace test {
namespace {

// Gives the statements registers of each width. A lane's result is the OR of %h0, %r0, %d0 and %p0.
std::string around(const std::string& statements) {
    return R"(.reg .b16 %h<4>; .reg .b32 %r<4>, lane; .reg .b64 %d<4>, at, step; .reg .pred %p<3>;
        ld.param.u64 at, [data]; mov.u32 lane, %laneid; mov.b16 %h0, 0; mov.b32 %r0, 0; mov.b64 %d0, 0; setp.ne.u32 %p0, 0, 0;
        )" +
           statements + R"(;
        cvt.u64.u16 step, %h0; or.b64 %d0, %d0, step; cvt.u64.u32 step, %r0; or.b64 %d0, %d0, step; @%p0 or.b64 %d0, %d0, 1;
        mad.wide.u32 at, lane, 8, at; st.global.u64 [at], %d0;)";
}

struct Worked {
    const char* statements;
    uint64_t result;
};

void check_lane(int lane, std::initializer_list<Worked> table) {
    const Buffer<uint64_t> results(32);
    for (const Worked& row : table) {
        INFO(std::string(row.statements));
        CHECK(run_ptx(kernel_from_ptx(around(row.statements)), results.data(), 32) == cudaSuccess);
        CHECK(results[lane] == row.result);
    }
}

TEST_CASE("ordinary C++ gives the host's results") {
    constexpr int kCount = 200, kSingles = 10, kFloats = 20;
    const Buffer<double> inputs(kCount), results(size_t{kCount} * kMathResults);
    std::mt19937 random(7);
    for (double& input : inputs) input = std::uniform_real_distribution(-8.0, 8.0)(random);
    std::vector<double> expected(results.end() - results.begin());
    math_on_host(inputs.data(), kCount, expected.data());
    math_on_device(inputs.data(), kCount, results.data());
    REQUIRE(cudaDeviceSynchronize() == cudaSuccess);

    for (int column = 0; column < kMathResults; ++column) {
        // CUDA's functions are within a few units in the last place; integers are exact.
        const double tolerance = column < kSingles ? 4 * 0x1p-23 : column < kFloats ? 4 * 0x1p-52 : 0;
        int wrong = 0;
        for (size_t at = column; at < expected.size(); at += kMathResults) {
            wrong += !(std::abs(results[at] - expected[at]) <= tolerance * std::abs(expected[at]));
        }
        CAPTURE(column);
        CHECK(wrong == 0);
    }
}

TEST_CASE("integer instructions") {
    check_lane(0,
               {
                   {"mul.hi.s32 %r0, -2, 0x40000000", 0xFFFFFFFF},
                   {"mul.hi.u64 %d0, -1, 16", 15},
                   {"mul.hi.s16 %h0, -300, 300", 0xFFFE},
                   {"mul.wide.s16 %r0, -2, 3", 0xFFFFFFFA},
                   {"mad.hi.u32 %r0, 0x80000000, 6, 4", 7},
                   {"div.s32 %r0, -7, 2", 0xFFFFFFFD},
                   {"rem.s32 %r0, -7, 2", 0xFFFFFFFF},
                   {"div.s32 %r0, 0x80000000, -1", 0x80000000},
                   {"min.s16 %h0, -1, 1", 0xFFFF},
                   {"abs.s16 %h0, -5", 5},
                   {"add.cc.u32 %r1, -1, 2; addc.u32 %r0, 5, 0", 6},
                   {"sub.cc.u32 %r1, 1, 2; subc.u32 %r0, 5, 0", 4},
                   {"mad.lo.cc.u32 %r1, -1, 1, 1; madc.hi.u32 %r0, -1, 4, 0", 4},
                   {"shl.b32 %r0, 1, 32", 0},
                   {"shr.s16 %h0, 0x8000, 40", 0xFFFF},
                   {"shr.u64 %d0, -1, 64", 0},
                   {"shf.l.wrap.b32 %r0, 0x80000000, 1, 33", 3},
                   {"shf.r.clamp.b32 %r0, 5, 9, 40", 9},
                   {"bfe.s32 %r0, 0xF80, 4, 8", 0xFFFFFFF8},
                   {"bfe.u32 %r0, 0xF0000000, 28, 8", 15},
                   {"bfi.b32 %r0, 0xAB, 0x11111111, 8, 4", 0x11111B11},
                   {"prmt.b32 %r0, 0x33221180, 0x77665544, 0x8741", 0xFF774411},
                   {"lop3.b32 %r0, 0xF0, 0xCC, 0xAA, 0xE8", 0xE8},
                   {"popc.b64 %r0, -2", 63},
                   {"clz.b32 %r0, 0", 32},
                   {"bfind.s32 %r0, -9", 3},
                   {"bfind.shiftamt.u32 %r0, 1", 31},
                   {"brev.b32 %r0, 3", 0xC0000000},
                   {"dp4a.s32.s32 %r0, 0x000002FF, 0x00000380, 10", 144},
                   {"dp4a.u32.s32 %r0, 0x000002FF, 0x000003FF, 1000", 751},
                   {"setp.lt.s16 %p0, 0xFFFF, 0", 1},
                   {"setp.hs.u32 %p0, -1, 1", 1},
                   {"setp.eq.u32 %p1, 1, 1; setp.gt.and.s32 %p2|%p0, 1, 2, %p1", 1},
                   {"mov.b64 {%h1, _, %h0, _}, 0x4444333322221111", 0x3333},
                   {"mov.b16 %h1, 1; mov.b16 %h2, 2; mov.b64 %d0, {%h1, %h2, %h2, %h1}", 0x0001000200020001},
                   {"st.global.u8 [at], 0x80; ld.global.s8 %d0, [at]", 0xFFFFFFFFFFFFFF80},
               });
}

TEST_CASE("floating-point instructions") {
    check_lane(0, {
                      {"add.rp.f32 %r0, 1.0, 0f00000001", 0x3F800001},
                      {"fma.rm.f32 %r0, 1.0, 1.0, 0f80000001", 0x3F7FFFFF},
                      {"add.ftz.f32 %r0, 0f00000001, 0f00000001", 0},
                      {"add.sat.f32 %r0, 0.75, 0.75", 0x3F800000},
                      {"max.f32 %r0, 0f7FC00000, 2.0", 0x40000000},
                      {"min.f32 %r0, 0f00000000, 0f80000000", 0x80000000},
                      {"max.NaN.f32 %r1, 0f7FC00000, 2.0; testp.notanumber.f32 %p0, %r1", 1},
                      {"setp.ne.f32 %p0, 0f7FC00000, 1.0", 0},
                      {"setp.leu.f32 %p0, 0f7FC00000, 1.0", 1},
                      {"setp.geu.f64 %p0, 1.0, 2.0", 0},
                      {"set.lt.f32.s32 %r0, 1, 2", 0x3F800000},
                      {"set.gt.f16x2.f16x2 %r0, 0x40003C00, 0x3C004000", 0x3C000000},
                      {"fma.rn.f16x2 %r0, 0x40003C00, 0x42004000, 0x3C003C00", 0x47004200},
                      {"fma.rn.relu.bf16 %h0, 0x3F80, 0xC000, 0x3F80", 0},
                      {"add.bf16 %h0, 0x4380, 0x3F80", 0x4380},
                  });
}

TEST_CASE("conversions") {
    check_lane(0, {
                      {"cvt.rn.f16.f32 %h0, 65520.0", 0x7C00},
                      {"cvt.rz.f16.f32 %h0, 70000.0", 0x7BFF},
                      {"cvt.rn.satfinite.f16.f32 %h0, 0fFF800000", 0xFBFF},
                      {"cvt.rn.f16.f32 %h0, 0f33000000", 0},
                      {"cvt.rn.f16.f32 %h0, 0f33000001", 1},
                      {"cvt.rn.f16.f64 %h0, 0d3FF0020000000001", 0x3C01},
                      {"cvt.f32.f16 %r0, 0x8001", 0xB3800000},
                      {"cvt.rn.bf16x2.f32 %r0, 1.0, 0f40018000", 0x3F804002},
                      {"cvt.rn.relu.f16x2.f32 %r0, 2.0, -1.0", 0x40000000},
                      {"cvt.rna.tf32.f32 %r0, 0f3F801000", 0x3F802000},
                      {"cvt.rn.tf32.f32 %r0, 0f3F801000", 0x3F800000},
                      {"cvt.rn.satfinite.e4m3x2.f32 %h0, 1000.0, -0.001953125", 0x7E81},
                      {"cvt.rn.satfinite.e5m2x2.f32 %h0, 0f7FC00000, 0f7F800000", 0x7F7B},
                      {"cvt.rn.satfinite.e4m3x2.f16x2 %h0, 0x40003C00", 0x4038},
                      {"cvt.rn.f16x2.e4m3x2 %r0, 0x7F7E", 0x7FFF5F00},
                      {"cvt.rn.f16x2.e5m2x2 %r0, 0xFC01", 0xFC000100},
                      {"cvt.rni.s32.f32 %r0, 2.5", 2},
                      {"cvt.rmi.s32.f32 %r0, -0.5", 0xFFFFFFFF},
                      {"cvt.rzi.u32.f64 %r0, -3.0", 0},
                      {"cvt.rzi.s32.f32 %r0, 0f7F800000", 0x7FFFFFFF},
                      {"cvt.rni.sat.s8.f32 %r0, -200.0", 0xFFFFFF80},
                      {"cvt.rz.f32.s32 %r0, 0x7FFFFFFF", 0x4EFFFFFF},
                      {"cvt.rn.f16.s32 %h0, -2049", 0xE800},
                      {"cvt.rp.f32.f64 %r0, 0d3FF0000000000001", 0x3F800001},
                      {"cvt.sat.u8.s32 %r0, 300", 255},
                      {"cvt.sat.u32.s64 %r0, -1", 0},
                      {"cvt.s64.s8 %d0, 0x1FE", 0xFFFFFFFFFFFFFFFE},
                      {"cvt.u16.s8 %h0, 0xFE", 0xFFFE},
                      {"cvt.pack.sat.s8.s32.b32 %r0, 200, -200, 0x1234", 0x12347F80},
                  });
}

TEST_CASE("instructions across lanes, as lane 5 sees them") {
    check_lane(5, {
                      {"shfl.sync.bfly.b32 %r0, lane, 3, 31, -1", 6},
                      {"shfl.sync.up.b32 %r0, lane, 2, 0, -1", 3},
                      {"shfl.sync.down.b32 %r0, lane, 3, 0x181F, -1", 5},
                      {"shfl.sync.down.b32 %r1|%p0, lane, 2, 0x181F, -1", 1},
                      {"shfl.sync.idx.b32 %r0, lane, 2, 0x1C1F, -1", 6},
                      {"setp.lt.u32 %p1, lane, 3; vote.sync.ballot.b32 %r0, !%p1, -1", 0xFFFFFFF8},
                      {"setp.eq.u32 %p1, lane, 9; vote.sync.any.pred %p0, %p1, -1", 1},
                      {"and.b32 %r1, lane, 3; match.any.sync.b32 %r0, %r1, -1", 0x22222222},
                      {"redux.sync.add.u32 %r0, lane, -1", 496},
                      {"sub.s32 %r1, 3, lane; redux.sync.min.s32 %r0, %r1, -1", 0xFFFFFFE4},
                      {"setp.lt.u32 %p1, lane, 7; bar.red.popc.u32 %r0, 0, %p1", 7},
                      {"elect.sync _|%p1, -1; vote.sync.ballot.b32 %r1, %p1, -1; popc.b32 %r0, %r1", 1},
                      {"setp.gt.u32 %p1, lane, 7; @%p1 bra skip; activemask.b32 %r0; skip: activemask.b32 "
                       "%r1; sub.u32 %r0, %r1, %r0",
                       0xFFFFFF00},
                      // Lanes that run ahead reuse the storage of %r1, which the others have yet to read.
                      {"mov.u32 %r1, 77; setp.gt.u32 %p1, lane, 7; @%p1 bra ahead; ld.volatile.u32 %r2, "
                       "[at]; mov.u32 %r0, %r1; "
                       "ahead: mov.u32 %r3, %ntid.x; mad.lo.u32 %r3, %ntid.y, %ntid.z, %r3; mad.lo.u32 %r3, "
                       "%tid.x, %tid.y, %tid.z",
                       77},
                      {"setp.gt.u32 %p1, lane, 7; @%p1 exit; redux.sync.max.u32 %r0, lane, -1", 7},
                      {"and.b32 %r1, lane, 1; table: .branchtargets even, odd; brx.idx %r1, table; odd: "
                       "add.u32 %r0, %r0, 10; even: add.u32 %r0, %r0, 1",
                       11},
                      {".shared .b32 sum; st.shared.u32 [sum], 0; bar.sync 0; red.shared.add.u32 [sum], "
                       "lane; bar.sync 0; atom.shared.max.u32 %r0, [sum], 0",
                       496},
                      {"shl.b32 %r1, lane, 16; movmatrix.sync.aligned.m8n8.trans.b16 %r0, %r1", 0x000C0008},
                  });
}

TEST_CASE("less common ways into shared memory") {
    const std::string setup = R"(.shared .align 16 .b8 tile[256]; .shared .b64 full; setp.eq.u32 %p1, lane, 0;
        @%p1 mbarrier.init.shared.b64 [full], 1; bar.sync 0; @%p1 mbarrier.arrive.expect_tx.shared.b64 _, [full], 128;
        mad.lo.u32 %r1, lane, 4, tile; )";
    const std::string read_back =
        "; wait: mbarrier.try_wait.parity.shared.b64 %p2, [full], 0; @!%p2 bra wait;"
        "ld.shared.u32 %r0, [%r1 + 128]";
    const std::string remote_store =
        setup +
        "mapa.shared::cluster.u32 %r2, %r1, 0;"
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%r2 + 128], lane, [full]" +
        read_back;
    const std::string matrix_then_bulk =
        setup +
        "mad.lo.u32 %r2, lane, 16, tile; shl.b32 %r3, lane, 16;"
        "stmatrix.sync.aligned.m8n8.x1.trans.shared.b16 [%r2], {%r3}; fence.proxy.async; bar.sync 0;"
        "@%p1 cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [tile + 128], [tile], "
        "128, [full]" +
        read_back;
    check_lane(5, {{remote_store.c_str(), 5}, {matrix_then_bulk.c_str(), 0x000C0008}});
}

TEST_CASE("Hopper's fp8 sums lose small terms beside a large one") {
    const Buffer<uint64_t> results(32);
    const auto add_32_ones_to = [&results](const std::string& start) {
        const std::string statements = R"(.shared .align 128 .b8 ones[128]; .reg .f32 %f<4>;
            mov.u32 %r1, %tid.x; setp.lt.u32 %p1, %r1, 32; mad.lo.u32 %r1, %r1, 4, ones;
            @%p1 st.shared.u32 [%r1], 0x38383838; fence.proxy.async; bar.sync 0;
            mov.u64 %d1, ones; shr.u64 %d1, %d1, 4; mov.f32 %f0, )" +
                                       start + R"(; wgmma.fence.sync.aligned;
            wgmma.mma_async.sync.aligned.m64n8k32.f32.e4m3.e4m3 {%f0, %f1, %f2, %f3}, %d1, %d1, 1, 1, 1;
            wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; cvt.rni.u32.f32 %r0, %f0)";
        REQUIRE(run_ptx(kernel_from_ptx(around(statements)), results.data(), 128) == cudaSuccess);
        return results[0];
    };
    CHECK(add_32_ones_to("8192.0") == 8192 + 32);
    CHECK(add_32_ones_to("16384.0") == 16384);
}

TEST_CASE("what is unknown, or missing from the target, is rejected") {
    const auto check_rejected = [](const char* statement, Image image, const char* reason) {
        CHECK(run_ptx(kernel_from_ptx(around(statement), {image}), nullptr) == cudaErrorInvalidPtx);
        CHECK(reported(reason));
        CHECK(reported(statement));
        CHECK(cudaDeviceSynchronize() == cudaErrorInvalidPtx);
        bmm_sim_reset();
    };
    check_rejected("frobnicate.b32 %r0, %r1", {90, true, true}, "unknown instruction");
    check_rejected("add.sideways.s32 %r0, 1, 2", {90, true, true}, "unknown modifier .sideways");
    check_rejected("cp.async.commit_group", {75, false, true}, "needs sm_80");
    check_rejected("cvt.rn.f16x2.e4m3x2 %r0, %h1", {80, false, true}, "needs sm_89");
    check_rejected("wgmma.fence.sync.aligned", {90, false, true}, "needs sm_90a");
    CHECK(bmm_sim_decode_all() == -1);
}

}  // namespace
}  // namespace test
