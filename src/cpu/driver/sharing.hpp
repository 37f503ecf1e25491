// How threads that share a cache also share their packing: a pure function of a product's shape and its team.
//
// The sheets lie side by side. Bands of cache groups divide their columns, and a band's groups divide the
// rows, all in proportion to their threads. So a group has one region of each sheet that it touches:
//
//          sheet 0              sheet 1
//     +-----------+-----+ +-----+-----------+
//     |  group 0  |  group 2    |  group 4  |
//     +-----------+-----+ +-----+-----------+
//     |  group 1  |  group 3    |  group 5  |
//     +-----------+-----+ +-----+-----------+
//
// A round is as many steps of k as fit in the groups' memory. In each, one job packs the regions' rows of A
// and columns of B, and the next computes, so no task waits for another. If even one step does not fit, the
// regions are cut into waves, which take turns. Waves of rows keep the same packed B, unless they need the
// memory for their sums.
#pragma once

#include "cpu/device/team.hpp"
#include "cpu/driver/grid.hpp"

namespace bmm::cpu {

struct SharedShape {
    int64_t sheets = 1, m = 1, n = 1, steps = 1;
    int64_t row_unit = 1, column_unit = 1, block_columns = 1;
    int64_t a_line_bytes = 0, b_line_bytes = 0;  // packed, for one step; 0 if A is not shared
    int64_t sum_bytes = 0, sum_buffers = 0;      // if sums must wait outside C between steps
    bool keeps_rows_whole = false;               // each row has one thread, which packs it for itself
};

// Offsets count bytes from the start of the team's memory.
struct GroupRegion {
    int64_t sheet;
    Range rows, columns;
    int64_t sums, sums_row, sums_bytes;  // the last is of one buffer
    int64_t packed, b_bytes, step_bytes;

    // For the round's step of this number.
    int64_t b_at(int64_t step) const { return packed + step * step_bytes; }
    int64_t a_at(int64_t step) const { return b_at(step) + b_bytes; }
};

struct Round {
    int64_t wave;
    Range steps;
    bool packs_b;  // or else it is still there
};

class Sharing {
public:
    // Whether it is better than the grid, which threads have cut from `least`.
    static bool pays(const Grid& least, const Grid& grid, bool packs_a, const Team& team, double seconds);

    Sharing(const SharedShape& shape, const Team& team, int64_t bytes_per_thread);

    // 0 if the memory is too small for any.
    int64_t round_count() const { return row_waves_ * column_waves_ * rounds_in_wave_; }
    Round round(int64_t index) const;
    // That compute a round. They belong to the team's seats in order.
    int64_t task_count() const { return team_.threads() * tasks_per_thread_; }

    // Calls pack(region, role, step, lines) for all that these seats pack. Steps count from the round's
    // first.
    template <class Pack>
    void for_each_packing(const Round& round, Range seats, const Pack& pack) const {
        const int64_t b_line_bytes = round.packs_b ? shape_.b_line_bytes : 0;
        const auto bytes_of = [&](const GroupRegion& region) {
            return round.steps.size *
                   (region.columns.size * b_line_bytes + region.rows.size * shape_.a_line_bytes);
        };
        for_each_portion(round, seats, 1, bytes_of, [&](const GroupRegion& region, Portion& portion) {
            for (int64_t step = 0; step < round.steps.size; ++step) {
                const Range columns =
                    portion.take(region.columns, b_line_bytes, shape_.n, shape_.column_unit);
                if (columns.size > 0) pack(region, kB, step, columns);
                const Range rows = portion.take(region.rows, shape_.a_line_bytes, shape_.m, shape_.row_unit);
                if (rows.size > 0) pack(region, kA, step, rows);
            }
        });
    }

    // Calls compute(region, rows, columns) for all that these tasks compute. The columns are at most a block.
    template <class Compute>
    void for_each_block(const Round& round, Range tasks, const Compute& compute) const {
        const auto outputs_of = [](const GroupRegion& region) {
            return region.rows.size * region.columns.size;
        };
        for_each_portion(
            round, tasks, tasks_per_thread_, outputs_of, [&](const GroupRegion& region, Portion& portion) {
                const auto strips =
                    Partition::by_size(region.columns.size, shape_.column_unit, strip_columns_);
                for (int64_t index = 0; index < strips.count(); ++index) {
                    const Range strip = strips[index],
                                rows = portion.take(region.rows, strip.size, shape_.m, shape_.row_unit);
                    if (rows.size > 0)
                        compute(region, rows, Range{region.columns.first + strip.first, strip.size});
                }
            });
    }

private:
    // A group's rows, and its columns of the sheets side by side.
    struct Share {
        Range rows, columns;
        int64_t most_rows;  // in any wave, so that B's place is the same in all
    };

    // Some tasks' stretch of their group's work, which passes by as lines of a given weight.
    struct Portion {
        int64_t first, end;

        Range take(Range lines, int64_t weight, int64_t extent, int64_t unit);
    };

    Share share_of(int64_t group) const;
    Share in_wave(const Share& share, int64_t wave) const;
    int64_t side_by_side_cut(int64_t column) const;
    GroupRegion region_at(const Share& share, int64_t column, int64_t offset) const;
    void choose_bands();
    int64_t fitting_steps() const;
    bool add_waves();

    template <class Action>
    void for_each_region(int64_t group, int64_t wave, const Action& action) const {
        const Share share = in_wave(share_of(group), wave);
        int64_t offset = team_.group(group).first_seat * bytes_per_thread_;
        for (int64_t column = share.columns.first; column < share.columns.end() && share.most_rows > 0;) {
            const GroupRegion region = region_at(share, column, offset);
            action(region);
            column += region.columns.size;
            offset = region.b_at(steps_in_round_);
        }
    }

    template <class Weigh, class Action>
    void for_each_portion(const Round& round, Range tasks, int64_t per_thread, const Weigh& weigh,
                          const Action& action) const {
        const int64_t last = team_.group_of((tasks.end() - 1) / per_thread);
        for (int64_t index = team_.group_of(tasks.first / per_thread); index <= last; ++index) {
            const CacheGroup group = team_.group(index);
            const int64_t before = group.first_seat * per_thread, count = group.threads * per_thread;
            int64_t total = 0;
            for_each_region(index, round.wave, [&](const GroupRegion& region) { total += weigh(region); });
            const auto start = [&](int64_t task) {
                return start_of_part(std::clamp<int64_t>(task - before, 0, count), count, total);
            };
            Portion portion{start(tasks.first), start(tasks.end())};
            for_each_region(index, round.wave, [&](const GroupRegion& region) { action(region, portion); });
        }
    }

    SharedShape shape_;
    Team team_;
    int64_t bytes_per_thread_;
    int64_t groups_in_band_ = 1, row_waves_ = 1, column_waves_ = 1;
    int64_t rounds_in_wave_ = 0, steps_in_round_ = 0, strip_columns_ = 0, tasks_per_thread_ = 1;
};

}  // namespace bmm::cpu
