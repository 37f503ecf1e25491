// How products are divided among the threads of imagined machines.
#include <doctest/doctest.h>

#include <map>
#include <random>

#include "cpu/driver/sharing.hpp"
#include "cpu_machines.hpp"

namespace bmm::cpu {
namespace {

struct Tile {
    int64_t rows, columns, block_columns;
};
constexpr Tile kTiles[] = {{6, 64, 256}, {4, 24, 192}, {8, 12, 384}};  // AVX-512, AVX2 and NEON, in f32
constexpr int64_t kStepTerms = 480, kLineBytes = 4 * kStepTerms;

struct Sizes {
    int64_t items, m, n, k;
};
constexpr Sizes kLargeSizes[] = {{1, 1024, 1024, 1024}, {1, 2048, 2048, 2048}, {1, 4096, 4096, 4096},
                                 {1, 3001, 2503, 1999}, {1, 512, 11008, 4096}, {1, 20000, 500, 700},
                                 {3, 1500, 1100, 900},  {24, 512, 512, 512}};

SharedShape shape_of(const Sizes& sizes, const Tile& tile, bool packs_a, int64_t sum_buffers = 0) {
    return {sizes.items,
            sizes.m,
            sizes.n,
            ceil_div(sizes.k, kStepTerms),
            tile.rows,
            tile.columns,
            tile.block_columns,
            packs_a ? kLineBytes : 0,
            kLineBytes,
            4,
            sum_buffers};
}

Grid whole(const Sizes& sizes, const Tile& tile) {
    return {sizes.items, {sizes.m, tile.rows, 1}, {sizes.n, tile.columns, 1}};
}

double most_over_mean(const std::vector<int64_t>& loads) {
    double total = 0;
    for (const int64_t load : loads) total += static_cast<double>(load);
    return static_cast<double>(std::ranges::max(loads) * std::ssize(loads)) / total;
}

bool overlap(Range first, Range second) {
    return first.first < second.end() && second.first < first.end();
}

bool any_overlap(std::vector<Range> ranges) {
    std::ranges::sort(ranges, {}, &Range::first);
    return std::ranges::adjacent_find(ranges, overlap) != ranges.end();
}

// Follows a plan, seat by seat.
class Rehearsal {
public:
    Rehearsal(const SharedShape& shape, const Team& team, int64_t bytes_per_thread)
        : loads(team.threads()),
          shape_(shape),
          team_(team),
          bytes_per_thread_(bytes_per_thread),
          plan_(shape, team, bytes_per_thread) {
        for (int64_t index = 0; index < plan_.round_count(); ++index) {
            const Round round = plan_.round(index);
            written_.clear();
            for (int64_t seat = 0; seat < team.threads(); ++seat) pack(round, seat);
            if (any_overlap(written_)) ++faults;
            for (int64_t seat = 0; seat < team.threads(); ++seat) compute(round, seat);
        }
    }

    bool packs_once_for_each_group() const {
        return std::ranges::none_of(packed_, [](const auto& entry) { return any_overlap(entry.second); });
    }
    bool computes_all() const {
        int64_t total = 0;
        for (const int64_t load : loads) total += load;
        return total == shape_.sheets * shape_.m * shape_.n * shape_.steps;
    }
    bool computes_nothing_twice() const {
        for (auto block = blocks_.begin(); block != blocks_.end(); ++block) {
            const auto meets = [&](const Grid::Task& other) {
                return other.sheet == block->sheet && overlap(other.rows, block->rows) &&
                       overlap(other.columns, block->columns);
            };
            if (std::any_of(blocks_.begin(), block, meets)) return false;
        }
        return true;
    }

    std::vector<int64_t> loads;  // outputs times steps
    int faults = 0;

private:
    void pack(const Round& round, int64_t seat) {
        const int64_t index = team_.group_of(seat);
        const CacheGroup group = team_.group(index);
        plan_.for_each_packing(
            round, {seat, 1}, [&](const GroupRegion& region, Role role, int64_t step, Range lines) {
                packed_[{index, region.sheet, round.steps.first + step, role}].push_back(lines);
                const Range bytes =
                    role == kA
                        ? Range{region.a_at(step) + (lines.first - region.rows.first) * shape_.a_line_bytes,
                                lines.size * shape_.a_line_bytes}
                        : Range{
                              region.b_at(step) + (lines.first - region.columns.first) * shape_.b_line_bytes,
                              round_up(lines.size, shape_.column_unit) * shape_.b_line_bytes};
                written_.push_back(bytes);
                if (region.sums < group.first_seat * bytes_per_thread_ ||
                    bytes.end() > group.end_seat() * bytes_per_thread_)
                    ++faults;
            });
    }

    void compute(const Round& round, int64_t seat) {
        const int64_t each = plan_.task_count() / team_.threads();
        plan_.for_each_block(
            round, {seat * each, each}, [&](const GroupRegion& region, Range rows, Range columns) {
                loads[seat] += rows.size * columns.size * round.steps.size;
                if (round.steps.first == 0) blocks_.push_back({region.sheet, rows, columns});
                if (rows.first % shape_.row_unit != 0 || columns.first % shape_.column_unit != 0 ||
                    rows.size < std::min(shape_.m, shape_.row_unit) ||
                    columns.size < std::min(shape_.n, shape_.column_unit) ||
                    columns.size >= shape_.block_columns + shape_.column_unit)
                    ++faults;
            });
    }

    SharedShape shape_;
    Team team_;
    int64_t bytes_per_thread_;
    Sharing plan_;
    std::map<std::tuple<int64_t, int64_t, int64_t, Role>, std::vector<Range>>
        packed_;  // by group, sheet and step
    std::vector<Range> written_;
    std::vector<Grid::Task> blocks_;
};

template <class Check>
void for_each_large_product(Check check) {
    for (const ImaginedMachine& machine : kManyCoreMachines) {
        const std::vector<CacheGroup> groups = machine.groups();
        for (const Sizes& sizes : kLargeSizes) {
            for (const Tile& tile : kTiles) {
                INFO(machine.cores, " cores in groups of ", machine.cores_in_cache, ": ", sizes.items, "x",
                     sizes.m, "x", sizes.n, "x", sizes.k, " in tiles of ", tile.rows, "x", tile.columns);
                check(Team(machine.cores, groups), sizes, tile);
            }
        }
    }
}

TEST_CASE(
    "on 16, 64 and 128 cores, large products are balanced within 10%, and pack each line once for each cache "
    "group") {
    for_each_large_product([](const Team& team, const Sizes& sizes, const Tile& tile) {
        for (const bool packs_a : {false, true}) {
            INFO("packing A: ", packs_a);
            const Grid least = whole(sizes, tile),
                       grid = cut_for_threads(least, team.threads(),
                                              {packs_a ? kCostToPack : kCostToFetch, kCostToPack});
            if (!Sharing::pays(least, grid, packs_a, team, 1)) {
                CHECK(grid.rows.count() == 1);
                CHECK((!packs_a || grid.columns.count() == 1));
                continue;
            }
            const Rehearsal rehearsal(shape_of(sizes, tile, packs_a), team, kSharedBytesPerThread);
            CHECK(rehearsal.faults == 0);
            CHECK(rehearsal.computes_all());
            CHECK(most_over_mean(rehearsal.loads) <= 1.1);
            CHECK(rehearsal.packs_once_for_each_group());
        }
    });
}

TEST_CASE("on 16, 64 and 128 cores, tasks that share nothing are balanced within 10%") {
    for_each_large_product([](const Team& team, const Sizes& sizes, const Tile& tile) {
        const Grid grid = cut_for_threads(whole(sizes, tile), team.threads());
        std::vector<int64_t> loads(team.threads());
        for (int64_t seat = 0, task = 0; seat < team.threads(); ++seat) {
            for (; task < start_of_part(seat + 1, team.threads(), grid.task_count()); ++task)
                loads[seat] += grid[task].rows.size * grid[task].columns.size;
        }
        CHECK(most_over_mean(loads) <= 1.1);
    });
}

TEST_CASE("a grid is cut no more than its threads need, and along its longer side") {
    const auto counts = [](const Sizes& sizes, int64_t threads) {
        const Grid grid = cut_for_threads(whole(sizes, kTiles[0]), threads);
        return std::pair<int, int>(grid.rows.count(), grid.columns.count());
    };
    CHECK(counts({1, 4096, 4096, 1}, 1) == std::pair(1, 1));
    CHECK(counts({128, 512, 512, 1}, 64) == std::pair(1, 1));
    CHECK(counts({1, 4096, 4096, 1}, 64) == std::pair(8, 8));
    CHECK(counts({1, 4096, 128, 1}, 2) == std::pair(2, 1));
    CHECK(counts({1, 1, 4096, 1}, 128) == std::pair(1, 64));
}

TEST_CASE(
    "with any shape, team and memory, shared packing computes each output once and stays in its group's "
    "memory") {
    std::mt19937_64 random(7);
    const auto up_to = [&](int64_t most) { return 1 + static_cast<int64_t>(random() % most); };
    int in_waves = 0;
    for (int turn = 0; turn < 300; ++turn) {
        const int cores = static_cast<int>(up_to(40));
        const std::vector<CacheGroup> groups =
            ImaginedMachine{cores, static_cast<int>(up_to(12)), cores}.groups();
        const Sizes sizes{up_to(4), up_to(turn % 4 == 0 ? 20 : 900), up_to(turn % 5 == 0 ? 70 : 900),
                          up_to(3000)};
        const SharedShape shape = shape_of(sizes, kTiles[turn % 3], turn % 2 == 0, up_to(3) - 1);
        const Team team(up_to(cores), groups);
        const int64_t bytes = (512 + up_to(1024)) << 10;
        INFO("turn ", turn);
        const Rehearsal rehearsal(shape, team, bytes);
        CHECK(rehearsal.faults == 0);
        CHECK(rehearsal.computes_all());
        CHECK(rehearsal.computes_nothing_twice());
        const Sharing plan(shape, team, bytes);
        in_waves += plan.round(plan.round_count() - 1).wave > 0 ? 1 : 0;
    }
    CHECK(in_waves > 20);
    CHECK(Sharing(shape_of(kLargeSizes[0], kTiles[0], true), Team(4), 1024).round_count() == 0);
}

}  // namespace
}  // namespace bmm::cpu
