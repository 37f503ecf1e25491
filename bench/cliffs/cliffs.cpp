#include "cliffs/cliffs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "cliffs/bound.hpp"
#include "shapes/any_call.hpp"

namespace bench {
namespace {

constexpr double kSlow = 2, kCliff = 4;
constexpr int kQuickRounds = 2, kCarefulRounds = 6, kMostShrunk = 20;

// Each differs from the shape in one word, or in having one batch dimension.
std::vector<Shape> simpler_shapes(const Shape& shape) {
    std::vector<Shape> simpler;
    const auto change = [&](const auto& action) {
        Shape changed = shape;
        action(changed);
        if (to_string(changed) != to_string(shape) && is_legal(changed)) simpler.push_back(changed);
    };
    change([](Shape& of) { of.activation = BMM_ACTIVATION_NONE; });
    for (const Flag& flag : shape_flags()) {
        if (flag.member != &Shape::copy) change([&](Shape& of) { of.*flag.member = false; });
    }
    change([](Shape& of) { of.batch = {of.products()}; });
    change([](Shape& of) { of.trans_a = false; });
    change([](Shape& of) { of.trans_b = false; });
    change([](Shape& of) { of.a_type = of.b_type = of.c_type = BMM_F32; });
    for (const auto type : {&Shape::a_type, &Shape::b_type, &Shape::c_type})
        change([&](Shape& of) { of.*type = BMM_F32; });
    return simpler;
}

// Drops every word that the slowness does not need.
Comparison shrunk(Platform& platform, Comparison worst, uint64_t seed) {
    constexpr double kKeptShare = 0.7;
    const double least = std::max(kSlow, kKeptShare * worst.ratio());
    for (bool has_changed = true; std::exchange(has_changed, false);) {
        for (const Shape& shape : simpler_shapes(worst.shape)) {
            const Comparison tried = compare_with_bound(platform, shape, seed, kQuickRounds);
            if (tried.ratio() < least) continue;
            worst = tried;
            has_changed = true;
            break;
        }
    }
    return worst;
}

void print(const char* label, const Comparison& call) {
    fmt::print("{:>8} {:6.1f} {:9.1f} {:9.1f}  '{}'  {}\n", label, call.ratio(), 1e6 * call.seconds,
               1e6 * call.bound_seconds, to_string(call.shape), call.kernel);
    std::fflush(stdout);
}

void print_summary(const std::vector<Comparison>& calls) {
    const auto within = [&](double most) {
        return std::ranges::count_if(calls, [=](const Comparison& call) { return call.ratio() <= most; });
    };
    const int64_t count = std::ssize(calls);
    fmt::print(
        "Of {} calls, {:.1f}% are within {} times their bound, and {} are over {} times. The median is "
        "{:.2f}, "
        "and the worst {:.1f}.\n",
        count, 100.0 * within(kSlow) / count, kSlow, count - within(kCliff), kCliff, calls[count / 2].ratio(),
        calls.front().ratio());
}

}  // namespace

void find_cliffs(Platform& platform, const std::vector<Shape>& given, const CliffOptions& options,
                 uint64_t seed) {
    std::vector<Comparison> calls;
    int64_t failed = 0;
    for (int64_t index = 0; index < (given.empty() ? options.calls : std::ssize(given)); ++index) {
        const Shape shape = given.empty() ? any_call(seed, index) : given[index];
        try {
            // A call that looks slow is timed again for longer, and that time stands.
            const Comparison quick = compare_with_bound(platform, shape, seed, kQuickRounds);
            const bool is_settled = given.empty() && quick.ratio() <= kSlow;
            calls.push_back(is_settled ? quick : compare_with_bound(platform, shape, seed, kCarefulRounds));
        } catch (const std::runtime_error& error) {
            fmt::print("FAILED: '{}': {}\n", to_string(shape), error.what());
            ++failed;
        }
    }
    fmt::print("{:>8} {:>6} {:>9} {:>9}  shape and kernel\n", "", "ratio", "call, us", "bound, us");
    for (size_t index = 0; !given.empty() && index < calls.size(); ++index) print("given", calls[index]);
    std::ranges::sort(calls, std::greater(), &Comparison::ratio);
    for (int64_t rank = 0; given.empty() && rank < std::min(options.shown, std::ssize(calls)); ++rank) {
        print("drawn", calls[rank]);
        if (rank < kMostShrunk && calls[rank].ratio() > kSlow)
            print("shrunk", shrunk(platform, calls[rank], seed));
    }
    if (!calls.empty()) print_summary(calls);
    if (failed > 0) throw std::runtime_error(fmt::format("{} of the shapes FAILED", failed));
}

}  // namespace bench
