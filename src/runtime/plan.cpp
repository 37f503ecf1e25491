#include "runtime/plan.hpp"

#include "core/problem/describe_common.hpp"
#include "core/problem/normalise.hpp"
#include "core/problem/problem_form.hpp"
#include "core/support/fail.hpp"
#include "runtime/context.hpp"
#include "runtime/options.hpp"
#include "runtime/safeguards.hpp"
#include "runtime/tensor.hpp"

using namespace bmm;

namespace {

// Stands in for an address that is not known yet. Each is well aligned, and far from any other and from all
// memory.
void* made_up_address(int index) {
    return reinterpret_cast<void*>(static_cast<uintptr_t>(index + 1)
                                   << 59);  // NOLINT(performance-no-int-to-ptr)
}

// Does nothing, so that safeguards can be tried on it to learn what problem they would leave.
class IdleQueue final : public Queue {
public:
    std::shared_ptr<void> allocate(size_t /*bytes*/) override {
        return {std::shared_ptr<void>(), made_up_address(kRoleCount + allocations_++)};
    }
    void upload(const View& /*destination*/, const void* /*host*/) override {}
    void download(const View& /*source*/, void* /*host*/) override {}
    void run(const Elementwise& /*operation*/) override {}
    void pack(Packing& /*packing*/) override {}
    void unpack(const Unpacking& /*unpacking*/) override {}
    const char* prepare(Launcher& /*launcher*/, const Problem& /*problem*/) override { return nullptr; }
    const char* launch(const Launcher& /*launcher*/, const Problem& /*problem*/) override { return nullptr; }

    bool was_used() const { return allocations_ > 0; }

private:
    int allocations_ = 0;
};

// Returns whether they make copies.
bool try_safeguards(bmm_context& context, Problem& problem) {
    bmm_stream idle{nullptr, &context, std::make_unique<IdleQueue>()};
    const Safeguards safeguards(idle, problem, kMatrixNames);
    return static_cast<IdleQueue&>(*idle.queue).was_used();
}

}  // namespace

bmm_plan::bmm_plan(bmm_stream& stream, const TensorArguments& arguments) : context_(hold(*stream.context)) {
    check_not_capturing(stream);
    const ProductOptions options = read_product_options(stream, arguments.options);
    describe(stream, arguments, options);
    has_packed_b_ = arguments.b->weights != nullptr;
    hold_tensors(arguments);

    Problem problem;
    copy_problem(described_, problem);
    const bool makes_copies = try_safeguards(*context_, problem);
    is_forced_ = options.kernel != nullptr && problem.reads_inputs();
    is_empty_ = !product_.set_problem(problem);
    needs_safeguards_ = is_empty_ || makes_copies;
    if (is_empty_) return;

    const bool has_data = !makes_copies && own_[kA] != nullptr && own_[kB] != nullptr && own_[kC] != nullptr;
    // A CPU's kernels take any alignment, and give the same bits at each.
    product_.set_launcher(
        *context_->device,
        context_->dispatcher.plan(product_.problem(), *stream.queue, options.kernel, has_data),
        context_->ordinal != Device::kCpu);
    // A routine has no option tensors, and its device no loans.
    if (!needs_safeguards_ && product_.has_routine()) context_of_routine_ = context_.get();
}

void bmm_plan::describe(bmm_stream& stream, const TensorArguments& arguments, ProductOptions options) {
    View views[kRoleCount] = {input_view(stream, arguments.a, "a"), weights_view(stream, arguments.b, "b"),
                              output_view(stream, arguments.c, "c")};
    for (const Role role : {kA, kB, kC}) {
        own_[role] = views[role].data;
        if (own_[role] == nullptr) views[role].data = made_up_address(role);
    }
    // Where c has no data, an option tensor without any may be c.
    constexpr Role kMayBeC[] = {kAddend, kBias, kScaleC};
    for (const Role role : kMayBeC) {
        if (options.tensor[role] == nullptr || options.tensor[role]->data != own_[kC]) continue;
        views[role] = *options.tensor[role];
        views[role].data = views[kC].data;
        options.tensor[role] = &views[role];
    }
    describe_matmul(
        {arguments.alpha, arguments.beta, views[kA], views[kB], views[kC], packed_operand(*arguments.b)},
        options, described_);
    if (described_.is_empty()) return;
    for (const Role role : kMayBeC) {
        follows_c_[role] = described_.has(role) && is_exactly_c(described_, role);
        if (!follows_c_[role] && is_read(described_, role) && options.tensor[role] == &views[role])
            check_data(own_[kC], views[role].type, kOptionNames[role]);
    }
}

void bmm_plan::hold_tensors(const TensorArguments& arguments) {
    const bmm_matmul_options none{};
    const bmm_matmul_options& options = arguments.options != nullptr ? *arguments.options : none;
    for (const bmm_tensor* tensor : {arguments.a, arguments.b, arguments.c, options.addend, options.bias,
                                     options.scale_a, options.scale_b, options.scale_c}) {
        if (tensor == nullptr) continue;
        storage_.emplace_back(hold(*tensor->context), tensor->owner);
        if (tensor->loan != nullptr) loans_.push_back(tensor->loan);
    }
}

void bmm_plan::run(bmm_stream& stream, const void* a, const void* b, void* c) const {
    if (stream.context != context_.get()) {
        reject("stream belongs to another context (on {}), but must belong to the plan's (on {})",
               stream.context->name, context_->name);
    }
    if (has_packed_b_ && b != nullptr)
        reject("b is {}, but must be null, since the plan's b is packed weights", b);
    use_own_for_null(a, b, c);
    for (Loan* loan : loans_) loan->use_on(*stream.queue);
    const char* declined = nullptr;
    if (!needs_safeguards_ && product_.suits(a, b, c) && product_.suits_options(c)) {
        declined = product_.run(*stream.queue, a, b, c);
        if (declined == nullptr) {
            last_kernel = product_.kernel_name();
            return;
        }
    }
    run_guarded(stream, a, b, c, declined);
}

void bmm_plan::run_guarded(bmm_stream& stream, const void* a, const void* b, void* c,
                           const char* declined) const {
    if (is_empty_) {
        last_kernel = "";
        return;
    }
    Problem problem;
    copy_problem(described_, problem);
    const void* const given[] = {a, b, c};
    for (const Role role : {kA, kB, kC}) {
        if (given[role] == nullptr && (role == kC || problem.reads_inputs()))
            reject("{0} is null, but the plan's {0} has no data, so each run must give its address",
                   kMatrixNames[role]);
        problem.operand[role].data = const_cast<void*>(given[role]);
    }
    for (int role = kAddend; role < kRoleCount; ++role) {
        if (follows_c_[role]) problem.operand[role].data = c;
    }
    check_pointers(problem, kMatrixNames);
    const Safeguards safeguards(stream, problem, kMatrixNames);
    normalise(problem);

    const Launcher& planned = product_.launcher();
    Dispatcher& dispatcher = context_->dispatcher;
    if (declined == nullptr) {
        if (!have_same_form(problem, product_.problem())) {
            last_kernel = dispatcher.run_like(planned, problem, *stream.queue).name;
            return;
        }
        declined = stream.queue->launch(planned, problem);
    }
    last_kernel =
        declined == nullptr
            ? planned.kernel->name
            : dispatcher.run_instead(*planned.kernel, declined, is_forced_, problem, *stream.queue).name;
}
