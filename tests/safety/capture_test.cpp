// Scenarios on a stream that is being captured. A call that fails there must leave the capture usable, and
// add nothing to the graph that spoils the result when the call is repeated.
#include "sim/control.h"
#include "trial.hpp"

namespace safety {
namespace {

using namespace conformance;

// This program also runs where there is no CUDA, so it does not link the runtime.
template <class... Arguments>
int call_cuda(const char* name, Arguments... arguments) {
    return reinterpret_cast<int (*)(Arguments...)>(dlsym(RTLD_DEFAULT, name))(arguments...);
}

template <class... Arguments>
void require_cuda(const char* name, Arguments... arguments) {
    const int error = call_cuda(name, arguments...);
    Trial::require(error == 0, name + (" gave error " + std::to_string(error)));
}

class Capture {
public:
    explicit Capture(const Stream& stream) : native_(bmm_stream_native_handle(stream.get())) {
        constexpr int kGlobalMode = 0;
        require_cuda("cudaStreamBeginCapture", native_, kGlobalMode);
    }
    Capture(const Capture&) = delete;
    Capture& operator=(const Capture&) = delete;
    ~Capture() {
        if (graph_ == nullptr) call_cuda("cudaStreamEndCapture", native_, &graph_);
        if (executable_ != nullptr) call_cuda("cudaGraphExecDestroy", executable_);
        if (graph_ != nullptr) call_cuda("cudaGraphDestroy", graph_);
    }

    void end() {
        require_cuda("cudaStreamEndCapture", native_, &graph_);
        require_cuda("cudaGraphInstantiate", &executable_, graph_, 0ULL);
    }

    void replay() const {
        require_cuda("cudaGraphLaunch", executable_, native_);
        require_cuda("cudaStreamSynchronize", native_);
    }

private:
    void *native_, *graph_ = nullptr, *executable_ = nullptr;
};

// With a beta of 1, a product that the graph holds twice would show.
void capture_product(Trial& trial, Case spec) {
    spec.beta = 1;
    const Stream stream = trial.device().new_stream();
    const Product product(trial.device(), spec);
    Capture capture(stream);
    trial.attempt(function_of(spec), [&] { return product.call(stream.get()); });
    capture.end();
    Trial::require(product.is_untouched(), "work ran outside the graph");
    capture.replay();
    const std::string fault = product.fault();
    Trial::require(fault.empty(), fault);
}

}  // namespace

TEST_CASE("captured products") {
    if (!Trial::is_on_gpu()) return skip("only a GPU has graphs");
    const Environment preferred("BMM_KERNEL", "wgmma");
    fail_everything_in_turn([](Trial& trial) {
        capture_product(trial, {.m = 8, .n = 8, .k = 32, .bias = {BMM_F32, kColumns}, .split_k = 2});
        capture_product(trial, {.types = all(BMM_BF16), .m = 16, .n = 16, .k = 16});
        capture_product(trial, {.form = Form::kRaggedM, .m = 9, .n = 8, .k = 8, .offsets = {0, 5, 9}});
        capture_product(trial, {.form = Form::kGrouped, .groups = {{5, 6, 7, 2}, {4, 3, 2}}});
    });
}

TEST_CASE("a captured product for which cuBLAS is preferred") {
    if (!Trial::is_on_gpu()) return skip("only a GPU has graphs");
    const Environment preferred("BMM_KERNEL", "cublas");
    fail_everything_in_turn([](Trial& trial) { capture_product(trial, {.m = 4, .n = 4, .k = 4}); });
}

TEST_CASE("captured fills and copies") {
    if (!Trial::is_on_gpu()) return skip("only a GPU has graphs");
    fail_everything_in_turn([](Trial& trial) {
        const Device& device = trial.device();
        const Stream stream = device.new_stream();
        const Tensor row = device.tensor(BMM_F32, {4}, {0, 1, 2, 3}), narrow = device.zeros(BMM_F16, {4});
        const Tensor first = view(row, 0, {1});
        must(bmm_stream_synchronize(device.stream()));
        Capture capture(stream);
        trial.attempt("bmm_tensor_fill", [&] { return bmm_tensor_fill(stream.get(), first.get(), 7); });
        trial.attempt("bmm_tensor_copy",
                      [&] { return bmm_tensor_copy(stream.get(), narrow.get(), row.get()); });
        capture.end();
        capture.replay();
        Trial::require(device.values(narrow) == Values{7, 1, 2, 3}, "the graph gives the wrong values");
    });
}

}  // namespace safety
