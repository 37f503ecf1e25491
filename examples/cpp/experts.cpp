// Views, mixed types and an epilogue: a layer of int8 experts, stored transposed, over bf16 tokens.
#include <bmm/bmm.hpp>
#include <cmath>
#include <iostream>

constexpr int64_t kExperts = 3, kTokens = 20, kInputs = 32, kOutputs = 16;

int main() try {
    const bmm::Stream stream(bmm::Context("auto"));
    const bmm::Tensor<bmm::Bf16> tokens(stream, {kTokens, kInputs});
    const bmm::Tensor<int8_t> weights(stream, {kExperts, kOutputs, kInputs});
    const bmm::Tensor<float> scales(stream, {kExperts, 1, kOutputs}), bias(stream, {kOutputs});
    tokens.fill_normal(stream, 0, 1, 1);
    weights.fill_uniform(stream, -127, 128, 2);
    scales.fill_uniform(stream, 0.001, 0.002, 3);
    bias.fill_normal(stream, 0, 1, 4);

    // The tokens are sorted by expert. The result goes into the right half of a wider matrix.
    const std::vector<int32_t> ends{0, 7, 7, kTokens};
    const bmm::Tensor<int32_t> offsets(stream, {kExperts + 1}, ends);
    const bmm::Tensor<float> wide(stream, {kTokens, 2 * kOutputs});
    const bmm::Tensor<float> output = wide.slice(1, kOutputs, 2 * kOutputs);
    bmm::matmul_ragged(stream, tokens, weights.transpose(), output, offsets,
                       {.bias = &bias, .activation = bmm::Activation::kRelu, .scale_b = &scales});
    std::cout << kTokens << " tokens through " << kExperts << " experts, by " << bmm::last_kernel() << '\n';
    stream.done().get();

    const std::vector<float> x = tokens.to<float>(stream).download(stream), shift = bias.download(stream);
    for (int64_t expert = 0; expert < kExperts; ++expert) {
        const std::vector<int8_t> w = weights[expert].download(stream);
        const std::vector<float> scale = scales[expert].download(stream);
        for (int64_t token = ends[expert]; token < ends[expert + 1]; ++token) {
            const std::vector<float> found = output[token].download(stream);
            for (int64_t j = 0; j < kOutputs; ++j) {
                double sum = 0;
                for (int64_t i = 0; i < kInputs; ++i)
                    sum += double{x[token * kInputs + i]} * w[j * kInputs + i];
                if (std::abs(found[j] - std::max(0.0, sum * scale[j] + shift[j])) <= 1e-4) continue;
                std::cerr << "output " << j << " of token " << token << " is wrong\n";
                return 1;
            }
        }
    }
    return 0;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
