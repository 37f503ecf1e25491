// Products that are prepared once and run many times. Include <bmm/bmm.hpp>.
#pragma once

#include <bmm/cpp/matmul.hpp>

namespace bmm::inline v1 {

// What matmul() would do with the same arguments. It holds their tensors, and copies refer to the same plan.
class Plan {
public:
    Plan(const Stream& stream, const AnyTensor& a, const AnyTensor& b, const OutputTensor auto& c,
         const Options& options = {}) {
        const bmm_matmul_options raw = detail::to_c(options);
        handle_.reset(detail::create<bmm_plan>(bmm_plan_create, stream.get(), options.alpha.real(), a.get(),
                                               b.get(), options.beta.real(), c.get(), &raw),
                      bmm_plan_release);
    }

    // Each address is that of element [0, ..., 0] of an operand with the planned type, shape and strides.
    // Null means the planned tensor's own, and is the only choice for packed weights.
    void run(const Stream& stream, const void* a = nullptr, const void* b = nullptr,
             void* c = nullptr) const {
        check(bmm_plan_run(get(), stream.get(), a, b, c));
    }

    std::string kernel() const { return detail::non_null(bmm_plan_kernel(get())); }

    // Borrowed, for the C API.
    bmm_plan* get() const noexcept { return handle_.get(); }

private:
    std::shared_ptr<bmm_plan> handle_;
};

}  // namespace bmm::inline v1
