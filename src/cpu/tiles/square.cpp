// Kernels for dense squares of 2 to 16, with the size fixed when they are compiled. Knowing where every
// element lies, they need no masks, and keep their lanes full in one of three ways:
//
//        items in a vector    [ item 0 | item 1 | ... ]          A and B are permuted for each term
//        rows in a vector     [ row 0 | row 1 | row 2 | - ]      the next store overwrites the spare lanes
//        vectors in a row     [ vector ][ vector ]               the last overlaps the one before it
//
// Their sums have the outer-product tile's order and bits.
#include "cpu/tiles/outer_tile.hpp"
#include "cpu/tiles/pass_contract.hpp"

namespace bmm::cpu::BMM_ISA {
namespace {

// Calls action.operator()<i>() for each i below kCount.
template <int kCount, class Action>
BMM_INLINE void unrolled(Action action) {
    [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) __attribute__((always_inline)) {
        (action.template operator()<kIndex>(), ...);
    }(std::make_integer_sequence<int, kCount>{});
}

constexpr int least(int left, int right) {
    return left < right ? left : right;
}

// For a vector of C's elements from a row's start, picks A's or B's element for one term. That term's first
// element is lane kFirst. Spare lanes repeat the first of the kUsed.
template <int kSize, int kFirst, int kUsed>
struct OfA {
    static constexpr int lane(int i, int /*lanes*/) { return kFirst + (i < kUsed ? i / kSize * kSize : 0); }
};
template <int kSize, int kFirst, int kUsed>
struct OfB {
    static constexpr int lane(int i, int lanes) {
        if (kUsed == kSize && kFirst == 0) return i;
        return kFirst + i % kSize +
               (i < kUsed && kSize * kSize <= lanes ? i / (kSize * kSize) * kSize * kSize : 0);
    }
};

template <class T, int kSize>
void items_in_vector(const TileRun& run, int64_t /*rows*/, const char* a, const char* b, char* c) {
    using V = Vector<T>;
    constexpr int kUsed = kLanes<T> / (kSize * kSize) * kSize * kSize, kStep = kUsed * sizeof(T);
    const Update update = run.update;
    const auto product = [&](V of_a, V of_b, V old) __attribute__((always_inline)) {
        V sum = -V{};
        unrolled<kSize>([&]<int kTerm>() __attribute__((always_inline)) {
            sum = multiply_add(shuffle<OfA<kSize, kTerm, kUsed>>(of_a, of_a),
                               shuffle<OfB<kSize, kTerm * kSize, kUsed>>(of_b, of_b), sum);
        });
        return updated(update, sum, [&] { return old; });
    };
    const auto some = [](const char* from, int64_t count) {
        return count >= kLanes<T> ? load<V>(from)
                                  : load_first(reinterpret_cast<const T*>(from), static_cast<int>(count));
    };
    // Spare lanes overwrite the start of the next C, so that is read first.
    int64_t left = run.steps.count * kSize * kSize;
    V old = update.adds ? some(c, left) : V{};
    for (; left >= kLanes<T>; left -= kUsed, a += kStep, b += kStep, c += kStep) {
        const V result = product(load<V>(a), load<V>(b), old);
        if (update.adds) old = some(c + kStep, left - kUsed);
        store(c, result);
    }
    if (left > 0)
        store_first(reinterpret_cast<T*>(c), static_cast<int>(left),
                    product(some(a, left), some(b, left), old));
}

// For a vector from element kFirst on, takes the elements of group kGroup from the second source.
template <int kFirst, int kInGroup, int kGroup>
struct FromGroup {
    static constexpr int lane(int i, int lanes) {
        return (kFirst + i) / kInGroup == kGroup ? lanes + (kFirst + i) % kInGroup : i;
    }
};

template <class T, int kSize>
class RowsInVector {
public:
    static void run(const TileRun& run, int64_t /*rows*/, const char* a, const char* b, char* c) {
        const TileSteps steps = run.steps;
        const Update update = run.update;
        for (int64_t left = steps.count; left > 0; --left, a += steps.a, b += steps.b, c += steps.c) {
            V sums[kGroups];
            unrolled<kSize>([&]<int kTerm>() __attribute__((always_inline)) { add_term<kTerm>(sums, a, b); });
            write(update, sums, c);
        }
    }

private:
    using V = Vector<T>;
    static constexpr int kCount = kSize * kSize, kInGroup = kLanes<T> / kSize * kSize,
                         kGroups = ceil_div(kCount, kInGroup);
    // A vector from any later element on would leave the item.
    static constexpr int kLastStart = kCount - kLanes<T>, kWholeGroups = kLastStart / kInGroup + 1;

    template <int kTerm>
    static BMM_INLINE void add_term(V (&sums)[kGroups], const char* a, const char* b) {
        constexpr int kStartOfB = least(kTerm * kSize, kLastStart);
        V of_b = load<V>(b + kStartOfB * sizeof(T));
        of_b = shuffle<OfB<kSize, kTerm * kSize - kStartOfB, kInGroup>>(of_b, of_b);
        keep_in_register(of_b);
        unrolled<kGroups>([&]<int kGroup>() __attribute__((always_inline)) {
            constexpr int kFirst = kGroup * kInGroup, kStart = least(kFirst, kLastStart),
                          kUsed = least(kInGroup, kCount - kFirst);
            V of_a;
            if constexpr (kUsed == kSize) {
                of_a = splat<V>(load<T>(a + (kFirst + kTerm) * sizeof(T)));
            } else {
                const V rows = load<V>(a + kStart * sizeof(T));
                of_a = shuffle<OfA<kSize, kFirst - kStart + kTerm, kUsed>>(rows, rows);
            }
            sums[kGroup] = kTerm == 0 ? of_a * of_b : multiply_add(of_a, of_b, sums[kGroup]);
        });
    }

    // The groups that cannot be stored whole are gathered into a vector that ends with the item.
    static BMM_INLINE void write(const Update& update, V (&sums)[kGroups], char* c) {
        constexpr int kStores = kWholeGroups + (kGroups > kWholeGroups ? 1 : 0);
        if constexpr (kStores > kWholeGroups) {
            V last = sums[kWholeGroups];
            unrolled<kGroups>([&]<int kGroup>() __attribute__((always_inline)) {
                if constexpr (kGroup + 1 >= kWholeGroups)
                    last = shuffle<FromGroup<kLastStart, kInGroup, kGroup>>(last, sums[kGroup]);
            });
            sums[kWholeGroups] = last;
        }
        const auto at = [c](int i) { return c + least(i * kInGroup, kLastStart) * sizeof(T); };
        if (update.scales || update.adds) [[unlikely]] {
            BMM_UNROLL for (int i = 0; i < kStores; ++i) sums[i] =
                updated(update, sums[i], [&] { return load<V>(at(i)); });
        }
        BMM_UNROLL for (int i = 0; i < kStores; ++i) store(at(i), sums[i]);
    }
};

template <class T, int kSize>
class VectorsInRow {
public:
    static void run(const TileRun& run, int64_t /*rows*/, const char* a, const char* b, char* c) {
        const TileSteps steps = run.steps;
        const Update update = run.update;
        for (int64_t left = steps.count; left > 0; --left, a += steps.a, b += steps.b, c += steps.c) {
            run_bands<kHeight + 1>(update, a, b, c, 0, kTallerRows);
            run_bands<kHeight>(update, a, b, c, kTallerRows, kSize);
        }
    }

private:
    using V = Vector<T>;
    static constexpr int kVectors = ceil_div(kSize, kLanes<T>);
    // One operand's vectors are held, and the other's pass through a register. So does a product that is not
    // fused.
    static constexpr int kFree = kRegisters - (kFuses ? 1 : 2), kRoomHoldingB = (kFree - kVectors) / kVectors,
                         kRoomHoldingA = kFree / (kVectors + 1);
    static constexpr bool kHoldsA = kRoomHoldingA > kRoomHoldingB;
    static constexpr int kBands = ceil_div(kSize, kHoldsA ? kRoomHoldingA : kRoomHoldingB),
                         kHeight = kSize / kBands, kTallerRows = kSize % kBands * (kHeight + 1);

    static constexpr int64_t offset(int row, int v) {
        return (row * kSize + least(v * kLanes<T>, kSize - kLanes<T>)) * int64_t{sizeof(T)};
    }

    template <int kRows>
    static BMM_INLINE void run_bands(const Update& update, const char* a, const char* b, char* c, int first,
                                     int end) {
        _Pragma("GCC unroll 1") for (int row = first; row < end; row += kRows)
            run_band<kRows>(update, a + offset(row, 0), opaque(b), c + offset(row, 0));
    }

    template <int kRows>
    static BMM_INLINE void run_band(const Update& update, const char* a, const char* b, char* c) {
        V sums[kRows][kVectors];
        const auto add_term = [&](bool is_first) __attribute__((always_inline)) {
            const auto fetch = [&](bool is_of_a, int i) __attribute__((always_inline)) {
                V value = is_of_a ? splat<V>(load<T>(a + offset(i, 0))) : load<V>(b + offset(0, i));
                keep_in_register(value);
                return value;
            };
            constexpr int kHeld = kHoldsA ? kRows : kVectors, kPassing = kHoldsA ? kVectors : kRows;
            V held[kHeld];
            BMM_UNROLL for (int h = 0; h < kHeld; ++h) held[h] = fetch(kHoldsA, h);
            BMM_UNROLL for (int p = 0; p < kPassing; ++p) {
                const V passing = fetch(!kHoldsA, p);
                BMM_UNROLL for (int h = 0; h < kHeld; ++h) {
                    V& sum = kHoldsA ? sums[h][p] : sums[p][h];
                    sum = is_first ? held[h] * passing : multiply_add(held[h], passing, sum);
                }
            }
            a = opaque(a + sizeof(T));
            b = opaque(b + offset(1, 0));
        };
        add_term(true);
        _Pragma("GCC unroll 1") for (int term = 1; term < kSize; ++term) add_term(false);
        if (update.scales || update.adds) [[unlikely]] {
            BMM_UNROLL for (int row = 0; row < kRows; ++row) {
                BMM_UNROLL for (int v = 0; v < kVectors; ++v) sums[row][v] =
                    updated(update, sums[row][v], [&] { return load<V>(c + offset(row, v)); });
            }
        }
        BMM_UNROLL for (int row = 0; row < kRows; ++row) {
            BMM_UNROLL for (int v = 0; v < kVectors; ++v) store(c + offset(row, v), sums[row][v]);
        }
    }
};

template <class T, int kSize>
constexpr BlockKernel kernel_for() {
    if constexpr (kSize * kSize < kLanes<T>) {
        return items_in_vector<T, kSize>;
    } else if constexpr (kSize <= kLanes<T>) {
        return RowsInVector<T, kSize>::run;
    } else {
        return VectorsInRow<T, kSize>::run;
    }
}

}  // namespace

BlockKernel square_kernel(bmm_dtype type, int64_t size) {
    return [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) {
        static constexpr BlockKernel kOfFloats[] = {kernel_for<float, kIndex + 2>()...},
                                     kOfDoubles[] = {kernel_for<double, kIndex + 2>()...};
        return (type == BMM_F32 ? kOfFloats : kOfDoubles)[size - 2];
    }(std::make_integer_sequence<int, kLargestSquare - 1>{});
}

}  // namespace bmm::cpu::BMM_ISA
