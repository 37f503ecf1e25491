// The CPU's regimes. Most of their shapes are drawn at random, so that tuning cannot fit a list.
#include <algorithm>
#include <array>
#include <utility>

#include "shapes/draw.hpp"
#include "shapes/element.hpp"
#include "shapes/regimes.hpp"

namespace bench {
namespace {

constexpr int64_t kInLevel2 = 384 << 10;
constexpr int64_t kInCache = 1 << 20;
constexpr int64_t kBeyondCache = 128 << 20;
constexpr int64_t kUnbatched = 0;

// An even batch, so that two threads can share it, whose operands take about `bytes`.
void fill_batch(Shape& shape, int64_t bytes) {
    if (bytes == kUnbatched) return;
    const int64_t one =
        (shape.m * shape.k + shape.k * shape.n + shape.m * shape.n) * element(shape.a_type).bytes;
    shape.batch = {std::max<int64_t>(1, bytes / one / 2) * 2};
}

void draw_each(Draw& draw, Shape& shape, int64_t low, int64_t high) {
    for (int64_t* size : {&shape.m, &shape.n, &shape.k}) *size = draw.log_uniform(low, high);
}

void draw_tiny(Draw& draw, Shape& shape) {
    draw_each(draw, shape, 2, 16);
}

void draw_small(Draw& draw, Shape& shape) {
    draw_each(draw, shape, 24, 263);
    for (int64_t* size : {&shape.m, &shape.n, &shape.k}) *size -= *size % 8;
}

// Scores where the turn has B transposed, and otherwise values; prefill or, with a few queries, decode.
void draw_attention(Draw& draw, Shape& shape) {
    const bool decode = std::exchange(shape.trans_a, false);
    const int64_t head = 32 << draw.uniform(0, 2);
    const int64_t keys = decode ? draw.log_uniform(256, 4096) : draw.log_uniform(48, 512);
    shape.m = decode ? 1 << draw.uniform(0, 3) : keys;
    shape.n = shape.trans_b ? keys : head;
    shape.k = shape.trans_b ? head : keys;
    shape.batch = {4 * draw.uniform(1, 4)};
}

// The matrix is A on half of the turns and B on the others, and in both of its orientations.
void draw_gemv(Draw& draw, Shape& shape) {
    const int64_t length = draw.log_uniform(16, 4096);
    shape.k = draw.log_uniform(std::max<int64_t>(16, length / 2), std::min<int64_t>(4096, length * 2));
    (shape.trans_a == shape.trans_b ? shape.m : shape.n) = length;
    if (length < 256) fill_batch(shape, kInCache);
}

void draw_skinny(Draw& draw, Shape& shape) {
    draw_each(draw, shape, 128, 2048);
    const std::array sizes{&shape.m, &shape.n, &shape.k};
    const int64_t first = draw.uniform(0, 2);
    const int64_t narrow = draw.uniform(1, 2);
    for (int64_t i = 0; i < narrow; ++i) *sizes[(first + i) % 3] = draw.log_uniform(2, 16);
}

void draw_deep(Draw& draw, Shape& shape) {
    draw_each(draw, shape, 2, 64);
    shape.k = draw.log_uniform(8192, 131072);
}

void draw_odd(Draw& draw, Shape& shape) {
    draw_each(draw, shape, 3, 511);
    for (int64_t* size : {&shape.m, &shape.n, &shape.k}) *size |= 1;
}

void draw_large(Draw& draw, Shape& shape) {
    draw_each(draw, shape, 512, 2048);
}

void draw_any(Draw& draw, Shape& shape) {
    draw_each(draw, shape, 1, 512);
}

class RegimeMaker {
public:
    explicit RegimeMaker(uint64_t seed) : seeds_(seed) {}

    // Every eight turns cover f32 and f64 in the four transposes.
    Regime drawn(Regime regime, void (*draw_sizes)(Draw&, Shape&), int64_t count, int64_t batch_bytes) {
        Draw draw(seeds_.uniform(0, INT64_MAX - 1));
        for (int64_t turn = 0; turn < count; ++turn) {
            Shape shape;
            shape.a_type = shape.b_type = shape.c_type = (turn & 4) != 0 ? BMM_F64 : BMM_F32;
            shape.trans_a = (turn & 2) != 0;
            shape.trans_b = (turn & 1) != 0;
            draw_sizes(draw, shape);
            fill_batch(shape, batch_bytes);
            regime.cases.push_back({shape, std::nullopt});
        }
        return regime;
    }

private:
    Draw seeds_;
};

Regime core(const char* name, double target, std::initializer_list<std::string_view> listed) {
    return {name, "core", kBestPeer, target, parse_cases(listed)};
}

Regime basic(const char* name, double target, std::initializer_list<std::string_view> listed) {
    return {name, "basic", "OpenBLAS", target, parse_cases(listed)};
}

Regime feature(const char* name, double target, std::initializer_list<std::string_view> listed) {
    return {name, "features", kBaseline, target, parse_cases(listed)};
}

// The commonest tiny batches, and the peers' best.
Regime tiny_squares() {
    Regime regime = core("tiny-squares", 2.0, {});
    for (int64_t size = 2; size <= 16; ++size) {
        for (const bmm_dtype type : {BMM_F32, BMM_F64}) {
            Shape shape;
            shape.a_type = shape.b_type = shape.c_type = type;
            shape.m = shape.n = shape.k = size;
            fill_batch(shape, kInLevel2);
            regime.cases.push_back({shape, std::nullopt});
        }
    }
    return regime;
}

Regime cubes() {
    Regime regime{"sizes", "sizes", kBestPeer, 0, {}};
    for (const int64_t size :
         {2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 1024}) {
        Shape shape;
        shape.m = shape.n = shape.k = size;
        fill_batch(shape, kInLevel2);
        regime.cases.push_back({shape, std::nullopt});
    }
    return regime;
}

}  // namespace

std::vector<Regime> cpu_regimes(uint64_t seed, int64_t random_shapes) {
    RegimeMaker make(seed);
    const int64_t usual = random_shapes;
    const int64_t costly = (random_shapes + 1) / 2;
    return {
        make.drawn(core("tiny", 2.0, {"2048x4x4x4", "2048x3x3x3", "256x8x8x8 f64", "128x16x16x16"}),
                   draw_tiny, usual, kInLevel2),
        tiny_squares(),
        make.drawn(core("tiny-memory", 1.15, {"700000x4x4x4", "150000x6x6x6 f64"}), draw_tiny, costly,
                   kBeyondCache),
        make.drawn(core("small", 1.05, {"64x32x32x32", "16x64x64x64", "4x128x128x128 f64", "2x256x256x256"}),
                   draw_small, usual, kInCache),
        make.drawn(core("attention", 1.2,
                        {"12x512x512x64 NT", "12x512x64x512", "32x1x2048x128 NT", "32x1x128x2048"}),
                   draw_attention, usual, kUnbatched),
        make.drawn(core("gemv", 1.15, {"512x16x1x16", "512x16x1x16 TN", "4096x1x4096", "4096x1x4096 TN"}),
                   draw_gemv, usual, kUnbatched),
        make.drawn(core("skinny", 1.5, {"4x2048x2048", "4x2048x2048 NT", "65536x8x8 f64", "1024x1024x4"}),
                   draw_skinny, usual, kUnbatched),
        make.drawn(core("deep", 1.4, {"16x16x65536 f64 TN", "33x33x32768", "8x48x8192 NT"}), draw_deep, usual,
                   kUnbatched),
        make.drawn(core("odd", 1.4, {"256x17x17x17", "32x49x49x33 NT", "2x511x511x511"}), draw_odd, usual,
                   kInCache),
        make.drawn(core("large", 1.02, {"512x512x512", "1024x1024x1024 f64", "2048x2048x2048"}), draw_large,
                   costly, kUnbatched),
        core("call", 1.0, {"4x4x4"}),
        core("plan", 2.0, {"4x4x4 plan"}),
        core("single", 0.95, {"8x8x8", "8x8x8 f64 NT", "16x16x16", "24x24x24 f64", "32x32x32"}),

        basic("basic-large", 0.9, {"1024x1024x1024"}),
        basic("basic-gemv", 0.9, {"4096x1x4096", "4096x1x4096 TN"}),
        basic("basic-small", 1.1, {"4x128x256x64"}),
        basic("basic-tiny", 5, {"4096x4x4x4"}),

        feature("half", 0.9,
                {"1024x1024x1024 f16 vs 1024x1024x1024", "1024x1024x1024 bf16 vs 1024x1024x1024",
                 "8x256x256x256 f16 NT vs 8x256x256x256 NT", "8x256x256x256 bf16 NT vs 8x256x256x256 NT"}),
        feature(
            "int8-gemv", 2.5,
            {"1x16384x8192 b=i8 NT scale-b vs 1x16384x8192 NT", "1x16384x8192 b=i8 scale-b vs 1x16384x8192"}),
        feature("int8", 1.0,
                {"1024x1024x1024 i8 vs 1024x1024x1024", "8x256x256x256 i8 NT vs 8x256x256x256 NT"}),
        {"complex", "features", "OpenBLAS", 0.9,
         parse_cases({"512x512x512 c64", "512x512x512 c128 NT", "16x64x64x64 c64 TN", "16x64x64x64 c128"})},
        feature("bias-relu", 1 / 1.05, {"512x512x512 bias-relu vs 512x512x512"}),
        feature("ragged", 1 / 1.15,
                {"16x128x512x512 ragged vs 16x128x512x512", "16x128x512x512 NT skewed vs 16x128x512x512 NT"}),
        feature(
            "invariant", 0.85,
            {"1024x1024x1024 invariant vs 1024x1024x1024", "8x256x256x256 NT invariant vs 8x256x256x256 NT",
             "512x512x512 bf16 invariant vs 512x512x512 bf16"}),
        feature("tensor-call", 0, {"4x4x4 tensors vs 4x4x4"}),
        feature("pointers", 0,
                {"256x8x8x8 pointers vs 256x8x8x8", "256x8x8x8 f64 pointers vs 256x8x8x8 f64",
                 "16384x8x8x8 pointers vs 16384x8x8x8"}),
        feature("shuffled", 0,
                {"256x8x8x8 shuffled vs 256x8x8x8", "16384x8x8x8 shuffled vs 16384x8x8x8",
                 "64x64x64x64 shuffled vs 64x64x64x64"}),
        feature("tiny-options", 0,
                {"30000x3x1x3 bias vs 30000x3x1x3", "30000x3x3x3 addend-c vs 30000x3x3x3",
                 "20000x4x4x4 bias-relu vs 20000x4x4x4", "20000x4x4x4 f16 vs 20000x4x4x4",
                 "20000x4x4x4 i8 vs 20000x4x4x4", "20000x4x4x4 reduce vs 20000x4x4x4",
                 "5000x3x4x4x4 share-a vs 15000x4x4x4", "100000x3x3 bias vs 100000x3x3"}),
        feature("innermost", 0,
                {"30000x3x3x3 inner-a inner-b inner-c vs 30000x3x3x3",
                 "30000x3x3x3 inner-a inner-b vs 30000x3x3x3",
                 "4000x6x6x6 f64 inner-a inner-b inner-c vs 4000x6x6x6 f64"}),
        feature("tiny-groups", 0,
                {"4000x8x8x8 grouped even vs 4000x8x8x8", "4000x4x4x4 ragged even vs 4000x4x4x4",
                 "4000x15x15x15 grouped vs 4000x8x8x8", "4000x4x4x4 ragged vs 4000x4x4x4",
                 "4000x4x4x4 ragged-k vs 4000x4x4x4"}),
        feature("contraction", 0,
                {"16x24x24x24x24 NT share-b padded reduce vs 16x24x24x576",
                 "400x6x300x300 TN share-b vs 2400x300x300"}),
        feature("copies", 0,
                {"100x100x100x100 copy TN vs 100x100x100x100 copy",
                 "100x100x100x100 copy TN inner-a vs 100x100x100x100 copy",
                 "1000x1000x1000 f16 copy TN vs 1000x1000x1000 f16 copy",
                 "1000x1000x1000 f64 c=bf16 copy vs 1000x1000x1000 copy",
                 "1000x1000x1000 copy spaced-a vs 1000x1000x1000 copy"}),
        feature("short-block", 0,
                {"1x2880x2880 bf16 b=i8 c=bf16 scale-block vs 1x2880x2944 bf16 b=i8 c=bf16 scale-block",
                 "1x2880x2880 bf16 b=e4m3 c=bf16 NT scale-block vs 1x2880x2944 bf16 b=e4m3 c=bf16 NT "
                 "scale-block"}),
        feature("packed-calls", 0,
                {"16x8x512x512 b=bf16 packed ragged vs 16x8x512x512 b=bf16 packed",
                 "1x576x576 b=bf16 packed plan vs 1x576x576 b=bf16 packed"}),
        feature("residual", 0,
                {"64x64x64 bias-c vs 64x64x64", "512x512x512 bias-c vs 512x512x512",
                 "512x512x512 addend-c vs 512x512x512", "1x4096x1024 NT bias-c vs 1x4096x1024 NT"}),
        feature("one-buffer", 0,
                {"4x4x4 one-buffer vs 4x4x4", "256x8x8x8 one-buffer vs 256x8x8x8",
                 "256x8x8x8 one-buffer pointers vs 256x8x8x8 pointers", "64x64x64 one-buffer vs 64x64x64",
                 "500x500x500 NT one-buffer vs 500x500x500 NT"}),
        feature("overlap", 0,
                {"4x4x4 overlap vs 4x4x4", "256x8x8x8 overlap vs 256x8x8x8",
                 "512x512x512 overlap vs 512x512x512"}),
        feature("tiny-alpha", 0,
                {"4x4x4 tiny-alpha vs 4x4x4 tensors", "256x8x8x8 tiny-alpha vs 256x8x8x8",
                 "512x512x512 tiny-alpha vs 512x512x512"}),
        // These sums could pass 2^31; their baselines' cannot.
        feature("long-int8", 0,
                {"32x32x200000 i8 c=f32 NT vs 2x32x32x100000 i8 c=f32 NT",
                 "1x64x200000 i8 c=f32 NT vs 2x1x64x100000 i8 c=f32 NT",
                 "96x96x150000 i8 c=f32 vs 2x96x96x75000 i8 c=f32"}),
        feature("long-invariant", 0,
                {"1x1x4000000 invariant vs 1x1x4000000", "16x16x262144 NT invariant vs 16x16x262144 NT",
                 "256x256x16384 invariant vs 256x256x16384",
                 "1x1024x14336 b=bf16 NT invariant vs 1x1024x14336 b=bf16 NT"}),

        // Ten times the batch may cost eleven times the time.
        {"scaling", "scaling", kBaseline, 0,
         parse_cases({"7000000x4x4x4 vs 700000x4x4x4", "220000x16x16x16 f64 NT vs 22000x16x16x16 f64 NT",
                      "27000x64x64x64 vs 2700x64x64x64"}),
         0, 10.0 / 11},
        make.drawn({"sweep", "sweep", kBestPeer, 0, {}, 0, 0.8}, draw_any, 8 * usual, kInCache),
        cubes(),
    };
}

}  // namespace bench
