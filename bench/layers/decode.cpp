// What each format's bytes mean, one weight at a time.
#include <cmath>

#include "layers/weights.hpp"
#include "shapes/element.hpp"

namespace bench::layers {
namespace {

double f16_at(const uint8_t* bytes) {
    return decode(BMM_F16, bytes).real();
}

int nibble(uint8_t byte, int64_t which) {
    return byte >> 4 * which & 15;
}

double e2m1(int code) {
    constexpr double kMagnitudes[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
    return code < 8 ? kMagnitudes[code] : -kMagnitudes[code - 8];
}

double e8m0(uint8_t code) {
    return std::ldexp(1, code - 127);
}

// Of 32 weights, whose first half is in the low nibbles.
int split_nibble(const uint8_t* codes, int64_t i) {
    return nibble(codes[i % 16], i / 16);
}

int five_bits(const uint8_t* top_bits, int64_t i) {
    return split_nibble(top_bits + 4, i) | (top_bits[i / 8] >> i % 8 & 1) << 4;
}

// Q4_K and Q5_K have a six-bit scale and minimum for each 32 weights.
double k_quant(const uint8_t* block, const uint8_t* codes, int top_bit, int64_t i) {
    const uint8_t* fields = block + 4;
    const int64_t part = i / 32;
    const auto field = [&](int64_t which) {
        if (part < 4) return fields[part + 4 * which] & 63;
        return nibble(fields[part + 4], which) | fields[part - 4 + 4 * which] >> 6 << 4;
    };
    const int code = nibble(codes[i / 64 * 32 + i % 32], part % 2) | top_bit << 4;
    return f16_at(block) * field(0) * code - f16_at(block + 2) * field(1);
}

double q6_k(const uint8_t* block, int64_t i) {
    const int64_t half = i / 128, place = i % 128;
    const int low = nibble(block[64 * half + place % 64], place / 64);
    const int high = block[128 + 32 * half + place % 32] >> place / 32 * 2 & 3;
    return f16_at(block + 208) * static_cast<int8_t>(block[192 + i / 16]) * ((low | high << 4) - 32);
}

double gguf_weight(Gguf type, const uint8_t* block, int64_t i) {
    switch (type) {
        case kQ4_0: return f16_at(block) * (split_nibble(block + 2, i) - 8);
        case kQ4_1: return f16_at(block) * split_nibble(block + 4, i) + f16_at(block + 2);
        case kQ5_0: return f16_at(block) * (five_bits(block + 2, i) - 16);
        case kQ5_1: return f16_at(block) * five_bits(block + 4, i) + f16_at(block + 2);
        case kQ8_0: return f16_at(block) * static_cast<int8_t>(block[2 + i]);
        case kQ4_K: return k_quant(block, block + 16, 0, i);
        case kQ5_K: return k_quant(block, block + 48, block[16 + i % 32] >> i / 32 & 1, i);
        case kQ6_K: return q6_k(block, i);
        case kMxfp4: return e8m0(block[0]) * e2m1(split_nibble(block + 1, i));
    }
    return NAN;
}

double code_at(const Kind& kind, const uint8_t* row, int64_t term) {
    if (kind.is_gguf()) {
        const GgufBlock block = gguf_block(kind.gguf());
        return gguf_weight(kind.gguf(), row + term / block.terms * block.bytes, term % block.terms);
    }
    if (!kind.has_nibbles()) return decode(kind.codes, row + kind.row_bytes(term)).real();
    const int code = nibble(row[term / 2], term % 2);
    return kind.format == BMM_WEIGHTS_E2M1 ? e2m1(code) : code;
}

}  // namespace

double decode_scale(const Kind& kind, const Weights& weights, int64_t index) {
    const uint8_t* scale = weights.scales.data() + index * kind.scale_bytes();
    return kind.scales == BMM_F8E8M0 ? e8m0(*scale) : decode(kind.scales, scale).real();
}

std::vector<double> decode_column(const Kind& kind, const Weights& weights, int64_t column) {
    const int64_t k = weights.layer.k, group = kind.group == 0 ? k : kind.group;
    const uint8_t* row = weights.codes.data() + column * kind.row_bytes(k);
    std::vector<double> values(k);
    double scale = 1, zero = kind.format == BMM_WEIGHTS_U4 ? 8 : 0;
    for (int64_t term = 0; term < k; ++term) {
        if (kind.scales != 0 && term % group == 0) {
            const int64_t index = column * kind.groups(k) + term / group;
            scale = decode_scale(kind, weights, index);
            if (kind.has_zeros) zero = weights.zeros.data()[index];
        }
        values[term] = scale * (code_at(kind, row, term) - zero);
    }
    return values;
}

}  // namespace bench::layers
