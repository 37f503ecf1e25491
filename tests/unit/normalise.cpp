// Normalisation's promises to kernels.
#include <doctest/doctest.h>

#include "problems.hpp"

using namespace bmm;
using namespace bmm::test;

namespace {

// {batch dimensions..., m, n, k}
using Sizes = std::vector<int64_t>;
Sizes sizes(const Problem& problem) {
    Sizes all;
    for (int d = 0; d < problem.batch_rank; ++d) all.push_back(problem.dimension[d].extent);
    all.insert(all.end(), {problem.m, problem.n, problem.k});
    return all;
}

ProductOptions with_tensor(Role role, const View& tensor) {
    ProductOptions options;
    options.has_epilogue = true;
    options.tensor[role] = &tensor;
    return options;
}

}  // namespace

TEST_CASE("batch dimensions merge where every operand agrees") {
    CHECK(sizes(normalised(view({2, 1, 3, 4, 5}), view({2, 1, 3, 5, 6}), view({2, 1, 3, 4, 6}))) ==
          Sizes{6, 4, 6, 5});
    CHECK(sizes(normalised(view({2, 3, 4, 5}, {100, 20, 5, 1}), view({2, 3, 5, 6}), view({2, 3, 4, 6}))) ==
          Sizes{2, 3, 4, 6, 5});
}

TEST_CASE("batch dimensions are sorted by C's stride before merging") {
    const Problem problem = normalised(view({2, 3, 4, 5}, {20, 40, 5, 1}), view({2, 3, 5, 6}, {30, 60, 6, 1}),
                                       view({2, 3, 4, 6}, {24, 48, 6, 1}));
    CHECK(sizes(problem) == Sizes{6, 4, 6, 5});
    CHECK(problem.dimension[0].stride[kC] == 24);
}

TEST_CASE("a batch that shares B folds into m") {
    CHECK(sizes(normalised(view({7, 4, 5}), view({5, 6}), view({7, 4, 6}))) == Sizes{28, 6, 5});
    CHECK(sizes(normalised(view({7, 4, 5}), view({5, 6}), view({7, 4, 6}, {30, 6, 1}))) == Sizes{7, 4, 6, 5});
}

TEST_CASE("a shared A folds only if the columns line up") {
    CHECK(sizes(normalised(view({32, 32, 32}, {0, 32, 1}), view({32, 32, 32}), view({32, 32, 32}))) ==
          Sizes{32, 32, 32, 32});
    CHECK(sizes(normalised(view({4096, 4096}), view({192, 4096, 1}), view({192, 4096, 1}))) ==
          Sizes{192, 4096, 4096});
}

TEST_CASE("option tensors can prevent a fold") {
    const View per_column = view({6}), per_row = view({4, 1}), per_item = view({7, 1, 1});
    const auto folds = [](const ProductOptions& options) {
        return normalised(view({7, 4, 5}), view({5, 6}), view({7, 4, 6}), options).batch_rank == 0;
    };
    CHECK(folds(with_tensor(kBias, per_column)));
    CHECK_FALSE(folds(with_tensor(kBias, per_row)));
    CHECK_FALSE(folds(with_tensor(kScaleB, per_item)));

    const View row_blocks = view({7, 2, 1});
    ProductOptions blocked = with_tensor(kScaleA, row_blocks);
    blocked.block_a[0] = 2;
    CHECK(folds(blocked));
    blocked.block_a[0] = 3;
    CHECK_FALSE(folds(blocked));
}

TEST_CASE("a column-major output swaps A and B, with their scales") {
    const View a = view({4, 5}), b = view({5, 6}), scale = view({2, 1});
    ProductOptions options = with_tensor(kScaleA, scale);
    options.block_a[0] = 2;
    const Problem problem = normalised(a, b, view({4, 6}, {1, 4}), options);
    CHECK(sizes(problem) == Sizes{6, 4, 5});
    CHECK(problem.a().data == b.data);
    CHECK(problem.c().col_stride == 1);
    CHECK_FALSE(problem.has(kScaleA));
    CHECK(problem.operand[kScaleB].col_stride == 1);
    CHECK(problem.block_b[1] == 2);
}

TEST_CASE("a batch-invariant complex product is never swapped") {
    ProductOptions options;
    options.batch_invariant = true;
    CHECK(sizes(normalised(view({4, 5}, {}, BMM_C64), view({5, 6}, {}, BMM_C64),
                           view({4, 6}, {1, 4}, BMM_C64), options)) == Sizes{4, 6, 5});
}

TEST_CASE("a vector output is a row, whatever the strides of extents of 1") {
    const Problem problem = normalised(view({4, 8}), view({8, 1}, {1, INT64_MIN}), view({4, 1}, {1, 77}));
    CHECK(sizes(problem) == Sizes{1, 4, 8});
    CHECK(problem.b().row_stride == 1);
    CHECK(line_alignment(problem, kA) == 16);
    CHECK(line_alignment(problem, kC) == 16);
}

TEST_CASE("a reduced dimension folds into k if it lines up, but not in invariant mode") {
    ProductOptions options;
    options.has_epilogue = true;
    options.flags = BMM_REDUCE_BATCH;
    const View a = view({3, 4, 5}, {20, 1, 4}), b = view({3, 5, 6}), c = view({1, 4, 6});
    CHECK(sizes(normalised(a, b, c, options)) == Sizes{4, 6, 15});
    CHECK(normalised(view({3, 4, 5}), b, c, options).reduce_count() == 3);
    options.batch_invariant = true;
    CHECK(normalised(a, b, c, options).reduce_count() == 3);
}

TEST_CASE("zero alpha leaves only the epilogue, and an empty output nothing") {
    const View scale = view({});
    const Problem problem =
        normalised(view({4, 5}), view({5, 6}), view({4, 6}), with_tensor(kScaleA, scale), 0);
    CHECK(problem.k == 0);
    CHECK_FALSE(problem.has(kScaleA));
    CHECK(normalised(view({0, 4, 5}), view({5, 6}), view({0, 4, 6})).is_empty());
}
