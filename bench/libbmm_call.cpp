#include "libbmm_call.hpp"

namespace bench {
namespace {

// A workload's operands and options, in one build's handles.
class Handles {
public:
    struct Set {
        std::shared_ptr<bmm_tensor> a, b, c;
        bmm_matmul_options options;
    };

    Handles(const Build& build, const Workload& workload, std::string kernel)
        : row_offsets(build.wrap(workload.row_offsets())),
          kernel_(std::move(kernel)),
          bias_(build.wrap(workload.bias())),
          scale_b_(build.wrap(workload.scale_b())) {
        for (const Operands& operands : workload.copies()) {
            Set set{
                build.wrap(operands.a.get()), build.wrap(operands.b.get()), build.wrap(operands.c.get()), {}};
            set.options = options(workload.layout().shape, set.c.get());
            sets.push_back(std::move(set));
        }
    }
    Handles(const Handles&) = delete;
    Handles& operator=(const Handles&) = delete;

    std::vector<Set> sets;  // one for each copy
    std::shared_ptr<bmm_tensor> row_offsets;

private:
    bmm_matmul_options options(const Shape& shape, const bmm_tensor* c) const {
        bmm_matmul_options options{};
        options.struct_size = sizeof options;
        options.kernel = kernel_.empty() ? nullptr : kernel_.c_str();
        options.precision = shape.precision;
        options.batch_invariant = shape.invariant ? BMM_ON : BMM_INHERIT;
        options.activation = shape.bias_relu ? BMM_ACTIVATION_RELU : BMM_ACTIVATION_NONE;
        options.bias = shape.bias_c ? c : bias_.get();
        options.addend = shape.addend_c ? c : nullptr;
        options.scale_b = scale_b_.get();
        return options;
    }

    std::string kernel_;
    std::shared_ptr<bmm_tensor> bias_, scale_b_;
};
using SharedHandles = std::shared_ptr<const Handles>;

double beta_of(const Shape& shape) {
    return shape.addend_c ? 1 : 0;
}

template <typename T>
std::function<void()> strided_form(const Build& build, Workload& workload, auto single, auto batched) {
    return [&build, &workload, single, batched, call = blas_call(workload.layout(), 0)] {
        const Operands& operands = workload.next();
        const auto* a = static_cast<const T*>(operands.a_data);
        const auto* b = static_cast<const T*>(operands.b_data);
        auto* c = static_cast<T*>(operands.c_data);
        build.check(call.batch == 1
                        ? single(build.stream(), BMM_ROW_MAJOR, call.trans_a, call.trans_b, call.m, call.n,
                                 call.k, 1, a, call.lda, b, call.ldb, 0, c, call.ldc)
                        : batched(build.stream(), BMM_ROW_MAJOR, call.trans_a, call.trans_b, call.m, call.n,
                                  call.k, 1, a, call.lda, call.stride_a, b, call.ldb, call.stride_b, 0, c,
                                  call.ldc, call.stride_c, call.batch));
    };
}

template <typename T>
std::function<void()> pointer_form(const Build& build, Workload& workload, auto batched) {
    return [&build, &workload, batched, call = blas_call(workload.layout(), 0)] {
        const auto [a, b, c] = workload.pointer_arrays(workload.next());
        build.check(batched(build.stream(), BMM_ROW_MAJOR, call.trans_a, call.trans_b, call.m, call.n, call.k,
                            1, reinterpret_cast<const T* const*>(a), call.lda,
                            reinterpret_cast<const T* const*>(b), call.ldb, 0, reinterpret_cast<T* const*>(c),
                            call.ldc, call.batch));
    };
}

template <typename T>
std::function<void()> blas_form(const Build& build, Workload& workload, auto single, auto strided,
                                auto batched) {
    return workload.layout().shape.has_pointer_arrays() ? pointer_form<T>(build, workload, batched)
                                                        : strided_form<T>(build, workload, single, strided);
}

std::function<void()> pointer_form_with_options(const Build& build, Workload& workload,
                                                const SharedHandles& handles) {
    const Shape& shape = workload.layout().shape;
    return [&build, &workload, &shape, handles, call = blas_call(workload.layout(), 0),
            count = shape.products()] {
        const auto [a, b, c] = workload.pointer_arrays(workload.next());
        build.check(build.gemm_batched_ex(build.stream(), BMM_ROW_MAJOR, call.trans_a, call.trans_b, call.m,
                                          call.n, call.k, 1, a, shape.a_type, call.lda, b, shape.b_type,
                                          call.ldb, 0, c, shape.c_type, call.ldc, count,
                                          &handles->sets.front().options));
    };
}

std::function<void()> grouped_form(const Build& build, Workload& workload, const SharedHandles& handles) {
    const Shape& shape = workload.layout().shape;
    std::vector<bmm_gemm_group> groups;
    for (int64_t i = 0; i < shape.products(); ++i) {
        const BlasCall call = blas_call(workload.layout(), i);
        groups.push_back({call.trans_a, call.trans_b, call.m, call.n, call.k, call.lda, call.ldb, call.ldc, 1,
                          1, 0, 0, 0});
    }
    return [&build, &workload, &shape, handles, groups] {
        const auto [a, b, c] = workload.pointer_arrays(workload.next());
        build.check(build.gemm_grouped_ex(build.stream(), BMM_ROW_MAJOR, groups.data(), std::ssize(groups), a,
                                          shape.a_type, b, shape.b_type, c, shape.c_type,
                                          &handles->sets.front().options));
    };
}

std::function<void()> tensor_form(const Build& build, Workload& workload, const SharedHandles& handles) {
    return [&build, &workload, handles, beta = beta_of(workload.layout().shape)] {
        const auto& [a, b, c, options] = handles->sets[workload.next_turn()];
        build.check(handles->row_offsets
                        ? build.matmul_ragged(build.stream(), 1, a.get(), b.get(), beta, c.get(),
                                              handles->row_offsets.get(), &options)
                        : build.matmul(build.stream(), 1, a.get(), b.get(), beta, c.get(), &options));
    };
}

}  // namespace

std::function<void()> libbmm_call(const Build& build, Workload& workload, const std::string& kernel) {
    const Shape& shape = workload.layout().shape;
    const bool has_options = !kernel.empty() || shape.invariant || shape.precision != BMM_PRECISION_DEFAULT;
    if (shape.is_plain_blas() && !has_options && !shape.tensors) {
        if (shape.a_type == BMM_F32)
            return blas_form<float>(build, workload, build.sgemm, build.sgemm_strided_batched,
                                    build.sgemm_batched);
        if (shape.a_type == BMM_F64)
            return blas_form<double>(build, workload, build.dgemm, build.dgemm_strided_batched,
                                     build.dgemm_batched);
    }
    const auto handles = std::make_shared<const Handles>(build, workload, kernel);
    if (shape.grouped) return grouped_form(build, workload, handles);
    if (shape.has_pointer_arrays()) return pointer_form_with_options(build, workload, handles);
    return tensor_form(build, workload, handles);
}

bool tune(const Build& build, Workload& workload) {
    const Shape& shape = workload.layout().shape;
    if (shape.has_groups() || shape.has_pointer_arrays()) return false;
    const Handles handles(build, workload, "");
    const auto& [a, b, c, options] = handles.sets.front();
    build.check(build.matmul_tune(build.stream(), 1, a.get(), b.get(), beta_of(shape), c.get(), &options));
    return true;
}

}  // namespace bench
