// Readers turn a step of a panel into vectors of cells, for one kind of arithmetic. A reader is made for each
// block. Its cell(step, v, part, c) is cell c of the step, for vector `part` of a panel, which is the tile's
// vector v.
#pragma once

#include "cpu/tiles/columns.hpp"
#include "cpu/tiles/conversions.hpp"
#include "cpu/tiles/weight_contract.hpp"

namespace bmm::cpu::BMM_ISA {

constexpr int kVectorsInPanel = kPanelColumns / kLanes<float>;

// The numbers of later strips are too few for the hardware to notice, so they are fetched this many bytes
// ahead.
constexpr int kNumbersLead = 512;

// Prefetching into L1 loses a tenth of the memory rate on Zen 4.
BMM_INLINE void fetch_to_l2(const char* line) {
    __builtin_prefetch(line, 0, 2);
}

BMM_INLINE Words load_cells(const char* step, int part) {
    return load<Words>(step + part * kVectorBytes);
}

BMM_INLINE Floats numbers_at(const float* numbers, int block, int v) {
    return load<Floats>(numbers + block * kMostGroupColumns + v * kLanes<float>);
}

// ---- Integer codes. Each gives a step's terms four at a time, in the bits kMask of a lane's bytes. ----

struct ByteCodes {
    static constexpr int kQuads = 1;
    static constexpr uint32_t kMask = 0xff;
    static BMM_INLINE Words quad(Words cells, int /*index*/) { return cells; }
};

struct NibbleCodes {
    static constexpr int kQuads = 2;
    static constexpr uint32_t kMask = 0x0f;
    static BMM_INLINE Words quad(Words cells, int index) { return index == 0 ? cells : cells >> 4; }
};

struct Fp4Codes {
    static constexpr int kQuads = 2;
    static constexpr uint32_t kMask = 0xff;
    static BMM_INLINE Words quad(Words cells, int index) {
        constexpr auto kTable = []<int... kLane>(std::integer_sequence<int, kLane...>) {
            return Octets{static_cast<uint8_t>(doubled_fp4(kLane % 16) + kFp4Bias)...};
        }(std::make_integer_sequence<int, kVectorBytes>{});
        return (Words)look_up(kTable, (Octets)(NibbleCodes::quad(cells, index) & 0x0f0f0f0f));
    }
};

// ---- Readers ----

struct StatelessReader {
    BMM_INLINE StatelessReader(const WeightRun& /*run*/, int /*block*/) {}
};

struct ReadyCells : StatelessReader {
    using StatelessReader::StatelessReader;
    static constexpr int kCells = 1;
    static BMM_INLINE Words cell(const char* step, int /*v*/, int part, int /*c*/) {
        return load_cells(step, part);
    }
};

// kFlip is 0x80 for an instruction that takes signed bytes.
template <class Codes, uint32_t kFlip>
struct AsBytes : StatelessReader {
    using StatelessReader::StatelessReader;
    static constexpr int kCells = Codes::kQuads;
    static BMM_INLINE Words cell(const char* step, int /*v*/, int part, int c) {
        return (Codes::quad(load_cells(step, part), c) & Codes::kMask * 0x01010101) ^ kFlip * 0x01010101;
    }
};

// The cells are terms 0 and 2, and then 1 and 3.
template <class Codes>
struct AsShorts : StatelessReader {
    using StatelessReader::StatelessReader;
    static constexpr int kCells = 2 * Codes::kQuads;
    static BMM_INLINE Words cell(const char* step, int /*v*/, int part, int c) {
        const Words cells = load_cells(step, part);
        if constexpr (std::is_same_v<Codes, NibbleCodes>)
            return cells >> (c % 2 * 8 + c / 2 * 4) & 0x000f000f;
        const Words quad = Codes::quad(cells, c / 2);
        return c % 2 == 0 ? quad & 0x00ff00ff : (Words)((Vector<uint16_t>)quad >> 8);
    }
};

// A code is masked where it lies, under the exponent of an f32 that gives its lowest bit the value 1. Taking
// that f32's leading one off again takes the zero point off too, so a term costs two operations.
template <class Codes>
class AsFloats {
public:
    static constexpr int kCells = 4 * Codes::kQuads;

    BMM_INLINE AsFloats(const WeightRun& run, int /*block*/) : zero_(run.zero) {}

    BMM_INLINE Words cell(const char* step, int /*v*/, int part, int c) const {
        constexpr bool kInPlace = std::is_same_v<Codes, NibbleCodes>;
        const Words cells = load_cells(step, part), word = kInPlace ? cells : Codes::quad(cells, c / 4);
        const int bit = c % 2 * 8 + (kInPlace ? c / 4 * 4 : 0);
        const uint32_t leading_one = (127U + 23 - bit) << 23;
        Words any_exponent = (c % 4 < 2 ? word : word >> 16) | 0xffff0000;
        keep_in_register(any_exponent);  // or the compiler masks first, and needs an OR for each term
        const auto code = (Floats)(any_exponent & (leading_one | Codes::kMask << bit));
        return (Words)(code - (bits_as<float>(leading_one) + zero_));
    }

private:
    float zero_;
};

// With 16 lanes, one permutation finds the value of any 4-bit code.
template <bool kIsFp4>
class LookedUpFloats {
public:
    static constexpr int kCells = 8;

    BMM_INLINE LookedUpFloats(const WeightRun& run, int /*block*/) {
        constexpr auto kValues = []<int... kCode>(std::integer_sequence<int, kCode...>) {
            return Floats{static_cast<float>(kIsFp4 ? doubled_fp4(kCode) + kFp4Bias : kCode)...};
        }(std::make_integer_sequence<int, kLanes<float>>{});
        values_ = kValues - run.zero;
    }

    BMM_INLINE Words cell(const char* step, int /*v*/, int part, int c) const {
        return (Words)pick_words((Ints)values_, (Ints)(load_cells(step, part) >> (c % 4 * 8 + c / 4 * 4)));
    }

private:
    Floats values_;
};

template <class Stored>
struct ConvertedFloats : StatelessReader {
    using StatelessReader::StatelessReader;
    static constexpr int kCells = 4 / sizeof(Stored);
    static BMM_INLINE Words cell(const char* step, int /*v*/, int part, int c) {
        if constexpr (std::is_same_v<Stored, BFloat16>) {
            return c == 0 ? load_cells(step, part) & 0xffff0000 : load_cells(step, part) << 16;
        } else {
            return (Words)load_as<float, Stored>(step +
                                                 (c * kPanelColumns + part * kLanes<float>)*sizeof(Stored));
        }
    }
};

// Offsets and zero points go into each weight, since taking them off the sums would cancel.
template <class Reader>
class Affine {
public:
    static constexpr int kCells = Reader::kCells;

    BMM_INLINE Affine(const WeightRun& run, int block)
        : reader_(run, block),
          slopes_(run.slopes + block * kMostGroupColumns),
          offsets_(run.offsets + block * kMostGroupColumns) {}

    BMM_INLINE Words cell(const char* step, int v, int part, int c) const {
        return (Words)multiply_add((Floats)reader_.cell(step, v, part, c),
                                   load<Floats>(slopes_ + v * kLanes<float>),
                                   load<Floats>(offsets_ + v * kLanes<float>));
    }

private:
    Reader reader_;
    const float *slopes_, *offsets_;
};

}  // namespace bmm::cpu::BMM_ISA
