// Packed weights as a tensor: its accessors, what it keeps alive, and the memory that it takes.
#include <malloc.h>

#include "harness/host.hpp"
#include "harness/storages.hpp"
#include "harness/test.hpp"

namespace conformance {
namespace {

double heap_bytes() {
    const struct mallinfo2 heap = mallinfo2();
    return static_cast<double>(heap.uordblks + heap.hblkhd);
}

int64_t bytes_of(const Array* array) {
    return array != nullptr ? count_of(array->shape()) * size_of(array->type()) : 0;
}

// The bits by which a code may grow.
int growth_of(bmm_weight_format format) {
    return format == kQ6K ? 2 : format == kQ50 || format == kQ51 || format == kQ5K ? 3 : 0;
}

}  // namespace

TEST_SUITE_BEGIN("api" * unless_one_kernel());

TEST_CASE("packed weights have shape [..., k, n], and neither data nor strides") {
    CHECK_EQ(bmm_dtype_size(BMM_PACKED), 0);
    CHECK_EQ(bmm_dtype_name(BMM_PACKED), std::string("packed"));
    FOR_EACH_DEVICE(device) {
        const Tensor packed =
            Checkpoint(device, with_weights({.n = 5, .k = 7}, {BMM_WEIGHTS_U4}), {2, 3}).pack();
        CHECK_EQ(bmm_tensor_dtype(packed.get()), BMM_PACKED);
        CHECK_EQ(shape_of(packed), Shape{2, 3, 7, 5});
        CHECK_EQ(bmm_tensor_data(packed.get()), nullptr);
        CHECK_EQ(bmm_tensor_strides(packed.get()), nullptr);
        CHECK_EQ(bmm_tensor_is_read_only(packed.get()), 1);
        CHECK_EQ(bmm_tensor_context(packed.get()), device.context());
    }
}

TEST_CASE("packing is ordered by its stream, and its inputs may then be overwritten and released") {
    FOR_EACH_DEVICE(device) {
        const Stream stream = device.new_stream();
        Tensor data = device.zeros(BMM_U8, {3, 32}), scale = device.zeros(BMM_F16, {3, 2}),
               zero = device.zeros(BMM_U8, {1, 1});
        const Tensor x = device.filled(BMM_F32, {64}, 1), y = device.zeros(BMM_F32, {3});
        must(bmm_stream_synchronize(device.stream()));
        must(bmm_tensor_fill(stream.get(), data.get(), 0x75));
        must(bmm_tensor_fill(stream.get(), scale.get(), 0.5));
        must(bmm_tensor_fill(stream.get(), zero.get(), 2));
        const bmm_pack_options options{.struct_size = sizeof options,
                                       .format = BMM_WEIGHTS_U4,
                                       .block = {1, 32},
                                       .scale = scale.get(),
                                       .zero = zero.get()};
        bmm_tensor* made = nullptr;
        must(bmm_tensor_pack(stream.get(), data.get(), &options, &made));
        Tensor packed(made);
        for (Tensor* input : {&data, &scale, &zero}) {
            must(bmm_tensor_fill(stream.get(), input->get(), 99));
            input->reset();
        }
        CHECK_OK(bmm_matmul(stream.get(), 1, x.get(), packed.get(), 0, y.get(), nullptr));
        packed.reset();
        must(bmm_stream_synchronize(stream.get()));
        CHECK_EQ(device.values(y), Values(3, 0.5 * 32 * (3 + 5)));
    }
}

TEST_CASE("packed weights outlive their context's handle, and threads may share them") {
    FOR_EACH_DEVICE(device) {
        Tensor packed;
        {
            const Device packer(device.name());
            packed = pack(packer, packer.filled(BMM_BF16, {20, 64}, 2));
            must(bmm_stream_synchronize(packer.stream()));
        }
        on_threads(3, [&](int thread) {
            const Tensor y = device.zeros(BMM_F32, {20});
            CHECK_OK(matmul(device, device.filled(BMM_F32, {64}, thread + 1), packed, y));
            CHECK_EQ(device.values(y), Values(20, 128 * (thread + 1)));
        });
    }
}

TEST_CASE("new weights at an old address are not taken for the old ones") {
    FOR_EACH_DEVICE(device) {
        const Tensor x = device.filled(BMM_F32, {2, 64}, 1), y = device.zeros(BMM_F32, {2, 16});
        int value = 0;
        for (const bmm_dtype type : {BMM_F16, BMM_F16, BMM_BF16, BMM_I8, BMM_U8, BMM_F8E4M3}) {
            CHECK_OK(matmul(device, x, pack(device, device.filled(type, {16, 64}, ++value)), y));
            CHECK_EQ(device.values(y), Values(32, 64 * value));
        }
    }
}

TEST_CASE("packed weights take at most 1.15 times what their format does") {
    const Device* const cpu = cpu_under_test();
    if (cpu == nullptr) return;
    if (is_sanitized()) return skip("sanitizers replace the heap");
    // At these sizes there are no edges to pad.
    constexpr int64_t kOutputs = 256, kInputs = 2048;
    for (const Storage& storage : usual_storages()) {
        const Case spec = with_weights({.n = kOutputs, .k = kInputs}, storage);
        INFO(describe(spec));
        Checkpoint checkpoint(*cpu, spec, {});
        const auto stored = static_cast<double>(bytes_of(&checkpoint.data()) + bytes_of(checkpoint.scale()) +
                                                bytes_of(checkpoint.zero()));
        checkpoint.pack();  // which may start threads
        const double before = heap_bytes();
        const Tensor packed = checkpoint.pack();
        const double taken = heap_bytes() - before;
        CHECK_LE(taken, 1.15 * (stored + kOutputs * kInputs * growth_of(storage.format) / 8.0));
        // Or else the weights are not on the heap, and this test sees nothing.
        CHECK_GE(taken, 0.8 * stored);
    }
}

TEST_SUITE_END();

}  // namespace conformance
