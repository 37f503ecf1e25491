// Calls whose output shares memory with something that they read. overlap_property_test.cpp draws many more.
#include <numeric>

#include "harness/test.hpp"

namespace conformance {
namespace {

Values counting(int64_t count) {
    Values values(count);
    std::iota(values.begin(), values.end(), 0);
    return values;
}

bmm_status batched(const Device& cpu, int64_t size, const std::vector<float*>& a,
                   const std::vector<float*>& b, const std::vector<float*>& c) {
    return bmm_sgemm_batched(cpu.stream(), BMM_ROW_MAJOR, BMM_NO_TRANS, BMM_NO_TRANS, size, size, size, 1,
                             a.data(), size, b.data(), size, 0, c.data(), size, std::ssize(c));
}

}  // namespace

TEST_SUITE_BEGIN("products" * unless_one_kernel());

TEST_CASE("an addend, a bias or an output scale that is c counts with c's old values") {
    FOR_EACH_DEVICE(device) {
        const int64_t m = device.scaled(256, 40), k = 256;
        const Tensor a = device.filled(BMM_F32, {m, k}, 1), b = device.filled(BMM_F32, {k, m}, 1);
        for (unsigned uses = 1; uses < 8; ++uses) {
            for (const double beta : {0, 2}) {
                INFO("uses ", uses, ", beta ", beta);
                const Tensor c = device.filled(BMM_F32, {m, m}, 3);
                bmm_matmul_options options = default_options();
                options.bias = (uses & 1) != 0 ? c.get() : nullptr;
                options.addend = (uses & 2) != 0 ? c.get() : nullptr;
                options.scale_c = (uses & 4) != 0 ? c.get() : nullptr;
                CHECK_OK(matmul(device, a, b, c, &options, 1, beta));
                const double sum = 256 + 3 * beta + (options.bias != nullptr ? 3 : 0);
                CHECK_EQ(device.values(c), Values(m * m, options.scale_c != nullptr ? 3 * sum : sum));
            }
        }
    }
}

TEST_CASE("in batch-invariant mode, a bias that is c gives the bits of a separate one") {
    FOR_EACH_DEVICE(device) {
        for (const bmm_dtype type : {BMM_F32, BMM_BF16, BMM_F64, BMM_C64}) {
            const Tensor a = device.zeros(type, {9, 300}), b = device.zeros(type, {300, 20}),
                         c = device.zeros(type, {9, 20}), apart = device.zeros(type, {9, 20});
            for (const Tensor* tensor : {&a, &b, &c})
                must(bmm_tensor_fill_uniform(device.stream(), tensor->get(), -1, 1, shape_of(*tensor)[0]));
            bmm_matmul_options options = default_options();
            options.batch_invariant = BMM_ON;
            options.bias = c.get();
            CHECK_OK(matmul(device, a, b, apart, &options, 0.3));
            CHECK_OK(matmul(device, a, b, c, &options, 0.3));
            CHECK_MESSAGE((device.bytes(c) == device.bytes(apart)), std::string(format_of(type).name));
        }
    }
}

TEST_CASE("an addend may be c transposed") {
    FOR_EACH_DEVICE(device) {
        const int64_t size = device.scaled(128, 72);
        const Tensor ones = device.filled(BMM_F32, {size, size}, 1),
                     c = device.tensor(BMM_F32, {size, size}, counting(size * size)),
                     transposed = view(c, 0, {size, size}, {1, size});
        Values expected = device.values(transposed);
        for (double& value : expected) value += static_cast<double>(size);
        bmm_matmul_options options = default_options();
        options.addend = transposed.get();
        CHECK_OK(matmul(device, ones, ones, c, &options, 1, 1));
        CHECK_EQ(device.values(c), expected);
    }
}

TEST_CASE("an item's output may be the next item's input") {
    FOR_EACH_DEVICE(device) {
        const Tensor x = device.tensor(BMM_F32, {3}, {1, 5, 0});
        CHECK_OK(
            matmul(device, view(x, 0, {2, 1, 1}), device.filled(BMM_F32, {1, 1}, 2), view(x, 1, {2, 1, 1})));
        CHECK_EQ(device.values(x), Values{1, 2, 10});
    }
}

TEST_CASE("a copy between views that overlap reads its whole source first") {
    FOR_EACH_DEVICE(device) {
        const auto after_copy = [&](const Shape& shape, int64_t to, const Shape& to_strides, int64_t from,
                                    const Shape& from_strides) {
            const Tensor x = device.tensor(BMM_F32, {4}, {0, 1, 2, 3});
            CHECK_OK(bmm_tensor_copy(device.stream(), view(x, to, shape, to_strides).get(),
                                     view(x, from, shape, from_strides).get()));
            return device.values(x);
        };
        CHECK_EQ(after_copy({3}, 1, {1}, 0, {1}), Values{0, 0, 1, 2});
        CHECK_EQ(after_copy({3}, 0, {1}, 1, {1}), Values{1, 2, 3, 3});
        CHECK_EQ(after_copy({4}, 0, {1}, 3, {-1}), Values{3, 2, 1, 0});
        CHECK_EQ(after_copy({2, 2}, 0, {2, 1}, 0, {1, 2}), Values{0, 2, 1, 3});
        CHECK_EQ(after_copy({2, 2}, 0, {2, 1}, 1, {0, 1}), Values{1, 2, 1, 2});
        CHECK_EQ(after_copy({4}, 0, {1}, 0, {1}), Values{0, 1, 2, 3});

        const int64_t count = device.scaled(100'000, 3000);
        const Tensor wide = device.zeros(BMM_F64, {count}),
                     narrow = device.wrap(data_of(wide), BMM_I32, {count});
        CHECK_OK(bmm_tensor_copy(device.stream(), narrow.get(),
                                 device.tensor(BMM_F32, {count}, counting(count)).get()));
        CHECK_OK(bmm_tensor_copy(device.stream(), wide.get(), narrow.get()));
        CHECK((device.values(wide) == counting(count)));
    }
}

TEST_CASE("on the CPU, a tensor can be uploaded from its own memory and downloaded into it") {
    const Device* cpu = cpu_under_test();
    if (cpu == nullptr) return;
    const Tensor x = cpu->tensor(BMM_F32, {4}, {0, 1, 2, 3}), reversed = view(x, 3, {4}, {-1});
    CHECK_OK(bmm_tensor_upload(cpu->stream(), reversed.get(), data_of(x), 16));
    CHECK_EQ(cpu->values(x), Values{3, 2, 1, 0});
    CHECK_OK(bmm_tensor_download(cpu->stream(), reversed.get(), data_of(x), 16));
    CHECK_EQ(cpu->values(x), Values{0, 1, 2, 3});
}

TEST_CASE("an output that overlaps itself is refused, though it has addresses to spare") {
    FOR_EACH_DEVICE(device) {
        const Tensor ones = device.filled(BMM_F32, {4, 4}, 1), storage = device.zeros(BMM_F32, {64});
        const auto with_stride = [&](int64_t stride_c) {
            return bmm_sgemm_strided_batched(device.stream(), BMM_ROW_MAJOR, BMM_NO_TRANS, BMM_NO_TRANS, 4, 4,
                                             4, 1, data_of(ones), 4, 0, data_of(ones), 4, 0, 0,
                                             data_of(storage), 8, stride_c, 2);
        };
        CHECK_INVALID(with_stride(16), "stride_c is 16", "ldc is 8", "must not overlap");
        const Tensor c = view(storage, 0, {2, 4, 4}, {16, 8, 1});
        CHECK_INVALID(matmul(device, ones, ones, c), "c has shape", "overlap itself");
        CHECK_INVALID(bmm_tensor_fill_uniform(device.stream(), c.get(), 1, 2, 0), "overlap itself");
        CHECK_INVALID(bmm_tensor_copy(device.stream(), c.get(), ones.get()), "destination", "overlap itself");
        CHECK_EQ(device.values(storage), Values(64, 0));
        CHECK_OK(with_stride(4));
        CHECK_EQ(device.values(view(storage, 0, {32})), Values(32, 4));
    }
}

TEST_CASE("on the CPU, a pointer array's bad entry is refused by name, with nothing written") {
    const Device* cpu = cpu_under_test();
    if (cpu == nullptr) return;
    constexpr int64_t kSize = 64, kItem = kSize * kSize;
    const Tensor storage = cpu->filled(BMM_F32, {5 * kItem}, 1);
    float *const a = data_of(storage), *const b = a + kItem, *const c = b + kItem, *const d = c + kItem;
    CHECK_INVALID(batched(*cpu, kSize, {a}, {b}, {b}), "c[0]", "b[0]", "overlap");
    CHECK_INVALID(batched(*cpu, kSize, {a, c + kItem - 1}, {b, b}, {d + kItem, c}), "c[1]", "a[1]",
                  "overlap");
    CHECK_INVALID(batched(*cpu, kSize, {a, a, a}, {b, b, b}, {c, d, c}), "c[2]", "earlier entry");
    CHECK_INVALID(batched(*cpu, kSize, {a, a}, {b, b}, {c, c}), "c[1]", "earlier entry");
    CHECK_INVALID(batched(*cpu, kSize, {a, nullptr}, {b, b}, {c, d}), "a[1]", "null");
    auto* const misaligned = reinterpret_cast<float*>(reinterpret_cast<char*>(d) + 1);
    CHECK_INVALID(batched(*cpu, kSize, {a, a}, {b, b}, {c, misaligned}), "c[1]", "aligned");

    const bmm_gemm_group group{BMM_NO_TRANS, BMM_NO_TRANS, 4, 4, 4, 4, 4, 4, 1, 1}, groups[] = {group, group};
    const auto grouped = [&](bmm_layout layout, const std::vector<void*>& outputs) {
        const void *const as[] = {a, a}, *const bs[] = {b, b};
        return bmm_gemm_grouped_ex(cpu->stream(), layout, groups, 2, as, BMM_F32, bs, BMM_F32, outputs.data(),
                                   BMM_F32, nullptr);
    };
    for (const bmm_layout layout : {BMM_ROW_MAJOR, BMM_COL_MAJOR}) {
        CHECK_INVALID(grouped(layout, {c, c}), "c[1]", "earlier entry");
        CHECK_INVALID(grouped(layout, {c, b + 3}), "c[1]", "b[1]");
    }
    float* const y = b + 3;
    CHECK_INVALID(
        bmm_sgemv_batched(cpu->stream(), BMM_ROW_MAJOR, BMM_NO_TRANS, 4, 4, 1, &a, 4, &b, 1, 0, &y, -1, 1),
        "y[0]", "x[0]");
    CHECK((cpu->values(storage) == Values(5 * kItem, 1)));
}

TEST_CASE("on the CPU, a pointer array's outputs may overlap an option tensor") {
    const Device* cpu = cpu_under_test();
    if (cpu == nullptr) return;
    const Tensor one = cpu->filled(BMM_F32, {1}, 1), x = cpu->tensor(BMM_F32, {3}, {10, 20, 30}),
                 bias = view(x, 0, {2, 1, 1});
    const void* const inputs[] = {data_of(one), data_of(one)};
    void* const outputs[] = {data_of(x) + 1, data_of(x) + 2};
    bmm_matmul_options options = default_options();
    options.bias = bias.get();
    CHECK_OK(bmm_gemm_batched_ex(cpu->stream(), BMM_ROW_MAJOR, BMM_NO_TRANS, BMM_NO_TRANS, 1, 1, 1, 1, inputs,
                                 BMM_F32, 1, inputs, BMM_F32, 1, 0, outputs, BMM_F32, 1, 2, &options));
    CHECK_EQ(cpu->values(x), Values{10, 11, 21});
}

TEST_CASE("on the CPU, ragged offsets that decrease once clamped are refused") {
    const Device* cpu = cpu_under_test();
    if (cpu == nullptr) return;
    const Tensor a = cpu->filled(BMM_F32, {4, 1}, 1), b = cpu->tensor(BMM_F32, {3, 1, 1}, {10, 20, 30}),
                 c = cpu->filled(BMM_F32, {4, 1}, 1);
    const auto with_offsets = [&](const Values& offsets) {
        return bmm_matmul_ragged(cpu->stream(), 1, a.get(), b.get(), 1, c.get(),
                                 cpu->tensor(BMM_I32, {4}, offsets).get(), nullptr);
    };
    CHECK_INVALID(with_offsets({0, 3, 1, 4}), "offsets[1] is 3", "offsets[2] is 1", "must not decrease");
    CHECK_EQ(cpu->values(c), Values(4, 1));
    CHECK_OK(with_offsets({-1, -5, 9, 4}));
    CHECK_EQ(cpu->values(c), Values(4, 21));
}

TEST_SUITE_END();

}  // namespace conformance
