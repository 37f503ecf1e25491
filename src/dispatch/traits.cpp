#include "dispatch/traits.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/weights/layout.hpp"
#include "dispatch/tuning/signature.hpp"

namespace bmm {
namespace {

double items(const Problem& problem) {
    if (problem.is_ragged()) return 1;
    return static_cast<double>(problem.batch_count()) * static_cast<double>(problem.reduce_count());
}

double work(const Problem& problem) {
    return items(problem) * static_cast<double>(problem.m * problem.n) * static_cast<double>(problem.k);
}

double bytes(const Problem& problem) {
    double sum = 0;
    for (const Role role : {kA, kB, kC}) {
        double distinct = 1;
        for (int d = 0; d < problem.batch_rank + problem.reduce_rank; ++d) {
            const BatchDimension& dimension = problem.dimension[d];
            if (dimension.stride[role] != 0) distinct *= static_cast<double>(dimension.extent);
        }
        sum += distinct * item_bytes(problem, role);
    }
    return sum;
}

// 0 by rows, 1 by columns, 2 with no unit stride.
int order(const Operand& operand) {
    return operand.col_stride == 1 ? 0 : operand.row_stride == 1 ? 1 : 2;
}

// The largest power of two that divides it.
int64_t roundness(int64_t size) {
    return size & -size;
}

struct Trait {
    std::string_view name;
    double (*of)(const Problem&);
};

// clang-format off
#define TRAIT(name, value) {name, [](const Problem& p) { return static_cast<double>(value); }}
constexpr Trait kOfProblem[] = {
    TRAIT("batch", p.batch_count()),
    TRAIT("m", p.m),
    TRAIT("n", p.n),
    TRAIT("k", p.k),
    TRAIT("m_round", roundness(p.m)),
    TRAIT("n_round", roundness(p.n)),
    TRAIT("k_round", roundness(p.k)),
    TRAIT("short_side", std::min(p.m, p.n)),
    TRAIT("long_side", std::max(p.m, p.n)),
    TRAIT("area", p.m * p.n),
    TRAIT("outputs", items(p) * static_cast<double>(p.m * p.n)),
    TRAIT("work", work(p)),
    TRAIT("bytes", bytes(p)),
    TRAIT("work_per_byte", work(p) / bytes(p)),
    TRAIT("a_bytes", item_bytes(p, kA)),
    TRAIT("b_bytes", item_bytes(p, kB)),
    TRAIT("a_size", size_of(p.a().type)),
    TRAIT("b_size", size_of(p.b().type)),
    TRAIT("c_size", size_of(p.c().type)),
    TRAIT("complex", is_complex(p.c().type)),
    TRAIT("integer", is_integer(p.b().type)),
    TRAIT("precision", p.precision),
    TRAIT("a_order", order(p.a())),
    TRAIT("b_order", order(p.b())),
    TRAIT("c_order", order(p.c())),
    TRAIT("a_alignment", line_alignment(p, kA)),
    TRAIT("b_alignment", line_alignment(p, kB)),
    TRAIT("c_alignment", line_alignment(p, kC)),
    TRAIT("input_alignment", std::min(line_alignment(p, kA), line_alignment(p, kB))),
    TRAIT("shared", is_shared(p, kA) || is_shared(p, kB)),
    TRAIT("addressing", p.addressing),
    TRAIT("bias", p.has(kBias)),
    TRAIT("addend", p.reads_addend()),
    TRAIT("activation", p.activation),
    TRAIT("scales", p.scales_within_sum() ? 2 : p.has(kScaleA) || p.has(kScaleB) ? 1 : 0),
    TRAIT("invariant", p.batch_invariant),
};
#undef TRAIT
// clang-format on

constexpr std::string_view kOfEstimate[] = {"us", "pieces", "ps_per_work", "ps_per_byte"};
constexpr size_t kFirstOfEstimate = std::size(kOfProblem);
static_assert(kFirstOfEstimate + std::size(kOfEstimate) == Traits::kCount);

}  // namespace

double item_bytes(const Problem& problem, Role role) {
    if (role == kB && problem.is_packed()) return static_cast<double>(problem.packed.layout->matrix_bytes);
    return static_cast<double>(problem.rows_of(role)) * static_cast<double>(problem.columns_of(role)) *
           size_of(problem.operand[role].type);
}

Traits::Traits(const Problem& problem) : work_(std::max(work(problem), 1.0)), bytes_(bytes(problem)) {
    for (size_t i = 0; i < kFirstOfEstimate; ++i) values_[i] = static_cast<float>(kOfProblem[i].of(problem));
}

void Traits::set_estimate(const Estimate& estimate) {
    const double picoseconds = estimate.seconds * 1e12;
    size_t index = kFirstOfEstimate;
    for (const double value :
         {estimate.seconds * 1e6, 1.0 * estimate.pieces, picoseconds / work_, picoseconds / bytes_})
        values_[index++] = static_cast<float>(value);
}

std::string_view Traits::name(size_t index) {
    return index < kFirstOfEstimate ? kOfProblem[index].name : kOfEstimate[index - kFirstOfEstimate];
}

std::optional<size_t> Traits::find(std::string_view name) {
    for (size_t index = 0; index < kCount; ++index) {
        if (Traits::name(index) == name) return index;
    }
    return std::nullopt;
}

std::string Traits::text() const {
    std::string text;
    for (size_t i = 0; i < kCount; ++i)
        text += fmt::format("{}{}={}", i == 0 ? "" : " ", name(i), values_[i]);
    return text;
}

}  // namespace bmm
