// A shape's operands on the device, and the libbmm call that multiplies them.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "blas_call.hpp"
#include "library.hpp"
#include "platform.hpp"
#include "shapes/layout.hpp"

namespace bench {

// One set of operands. A workload may have several, so that calls do not find theirs in a cache.
struct Operands {
    Tensor a, b, c;
    void *a_data = nullptr, *b_data = nullptr, *c_data = nullptr;
    Tensor pointer_table;  // on the device, once asked for: A's matrices, then B's, then C's
};

struct PointerArrays {
    const void* const* a;
    const void* const* b;
    void* const* c;
};

class Workload {
public:
    Workload(Platform& platform, const Shape& shape, uint64_t seed);

    const Layout& layout() const { return layout_; }
    bmm_stream* stream() const { return stream_; }
    const bmm_tensor* bias() const { return bias_.get(); }
    const bmm_tensor* scale_b() const { return scale_b_.get(); }

    Operands& first() { return copies_.front(); }
    Operands& next() {
        Operands& operands = copies_[turn_];
        turn_ = turn_ + 1 == copies_.size() ? 0 : turn_ + 1;
        return operands;
    }
    // Makes the next call use the first set.
    void rewind() { turn_ = 0; }
    // Fills the first output with a value that no product gives.
    void poison();

    // Uploads every copy's pointer arrays; `pointer_arrays` needs it.
    void prepare_pointer_arrays();
    PointerArrays pointer_arrays(const Operands& operands) const;

    // The call that a user would write. `kernel` forces one, unless it is empty.
    std::function<void()> libbmm_call(const std::string& kernel);
    // False for the ragged and grouped shapes, which bmm_matmul_tune cannot describe.
    bool tune();

private:
    bmm_matmul_options options(const std::string& kernel) const;
    template <typename T>
    std::function<void()> blas_form(auto single, auto batched);
    std::function<void()> grouped_form(const std::string& kernel);

    Layout layout_;
    bmm_stream* stream_;
    std::vector<Operands> copies_;
    size_t turn_ = 0;
    Tensor bias_, scale_b_, row_offsets_;
};

}  // namespace bench
