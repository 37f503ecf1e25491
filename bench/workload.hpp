// A shape's operands on the device, and the libbmm call that multiplies them.
#pragma once

#include <functional>
#include <string>
#include <vector>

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

// The arguments of a row-major strided-batched BLAS call, apart from the pointers.
struct BlasCall {
    bmm_dtype dtype;
    bmm_transpose trans_a, trans_b;
    int64_t m, n, k;
    int64_t lda, ldb, ldc;
    int64_t stride_a, stride_b, stride_c;
    int64_t batch;
};

class Workload {
public:
    Workload(Platform& platform, const Shape& shape, uint64_t seed);

    const Layout& layout() const { return layout_; }
    bmm_stream* stream() const { return stream_; }
    const bmm_tensor* bias() const { return bias_.get(); }
    const bmm_tensor* scale_b() const { return scale_b_.get(); }
    // Describes the first run of products along the last batch dimension.
    BlasCall blas_call() const;

    Operands& first() { return copies_.front(); }
    Operands& next() {
        Operands& operands = copies_[turn_];
        turn_ = turn_ + 1 == copies_.size() ? 0 : turn_ + 1;
        return operands;
    }
    // Poisons the first output, and makes the next call write it.
    void restart();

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
