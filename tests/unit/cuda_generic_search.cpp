// Searches random legal calls for those that fall to the GPU's generic kernels.
#include <doctest/doctest.h>
#include <fmt/format.h>

#include <map>

#include "cuda_products.hpp"
#include "shapes/any_call.hpp"

using namespace bmm;
using namespace bmm::test;

TEST_CASE("zzexplore") {
    for (int arch : {80, 90}) {
        const GpuChoice choice(gpu(arch, false));
        for (int i = 0; i < 4000; ++i) {
            bench::Shape shape = bench::any_call(1, i, 256);
            if (shape.copy) continue;
            if (shape.has_groups()) shape.batch[0] = std::min<int64_t>(shape.batch[0], 256);
            const ShapeProblem p(shape);
            const auto c = choice->by_default(p.problem).candidate;
            const auto g = choice->cheapest(p.problem, "generic"),
                       v = choice->cheapest(p.problem, "converted");
            const auto& q = p.problem;
            fmt::print("@{}|{}|{}|{:.1f}|{:.1f}|{:.1f}|{} {} {} {}|{}{}{}|{}\n", arch, to_string(shape),
                       c.kernel->name, c.estimate.seconds * 1e6, g.estimate.seconds * 1e6,
                       v.kernel ? v.estimate.seconds * 1e6 : -1, q.m, q.n, q.k, q.reduce_count(),
                       q.a().type != q.b().type ? "M" : "", q.scales_within_sum() ? "S" : "",
                       q.is_packed() ? "P" : "", name_of(q.a().type));
        }
    }
}
