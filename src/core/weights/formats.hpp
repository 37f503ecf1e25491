// The formats in which files store weights. Each is a description of its blocks, and a reader that hands one
// block's codes and numbers to the packer. docs/inference.md describes them.
#pragma once

#include "core/weights/layout.hpp"

namespace bmm::format {

// What a reader gives for a run of 32 terms: four terms in each word, a byte for each.
struct RunOfCodes {
    uint32_t words[kTermsInRun / 4];
};

struct PlaneFacts {
    bmm_dtype type = kNoType;
    int terms = 0;  // that share a number
};

struct GgufFacts {
    int number;
    const char* name;
    int terms, bytes;  // in a block
    Codes codes;
    float zero;
    PlaneFacts plane[kPlaneCount];
};

// Blocks are aligned only to a byte.
template <class T>
BMM_INLINE T read(const uint8_t* from) {
    T value;
    memcpy(&value, from, sizeof value);
    return value;
}

// The same bits of each of four bytes.
BMM_INLINE uint32_t field_of_each(const uint8_t* bytes, int first_bit, int bits) {
    return read<uint32_t>(bytes) >> first_bit & ((1U << bits) - 1) * 0x01010101U;
}

// Byte j has term j in its low nibble, and term j + 16 in its high one.
BMM_INLINE RunOfCodes split_nibbles(const uint8_t* bytes) {
    RunOfCodes run;
    for (int i = 0; i < 8; ++i) run.words[i] = field_of_each(bytes + i % 4 * 4, i / 4 * 4, 4);
    return run;
}

// Bit j of `tops` is term j's fifth bit.
BMM_INLINE RunOfCodes with_fifth_bits(RunOfCodes run, uint32_t tops) {
    for (int i = 0; i < 8; ++i) run.words[i] |= ((tops >> (4 * i) & 15) * 0x00204081U & 0x01010101U) << 4;
    return run;
}

// A reader calls to.codes(run, codes) for each run of its block, and to.number(role, index, value) for each
// of its numbers.
struct Q4_0 {
    static constexpr GgufFacts kFacts{2, "Q4_0", 32, 18, Codes::kNibble, 8, {{BMM_F16, 32}}};
    template <class Sink>
    static BMM_INLINE void read_block(const uint8_t* block, const Sink& to) {
        to.number(kScalePlane, 0, read<uint16_t>(block));
        to.codes(0, split_nibbles(block + 2));
    }
};

struct Q4_1 {
    static constexpr GgufFacts kFacts{
        3, "Q4_1", 32, 20, Codes::kNibble, 0, {{BMM_F16, 32}, {}, {}, {BMM_F16, 32}}};
    template <class Sink>
    static BMM_INLINE void read_block(const uint8_t* block, const Sink& to) {
        to.number(kScalePlane, 0, read<uint16_t>(block));
        to.number(kOffsetPlane, 0, read<uint16_t>(block + 2));
        to.codes(0, split_nibbles(block + 4));
    }
};

struct Q5_0 {
    static constexpr GgufFacts kFacts{6, "Q5_0", 32, 22, Codes::kByte, 16, {{BMM_F16, 32}}};
    template <class Sink>
    static BMM_INLINE void read_block(const uint8_t* block, const Sink& to) {
        to.number(kScalePlane, 0, read<uint16_t>(block));
        to.codes(0, with_fifth_bits(split_nibbles(block + 6), read<uint32_t>(block + 2)));
    }
};

struct Q5_1 {
    static constexpr GgufFacts kFacts{
        7, "Q5_1", 32, 24, Codes::kByte, 0, {{BMM_F16, 32}, {}, {}, {BMM_F16, 32}}};
    template <class Sink>
    static BMM_INLINE void read_block(const uint8_t* block, const Sink& to) {
        to.number(kScalePlane, 0, read<uint16_t>(block));
        to.number(kOffsetPlane, 0, read<uint16_t>(block + 2));
        to.codes(0, with_fifth_bits(split_nibbles(block + 8), read<uint32_t>(block + 4)));
    }
};

struct Q8_0 {
    static constexpr GgufFacts kFacts{8, "Q8_0", 32, 34, Codes::kByte, 128, {{BMM_F16, 32}}};
    template <class Sink>
    static BMM_INLINE void read_block(const uint8_t* block, const Sink& to) {
        to.number(kScalePlane, 0, read<uint16_t>(block));
        RunOfCodes run;
        for (int i = 0; i < 8; ++i) run.words[i] = read<uint32_t>(block + 2 + 4 * i) ^ 0x80808080U;
        to.codes(0, run);
    }
};

// Q4_K and Q5_K start with two f16, and then twelve bytes that hold two 6-bit factors for each run. The
// second f16 is subtracted, so its sign is turned. `tops` is null if codes have four bits.
template <class Sink>
BMM_INLINE void read_k_block(const uint8_t* block, const uint8_t* tops, const uint8_t* nibbles,
                             const Sink& to) {
    to.number(kScalePlane, 0, read<uint16_t>(block));
    to.number(kOffsetPlane, 0, static_cast<uint16_t>(read<uint16_t>(block + 2) ^ 0x8000));
    const uint8_t* const factors = block + 4;
    BMM_KEEP_LOOP
    for (int j = 0; j < 8; ++j) {
        const auto factor = [&](int which) {
            const uint8_t shared = factors[4 * which + j % 4];
            return static_cast<uint8_t>(j < 4 ? shared & 63
                                              : (factors[j + 4] >> (4 * which) & 15) | shared >> 6 << 4);
        };
        to.number(kScaleFactors, j, factor(0));
        to.number(kOffsetFactors, j, factor(1));
        RunOfCodes run;
        for (int i = 0; i < 8; ++i) {
            run.words[i] = field_of_each(nibbles + j / 2 * 32 + 4 * i, j % 2 * 4, 4);
            if (tops != nullptr) run.words[i] |= field_of_each(tops + 4 * i, j, 1) << 4;
        }
        to.codes(j, run);
    }
}

struct Q4_K {
    static constexpr GgufFacts kFacts{12,
                                      "Q4_K",
                                      256,
                                      144,
                                      Codes::kNibble,
                                      0,
                                      {{BMM_F16, 256}, {BMM_U8, 32}, {}, {BMM_F16, 256}, {BMM_U8, 32}}};
    template <class Sink>
    static BMM_INLINE void read_block(const uint8_t* block, const Sink& to) {
        read_k_block(block, nullptr, block + 16, to);
    }
};

struct Q5_K {
    static constexpr GgufFacts kFacts{13,
                                      "Q5_K",
                                      256,
                                      176,
                                      Codes::kByte,
                                      0,
                                      {{BMM_F16, 256}, {BMM_U8, 32}, {}, {BMM_F16, 256}, {BMM_U8, 32}}};
    template <class Sink>
    static BMM_INLINE void read_block(const uint8_t* block, const Sink& to) {
        read_k_block(block, block + 16, block + 48, to);
    }
};

struct Q6_K {
    static constexpr GgufFacts kFacts{14, "Q6_K", 256, 210, Codes::kByte, 32, {{BMM_F16, 256}, {BMM_I8, 16}}};
    template <class Sink>
    static BMM_INLINE void read_block(const uint8_t* block, const Sink& to) {
        to.number(kScalePlane, 0, read<uint16_t>(block + 208));
        BMM_KEEP_LOOP
        for (int j = 0; j < 8; ++j) {
            for (int half = 0; half < 2; ++half)
                to.number(kScaleFactors, 2 * j + half, block[192 + 2 * j + half]);
            const uint8_t *const nibbles = block + j / 4 * 64 + j % 2 * 32, *const tops =
                                                                                block + 128 + j / 4 * 32;
            RunOfCodes run;
            for (int i = 0; i < 8; ++i) {
                run.words[i] = field_of_each(nibbles + 4 * i, j % 4 / 2 * 4, 4) |
                               field_of_each(tops + 4 * i, j % 4 * 2, 2) << 4;
            }
            to.codes(j, run);
        }
    }
};

struct Mxfp4 {
    static constexpr GgufFacts kFacts{39, "MXFP4", 32, 17, Codes::kFp4, 0, {{BMM_F8E8M0, 32}}};
    template <class Sink>
    static BMM_INLINE void read_block(const uint8_t* block, const Sink& to) {
        to.number(kScalePlane, 0, block[0]);
        to.codes(0, split_nibbles(block + 1));
    }
};

// Calls action(Format{}) for each of GGUF's.
template <class Action>
BMM_INLINE void for_each_gguf_format(Action action) {
    action(Q4_0{});
    action(Q4_1{});
    action(Q5_0{});
    action(Q5_1{});
    action(Q8_0{});
    action(Q4_K{});
    action(Q5_K{});
    action(Q6_K{});
    action(Mxfp4{});
}

}  // namespace bmm::format
