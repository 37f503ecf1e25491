// Language models, by their published shapes.
#pragma once

#include <string_view>
#include <vector>

#include "layers/weights.hpp"

namespace bench::layers {

// A decoder with grouped-query attention and a gated feed-forward network.
struct Model {
    std::string_view name;
    int64_t blocks, hidden, intermediate, key_width, vocabulary;

    // Every product with weights, in order. Attention's own products have none.
    std::vector<Layer> layers() const {
        std::vector<Layer> all;
        const Layer square{hidden, hidden}, key{key_width, hidden};
        const Layer up{intermediate, hidden}, down{hidden, intermediate};
        for (int64_t i = 0; i < blocks; ++i) all.insert(all.end(), {square, key, key, square, up, up, down});
        all.push_back({vocabulary, hidden, true});
        return all;
    }
};

inline constexpr Model kModels[] = {
    {"SmolLM2-135M", 30, 576, 1536, 192, 49152},   {"SmolLM2-360M", 32, 960, 2560, 320, 49152},
    {"Qwen2.5-0.5B", 24, 896, 4864, 128, 151936},  {"TinyLlama-1.1B", 22, 2048, 5632, 256, 32000},
    {"Llama-3.2-1B", 16, 2048, 8192, 512, 128256}, {"Llama-3.1-8B", 32, 4096, 14336, 1024, 128256},
};

}  // namespace bench::layers
