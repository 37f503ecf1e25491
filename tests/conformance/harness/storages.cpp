#include "harness/storages.hpp"

#include "harness/features.hpp"

namespace conformance {
namespace {

constexpr std::array<bmm_dtype, 10> kZeroTypes = {BMM_F32, BMM_F64, BMM_F16, BMM_BF16,   BMM_I8,
                                                  BMM_U8,  BMM_I32, BMM_I64, BMM_F8E4M3, BMM_F8E5M2};

Layout random_layout(Random& random) {
    if (random.one_in(2)) return {};
    return {.transposed = random.one_in(3),
            .padding = random.among({Padding::kNone, Padding::kAligned, Padding::kOdd, Padding::kShifted}),
            .step = random.among({1, 1, 1, 3}),
            .reversed = random.one_in(4) ? static_cast<unsigned>(random.between(1, 7)) : 0};
}

Extra random_extra(Random& random, bmm_dtype type) {
    const auto varies = static_cast<unsigned>(random.one_in(3) ? random.between(kNothing, kEverything)
                                                               : int64_t{kEverything});
    return {.type = type, .varies = varies, .layout = random_layout(random)};
}

}  // namespace

Storage in_groups(Storage storage, int64_t block_k, bmm_dtype scale, bmm_dtype zero) {
    const unsigned varies = block_k == 0 ? kRows | kBatch : kEverything;
    storage.block_k = block_k;
    storage.scale = {scale, varies};
    storage.zero = {zero, varies};
    return storage;
}

const std::vector<Storage>& usual_storages() {
    static const std::vector<Storage> usual = [] {
        const Storage u4{BMM_WEIGHTS_U4}, e2m1{BMM_WEIGHTS_E2M1};
        Storage tiles = in_groups(dense(BMM_F8E4M3), 128, BMM_F32),
                fractional = in_groups(u4, 64, BMM_F16, BMM_F16);
        tiles.block_n = 128;
        fractional.fractional_zero = true;
        std::vector<Storage> list = {in_groups(u4, 32, BMM_F16),
                                     in_groups(u4, 128, BMM_F16, BMM_U8),
                                     in_groups(u4, 128, BMM_BF16),
                                     in_groups(u4, 16, BMM_F32, BMM_U8),
                                     in_groups(u4, 0, BMM_F32),
                                     fractional,
                                     in_groups(e2m1, 32, BMM_F8E8M0),
                                     in_groups(e2m1, 16, BMM_F8E4M3),
                                     in_groups(dense(BMM_I8), 0, BMM_F32),
                                     in_groups(dense(BMM_I8), 64, BMM_BF16),
                                     in_groups(dense(BMM_U8), 0, BMM_F32, BMM_U8),
                                     in_groups(dense(BMM_U8), 32, BMM_F16, BMM_U8),
                                     in_groups(dense(BMM_F8E4M3), 0, BMM_F32),
                                     in_groups(dense(BMM_F8E5M2), 32, BMM_F8E8M0),
                                     tiles};
        for (const GgufType& type : kGgufTypes) list.push_back({type.format});
        for (const bmm_dtype type : kMixingTypes) list.push_back(dense(type));
        return list;
    }();
    return usual;
}

Storage random_storage(Random& random) {
    Storage storage{random.among<bmm_weight_format>({BMM_WEIGHTS_DENSE, BMM_WEIGHTS_DENSE, BMM_WEIGHTS_U4,
                                                     BMM_WEIGHTS_U4, BMM_WEIGHTS_E2M1, BMM_WEIGHTS_GGUF})};
    storage.layout = random_layout(random);
    if (storage.format == BMM_WEIGHTS_GGUF) {
        const GgufType type = random.among(kGgufTypes);
        storage.format = type.format;
        storage.spare = random.one_in(4) ? type.bytes : 0;
        return storage;
    }
    if (storage.format == BMM_WEIGHTS_DENSE) storage.type = random.among(kMixingTypes);
    storage.spare = random.one_in(3) ? random.between(1, 40) : 0;
    if (!random.one_in(5)) storage.scale = random_extra(random, random.among(kScaleTypes));
    if (random.one_in(2)) storage.zero = random_extra(random, random.among(kZeroTypes));
    if (storage.scale.type == 0 && storage.zero.type == 0) return storage;
    storage.fractional_zero = random.one_in(2);
    storage.block_n = random.among({0, 1, 1, 1, 3, 16, 128});
    storage.block_k = random.among({0, 1, 7, 8, 16, 32, 32, 48, 64, 96, 128, 256, 384, 100000});
    return storage;
}

Case with_weights(Case spec, const Storage& storage) {
    spec.weights = storage;
    spec.types.b = storage.is_plain() ? storage.type : BMM_F32;
    if (const GgufType* type = gguf_type_of(storage.format))
        spec.k = (spec.k + type->terms - 1) / type->terms * type->terms;
    // A k of 0 in the options means the whole row.
    if (spec.k == 0) spec.weights.spare = 0;
    return spec;
}

bool suits_weights(const Case& spec) {
    return (spec.form == Form::kMatmul || spec.form == Form::kRaggedM) &&
           (spec.scale_b.type == 0 || (spec.scale_b.varies & kRows) == 0);
}

Case with_random_features(Case spec, Random& random) {
    using enum Feature::Kind;
    spec.order(random.one_in(2) ? random.between(0, 7) : 0);
    spec.pad(random.among({Padding::kNone, Padding::kAligned, Padding::kOdd, Padding::kShifted}));
    for (const Feature::Kind kind : {kSumming, kBatching, kStrides, kScales, kEpilogue, kScalars}) {
        if (!random.one_in(kind == kEpilogue || kind == kBatching ? 2 : 3)) continue;
        Feature feature = random.among(features());
        while (feature.kind != kind) feature = random.among(features());
        if (Case changed = spec; feature.apply(changed, random) && suits_weights(changed)) spec = changed;
    }
    vary_scale_types(spec, random);
    return with_weights(spec, spec.weights);
}

}  // namespace conformance
