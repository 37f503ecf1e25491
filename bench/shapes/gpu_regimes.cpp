// The GPU's regimes: shapes from real workloads, most of them larger than L2. Targets are goals for an H100.
#include "shapes/regimes.hpp"

namespace bench {
namespace {

Regime core(const char* name, double target, double share, std::initializer_list<std::string_view> listed) {
    return {name, "core", kBestPeer, target, parse_cases(listed), share};
}

Regime feature(const char* name, const char* against, std::initializer_list<std::string_view> listed) {
    return {name, "features", against, 0, parse_cases(listed)};
}

}  // namespace

std::vector<Regime> gpu_regimes() {
    return {
        core("basic", 0, 0, {"4x128x256x64", "1024x1024x1024", "1024x1x1024"}),
        core("tiny-8", 5, 0.9,
             {
                 "4194304x3x3x3",       // rotations
                 "2097152x4x4x4",       // skinning
                 "16777216x1x1x2",      // row-wise dot products
                 "1048576x3x3x3 c128",  // lattice QCD
                 "524288x6x6x6 f64",    // Kalman filters
                 "262144x8x8x8 f64",    // spectral elements
             }),
        core("tiny-32", 2, 0.85,
             {
                 "262144x16x16x16 f16",  // block-sparse layers
                 "32768x32x32x32 f64",   // block solvers
             }),
        core("small", 1.3, 0.85,
             {
                 "32768x56x9x56 f64",       // discontinuous Galerkin
                 "65536x27x27x128 f16 NT",  // feature interaction in recommenders
                 "8192x64x64x64",           // tensor networks
                 "4096x128x128x128 bf16",   // linear attention
             }),
        core("attention", 1.1, 0.85,
             {
                 "384x512x512x64 f16 NT",              // BERT scores
                 "32x12x512x64x512 f16 interleave-c",  // BERT values
                 "32x4096x4096x128 bf16 NT",           // Llama prefill
                 "12288x49x49x32 f16 NT",              // Swin windows
             }),
        core("gemv", 1.1, 0.93,
             {
                 "1x14336x4096 bf16 NT",   // Llama's up projection
                 "1x4096x14336 bf16",      // its down projection
                 "1x128256x4096 bf16 NT",  // its vocabulary head
                 "256x1x4096x128 f16 NT",  // a key cache
                 "256x1x128x4096 f16",     // a value cache
             }),
        core("skinny", 1.5, 0.8,
             {
                 "4x256x7168 bf16 NT",     // an expert router
                 "16x14336x4096 e4m3 NT",  // batched decode
                 "64x2112x7168 e4m3 NT",   // DeepSeek-V3 decode
                 "4194304x16x16 f64",      // a block Krylov update
                 "65536x8x2048x1 f16",     // router weighting
             }),
        core("deep", 1.5, 0.8,
             {
                 "33x33x903168",           // a long reduction
                 "16x16x4194304 f64 TN",   // a Gram matrix
                 "16x4096x32768 bf16 TN",  // a LoRA weight gradient
                 "8x48x5120 bf16 NT",      // a gate projection
             }),
        // The baselines are the aligned neighbours.
        core("odd", 1.5, 0,
             {
                 "16x2047x128x2047 bf16 vs 16x2048x128x2048 bf16",    // unpadded attention
                 "8192x50257x768 bf16 NT vs 8192x50304x768 bf16 NT",  // GPT-2 logits
                 "768x197x197x64 f16 NT vs 768x200x200x64 f16 NT",    // ViT scores
                 "64x511x511x511 misaligned vs 64x512x512x512",       // sliced views
             }),
        core("large-bf16", 1.05, 0, {"4096x4096x4096 bf16 NT", "8192x8192x8192 bf16 NT"}),
        core("large", 1.0, 0,
             {"4096x7168x16384 e4m3 NT", "4096x7168x16384 i8 NT", "8x2048x2048x2048", "8x2048x2048x2048 tf32",
              "8x2048x2048x2048 f64"}),
        core("tf32x3", 1.7, 0, {"8x2048x2048x2048 tf32x3"}),
        // The baselines are the products folded by hand.
        core("broadcast", 2, 0,
             {
                 "4096x8x1024x1024 bf16 share-b vs 32768x1024x1024 bf16",        // a linear layer
                 "32x8x4x1x4096x128 bf16 NT share-b vs 256x4x4096x128 bf16 NT",  // grouped-query decode
                 "12x6451200x3x1x3 share-a vs 12x6451200x3x3 NT",                // point transforms
             }),
        core("grouped", 1.5, 0.85,
             {
                 "128x512x1536x2048 bf16 skewed",    // Qwen3 experts
                 "32x20x4096x2048 e4m3 NT ragged",   // expert decode
                 "8x4096x7168x2048 e4m3 NT ragged",  // expert prefill
                 "10000x128x128x128 f64 grouped",    // sparse direct solvers
             }),
        core("invariant", 0.85, 0, {"4096x4096x4096 bf16 NT invariant", "384x512x512x64 f16 NT invariant"}),

        // Layers between decode and prefill.
        feature("rows", kBestPeer,
                {"16x4096x4096 bf16 NT", "32x14336x4096 bf16 NT", "64x4096x14336 bf16 NT",
                 "128x6144x4096 bf16 NT", "256x4096x4096 bf16 NT", "512x14336x4096 bf16 NT",
                 "96x3072x768 f16", "384x768x3072 f16", "128x7168x2048 e4m3 NT", "256x4096x4096 tf32 NT"}),
        feature("bias", kBestPeer,
                {"16x4096x4096 bf16 NT bias", "256x6144x4096 bf16 NT bias", "4096x2304x768 f16 NT bias",
                 "4096x4096x4096 bf16 NT bias", "2048x1024x1024 NT bias-relu"}),
        feature("gelu", kBestPeer,
                {"128x3072x768 f16 NT bias-gelu-tanh", "8192x3072x768 f16 NT bias-gelu-tanh",
                 "4096x16384x4096 bf16 NT bias-gelu-tanh"}),
        // cuBLASLt has neither of these activations.
        feature("gelu-silu", kBaseline,
                {"8192x3072x768 f16 NT bias-gelu vs 8192x3072x768 f16 NT",
                 "4096x14336x4096 bf16 NT silu vs 4096x14336x4096 bf16 NT"}),
        feature("addend", kBestPeer,
                {"64x4096x14336 bf16 NT addend", "4096x4096x4096 bf16 NT addend",
                 "8192x768x3072 f16 NT bias addend", "4096x4096x256 f64 NT addend-c"}),
        feature("scales", kBestPeer,
                {"16x14336x4096 e4m3 NT scale-tensor", "4096x4096x4096 e4m3 NT scale-tensor",
                 "128x7168x2048 e4m3 NT scale-a scale-b", "4096x4096x4096 e4m3 NT scale-a scale-b"}),
        feature("block-scales", kBestPeer,
                {"64x2112x7168 e4m3 NT scale-block", "128x7168x2048 e4m3 NT scale-block",
                 "4096x7168x2048 e4m3 NT scale-block", "4096x4096x7168 e4m3 NT scale-block"}),
        // cuBLAS has no product of 16-bit and 8-bit inputs.
        feature("weights", kBaseline,
                {"1x14336x4096 bf16 b=i8 NT scale-b vs 1x14336x4096 bf16 NT",
                 "16x8192x8192 f16 b=i8 NT scale-b vs 16x8192x8192 f16 NT",
                 "16x7168x2048 bf16 b=e4m3 NT scale-block vs 16x7168x2048 bf16 NT",
                 "128x8192x8192 bf16 b=e4m3 NT scale-b vs 128x8192x8192 bf16 NT",
                 "2048x8192x8192 bf16 b=i8 NT scale-b vs 2048x8192x8192 bf16 NT"}),
        // Nor of f32 and a narrower type. Tensor cores take blocks of 32 only at the pace of a few rows.
        feature("mixed", kBaseline,
                {"2048x8192x4096 f32 b=bf16 NT vs 2048x8192x4096 NT",
                 "64x512x512x128 f32 b=f16 NT vs 64x512x512x128 NT",
                 "2048x4096x4096 e4m3 NT scale-32 vs 2048x4096x4096 e4m3 NT"}),
        feature("complex", kBestPeer,
                {"2048x2048x2048 c64", "2048x2048x2048 c128 NT", "1024x64x64x64 c64 TN",
                 "256x128x128x128 c128", "4096x1x4096 c64"}),
        feature("f32-output", kBestPeer,
                {"4096x4096x4096 bf16 c=f32 NT", "4096x4096x8192 bf16 c=f32 TN addend-c",
                 "64x32000x4096 bf16 c=f32 NT", "384x512x512x64 f16 c=f32 NT"}),
    };
}

}  // namespace bench
