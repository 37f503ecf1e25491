#include "runtime/scalars.hpp"

#include <cfloat>

#include "core/problem/normalise.hpp"
#include "core/support/fail.hpp"
#include "core/support/same_bits.hpp"
#include "core/weights/layout.hpp"

namespace bmm {
namespace {

bool has_f32_epilogue(const Problem& problem) {
    return widens_to_f32(problem.c().type) || problem.c().type == BMM_C64;
}

std::string text_of(Complex<double> scalar) {
    return scalar.im == 0 ? fmt::format("{}", scalar.re) : fmt::format("{}{:+}i", scalar.re, scalar.im);
}

double size_of_larger_part(Complex<double> scalar) {
    return std::fmax(std::abs(scalar.re), std::abs(scalar.im));
}

// Large scalars are refused, not split like small ones: the sums that they are meant for underflow in f32.
void check_not_too_large(Complex<double> scalar, const std::string& name, const Problem& problem) {
    for (const double part : {scalar.re, scalar.im}) {
        if (!std::isfinite(part) || std::abs(part) <= FLT_MAX) continue;
        reject("{} is {}, but with c of {} it is applied in f32, so its size must be at most {}", name,
               text_of(scalar), name_of(problem.c().type), FLT_MAX);
    }
}

bool is_too_small(Complex<double> scalar) {
    const auto is_exact = [](double part) {
        return std::ldexp(part, 149) == std::trunc(std::ldexp(part, 149));
    };
    return std::abs(scalar.re) < FLT_MIN && std::abs(scalar.im) < FLT_MIN &&
           !(is_exact(scalar.re) && is_exact(scalar.im));
}

[[noreturn]] void reject_too_small(Complex<double> scalar, const std::string& name, const Problem& problem,
                                   const char* obstacle = "pointer arrays") {
    reject("{} is {}, but with {} and c of {} it must be 0 or have a size of at least {}", name,
           text_of(scalar), obstacle, name_of(problem.c().type), FLT_MIN);
}

// Divides the scalar by the power of two that it returns, which leaves both normal in f32. A scalar too small
// even for that can change no result by more than a few subnormal steps.
double take_power_of_two(Complex<double>& scalar) {
    const int exponent = std::ilogb(size_of_larger_part(scalar)) - std::ilogb(FLT_MIN);
    const int taken = std::max(exponent, std::ilogb(FLT_MIN));
    const int raised = -std::min(taken, exponent + FLT_MANT_DIG - 1);
    scalar = {std::ldexp(scalar.re, raised), std::ldexp(scalar.im, raised)};
    return std::ldexp(1.0, taken);
}

// The copy is the epilogue of a product with nothing to sum.
TemporaryView scale_addend(bmm_stream& stream, Problem& problem, double factor) {
    const View source = view_of(problem, kAddend);
    View like = source;
    like.type = is_complex(source.type) ? BMM_C64 : BMM_F32;
    TemporaryView copy(*stream.queue, like);

    const View nothing{nullptr, like.type, 1, {0}, {1}};
    ProductOptions options;
    options.has_epilogue = true;
    options.tensor[kAddend] = &source;
    Problem scaling;
    describe_matmul({0, factor, nothing, nothing, copy.view()}, options, scaling);
    normalise(scaling);
    stream.context->dispatcher.run(scaling, *stream.queue, nullptr);
    replace_operand(problem, kAddend, copy.view());
    return copy;
}

// Whether scale_b is not the caller's, but belongs to weights that were packed in rows.
bool is_scale_b_packed(const Problem& problem) {
    return !problem.is_packed() && problem.packed.layout != nullptr &&
           problem.packed.layout->has(kScalePlane);
}

TemporaryView shrink_by_scale(bmm_stream& stream, Problem& problem) {
    if (problem.has(kScaleA) || (problem.has(kScaleB) && !is_scale_b_packed(problem)))
        reject_too_small(problem.alpha, "alpha", problem, "an input's scale");
    const double factor = take_power_of_two(problem.alpha);
    TemporaryView scale(*stream.queue, View{nullptr, BMM_F32, 0, {}, {}});
    stream.queue->run(fill_operation(Elementwise::Kind::kFill, scale.view(), factor, 0, 0));
    problem.operand[kScaleA] = {scale.view().data, 0, 0, BMM_F32, false};
    problem.block_a[0] = problem.block_a[1] = 1;
    if (!problem.has(kScaleB)) problem.block_b[0] = problem.block_b[1] = 1;
    return scale;
}

TemporaryView shrink_addend(bmm_stream& stream, Problem& problem) {
    if (!problem.has(kAddend)) {
        if (problem.has_pointer_arrays()) reject_too_small(problem.beta, "beta", problem);
        problem.operand[kAddend] = problem.c();
        for (int d = 0; d < problem.batch_rank; ++d)
            problem.dimension[d].stride[kAddend] = problem.dimension[d].stride[kC];
    }
    return scale_addend(stream, problem, take_power_of_two(problem.beta));
}

void check_group(const Group& group, const Problem& problem) {
    for (const auto& [scalar, field] : {std::pair{group.alpha, "alpha"}, std::pair{group.beta, "beta"}}) {
        if (!is_extreme(scalar.re) && !is_extreme(scalar.im)) continue;
        const std::string name =
            fmt::format("the {} of the group that starts at item {}", field, group.first);
        check_not_too_large(scalar, name, problem);
        if (is_too_small(scalar)) reject_too_small(scalar, name, problem);
    }
}

}  // namespace

std::vector<TemporaryView> fit_scalars(bmm_stream& stream, Problem& problem) {
    std::vector<TemporaryView> copies;
    if (problem.is_empty() || !has_f32_epilogue(problem)) return copies;
    if (problem.addressing == Addressing::kGrouped) {
        for (int64_t g = 0; g < problem.group_count; ++g) {
            const Group* const group = problem.groups + g;
            if (g == 0 || !has_same_bits(group->alpha, group[-1].alpha) ||
                !has_same_bits(group->beta, group[-1].beta))
                check_group(*group, problem);
        }
    }
    if (!has_extreme_scalar(problem)) return copies;
    if (problem.reads_inputs()) check_not_too_large(problem.alpha, "alpha", problem);
    check_not_too_large(problem.beta, "beta", problem);
    if (is_too_small(problem.beta)) copies.push_back(shrink_addend(stream, problem));
    if (problem.reads_inputs() && is_too_small(problem.alpha))
        copies.push_back(shrink_by_scale(stream, problem));
    return copies;
}

}  // namespace bmm
