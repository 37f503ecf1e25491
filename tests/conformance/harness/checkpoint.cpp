// Draws stored weights, and decodes them by their formulas.
#include "harness/checkpoint.hpp"

#include <algorithm>

#include "harness/pools.hpp"

namespace conformance {
namespace {

enum Part : uint64_t { kCodes = 101, kScales, kZeroPoints };

constexpr int64_t kLargestBlockBytes = 256;

bool has_nibbles(const Storage& weights) {
    return weights.format == BMM_WEIGHTS_U4 || weights.format == BMM_WEIGHTS_E2M1;
}

int64_t blocks_in(int64_t extent, int64_t block) {
    return block == 0 ? extent : (extent + block - 1) / block;
}

int64_t elements_in_row(const Case& spec) {
    if (const GgufType* type = gguf_type_of(spec.weights.format)) return spec.k / type->terms * type->bytes;
    return has_nibbles(spec.weights) ? blocks_in(spec.k, 2) : spec.k;
}

Array::Plan plan_of_data(const Case& spec, Shape shape) {
    const Storage& weights = spec.weights;
    shape.insert(shape.end(), {spec.n, elements_in_row(spec) + weights.spare});
    return {weights.type, shape, weights.layout, spec.placement, poison_of(weights.type), false};
}

// Like an operand's, a stored value depends only on the seed and its coordinates.
Random random_at(const Case& spec, Part part, int64_t item, int64_t row, int64_t column) {
    return Random(scramble(scramble(scramble(scramble(spec.seed) + part) + item) + row) + column);
}

}  // namespace

Checkpoint::Checkpoint(const Device& device, const Case& spec, const Shape& batch)
    : device_(device),
      spec_(spec),
      data_(device, plan_of_data(spec, batch)),
      scale_(per_block(spec.weights.scale)),
      zero_(per_block(spec.weights.zero)) {
    draw_codes();
    data_tensor_ = data_.tensor(spec.is_ragged() ? 3 : 2, spec.b.expanded ? spec.batch : Shape{});
    if (scale_) {
        const Spread spread = spec.data == Data::kUniform ? Spread::kScales : Spread::kExactScales;
        scale_->draw(pool_of(scale_->type(), spread), scramble(spec.seed) + kScales,
                     (spec.weights.scale.varies & kRows) != 0 ? spec.first_column : 0, 0);
        scale_tensor_ = scale_->tensor(2);
    }
    if (zero_) {
        draw_zero_points();
        zero_tensor_ = zero_->tensor(2);
    }
    upload();
}

std::unique_ptr<Array> Checkpoint::per_block(const Extra& extra) const {
    if (extra.type == 0) return nullptr;
    Shape shape = data_.batch_shape();
    if ((extra.varies & kBatch) == 0) std::ranges::fill(shape, 1);
    shape.push_back((extra.varies & kRows) != 0 ? blocks_in(spec_.n, spec_.weights.block_n) : 1);
    shape.push_back((extra.varies & kColumns) != 0 ? blocks_in(spec_.k, spec_.weights.block_k) : 1);
    return std::make_unique<Array>(
        device_, Array::Plan{extra.type, shape, extra.layout, spec_.placement, poison_of(extra.type), false});
}

void Checkpoint::draw_codes() {
    const Storage& weights = spec_.weights;
    const bool exact = spec_.data != Data::kUniform;
    // Sums of large integers would all saturate a narrow output.
    const bool small = exact || (is_integer(weights.type) && format_of(spec_.types.c).largest < 1e6);
    const Spread spread = small && !has_nibbles(weights) ? Spread::kSmallIntegers : Spread::kWhole;
    data_.draw(pool_of(weights.type, spread), scramble(spec_.seed) + kCodes, spec_.first_column, 0);

    const GgufType* gguf = gguf_type_of(weights.format);
    const Shape batch = data_.batch_shape();
    for (int64_t item = 0; item < count_of(batch); ++item) {
        const int64_t matrix = data_.matrix_offset(coordinates_of(item, batch));
        for (int64_t row = 0; row < spec_.n; ++row) {
            for (int64_t j = elements_in_row(spec_); j < data_.columns(); ++j)
                std::fill_n(data_.element(matrix, row, j), size_of(weights.type), kNaNByte);
            for (int64_t block = 0; gguf != nullptr && block < spec_.k / gguf->terms; ++block) {
                Random random = random_at(spec_, kCodes, item, spec_.first_column + row, block);
                std::array<uint8_t, kLargestBlockBytes> bytes{};
                draw_gguf_block(*gguf, random, exact, bytes.data());
                for (int64_t j = 0; j < gguf->bytes; ++j)
                    *data_.element(matrix, row, block * gguf->bytes + j) = bytes[j];
            }
        }
    }
}

// They lie among the codes, as a quantiser's do.
void Checkpoint::draw_zero_points() {
    const Storage& weights = spec_.weights;
    const bool exact = spec_.data != Data::kUniform,
               has_bytes = !exact && !has_nibbles(weights) && is_byte(weights.type);
    const int64_t lowest = weights.format == BMM_WEIGHTS_U4 ? 0
                           : !has_bytes                     ? -2
                           : weights.type == BMM_U8         ? 0
                                                            : -128;
    const int64_t range = weights.format == BMM_WEIGHTS_U4 ? 16 : has_bytes ? 255 : 4;
    const int64_t first_row = (weights.zero.varies & kRows) != 0 ? spec_.first_column : 0;
    zero_->assign([&](int64_t item, int64_t row, int64_t column) {
        Random random = random_at(spec_, kZeroPoints, item, first_row + row, column);
        const auto whole = static_cast<double>(random.between(lowest, lowest + range));
        if (!weights.fractional_zero) return whole;
        return whole + (exact ? random.among({0.0, 0.5}) : random.uniform(-0.5, 0.5));
    });
}

void Checkpoint::upload() const {
    data_.upload();
    if (scale_) scale_->upload();
    if (zero_) zero_->upload();
}

bmm_pack_options Checkpoint::options() const {
    const Storage& weights = spec_.weights;
    const bool fills_rows = weights.spare == 0 && !(has_nibbles(weights) && spec_.k % 2 != 0);
    return {.struct_size = sizeof(bmm_pack_options),
            .format = weights.format,
            .k = fills_rows && spec_.seed % 2 != 0 ? 0 : spec_.k,
            .block = {weights.block_n, weights.block_k},
            .scale = scale_tensor_.get(),
            .zero = zero_tensor_.get()};
}

Tensor Checkpoint::pack() const {
    const bmm_pack_options chosen = options();
    return conformance::pack(device_, data_tensor_, &chosen);
}

void Checkpoint::decode_row(const Shape& index, int64_t row, Values& weights) const {
    const Storage& storage = spec_.weights;
    const int64_t matrix = data_.matrix_offset(index);
    const auto byte = [&](int64_t column) { return data_.host()[data_.offset(matrix, row, column)]; };
    if (const GgufType* gguf = gguf_type_of(storage.format)) {
        std::array<uint8_t, kLargestBlockBytes> bytes{};
        for (int64_t block = 0; block < spec_.k / gguf->terms; ++block) {
            for (int64_t j = 0; j < gguf->bytes; ++j) bytes[j] = byte(block * gguf->bytes + j);
            for (int term = 0; term < gguf->terms; ++term)
                weights[block * gguf->terms + term] = gguf_weight(*gguf, bytes.data(), term);
        }
        return;
    }
    const int64_t block_row = row / std::max<int64_t>(storage.block_n, 1);
    const int64_t scales = scale_ ? scale_->matrix_offset(index) : 0,
                  zeros = zero_ ? zero_->matrix_offset(index) : 0;
    const bool is_u4 = storage.format == BMM_WEIGHTS_U4;
    for (int64_t term = 0; term < spec_.k; ++term) {
        const int nibble = byte(term / 2) >> (term % 2 * 4) & 15;
        const double code = !has_nibbles(storage) ? data_.value(matrix, row, term).real()
                            : is_u4               ? nibble
                                                  : e2m1_value(nibble);
        const int64_t block = term / std::max<int64_t>(storage.block_k, 1);
        const double zero = zero_ ? zero_->value(zeros, block_row, block).real() : is_u4 ? 8 : 0;
        weights[term] = (scale_ ? scale_->value(scales, block_row, block).real() : 1) * (code - zero);
    }
}

Values Checkpoint::weights() const {
    const Shape batch = data_.batch_shape();
    const int64_t n = spec_.n, k = spec_.k;
    Values all(count_of(batch) * k * n), row(k);
    for (int64_t item = 0; item < count_of(batch); ++item) {
        const Shape index = coordinates_of(item, batch);
        for (int64_t column = 0; column < n; ++column) {
            decode_row(index, column, row);
            for (int64_t term = 0; term < k; ++term) all[(item * k + term) * n + column] = row[term];
        }
    }
    return all;
}

Tensor pack(const Device& device, const Tensor& data, const bmm_pack_options* options) {
    bmm_tensor* packed = nullptr;
    must(bmm_tensor_pack(device.stream(), data.get(), options, &packed));
    return Tensor(packed);
}

}  // namespace conformance
