// Packed weights under graph capture.
#include "cuda_support.hpp"
#include "harness/storages.hpp"

namespace conformance {

TEST_CASE("packing is refused under capture, and leaves the capture whole") {
    const Device device = open_gpu();
    const Stream stream = device.new_stream();
    const Tensor data = device.zeros(BMM_F16, {4, 8});
    must(bmm_stream_synchronize(device.stream()));
    const Graph graph(stream.get(), [&] {
        bmm_tensor* packed = nullptr;
        CHECK_UNSUPPORTED(bmm_tensor_pack(stream.get(), data.get(), nullptr, &packed),
                          "bmm_tensor_pack: ", "capture");
        CHECK_EQ(packed, nullptr);
        CHECK_OK(bmm_tensor_fill(stream.get(), data.get(), 3));
    });
    graph.replay();
    CHECK_EQ(device.values(data), Values(32, 3));
}

TEST_CASE("a product with packed weights can be captured, directly and through a plan") {
    const Device device = open_gpu();
    const Stream stream = device.new_stream();
    for (const Case& spec :
         {with_weights({.m = 1, .n = 32, .k = 2048}, {kQ4K}),
          with_weights({.m = 3, .n = 32, .k = 256, .precision = BMM_PRECISION_INT8}, {kQ40}),
          with_weights({.types = all(BMM_BF16), .m = 40, .n = 32, .k = 256},
                       in_groups({BMM_WEIGHTS_U4}, 128, BMM_F16, BMM_U8))}) {
        const Product product(device, spec);
        Graph(stream.get(), [&] { CHECK_OK(product.call(stream.get())); }).replay_and_check(product);
        const Plan plan = product.plan(stream.get());
        Graph(stream.get(), [&] { CHECK_OK(product.run(plan, stream.get())); }).replay_and_check(product);
    }
}

TEST_CASE("widened weights put no allocation in the graph of an ordinary call") {
    const Environment preferred("BMM_KERNEL", "weights_widened");
    const Device device = open_gpu();
    const Stream stream = device.new_stream();
    const Product product(device, {.types = {BMM_BF16, BMM_I8, BMM_BF16}, .m = 40, .n = 32, .k = 64});
    const Graph graph(stream.get(), [&] { CHECK_OK(product.call(stream.get())); });
    CHECK(graph.can_be_copied());
    graph.replay_and_check(product);
    product.upload();
    check(product);
    CHECK_EQ(std::string(bmm_last_kernel()), "weights_widened");
}

}  // namespace conformance
