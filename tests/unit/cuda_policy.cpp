// Nobody who comes from cuBLAS gets slower: the default choices, with the built-in records.
#include <doctest/doctest.h>
#include <fmt/format.h>

#include <algorithm>

#include "cuda/table.hpp"
#include "cuda_benchmark.hpp"
#include "cuda_products.hpp"
#include "dispatch/dispatcher.hpp"
#include "dispatch/policy.hpp"
#include "shapes/element.hpp"
#include "shapes/layout.hpp"
#include "shapes/regimes.hpp"

using namespace bmm;
using namespace bmm::test;

namespace {

// Going by cuBLAS's manual, and not by our rows' refusals.
bool is_one_cublas_call(const bench::Shape& shape, int architecture) {
    const bool is_8bit = bench::element(shape.a_type).bytes == 1;
    if (shape.invariant || shape.is_ragged() || shape.a_type != shape.b_type) return false;
    if (shape.interleave_c || (shape.batch.size() > 1 && (shape.share_a || shape.share_b))) return false;
    if (shape.activation != BMM_ACTIVATION_NONE || shape.has_scales()) return false;
    // The bias of a single column is one number, which cuBLASLt cannot spread along a vector.
    if (shape.bias &&
        (shape.n == 1 || shape.grouped || shape.c_type == BMM_I32 || bench::element(shape.c_type).bytes > 4))
        return false;
    return !is_8bit || shape.a_type == BMM_I8 || architecture >= 89;
}

bool wins_by_construction(const bench::Shape& shape) {
    const int64_t bytes = bench::element(shape.a_type).bytes;
    const bool is_tiny = (shape.m * shape.k + shape.k * shape.n + shape.m * shape.n) * bytes <= 8192;
    const bool has_odd_rows = (shape.trans_a ? shape.m : shape.k) % 2 != 0 ||
                              (shape.trans_b ? shape.k : shape.n) % 2 != 0 || shape.n % 2 != 0;
    return is_tiny || shape.k == 1 || (bytes == 2 && has_odd_rows);
}

void check_policy(const bench::Shape& shape, int architecture, const Verdict& verdict) {
    if (verdict.candidate.kernel->is_vendor && !verdict.candidate.kernel->has_second_pass) return;
    INFO(to_string(shape), " on sm_", architecture, " goes to ", std::string(verdict.candidate.kernel->name),
         " because ", std::string(text_of(verdict.reason)));
    const bool is_measured =
        architecture == 90 && verdict.candidate.is_timed && verdict.reason == Reason::kMeasuredFaster;
    CHECK((is_measured || wins_by_construction(shape) || !is_one_cublas_call(shape, architecture)));
}

// Enough of a GPU for a dispatcher to choose for. The simulator's tests show that a captured plan runs the
// kernel that it chose.
struct AbsentGpu final : Device, Queue {
    explicit AbsentGpu(int architecture) : card(gpu(architecture)) {}

    int ordinal() const override { return 0; }
    const DeviceProperties& properties() const override { return card; }
    std::span<const Kernel> kernels() const override { return cuda::kernel_table(); }
    std::unique_ptr<Queue> default_queue() override { return nullptr; }
    std::unique_ptr<Queue> create_queue() override { return nullptr; }
    std::unique_ptr<Marker> create_marker() override { return nullptr; }

    std::shared_ptr<void> allocate(size_t /*bytes*/) override { return nullptr; }
    void upload(const View& /*destination*/, const void* /*host*/) override {}
    void download(const View& /*source*/, void* /*host*/) override {}
    void run(const Elementwise& /*operation*/) override {}
    void pack(Packing& /*packing*/) override {}
    void unpack(const Unpacking& /*unpacking*/) override {}
    const char* prepare(Launcher& /*launcher*/, const Problem& /*problem*/) override { return nullptr; }

    DeviceProperties card;
};

}  // namespace

TEST_CASE("replayed, the H100's times show no loss to cuBLAS, and every win is kept") {
    constexpr double kLoss = 0.97, kWin = 1.04;
    const bench::Swept recorded = read_benchmark(BMM_H100_RESULTS);
    const GpuChoice choice(gpu_named(recorded.model));
    int wins = 0;
    for (const bench::SweptShape& shape : recorded.shapes) {
        const Verdict verdict = choice->by_default(ShapeProblem(shape.shape).problem);
        const std::string name = verdict.candidate.kernel->name;
        INFO(to_string(shape.shape), " goes to ", name);
        const double cublas = shape.peers.front().seconds, best = shape.kernels.front().seconds;
        if (cublas / best >= kWin) {
            ++wins;
            CHECK_FALSE(verdict.candidate.kernel->is_vendor);
        }
        if (verdict.candidate.kernel->is_vendor || shape.shape.invariant || shape.shape.is_ragged()) continue;
        // A kernel without a time of its own was no faster than the best, or did not exist.
        const auto timed = std::ranges::find(shape.kernels, name, &bench::SweptShape::Time::name);
        CHECK(cublas / (timed == shape.kernels.end() ? best : timed->seconds) >= kLoss);
    }
    CHECK(wins >= 20);
}

TEST_CASE(
    "on every architecture, with a bias or without, eager or planned, no benchmark shape breaks the policy") {
    for (const int architecture : {80, 89, 90, 100, 120}) {
        const GpuChoice choice(gpu(architecture));
        AbsentGpu absent(architecture);
        Dispatcher dispatcher(absent, {});
        fmt::print("{:56}{:36}{}\n", fmt::format("sm_{}", architecture), "plain", "with a bias");
        for (const bench::Regime& regime : bench::gpu_regimes()) {
            for (const bench::Case& listed : regime.cases) {
                std::string line = fmt::format("{:56}", to_string(listed.shape));
                for (bench::Shape shape = listed.shape; const bool bias : {false, true}) {
                    shape.bias |= bias && !shape.grouped;
                    const ShapeProblem product(shape);
                    const Verdict verdict = choice->by_default(product.problem);
                    CHECK(dispatcher.choose(product.problem, absent).kernel == verdict.candidate.kernel);
                    CHECK(dispatcher.plan(product.problem, absent, nullptr, false).kernel ==
                          verdict.candidate.kernel);
                    check_policy(shape, architecture, verdict);
                    line += fmt::format("{:36}", verdict.candidate.kernel->name);
                }
                fmt::print("{}\n", line);
            }
        }
    }
}

TEST_CASE("an epilogue that cuBLASLt lacks is fused, unless cuBLASLt's product is worth a second pass") {
    const auto has_second_pass = [](const char* shape, int architecture) {
        return GpuChoice(gpu(architecture))
            ->by_default(ShapeProblem(bench::parse_shape(shape)).problem)
            .candidate.kernel->has_second_pass;
    };
    for (const char* shape :
         {"64x64x64 f32 relu", "2048x2048x64 bf16 NT gelu", "1024x1024x128 bf16 NT bias-relu"})
        CHECK_MESSAGE(!has_second_pass(shape, 90), std::string(shape));
    CHECK(has_second_pass("8192x8192x8192 bf16 NT bias-relu", 100));
    CHECK(has_second_pass("4096x4096x4096 f32 NT bias-relu", 90));
}
