// A stack on libbmm's device, in several copies that calls take in turn.
#pragma once

#include <string>
#include <vector>

#include "layers/regimes.hpp"
#include "layers/stack.hpp"
#include "library.hpp"

namespace bench::layers {

class LibbmmStack {
public:
    LibbmmStack(bmm_stream* stream, const Stack& stack, int64_t copies);

    // The best time to pack one copy; 0 for plain tensors.
    double pack_seconds() const { return pack_seconds_; }
    // Also fills the outputs with wrong values.
    void prepare(int64_t rows);
    void run(const Precision& precision, const std::string& kernel);
    double error();

private:
    struct Operand {
        Tensor b, scale_b;
    };

    Tensor upload(bmm_dtype dtype, const std::vector<int64_t>& shape, const Bytes& bytes) const;
    void add_packed(int64_t copies);
    void add_plain(int64_t copies);

    bmm_stream* stream_;
    const Stack& stack_;
    Tensor input_;
    std::vector<std::vector<Operand>> copies_;
    std::vector<Tensor> inputs_, outputs_;
    Outputs host_outputs_;
    int64_t rows_ = 0;
    size_t calls_ = 0;
    double pack_seconds_ = 0;
};

}  // namespace bench::layers
