// GGUF's block formats, decoded from their definitions and not by any code of the library's.
#pragma once

#include "harness/numbers.hpp"

namespace conformance {

enum : bmm_weight_format {
    kQ40 = BMM_WEIGHTS_GGUF + 2,
    kQ41 = BMM_WEIGHTS_GGUF + 3,
    kQ50 = BMM_WEIGHTS_GGUF + 6,
    kQ51 = BMM_WEIGHTS_GGUF + 7,
    kQ80 = BMM_WEIGHTS_GGUF + 8,
    kQ4K = BMM_WEIGHTS_GGUF + 12,
    kQ5K = BMM_WEIGHTS_GGUF + 13,
    kQ6K = BMM_WEIGHTS_GGUF + 14,
    kMxfp4 = BMM_WEIGHTS_GGUF + 39,
};

struct GgufType {
    bmm_weight_format format;
    const char* name;
    int64_t terms, bytes;  // of a block
    int scale_at;          // the byte at which its scale starts
    bool has_offset;       // a second f16 follows the scale
    double unit;           // a scale that makes weights about 1
};

inline constexpr std::array<GgufType, 9> kGgufTypes = {{
    {kQ40, "Q4_0", 32, 18, 0, false, 0x1p-3},
    {kQ41, "Q4_1", 32, 20, 0, true, 0x1p-3},
    {kQ50, "Q5_0", 32, 22, 0, false, 0x1p-4},
    {kQ51, "Q5_1", 32, 24, 0, true, 0x1p-4},
    {kQ80, "Q8_0", 32, 34, 0, false, 0x1p-7},
    {kQ4K, "Q4_K", 256, 144, 0, true, 0x1p-8},
    {kQ5K, "Q5_K", 256, 176, 0, true, 0x1p-9},
    {kQ6K, "Q6_K", 256, 210, 208, false, 0x1p-11},
    {kMxfp4, "MXFP4", 32, 17, 0, false, 0x1p-2},
}};

// Null for any other format.
const GgufType* gguf_type_of(bmm_weight_format format);

double e2m1_value(int code);

double gguf_weight(const GgufType& type, const uint8_t* block, int term);

// Random codes under finite scales. An exact block's weights have so few bits that f32 sums them without
// error.
void draw_gguf_block(const GgufType& type, Random& random, bool exact, uint8_t* block);

}  // namespace conformance
