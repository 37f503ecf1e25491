#include "cpu/driver/grid.hpp"

namespace bmm::cpu {
namespace {

// Of the thread that has the most to do.
double cost_of(const Grid& grid, int64_t threads, LineCosts costs) {
    const auto rows = static_cast<double>(grid.rows.largest()),
               columns = static_cast<double>(grid.columns.largest());
    return static_cast<double>(ceil_div(grid.task_count(), threads)) *
           (rows * columns + costs.row * rows + costs.column * columns);
}

bool is_balanced(const Grid& grid, int64_t threads) {
    constexpr double kMostExcess = 1.1;
    const double outputs = static_cast<double>(grid.sheets) * static_cast<double>(grid.rows.extent()) *
                           static_cast<double>(grid.columns.extent());
    return cost_of(grid, threads, {0, 0}) * static_cast<double>(threads) <= kMostExcess * outputs;
}

}  // namespace

// Tries one task for each thread, then two, and so on.
Grid cut_for_threads(const Grid& least, int64_t threads, LineCosts costs) {
    constexpr int64_t kMostTasksPerThread = 12;
    constexpr double kHandicap = 1.1;
    if (threads == 1 || is_balanced(least, threads)) return least;
    const int64_t most_rows = least.rows.most_parts(), most_columns = least.columns.most_parts();
    // The costs of lines are rough, so balance wins a close call.
    const auto rating_of = [&](const Grid& grid) {
        return cost_of(grid, threads, costs) * (is_balanced(grid, threads) ? 1 : kHandicap);
    };
    Grid best = least;
    double best_cost = rating_of(least);
    for (int64_t each = ceil_div(least.task_count(), threads); each <= kMostTasksPerThread; ++each) {
        const int64_t in_sheet = each * threads / least.sheets;
        const int64_t last = std::min(most_columns, in_sheet / least.rows.count());
        for (int64_t columns = least.columns.count(); columns <= last; ++columns) {
            const int64_t rows = std::min(most_rows, in_sheet / columns);
            columns = std::min(last, in_sheet / rows);  // the most that go with so many rows
            const Grid grid{least.sheets, least.rows.in_parts(rows), least.columns.in_parts(columns)};
            if (const double cost = rating_of(grid); cost <= best_cost) best = grid, best_cost = cost;
        }
        if (is_balanced(best, threads) || in_sheet >= most_rows * most_columns) break;
    }
    return best;
}

}  // namespace bmm::cpu
