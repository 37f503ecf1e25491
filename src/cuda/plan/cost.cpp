#include "cuda/plan/cost.hpp"

#include <algorithm>
#include <cmath>

#include "core/problem/group_sample.hpp"
#include "core/weights/layout.hpp"
#include "cuda/plan/spans.hpp"

namespace bmm::cuda {
namespace {

// A grouped call's block reads its table and pointer arrays, one load after another, before any operand.
constexpr double kGroupSearchClocks = 5 * kLoadLatencyClocks;

constexpr double kWastedShareOfLastStep = 0.5;

// Counts an operand once however often it is broadcast.
double distinct_items(const Problem& problem, Role role) {
    double items = 1;
    for (int d = 0; d < problem.batch_rank + problem.reduce_rank; ++d) {
        if (problem.dimension[d].stride[role] != 0) items *= static_cast<double>(problem.dimension[d].extent);
    }
    return items;
}

// Packed weights count with their share of the scales.
double bytes_each(const Problem& problem, Role role) {
    if (problem.operand[role].type != BMM_PACKED) return size_of(problem.operand[role].type);
    const WeightLayout& layout = *problem.packed.layout;
    return static_cast<double>(layout.matrix_bytes) /
           static_cast<double>(std::max<int64_t>(layout.k * layout.n, 1));
}

// Sums a function of (m, n, k) over a grouped problem's items, going by a sample if they are many.
template <class Term>
double over_groups(const Problem& problem, Term term) {
    double sum = 0;
    const int64_t step = group_sample_step(problem);
    for (int64_t g = 0; g < problem.group_count; g += step) {
        const Group& group = problem.groups[g];
        sum += static_cast<double>(group.count) * term(group.m, group.n, group.k);
    }
    return sum * static_cast<double>(step);
}

// The tiles of an unsplit problem, and their mean steps along k.
struct Tiles {
    double count, steps;
};

Tiles tiles_of(const Problem& problem, const TileSize& tile) {
    const auto tiles_in = [&](int64_t m, int64_t n, int64_t /*k*/) {
        return static_cast<double>(ceil_div(m, tile.m) * ceil_div(n, tile.n));
    };
    const double count = problem.addressing == Addressing::kGrouped
                             ? over_groups(problem, tiles_in)
                             : static_cast<double>(tile_count(problem, tile));
    const auto groups = static_cast<double>(problem.batch_count());
    const auto steps = static_cast<double>(ceil_div(problem.k, tile.k));
    switch (problem.addressing) {
        case Addressing::kGrouped: {
            const double all_steps = over_groups(problem, [&](int64_t m, int64_t n, int64_t k) {
                return tiles_in(m, n, k) * static_cast<double>(ceil_div(k, tile.k));
            });
            return {count, all_steps / count};
        }
        case Addressing::kRaggedK: return {count, steps / groups + kWastedShareOfLastStep};
        case Addressing::kRaggedM:
        case Addressing::kRaggedN: return {likely_ragged_tiles(problem, tile), steps};
        default: return {count, steps * static_cast<double>(problem.reduce_count())};
    }
}

double workers(const DeviceProperties& device, const TileModel& model) {
    return std::max(device.multiprocessors / model.multiprocessors_per_block, 1);
}

double seconds_in_pieces(const Problem& problem, const DeviceProperties& device, const TileModel& model,
                         const Tiles& tiles, double memory, double pieces) {
    const TileSize& tile = model.tile;
    const double blocks = tiles.count * pieces, steps = std::ceil(tiles.steps / pieces);
    const double processors = workers(device, model);
    constexpr int kScheduleBytes = 512, kOtherSharedBytes = kReservedSharedBytes + kScheduleBytes,
                  kMostThreads = 1536;
    const double room = std::max(
        1, std::min({model.most_blocks, kMostThreads / model.threads,
                     device.shared_bytes_per_multiprocessor / (model.shared_bytes + kOtherSharedBytes)}));
    const double blocks_each = std::ceil(blocks / processors);
    // Each scheduler needs a warp, and runs better with two.
    constexpr double kShareWithOneWarp = 0.85, kWarpThreads = 32;
    const double warps_each = std::min(room, blocks_each) * model.threads / kWarpThreads / kSchedulers;
    const double busy_share = std::min(warps_each, 1.0) * (warps_each < 2 ? kShareWithOneWarp : 1);

    const double outputs = tile.m * tile.n;
    const double block_clocks = outputs * (tile.k * steps / model.rate + model.clocks_per_output);
    const double arithmetic = blocks_each * block_clocks / busy_share;
    const double waves = std::ceil(blocks_each / room);
    const double search = problem.addressing == Addressing::kGrouped ? kGroupSearchClocks : 0;
    const double waiting = (model.is_persistent ? 1 : waves) * (model.fixed_clocks + search) +
                           waves * std::max(block_clocks + steps * model.clocks_per_step,
                                            steps * kLoadLatencyClocks / std::max(model.stages - 1, 1));
    const double step_bytes =
        tile.k * (static_cast<double>(std::min<int64_t>(tile.m, problem.m)) * size_of(problem.a().type) +
                  static_cast<double>(std::min<int64_t>(tile.n, problem.n)) * bytes_each(problem, kB));
    const double cache =
        steps * step_bytes / model.multiprocessors_per_block *
        std::max(blocks_each / kLinkBytesPerClock, blocks / processors / kSharedLinkBytesPerClock);

    double seconds = kLaunchSeconds + slowest_of({arithmetic / device.clock_hz, waiting / device.clock_hz,
                                                  cache / device.clock_hz, memory});
    if (pieces > 1) {
        const double sums = static_cast<double>(problem.batch_count() * problem.m * problem.n) * pieces;
        seconds += kLaunchSeconds + 2 * sums * size_of(problem.sum_type()) / device.memory_bytes_per_second;
    }
    return seconds;
}

}  // namespace

double peak_rate(Unit unit, const DeviceProperties& device) {
    const Machine& machine = machine_of(device);
    switch (unit) {
        case Unit::kF32: return machine.f32_rate;
        case Unit::kF64: return machine.f64_rate;
        case Unit::kTensorF64: return machine.tensor_f64_rate;
        case Unit::kTensorF16: return machine.tensor_f16_rate;
        case Unit::kTensorTf32: return machine.tensor_f16_rate / 2;
        case Unit::kTensorI8: return machine.tensor_f16_rate * 2;
    }
    return 0;
}

double likely_ragged_tiles(const Problem& problem, const TileSize& tile) {
    const auto most = static_cast<double>(tile_count(problem, tile)),
               groups = static_cast<double>(problem.batch_count());
    const bool by_rows = problem.addressing == Addressing::kRaggedM;
    const auto across =
        static_cast<double>(by_rows ? ceil_div(problem.n, tile.n) : ceil_div(problem.m, tile.m));
    return std::max(most - across * (groups - 1) / 2, std::min(most, across * groups));
}

double slowest_of(std::initializer_list<double> limits) {
    double sum = 0;
    for (const double limit : limits) sum += limit;
    return (1 - kExposedShare) * std::max(limits) + kExposedShare * sum;
}

double multiply_adds(const Problem& problem) {
    const double per_term = multiply_adds_of(problem.c().type);
    const auto volume = [](int64_t m, int64_t n, int64_t k) {
        return static_cast<double>(m * n) * static_cast<double>(k);
    };
    if (problem.addressing == Addressing::kGrouped) return per_term * over_groups(problem, volume);
    const double items = problem.is_ragged() ? 1
                                             : static_cast<double>(problem.batch_count()) *
                                                   static_cast<double>(problem.reduce_count());
    return per_term * items * volume(problem.m, problem.n, problem.k);
}

double memory_seconds(const Problem& problem, const DeviceProperties& device) {
    const bool is_grouped = problem.addressing == Addressing::kGrouped;
    const auto element_bytes = [&](Role role) {
        return (is_grouped ? 1 : distinct_items(problem, role)) * bytes_each(problem, role);
    };
    const double a = element_bytes(kA), b = element_bytes(kB),
                 c = element_bytes(kC) * (problem.reads_addend() ? 2 : 1);
    const auto bytes = [&](int64_t m, int64_t n, int64_t k) {
        return a * static_cast<double>(m * k) + b * static_cast<double>(k * n) +
               c * static_cast<double>(m * n);
    };
    return (is_grouped ? over_groups(problem, bytes) : bytes(problem.m, problem.n, problem.k)) /
           (kCopyShareOfPeak * device.memory_bytes_per_second);
}

Estimate estimate_tiled(const Problem& problem, const DeviceProperties& device, const TileModel& model) {
    const Tiles tiles = tiles_of(problem, model.tile);
    const double memory = memory_seconds(problem, device);
    const auto estimate = [&](int64_t wish) {
        const int32_t pieces = feasible_pieces(problem, model.tile.k, wish);
        const auto terms = static_cast<double>(span_terms(problem, model.tile.k, pieces));
        const double parts = terms == 0 ? pieces : std::ceil(tiles.steps * model.tile.k / terms);
        return Estimate{seconds_in_pieces(problem, device, model, tiles, memory, std::max(parts, 1.0)),
                        pieces};
    };
    if (problem.split_k != 0) return estimate(problem.split_k);

    // Try the splits that fill a part of the GPU, or each multiprocessor a whole number of times.
    constexpr double kFewestSteps = 4;
    constexpr int kParts = 4;
    Estimate best = estimate(1);
    for (int parts = 1; parts <= kParts * model.most_blocks; parts += std::min(parts, kParts)) {
        const double blocks = workers(device, model) * parts / kParts;
        const double wish = std::min(blocks / tiles.count, tiles.steps / kFewestSteps);
        if (wish < 2) continue;
        if (const Estimate split = estimate(static_cast<int64_t>(wish)); split.seconds < best.seconds)
            best = split;
    }
    return best;
}

}  // namespace bmm::cuda
