// Chooses tile shapes for a block, and runs them.
#include "cpu/cover.hpp"

#include <algorithm>

namespace bmm::cpu {

void Cover::plan(const TileSet& tiles, int64_t rows, int64_t columns, int64_t panel_width) {
    rows_ = rows;
    columns_ = columns;
    lane_bytes_ = alignment_of(tiles.sum_type);
    patch_count_ = 0;
    tile_count_ = 0;
    const int64_t usual = panel_width != 0 ? panel_width : tiles.shape_for_rows(rows).most_columns;
    const int64_t least = tiles.least_columns();
    // A last tile of one vector is slow, so it joins its neighbour if there is a shape for the two.
    const auto absorbs = [&](int64_t width, int64_t left) {
        if (panel_width != 0 || left == 0 || left > tiles.lanes || tiles.form == Form::kDot) return false;
        const int64_t both = width + left;
        return both <= tiles.widest().most_columns && tiles.shape_for(both).most_columns >= both;
    };
    for (int64_t column = 0; column < columns;) {
        const int64_t rest = columns - column;
        int64_t width = rest <= usual || absorbs(usual, rest - usual) ? rest : usual;
        width = std::min<int64_t>(width, tiles.shape_for(width).most_columns);
        int64_t count = rest < 2 * width ? 1 : rest / width;
        const int64_t left = rest - count * width;
        if (count > 1 && (absorbs(width, left) || (left > 0 && left < least))) {
            --count;
        } else if (left > 0 && left < least) {
            width = std::min<int64_t>(rest - least, tiles.shape_for(rest - least).most_columns);
        }
        add_columns(tiles.shape_for(width), column, width, count);
        column += count * width;
    }
}

void Cover::add_columns(const TileShape& shape, int64_t column, int64_t width, int64_t count) {
    const int64_t row_tiles = rows_ <= shape.most_rows ? 1 : ceil_div(rows_, shape.most_rows);
    const int64_t height = row_tiles == 1 ? rows_ : rows_ / row_tiles, taller = rows_ - height * row_tiles;
    const auto add = [&](int64_t row, int64_t rows, int64_t tiles) {
        patches_[patch_count_++] = {
            shape.kernel[rows - 1],  row,          column, tiles, count, static_cast<int>(rows),
            static_cast<int>(width), shape.vectors};
    };
    if (taller > 0) add(0, height + 1, taller);
    add(taller * (height + 1), height, row_tiles - taller);
    tile_count_ += row_tiles * count;
}

void Cover::run(TileRun& run, const TileSteps& items) const {
    const char* const a = run.a;
    const char* const b = run.b;
    char* const c = run.c;
    for (const Patch& patch : patches()) {
        const TileSteps down{patch.row_tiles, patch.rows * run.a_row, 0, patch.rows * run.c_row};
        const TileSteps across{patch.column_tiles, 0, patch.columns * run.b_column,
                               patch.columns * lane_bytes_};
        // The kernel walks in a long direction, and this loop in the other two. Across is the order of C in
        // memory.
        const bool walks_items = items.count > std::max(down.count, across.count);
        const bool walks_down = !walks_items && down.count > across.count && across.count < 4;
        run.steps = walks_items ? items : walks_down ? down : across;
        const TileSteps& outer = walks_items ? across : items;
        const TileSteps& inner = walks_down ? across : down;
        run.columns = patch.columns;
        for (int64_t i = 0; i < outer.count; ++i) {
            run.a = a + patch.row * run.a_row + i * outer.a;
            run.b = b + patch.column * run.b_column + i * outer.b;
            run.c = c + patch.row * run.c_row + patch.column * lane_bytes_ + i * outer.c;
            for (int64_t j = 0; j < inner.count; ++j, run.a += inner.a, run.b += inner.b, run.c += inner.c)
                patch.kernel(run);
        }
    }
}

void Cover::run(TileRun& run, Prefetcher& prefetcher) const {
    const char* const a = run.a;
    const char* const b = run.b;
    char* const c = run.c;
    run.steps.count = 1;
    for (const Patch& patch : patches()) {
        run.columns = patch.columns;
        for (int64_t i = 0, row = patch.row; i < patch.row_tiles; ++i, row += patch.rows) {
            run.a = a + row * run.a_row;
            for (int64_t j = 0, column = patch.column; j < patch.column_tiles; ++j, column += patch.columns) {
                run.b = b + column * run.b_column;
                run.c = c + row * run.c_row + column * lane_bytes_;
                prefetcher.advance();
                patch.kernel(run);
            }
        }
    }
}

}  // namespace bmm::cpu
