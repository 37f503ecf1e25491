// A step that packs weights of any format, decodes them, and multiplies by them.
#include <algorithm>
#include <cstdlib>

#include "claim.hpp"
#include "harness/array.hpp"
#include "harness/gguf.hpp"
#include "steps.hpp"

namespace fuzz {
namespace {

using namespace conformance;

// The arguments of bmm_tensor_pack.
struct Source {
    bmm_pack_options fields{};
    std::optional<Operand> data, scale, zero;
    bool has_exact_weights = true;

    const Operand& codes() const {
        if (!data) std::abort();
        return *data;
    }
    const GgufType* gguf() const { return gguf_type_of(fields.format); }
    bool has_nibbles() const { return fields.format == BMM_WEIGHTS_U4 || fields.format == BMM_WEIGHTS_E2M1; }
    bool is_plain() const { return fields.format == BMM_WEIGHTS_DENSE && !scale && !zero; }
};

template <class Choices>
auto pick(Input& input, const Choices& choices) {
    return choices[input.between(0, std::ssize(choices) - 1)];
}

// Any bytes are valid codes. GGUF's also hold scales, which are usually tame enough to judge a product.
void draw_codes(Input& input, Source& source, Operand& data) {
    if (data.type() != BMM_U8 || source.fields.format == BMM_WEIGHTS_DENSE) return;
    Random random(input.between(0, 255));
    Bytes bytes(data.initial_values().size());
    std::ranges::generate(bytes, [&] { return static_cast<uint8_t>(random.bits()); });
    if (const GgufType* const type = source.gguf(); type != nullptr && !bytes.empty()) {
        // A stride of 0 along a row would make scales of its codes.
        source.has_exact_weights =
            !input.one_in(4) && data.shape().back() % type->bytes == 0 && !data.overlaps_itself();
        for (size_t at = 0; source.has_exact_weights && at < bytes.size(); at += type->bytes)
            draw_gguf_block(*type, random, true, &bytes[at]);
    }
    data.assign(Numbers(bytes.begin(), bytes.end()));
}

void draw_source(Input& input, Source& source) {
    bmm_pack_options& fields = source.fields;
    const bmm_weight_format format =
        input.one_in(2) ? pick(input, kGgufTypes).format
                        : static_cast<int32_t>(input.between(BMM_WEIGHTS_DENSE, BMM_WEIGHTS_E2M1));
    fields.format = static_cast<int32_t>(input.usually(format));
    fields.flags = input.enumerated(0, 0);
    const GgufType* const gguf = gguf_type_of(format);
    const int64_t n = input.one_in(4) ? input.between(0, 19) : input.between(1, 5);
    const int64_t k = gguf != nullptr   ? gguf->terms * input.between(1, 2)
                      : input.one_in(2) ? input.between(1, 9)
                                        : input.between(1, 140);
    const int64_t needed = gguf != nullptr               ? k / gguf->terms * gguf->bytes
                           : format == BMM_WEIGHTS_DENSE ? k
                                                         : (k + 1) / 2;
    const int64_t spare = input.one_in(4) ? (gguf != nullptr ? gguf->bytes : 3) : 0;
    const bool fills_rows = spare == 0 && (format == BMM_WEIGHTS_DENSE || k % 2 == 0);
    fields.k = input.usually(fills_rows && input.one_in(2) ? 0 : k);

    Shape batch(input.one_in(3) ? input.between(1, 2) : 0);
    for (int64_t& extent : batch) extent = input.among({2, 1, 3, 0});
    const bmm_dtype type = input.type(format == BMM_WEIGHTS_DENSE ? pick(input, kMixingTypes) : BMM_U8);
    Operand& data = source.data.emplace(draw_operand(input, type, joined(batch, {n, needed + spare}), true));
    draw_codes(input, source, data);
    if (gguf != nullptr && !input.strays()) return;

    Shape blocks = {n, k};
    for (const int d : {0, 1}) {
        fields.block[d] =
            input.usually(d == 0 ? input.among({0, 1, 2, 16}) : input.among({32, 0, 1, 7, 16, 48, 128}));
        if (fields.block[d] > 0 && blocks[d] > 0) blocks[d] = (blocks[d] - 1) / fields.block[d] + 1;
    }
    const auto per_block = [&](bmm_dtype wanted) {
        const bmm_dtype drawn = input.type(wanted);
        return draw_operand(input, drawn, thinned(input, joined(batch, blocks)), true);
    };
    if (!input.one_in(4)) source.scale.emplace(per_block(pick(input, kScaleTypes)));
    if (input.one_in(2))
        source.zero.emplace(per_block(input.one_in(2) ? pick(input, kMixingTypes)
                                                      : input.among<bmm_dtype>({BMM_I32, BMM_F64, BMM_I64})));
}

// Null if it is refused.
Tensor pack(Session& session, const Source& source) {
    Input& input = session.input;
    const auto wrap = [&](const std::optional<Operand>& operand) {
        return operand ? operand->wrap(input, session.device->context()) : nullptr;
    };
    const Tensor data = wrap(source.data), scale = wrap(source.scale), zero = wrap(source.zero);
    if ((source.scale && !scale) || (source.zero && !zero)) return nullptr;
    if (!data) input.demand_failure();
    bmm_pack_options fields = source.fields;
    fields.scale = scale.get(), fields.zero = zero.get();
    const Bytes bytes = resized_struct(input, &fields, sizeof fields);
    bmm_tensor* packed = nullptr;
    const bool accepted = input.accepts(bmm_tensor_pack(
        session.stream(), data.get(), reinterpret_cast<const bmm_pack_options*>(bytes.data()), &packed));
    require(accepted == (packed != nullptr), "only success gives a tensor");
    for (const auto* operand : {&source.data, &source.scale, &source.zero})
        require(!*operand || (*operand)->is_unchanged(), "inputs are not written");
    return Tensor(packed);
}

// The element that broadcasts to `index`.
double value_at(const Operand& operand, const Shape& index) {
    const Shape& shape = operand.shape();
    require(shape.size() <= index.size(),
            "no accepted scale or zero point has more dimensions than the data");
    int64_t position = 0;
    for (size_t d = 0; d < shape.size(); ++d) {
        const int64_t coordinate = shape[d] == 1 ? 0 : index[index.size() - shape.size() + d];
        require(coordinate < shape[d], "accepted tensors cover every weight");
        position = position * shape[d] + coordinate;
    }
    return operand.initial_values()[position].real();
}

// `index` is in the data's order: [batch..., column, term].
double weight_at(const Source& source, Shape index) {
    const int64_t term = index.back();
    const auto stored = [&](int64_t element) {
        index.back() = element;
        return value_at(source.codes(), index);
    };
    if (const GgufType* const type = source.gguf()) {
        const int64_t first = term / type->terms * type->bytes;
        require(first + type->bytes <= source.codes().shape().back(), "accepted rows are whole blocks");
        index.back() = 0;
        int64_t row = 0;
        for (size_t d = 0; d < index.size(); ++d) row = row * source.codes().shape()[d] + index[d];
        Bytes block(type->bytes);
        for (int64_t j = 0; j < type->bytes; ++j)
            block[j] = static_cast<uint8_t>(source.codes().initial_values()[row + first + j].real());
        return gguf_weight(*type, block.data(), static_cast<int>(term % type->terms));
    }
    const bool is_u4 = source.fields.format == BMM_WEIGHTS_U4;
    double code = stored(source.has_nibbles() ? term / 2 : term);
    if (source.has_nibbles()) {
        const int nibble = static_cast<int>(code) >> (term % 2 * 4) & 15;
        code = is_u4 ? nibble : e2m1_value(nibble);
    }
    index.back() = term / std::max<int64_t>(source.fields.block[1], 1);
    index.end()[-2] /= std::max<int64_t>(source.fields.block[0], 1);
    const double zero = source.zero ? value_at(*source.zero, index) : is_u4 ? 8 : 0;
    return (source.scale ? value_at(*source.scale, index) : 1) * (code - zero);
}

// Requires that decoding gives the formula, and returns its values.
Numbers check_decoding(const Device& device, const Source& source, const Tensor& packed) {
    const Shape shape = shape_of(packed);
    const Tensor decoded = device.zeros(BMM_F64, shape);
    require(bmm_tensor_copy(device.stream(), decoded.get(), packed.get()) == BMM_OK,
            "packed weights can be decoded");
    const Values got = device.values(decoded);
    for (int64_t i = 0; i < std::ssize(got); ++i) {
        Shape index = coordinates_of(i, shape);
        std::swap(index.back(), index.end()[-2]);
        require(same(got[i], weight_at(source, index)), "weights decode to their formula");
    }
    return {got.begin(), got.end()};
}

void multiply(Session& session, const Source& source, const Tensor& packed, const Numbers& weights) {
    Input& input = session.input;
    const Shape of_b = shape_of(packed), batch(of_b.begin(), of_b.end() - 2);
    const int64_t m = input.one_in(4) ? input.between(0, 30) : input.between(1, 6), k = of_b.end()[-2],
                  n = of_b.back();
    const auto any_type = [&] { return input.type(input.one_in(2) ? pick(input, kMixingTypes) : BMM_F32); };
    const Types types{any_type(), source.is_plain() ? source.codes().type() : BMM_F32, any_type()};
    const bool reduces = input.one_in(6);
    const Shape of_a = joined(thinned(input, batch), {m, k}),
                of_c = joined(reduces ? thinned(input, batch) : batch, {m, n});
    const Operand a = draw_operand(input, types.a, of_a, true), c = draw_operand(input, types.c, of_c, false);
    // A scale_b must be constant along k.
    const Options options(input, *session.device, {types, of_c, of_a, joined(batch, {1, n})},
                          reduces ? BMM_REDUCE_BATCH : 0);
    const Tensor a_tensor = a.wrap(input, session.device->context()),
                 c_tensor = c.wrap(input, session.device->context());
    if (!a_tensor || !c_tensor) input.demand_failure();
    const double alpha = input.scalar(), beta = input.scalar();
    const bool accepted = input.accepts(bmm_matmul(session.stream(), alpha, a_tensor.get(), packed.get(),
                                                   beta, c_tensor.get(), options.pointer()));
    if (!source.has_exact_weights)
        return require(accepted ? c.has_unchanged_gaps() : c.is_unchanged(),
                       "only an accepted product writes, and only to c");

    Operand b(input, types.b, of_b, row_major_strides(of_b));
    b.assign(weights);
    Claim claim{a, b, c, options, {alpha, options.fields.alpha_imag}, {beta, options.fields.beta_imag}};
    claim.weights = {source.fields.format, source.codes().type()};
    claim.precision =
        options.fields.precision != BMM_PRECISION_DEFAULT ? options.fields.precision : session.precision;
    check_claim(*session.device, claim, accepted);
}

}  // namespace

void step_weights(Session& session) {
    Source source;
    draw_source(session.input, source);
    const Tensor packed = pack(session, source);
    if (!packed) return;
    Shape shape = shape_of(packed), wanted = source.codes().shape();
    std::swap(shape.back(), shape.end()[-2]);
    wanted.back() = source.fields.k != 0 ? source.fields.k : shape.back();
    require(shape == wanted, "packed weights have shape [..., k, n]");
    if (!is_small(shape)) return;
    const Numbers weights = check_decoding(*session.device, source, packed);
    session.input.begin_step();
    multiply(session, source, packed, weights);
}

}  // namespace fuzz
