#include "harness/gguf.hpp"

#include <algorithm>

namespace conformance {
namespace {

constexpr int kQ6KScalesAt = 192;

double half_at(const uint8_t* bytes) {
    return decode(BMM_F16, bytes).real();
}

int signed_at(const uint8_t* byte) {
    return *byte < 128 ? *byte : *byte - 256;
}

// `run` bytes hold `run` terms in their low nibbles, then as many in their high ones.
int nibble(const uint8_t* bytes, int term, int run) {
    return bytes[term / (2 * run) * run + term % run] >> (term / run % 2 * 4) & 15;
}

// Four bytes of fifth bits, then the nibbles.
int five_bits(const uint8_t* bytes, int term) {
    return (bytes[term / 8] >> term % 8 & 1) << 4 | nibble(bytes + 4, term, 16);
}

// Q4_K and Q5_K give each 32 terms a multiplier of the scale and one of the offset, of six bits each.
double k_quant(const uint8_t* block, int term, int code) {
    const uint8_t* bits = block + 4;
    const int group = term / 32;
    const int scale = group < 4 ? bits[group] & 63 : (bits[group + 4] & 15) | (bits[group - 4] >> 6) << 4;
    const int offset = group < 4 ? bits[group + 4] & 63 : bits[group + 4] >> 4 | (bits[group] >> 6) << 4;
    return half_at(block) * scale * code - half_at(block + 2) * offset;
}

double q6_k(const uint8_t* block, int term) {
    const int top = block[128 + term / 128 * 32 + term % 32] >> (term % 128 / 32 * 2) & 3;
    return half_at(block + 208) * signed_at(block + kQ6KScalesAt + term / 16) *
           ((top << 4 | nibble(block, term, 64)) - 32);
}

void shrink_wide_fields(const GgufType& type, Random& random, uint8_t* block) {
    const auto small = [&] { return static_cast<uint8_t>(random.between(-3, 3)); };
    if (type.format == kQ80) std::generate_n(block + 2, 32, small);
    if (type.format == kQ6K) std::generate_n(block + kQ6KScalesAt, 16, small);
    if (type.format == kQ4K || type.format == kQ5K) {
        for (int i = 0; i < 12; ++i) block[4 + i] &= i < 8 ? 0x03 : 0x33;
    }
}

}  // namespace

const GgufType* gguf_type_of(bmm_weight_format format) {
    for (const GgufType& type : kGgufTypes) {
        if (type.format == format) return &type;
    }
    return nullptr;
}

double e2m1_value(int code) {
    const int exponent = code >> 1 & 3;
    const double mantissa = code % 2 * 0.5,
                 magnitude = exponent == 0 ? mantissa : std::ldexp(1 + mantissa, exponent - 1);
    return code < 8 ? magnitude : -magnitude;
}

double gguf_weight(const GgufType& type, const uint8_t* block, int term) {
    switch (type.format) {
        case kQ40: return half_at(block) * (nibble(block + 2, term, 16) - 8);
        case kQ41: return half_at(block) * nibble(block + 4, term, 16) + half_at(block + 2);
        case kQ50: return half_at(block) * (five_bits(block + 2, term) - 16);
        case kQ51: return half_at(block) * five_bits(block + 4, term) + half_at(block + 2);
        case kQ80: return half_at(block) * signed_at(block + 2 + term);
        case kQ4K: return k_quant(block, term, nibble(block + 16, term, 32));
        case kQ5K:
            return k_quant(block, term,
                           (block[16 + term % 32] >> term / 32 & 1) << 4 | nibble(block + 48, term, 32));
        case kQ6K: return q6_k(block, term);
        // Unlike e8m0, ggml has no NaN: 255 is one more exponent.
        default: return std::ldexp(e2m1_value(nibble(block + 1, term, 16)), block[0] - 127);
    }
}

void draw_gguf_block(const GgufType& type, Random& random, bool exact, uint8_t* block) {
    std::generate_n(block, type.bytes, [&] { return static_cast<uint8_t>(random.bits()); });
    if (exact) shrink_wide_fields(type, random, block);
    const auto scale = [&] {
        return exact ? random.among({0.5, 1.0, -1.0}) : random.uniform(-2, 2) * type.unit;
    };
    if (type.format == kMxfp4) return encode(BMM_F8E8M0, std::abs(scale()), block);
    // Quantisers give a block of equal weights a scale of 0.
    encode(BMM_F16, random.one_in(16) ? 0 : scale(), block + type.scale_at);
    if (type.has_offset) encode(BMM_F16, 8 * scale(), block + 2);
}

}  // namespace conformance
