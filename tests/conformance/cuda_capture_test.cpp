// Products in CUDA graphs.
#include <utility>

#include "cuda_support.hpp"

namespace conformance {

TEST_CASE("a fresh context's first product can be captured, and replays rightly") {
    if (!in_fresh_process()) return;
    for (Case spec : varied_cases()) {
        // A preferred kernel that cannot be captured gives way, as a forced one could not.
        const Environment preferred("BMM_KERNEL", std::exchange(spec.kernel, "").c_str());
        const Device device = open_gpu();
        const OwnStream stream(device);
        const Product product(device, spec);
        const Graph graph(stream.wrapped.get(), [&] { CHECK_OK(product.call(stream.wrapped.get())); });
        CHECK(product.is_untouched());
        graph.replay_and_check(product);
    }
}

TEST_CASE("a graph owns its scratch, and outlives later products and the stream") {
    const Device device = open_gpu();
    Stream stream = device.new_stream();
    const Product small(device, {.m = 40, .n = 40, .k = 2048, .split_k = 4});
    const Product larger(device, {.m = 100, .n = 100, .k = 2048, .split_k = 8});
    CHECK_OK(small.call(stream.get()));
    const Graph graph(stream.get(), [&] { CHECK_OK(small.call(stream.get())); });
    CHECK_OK(larger.call(stream.get()));
    stream.reset();
    REQUIRE_CUDA(cudaDeviceSynchronize());
    graph.replay_and_check(small);
    check_outcome(larger, BMM_OK);
}

TEST_CASE("the per-thread stream can be captured") {
    const Device device = open_gpu();
    const Stream stream = wrap(device, cudaStreamPerThread);
    const Product product(device, {.m = 8, .n = 8, .k = 1024, .split_k = 2});
    Graph(stream.get(), [&] { CHECK_OK(product.call(stream.get())); }).replay_and_check(product);
}

TEST_CASE("a captured ragged product reads its offsets when it is replayed") {
    const Device device = open_gpu();
    const Stream stream = device.new_stream();
    const Tensor a = device.filled(BMM_F32, {3, 1}, 1), b = device.tensor(BMM_F32, {2, 1, 1}, {10, 20});
    const Tensor c = device.zeros(BMM_F32, {3, 1}), offsets = device.zeros(BMM_I32, {3});
    must(bmm_stream_synchronize(device.stream()));
    const Graph graph(stream.get(), [&] {
        CHECK_OK(bmm_matmul_ragged(stream.get(), 1, a.get(), b.get(), 0, c.get(), offsets.get(), nullptr));
    });
    must(bmm_tensor_copy(device.stream(), offsets.get(), device.tensor(BMM_I32, {3}, {0, 1, 3}).get()));
    graph.replay();
    CHECK_EQ(device.values(c), Values{10, 20, 20});
}

TEST_CASE("calls that cannot be captured are refused without harming the capture, and nothing is tuned") {
    const Device device = open_gpu({.autotune = BMM_ON});
    const Stream stream = device.new_stream();
    const Tensor one = device.zeros(BMM_F32, {1}), result = device.zeros(BMM_F16, {});
    const Product product(device, {.m = 24, .n = 24, .k = 24});
    const Graph graph(stream.get(), [&] {
        float host = 0;
        bmm_tensor* created = nullptr;
        CHECK_UNSUPPORTED(bmm_tensor_create(stream.get(), BMM_F32, 0, nullptr, &created), "captur");
        CHECK_UNSUPPORTED(bmm_tensor_upload(stream.get(), one.get(), &host, sizeof host), "captur");
        CHECK_UNSUPPORTED(bmm_tensor_download(stream.get(), one.get(), &host, sizeof host), "captur");
        CHECK_UNSUPPORTED(
            bmm_stream_notify(stream.get(), [](void*, bmm_status, const char*) {}, nullptr), "captur");
        CHECK_UNSUPPORTED(bmm_matmul_tune(stream.get(), 1, one.get(), one.get(), 0, result.get(), nullptr),
                          "captur");
        CHECK_OK(bmm_tensor_fill(stream.get(), one.get(), 3));
        CHECK_OK(bmm_matmul(stream.get(), 1, one.get(), one.get(), 0, result.get(), nullptr));
        CHECK_OK(product.call(stream.get()));
    });
    graph.replay_and_check(product);
    CHECK_EQ(device.values(result), Values{9});
}

}  // namespace conformance
