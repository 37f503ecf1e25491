// A shape's operands on the device.
#pragma once

#include <utility>
#include <vector>

#include "blas_call.hpp"
#include "library.hpp"
#include "platform.hpp"
#include "shapes/layout.hpp"

namespace bench {

// One set of operands. A workload may have several, so that calls do not find theirs in a cache.
struct Operands {
    Tensor a, b, c, addend;
    void *a_data = nullptr, *b_data = nullptr, *c_data = nullptr, *addend_data = nullptr;
    void* const* pointers = nullptr;  // on the device, once asked for: A's matrices, then B's, then C's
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
    const bmm_tensor* scale_a() const { return scale_a_.get(); }
    const bmm_tensor* scale_b() const { return scale_b_.get(); }
    const bmm_tensor* offsets() const { return offsets_.get(); }

    const std::vector<Operands>& copies() const { return copies_; }
    Operands& first() { return copies_.front(); }
    // Which copy this call takes.
    size_t next_turn() { return std::exchange(turn_, turn_ + 1 == copies_.size() ? 0 : turn_ + 1); }
    Operands& next() { return copies_[next_turn()]; }
    // Makes the next call use the first set.
    void rewind() { turn_ = 0; }
    // Fills the first output with a value that no product gives or, if the product depends on it, with the
    // same random values each time.
    void reset_output();

    // Uploads every copy's pointer arrays; `pointer_arrays` needs it.
    void prepare_pointer_arrays();
    PointerArrays pointer_arrays(const Operands& operands) const {
        return {operands.pointers, operands.pointers + products_, operands.pointers + 2 * products_};
    }

private:
    Layout layout_;
    int64_t products_;
    bmm_stream* stream_;
    std::vector<Operands> copies_;
    size_t turn_ = 0;
    Tensor bias_, scale_a_, scale_b_, offsets_, pointer_tables_;
};

}  // namespace bench
