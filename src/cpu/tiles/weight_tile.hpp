// The tile for weights in panels, from one row up:
//
//                  panel      panel      panel      panel
//                [ cells  ] [ cells  ] [ cells  ] [ cells  ]     a reader widens each step's codes
//     A  cell -> [  sums  ] [  sums  ] [  sums  ] [  sums  ]     a cell of A is broadcast
//        cell -> [  sums  ] [  sums  ] [  sums  ] [  sums  ]
//                    |  after each block, times its scales
//                    v
//                [ totals                                 ]
//
// Each lane is one column, so nothing is shuffled or added across lanes.
#pragma once

#include "cpu/tiles/weight_readers.hpp"

namespace bmm::cpu::BMM_ISA {

// `Arithmetic` has a vector type Sum, kTermBytes, kPanels, and step(a, cells, sum). One that sums integers
// also has widened(sum), which gives i32. With step_by_lane<lane>(a, cells, sum), nothing is broadcast.
template <class Arithmetic, class Reader, int kRows, int kPanels, bool kFetches = true>
class WeightTile {
public:
    static void run(const WeightRun& run) {
        const char *a = run.a, *codes = run.codes, *fetch = run.fetch;
        const int64_t stride = run.panel_stride, fetch_stride = run.fetch_panel_stride,
                      fetch_step = run.fetch_step;
        [[maybe_unused]] const char* next_band = a + kRows * kRowBytes;
        const auto fetch_ahead = [&]() __attribute__((always_inline)) {
            if constexpr (kFetches) {
                BMM_UNROLL for (int p = 0; p < kPanels; ++p) fetch_to_l2(fetch + p * fetch_stride);
                fetch = opaque(fetch + fetch_step);
            }
            if constexpr (kFetchesNextBand) {
                fetch_to_l2(next_band);
                next_band = opaque(next_band + kRows * Reader::kCells * kCellBytes);
            }
        };
        Totals totals(run.totals);
        int left = run.steps, block = 0;
        do {
            WeightTile tile(run, block);
            const Reader reader(run, block);
            const char* const end =
                codes + (left < run.steps_in_block ? left : run.steps_in_block) * kStepBytes;
            if constexpr (kTakesLanes) {
                for (; end - codes >= kStepsInVectors * kStepBytes;
                     codes = opaque(codes + kStepsInVectors * kStepBytes)) {
                    BMM_UNROLL for (int step = 0; step < kStepsInVectors; ++step) fetch_ahead();
                    tile.add_by_lanes(reader, a, codes, stride);
                    a = opaque(a + kStepsInVectors * Reader::kCells * kCellBytes);
                }
            }
            if (!kTakesLanes || (kStepsInVectors > 1 && codes != end)) {
                do {
                    fetch_ahead();
                    BMM_UNROLL for (int c = 0; c < Reader::kCells; ++c)
                        tile.add_cells(reader, a, codes, stride, c);
                    a = opaque(a + Reader::kCells * kCellBytes);
                    codes = opaque(codes + kStepBytes);
                } while (codes != end);
            }
            tile.end_loop();
            if constexpr (kSumsIntegers) {
                // An exact sum has one block in a strip.
                if (run.scales == nullptr) [[unlikely]]
                    return tile.add_exactly(run.totals);
                tile.add_integers(run, block, totals);
            } else {
                tile.add_floats(run, block, totals);
            }
            ++block;
        } while ((left -= run.steps_in_block) > 0);
        totals.write();
    }

    // Ends a block that a matrix unit has summed. sum_at(row, v) gives a vector of its sums.
    template <class SumAt>
    static BMM_INLINE void add_block(const WeightRun& run, int block, SumAt sum_at) {
        WeightTile tile(run, block);
        BMM_UNROLL for (int i = 0; i < kCount; ++i) tile.sums_[i] = sum_at(i / kVectors, i % kVectors);
        Totals totals(run.totals);
        if constexpr (kSumsIntegers) {
            if (run.scales == nullptr) return tile.add_exactly(run.totals);
            tile.add_integers(run, block, totals);
        } else {
            tile.add_floats(run, block, totals);
        }
        totals.write();
    }

private:
    using Sum = typename Arithmetic::Sum;
    static constexpr int kVectors = kPanels * kVectorsInPanel, kCount = kRows * kVectors, kCellBytes = 4;
    static constexpr int kRowBytes = kStripTerms * Arithmetic::kTermBytes;
    static constexpr bool kSumsIntegers = requires { Arithmetic::widened(Sum{}); };
    // Many rows of floats outgrow L2, and a row's strip is too short for the hardware to follow.
    static constexpr bool kFetchesNextBand = !kSumsIntegers && kRows * kVectors >= 24;
    static constexpr bool kTakesLanes =
        requires { Arithmetic::template step_by_lane<0>(Words{}, Words{}, Sum{}); };
    // That take whole vectors of A's cells.
    static constexpr int kStepsInVectors = ceil_div(kLanes<uint32_t>, Reader::kCells);

    static BMM_INLINE char* total_at(char* totals, int i) {
        return totals + i / kVectors * kMostGroupColumns * sizeof(float) + i % kVectors * kVectorBytes;
    }

    // They stay in registers for the whole strip if there are enough.
    class Totals {
    public:
        BMM_INLINE explicit Totals(char* memory) : memory_(memory) {
            if constexpr (kAreHeld) {
                BMM_UNROLL for (int i = 0; i < kCount; ++i) held_[i] = load<Floats>(total_at(memory_, i));
            }
        }
        BMM_INLINE void add_product(int i, Floats left, Floats right) {
            if constexpr (kAreHeld) {
                held_[i] = multiply_add(left, right, held_[i]);
            } else {
                store(total_at(memory_, i), multiply_add(left, right, load<Floats>(total_at(memory_, i))));
            }
        }
        BMM_INLINE void write() const {
            if constexpr (kAreHeld) {
                BMM_UNROLL for (int i = 0; i < kCount; ++i) store(total_at(memory_, i), held_[i]);
            }
        }

    private:
        static constexpr bool kAreHeld = 2 * kCount <= kRegisters - 8;

        char* memory_;
        Floats held_[kAreHeld ? kCount : 1];
    };

    BMM_INLINE WeightTile(const WeightRun& run, int block) {
        const int32_t* start = run.of_a.starts + (kSumsIntegers ? block : 0);
        BMM_UNROLL for (int row = 0; row < kRows; ++row) {
            Sum first = -Sum{};
            if constexpr (kSumsIntegers) {
                first = (Sum)splat<Ints>(*start);
                start = opaque(start + run.blocks);
            }
            BMM_UNROLL for (int v = 0; v < kVectors; ++v) sums_[row * kVectors + v] = first;
        }
    }

    BMM_INLINE void add_cells(const Reader& reader, const char* a, const char* codes, int64_t stride, int c) {
        const auto of_row = [&](int row) __attribute__((always_inline)) {
            return splat<Words>(load<uint32_t>(a + row * kRowBytes + c * kCellBytes));
        };
        const auto of_columns = [&](int v) __attribute__((always_inline)) {
            return reader.cell(codes + v / kVectorsInPanel * stride, v, v % kVectorsInPanel, c);
        };
        // Without the barriers on sums, the compiler reorders integer additions and runs out of registers.
        const auto add = [&](int i, Words broadcast, Words cells) __attribute__((always_inline)) {
            Sum sum = Arithmetic::step(broadcast, cells, sums_[i]);
            if constexpr (kSumsIntegers && Reader::kCells > 1) keep_in_register(sum);
            sums_[i] = sum;
        };
        if constexpr (kRows == 1) {
            const Words broadcast = of_row(0);
            BMM_UNROLL for (int v = 0; v < kVectors; ++v) add(v, broadcast, of_columns(v));
        } else {
            Words held[kVectors];
            BMM_UNROLL for (int v = 0; v < kVectors; ++v) {
                Words cells = of_columns(v);
                keep_in_register(cells);
                held[v] = cells;
            }
            BMM_UNROLL for (int row = 0; row < kRows; ++row) {
                Words broadcast = of_row(row);
                keep_in_register(broadcast);
                BMM_UNROLL for (int v = 0; v < kVectors; ++v) add(row * kVectors + v, broadcast, held[v]);
            }
        }
    }

    // Holds a vector of each row's cells, and streams the panel's through one register.
    BMM_INLINE void add_by_lanes(const Reader& reader, const char* a, const char* codes, int64_t stride) {
        Words rows[kRows];
        for_each_constant<kStepsInVectors * Reader::kCells>([&]<int kCell>() __attribute__((always_inline)) {
            constexpr int kLane = kCell % kLanes<uint32_t>;
            if constexpr (kLane == 0) {
                BMM_UNROLL for (int row = 0; row < kRows; ++row) rows[row] =
                    load<Words>(a + row * kRowBytes + kCell * kCellBytes);
            }
            const char* const step = codes + kCell / Reader::kCells * kStepBytes;
            BMM_UNROLL for (int v = 0; v < kVectors; ++v) {
                const Words cells = reader.cell(step + v / kVectorsInPanel * stride, v, v % kVectorsInPanel,
                                                kCell % Reader::kCells);
                BMM_UNROLL for (int row = 0; row < kRows; ++row) {
                    Sum& sum = sums_[row * kVectors + v];
                    sum = Arithmetic::template step_by_lane<kLane>(rows[row], cells, sum);
                }
            }
        });
    }

    // With several later uses of a sum in sight, g++ copies it twice in every step.
    BMM_INLINE void end_loop() {
        BMM_UNROLL for (int i = 0; i < kCount; ++i) {
            Sum sum = sums_[i];
            keep_in_register(sum);
            sums_[i] = sum;
        }
    }

    static BMM_INLINE void load_scales(const WeightRun& run, int block, Floats (&scales)[kVectors]) {
        if (run.half_scales == nullptr) {
            BMM_UNROLL for (int v = 0; v < kVectors; ++v) scales[v] = numbers_at(run.scales, block, v);
            return;
        }
        const char* halves = run.half_scales + block * kPanelColumns * sizeof(Half);
        BMM_UNROLL for (int p = 0; p < kPanels; ++p, halves += run.half_scales_stride) {
            if constexpr (kFetches) fetch_to_l2(halves + kNumbersLead);
            BMM_UNROLL for (int part = 0; part < kVectorsInPanel; ++part) scales[p * kVectorsInPanel + part] =
                load_as<float, Half>(halves + part * sizeof(Shorts));
        }
    }

    BMM_INLINE void add_floats(const WeightRun& run, int block, Totals& totals) const {
        Floats scales[kVectors];
        load_scales(run, block, scales);
        BMM_UNROLL for (int i = 0; i < kCount; ++i) totals.add_product(i, sums_[i], scales[i % kVectors]);
    }

    BMM_INLINE void add_exactly(char* totals) const {
        BMM_UNROLL for (int i = 0; i < kCount; ++i)
            store(total_at(totals, i), load<Words>(total_at(totals, i)) + Arithmetic::widened(sums_[i]));
    }

    // Calls add(i, sum, A's scale, A's sum) for each of the tile's sums.
    template <class Add>
    BMM_INLINE void for_each_sum(const WeightRun& run, int block, Add add) const {
        const float* scale = run.of_a.scales + block;
        const int64_t blocks = run.blocks, to_sums = run.of_a.sums - run.of_a.scales;
        BMM_UNROLL for (int row = 0; row < kRows; ++row, scale = opaque(scale + blocks)) {
            const Floats of_row = splat<Floats>(*scale), sum_of_row = splat<Floats>(scale[to_sums]);
            BMM_UNROLL for (int i = row * kVectors; i < (row + 1) * kVectors; ++i) add(
                i, __builtin_convertvector((Ints)Arithmetic::widened(sums_[i]), Floats), of_row, sum_of_row);
        }
    }

    // A's scale comes first, which gives the sum that unrounded terms would. The share of a zero point or an
    // offset is rounded as the sum's is, so that weights of exactly 0 give exactly 0.
    BMM_INLINE void add_integers(const WeightRun& run, int block, Totals& totals) const {
        Floats scales[kVectors];
        load_scales(run, block, scales);
        if (const float* const zeros = run.zeros) {
            for_each_sum(
                run, block,
                [&](int i, Floats sum, Floats of_row, Floats sum_of_row) __attribute__((always_inline)) {
                    totals.add_product(i,
                                       (sum - numbers_at(zeros, block, i % kVectors) * sum_of_row) * of_row,
                                       scales[i % kVectors]);
                });
        } else if (const float* const offsets = run.offsets) {
            for_each_sum(
                run, block,
                [&](int i, Floats sum, Floats of_row, Floats sum_of_row) __attribute__((always_inline)) {
                    totals.add_product(
                        i, sum * scales[i % kVectors] + numbers_at(offsets, block, i % kVectors) * sum_of_row,
                        of_row);
                });
        } else {
            for_each_sum(run, block,
                         [&](int i, Floats sum, Floats of_row, Floats /*sum_of_row*/) __attribute__((
                             always_inline)) { totals.add_product(i, sum * of_row, scales[i % kVectors]); });
        }
    }

    Sum sums_[kCount];
};

// Each panel's codes are fetched from a little ahead, since this may be the first to read them.
template <class Reader>
void widen_panels(const WeightRun& run, int panels, char* to, int64_t to_stride) {
    const int steps = run.steps, steps_in_block = run.steps_in_block;
    for (int p = 0; p < panels; ++p) {
        const char* codes = run.codes + p * run.panel_stride;
        char* cells = to + p * to_stride;
        for (int block = 0, step = 0; step < steps; ++block) {
            const Reader reader(run, block);
            const int end = step + steps_in_block < steps ? step + steps_in_block : steps;
            for (; step < end; ++step, codes += kStepBytes, cells += Reader::kCells * kStepBytes) {
                Words widened[Reader::kCells * kVectorsInPanel];
                BMM_UNROLL for (int i = 0; i < Reader::kCells * kVectorsInPanel; ++i) {
                    const int part = i % kVectorsInPanel;
                    widened[i] = reader.cell(codes, p * kVectorsInPanel + part, part, i / kVectorsInPanel);
                }
                BMM_UNROLL for (int i = 0; i < Reader::kCells * kVectorsInPanel; ++i)
                    store(cells + i * kVectorBytes, widened[i]);
            }
        }
    }
}

// A band's sums, a step's cells and a broadcast fill the registers. Reading codes takes more of them.
constexpr int kOneRowPanels = (kVectorBytes == 16 && kRegisters == 32 ? 8 : 4) / kVectorsInPanel;
constexpr int kReadyRows = kRegisters == 32 || kVectorBytes == 32 ? 6 : 2;
constexpr int kReadingRows = kReadyRows == 6 ? 4 : 2;

template <class Arithmetic, class Reader, int kRows = kReadingRows>
consteval WeightTiles weight_tiles() {
    static_assert(kRows > 2 || kOneRowPanels == Arithmetic::kPanels, "a band of one row would be left over");
    WeightTiles tiles{kRows, {}, nullptr};
    [&]<int... kRow>(std::integer_sequence<int, kRow...>) {
        ((tiles.band[kRow] = WeightTile < Arithmetic, Reader, kRow + 1,
          kRow == 0 ? kOneRowPanels : Arithmetic::kPanels > ::run),
         ...);
    }(std::make_integer_sequence<int, kRows>{});
    if constexpr (!std::is_same_v<Reader, ReadyCells>) tiles.widen = widen_panels<Reader>;
    return tiles;
}

// A set that reads no codes yet.
template <class Arithmetic, int kRows = kReadyRows>
consteval WeightTileSet weight_tile_set(WeightArithmetic arithmetic, Extension extension, const char* suffix,
                                        double cycles) {
    WeightTileSet set{};
    set.arithmetic = arithmetic;
    set.suffix = suffix;
    set.extension = extension;
    set.term_bytes = Arithmetic::kTermBytes;
    set.most_block_terms = kStripTerms;
    set.cycles = cycles;
    set.panels = Arithmetic::kPanels;
    set.one_row_panels = kOneRowPanels;
    set.ready = weight_tiles<Arithmetic, ReadyCells, kRows>();
    set.ready_without_fetching = WeightTile<Arithmetic, ReadyCells, kRows, Arithmetic::kPanels, false>::run;
    return set;
}

consteval WeightTiles& tiles_for(WeightTiles (&all)[kCodesCount], Codes codes) {
    return all[static_cast<int>(codes)];
}

extern const WeightTileSet kFloatWeights, kBFloatWeights, kShortWeights, kExtendedShortWeights, kByteWeights,
    kExtendedByteWeights, kUnitByteWeights, kUnitBFloatWeights;
extern const WeightKernels kWeightKernels;
void add_scaled_dots(bmm_dtype type, const ScaledDots& job);

}  // namespace bmm::cpu::BMM_ISA
