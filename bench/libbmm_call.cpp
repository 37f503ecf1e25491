#include "libbmm_call.hpp"

namespace bench {

// A workload's operands in one build's handles. Every call on the workload shares them.
struct LibbmmCalls::Handles {
    using Handle = std::shared_ptr<bmm_tensor>;
    struct Set {
        Handle a, b, c, addend;
    };

    Handles(const Build& build, const Workload& workload)
        : offsets(build.wrap(workload.offsets())),
          bias(build.wrap(workload.bias())),
          scale_a(build.wrap(workload.scale_a())),
          scale_b(build.wrap(workload.scale_b())) {
        for (const Operands& operands : workload.copies()) {
            sets.push_back({build.wrap(operands.a.get()),
                            workload.layout().shape.packed ? pack(build, workload, operands)
                                                           : build.wrap(operands.b.get()),
                            build.wrap(operands.c.get()), build.wrap(operands.addend.get())});
        }
        const Layout& layout = workload.layout();
        if (layout.shape.packed && layout.shape.scale_32) scale_b = nullptr;
        for (int64_t i = 0; layout.shape.grouped && i < layout.shape.products(); ++i) {
            const BlasCall call = blas_call(layout, i);
            groups.push_back({call.trans_a, call.trans_b, call.m, call.n, call.k, call.lda, call.ldb,
                              call.ldc, 1, 1, 0, 0, 0});
        }
    }

    static Handle pack(const Build& build, const Workload& workload, const Operands& operands) {
        if (build.tensor_pack == nullptr) throw Refusal("it has no packed weights");
        const auto by_columns = [&](const bmm_tensor* tensor) {
            const int32_t rank = bmm_tensor_rank(tensor);
            std::vector extents(bmm_tensor_shape(tensor), bmm_tensor_shape(tensor) + rank);
            std::vector strides(bmm_tensor_strides(tensor), bmm_tensor_strides(tensor) + rank);
            std::swap(extents[rank - 2], extents[rank - 1]);
            std::swap(strides[rank - 2], strides[rank - 1]);
            return build.wrap(make_view(tensor, 0, extents, strides).get());
        };
        const Handle scale = workload.layout().shape.scale_32 ? by_columns(workload.scale_b()) : nullptr;
        bmm_pack_options options{};
        options.struct_size = sizeof options;
        options.scale = scale.get();
        options.block[1] = scale ? workload.layout().scale_b.value_or(ScaleLayout{}).block_rows : 0;
        bmm_tensor* packed = nullptr;
        build.check(build.tensor_pack(build.stream(), by_columns(operands.b.get()).get(), &options, &packed));
        return {packed, build.tensor_release};
    }

    std::vector<Set> sets;  // one for each copy
    Handle offsets, bias, scale_a, scale_b;
    std::vector<bmm_gemm_group> groups;
};

namespace {

using Handles = LibbmmCalls::Handles;

// The options of one call, for each copy.
class Options {
public:
    Options(const Layout& layout, std::shared_ptr<const Handles> shared, const Forced& forced)
        : handles(std::move(shared)), kernel_(forced.kernel) {
        const Shape& shape = layout.shape;
        bmm_matmul_options options{};
        options.struct_size = sizeof options;
        options.kernel = kernel_.empty() ? nullptr : kernel_.c_str();
        options.split_k = forced.split_k;
        options.precision = shape.precision;
        options.batch_invariant = shape.invariant ? BMM_ON : BMM_INHERIT;
        options.activation = shape.activation;
        options.scale_a = handles->scale_a.get();
        options.scale_b = handles->scale_b.get();
        options.flags = shape.reduce ? BMM_REDUCE_BATCH : 0;
        if (shape.scale_block) set_block(layout.scale_a, options.block_a);
        if (handles->scale_b && (shape.scale_block || shape.scale_32))
            set_block(layout.scale_b, options.block_b);
        for (const Handles::Set& set : handles->sets) {
            options.bias = (shape.bias_c ? set.c : handles->bias).get();
            options.addend = (shape.addend_c ? set.c : set.addend).get();
            of_copy.push_back(options);
        }
    }
    Options(const Options&) = delete;
    Options& operator=(const Options&) = delete;

    std::shared_ptr<const Handles> handles;
    std::vector<bmm_matmul_options> of_copy;

private:
    static void set_block(const std::optional<ScaleLayout>& scales, int64_t (&block)[2]) {
        if (!scales) return;
        block[0] = scales->block_rows;
        block[1] = scales->block_columns;
    }

    std::string kernel_;
};
using SharedOptions = std::shared_ptr<const Options>;

double beta_of(const Shape& shape) {
    return shape.addend_c || shape.addend ? 1 : 0;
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
                                                const SharedOptions& options) {
    const Shape& shape = workload.layout().shape;
    return [&build, &workload, &shape, options, call = blas_call(workload.layout(), 0),
            count = shape.products()] {
        const auto [a, b, c] = workload.pointer_arrays(workload.next());
        build.check(build.gemm_batched_ex(build.stream(), BMM_ROW_MAJOR, call.trans_a, call.trans_b, call.m,
                                          call.n, call.k, 1, a, shape.a_type, call.lda, b, shape.b_type,
                                          call.ldb, 0, c, shape.c_type, call.ldc, count,
                                          options->of_copy.data()));
    };
}

std::function<void()> grouped_form(const Build& build, Workload& workload, const SharedOptions& options) {
    return
        [&build, &workload, &shape = workload.layout().shape, options, &groups = options->handles->groups] {
            const auto [a, b, c] = workload.pointer_arrays(workload.next());
            build.check(build.gemm_grouped_ex(build.stream(), BMM_ROW_MAJOR, groups.data(),
                                              std::ssize(groups), a, shape.a_type, b, shape.b_type, c,
                                              shape.c_type, options->of_copy.data()));
        };
}

std::function<void()> tensor_form(const Build& build, Workload& workload, const SharedOptions& options) {
    const Shape& shape = workload.layout().shape;
    return [&build, &workload, options, &handles = *options->handles, alpha = shape.alpha(),
            beta = beta_of(shape)] {
        const size_t turn = workload.next_turn();
        const auto& [a, b, c, addend] = handles.sets[turn];
        build.check(handles.offsets
                        ? build.matmul_ragged(build.stream(), alpha, a.get(), b.get(), beta, c.get(),
                                              handles.offsets.get(), &options->of_copy[turn])
                        : build.matmul(build.stream(), alpha, a.get(), b.get(), beta, c.get(),
                                       &options->of_copy[turn]));
    };
}

std::function<void()> copy_form(const Build& build, Workload& workload, const SharedOptions& options) {
    return [&build, &workload, options] {
        const Handles::Set& set = options->handles->sets[workload.next_turn()];
        build.check(build.tensor_copy(build.stream(), set.c.get(), set.a.get()));
    };
}

// A run takes the addresses of A, B and C, so only an addend or packed weights need a plan for each copy.
std::vector<std::shared_ptr<bmm_plan>> make_plans(const Build& build, const Shape& shape,
                                                  const Options& options) {
    if (build.plan_create == nullptr) throw Refusal("it has no plans");
    std::vector<std::shared_ptr<bmm_plan>> plans;
    for (const auto& [a, b, c, addend] : options.handles->sets) {
        if (!plans.empty() && !shape.addend && !shape.packed) {
            plans.push_back(plans.front());
            continue;
        }
        bmm_plan* plan = nullptr;
        build.check(build.plan_create(build.stream(), shape.alpha(), a.get(), b.get(), beta_of(shape),
                                      c.get(), &options.of_copy[plans.size()], &plan));
        plans.emplace_back(plan, build.plan_release);
    }
    return plans;
}

// The plans are made now, as the call may be captured. A failure waits for the call, as in the other forms.
std::function<void()> plan_form(const Build& build, Workload& workload, const Options& options) {
    try {
        return [&build, &workload, plans = make_plans(build, workload.layout().shape, options)] {
            const size_t turn = workload.next_turn();
            const Operands& operands = workload.copies()[turn];
            build.check(build.plan_run(plans[turn].get(), build.stream(), operands.a_data,
                                       workload.layout().shape.packed ? nullptr : operands.b_data,
                                       operands.c_data));
        };
    } catch (const std::runtime_error&) {
        return [failure = std::current_exception()] { std::rethrow_exception(failure); };
    }
}

}  // namespace

LibbmmCalls::LibbmmCalls(const Build& build, Workload& workload)
    : build_(build), workload_(workload), handles_(std::make_shared<const Handles>(build, workload)) {}

std::function<void()> LibbmmCalls::call(const Forced& forced) const {
    const Shape& shape = workload_.layout().shape;
    const bool has_options = !forced.kernel.empty() || forced.split_k != 0 || shape.invariant ||
                             shape.precision != BMM_PRECISION_DEFAULT;
    if (shape.is_plain_blas() && !has_options && !shape.tensors && !shape.plan) {
        if (shape.a_type == BMM_F32)
            return blas_form<float>(build_, workload_, build_.sgemm, build_.sgemm_strided_batched,
                                    build_.sgemm_batched);
        if (shape.a_type == BMM_F64)
            return blas_form<double>(build_, workload_, build_.dgemm, build_.dgemm_strided_batched,
                                     build_.dgemm_batched);
    }
    const auto options = std::make_shared<const Options>(workload_.layout(), handles_, forced);
    if (shape.copy) return copy_form(build_, workload_, options);
    if (shape.plan) return plan_form(build_, workload_, *options);
    if (shape.grouped) return grouped_form(build_, workload_, options);
    if (shape.has_pointer_arrays()) return pointer_form_with_options(build_, workload_, options);
    return tensor_form(build_, workload_, options);
}

bool LibbmmCalls::tune() const {
    const Shape& shape = workload_.layout().shape;
    if (shape.has_groups() || shape.has_pointer_arrays() || shape.copy) return false;
    const Options options(workload_.layout(), handles_, {});
    const auto& [a, b, c, addend] = handles_->sets.front();
    build_.check(build_.matmul_tune(build_.stream(), shape.alpha(), a.get(), b.get(), beta_of(shape), c.get(),
                                    options.of_copy.data()));
    return true;
}

}  // namespace bench
