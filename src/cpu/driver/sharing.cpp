#include "cpu/driver/sharing.hpp"

#include <cmath>
#include <limits>

#include "cpu/tiles/contract.hpp"

namespace bmm::cpu {
namespace {

// The nearest place where a Partition might cut.
int64_t nearest_cut(int64_t place, int64_t extent, int64_t unit) {
    const int64_t last = std::max<int64_t>(0, extent / unit - 1) * unit;
    if (place < last) return (place + unit / 2) / unit * unit;
    return place - last < extent - place ? last : extent;
}

// The stretch from `first` to `end` of a range that has `parts`, moved to where `cut` allows.
template <class Cut>
Range stretch_of(Range whole, int64_t first, int64_t end, int64_t parts, const Cut& cut) {
    const auto start = [&](int64_t part) {
        return cut(whole.first + start_of_part(part, parts, whole.size));
    };
    const int64_t from = start(first);
    return {from, start(end) - from};
}

}  // namespace

bool Sharing::pays(const Grid& least, const Grid& grid, bool packs_a, const Team& team, double seconds) {
    // A few threads repeat little, and each round costs two jobs.
    constexpr int64_t kLeastThreads = 4;
    constexpr double kLeastSecondsPerThread = 4e-6;
    const int64_t threads = team.threads();
    if (threads < std::max(kLeastThreads, team.group_count() + 1) ||
        seconds < kLeastSecondsPerThread * static_cast<double>(threads))
        return false;
    const bool packs_again = grid.rows.count() > 1 || (packs_a && grid.columns.count() > 1);
    return packs_again && (grid.sheets < threads || grid.task_count() > least.task_count());
}

Sharing::Sharing(const SharedShape& shape, const Team& team, int64_t bytes_per_thread)
    : shape_(shape), team_(team), bytes_per_thread_(bytes_per_thread) {
    choose_bands();
    int64_t steps = 0;
    while ((steps = fitting_steps()) == 0) {
        if (!add_waves()) return;
    }
    rounds_in_wave_ = ceil_div(shape.steps, steps);
    steps_in_round_ = ceil_div(shape.steps, rounds_in_wave_);

    // A thread's part is nearly square, which takes the least from the shared cache.
    const int64_t outputs = shape.sheets * shape.m * shape.n / (team.threads() * row_waves_ * column_waves_);
    const auto side = static_cast<int64_t>(std::sqrt(static_cast<double>(outputs)));
    strip_columns_ =
        shape.keeps_rows_whole ? shape.n : std::max(shape.column_unit, std::min(side, shape.block_columns));
    // Short tasks let a fast thread relieve a slow one. With several steps, each fetches its blocks of B
    // again.
    constexpr int64_t kLeastRows = 32, kLeastRowsToFetchFor = 128, kMostTasks = 16;
    const int64_t least_rows = steps_in_round_ == 1 ? kLeastRows : kLeastRowsToFetchFor;
    tasks_per_thread_ = std::clamp<int64_t>(outputs / (strip_columns_ * least_rows), 1, kMostTasks);
}

Round Sharing::round(int64_t index) const {
    const Partition steps(shape_.steps, 1, rounds_in_wave_);
    if (shape_.sum_buffers > 0) return {index / rounds_in_wave_, steps[index % rounds_in_wave_], true};
    const int64_t down = index % row_waves_, rest = index / row_waves_;
    return {rest / rounds_in_wave_ * row_waves_ + down, steps[rest % rounds_in_wave_], down == 0};
}

Range Sharing::Portion::take(Range lines, int64_t weight, int64_t extent, int64_t unit) {
    const int64_t total = lines.size * weight;
    const auto cut = [&](int64_t at) {
        return at <= 0       ? lines.first
               : at >= total ? lines.end()
                             : nearest_cut(lines.first + at / weight, extent, unit);
    };
    const int64_t from = cut(first), to = cut(end);
    first -= total;
    end -= total;
    return {from, total == 0 ? 0 : to - from};
}

int64_t Sharing::side_by_side_cut(int64_t column) const {
    const int64_t within = column % shape_.n;
    return column - within + nearest_cut(within, shape_.n, shape_.column_unit);
}

Sharing::Share Sharing::share_of(int64_t group) const {
    const int64_t first_in_band = group - group % groups_in_band_;
    const int64_t first = team_.group(first_in_band).first_seat,
                  end = team_.group(first_in_band + groups_in_band_ - 1).end_seat();
    const CacheGroup own = team_.group(group);
    const Range rows = stretch_of({0, shape_.m}, own.first_seat - first, own.end_seat() - first, end - first,
                                  [&](int64_t row) { return nearest_cut(row, shape_.m, shape_.row_unit); });
    return {rows,
            stretch_of({0, shape_.sheets * shape_.n}, first, end, team_.threads(),
                       [&](int64_t column) { return side_by_side_cut(column); }),
            rows.size};
}

Sharing::Share Sharing::in_wave(const Share& share, int64_t wave) const {
    if (row_waves_ * column_waves_ == 1) return share;
    const int64_t down = wave % row_waves_, across = wave / row_waves_;
    return {stretch_of(share.rows, down, down + 1, row_waves_,
                       [&](int64_t row) { return nearest_cut(row, shape_.m, shape_.row_unit); }),
            stretch_of(share.columns, across, across + 1, column_waves_,
                       [&](int64_t column) { return side_by_side_cut(column); }),
            std::min(share.rows.size, ceil_div(share.rows.size, row_waves_) + 2 * shape_.row_unit)};
}

GroupRegion Sharing::region_at(const Share& share, int64_t column, int64_t offset) const {
    const int64_t within = column % shape_.n;
    GroupRegion region{};
    region.sheet = column / shape_.n;
    region.rows = share.rows;
    region.columns = {within, std::min(shape_.n - within, share.columns.end() - column)};
    region.sums = offset;
    // An odd number of lines spreads a column over the cache's sets.
    region.sums_row = round_up(region.columns.size * shape_.sum_bytes, kCacheLine) | kCacheLine;
    region.sums_bytes = region.rows.size * region.sums_row;
    region.packed = offset + shape_.sum_buffers * region.sums_bytes;
    region.b_bytes =
        round_up(round_up(region.columns.size, shape_.column_unit) * shape_.b_line_bytes, kCacheLine);
    region.step_bytes = region.b_bytes + round_up(share.most_rows * shape_.a_line_bytes, kCacheLine);
    return region;
}

// The slowest group decides. It computes its outputs, and brings their lines of A and B into its cache.
void Sharing::choose_bands() {
    const int64_t groups = team_.group_count();
    const double row_cost = shape_.a_line_bytes > 0 ? kCostToPack : kCostToFetch;
    double least_cost = std::numeric_limits<double>::infinity();
    int64_t best = 1;
    for (groups_in_band_ = 1; groups_in_band_ <= groups; ++groups_in_band_) {
        if (groups % groups_in_band_ != 0) continue;
        double cost = 0;
        for (int64_t group = 0; group < groups; ++group) {
            const Share share = share_of(group);
            const auto rows = static_cast<double>(share.rows.size),
                       columns = static_cast<double>(share.columns.size);
            const int64_t sheets = ceil_div(share.columns.end(), shape_.n) - share.columns.first / shape_.n;
            cost = std::max(cost, (rows * columns + row_cost * rows * static_cast<double>(sheets) +
                                   kCostToPack * columns) /
                                      static_cast<double>(team_.group(group).threads));
        }
        if (cost < least_cost) least_cost = cost, best = groups_in_band_;
    }
    groups_in_band_ = best;
}

int64_t Sharing::fitting_steps() const {
    // A tile finds the second buffer of sums by a 32-bit offset.
    constexpr int64_t kMostBytes = std::numeric_limits<int32_t>::max();
    int64_t steps = shape_.steps;
    for (int64_t group = 0; group < team_.group_count(); ++group) {
        for (int64_t wave = 0; wave < row_waves_ * column_waves_; ++wave) {
            int64_t room = std::min(kMostBytes, team_.group(group).threads * bytes_per_thread_),
                    step_bytes = 0;
            for_each_region(group, wave, [&](const GroupRegion& region) {
                room -= region.packed - region.sums;
                step_bytes += region.step_bytes;
            });
            if (step_bytes > room) return 0;
            if (step_bytes > 0) steps = std::min(steps, room / step_bytes);
        }
    }
    return steps;
}

// Cutting columns packs A again, unless it is not shared or they span sheets. Cutting rows packs B again
// only if there are sums, so otherwise it goes on until A takes a small part of the memory.
bool Sharing::add_waves() {
    int64_t rows = 0, columns = 0;
    for (int64_t group = 0; group < team_.group_count(); ++group) {
        const Share share = share_of(group);
        rows = std::max(rows, share.rows.size / row_waves_);
        columns = std::max(columns, share.columns.size / column_waves_);
    }
    const bool cuts_rows = rows > shape_.row_unit && (shape_.a_line_bytes > 0 || shape_.sum_buffers > 0),
               cuts_columns = columns > shape_.column_unit;
    if (!cuts_rows && !cuts_columns) return false;
    const int64_t least_rows = shape_.sum_buffers > 0 ? columns : columns / 8;
    int64_t& waves = cuts_rows && (!cuts_columns || (rows > least_rows && columns <= shape_.n))
                         ? row_waves_
                         : column_waves_;
    waves += 1 + waves / 8;
    return true;
}

}  // namespace bmm::cpu
