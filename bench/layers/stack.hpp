// What one timed call multiplies: several layers of one kind, each with its own weights and output. They all
// read the start of one input.
#pragma once

#include <vector>

#include "layers/weights.hpp"

namespace bench::layers {

using Outputs = std::vector<Bytes>;

class Stack {
public:
    Stack(const Kind& kind, const std::vector<Layer>& layers, int64_t most_rows, uint64_t seed);

    const Kind& kind() const { return kind_; }
    const std::vector<Weights>& weights() const { return weights_; }
    const Bytes& input() const { return input_; }

    // Filled with values that are wrong.
    Outputs fresh_outputs(int64_t rows) const;
    // Against sums in double, on a sample with the corners in it: the root mean square of the differences,
    // each over the size to be expected of its result. A NaN makes it infinite.
    double error(int64_t rows, const Outputs& outputs) const;

private:
    struct Column {
        int64_t index;
        std::vector<double> weights;
    };

    double mean_square_error(size_t index, int64_t rows, const Bytes& output) const;

    Kind kind_;
    std::vector<Weights> weights_;
    std::vector<std::vector<Column>> samples_;  // for each layer
    Bytes input_;
    uint64_t seed_;
};

}  // namespace bench::layers
