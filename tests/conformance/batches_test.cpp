// Ragged products, grouped calls and sums over the batch.
#include "harness/test.hpp"

namespace conformance {
namespace {

constexpr Form kRaggedForms[] = {Form::kRaggedM, Form::kRaggedN, Form::kRaggedK};

// Every size is 40, so that the same offsets suit each form.
Case ragged(Form form, const Shape& offsets) {
    return {.form = form, .m = 40, .n = 40, .k = 40, .offsets = offsets};
}

}  // namespace

TEST_SUITE_BEGIN("products" * unless_one_kernel());

TEST_CASE("a ragged product gives the values worked out by hand") {
    FOR_EACH_DEVICE(device) {
        const Tensor a = device.tensor(BMM_F32, {4, 1}, {1, 2, 3, 4}),
                     b = device.tensor(BMM_F32, {2, 1, 1}, {10, 100});
        const Tensor c = device.filled(BMM_F32, {4, 1}, -1),
                     spaced = device.tensor(BMM_I64, {5}, {3, 9, 1, 9, 0});
        CHECK_OK(bmm_matmul_ragged(device.stream(), 1, a.get(), b.get(), 0, c.get(),
                                   view(spaced, 4, {3}, {-2}).get(), nullptr));
        CHECK_EQ(device.values(c), Values{10, 200, 300, -1});
    }
}

TEST_CASE("ragged products cut m, n or k, with empty groups and uncovered ends") {
    Random random(6);
    for (const Form form : kRaggedForms) {
        for (const Types types :
             {all(BMM_F32), all(BMM_BF16), all(BMM_C128), Types{BMM_I8, BMM_I8, BMM_I32}}) {
            for (const Shape& offsets : {Shape{0, 16, 40}, Shape{3, 3, 4, 21, 21, 37}, Shape{7, 7}}) {
                Case spec = ragged(form, offsets);
                spec.types = types;
                spec.offset_type = random.among<bmm_dtype>({BMM_I32, BMM_I64});
                spec.beta = random.among({0, 2});
                spec.order(random.between(0, 7));
                check_everywhere(spec);
            }
        }
    }
}

TEST_CASE("ragged offsets are clamped to range") {
    for (const Form form : kRaggedForms) {
        check_everywhere(ragged(form, {INT32_MIN, -1, 9, 41, INT32_MAX}));
        Case wide = ragged(form, {-(int64_t{1} << 40), 5, (int64_t{1} << 32) + 6});
        wide.offset_type = BMM_I64;
        check_everywhere(wide);
    }
}

TEST_CASE("many small groups, most of them empty, are right") {
    Shape offsets(300);
    for (size_t g = 0; g < offsets.size(); ++g) offsets[g] = static_cast<int64_t>(g * g / 2100);
    for (const bmm_dtype type : {BMM_F32, BMM_F16}) {
        check_everywhere(
            {.form = Form::kRaggedM, .types = all(type), .m = 40, .n = 16, .k = 16, .offsets = offsets});
    }
}

TEST_CASE("decreasing offsets stay within the operands") {
    FOR_EACH_DEVICE(device) {
        for (const Form form : kRaggedForms) {
            for (const bmm_dtype type : {BMM_F32, BMM_BF16}) {
                for (const Placement placement : {Placement::kAtStart, Placement::kAtEnd}) {
                    Case spec = ragged(form, {30, 2, 40, 0, 39, 1, 40, -5});
                    spec.types = all(type);
                    spec.placement = placement;
                    const Product product(device, spec);
                    CHECK_EQ(product.call(), device.is_gpu() ? BMM_OK : BMM_ERROR_INVALID_ARGUMENT);
                    CHECK_OK(bmm_stream_synchronize(device.stream()));
                    CHECK_NE(product.is_untouched(), device.is_gpu());
                }
            }
        }
    }
}

TEST_CASE("a ragged product's option tensors of rank 3 go by group, and others by position") {
    for (const Form form : kRaggedForms) {
        for (const unsigned by_group : {kBatch, kNothing}) {
            Case spec = ragged(form, {1, 9, 9, 35});
            spec.types = {BMM_F8E4M3, BMM_F8E4M3, BMM_F32};
            spec.b.transposed = true;
            spec.beta = 1;
            spec.bias = {BMM_F32, by_group | kColumns};
            spec.addend = {BMM_F16, by_group | kRows | kColumns};
            spec.scale_a = {BMM_F32, by_group | kRows | kColumns, 1, 16};
            spec.scale_b = {BMM_F32, by_group | kRows | kColumns, 16, 8};
            spec.activation = BMM_ACTIVATION_SILU;
            spec.data = Data::kExact;
            check_everywhere(spec);
        }
    }
}

TEST_CASE("grouped calls give each group its own sizes, transposes and scalars") {
    for (const Types types :
         {all(BMM_F32), all(BMM_F64), all(BMM_F16), all(BMM_C64), Types{BMM_I8, BMM_I8, BMM_I32}}) {
        const double imaginary = is_complex(types.c) ? 1 : 0;
        Case spec{.form = Form::kGrouped, .types = types, .conjugate_b = imaginary != 0};
        spec.groups = {{3, 4, 5, 2, false, true, {2, imaginary}, 0},
                       {70, 33, 40, 1, true, false, 1, {1, -imaginary}},
                       {5, 5, 5, 0},
                       {0, 5, 5, 2},
                       {1, 90, 17, 3, true, true, -1, 0.5},
                       {6, 7, 0, 1, false, false, 1, 3},
                       {6, 7, 8, 2, false, false, 0, 0}};
        for (const bool column_major : {false, true}) {
            spec.c.transposed = column_major;
            spec.pad(column_major ? Padding::kOdd : Padding::kAligned);
            check_everywhere(spec);
            Case with_bias = spec;
            with_bias.bias = {types.c, kBatch};
            check_everywhere(with_bias);
        }
    }
}

TEST_CASE("a grouped call takes hundreds of groups, and a bias that fits them all") {
    Case spec{.form = Form::kGrouped, .bias = {BMM_F32, kBatch | kColumns}};
    for (int64_t g = 0; g < 200; ++g)
        spec.groups.push_back({1 + g % 7, 6, 1 + g % 5, 1 + g % 2, g % 3 == 0, false, 1, g % 2});
    check_everywhere(spec);
}

TEST_CASE("a grouped call takes more groups than one of a GPU's tables holds") {
    FOR_EACH_DEVICE(device) {
        constexpr int64_t kGroups = 15003;
        const Tensor one = device.filled(BMM_F32, {1}, 1), c = device.zeros(BMM_F32, {kGroups});
        const Tensor inputs = device.zeros(BMM_I64, {kGroups}), outputs = device.zeros(BMM_I64, {kGroups});
        std::vector<float*> to(kGroups), from(kGroups, data_of(one));
        std::vector<bmm_gemm_group> groups;
        Values expected;
        for (int64_t g = 0; g < kGroups; ++g) {
            expected.push_back(static_cast<double>(g + 1));
            groups.push_back({BMM_NO_TRANS, BMM_NO_TRANS, 1, 1, 1, 1, 1, 1, 1, expected.back(), 0, 0, 0});
            to[g] = data_of(c) + g;
        }
        must(bmm_tensor_upload(device.stream(), inputs.get(), from.data(), kGroups * sizeof(float*)));
        must(bmm_tensor_upload(device.stream(), outputs.get(), to.data(), kGroups * sizeof(float*)));
        CHECK_OK(bmm_gemm_grouped_ex(device.stream(), BMM_ROW_MAJOR, groups.data(), kGroups,
                                     data_of<const void*>(inputs), BMM_F32, data_of<const void*>(inputs),
                                     BMM_F32, data_of<void*>(outputs), BMM_F32, nullptr));
        CHECK((device.values(c) == expected));
    }
}

TEST_CASE("BMM_REDUCE_BATCH sums over the dimensions where c has extent 1, and finishes once") {
    for (unsigned summed = 1; summed < 8; ++summed) {
        for (const Types types : {all(BMM_F32), all(BMM_F16), all(BMM_C64), Types{BMM_I8, BMM_I8, BMM_I32}}) {
            Case spec{.types = types,
                      .m = 9,
                      .n = 18,
                      .k = 8,
                      .batch = {2, 3, 2},
                      .beta = 2,
                      .bias = {types.c, kColumns}};
            spec.order(summed + types.a);
            spec.c.shared = summed;
            spec.b.shared = summed == 3 ? 1 : 0;
            if (mixes(types.a) && summed % 3 == 1) spec.scale_a = {BMM_F32, kBatch};
            check_everywhere(spec);
        }
    }
    check_everywhere(
        {.form = Form::kStridedEx, .m = 20, .n = 9, .k = 4, .batch = {50}, .c = {.shared = 1}, .beta = 1});
    // A sum over no items is zero.
    check_everywhere({.m = 3, .n = 4, .k = 5, .batch = {0}, .c = {.shared = 1}, .beta = 2});
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("api" * unless_one_kernel());

TEST_CASE("a bad ragged call is refused by name, and writes nothing") {
    FOR_EACH_DEVICE(device) {
        const Tensor flat = device.filled(BMM_F32, {2, 2}, 1), stack = device.filled(BMM_F32, {3, 2, 2}, 1);
        const Tensor c = device.filled(BMM_F32, {2, 2}, 7),
                     offsets = device.tensor(BMM_I32, {4}, {0, 1, 2, 2});
        const auto call = [&](const Tensor& a, const Tensor& b, const Tensor& cuts) {
            return bmm_matmul_ragged(device.stream(), 1, a.get(), b.get(), 0, c.get(), cuts.get(), nullptr);
        };
        CHECK_INVALID(call(flat, flat, offsets), "bmm_matmul_ragged: ", "rank 3");
        CHECK_INVALID(call(stack, stack, offsets), "rank 3");
        CHECK_INVALID(call(view(flat, 0, {2}), stack, offsets), "rank 2");
        CHECK_INVALID(call(view(flat, 0, {2, 1}), stack, offsets), "[2, 1]");
        CHECK_INVALID(call(flat, stack, nullptr), "offsets");
        CHECK_INVALID(call(flat, stack, view(offsets, 0, {3})), "offsets", "[3]", "[4]");
        CHECK_INVALID(call(flat, stack, view(offsets, 0, {4, 1})), "offsets");
        CHECK_INVALID(call(flat, stack, device.zeros(BMM_F32, {4})), "offsets", "f32");
        CHECK_INVALID(call(flat, stack, device.wrap(nullptr, BMM_I32, {4})), "offsets", "null");
        CHECK_INVALID(call(c, stack, offsets), "overlap");
        CHECK_OK(call(flat, view(stack, 0, {0, 2, 2}), view(offsets, 0, {1})));
        CHECK_EQ(device.values(c), Values(4, 7));
    }
}

TEST_CASE("a bad group is named, and no group is computed") {
    FOR_EACH_DEVICE(device) {
        const Tensor input = device.filled(BMM_F32, {4}, 1), c = device.filled(BMM_F32, {8}, 7);
        const std::array entries = {data_of(input), data_of(input), data_of(c), data_of(c) + 4};
        const Tensor list = device.zeros(BMM_I64, {4});
        must(bmm_tensor_upload(device.stream(), list.get(), entries.data(), sizeof entries));
        void* const* pointers = data_of<void*>(list);
        const bmm_gemm_group good{BMM_NO_TRANS, BMM_NO_TRANS, 2, 2, 2, 2, 2, 2, 1, 1, 0, 0, 0};
        bmm_matmul_options options = default_options();
        const auto call = [&](const bmm_gemm_group* groups, int64_t count) {
            return bmm_gemm_grouped_ex(device.stream(), BMM_ROW_MAJOR, groups, count, pointers, BMM_F32,
                                       pointers, BMM_F32, pointers + 2, BMM_F32, &options);
        };
        const auto with = [&](int64_t bmm_gemm_group::* field, int64_t value) {
            std::array groups = {good, good};
            groups[1].*field = value;
            return call(groups.data(), 2);
        };
        CHECK_INVALID(with(&bmm_gemm_group::m, -1), "bmm_gemm_grouped_ex: ", "groups[1]", "m is -1");
        CHECK_INVALID(with(&bmm_gemm_group::ldb, 1), "groups[1]", "ldb is 1");
        CHECK_INVALID(with(&bmm_gemm_group::count, -1), "groups[1]", "count is -1");
        CHECK_INVALID(with(&bmm_gemm_group::count, INT64_MAX), "groups[1]", "overflow");
        CHECK_INVALID(call(nullptr, 1), "groups is null");
        CHECK_INVALID(call(&good, -1), "group_count is -1");
        CHECK_OK(call(nullptr, 0));
        const Tensor bias = device.zeros(BMM_F32, {2});
        options.bias = bias.get();
        CHECK_INVALID(with(&bmm_gemm_group::n, 1), "groups[1]", "bias");
        options.alpha_imag = 1;
        CHECK_INVALID(call(&good, 1), "alpha_imag");
        CHECK_EQ(device.values(c), Values(8, 7));
    }
}

TEST_CASE("pointer arrays cannot be summed over") {
    FOR_EACH_DEVICE(device) {
        const Product product(device, {.form = Form::kPointersEx, .batch = {2}, .c = {.shared = 1}});
        CHECK_UNSUPPORTED(product.call(), "bmm_gemm_batched_ex: ", "BMM_REDUCE_BATCH");
        CHECK(product.is_untouched());
    }
}

TEST_SUITE_END();

}  // namespace conformance
