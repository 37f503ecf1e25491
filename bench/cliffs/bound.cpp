#include "cliffs/bound.hpp"

#include <list>

#include "checker.hpp"
#include "libbmm_call.hpp"
#include "shapes/element.hpp"

namespace bench {
namespace {

constexpr int64_t kPassWidth = 1024;

bmm_dtype plain_type(const Shape& shape) {
    return element(shape.a_type).bytes > 4 ? shape.a_type : BMM_F32;
}

Shape contiguous(bmm_dtype type, double elements) {
    Shape shape;
    shape.a_type = shape.b_type = shape.c_type = type;
    shape.m = std::max<int64_t>(1, std::llround(elements / kPassWidth));
    shape.n = std::max<int64_t>(1, std::llround(elements / shape.m));
    return shape;
}

// A copy reads and writes, so half as many bytes make a pass.
Shape pass_over(double bytes) {
    Shape shape = contiguous(BMM_F32, bytes / sizeof(float) / 2);
    shape.k = shape.n;
    shape.copy = true;
    return shape;
}

double extra_bytes(const Layout& layout) {
    const Shape& shape = layout.shape;
    const auto stored = [](const OperandLayout& of) { return 1.0 * of.elements * element(of.dtype).bytes; };
    double bytes = shape.addend || shape.reads_c() ? stored(layout.c) : 0;
    // Gaps share their cache lines with the elements.
    for (const OperandLayout* operand : {&layout.a, &layout.b, &layout.c}) {
        if (!shape.one_buffer) bytes += stored(*operand) - operand->count() * element(operand->dtype).bytes;
    }
    if (shape.overlap) bytes += 2 * stored(layout.a);
    if (shape.bias) bytes += 1.0 * shape.n * element(shape.c_type).bytes;
    for (const auto& scales : {layout.scale_a, layout.scale_b})
        bytes += scales ? 4.0 * scales->elements() : 0;
    const size_t of_item = (shape.has_pointer_arrays() || shape.grouped ? 3 * sizeof(void*) : 0) +
                           (shape.grouped ? sizeof(bmm_gemm_group) : 0) +
                           (shape.is_ragged() ? sizeof(int64_t) : 0);
    return bytes + 1.0 * of_item * shape.products();
}

std::vector<Shape> parts_of_bound(const Layout& layout) {
    const Shape& shape = layout.shape;
    const auto as_plain = [](const OperandLayout& of) {
        return std::max<int64_t>(4, element(of.dtype).bytes);
    };
    std::vector<Shape> parts{shape.copy
                                 ? pass_over(layout.c.count() * (as_plain(layout.a) + as_plain(layout.c)))
                                 : plain_product(shape)};
    if (const double bytes = extra_bytes(layout); bytes >= 4 * kPassWidth) parts.push_back(pass_over(bytes));
    // No layout makes an exponential cheaper.
    if (shape.activation > BMM_ACTIVATION_RELU) {
        const bmm_dtype of_epilogue = shape.c_type == BMM_I32 ? BMM_F64 : plain_type(shape);
        Shape& activating = parts.emplace_back(contiguous(of_epilogue, layout.c.count()));
        activating.activation = shape.activation;
    }
    return parts;
}

// The least of several samples, each long enough for the clock.
class Stopwatch {
public:
    Stopwatch(Platform& platform, const Build& build, Workload& workload)
        : timer_(platform.timer(LibbmmCalls(build, workload).call())),
          seconds_(timer_({})),
          most_calls_(platform.max_calls()) {}

    double seconds() const { return seconds_; }
    void sample(int64_t round) {
        constexpr double kSampleSeconds = 2e-4;
        const auto calls =
            static_cast<int64_t>(std::clamp<double>(kSampleSeconds / seconds_, 1, most_calls_));
        seconds_ = std::min(seconds_, timer_({calls, seconds_ < 10 * kSampleSeconds, round}) / calls);
    }

private:
    Timer timer_;
    double seconds_;
    int64_t most_calls_;
};

Comparison compare(Platform& platform, const Shape& shape, uint64_t seed, int rounds) {
    const Build build(platform.stream());
    std::list<Workload> workloads;
    Workload& own = workloads.emplace_back(platform, shape, seed);
    Checker checker(platform, own);
    own.reset_output();
    std::vector<Stopwatch> watches{{platform, build, own}};
    Comparison result{shape, 0, 0, shape.copy ? "" : bmm_last_kernel()};
    if (const auto fault = checker.find_fault(0)) throw std::runtime_error("wrong result: " + fault->text);
    for (const Shape& part : parts_of_bound(own.layout()))
        watches.emplace_back(platform, build, workloads.emplace_back(platform, part, seed));
    for (int round = 0; round < rounds; ++round) {
        for (Stopwatch& watch : watches) watch.sample(round / 2);
    }
    result.seconds = watches.front().seconds();
    for (size_t part = 1; part < watches.size(); ++part) result.bound_seconds += watches[part].seconds();
    return result;
}

}  // namespace

Shape plain_product(const Shape& shape) {
    Shape plain{{shape.products()}, shape.m, shape.n, shape.k};
    plain.a_type = plain.b_type = plain.c_type = plain_type(shape);
    if (!shape.grouped || shape.even) return plain;
    // The groups' mean sizes, rounded up.
    for (int64_t* size : {&plain.m, &plain.n, &plain.k}) *size = *size / 2 + 1;
    return plain;
}

Comparison compare_with_bound(Platform& platform, const Shape& shape, uint64_t seed, int rounds) {
    const std::unique_ptr<Platform, void (*)(Platform*)> reclaims(&platform,
                                                                  [](Platform* used) { used->reclaim(); });
    return compare(platform, shape, seed, rounds);
}

}  // namespace bench
