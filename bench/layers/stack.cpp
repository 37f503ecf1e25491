#include "layers/stack.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "shapes/draw.hpp"
#include "shapes/element.hpp"

namespace bench::layers {
namespace {

// The layers share these, down to the least.
constexpr int64_t kSampledColumns = 96, kLeastSampledColumns = 4;
constexpr int64_t kSampledRows = 8;

std::set<int64_t> sample_of(int64_t extent, int64_t count, uint64_t seed) {
    Draw draw(seed);
    std::set<int64_t> chosen{0, extent - 1};
    while (std::ssize(chosen) < std::min(extent, count)) chosen.insert(draw.uniform(0, extent - 1));
    return chosen;
}

double dot(const std::vector<double>& left, const std::vector<double>& right) {
    return std::transform_reduce(left.begin(), left.end(), right.begin(), 0.0);
}

}  // namespace

Stack::Stack(const Kind& kind, const std::vector<Layer>& layers, int64_t most_rows, uint64_t seed)
    : kind_(kind),
      input_(random_input(kind.input, most_rows * std::ranges::max(layers, {}, &Layer::k).k, seed)),
      seed_(seed) {
    const int64_t columns = std::max(kLeastSampledColumns, kSampledColumns / std::ssize(layers));
    for (const Layer& layer : layers) {
        const Weights& weights = weights_.emplace_back(random_weights(kind, layer, ++seed));
        std::vector<Column>& sample = samples_.emplace_back();
        for (const int64_t column : sample_of(layer.n, columns, seed))
            sample.push_back({column, decode_column(kind, weights, column)});
    }
}

Outputs Stack::fresh_outputs(int64_t rows) const {
    Outputs outputs;
    for (const Weights& weights : weights_) {
        const Layer& layer = weights.layer;
        // A NaN in each floating type.
        std::ranges::fill(outputs.emplace_back(layer.rows(rows) * layer.n * element(kind_.output).bytes),
                          0xFF);
    }
    return outputs;
}

double Stack::mean_square_error(size_t index, int64_t rows, const Bytes& output) const {
    const Layer& layer = weights_[index].layer;
    const int64_t input_bytes = element(kind_.input).bytes, output_bytes = element(kind_.output).bytes;
    std::vector<double> input(layer.k);
    double squares = 0, count = 0;
    for (const int64_t row : sample_of(layer.rows(rows), kSampledRows, seed_ + index)) {
        for (int64_t term = 0; term < layer.k; ++term)
            input[term] = decode(kind_.input, input_.data() + (row * layer.k + term) * input_bytes).real();
        const double mean_square = dot(input, input) / layer.k;
        for (const Column& column : samples_[index]) {
            const uint8_t* got = output.data() + (row * layer.n + column.index) * output_bytes;
            const double difference = decode(kind_.output, got).real() - dot(input, column.weights);
            if (difference != 0)
                squares += difference * difference / (mean_square * dot(column.weights, column.weights));
            ++count;
        }
    }
    return squares / count;
}

double Stack::error(int64_t rows, const Outputs& outputs) const {
    double sum = 0;
    for (size_t i = 0; i < outputs.size(); ++i) sum += mean_square_error(i, rows, outputs[i]);
    return std::isnan(sum) ? INFINITY : std::sqrt(sum / outputs.size());
}

}  // namespace bench::layers
