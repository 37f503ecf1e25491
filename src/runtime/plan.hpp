// A product that is checked and prepared once, and then run at any addresses.
#pragma once

#include "runtime/prepared_product.hpp"
#include "runtime/product.hpp"

struct bmm_plan {
public:
    bmm_plan(bmm_stream& stream, const bmm::TensorArguments& arguments);

    const char* kernel_name() const { return is_empty_ ? "" : product_.kernel_name(); }

    // Null addresses mean the planned ones.
    void run(bmm_stream& stream, const void* a, const void* b, void* c) const;

    // The same, if the product has a routine and the addresses suit it. Otherwise it does nothing, and
    // returns false.
    BMM_INLINE bool try_routine(const bmm_stream& stream, const void* a, const void* b,
                                void* c) const noexcept {
        use_own_for_null(a, b, c);
        if (stream.context != context_of_routine_ || !product_.suits(a, b, c)) [[unlikely]]
            return false;
        product_.run_routine(a, b, c);
        bmm::last_kernel = product_.kernel_name();
        return true;
    }

private:
    void describe(bmm_stream& stream, const bmm::TensorArguments& arguments, bmm::ProductOptions options);
    void hold_tensors(const bmm::TensorArguments& arguments);
    BMM_INLINE void use_own_for_null(const void*& a, const void*& b, void*& c) const {
        if (a == nullptr) a = own_[bmm::kA];
        if (b == nullptr) b = own_[bmm::kB];
        if (c == nullptr) c = own_[bmm::kC];
    }
    // As bmm_matmul would, but with the plan's kernel if that can serve, and has not `declined` already.
    void run_guarded(bmm_stream& stream, const void* a, const void* b, void* c, const char* declined) const;

    bmm::ContextHold context_;
    std::vector<std::pair<bmm::ContextHold, std::shared_ptr<void>>> storage_;
    std::vector<bmm::Loan*> loans_;  // which that storage keeps alive
    void* own_[3];                   // of a, b and c

    const bmm_context* context_of_routine_ = nullptr;  // null if a routine is not all that a run needs
    bool is_empty_, needs_safeguards_, is_forced_, has_packed_b_;
    bmm::PreparedProduct product_;

    bmm::Problem described_;
    bool follows_c_[bmm::kRoleCount] = {};
};
