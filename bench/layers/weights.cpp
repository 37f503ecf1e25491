// Draws bits rather than values, since quantising real numbers would take longer than the race.
#include "layers/weights.hpp"

#include <bit>
#include <cstring>

#include "shapes/element.hpp"

namespace bench::layers {
namespace {

// SplitMix64: several times as fast as the standard's engines.
uint64_t next_word(uint64_t& state) {
    uint64_t word = state += 0x9E3779B97F4A7C15;
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9;
    word = (word ^ word >> 27) * 0x94D049BB133111EB;
    return word ^ word >> 31;
}

// Keeps each float of a word within four octaves of normal numbers.
struct BitPattern {
    uint64_t random, set, signs;
};

BitPattern pattern_for(bmm_dtype dtype) {
    constexpr uint64_t kEach8 = 0x0101010101010101, kEach16 = 0x0001000100010001, kEach32 = 0x100000001;
    switch (dtype) {
        case BMM_F32: return {0x01FFFFFF * kEach32, 0x3C000000 * kEach32, 0x80000000 * kEach32};
        case BMM_F16: return {0x0FFF * kEach16, 0x2000 * kEach16, 0x8000 * kEach16};
        case BMM_BF16: return {0x01FF * kEach16, 0x3C00 * kEach16, 0x8000 * kEach16};
        case BMM_F8E4M3: return {0x1F * kEach8, 0x20 * kEach8, 0x80 * kEach8};
        case BMM_F8E5M2: return {0x0F * kEach8, 0x30 * kEach8, 0x80 * kEach8};
        case BMM_F8E8M0: return {0x03 * kEach8, 0x78 * kEach8, 0};
        default: return {~uint64_t{0}, 0, 0};
    }
}

Bytes random_bytes(int64_t size, bmm_dtype dtype, bool is_signed, uint64_t& state) {
    const BitPattern pattern = pattern_for(dtype);
    const uint64_t random = pattern.random | (is_signed ? pattern.signs : 0);
    Bytes bytes(size);
    uint8_t* const data = bytes.data();
    uint64_t counter = next_word(state);
    for (int64_t at = 0; at < size; at += sizeof(uint64_t)) {
        const uint64_t word = (next_word(counter) & random) | pattern.set;
        std::memcpy(data + at, &word, sizeof word);
    }
    return bytes;
}

void tame_gguf_factors(Gguf type, const Bytes& codes) {
    const GgufBlock block = gguf_block(type);
    const auto tame = [](uint8_t& byte, bmm_dtype dtype, int shift) {
        const BitPattern pattern = pattern_for(dtype);
        byte = (byte & (pattern.random | pattern.signs) >> shift) | pattern.set >> shift;
    };
    for (uint8_t* at = codes.begin(); at < codes.end(); at += block.bytes) {
        if (type == kMxfp4) tame(at[0], BMM_F8E8M0, 0);
        for (int64_t i = 0; i < block.f16_factors; ++i) tame(at[block.first_factor + 2 * i + 1], BMM_F16, 8);
    }
}

}  // namespace

Weights random_weights(const Kind& kind, Layer layer, uint64_t seed) {
    const int64_t scales = layer.n * kind.groups(layer.k);
    Weights weights{layer, random_bytes(layer.n * kind.row_bytes(layer.k), kind.codes, true, seed),
                    random_bytes(scales * kind.scale_bytes(), kind.scales, false, seed),
                    random_bytes(kind.has_zeros ? scales : 0, BMM_U8, false, seed)};
    // Symmetric quantisers never give -128, and peers rely on that.
    if (kind.codes == BMM_I8 || kind.gguf() == kQ8_0) {
        for (uint8_t& code : weights.codes) code += code == 0x80 ? 1 : 0;
    }
    if (kind.is_gguf()) tame_gguf_factors(kind.gguf(), weights.codes);
    for (uint8_t& zero : weights.zeros) zero = kind.has_nibbles() ? 4 + zero % 8 : 112 + zero % 32;
    return weights;
}

Bytes random_input(bmm_dtype dtype, int64_t count, uint64_t seed) {
    if (is_integer_byte(dtype)) return random_bytes(count, dtype, true, seed);
    const int64_t size = element(dtype).bytes;
    Bytes bytes(count * size);
    for (uint8_t* at = bytes.begin(); at < bytes.end(); at += size) {
        const uint64_t word = next_word(seed);
        float sum = 0;
        for (int part = 0; part < 4; ++part) sum += static_cast<int16_t>(word >> 16 * part);
        const auto bits = std::bit_cast<uint32_t>(sum * (0.99F * kLargestInput / (4 << 15)));
        const auto upper_half = static_cast<uint16_t>(bits >> 16);
        if (dtype == BMM_BF16) {
            std::memcpy(at, &upper_half, sizeof upper_half);
        } else {
            std::memcpy(at, &bits, sizeof bits);
        }
    }
    return bytes;
}

}  // namespace bench::layers
