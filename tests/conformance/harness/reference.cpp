// The reference product: each sum beside the sum of its terms' magnitudes, from which the error bound
// follows.
#include "harness/reference.hpp"

#include <algorithm>
#include <cstring>
#include <numbers>
#include <sstream>

namespace conformance {
namespace {

struct Range {
    int64_t begin, end;
    int64_t size() const { return end - begin; }
};

struct Region {
    Range m, n, k;
};

// Dense and row-major. `imag` is empty for a real type.
struct Matrix {
    Values real, imag, magnitude;
    Values slack{};  // of a sum: the most that rounding A to integers may move it
};

struct Expected {
    Number value;
    double error;
};

double magnitude_of(Number value) {
    return std::abs(value.real()) + std::abs(value.imag());
}

// A real factor leaves the parts unmixed, so that an infinity does not turn into NaN.
Number times(Number factor, Number value) {
    return factor.imag() == 0 ? factor.real() * value : factor * value;
}

// One matrix of a tensor in the options.
class Slice {
public:
    Slice(const std::unique_ptr<Array>& array, const Shape& index, double absent)
        : array_(array.get()), matrix_(array ? array->matrix_offset(index) : 0), absent_(absent) {}

    Number at(int64_t row, int64_t column) const {
        return array_ ? array_->value(matrix_, row, column) : absent_;
    }

private:
    const Array* array_;
    int64_t matrix_;
    double absent_;
};

Matrix gather(const Array& array, const Shape& index, Range rows, Range columns, bool conjugate,
              const Slice& scale, const Extra& blocks) {
    const size_t count = rows.size() * columns.size();
    Matrix dense{Values(count), Values(is_complex(array.type()) ? count : 0), Values(count)};
    const int64_t matrix = array.matrix_offset(index);
    size_t next = 0;
    for (int64_t i = rows.begin; i < rows.end; ++i) {
        for (int64_t j = columns.begin; j < columns.end; ++j, ++next) {
            Number value = array.value(matrix, i, j);
            if (blocks.type != 0) {
                value *= scale
                             .at(i / std::max<int64_t>(blocks.block_rows, 1),
                                 j / std::max<int64_t>(blocks.block_columns, 1))
                             .real();
            }
            dense.real[next] = value.real();
            if (!dense.imag.empty()) dense.imag[next] = conjugate ? -value.imag() : value.imag();
            dense.magnitude[next] = magnitude_of(value);
        }
    }
    return dense;
}

void add_product(Values& sum, double sign, const Values& a, const Values& b, const Region& region) {
    if (a.empty()) return;
    const int64_t m = region.m.size(), n = region.n.size(), k = region.k.size();
    for (int64_t i = 0; i < m; ++i) {
        for (int64_t p = 0; p < k; ++p) {
            const double factor = sign * a[i * k + p];
            for (int64_t j = 0; j < n; ++j) sum[i * n + j] += factor * b[p * n + j];
        }
    }
}

// For each term of A, the largest magnitude in any block that could hold it, whether scale_a is applied
// before rounding or after. Blocks do not cross a multiple of kRoundingBlock.
Values block_maxima(const Matrix& scaled, const Matrix& unscaled, const Region& region) {
    constexpr int64_t kRoundingBlock = 256;
    const int64_t k = region.k.size();
    Values maxima(scaled.magnitude.size());
    for (int64_t i = 0; i < region.m.size(); ++i) {
        for (int64_t first = 0; first < k; first += kRoundingBlock) {
            const int64_t begin = i * k + first, end = i * k + std::min(first + kRoundingBlock, k);
            double before = 0, after = 0;
            for (int64_t at = begin; at < end; ++at) {
                before = std::max(before, unscaled.magnitude[at]);
                after = std::max(after, scaled.magnitude[at]);
            }
            for (int64_t at = begin; at < end; ++at) {
                const double own = unscaled.magnitude[at];
                maxima[at] = own == 0 ? after : std::max(after, before / own * scaled.magnitude[at]);
            }
        }
    }
    return maxima;
}

class Judge {
public:
    Judge(const Part& part, const Extras& extras, Bytes output, bool on_gpu)
        : part_(part), spec_(part.spec), extras_(extras), output_(std::move(output)) {
        const auto [a, b, c] = spec_.types;
        epsilon_ = epsilon_of(mixes(a) ? (c == BMM_I32 ? BMM_F64 : BMM_F32) : a);
        sums_integers_ = is_byte(a) && is_byte(b) && !extras.scale_a && !extras.scale_b;
        wraps_ =
            c == BMM_I32 && spec_.alpha == 1.0 && !extras.scale_c && spec_.activation == BMM_ACTIVATION_NONE;
        activation_error_ = c == BMM_F64 || c == BMM_I32 ? 8 * epsilon_ : std::max(epsilon_of(c), 2e-6);
        if (on_gpu && a == BMM_F32 && b == BMM_F32) {
            if (spec_.precision == BMM_PRECISION_TF32) input_error_ = 0x1p-9;
            if (spec_.precision == BMM_PRECISION_TF32X3) input_error_ = 0x1p-19;
        }
        if (on_gpu && is_fp8(a) && is_fp8(b)) {
            input_error_ = 0x1p-13 * static_cast<double>(std::min<int64_t>(spec_.k, 128));
        }
        if (spec_.may_round_a() && !sums_integers_) {
            rounding_of_a_ = 1.0 / (spec_.precision == BMM_PRECISION_INT8 ? 254 : 65534);
        } else if (spec_.data != Data::kUniform) {
            epsilon_ = input_error_ = 0;
        }
    }

    std::string verdict() {
        Shape kept = spec_.batch, summed(kept.size(), 1);
        for (size_t d = 0; d < kept.size() && !spec_.is_ragged(); ++d) {
            if (part_.c.shape()[d] == 1) std::swap(kept[d], summed[d]);
        }
        for (int64_t item = 0; item < count_of(kept); ++item)
            judge_matrix(coordinates_of(item, kept), summed);
        if (wrong_ != 0) return std::to_string(wrong_) + " wrong, first " + first_wrong_;

        // Each judged element has been put back, so any difference lies outside the output.
        const Bytes& before = part_.c.host();
        const auto changed = std::mismatch(before.begin(), before.end(), output_.begin()).first;
        if (changed == before.end()) return "";
        const int64_t origin = part_.c.matrix_offset(Shape(kept.size()));
        return "wrote outside c, " + std::to_string(changed - before.begin() - origin) +
               " bytes from its first element; its strides are " + describe(part_.c.strides());
    }

private:
    Region region_of(const Shape& index) const {
        Region region{{0, spec_.m}, {0, spec_.n}, {0, spec_.k}};
        if (spec_.is_ragged()) {
            Range& cut = spec_.form == Form::kRaggedM   ? region.m
                         : spec_.form == Form::kRaggedN ? region.n
                                                        : region.k;
            cut = {std::clamp<int64_t>(spec_.offsets.at(index[0]), 0, cut.end),
                   std::clamp<int64_t>(spec_.offsets.at(index[0] + 1), 0, cut.end)};
        }
        if (spec_.alpha == 0.0) region.k = {0, 0};
        return region;
    }

    Slice slice(const std::unique_ptr<Array>& array, Shape index, double absent) const {
        if (!index.empty()) index[0] += part_.first_item;
        return {array, index, absent};
    }

    Matrix sum_of(const Shape& output_index, const Shape& summed, const Region& region) const {
        const Values zeros(region.m.size() * region.n.size());
        Matrix sum{zeros, zeros, zeros, zeros};
        for (int64_t item = 0; item < count_of(summed); ++item) {
            Shape index = coordinates_of(item, summed);
            for (size_t d = 0; d < index.size(); ++d) index[d] += output_index[d];
            const Matrix a = gather(part_.a, index, region.m, region.k, spec_.conjugate_a,
                                    slice(extras_.scale_a, index, 1), spec_.scale_a);
            const Matrix b = gather(part_.b, index, region.k, region.n, spec_.conjugate_b,
                                    slice(extras_.scale_b, index, 1), spec_.scale_b);
            add_product(sum.real, 1, a.real, b.real, region);
            if (epsilon_ != 0 && !sums_integers_)
                add_product(sum.magnitude, 1, a.magnitude, b.magnitude, region);
            if (rounding_of_a_ != 0) {
                const Matrix unscaled =
                    gather(part_.a, index, region.m, region.k, false, {nullptr, index, 1}, {});
                add_product(sum.slack, rounding_of_a_, block_maxima(a, unscaled, region), b.magnitude,
                            region);
            }
            if (a.imag.empty()) continue;
            add_product(sum.real, -1, a.imag, b.imag, region);
            add_product(sum.imag, 1, a.real, b.imag, region);
            add_product(sum.imag, 1, a.imag, b.real, region);
        }
        for (size_t i = 0; i < zeros.size() && sums_integers_; ++i) {
            if (wraps_) sum.real[i] = static_cast<int32_t>(static_cast<int64_t>(sum.real[i]));
            sum.magnitude[i] = std::abs(sum.real[i]);
        }
        return sum;
    }

    Expected finish(Number sum, double magnitude, double slack, int64_t terms, Number addend, Number bias,
                    double scale) const {
        const Number product = times(spec_.alpha, sum),
                     added = spec_.beta == 0.0 ? 0 : times(spec_.beta, addend);
        Number value = product + added + bias;
        const double rounding = static_cast<double>(terms + 8) * epsilon_;
        double error = ((rounding + input_error_) * magnitude + slack) * magnitude_of(spec_.alpha) +
                       rounding * (magnitude_of(added) + magnitude_of(bias));
        if (spec_.activation != BMM_ACTIVATION_NONE) value = activate(spec_.activation, value.real());
        // No activation is steeper than 1.13.
        if (spec_.activation > BMM_ACTIVATION_RELU) {
            error = 1.13 * error + activation_error_ * std::max(1.0, std::abs(value.real()));
        }
        return {value * scale, std::isfinite(error) ? error * std::abs(scale) : 0};
    }

    void judge_matrix(const Shape& index, const Shape& summed) {
        const Region region = region_of(index);
        const Matrix sum = sum_of(index, summed, region);
        const int64_t terms =
            sums_integers_ ? 0 : region.k.size() * count_of(summed) * format_of(spec_.types.a).parts;
        const Slice addend = slice(extras_.addend, index, 0), bias = slice(extras_.bias, index, 0),
                    scale = slice(extras_.scale_c, index, 1);
        const Array& c = part_.c;
        const int64_t matrix = c.matrix_offset(index);
        size_t next = 0;
        for (int64_t i = region.m.begin; i < region.m.end; ++i) {
            for (int64_t j = region.n.begin; j < region.n.end; ++j, ++next) {
                const Expected expected =
                    finish({sum.real[next], sum.imag[next]}, sum.magnitude[next], sum.slack[next], terms,
                           extras_.addend ? addend.at(i, j) : c.value(matrix, i, j), bias.at(i, j),
                           scale.at(i, j).real());
                const int64_t at = c.offset(matrix, i, j);
                const Number got = decode(c.type(), &output_[at]);
                std::memcpy(&output_[at], &c.host()[at], size_of(c.type()));
                if (agrees(got, expected) || wrong_++ != 0) continue;
                std::ostringstream out;
                out.precision(17);
                out << "c" << describe(index) << describe({i, j}) << " is " << got << ", not "
                    << expected.value << " +- " << expected.error << " rounded";
                first_wrong_ = out.str();
            }
        }
    }

    // Rounding never reverses an order, so the rounded ends of the interval bound the rounded result. That
    // covers saturation and overflow, and allows nothing for a second rounding.
    bool agrees(double got, double wanted, double error) const {
        const double low = round_to(spec_.types.c, wanted - error);
        return same(got, low) || (low <= got && got <= round_to(spec_.types.c, wanted + error));
    }

    bool agrees(Number got, const Expected& expected) const {
        return agrees(got.real(), expected.value.real(), expected.error) &&
               (!is_complex(spec_.types.c) || agrees(got.imag(), expected.value.imag(), expected.error));
    }

    const Part& part_;
    const Case& spec_;
    const Extras& extras_;
    Bytes output_;
    bool sums_integers_ = false, wraps_ = false;
    double epsilon_ = 0, input_error_ = 0, rounding_of_a_ = 0, activation_error_ = 0;
    int64_t wrong_ = 0;
    std::string first_wrong_;
};

}  // namespace

double activate(bmm_activation activation, double x) {
    using std::numbers::pi, std::numbers::sqrt2;
    switch (activation) {
        case BMM_ACTIVATION_RELU: return x < 0 ? 0 : x;
        case BMM_ACTIVATION_GELU: return x / 2 * (1 + std::erf(x / sqrt2));
        case BMM_ACTIVATION_GELU_TANH:
            return x / 2 * (1 + std::tanh(std::sqrt(2 / pi) * (x + 0.044715 * x * x * x)));
        case BMM_ACTIVATION_SILU: return x / (1 + std::exp(-x));
        default: return x;
    }
}

std::string judge(const Part& part, const Extras& extras, Bytes output, bool on_gpu) {
    return Judge(part, extras, std::move(output), on_gpu).verdict();
}

}  // namespace conformance
