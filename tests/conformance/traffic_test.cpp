// What the simulator's counters can say about speed: that the memory-bound kernels move each byte about once,
// and that no kernel's main loop has bank conflicts. Also those kernels' results beyond one tile.
#include <algorithm>

#include "discovery.hpp"
#include "harness/test.hpp"
#include "sim/control.h"

namespace conformance {
namespace {

struct Workload {
    Size size;
    int64_t batch;
    std::vector<unsigned> orders = {0, 1, 2, 3};
};
using Workloads = std::vector<Workload>;

// Contiguous batches of the shapes that a memory-bound kernel is for. Other kernels have none.
Workloads streaming_workloads(const std::string& kernel) {
    if (kernel.starts_with("gemv")) return {{{1, 256, 1024}, 2, {0, 2}}};
    if (kernel.starts_with("skinny") && contains(kernel, "deep")) return {{{16, 16, 1024}, 2}};
    if (kernel.starts_with("skinny")) return {{{4, 256, 512}, 2, {0, 2}}, {{16, 128, 512}, 2, {0, 2}}};
    if (!kernel.starts_with("tiny")) return {};
    if (kernel.ends_with("dot")) return {{{1, 1, 64}, 300, {0}}};
    if (kernel.ends_with("outer")) return {{{8, 2048, 1}, 3, {0}}};
    if (contains(kernel, "mma")) return {{{16, 16, 16}, 40}, {{32, 32, 32}, 10}};
    if (kernel.ends_with("_4")) return {{{4, 4, 4}, 1000, {0}}, {{1, 1, 2}, 4000, {0}}};
    Workloads squares;
    for (int64_t side = 2; side <= 32; ++side)
        squares.push_back({{side, side, side}, 2 + 9000 / (side * side), {0, 2}});
    return squares;
}

Workloads workloads_of(const KernelProfile& kernel) {
    if (Workloads streaming = streaming_workloads(kernel.name); !streaming.empty()) return streaming;
    const Shape& tile = kernel.tile;
    return {{tile.size() == 3 ? Size{tile[0], tile[1], 4 * tile[2]} : Size{32, 32, 64}, 1}};
}

// Runs the case without splitting it. Returns false if the kernel refuses it.
bool run(const Device& device, const Case& spec, bmm_sim_launch& launch) {
    const Product product(device, spec);
    const bmm_status status = product.call();
    if (status == BMM_ERROR_UNSUPPORTED) return false;
    must(status);
    must(bmm_stream_synchronize(device.stream()));
    REQUIRE(BMM_SIM_FIND(bmm_sim_last_launch)(&launch));
    return true;
}

// Calls `judge` with each workload that the kernel accepts, just after running it. There must be one.
template <class Judge>
void for_each_run(const Device& device, const KernelProfile& kernel, Judge judge) {
    Case home = kernel.homes.front();
    // The library swaps A and B of a product with one column.
    if (home.n == 1 && home.m > 1) std::swap(home.types.a, home.types.b);
    bool has_run = false;
    for (const Workload& workload : workloads_of(kernel)) {
        for (const unsigned order : workload.orders) {
            Case spec{.types = home.types,
                      .m = workload.size.m,
                      .n = workload.size.n,
                      .k = workload.size.k,
                      .batch = {workload.batch},
                      .precision = home.precision,
                      .split_k = 1,
                      .kernel = kernel.name};
            spec.order(order);
            Random random(1);
            if (kernel.needs != nullptr) kernel.needs->apply(spec, random);
            bmm_sim_launch launch;
            if (!run(device, spec, launch)) continue;
            INFO(describe(spec));
            judge(spec, launch);
            has_run = true;
        }
    }
    CHECK_MESSAGE(has_run, kernel.name, " accepts none of its workloads");
}

// Calls `test` with each of the library's own kernels that a simulated GPU can run.
template <class Test>
void for_each_kernel(bool only_streaming, Test test) {
    FOR_EACH_DEVICE(device) {
        if (!device.is_simulated()) {
            skip("only the simulator has counters, and " + device.name() + " is not simulated");
            continue;
        }
        std::vector<std::string> names = device.kernels();
        std::erase_if(names, [&](const std::string& name) {
            return !is_chosen(name) || name.starts_with("cublas") || is_for_weights(name) ||
                   (only_streaming && streaming_workloads(name).empty());
        });
        for (const KernelProfile& kernel : discover(device, names)) {
            if (kernel.homes.empty()) {
                skip(kernel.name + ": " + kernel.unavailable);
            } else {
                test(device, kernel);
            }
        }
    }
}

struct SharedReads {
    uint64_t count = 0, conflicts = 0;
};

// The last kernel's, up to the first barrier after its first multiply-add.
SharedReads reads_while_multiplying() {
    const auto list = BMM_SIM_FIND(bmm_sim_last_instructions);
    std::vector<bmm_sim_instruction> instructions(list(nullptr, 0));
    list(instructions.data(), instructions.size());
    SharedReads reads;
    bool has_multiplied = false;
    for (const bmm_sim_instruction& instruction : instructions) {
        const std::string text(instruction.text, instruction.text_length);
        if (has_multiplied && contains(text, "bar.sync")) break;
        has_multiplied = has_multiplied || contains(text, "fma.") || contains(text, "mma.");
        if (!contains(text, "ld.shared") && !contains(text, "ldmatrix")) continue;
        reads.count += instruction.executions;
        reads.conflicts += instruction.bank_conflicts;
    }
    REQUIRE(has_multiplied);
    return reads;
}

// Flat runs cannot be padded, and a warp whose lanes cover an awkward number of patches spans several items.
// docs/internals/gpu.md says what that costs.
bool is_awkward_square(const Case& spec) {
    const int64_t side = spec.k;
    if (!spec.kernel.ends_with("_32") || contains(spec.kernel, "mma") || side % 16 == 0) return false;
    return side == 2 || side == 6 || side > 9 || (side == 4 && size_of(spec.types.a) == 2);
}

}  // namespace

TEST_SUITE_BEGIN("counters");

TEST_CASE("memory-bound kernels move within a tenth of the ideal bytes") {
    for_each_kernel(true, [](const Device& device, const KernelProfile& kernel) {
        for_each_run(device, kernel, [](const Case& spec, const bmm_sim_launch& launch) {
            constexpr uint64_t kSectorBytes = 32;
            const uint64_t inputs = spec.batch[0] * spec.k *
                                    (spec.m * size_of(spec.types.a) + spec.n * size_of(spec.types.b)),
                           outputs = spec.batch[0] * spec.m * spec.n * size_of(spec.types.c);
            const uint64_t moved = (launch.load_sectors + launch.store_sectors) * kSectorBytes;
            CHECK_GE(moved, inputs + outputs);
            CHECK_LE(moved, (inputs + outputs) * 11 / 10);
        });
    });
}

TEST_CASE("main loops have no bank conflicts, but for a few at awkward tiny sizes") {
    for_each_kernel(false, [](const Device& device, const KernelProfile& kernel) {
        for_each_run(device, kernel, [&](Case spec, const bmm_sim_launch& launch) {
            // A tiny or flat kernel's layout depends on k. Elsewhere, the main loop is what a longer k runs
            // more often.
            if (kernel.name.starts_with("tiny") || kernel.name.starts_with("flat")) {
                const SharedReads reads = reads_while_multiplying();
                CHECK_LE(reads.conflicts, is_awkward_square(spec) ? 3 * reads.count : 0);
                return;
            }
            spec.k *= 2;
            bmm_sim_launch longer;
            REQUIRE(run(device, spec, longer));
            CHECK_GT(longer.instructions, launch.instructions);
            CHECK_EQ(longer.bank_conflicts, launch.bank_conflicts);
        });
    });
}

TEST_SUITE_END();

// The sweep of all kernels takes its sizes from their names, which for these say nothing of their tiles.
TEST_CASE("memory-bound kernels are right across their tiles" * doctest::test_suite("products") *
          unless_one_kernel()) {
    const Extra by_row{BMM_F32, kRows | kBatch}, by_column{BMM_F32, kColumns | kBatch};
    const Extra a_blocks{BMM_F32, kEverything, 1, 128}, b_blocks{BMM_F32, kEverything, 64, 3};
    const Layout transposed{.transposed = true}, odd{.padding = Padding::kOdd}, shared{.shared = 1};
    const Types weights{BMM_F16, BMM_F8E4M3, BMM_F16};
    const std::vector<Case> cases = {
        {.m = 3, .n = 1, .k = 3, .batch = {2, 2500}, .a = shared, .kernel = "tiny_f32_32"},
        {.m = 225, .n = 1, .k = 4, .batch = {37}, .beta = 1, .kernel = "tiny_f32_4"},
        {.m = 3,
         .n = 3,
         .k = 3,
         .batch = {9, 70},
         .b = {.shared = 2},
         .bias = by_row,
         .kernel = "tiny_f32_32"},
        {.form = Form::kPointersEx, .m = 2, .n = 2, .k = 2, .batch = {700}, .a = odd, .kernel = "tiny_f32_4"},
        {.types = all(BMM_F64), .m = 6, .n = 6, .k = 6, .batch = {500}, .a = shared, .kernel = "tiny_f64_32"},
        {.types = all(BMM_F64), .m = 8, .n = 2, .k = 5, .batch = {2000}, .kernel = "tiny_f64_32"},
        {.types = all(BMM_F64), .m = 32, .n = 2, .k = 3, .batch = {1000}, .kernel = "tiny_f64_32"},
        {.types = all(BMM_F64), .m = 56, .n = 9, .k = 56, .batch = {3}, .kernel = "tiny_f64_32"},
        {.types = all(BMM_F64),
         .m = 20,
         .n = 301,
         .k = 100,
         .bias = {BMM_F64, kColumns},
         .kernel = "tiny_f64_32"},
        {.types = all(BMM_F16), .m = 333, .n = 19, .k = 77, .a = transposed, .kernel = "tiny_f16_mma_32"},
        {.k = 1203,
         .batch = {19},
         .a = {.padding = Padding::kAligned},
         .b = {.transposed = true, .padding = Padding::kAligned},
         .kernel = "tiny_f32_dot"},
        {.types = all(BMM_F16), .k = 96, .batch = {150}, .bias = by_row, .kernel = "tiny_f16_dot"},
        {.m = 67, .n = 1044, .batch = {2}, .alpha = 2, .kernel = "tiny_f32_outer"},
        {.types = all(BMM_F16), .m = 5, .n = 2051, .b = odd, .bias = by_column, .kernel = "tiny_f16_outer"},
        {.types = weights,
         .n = 70,
         .k = 2208,
         .b = transposed,
         .scale_a = a_blocks,
         .scale_b = b_blocks,
         .split_k = 2,
         .kernel = "gemv_dot_8bit"},
        {.types = weights,
         .n = 140,
         .k = 601,
         .b = transposed,
         .scale_b = b_blocks,
         .kernel = "gemv_dot_8bit_short"},
        {.types = weights,
         .n = 272,
         .k = 600,
         .scale_a = a_blocks,
         .scale_b = b_blocks,
         .split_k = 2,
         .kernel = "gemv_axpy_8bit"},
        {.types = weights,
         .m = 19,
         .n = 144,
         .k = 1440,
         .scale_a = a_blocks,
         .scale_b = b_blocks,
         .split_k = 2,
         .kernel = "skinny_f16_8bit_16"},
        {.types = {BMM_F32, BMM_F8E5M2, BMM_F32}, .m = 9, .n = 160, .k = 96, .data = Data::kSpecials},
        {.m = 33, .n = 33, .k = 1501, .split_k = 3, .kernel = "skinny_f32_deep_48"},
    };
    FOR_EACH_DEVICE(device) {
        if (!device.is_gpu()) {
            skip("these kernels are for GPUs");
            continue;
        }
        for (const Case& spec : cases) check(device, spec);
    }
}

}  // namespace conformance
