// The kinds of weights: how a checkpoint stores each, and what it is multiplied with.
#pragma once

#include <bmm/bmm.h>

#include <cstdint>
#include <span>
#include <string_view>

namespace bench::layers {

// GGUF's numbers for its types.
enum Gguf : int32_t {
    kQ4_0 = 2,
    kQ4_1 = 3,
    kQ5_0 = 6,
    kQ5_1 = 7,
    kQ8_0 = 8,
    kQ4_K = 12,
    kQ5_K = 13,
    kQ6_K = 14,
    kMxfp4 = 39
};

struct GgufBlock {
    int64_t terms, bytes;
    int64_t first_factor, f16_factors;  // where its f16 scale and offset lie
};
GgufBlock gguf_block(Gguf type);

// What libbmm is given. The peers always pack.
enum class Storage : uint8_t { kPacked, kContiguousK, kContiguousN };

struct Kind {
    std::string_view name;
    bmm_weight_format format = BMM_WEIGHTS_DENSE;
    bmm_dtype codes = BMM_U8;
    bmm_dtype scales = 0;    // 0 if it has no tensor of them
    int64_t group = 0;       // the terms that share a scale; 0 means all of k
    bool has_zeros = false;  // in u8, one for each scale
    bmm_dtype input = BMM_F32, output = BMM_F32;
    Storage storage = Storage::kPacked;
    std::string_view twin{};  // the same arithmetic in the form that other peers read

    bool is_gguf() const { return format >= BMM_WEIGHTS_GGUF; }
    Gguf gguf() const { return static_cast<Gguf>(format - BMM_WEIGHTS_GGUF); }
    bool has_nibbles() const { return format == BMM_WEIGHTS_U4 || format == BMM_WEIGHTS_E2M1; }
    // Whether BMM_PRECISION_INT8 and INT16 apply.
    bool may_round_input() const { return is_gguf() || scales != 0; }
    int64_t k_multiple() const { return is_gguf() ? gguf_block(gguf()).terms : 1; }
    int64_t groups(int64_t k) const { return scales == 0 ? 0 : group == 0 ? 1 : (k + group - 1) / group; }
    int64_t row_bytes(int64_t k) const;
    int64_t scale_bytes() const;
    // Of a layer's codes, scales and zero points.
    int64_t bytes(int64_t n, int64_t k) const {
        return n * (row_bytes(k) + groups(k) * (scale_bytes() + (has_zeros ? 1 : 0)));
    }
};

std::span<const Kind> all_kinds();
// Throws std::invalid_argument, naming the kinds, if there is none.
const Kind& kind_named(std::string_view name);

}  // namespace bench::layers
