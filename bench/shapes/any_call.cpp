#include "shapes/any_call.hpp"

#include <bit>
#include <stdexcept>

#include "shapes/draw.hpp"
#include "shapes/element.hpp"

namespace bench {
namespace {

bool is_wide(bmm_dtype type) {
    return is_double(type) || is_complex(type);
}

bool has_legal_types(const Shape& shape) {
    if (shape.copy) return is_complex(shape.a_type) == is_complex(shape.c_type);
    if (is_wide(shape.a_type) || is_wide(shape.b_type) || is_wide(shape.c_type)) {
        return shape.a_type == shape.b_type && shape.a_type == shape.c_type &&
               (!is_complex(shape.a_type) || shape.activation == BMM_ACTIVATION_NONE);
    }
    if (shape.a_type == BMM_I32 || shape.b_type == BMM_I32) return false;
    return shape.c_type != BMM_I32 || (is_integer_byte(shape.a_type) && is_integer_byte(shape.b_type) &&
                                       !(shape.packed && shape.scale_32));
}

class Maker {
public:
    Maker(Draw& draw, double scale) : draw_(draw) {
        draw_types();
        draw_entry_point();
        draw_sizes(scale);
        draw_words();
    }

    Shape shape;

private:
    bool chance(double probability) { return draw_.fraction() < probability; }

    template <typename T>
    T one_of(std::initializer_list<T> values) {
        return values.begin()[draw_.uniform(0, std::ssize(values) - 1)];
    }

    bmm_dtype narrow_type() {
        return one_of({BMM_F32, BMM_F16, BMM_BF16, BMM_I8, BMM_U8, BMM_F8E4M3, BMM_F8E5M2});
    }

    void draw_types() {
        shape.a_type = shape.b_type = shape.c_type =
            chance(0.5) ? narrow_type()
                        : one_of({BMM_F32, BMM_F32, BMM_F32, BMM_F64, BMM_F64, BMM_C64, BMM_C128});
        if (is_wide(shape.a_type)) return;
        if (chance(0.2)) shape.b_type = narrow_type();
        if (is_8_bit(shape.a_type)) shape.c_type = one_of({BMM_F32, BMM_BF16});
        if (is_integer_byte(shape.a_type) && is_integer_byte(shape.b_type) && chance(0.6))
            shape.c_type = BMM_I32;
        if (chance(0.15)) shape.c_type = narrow_type();
    }

    void draw_entry_point() {
        if (chance(0.55)) return;
        shape.*one_of({&Shape::tensors, &Shape::plan, &Shape::pointers, &Shape::shuffled, &Shape::ragged,
                       &Shape::skewed, &Shape::ragged_k, &Shape::grouped, &Shape::copy}) = true;
        if (shape.copy && chance(0.5))
            shape.c_type = chance(0.3) ? one_of({BMM_F64, BMM_I32}) : narrow_type();
    }

    // The batch makes up the work that one item lacks.
    void draw_sizes(double scale) {
        constexpr double kMultiplyAddsPerElement = 8, kLeastWork = 3e5, kMostWork = 2e7;
        const double work = scale * static_cast<double>(draw_.log_uniform(kLeastWork, kMostWork));
        double item = 0;
        do {
            const int64_t most = one_of({8, 32, 256, 4096});
            for (int64_t* size : {&shape.m, &shape.n, &shape.k}) {
                *size = draw_.log_uniform(1, most);
                if (chance(0.3)) *size = std::bit_floor(static_cast<uint64_t>(*size));
            }
            if (shape.copy) shape.k = shape.n;
            const auto elements =
                static_cast<double>(shape.m * shape.k + shape.k * shape.n + shape.m * shape.n);
            item =
                static_cast<double>(shape.m * shape.n * shape.k) + kMultiplyAddsPerElement * (elements + 8);
        } while (item > std::max(work, 1e3));
        const int64_t count = std::max<int64_t>(1, std::llround(work / item));
        shape.batch = {count};
        if (shape.has_groups() || chance(0.75)) return;
        const int64_t inner = draw_.log_uniform(1, count);
        shape.batch = {count / inner, inner};
    }

    // Each word is kept if the call stays legal.
    void draw_words() {
        shape.trans_a = chance(0.3);
        shape.trans_b = chance(0.4);
        if (chance(0.2) && !shape.copy && !shape.grouped && !is_complex(shape.a_type)) {
            shape.activation = one_of({BMM_ACTIVATION_RELU, BMM_ACTIVATION_RELU, BMM_ACTIVATION_GELU,
                                       BMM_ACTIVATION_GELU_TANH, BMM_ACTIVATION_SILU});
        }
        const auto maybe = [&](double probability, std::initializer_list<bool Shape::*> words) {
            for (const auto word : words)
                shape.*word = chance(probability) && (shape.*word = true) && is_legal(shape);
        };
        maybe(0.3, {&Shape::even});
        maybe(0.2, {&Shape::bias});
        maybe(0.1, {&Shape::share_a, &Shape::share_b, &Shape::trans_c, &Shape::padded, &Shape::misaligned,
                    &Shape::invariant, &Shape::reduce, &Shape::addend, &Shape::addend_c, &Shape::scale_32,
                    &Shape::scale_block, &Shape::scale_tensor, &Shape::scale_a, &Shape::scale_b});
        maybe(0.05,
              {&Shape::packed, &Shape::interleave_c, &Shape::spaced_a, &Shape::spaced_b, &Shape::spaced_c});
        if (chance(0.1)) maybe(0.8, {&Shape::inner_a, &Shape::inner_b, &Shape::inner_c});
        maybe(0.02, {&Shape::zero_alpha, &Shape::bias_c, &Shape::one_buffer, &Shape::overlap});
    }

    Draw& draw_;
};

}  // namespace

bool is_legal(const Shape& shape) {
    try {
        check_combination(shape);
    } catch (const std::invalid_argument&) {
        return false;
    }
    return has_legal_types(shape);
}

Shape any_call(uint64_t seed, int64_t index, double scale) {
    Draw draw(seed * 0x9E3779B97F4A7C15 + index);
    for (;;) {
        const Shape shape = Maker(draw, scale).shape;
        if (is_legal(shape)) return shape;
    }
}

}  // namespace bench
