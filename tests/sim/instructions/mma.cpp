// mma.sync. A's registers alternate between its upper and lower 8 rows, then step along K; B's step along K.
#include <cmath>

#include "instructions/tensor_core.hpp"

namespace sim {
namespace {

struct Options {
    Kind a_kind, b_kind;
    uint8_t bits, halves, cores;  // halves of 8 rows; core matrices along K
    Sum sum;
};

// Operands: the registers of D, A, B and C.
struct Fragments {
    const Operand *d, *a, *b, *c;
    int per_tile;

    Fragments(const Instruction& instruction, const Options& options, Mask mask)
        : d(instruction.op), per_tile(options.sum == Sum::kF16 ? 1 : 2) {
        if (mask != kAllLanes)
            fail(FaultCode::kIllegalInstruction, kAnyLane, "needs all 32 threads of the warp");
        a = d + options.halves * per_tile;
        b = a + options.halves * options.cores;
        c = b + options.cores;
    }
};

void multiply(Warp& warp, const Instruction& instruction, Mask mask) {
    const auto options = instruction.options<Options>();
    const Fragments fragments(instruction, options, mask);
    const Type a_type{options.a_kind, options.bits}, b_type{options.b_kind, options.bits};
    const int step = core_depth(a_type);
    Panel<float> a[2], b;
    for (int core = 0; core < options.cores; ++core) {
        widen_core(warp.lanes<uint8_t>(fragments.b[core]), b_type, true, b.values + 8 * step * core);
        for (int half = 0; half < options.halves; ++half) {
            widen_core(warp.lanes<uint8_t>(fragments.a[core * options.halves + half]), a_type, true,
                       a[half].values + 8 * step * core);
        }
    }
    for (int half = 0; half < options.halves; ++half) {
        const int first = half * fragments.per_tile;
        accumulate(warp, a[half], b, step * options.cores, options.sum, fragments.c + first,
                   fragments.d + first);
    }
}

// f64 is a chain of fused multiply-adds, starting from C.
void multiply_f64(Warp& warp, const Instruction& instruction, Mask mask) {
    const auto options = instruction.options<Options>();
    const Fragments fragments(instruction, options, mask);
    alignas(32) double tiles[2][64];
    for (int half = 0; half < options.halves; ++half) {
        double* const tile = tiles[half];
        const double *even = warp.lanes<double>(fragments.c[2 * half]),
                     *odd = warp.lanes<double>(fragments.c[2 * half + 1]);
        for (ptrdiff_t lane = 0; lane < kLanes; ++lane) {
            tile[2 * lane] = even[lane];
            tile[2 * lane + 1] = odd[lane];
        }
        for (int core = 0; core < options.cores; ++core) {
            const double* a = warp.lanes<double>(fragments.a[core * options.halves + half]);
            alignas(32) double b[32];
            transpose<4>(warp.lanes<double>(fragments.b[core]), b);
            for (int row = 0; row < 8; ++row) {
                for (int column = 0; column < 8; ++column) {
                    double& sum = tile[8 * row + column];
                    for (int k = 0; k < 4; ++k) sum = std::fma(a[4 * row + k], b[8 * k + column], sum);
                }
            }
        }
    }
    for (int index = 0; index < 2 * options.halves; ++index) {
        double* const out = warp.lanes<double>(fragments.d[index]);
        for (int lane = 0; lane < kLanes; ++lane) out[lane] = tiles[index / 2][2 * lane + index % 2];
    }
}

// The first target with this shape and type, or 0 if none has it.
int first_target(MmaShape shape, Type type) {
    const int cores = shape.k / core_depth(type);
    if (shape.n != 8 || cores * core_depth(type) != shape.k) return 0;
    const bool integer = !type.is_float() && type.bits == 8;
    if (shape.m == 8 && cores == 1) return type == kF64 ? 80 : integer ? 75 : 0;
    if (shape.m != 16 || (cores != 1 && cores != 2 && (cores != 4 || type != kF64))) return 0;
    if (type == kF64) return 90;
    if (type == kF16) return cores == 1 ? 75 : 80;
    if (type.kind == Kind::kE4m3 || type.kind == Kind::kE5m2) return 89;
    return integer || type.kind == Kind::kBf16 || type.kind == Kind::kTf32 ? 80 : 0;
}

void decode_mma(Decoder& d) {
    d.check(d.take("sync") && d.take("aligned") && d.take_one({"row", "col"}) == 0 && d.take("col"));
    const MmaShape shape = take_shape(d);
    const Type result = d.take_type(), a = d.take_type(), b = d.take_type();
    d.check(d.take_type() == result && a.bits == b.bits && first_target(shape, a) != 0);
    d.require_target(first_target(shape, a));
    d.take("rn");
    const Options options{a.kind,
                          b.kind,
                          a.bits,
                          static_cast<uint8_t>(shape.m / 8),
                          static_cast<uint8_t>(shape.k / core_depth(a)),
                          take_sum(d, result)};

    const int sums = options.halves * (result == kF16 ? 1 : 2);
    const int counts[] = {sums, options.halves * options.cores, options.cores, sums};
    const Type held = a == kF64 ? kF64 : kF32;
    std::vector<Operand> operands;
    for (size_t index = 0; index < 4; ++index) {
        d.check(std::cmp_equal(d.elements(index).size(), counts[index]),
                "a fragment has the wrong number of registers");
        for (const Argument& element : d.elements(index))
            operands.push_back(index == 0 ? d.write(element, held) : d.read(element, held));
    }
    d.emit(a == kF64 ? multiply_f64 : multiply, operands, Flow::kWholeWarp).set_options(options);
}

}  // namespace

void add_mma_rules(Rules& rules) {
    rules["mma"] = decode_mma;
}

}  // namespace sim
