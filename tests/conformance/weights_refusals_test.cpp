// What bmm_tensor_pack refuses, and where packed weights may not stand.
#include "harness/dlpack.hpp"
#include "harness/storages.hpp"
#include "harness/test.hpp"

namespace conformance {
namespace {

// Checks that `out` is null after a failure.
bmm_status try_pack(bmm_stream* stream, const bmm_tensor* data, const bmm_pack_options* options) {
    int not_a_tensor = 0;
    auto* packed = reinterpret_cast<bmm_tensor*>(&not_a_tensor);
    const bmm_status status = bmm_tensor_pack(stream, data, options, &packed);
    REQUIRE_EQ(packed == nullptr, status != BMM_OK);
    bmm_tensor_release(packed);
    return status;
}

bmm_status try_pack(const Device& device, const Tensor& data, bmm_pack_options options = {}) {
    options.struct_size = sizeof options;
    return try_pack(device.stream(), data.get(), &options);
}

Tensor packed_ones(const Device& device, const Shape& shape) {
    return pack(device, device.filled(BMM_F32, shape, 1));
}

}  // namespace

TEST_SUITE_BEGIN("api" * unless_one_kernel());

TEST_CASE("packing checks its handles and its option struct") {
    FOR_EACH_DEVICE(device) {
        const Tensor data = device.zeros(BMM_F16, {4, 8});
        CHECK_OK(try_pack(device.stream(), data.get(), nullptr));
        CHECK_INVALID(try_pack(nullptr, data.get(), nullptr), "bmm_tensor_pack: ", "stream");
        CHECK_INVALID(try_pack(device.stream(), nullptr, nullptr), "data");
        CHECK_INVALID(bmm_tensor_pack(device.stream(), data.get(), nullptr, nullptr), "out");
        const bmm_pack_options too_short{.struct_size = 55};
        CHECK_INVALID(try_pack(device.stream(), data.get(), &too_short), "struct_size is 55");
        struct {
            bmm_pack_options known{.struct_size = 64};
            int64_t unknown = 0;
        } longer;
        CHECK_OK(try_pack(device.stream(), data.get(), &longer.known));
        longer.unknown = 1;
        CHECK_UNSUPPORTED(try_pack(device.stream(), data.get(), &longer.known), "struct_size is 64");
        CHECK_UNSUPPORTED(try_pack(device, data, {.flags = 1}), "flags is 1");
    }
}

TEST_CASE("an unknown format is refused, and an unsupported GGUF type by its name") {
    FOR_EACH_DEVICE(device) {
        const Tensor data = device.zeros(BMM_U8, {4, 144});
        for (const bmm_weight_format format : {-1, 3, 255})
            CHECK_INVALID(try_pack(device, data, {.format = format}), "format",
                          std::to_string(format).c_str());
        const std::pair<int, const char*> others[] = {{9, "Q8_1"},   {10, "Q2_K"},   {11, "Q3_K"},
                                                      {15, "Q8_K"},  {20, "IQ4_NL"}, {23, "IQ4_XS"},
                                                      {40, "NVFP4"}, {999, "999"}};
        for (const auto& [number, name] : others)
            CHECK_UNSUPPORTED(try_pack(device, data, {.format = BMM_WEIGHTS_GGUF + number}), name);
    }
}

TEST_CASE("data of the wrong type, rank or length is refused") {
    FOR_EACH_DEVICE(device) {
        for (const bmm_dtype type : {BMM_F64, BMM_I32, BMM_C64, BMM_F8E8M0})
            CHECK_UNSUPPORTED(try_pack(device, device.zeros(type, {4, 8})), format_of(type).name);
        for (const bmm_weight_format format :
             std::initializer_list<bmm_weight_format>{BMM_WEIGHTS_U4, BMM_WEIGHTS_E2M1, kQ40})
            CHECK_UNSUPPORTED(try_pack(device, device.zeros(BMM_F16, {4, 18}), {.format = format}), "f16",
                              "u8");
        CHECK_INVALID(try_pack(device, device.zeros(BMM_F32, {8})), "data", "[8]");
        CHECK_INVALID(try_pack(device, device.wrap(nullptr, BMM_F32, {4, 8})), "data", "null");

        const Tensor bytes = device.zeros(BMM_U8, {4, 36});
        CHECK_INVALID(try_pack(device, bytes, {.k = -1}), "k is -1");
        CHECK_INVALID(try_pack(device, bytes, {.k = 37}), "k is 37", "36");
        CHECK_INVALID(try_pack(device, bytes, {.format = BMM_WEIGHTS_U4, .k = 73}), "k is 73", "72");
        CHECK_INVALID(try_pack(device, bytes, {.format = BMM_WEIGHTS_U4, .k = INT64_MAX}), "k is", "72");
        CHECK_INVALID(try_pack(device, bytes, {.format = kQ40, .k = 96}), "k is 96", "64");
        CHECK_INVALID(try_pack(device, bytes, {.format = kQ40, .k = 40}), "40", "32");
        for (const GgufType& type : kGgufTypes) {
            CHECK_INVALID(
                try_pack(device, device.zeros(BMM_U8, {4, type.bytes + 1}), {.format = type.format}),
                type.name, std::to_string(type.bytes).c_str());
        }
    }
}

TEST_CASE("scales and zero points of the wrong shape or type are refused") {
    FOR_EACH_DEVICE(device) {
        using Options = bmm_pack_options;
        const Tensor data = device.zeros(BMM_U8, {2, 5, 36});
        for (const auto& [member, name] : {std::pair{&Options::scale, "scale"}, {&Options::zero, "zero"}}) {
            const auto with = [&, member = member](
                                  const Tensor& tensor,
                                  Options options = {.format = BMM_WEIGHTS_U4, .block = {2, 32}}) {
                options.*member = tensor.get();
                return try_pack(device, data, options);
            };
            CHECK_OK(with(device.zeros(BMM_F16, {2, 3, 3})));
            CHECK_OK(with(device.zeros(BMM_F16, {1, 1, 1})));
            CHECK_INVALID(with(device.zeros(BMM_F16, {2, 3, 2})), name, "[2, 3, 2]");
            CHECK_INVALID(with(device.zeros(BMM_F16, {2, 5, 3})), name, "[2, 5, 3]");
            CHECK_INVALID(with(device.zeros(BMM_F16, {3, 3, 3})), name, "[3, 3, 3]");
            CHECK_INVALID(with(device.zeros(BMM_F16, {2, 2, 3, 3})), name, "[2, 2, 3, 3]");
            CHECK_INVALID(with(device.wrap(nullptr, BMM_F16, {2, 3, 3})), name, "null");
            CHECK_INVALID(with(packed_ones(device, {3, 3})), name, "packed");
            CHECK_UNSUPPORTED(with(device.zeros(BMM_C64, {2, 3, 3})), name, "c64");
            const Tensor one = device.zeros(BMM_F16, {1, 1});
            CHECK_INVALID(with(one, {.format = BMM_WEIGHTS_U4, .block = {1, -32}}), "block", "-32");
            CHECK_OK(with(one, {.format = BMM_WEIGHTS_U4, .block = {INT64_MAX, INT64_MAX}}));
            CHECK_INVALID(with(one, {.format = kQ40}), name, "GGUF");
        }
        const Tensor integers = device.zeros(BMM_I8, {1, 1});
        CHECK_UNSUPPORTED(try_pack(device, data, {.scale = integers.get()}), "scale", "i8");
    }
}

TEST_CASE("packed weights are refused by name anywhere but as b, or as the source of a copy") {
    FOR_EACH_DEVICE(device) {
        bmm_stream* const stream = device.stream();
        const Tensor packed = packed_ones(device, {2, 2}), ones = device.filled(BMM_F32, {2, 2}, 1),
                     c = device.filled(BMM_F32, {2, 2}, 7);
        CHECK_INVALID(matmul(device, packed, ones, c), "a ", "packed");
        CHECK_INVALID(matmul(device, ones, ones, packed), "c ", "packed");
        using Options = bmm_matmul_options;
        for (const auto& [member, name] : {std::pair{&Options::addend, "addend"},
                                           {&Options::bias, "bias"},
                                           {&Options::scale_a, "scale_a"},
                                           {&Options::scale_b, "scale_b"},
                                           {&Options::scale_c, "scale_c"}}) {
            Options options = default_options();
            options.*member = packed.get();
            CHECK_INVALID(matmul(device, ones, ones, c, &options, 1, 1), name, "packed");
        }
        CHECK_INVALID(bmm_matmul_ragged(stream, 1, ones.get(), view(ones, 0, {1, 2, 2}).get(), 0, c.get(),
                                        packed.get(), nullptr),
                      "offsets", "packed");
        CHECK_INVALID(bmm_gemm_strided_batched_ex(stream, BMM_ROW_MAJOR, BMM_NO_TRANS, BMM_NO_TRANS, 2, 2, 2,
                                                  1, data_of(ones), BMM_F32, 2, 0, data_of(ones), BMM_PACKED,
                                                  2, 0, 0, data_of(c), BMM_F32, 2, 0, 1, nullptr),
                      "b_type");
        CHECK_EQ(device.values(c), Values(4, 7));

        float host[4] = {};
        const int64_t extent = 2;
        bmm_tensor* made = nullptr;
        DLManagedTensorVersioned* exported = nullptr;
        CHECK_INVALID(bmm_tensor_view(packed.get(), 0, 1, &extent, nullptr, &made), "packed");
        CHECK_INVALID(bmm_tensor_to_dlpack(packed.get(), &exported), "packed");
        CHECK_INVALID(bmm_tensor_upload(stream, packed.get(), host, sizeof host), "packed");
        CHECK_INVALID(bmm_tensor_download(stream, packed.get(), host, sizeof host), "packed");
        CHECK_INVALID(bmm_tensor_fill(stream, packed.get(), 0), "packed");
        CHECK_INVALID(bmm_tensor_fill_uniform(stream, packed.get(), 0, 1, 0), "packed");
        CHECK_INVALID(bmm_tensor_fill_normal(stream, packed.get(), 0, 1, 0), "packed");
        CHECK_INVALID(bmm_tensor_copy(stream, packed.get(), ones.get()), "destination", "packed");
        CHECK_INVALID(bmm_tensor_copy(stream, view(c, 0, {4}).get(), packed.get()), "[2, 2]", "[4]");
        CHECK_INVALID(try_pack(device, packed), "data", "packed");
        CHECK_INVALID(bmm_tensor_create(stream, BMM_PACKED, 1, &extent, &made), "bmm_tensor_pack");
        CHECK_INVALID(bmm_tensor_wrap(device.context(), data_of(c), BMM_PACKED, 1, &extent, nullptr, &made),
                      "bmm_tensor_pack");

        CHECK_OK(matmul(device, ones, packed, c));
        CHECK_EQ(device.values(c), Values(4, 2));
    }
}

TEST_CASE("a product that packed weights cannot serve is refused with the reason") {
    FOR_EACH_DEVICE(device) {
        const auto call = [&](const Case& spec, const Storage& storage = {kQ40}) {
            const Product product(device, with_weights(spec, storage));
            const bmm_status status = product.call();
            CHECK(product.is_untouched());
            return status;
        };
        CHECK_INVALID(call({.m = 2, .n = 3, .k = 64, .scale_b = {BMM_F32, kRows, 32, 1}}), "scale_b",
                      "along k");
        CHECK_INVALID(call({.form = Form::kRaggedN, .m = 2, .n = 3, .k = 64, .offsets = {0, 1, 3}}),
                      "packed");
        CHECK_INVALID(call({.form = Form::kRaggedK, .m = 2, .n = 3, .k = 64, .offsets = {0, 32, 64}}),
                      "packed");
        CHECK_UNSUPPORTED(call({.types = all(BMM_F64)}), "f64");
        // Only plain bytes give integer sums.
        CHECK_UNSUPPORTED(call({.types = {BMM_I8, BMM_I8, BMM_I32}}, in_groups(dense(BMM_I8), 0, BMM_F32)),
                          "i32");

        const Tensor a = device.zeros(BMM_F32, {2, 4}), packed = packed_ones(device, {3, 4}),
                     c = device.filled(BMM_F32, {2, 3}, 7);
        CHECK_INVALID(matmul(device, a, packed_ones(device, {4, 3}), c), "[2, 4]", "[3, 4]");
        bmm_plan* made = nullptr;
        must(bmm_plan_create(device.stream(), 1, a.get(), packed.get(), 0, c.get(), nullptr, &made));
        const Plan plan(made);
        CHECK_INVALID(bmm_plan_run(made, device.stream(), nullptr, data_of(a), nullptr), "b ", "packed");
        CHECK_EQ(device.values(c), Values(6, 7));
    }
}

TEST_CASE("weights are packed and used only on their own device") {
    const Device cpu("cpu");
    FOR_EACH_DEVICE(device) {
        if (!device.is_gpu()) continue;
        const Tensor data = device.zeros(BMM_F32, {2, 2}), on_host = cpu.zeros(BMM_F32, {2, 2});
        CHECK_INVALID(try_pack(device, on_host), "data", "cpu");
        CHECK_INVALID(try_pack(device, data, {.scale = on_host.get()}), "scale", "cpu");
        CHECK_INVALID(matmul(device, data, pack(cpu, on_host), device.zeros(BMM_F32, {2, 2})), "b ", "cpu");
        return;
    }
    skip("there is no GPU");
}

TEST_SUITE_END();

}  // namespace conformance
