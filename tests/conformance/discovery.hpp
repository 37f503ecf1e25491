// Finds out what each kernel accepts by forcing it, so that the suite keeps no list of their types and
// shapes.
#pragma once

#include "harness/features.hpp"

namespace conformance {

enum class Regime { kTiny, kOneRow, kOneColumn, kFewRows, kFewColumns, kTiled };

struct Size {
    int64_t m, n, k;
};

struct Probe {
    Regime regime;
    Size size;
};

// Small shapes of every regime, the tiled ones first.
const std::vector<Probe>& probes();

struct KernelProfile {
    std::string name;
    // The numbers in a name such as mma_f16_128x64x32_nt, or the one in tiny_f32_4.
    Shape tile{};
    // One accepted case for each pair of input types and precision that the kernel takes.
    std::vector<Case> homes{};
    // A feature without which it refuses every case, if there is one.
    const Feature* needs = nullptr;
    // Set if it was refused for the sake of this GPU's architecture, or of cuBLAS.
    std::string unavailable{};
};

// Whether it starts with BMM_TEST_KERNEL, in which * stands for anything.
bool is_chosen(const std::string& kernel);

// Those that are; with BMM_TEST_SHARD=i/n, every nth of them from the ith.
std::vector<std::string> chosen_kernels(const Device& device);

// Such kernels take nothing but packed weights, and weights_kernels_test.cpp sweeps them.
inline bool is_for_weights(const std::string& kernel) {
    return kernel.starts_with("weights_");
}

std::vector<KernelProfile> discover(const Device& device, const std::vector<std::string>& kernels);

}  // namespace conformance
