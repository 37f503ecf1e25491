// The list of features. Scalars are short binary fractions, so that exact data stays exact.
#include "harness/features.hpp"

#include <algorithm>

namespace conformance {
namespace {

using Kind = Feature::Kind;

bool with_scalars(Case& spec, Random& /*random*/) {
    const double imaginary = is_complex(spec.types.c) ? 1 : 0;
    spec.alpha = {1.5, -0.5 * imaginary};
    spec.beta = {-0.5, 2 * imaginary};
    return true;
}

// A grouped call's tensors must fit every group, so they vary only by item.
Extra extra(const Case& spec, bmm_dtype type, unsigned varies, const Layout& like = {}) {
    return {.type = type,
            .varies = spec.form == Form::kGrouped ? varies & kBatch : varies,
            .layout = {.transposed = like.transposed, .padding = like.padding}};
}

bmm_dtype wide_type(const Case& spec) {
    return mixes(spec.types.c) ? BMM_F32 : spec.types.c;
}

bool with_bias(Case& spec, bmm_dtype type, unsigned varies, bmm_activation activation) {
    spec.bias = extra(spec, type, varies);
    if (!is_complex(spec.types.c)) spec.activation = activation;
    return true;
}

bool with_whole_epilogue(Case& spec, Random& random) {
    with_scalars(spec, random);
    const auto varies = [&] { return static_cast<unsigned>(random.between(kNothing, kEverything)); };
    const auto type = [&] { return mixes(spec.types.c) ? random.among(kMixingTypes) : spec.types.c; };
    spec.addend = extra(spec, type(), varies(), {.transposed = random.one_in(2), .padding = Padding::kOdd});
    spec.scale_c = extra(spec, BMM_F32, varies());
    const bmm_dtype bias_type = type();
    const unsigned bias_varies = varies();
    return with_bias(spec, bias_type, bias_varies, static_cast<bmm_activation>(random.between(0, 4)));
}

bool with_scales(Case& spec, const Extra& a, const Extra& b) {
    const auto place = [&](const Extra& wanted) {
        Extra scale = extra(spec, wanted.type, wanted.varies, wanted.layout);
        scale.block_rows = wanted.block_rows;
        scale.block_columns = wanted.block_columns;
        return scale;
    };
    spec.scale_a = place(a);
    spec.scale_b = place(b);
    return mixes(spec.types.a);
}

// Makes k cross a block's edge, whole blocks or not.
void lengthen(Case& spec, Random& random, int64_t block) {
    if (!spec.is_ragged() && spec.k <= block) spec.k = block + random.among({block, int64_t{16}});
}

bool with_batch(Case& spec, const Shape& batch, unsigned shared_a, unsigned shared_b, unsigned summed = 0) {
    spec.batch = batch;
    spec.a.shared = shared_a;
    spec.b.shared = shared_b;
    spec.c.shared = summed;
    return true;
}

bool with_strides(const Case& spec, Layout& layout, int64_t step, unsigned reversed) {
    layout.step = step;
    layout.reversed = reversed;
    return spec.form == Form::kMatmul || spec.is_ragged();
}

// An empty group, and a start and an end that no group covers. A cut of k may be aligned or not.
bool with_ragged(Case& spec, Random& random, Form form, int64_t extent) {
    spec.form = form;
    spec.offset_type = random.among<bmm_dtype>({BMM_I32, BMM_I64});
    const int64_t first = random.between(0, std::min<int64_t>(extent / 4, 3));
    const int64_t middle = random.between(first, (first + extent) / 2);
    spec.offsets = {first, middle, middle, std::max(middle, extent - random.between(0, extent > 1))};
    return true;
}

bool with_groups(Case& spec, Random& random) {
    spec.form = Form::kGrouped;
    const Group first{spec.m, spec.n, spec.k, 1, spec.a.transposed, spec.b.transposed, 1, 0};
    Group second = first, without_sum = first, empty = first;
    second.m = (spec.m + 2) / 3, second.n = (spec.n + 1) / 2, second.k = (spec.k + 1) / 2, second.count = 2;
    second.alpha = {-2, is_complex(spec.types.c) ? 0.5 : 0}, second.beta = 0.5;
    if (random.one_in(2)) second.transpose_a = !first.transpose_a;
    without_sum.m = second.m, without_sum.n = second.n, without_sum.k = 0, without_sum.beta = 2;
    empty.n = 0;
    spec.groups = {second, empty, first, without_sum};
    return true;
}

bool with_split(Case& spec, int64_t pieces) {
    spec.split_k = pieces;
    spec.k = std::max<int64_t>(spec.k, 256 * pieces + spec.k % 16);
    return true;
}

// clang-format off
std::vector<Feature> list_features() {
    constexpr unsigned kMatrix = kRows | kColumns;
    return {
    {"alpha and beta", Kind::kScalars, with_scalars},
    {"beta 1", Kind::kScalars, [](Case& s, Random&) { s.beta = 1; return true; }},
    {"alpha 0", Kind::kScalars, [](Case& s, Random&) { s.alpha = 0; s.beta = 0.5; return true; }},
    {"conjugate A", Kind::kScalars, [](Case& s, Random& r) {
        s.conjugate_a = true;
        return with_scalars(s, r) && is_complex(s.types.a); }},
    {"conjugate B", Kind::kScalars, [](Case& s, Random&) { s.conjugate_b = true; return is_complex(s.types.a); }},
    {"conjugate both", Kind::kScalars, [](Case& s, Random&) {
        s.conjugate_a = s.conjugate_b = true;
        return is_complex(s.types.a); }},

    {"bias by column, ReLU", Kind::kEpilogue, [](Case& s, Random&) {
        return with_bias(s, s.types.c, kColumns, BMM_ACTIVATION_RELU); }},
    {"bias by row, GELU", Kind::kEpilogue, [](Case& s, Random&) {
        return with_bias(s, wide_type(s), kRows | kBatch, BMM_ACTIVATION_GELU); }},
    {"addend like C", Kind::kEpilogue, [](Case& s, Random&) {
        s.addend = extra(s, s.types.c, kEverything, s.c);
        s.beta = 1;
        return true; }},
    {"output scale", Kind::kEpilogue, [](Case& s, Random&) { s.scale_c = extra(s, BMM_F32, kNothing); return true; }},
    {"whole epilogue", Kind::kEpilogue, with_whole_epilogue},
    {"NaN and infinity", Kind::kEpilogue, [](Case& s, Random& r) {
        s.data = Data::kSpecials;
        if (!is_complex(s.types.c) && r.one_in(2)) s.activation = BMM_ACTIVATION_RELU;
        return true; }},

    {"scales per tensor", Kind::kScales, [](Case& s, Random&) { return with_scales(s, {BMM_F32}, {BMM_F32, kBatch}); }},
    {"scales per row and column", Kind::kScales, [](Case& s, Random&) {
        return with_scales(s, {BMM_F32, kRows | kBatch}, {BMM_F32, kColumns}); }},
    {"scales 1x128 and 128x128", Kind::kScales, [](Case& s, Random& r) {
        lengthen(s, r, 128);
        return with_scales(s, {BMM_F32, kEverything, 1, 128, {.transposed = r.one_in(2)}},
                           {BMM_F32, kEverything, 128, 128}); }},
    {"scales of B in groups", Kind::kScales, [](Case& s, Random& r) {
        const int64_t block = r.among({32, 64, 128});
        lengthen(s, r, block);
        return with_scales(s, {}, {BMM_F32, kMatrix, block, 1, {.transposed = r.one_in(2)}}); }},
    {"scales of A in groups", Kind::kScales, [](Case& s, Random& r) {
        lengthen(s, r, 128);
        return with_scales(s, {BMM_F32, kMatrix, 1, 128}, {}); }},
    {"scales in odd blocks", Kind::kScales, [](Case& s, Random& r) {
        const unsigned along_k = r.one_in(2) ? kEverything : kNothing;
        return with_scales(s, {BMM_F32, kRows | along_k, 3, 5}, {BMM_F32, kColumns | along_k, 7, 6}); }},

    {"C without a unit stride", Kind::kStrides, [](Case& s, Random&) { s.beta = 1; return with_strides(s, s.c, 2, 0); }},
    {"A without a unit stride", Kind::kStrides, [](Case& s, Random&) { return with_strides(s, s.a, 3, 0); }},
    {"B without a unit stride", Kind::kStrides, [](Case& s, Random&) { return with_strides(s, s.b, 2, 0); }},
    {"negative leading strides", Kind::kStrides, [](Case& s, Random&) {
        for (Layout* layout : {&s.a, &s.b, &s.c}) layout->reversed = layout->transposed ? 1 : 2;
        return with_strides(s, s.c, 1, s.c.reversed); }},
    {"negative strides", Kind::kStrides, [](Case& s, Random& r) {
        Layout& layout = *r.among({&s.a, &s.b, &s.c});
        return with_strides(s, layout, 1, r.between(1, 7)); }},

    {"shared A", Kind::kBatching, [](Case& s, Random& r) { s.a.expanded = r.one_in(2); return with_batch(s, {2}, 1, 0); }},
    {"shared B", Kind::kBatching, [](Case& s, Random& r) { s.b.expanded = r.one_in(2); return with_batch(s, {2}, 0, 1); }},
    {"crossed broadcast", Kind::kBatching, [](Case& s, Random&) { return with_batch(s, {2, 2}, 2, 1); }},
    {"three batch dimensions", Kind::kBatching, [](Case& s, Random&) {
        s.m = (s.m + 1) / 2, s.n = (s.n + 1) / 2;
        return with_batch(s, {2, 2, 2}, 0, 2); }},
    {"interleaved heads", Kind::kBatching, [](Case& s, Random&) {
        s.a.interleaved = s.b.interleaved = s.c.interleaved = true;
        return with_batch(s, {2}, 0, 0); }},
    {"negative batch strides", Kind::kBatching, [](Case& s, Random& r) {
        s.form = Form::kStridedEx;
        r.among({&s.a, &s.b, &s.c})->reversed = 4;
        return with_batch(s, {2}, 0, 0); }},
    {"odd batch strides", Kind::kBatching, [](Case& s, Random& r) {
        r.among({&s.a, &s.b, &s.c})->padding = Padding::kOddBatch;
        return with_batch(s, {2}, 0, 0); }},
    {"pointer arrays", Kind::kBatching, [](Case& s, Random&) { s.form = Form::kPointersEx; return with_batch(s, {3}, 0, 0); }},
    {"misaligned pointer arrays", Kind::kBatching, [](Case& s, Random&) {
        s.form = Form::kPointersEx;
        s.pad(Padding::kOddBatch);
        return with_batch(s, {2}, 0, 0); }},
    {"reduction", Kind::kBatching, [](Case& s, Random&) { return with_batch(s, {3}, 0, 0, 1); }},
    {"reduction within a batch", Kind::kBatching, [](Case& s, Random&) { return with_batch(s, {2, 2}, 0, 1, 2); }},
    {"ragged m", Kind::kBatching, [](Case& s, Random& r) { return with_ragged(s, r, Form::kRaggedM, s.m); }},
    {"ragged n", Kind::kBatching, [](Case& s, Random& r) { return with_ragged(s, r, Form::kRaggedN, s.n); }},
    {"ragged k", Kind::kBatching, [](Case& s, Random& r) { return with_ragged(s, r, Form::kRaggedK, s.k); }},
    {"grouped", Kind::kBatching, with_groups},

    {"k 0", Kind::kSumming, [](Case& s, Random&) { s.k = 0; s.beta = -2; return true; }},
    {"split in 2", Kind::kSumming, [](Case& s, Random&) { return with_split(s, 2); }},
    {"split in 3", Kind::kSumming, [](Case& s, Random& r) { return with_split(s, 3) && with_scalars(s, r); }},
    {"split more than k allows", Kind::kSumming, [](Case& s, Random&) { s.split_k = 1000; return true; }},
    {"batch-invariant", Kind::kSumming, [](Case& s, Random&) { s.invariant = BMM_ON; return true; }},
    };
}
// clang-format on

Case random_plain_case(Random& random, int64_t largest) {
    Case spec;
    // Uniform choice among all combinations would seldom give the common ones.
    spec.types = random.one_in(2) ? random.among(legal_types()) : all(random.among(kBlasTypes));
    if (random.one_in(4)) spec.types = all(random.among(kMixingTypes));
    for (int64_t* size : {&spec.m, &spec.n, &spec.k}) {
        *size = random.between(1, random.among({int64_t{1}, int64_t{6}, int64_t{20}, largest, largest}));
        if (random.one_in(4)) *size = (*size + 15) / 16 * 16;
    }
    if (random.one_in(2)) spec.batch = {random.between(1, 3)};
    spec.order(random.between(0, 7));
    spec.pad(random.among({Padding::kNone, Padding::kAligned}));
    for (Layout* layout : {&spec.a, &spec.b, &spec.c}) {
        if (random.one_in(5)) layout->padding = random.among({Padding::kOdd, Padding::kShifted});
    }
    spec.precision = static_cast<bmm_precision>(random.between(BMM_PRECISION_DEFAULT, BMM_PRECISION_INT8));
    spec.data = random.among({Data::kUniform, Data::kExact});
    spec.placement =
        random.among({Placement::kGuarded, Placement::kGuarded, Placement::kAtEnd, Placement::kAtStart});
    return spec;
}

}  // namespace

const std::vector<Feature>& features() {
    static const std::vector<Feature> list = list_features();
    return list;
}

void vary_scale_types(Case& spec, Random& random) {
    for (Extra* scale : {&spec.scale_a, &spec.scale_b, &spec.scale_c}) {
        if (scale->type != 0 && random.one_in(3)) scale->type = random.among(kScaleTypes);
    }
}

Case random_case(uint64_t seed, int64_t largest) {
    Random random(seed);
    Case spec = random_plain_case(random, largest);
    spec.seed = seed;
    for (const Kind kind :
         {Kind::kSumming, Kind::kBatching, Kind::kStrides, Kind::kScales, Kind::kEpilogue, Kind::kScalars}) {
        if (random.one_in(2)) continue;
        Feature feature = random.among(features());
        while (feature.kind != kind) feature = random.among(features());
        if (Case changed = spec; feature.apply(changed, random)) spec = changed;
    }
    vary_scale_types(spec, random);
    return spec;
}

}  // namespace conformance
