// Packed weights at extreme codes and activations, at each precision.
#include <algorithm>
#include <cfloat>

#include "harness/everywhere.hpp"
#include "harness/storages.hpp"
#include "harness/test.hpp"

namespace conformance {
namespace {

constexpr std::array<bmm_precision, 3> kPrecisions = {BMM_PRECISION_DEFAULT, BMM_PRECISION_INT16,
                                                      BMM_PRECISION_INT8};

// Calls `test` with a small product of each usual format at each precision, for few rows or for many.
void for_each_format(const std::function<void(const Device&, const Case&)>& test) {
    for_each_variant([&](const Device& device, Random& random) {
        for (const Storage& storage : usual_storages()) {
            for (const bmm_precision precision : kPrecisions) {
                if (!random.one_in(device.scaled(1, 8))) continue;
                test(device,
                     with_weights({.m = random.among({4, 4, 17}), .n = 8, .k = 512, .precision = precision},
                                  storage));
            }
        }
    });
}

void multiply_a(Product& product, const std::function<double(int64_t row, int64_t term)>& factor) {
    Array& a = product.a();
    a.assign([&](int64_t, int64_t row, int64_t term) {
        return a.value(a.matrix_offset({}), row, term) * factor(row, term);
    });
    product.upload();
}

uint8_t* row_of(Product& product, int64_t row) {
    Array& data = product.checkpoint().data();
    return data.element(data.matrix_offset({}), row, 0);
}

// Sets every byte of a column's weights, but for GGUF's scales.
void fill_codes(Product& product, int64_t column, uint8_t byte, double scale, double offset) {
    const Array& data = product.checkpoint().data();
    uint8_t* const row = row_of(product, column);
    std::fill_n(row, data.columns() * size_of(data.type()), byte);
    const GgufType* const type = gguf_type_of(product.spec().weights.format);
    for (int64_t at = 0; type != nullptr && at < data.columns(); at += type->bytes) {
        encode(type->format == kMxfp4 ? BMM_F8E8M0 : BMM_F16, scale, row + at + type->scale_at);
        if (type->has_offset) encode(BMM_F16, offset, row + at + 2);
    }
}

// Wherever the format allows, by codes that an offset or a zero point cancels.
void make_weights_zero(Product& product, int64_t column) {
    constexpr double kScale = 0x1.32p-2;
    const Storage& storage = product.spec().weights;
    const GgufType* const type = gguf_type_of(storage.format);
    const auto fill_blocks = [&](int first, int count, uint8_t byte) {
        for (int64_t block = 0; block < product.spec().k / type->terms; ++block)
            std::fill_n(row_of(product, column) + block * type->bytes + first, count, byte);
    };
    if (Array* const zero = product.checkpoint().zero()) {
        for (int64_t block = 0; block < zero->columns(); ++block) zero->set({}, column, block, 3);
        return fill_codes(product, column, storage.format == BMM_WEIGHTS_U4 ? 0x33 : 3, 0, 0);
    }
    const bool is_centred = storage.format == BMM_WEIGHTS_U4 || storage.format == kQ40;
    const uint8_t codes = type != nullptr && type->has_offset ? 0x33 : is_centred ? 0x88 : 0;
    fill_codes(product, column, codes, kScale, (storage.format >= kQ4K ? 3 : -3) * kScale);
    switch (storage.format) {
        case kQ50: return fill_blocks(2, 4, 0xFF);
        case kQ51: return fill_blocks(4, 4, 0);
        case kQ5K: return fill_blocks(16, 32, 0);
        case kQ6K: return fill_blocks(128, 80, 0xAA);
        default: return;
    }
}

}  // namespace

TEST_SUITE_BEGIN("products" * unless_one_kernel());

TEST_CASE("the largest codes by the largest activations do not saturate") {
    for_each_format([](const Device& device, const Case& spec) {
        if (!is_integer(spec.weights.type)) return;
        Product product(device, spec);
        constexpr uint8_t kBytes[] = {0x00, 0xFF, 0x7F, 0x80, 0x77, 0x0F, 0xF0, 0x81};
        for (int64_t column = 0; column < spec.n; ++column) fill_codes(product, column, kBytes[column], 1, 1);
        product.repack();
        product.a().assign([](int64_t, int64_t row, int64_t term) {
            return (row % 4 < 2 ? row : row + term) % 2 == 0 ? 0.7 : -0.7;
        });
        product.upload();
        check(product);
    });
}

TEST_CASE("rows and blocks of tiny, huge and zero activations each keep their own accuracy") {
    for_each_format([](const Device& device, const Case& spec) {
        Product product(device, spec);
        multiply_a(product, [](int64_t row, int64_t term) {
            constexpr double kFactors[][2] = {{0x1p-100, 0x1p-100}, {0x1p100, 0x1p100}, {0, 0}, {0, 0x1p-60}};
            return kFactors[row % 4][term / 256];
        });
        check(product);
    });
}

TEST_CASE("a large activation does not coarsen the rounding of other blocks") {
    for_each_variant([](const Device& device) {
        for (const bmm_precision precision : kPrecisions) {
            Product product(device, with_weights({.m = 2, .n = 8, .k = 768, .precision = precision},
                                                 in_groups(dense(BMM_I8), 0, BMM_F32)));
            for (int64_t column = 0; column < 8; ++column) std::fill_n(row_of(product, column) + 256, 256, 0);
            product.repack();
            multiply_a(product, [](int64_t, int64_t term) { return term / 256 == 1 ? 0x1p30 : 1; });
            check_on_each_kernel(device, product);
        }
    });
}

TEST_CASE("activations at the ends of f32's range are rounded within the bound") {
    for_each_variant([](const Device& device) {
        for (const bmm_precision precision : kPrecisions) {
            for (const double largest : {0x1p-140, 0x1p-125, 0x1p-118, double{FLT_MAX}}) {
                INFO("the largest is ", largest);
                Product product(device, with_weights({.m = 2, .n = 8, .k = 64, .precision = precision},
                                                     in_groups({BMM_WEIGHTS_U4}, 32, BMM_F32)));
                for (int64_t column = 0; column < 8; ++column) fill_codes(product, column, 0x79, 0, 0);
                product.checkpoint().scale()->assign(
                    [&](int64_t, int64_t, int64_t) { return largest < 1 ? 0x1p60 : 0x1p-60; });
                product.repack();
                product.a().assign([&](int64_t, int64_t row, int64_t term) {
                    return term == row ? largest : term == 9 ? largest / (row == 0 ? 4 : -4) : 0;
                });
                product.upload();
                check_on_each_kernel(device, product);
            }
        }
    });
}

TEST_CASE("a NaN activation reaches all of its row, and no other") {
    for_each_format([](const Device& device, const Case& spec) {
        Product product(device, spec);
        // The first is alone in its block.
        multiply_a(product, [](int64_t row, int64_t term) { return row == 0 && term < 256 ? 0 : 1; });
        product.a().set({}, 0, 37, kNaN);
        product.a().set({}, 2, spec.k - 1, kNaN);
        product.upload();
        check(product);
    });
}

TEST_CASE("by default, infinite activations give infinities of the right sign") {
    for_each_format([](const Device& device, const Case& spec) {
        if (spec.may_round_a()) return;
        Product product(device, spec);
        product.a().set({}, 0, 37, kInfinity);
        product.a().set({}, 2, spec.k - 1, -kInfinity);
        product.upload();
        check(product);
    });
}

TEST_CASE("by default, a small activation beside a large one is not rounded away") {
    for_each_format([](const Device& device, Case spec) {
        if (spec.may_round_a()) return;
        // Two terms in one block that differ in scale by 2^16, whose sum is exact with weights of a few bits.
        spec.data = Data::kExact;
        Product product(device, spec);
        product.a().assign([](int64_t, int64_t row, int64_t term) {
            return term == 8 * row ? 1 : term == 8 * row + 1 ? 0x1p-16 : 0;
        });
        product.upload();
        check(product);
    });
}

TEST_CASE("subnormal bf16 weights and activations count") {
    for_each_variant([](const Device& device) {
        for (const int64_t m : {1, 20}) {
            for (const double weight : {0x1p-130, 0x1p100}) {
                Product product(device, with_weights({.types = {BMM_BF16, BMM_BF16, BMM_F32},
                                                      .m = m,
                                                      .n = 20,
                                                      .k = 64,
                                                      .data = Data::kExact},
                                                     dense(BMM_BF16)));
                product.checkpoint().data().assign(
                    [&](int64_t, int64_t row, int64_t term) { return row == 19 && term == 62 ? weight : 0; });
                product.repack();
                multiply_a(product, [&](int64_t, int64_t) { return 0x1p-30 / weight; });
                product.a().set({}, m - 1, 62, 0x1p-30 / weight);
                product.upload();
                check_on_each_kernel(device, product);
            }
        }
    });
}

TEST_CASE("a column of zero weights gives exactly 0") {
    for_each_format([](const Device& device, const Case& spec) {
        Product product(device, spec);
        make_weights_zero(product, 5);
        product.repack();
        product.upload();
        const Bytes bits = check(product);
        for (int64_t row = 0; row < spec.m; ++row)
            CHECK_MESSAGE(decode(BMM_F32, &bits[(row * spec.n + 5) * sizeof(float)]).real() == 0,
                          describe(spec));
    });
}

TEST_CASE("packed bytes by bytes give exact sums, which wrap only into i32 with alpha 1") {
    for_each_variant([](const Device& device, Random& random) {
        for (const bmm_dtype a : {BMM_I8, BMM_U8}) {
            for (const bmm_dtype b : {BMM_I8, BMM_U8}) {
                const auto extreme = [](bmm_dtype type, int64_t which) {
                    return (type == BMM_U8 ? 255 : -128) + (type == BMM_U8 ? -255 : 255) * (which % 2);
                };
                const int64_t past_i32 = a != b ? 65'900 : a == BMM_U8 ? 33'100 : 131'100;
                const Case cases[] = {
                    {.types = {a, b, BMM_I32}, .m = 14, .n = 19, .k = 333},
                    {.types = {a, b, BMM_I32}, .m = 2, .n = 2, .k = past_i32},
                    {.types = {a, b, BMM_I32}, .m = 2, .n = 2, .k = past_i32, .alpha = 0.25},
                    {.types = {a, b, BMM_F32}, .m = 2, .n = 2, .k = past_i32}};
                for (Case spec : cases) {
                    if (spec.k == past_i32 && !random.one_in(device.scaled(1, 4))) continue;
                    spec.precision = random.among(kPrecisions);
                    Product product(device, with_weights(spec, dense(b)));
                    product.checkpoint().data().assign(
                        [&](int64_t, int64_t row, int64_t) { return extreme(b, row); });
                    product.repack();
                    product.a().assign([&](int64_t, int64_t row, int64_t) { return extreme(a, row); });
                    product.upload();
                    check_on_each_kernel(device, product);
                }
            }
        }
    });
}

TEST_SUITE_END();

}  // namespace conformance
