// The generic family, which accepts every valid problem. It fetches each term by itself, and sums in the
// order and with the roundings of the outer-product tiles, so it gives their bits in batch-invariant mode.
#include "core/problem/scale_grid.hpp"
#include "core/types/arithmetic.hpp"
#include "core/weights/layout.hpp"
#include "cpu/driver/cost.hpp"
#include "cpu/driver/epilogue.hpp"
#include "cpu/driver/spans.hpp"
#include "cpu/families/groups.hpp"

namespace bmm::cpu {
namespace {

constexpr int64_t kStrip = 256;  // sums at a time

template <class Real>
Real separate_multiply_add(Real a, Real b, Real sum) {
    return a * b + sum;
}
template <class Real>
Complex<Real> separate_multiply_add(Complex<Real> a, Complex<Real> b, Complex<Real> sum) {
    return {-a.im * b.im + (a.re * b.re + sum.re), a.im * b.re + (a.re * b.im + sum.im)};
}

template <class Sum>
class Generic {
public:
    Generic(const Problem& problem, const Variant& variant, const Origin& origin)
        : problem_(problem),
          origin_(origin),
          epilogue_(problem, variant, origin),
          fuses_(variant.isa->fuses),
          scales_(problem.scales_within_sum()) {}

    void run_row(int64_t index, int64_t row) const {
        const Item item = item_at(problem_, index);
        for (int64_t column = 0; column < problem_.n; column += kStrip) {
            const Range columns{column, std::min(kStrip, problem_.n - column)};
            Sum sums[kStrip];
            std::fill_n(sums, columns.size, problem_.k == 0 ? Sum{} : negative_zero());
            const int64_t chain = chain_terms(problem_);
            for (int64_t reduced = 0; reduced < problem_.reduce_count(); ++reduced) {
                const Item term = term_at(problem_, item, reduced);
                for (int64_t first = 0; first < problem_.k; first += chain)
                    add_chain(term, row, columns, {first, std::min(chain, problem_.k - first)}, sums);
            }
            epilogue_.apply(item, {row, 1}, columns, sums, 0);
        }
    }

private:
    // What leaves any first term as it is.
    static Sum negative_zero() {
        if constexpr (kIsComplex<Sum>) {
            return {-0.0F, -0.0F};
        } else {
            return static_cast<Sum>(-0.0F);
        }
    }

    Sum element(const Item& item, Role role, int64_t row, int64_t column) const {
        const Operand operand = operand_at(problem_, item, role, row, column);
        Sum value;
        if (operand.type == BMM_PACKED) {
            value = scalar_as<Sum>({weight_at(*problem_.packed.layout, static_cast<const char*>(operand.data),
                                              origin_.n + column, origin_.k + row),
                                    0});
        } else {
            value = conjugate_if(operand.conjugate, load_as<Sum>(operand.data, operand.type, 0));
        }
        if (!scales_ || !problem_.has(scale_of(role))) return value;
        const ScaleGrid grid(problem_, scale_of(role));
        const int64_t at = role == kA ? grid.offset(origin_.m + row, origin_.k + column)
                                      : grid.offset(origin_.n + column, origin_.k + row);
        using Real = std::conditional_t<alignof(Sum) == sizeof(double), double, float>;
        return scaled(value, static_cast<Real>(load_real(item.data[scale_of(role)],
                                                         problem_.operand[scale_of(role)].type, at)));
    }

    void add_chain(const Item& item, int64_t row, Range columns, Range terms, Sum* totals) const {
        Sum sums[kStrip];
        std::fill_n(sums, columns.size, negative_zero());
        for (int64_t term = terms.first; term < terms.end(); ++term) {
            const Sum a = element(item, kA, row, term);
            for (int64_t j = 0; j < columns.size; ++j) {
                const Sum b = element(item, kB, term, columns.first + j);
                if constexpr (std::is_integral_v<Sum>) {
                    sums[j] = multiply_add(a, b, sums[j]);
                } else {
                    sums[j] = fuses_ ? multiply_add(a, b, sums[j]) : separate_multiply_add(a, b, sums[j]);
                }
            }
        }
        for (int64_t j = 0; j < columns.size; ++j) totals[j] = add(totals[j], sums[j]);
    }

    const Problem& problem_;
    const Origin& origin_;
    Epilogue epilogue_;
    bool fuses_, scales_;
};

Features features(const Variant& variant) {
    return converting_features(variant) | feature::kUnevenBatches | feature::kSums |
           feature::kPackedWeights.only_if(!is_complex(variant.sum_type));
}

const char* refusal(const Problem& problem, const Variant& variant) {
    return problem.is_packed() && problem.batch_invariant && variant.sum_type == BMM_F32 && problem.k > 0
               ? "in batch-invariant mode it does not sum packed weights in their order"
               : nullptr;
}

Estimate estimate(const Problem& problem, const Variant& /*variant*/) {
    constexpr double kToStart = 1000, kPerRow = 100, kPerOutput = 0.25, kPerTerm = 15;
    const double row_cycles =
        kPerRow + static_cast<double>(problem.n) * (kPerOutput + kPerTerm * static_cast<double>(problem.k));
    return {(kToStart + product_count(problem) * static_cast<double>(problem.m) * row_cycles) *
                kSecondsPerCycle +
            seconds_to_part_groups(problem)};
}

template <class Sum>
void run_rows(const Problem& problem, const Variant& variant, const Launch& launch) {
    const Generic<Sum> generic(problem, variant, launch.origin);
    launch.pool.run(problem.batch_count() * problem.m, estimate(problem, variant).seconds,
                    [&](int64_t first, int64_t end) {
                        for (int64_t row = first; row < end; ++row)
                            generic.run_row(row / problem.m, row % problem.m);
                    });
}

void run_group(const Problem& problem, const Variant& variant, const Launch& launch) {
    run_whole(kGenericFamily, problem, variant, launch);
}

void run(const Problem& problem, const Variant& variant, const Launch& launch) {
    if (is_uneven(problem)) return run_uneven(problem, variant, launch.pool, run_group);
    switch (variant.sum_type) {
        case BMM_F32: return run_rows<float>(problem, variant, launch);
        case BMM_F64: return run_rows<double>(problem, variant, launch);
        case BMM_I32: return run_rows<int32_t>(problem, variant, launch);
        case BMM_C64: return run_rows<Complex<float>>(problem, variant, launch);
        default: return run_rows<Complex<double>>(problem, variant, launch);
    }
}

}  // namespace

constinit const Family kGenericFamily{features, refusal, estimate, run};

}  // namespace bmm::cpu
