#include "runtime/product.hpp"

#include "core/normalise.hpp"
#include "runtime/context.hpp"
#include "runtime/options.hpp"
#include "runtime/tensor.hpp"

namespace bmm {
namespace {

thread_local const char* last_kernel_name = "";

inline void run(bmm_stream& stream, Problem& problem, const char* forced) {
    last_kernel_name =
        normalise(problem) ? stream.context->dispatcher.run(problem, *stream.queue, forced).name : "";
}

// Tensors were checked when they were wrapped; raw pointers are checked on each call.
inline void check_reachable(const bmm_context& context, const Problem& problem, const BlasMatrix& a,
                            const BlasMatrix& b, const BlasMatrix& c, OperandNames& names) {
    if (!context.checks_pointers || problem.is_empty()) return;
    if (problem.reads_inputs()) {
        context.device->check_reachable(a.data, names[kA]);
        context.device->check_reachable(b.data, names[kB]);
    }
    context.device->check_reachable(c.data, names[kC]);
}

TensorCall tensor_call(const bmm_stream& stream, const TensorArguments& arguments, bool writes_c = true) {
    return {arguments.alpha, arguments.beta, input_view(stream, arguments.a, "a"),
            input_view(stream, arguments.b, "b"),
            (writes_c ? output_view : input_view)(stream, arguments.c, "c")};
}

}  // namespace

void matmul(bmm_stream& stream, const TensorArguments& arguments) {
    const ProductOptions options = read_product_options(stream, arguments.options);
    Problem problem;
    describe_matmul(tensor_call(stream, arguments), options, problem);
    run(stream, problem, options.kernel);
}

void matmul_ragged(bmm_stream& stream, const TensorArguments& arguments, const bmm_tensor* offsets) {
    const ProductOptions options = read_product_options(stream, arguments.options);
    const TensorCall call = tensor_call(stream, arguments);
    Problem problem;
    describe_ragged(call, input_view(stream, offsets, "offsets"), options, problem);
    run(stream, problem, options.kernel);
}

void tune_matmul(bmm_stream& stream, const TensorArguments& arguments) {
    Problem problem;
    describe_matmul(tensor_call(stream, arguments, false), read_product_options(stream, arguments.options),
                    problem);
    check_not_capturing(stream);
    last_kernel_name = normalise(problem) ? stream.context->dispatcher.tune(problem, *stream.queue).name : "";
}

void gemm(bmm_stream& stream, const GemmCall& call, const ProductOptions& options) {
    Problem problem;
    describe_gemm(call, options, problem);
    check_reachable(*stream.context, problem, call.a, call.b, call.c, kMatrixNames);
    run(stream, problem, options.kernel);
}

void gemv(bmm_stream& stream, const GemvCall& call) {
    Problem problem;
    describe_gemv(call, stream.context->defaults, problem);
    check_reachable(*stream.context, problem, call.a, call.x, call.y, kGemvNames);
    run(stream, problem, nullptr);
}

void gemm_grouped(bmm_stream& stream, const GroupedCall& call, const ProductOptions& options) {
    Problem problem;
    std::vector<Group> groups;
    describe_groups(call, options, problem, groups);
    check_reachable(*stream.context, problem, call.a, call.b, call.c, kMatrixNames);
    run(stream, problem, options.kernel);
}

const char* last_kernel() {
    return last_kernel_name;
}

}  // namespace bmm
