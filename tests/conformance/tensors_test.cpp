// Making, wrapping and viewing tensors, and moving their elements to and from the host.
#include <numeric>

#include "harness/test.hpp"
#include "sim/control.h"

namespace conformance {
namespace {

Tensor counting(const Device& device, const Shape& shape) {
    Values values(count_of(shape));
    std::iota(values.begin(), values.end(), 0);
    return device.tensor(BMM_F32, shape, values);
}

bmm_status try_create(const Device& device, bmm_dtype type, int32_t rank, const Shape& shape) {
    bmm_tensor* tensor = nullptr;
    const bmm_status status = bmm_tensor_create(device.stream(), type, rank, shape.data(), &tensor);
    bmm_tensor_release(tensor);
    return status;
}

bmm_status try_wrap(const Device& device, void* data, bmm_dtype type, const Shape& shape,
                    const Shape& strides) {
    bmm_tensor* tensor = nullptr;
    const bmm_status status =
        bmm_tensor_wrap(device.context(), data, type, static_cast<int32_t>(shape.size()), shape.data(),
                        strides.data(), &tensor);
    bmm_tensor_release(tensor);
    return status;
}

bmm_status try_view(const Tensor& base, int64_t offset, int64_t extent, int64_t stride) {
    bmm_tensor* tensor = nullptr;
    const bmm_status status = bmm_tensor_view(base.get(), offset, 1, &extent, &stride, &tensor);
    bmm_tensor_release(tensor);
    return status;
}

}  // namespace

TEST_SUITE_BEGIN("api" * unless_one_kernel());

TEST_CASE("a new tensor is row-major, contiguous and zeroed") {
    FOR_EACH_DEVICE(device) {
        for (const bmm_dtype type : kAllTypes) {
            device.filled(type, {2, 3, 5}, 1).reset();  // leaves dirty memory to be reused
            const Tensor tensor = device.zeros(type, {2, 3, 5});
            CHECK_EQ(bmm_tensor_dtype(tensor.get()), type);
            CHECK_EQ(shape_of(tensor), Shape{2, 3, 5});
            CHECK_EQ(strides_of(tensor), Shape{15, 5, 1});
            CHECK_EQ(bmm_tensor_context(tensor.get()), device.context());
            CHECK_EQ(bmm_tensor_is_read_only(tensor.get()), 0);
            CHECK((device.bytes(tensor) == Bytes(30 * size_of(type))));
        }
    }
}

TEST_CASE("ranks run from 0 to 16, and sizes to what int64_t can count") {
    FOR_EACH_DEVICE(device) {
        CHECK_EQ(device.values(device.zeros(BMM_F32, {})), Values{0});
        CHECK_EQ(device.values(device.zeros(BMM_F32, {3, 0, INT32_MAX})), Values{});
        CHECK_OK(try_create(device, BMM_F32, 16, Shape(16, 1)));
        CHECK_INVALID(try_create(device, BMM_F32, 17, Shape(17, 1)), "bmm_tensor_create: ", "rank is 17",
                      "16");
        CHECK_INVALID(try_create(device, BMM_F32, -1, {}), "rank is -1");
        CHECK_INVALID(try_create(device, BMM_F32, 1, {}), "shape is null");
        CHECK_INVALID(try_create(device, BMM_F32, 2, {2, -3}), "shape[1] is -3");
        CHECK_INVALID(try_create(device, 0, 1, {1}), "dtype is 0");
        CHECK_INVALID(try_create(device, BMM_I8, 2, {int64_t{1} << 32, int64_t{1} << 31}), "overflow");
        CHECK_INVALID(try_create(device, BMM_C128, 1, {int64_t{1} << 60}), "overflow");
        CHECK_FAILS(try_create(device, BMM_I8, 1, {int64_t{1} << 60}), BMM_ERROR_OUT_OF_MEMORY,
                    "bmm_tensor_create: ");
        check(device, {.m = 3});

        const Tensor memory = device.zeros(BMM_F32, {4});
        CHECK_OK(try_wrap(device, data_of(memory), BMM_F32, {int64_t{1} << 31, int64_t{1} << 31}, {0, 0}));
        CHECK_INVALID(
            try_wrap(device, data_of(memory), BMM_F32, {int64_t{1} << 32, int64_t{1} << 31}, {0, 0}),
            "overflow");
        CHECK_INVALID(try_wrap(device, data_of(memory), BMM_F32, {2}, {int64_t{1} << 61}), "overflow");
        CHECK_INVALID(try_wrap(device, data_of(memory), BMM_I8, {3}, {INT64_MIN}), "overflow");
    }
}

TEST_CASE(
    "wrapping copies the shape and not the data, and needs only an element's or a real part's alignment") {
    FOR_EACH_DEVICE(device) {
        const Tensor memory = counting(device, {8});
        Shape shape = {2, 2};
        const Tensor wrapped = device.wrap(data_of(memory) + 1, BMM_F32, shape);
        shape[0] = 99;
        CHECK_EQ(shape_of(wrapped), Shape{2, 2});
        CHECK_EQ(strides_of(wrapped), Shape{2, 1});
        CHECK_EQ(data_of(wrapped), data_of(memory) + 1);
        CHECK_EQ(device.values(device.wrap(data_of(memory) + 1, BMM_C64, {2})), Values{1, 2, 3, 4});
        CHECK_INVALID(try_wrap(device, data_of<char>(memory) + 2, BMM_F32, {1}, {1}),
                      "bmm_tensor_wrap: ", "aligned to 4");
        CHECK_INVALID(try_wrap(device, data_of(memory) + 1, BMM_C128, {1}, {1}), "aligned to 8");
    }
}

TEST_CASE("a GPU refuses host memory that it cannot reach, unless pointer checks are off") {
    FOR_EACH_DEVICE(device) {
        if (!device.is_gpu()) continue;
        std::array<float, 2> host{};
        const Tensor memory = device.filled(BMM_F32, {2}, 7);
        CHECK_OK(
            try_wrap(Device(device.name(), {.pointer_checks = BMM_OFF}), host.data(), BMM_F32, {1}, {1}));
        const bmm_status status = try_wrap(device, host.data(), BMM_F32, {1}, {1});
        if (status == BMM_OK && !device.is_simulated()) return skip("this GPU reaches pageable memory");
        CHECK_INVALID(status, "bmm_tensor_wrap: ", "data");
        float* reachable = data_of(memory);
        const auto gemm = [&](float alpha, const float* b, float* c) {
            return bmm_sgemm(device.stream(), BMM_ROW_MAJOR, BMM_NO_TRANS, BMM_NO_TRANS, 1, 1, 1, alpha,
                             reachable + 1, 1, b, 1, 1, c, 1);
        };
        CHECK_INVALID(gemm(1, host.data(), reachable), "bmm_sgemm: b ");
        CHECK_INVALID(gemm(1, reachable, host.data()), "bmm_sgemm: c ");
        CHECK_OK(gemm(0, host.data(), reachable));
        CHECK_INVALID(bmm_sgemm_batched(device.stream(), BMM_ROW_MAJOR, BMM_NO_TRANS, BMM_NO_TRANS, 1, 1, 1,
                                        0, nullptr, 1, nullptr, 1, 0, &reachable, 1, 1),
                      "bmm_sgemm_batched: c ");
        CHECK_EQ(device.values(memory), Values{7, 7});
        return;
    }
    skip("there is no GPU");
}

TEST_CASE(
    "pointers are checked once for each wrap and raw operand, and wrapping neither allocates nor waits") {
    const Device& device = devices().back();
    if (!device.is_simulated()) return skip("only the simulator counts calls");
    const auto checks_during = [](const std::function<void()>& work) {
        constexpr int kPlenty = 1000;
        BMM_SIM_FIND(bmm_sim_fail_call)("cudaPointerGetAttributes", kPlenty, 0);
        work();
        const int left = BMM_SIM_FIND(bmm_sim_failure_pending)();
        recover_simulator();
        return kPlenty - left;
    };
    const Tensor memory = device.zeros(BMM_F32, {1, 1});
    const Product tensors(device, {}), raw(device, {.form = Form::kGemm});
    bmm_sim_usage before{}, after{};
    BMM_SIM_FIND(bmm_sim_get_usage)(&before);
    CHECK_EQ(checks_during([&] { device.wrap(data_of(memory), BMM_F32, {1}); }), 1);
    BMM_SIM_FIND(bmm_sim_get_usage)(&after);
    CHECK_EQ(after.allocations + after.synchronizations, before.allocations + before.synchronizations);
    CHECK_EQ(checks_during([&] { CHECK_OK(tensors.call()); }), 0);
    CHECK_EQ(checks_during([&] { CHECK_OK(raw.call()); }), 3);
    const Device trusting(device.name(), {.pointer_checks = BMM_OFF});
    CHECK_EQ(checks_during([&] { CHECK_OK(raw.call(trusting.stream())); }), 0);
}

TEST_CASE("a view counts from its base's first element, and is checked against the storage") {
    FOR_EACH_DEVICE(device) {
        Tensor base = counting(device, {10});
        const Tensor middle = view(base, 4, {2});
        base.reset();
        CHECK_EQ(device.values(middle), Values{4, 5});
        CHECK_EQ(device.values(view(middle, -4, {2, 2}, {8, 1})), Values{0, 1, 8, 9});
        CHECK_EQ(device.values(view(middle, 5, {4}, {-3})), Values{9, 6, 3, 0});
        CHECK_INVALID(try_view(middle, -5, 1, 1), "bmm_tensor_view: ", "offset is -5");
        CHECK_INVALID(try_view(middle, 6, 1, 1), "offset is 6");
        CHECK_INVALID(try_view(middle, 0, 7, 1), "storage");
        CHECK_INVALID(try_view(middle, 0, 6, -1), "storage");
        CHECK_INVALID(try_view(middle, INT64_MAX, 2, 1), "offset");
        CHECK_INVALID(try_view(middle, INT64_MIN, 2, -1), "offset");
        CHECK_OK(try_view(middle, 6, 0, 1));
        // A wrapped tensor's storage is what it spans.
        const Tensor wrapped = device.wrap(data_of(middle), BMM_F32, {2}, {-2});
        CHECK_OK(try_view(wrapped, -2, 3, 1));
        CHECK_INVALID(try_view(wrapped, 1, 1, 1), "storage");
    }
}

TEST_CASE("upload and download move a view's elements in row-major order, and nothing else") {
    FOR_EACH_DEVICE(device) {
        for (const bmm_dtype type : {BMM_I8, BMM_F16, BMM_F32, BMM_C128}) {
            for (const Layout layout :
                 {Layout{}, Layout{.padding = Padding::kOdd}, Layout{.transposed = true},
                  Layout{.step = 2, .reversed = 5, .interleaved = true}}) {
                Array array(device, {type, {2, 3, 5}, layout, Placement::kGuarded, kMarkByte, false});
                array.upload();
                array.assign([](int64_t item, int64_t row, int64_t column) {
                    return static_cast<double>(15 * item + 5 * row + column);
                });
                const Tensor tensor = device.wrap(array.address(), type, array.shape(), array.strides());
                const Bytes elements = array.elements_of(array.host());
                // The host buffer needs no alignment, and is free on return.
                Bytes host = elements;
                host.insert(host.begin(), 0);
                CHECK_OK(bmm_tensor_upload(device.stream(), tensor.get(), &host[1], elements.size()));
                std::fill(host.begin(), host.end(), 0);
                CHECK((array.download() == array.host()));
                CHECK_OK(bmm_tensor_download(device.stream(), tensor.get(), &host[1], elements.size()));
                CHECK((Bytes(host.begin() + 1, host.end()) == elements));
            }
        }
        CHECK_EQ(device.values(view(counting(device, {2}), 0, {2, 2}, {1, 0})), Values{0, 0, 1, 1});
    }
}

TEST_CASE("a transfer of the wrong size, or a write to a tensor that overlaps itself, is refused") {
    FOR_EACH_DEVICE(device) {
        const Tensor tensor = device.filled(BMM_F32, {4}, 7), repeated = view(tensor, 0, {4}, {0});
        bmm_stream* stream = device.stream();
        std::array<float, 5> host{};
        CHECK_INVALID(bmm_tensor_upload(stream, tensor.get(), host.data(), 15),
                      "bmm_tensor_upload: ", "bytes is 15", "16");
        CHECK_INVALID(bmm_tensor_download(stream, tensor.get(), host.data(), 20), "bytes is 20");
        CHECK_INVALID(bmm_tensor_upload(stream, tensor.get(), nullptr, 16), "host is null");
        CHECK_INVALID(bmm_tensor_download(stream, device.wrap(nullptr, BMM_F32, {4}).get(), host.data(), 16),
                      "null");
        CHECK_INVALID(bmm_tensor_upload(stream, repeated.get(), host.data(), 16), "overlap");
        CHECK_INVALID(bmm_tensor_fill(stream, repeated.get(), 1), "overlap");
        CHECK_INVALID(bmm_tensor_fill_uniform(stream, repeated.get(), 0, 1, 0), "overlap");
        CHECK_INVALID(bmm_tensor_copy(stream, repeated.get(), device.zeros(BMM_F32, {}).get()), "overlap");
        CHECK_OK(bmm_tensor_upload(stream, view(tensor, 0, {0}).get(), nullptr, 0));
        CHECK_EQ(host[0], 0);
        CHECK_EQ(device.values(tensor), Values(4, 7));
    }
}

TEST_SUITE_END();

}  // namespace conformance
