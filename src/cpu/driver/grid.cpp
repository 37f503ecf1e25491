#include "cpu/driver/grid.hpp"

namespace bmm::cpu {
namespace {

struct Rating {
    double cost;  // of the thread that has the most to do
    bool is_balanced;
};

Rating rate(const Grid& grid, int64_t tasks_each, double even_share, LineCosts costs) {
    // The costs of lines are rough, so balance wins a close call.
    constexpr double kMostExcess = 1.1, kHandicap = 1.1;
    const auto tasks = static_cast<double>(tasks_each), rows = static_cast<double>(grid.rows.largest()),
               columns = static_cast<double>(grid.columns.largest());
    const bool is_balanced = tasks * rows * columns <= kMostExcess * even_share;
    return {
        tasks * (rows * columns + costs.row * rows + costs.column * columns) * (is_balanced ? 1 : kHandicap),
        is_balanced};
}

}  // namespace

// Tries one task for each thread, then two, and so on.
Grid cut_for_threads(const Grid& least, int64_t threads, LineCosts costs) {
    constexpr int64_t kMostTasksPerThread = 12;
    if (threads == 1) return least;
    const double even_share = static_cast<double>(least.sheets) * static_cast<double>(least.rows.extent()) *
                              static_cast<double>(least.columns.extent()) / static_cast<double>(threads);
    const int64_t most_rows = least.rows.most_parts(), most_columns = least.columns.most_parts();
    int64_t each = ceil_div(least.task_count(), threads);
    Grid best = least;
    Rating best_rating = rate(least, each, even_share, costs);
    for (; each <= kMostTasksPerThread && !best_rating.is_balanced; ++each) {
        const int64_t in_sheet = each * threads / least.sheets;
        const int64_t last = std::min(most_columns, in_sheet / least.rows.count());
        for (int64_t columns = least.columns.count(); columns <= last; ++columns) {
            const int64_t rows = std::min(most_rows, in_sheet / columns);
            columns = std::min(last, in_sheet / rows);  // the most that go with so many rows
            const Grid grid{least.sheets, least.rows.in_parts(rows), least.columns.in_parts(columns)};
            const Rating rating = rate(grid, ceil_div(grid.task_count(), threads), even_share, costs);
            if (rating.cost <= best_rating.cost) best = grid, best_rating = rating;
        }
        if (in_sheet >= most_rows * most_columns) break;
    }
    return best;
}

}  // namespace bmm::cpu
