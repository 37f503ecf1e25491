// The square family hands a batch of small dense squares to the kernel for their size.
#include "cpu/driver/cost.hpp"
#include "cpu/driver/epilogue.hpp"
#include "cpu/families/routines.hpp"
#include "cpu/tiles/pass_contract.hpp"

namespace bmm::cpu {
namespace {

int64_t lanes_of(const Variant& variant) {
    return variant.isa->vector_bytes / size_of(variant.sum_type);
}

const char* refusal(const Problem& problem, const Variant& variant) {
    const int64_t size = problem.n;
    if (problem.m != size || problem.k != size || size < 2 || size > kLargestSquare)
        return "it needs squares of 2 to 16";
    for (const Role role : {kA, kB, kC}) {
        if (problem.operand[role].col_stride != 1 || problem.operand[role].row_stride != size)
            return "it needs dense items with adjacent columns";
        if (size * size < lanes_of(variant) && problem.batch_rank > 0 &&
            problem.dimension[0].stride[role] != size * size)
            return "it needs items that are shorter than a vector to follow one another";
    }
    return nullptr;
}

Estimate estimate(const Problem& problem, const Variant& variant) {
    const int64_t size = problem.n, lanes = lanes_of(variant);
    const double vectors = size * size < lanes
                               ? 1 / std::floor(static_cast<double>(lanes) / static_cast<double>(size * size))
                           : size <= lanes ? static_cast<double>(ceil_div(size, lanes / size))
                                           : static_cast<double>(size * ceil_div(size, lanes));
    return {product_count(problem) * vectors * static_cast<double>(size) / kMultiplyAddsPerCycle *
            kSecondsPerCycle};
}

BlockStep step_for(const Problem& problem, const Variant& variant, int64_t count) {
    const int64_t size = size_of(variant.sum_type);
    const auto step = [&](Role role) {
        return problem.batch_rank == 0 ? 0 : problem.dimension[0].stride[role] * size;
    };
    TileRun run{};
    run.steps = {count, step(kA), step(kB), step(kC)};
    run.update = finishing_update(problem);
    return {run, variant.isa->passes->square(variant.sum_type, problem.n), problem.m};
}

void run(const Problem& problem, const Variant& variant, const Launch& launch) {
    launch.pool.run(problem.batch_count(), least_seconds(problem, variant), [&](int64_t first, int64_t end) {
        const BlockStep step = step_for(problem, variant, end - first);
        const TileSteps& steps = step.planned.steps;
        const auto start = [&](Role role) { return static_cast<char*>(problem.operand[role].data); };
        step.run(start(kA) + first * steps.a, start(kB) + first * steps.b, start(kC) + first * steps.c);
    });
}

void make_routine(const Problem& problem, const Variant& variant, const Pool& pool, Routine& routine) {
    if (pool.threads_for(least_seconds(problem, variant)) == 1)
        routine.set(step_for(problem, variant, problem.batch_count()));
}

}  // namespace

constinit const Family kSquareFamily{in_place_features, refusal, estimate, run, make_routine};

}  // namespace bmm::cpu
