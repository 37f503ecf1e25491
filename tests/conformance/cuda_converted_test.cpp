// Inputs that are converted in scratch, under graph capture.
#include "cuda_support.hpp"

namespace conformance {

TEST_CASE("a captured product converts its inputs only through a plan or in a workspace") {
    const Environment preferred("BMM_KERNEL", "converted");
    const Device device = open_gpu();
    const Tensor workspace = device.zeros(BMM_F32, {1 << 14});
    const Stream stream = device.new_stream();
    const Product product(device,
                          {.types = {BMM_F16, BMM_BF16, BMM_F32}, .m = 40, .n = 32, .k = 64, .beta = 1});
    const Plan plan = product.plan(stream.get());
    const auto capture = [&](bool is_planned, const std::string& kernel, bool allocates) {
        const Graph graph(stream.get(), [&] {
            CHECK_OK(is_planned ? product.run(plan, stream.get()) : product.call(stream.get()));
            CHECK_EQ(bmm_last_kernel(), kernel);
        });
        CHECK_NE(graph.can_be_copied(), allocates);
        graph.replay_and_check(product);
    };
    capture(false, "generic_f32", false);
    capture(true, "converted_f32", true);
    must(bmm_stream_set_workspace(stream.get(), bmm_tensor_data(workspace.get()), sizeof(float) << 14));
    capture(false, "converted_f32", false);
    capture(true, "converted_f32", false);
}

}  // namespace conformance
