// Packed weights decode, through bmm_tensor_copy, to their format's formula.
#include <sstream>

#include "harness/storages.hpp"
#include "harness/test.hpp"

namespace conformance {
namespace {

// An f64 holds every weight, save for the last bits of those with f32 or f64 factors.
std::string decoding_fault(const Device& device, const Checkpoint& checkpoint, const Tensor& packed,
                           bmm_dtype type) {
    const Values wanted = checkpoint.weights();
    const Tensor decoded = device.filled(type, shape_of(packed), 77);
    must(bmm_tensor_copy(device.stream(), decoded.get(), packed.get()));
    const Values got = device.values(decoded);
    if (got.size() != wanted.size()) return "the shape is " + describe(shape_of(packed));
    for (size_t i = 0; i < got.size(); ++i) {
        const double error = std::isfinite(wanted[i]) ? std::abs(wanted[i]) * 0x1p-51 : 0;
        if (same(got[i], round_to(type, wanted[i] - error)) || same(got[i], round_to(type, wanted[i])) ||
            (round_to(type, wanted[i] - error) < got[i] && got[i] <= round_to(type, wanted[i] + error)))
            continue;
        std::ostringstream out;
        out.precision(17);
        out << format_of(type).name << " weight "
            << describe(coordinates_of(static_cast<int64_t>(i), shape_of(packed))) << " is " << got[i]
            << ", not " << wanted[i];
        return out.str();
    }
    return "";
}

void check_decodes(const Device& device, const Case& spec, bmm_dtype type = BMM_F64) {
    INFO(describe(spec));
    const Checkpoint checkpoint(device, spec, spec.batch);
    CHECK_EQ(decoding_fault(device, checkpoint, checkpoint.pack(), type), "");
}

// Gives the elements of a narrow type every code in turn.
void count_up(Array& array, uint32_t step) {
    uint32_t code = 0;
    for (int64_t row = 0; row < array.rows(); ++row) {
        for (int64_t column = 0; column < array.columns(); ++column, code += step) {
            for (int64_t i = 0; i < size_of(array.type()); ++i)
                array.element(array.matrix_offset({}), row, column)[i] = static_cast<uint8_t>(code >> 8 * i);
        }
    }
}

}  // namespace

TEST_SUITE_BEGIN("products" * unless_one_kernel());

TEST_CASE("the usual formats of weights decode to their formulas") {
    for (const std::string& name : device_names()) {
        for (const Device& device : variants_of(name)) {
            for (const Storage& storage : usual_storages()) {
                check_decodes(device,
                              with_weights({.n = 1, .k = 1, .placement = Placement::kAtEnd}, storage));
                check_decodes(device, with_weights({.n = 17, .k = 257, .batch = {2}}, storage), BMM_F32);
                if (!device.is_simulated())
                    check_decodes(device, with_weights({.n = 130, .k = 512, .seed = 2}, storage));
            }
        }
    }
}

TEST_CASE("weights with any blocks, scales, zero points, strides and padding decode to their formulas") {
    for (const std::string& name : device_names()) {
        Random random(std::stoull("0" + setting("BMM_TEST_SEED")));
        for (const Device& device : variants_of(name)) {
            for (int64_t i = 0; i < device.scaled(300, 80); ++i) {
                Case spec{.n = random.between(1, random.among({3, 20, 70})),
                          .k = random.between(1, random.among({9, 70, device.is_simulated() ? 140 : 420}))};
                if (random.one_in(3)) spec.batch = random.among({Shape{3}, Shape{2, 2}, Shape{2, 1, 2}});
                spec.placement = random.among({Placement::kGuarded, Placement::kAtEnd, Placement::kAtStart});
                spec.seed = random.between(1, 999999);
                const Storage storage = random_storage(random);
                check_decodes(device, with_weights(spec, storage),
                              random.among<bmm_dtype>({BMM_F64, BMM_F64, BMM_F32, BMM_F16, BMM_BF16}));
            }
        }
    }
}

TEST_CASE("packing keeps every code of a narrow weight or scale, NaN and subnormals included") {
    FOR_EACH_DEVICE(device) {
        for (const bmm_dtype type : {BMM_F16, BMM_BF16, BMM_F8E4M3, BMM_F8E5M2, BMM_F8E8M0, BMM_I8, BMM_U8}) {
            INFO(std::string(format_of(type).name));
            const int64_t step = size_of(type) == 2 ? device.scaled(1, 32) : 1,
                          n = (1 << 8 * size_of(type)) / 16 / step;
            if (mixes(type)) {
                Checkpoint codes(device, with_weights({.n = n, .k = 16}, dense(type)), {});
                count_up(codes.data(), step);
                codes.upload();
                CHECK_EQ(decoding_fault(device, codes, codes.pack(), BMM_F64), "");
            }
            if (is_integer(type)) continue;
            Checkpoint scales(device, with_weights({.n = n, .k = 32}, in_groups({BMM_WEIGHTS_E2M1}, 2, type)),
                              {});
            count_up(*scales.scale(), step);
            scales.upload();
            CHECK_EQ(decoding_fault(device, scales, scales.pack(), BMM_F64), "");
        }
    }
}

TEST_CASE("GGUF's blocks decode with the least and the greatest scales") {
    FOR_EACH_DEVICE(device) {
        for (const GgufType& type : kGgufTypes) {
            INFO(std::string(type.name));
            const bool has_exponent = type.format == kMxfp4;
            const Values scales = has_exponent ? Values{0x1p-127, 0x1p-126, 0x1p127, kNaN}
                                               : Values{0x1p-24, -0x3FFp-24, 65504, kNaN};
            Checkpoint checkpoint(device, with_weights({.n = 4, .k = 1}, {type.format}), {});
            Array& data = checkpoint.data();
            for (int64_t row = 0; row < 4; ++row)
                encode(has_exponent ? BMM_F8E8M0 : BMM_F16, scales[row],
                       data.element(data.matrix_offset({}), row, type.scale_at));
            checkpoint.upload();
            CHECK_EQ(decoding_fault(device, checkpoint, checkpoint.pack(), BMM_F64), "");
        }
    }
}

TEST_CASE("empty weights pack, decode and multiply") {
    FOR_EACH_DEVICE(device) {
        for (const Storage& storage :
             {dense(BMM_F16), in_groups({BMM_WEIGHTS_U4}, 32, BMM_F16, BMM_U8), Storage{kQ4K}}) {
            for (const Case& empty :
                 {Case{.m = 2, .n = 0, .k = 64}, Case{.m = 2, .n = 5, .k = 0, .beta = 2},
                  Case{.m = 2, .n = 5, .k = 64, .batch = {0}}, Case{.m = 0, .n = 5, .k = 64}}) {
                check_decodes(device, with_weights(empty, storage));
                check(device, with_weights(empty, storage));
            }
        }
    }
}

TEST_CASE("weights decode into a strided destination, and broadcast to it") {
    FOR_EACH_DEVICE(device) {
        const Checkpoint checkpoint(device, with_weights({.n = 5, .k = 32}, {kQ40}), {});
        const Values weights = checkpoint.weights();
        const Tensor memory = device.filled(BMM_F32, {2, 5, 33}, 77);
        CHECK_OK(bmm_tensor_copy(device.stream(), view(memory, 31, {2, 32, 5}, {165, -1, 33}).get(),
                                 checkpoint.pack().get()));
        Values wanted(330, 77);
        for (int64_t i = 0; i < 320; ++i)
            wanted[31 + i / 160 * 165 - i % 160 / 5 + i % 5 * 33] = weights[i % 160];
        CHECK_EQ(device.values(memory), wanted);
    }
}

TEST_SUITE_END();

}  // namespace conformance
