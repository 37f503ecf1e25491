// What the CPU's time model chooses, on machines like those that it was fitted to.
#include <doctest/doctest.h>

#include <cstdio>

#include "cpu/table.hpp"
#include "cpu_sets.hpp"
#include "problems.hpp"

namespace bmm::cpu {
namespace {

using test::normalised, test::view;

struct Chooser {
    const InstructionSet* isa;
    DeviceProperties host;

    const Machine* machine = &kOtherCores;

    std::string kernel(const View& a, const View& b, const View& c) const {
        const Problem problem = normalised(a, b, c);
        return Table(*isa, host, *machine).cheapest(problem, problem.sum_type()).kernel->name;
    }

    // Its family.
    std::string operator()(const View& a, const View& b, const View& c) const {
        const std::string name = kernel(a, b, c);
        return name.substr(0, name.find('_'));
    }
};

const InstructionSet* runnable_or_skipped(const char* name) {
    for (const InstructionSet* isa : test::runnable_sets()) {
        if (std::string_view(isa->name) == name) return isa;
    }
    std::printf("SKIPPED: the choices for %s, which this build or processor lacks\n", name);
    return nullptr;
}

void check_common_choices(const Chooser& choice) {
    CHECK(choice(view({999, 8, 16}), view({999, 16, 8}), view({999, 8, 8})) == "tiny");
    CHECK(choice(view({999, 4, 4}), view({999, 4, 4}), view({999, 4, 4})) == "square");
    const auto of_squares = [&](int64_t side, const std::vector<int64_t>& strides, bmm_dtype type) {
        const auto operand = [&] { return view({999, side, side}, strides, type); };
        return choice(operand(), operand(), operand());
    };
    CHECK(of_squares(3, {1, 2997, 999}, BMM_F32) == "across");
    CHECK(of_squares(8, {}, BMM_F16) == "staged");
    CHECK(choice(view({999, 8, 8}, {}, BMM_I8), view({999, 8, 8}, {}, BMM_I8),
                 view({999, 8, 8}, {}, BMM_I32)) == "staged");
    CHECK(choice(view({40, 1, 9, 300}), view({1, 40, 300, 9}), view({40, 40, 9, 9})) == "joined");
    CHECK(choice(view({99, 48, 48}), view({99, 48, 48}), view({99, 48, 48})) == "direct");
    // Not tiny, which would leave a large item to one thread.
    CHECK(choice(view({4000, 2}), view({2, 500}), view({4000, 500})) == "direct");
    CHECK(choice(view({2000, 2000}), view({2000, 2000}), view({2000, 2000})) == "packed");
    CHECK(choice(view({4000, 4000}), view({4000}), view({4000})) == "dot");
    CHECK(choice(view({4000}), view({4000, 4000}), view({4000})) == "stream");
    CHECK(choice(view({4000}), view({4000, 4000}, {}, BMM_I8), view({4000})) == "stream");
    CHECK(choice(view({4000, 4000}, {}, BMM_BF16), view({4000, 2}), view({4000, 2})) == "dot");
    const auto of_bytes = [&](int64_t rows) {
        return choice(view({rows, 4000}, {}, BMM_I8), view({4000, 4000}, {1, 4000}, BMM_I8),
                      view({rows, 4000}, {}, BMM_I32));
    };
    CHECK(of_bytes(1) == "dot");
    CHECK(of_bytes(8) == "bytes");
}

TEST_CASE("with AVX2, each kind of product gets the family that is meant for it") {
    const Chooser choice{runnable_or_skipped("avx2"), {"Zen 3", 32 << 10, 512 << 10, 32 << 20}};
    if (choice.isa == nullptr) return;
    check_common_choices(choice);
    CHECK(choice(view({999, 4, 5}), view({999, 5, 4}), view({999, 4, 4})) == "tiny");
    // Unblocked, a transposed A's lines would leave L1 between tiles.
    CHECK(choice(view({400, 300}, {1, 400}), view({300, 56}), view({400, 56})) != "direct");
    CHECK(choice(view({33, 30000}), view({30000, 33}), view({33, 33})) == "stream");
}

TEST_CASE("with AVX-512, each kind of product gets the family that is meant for it") {
    const Chooser choice{runnable_or_skipped("avx512"), {"Ice Lake", 48 << 10, 1280 << 10, 48 << 20}};
    if (choice.isa == nullptr) return;
    check_common_choices(choice);
    CHECK(choice(view({999, 4, 3}), view({999, 3, 4}), view({999, 4, 4})) == "folded");
    CHECK(choice(view({999, 6, 4}), view({999, 4, 5}, {20, 1, 4}), view({999, 6, 5})) == "folded");
    // Transposing B for dot tiles would cost more than their full vectors save.
    CHECK(choice(view({33, 30000}), view({30000, 33}), view({33, 33})).find("dot") == std::string::npos);
}

TEST_CASE("whether a kernel accepts a product does not depend on scalars that a cached call may change") {
    for (const bmm_dtype type : {BMM_F32, BMM_F64, BMM_C64, BMM_C128}) {
        for (const auto& [side, k] : {std::pair{4, 4}, {2000, 1}, {2000, 300}}) {
            for (const bool invariant : {false, true}) {
                Problem problem = normalised(view({side, k}, {}, type), view({k, side}, {}, type),
                                             view({side, side}, {}, type));
                problem.batch_invariant = invariant;
                Problem changed = problem;
                changed.alpha = {2, is_complex(type) ? 1.0 : 0.0};
                for (const Kernel& kernel : Table::of(choose_instruction_set("")).kernels()) {
                    INFO(std::string(kernel.name), " on ", side, " x ", k);
                    CHECK(kernel.accepts(problem, {}) == kernel.accepts(changed, {}));
                }
            }
        }
    }
}

TEST_CASE("the bf16 dot is chosen on AMD's cores only") {
    Chooser choice{runnable_or_skipped("avx512"), {"Zen 4", 32 << 10, 1 << 20, 32 << 20}};
    if (choice.isa == nullptr) return;
    if (!has_extension(Extension::kBf16Dot)) {
        std::puts("SKIPPED: the choice of the bf16 dot, which this processor lacks");
        return;
    }
    const auto matrix = [] { return view({512, 512}, {}, BMM_BF16); };
    for (const bool is_amd : {true, false}) {
        choice.machine = is_amd ? &kZen : &kOtherCores;
        CHECK(choice.kernel(matrix(), matrix(), matrix()).ends_with("bf16") == is_amd);
    }
    // With few rows or a strided B, packing outweighs the tiles.
    choice.machine = &kOtherCores;
    const std::initializer_list<int64_t> sizes{1, 2, 3, 9, 32, 96, 200, 512, 4000};
    for (const int64_t m : sizes) {
        for (const int64_t n : sizes) {
            for (const int64_t k : sizes) {
                for (const View& b : {view({k, n}, {}, BMM_BF16), view({k, n}, {1, k}, BMM_BF16),
                                      view({k, n}, {2 * n, 2}, BMM_BF16)}) {
                    INFO(m, " x ", n, " x ", k);
                    CHECK_FALSE(choice.kernel(view({m, k}, {}, BMM_BF16), b, view({m, n})).ends_with("bf16"));
                }
            }
        }
    }
}

}  // namespace
}  // namespace bmm::cpu
