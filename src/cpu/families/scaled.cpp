// The scaled family, for a few rows against weights that have a scale for each block of k. Scaling every
// weight would cost more than reading it, so tiles sum each block from B in place, and the blocks' sums are
// scaled:
//
//     sums[i, j] = sum over blocks of  scale_b[block, j] * (A[i, block] @ B[block, j])
#include "core/problem/scale_grid.hpp"
#include "cpu/device/scratch.hpp"
#include "cpu/driver/cost.hpp"
#include "cpu/driver/epilogue.hpp"
#include "cpu/driver/grid.hpp"
#include "cpu/driver/packing.hpp"
#include "cpu/tiles/weight_contract.hpp"

namespace bmm::cpu {
namespace {

constexpr int64_t kMostRows = 16, kLeastBlock = 16, kMostPackedFloats = 1 << 20;
// The outer form takes enough columns at a time for long rows.
constexpr int64_t kOuterColumns = 4096, kColumnUnit = 16, kOuterTerms = 8;

class Scaled {
public:
    Scaled(const Problem& problem, const Variant& variant, const Origin& origin)
        : problem_(problem),
          isa_(*variant.isa),
          tiles_(*variant.reading[problem.b().type]),
          origin_(origin),
          packer_(problem, variant, tiles_, origin),
          epilogue_(problem, variant, origin),
          is_dot_(tiles_.form == Form::kDot),
          block_(problem.block_b[0]) {}

    Partition cut_columns(int64_t threads) const {
        constexpr int64_t kDotColumns = 256;
        const Partition least =
            Partition::by_size(problem_.n, kColumnUnit, is_dot_ ? kDotColumns : kOuterColumns);
        // Memory delivers narrow strips slowly, which counts for less with more rows. Two halves always pay.
        constexpr int64_t kLeastStripBytes = 256, kRowsToHideStrip = 4;
        const int64_t strips = problem_.n * size_of(problem_.b().type) *
                               ceil_div(problem_.m, kRowsToHideStrip) / kLeastStripBytes;
        const int64_t wanted = cut_for_threads({problem_.batch_count(), {problem_.m, problem_.m, 1}, least},
                                               threads, {kCostToPack, 0})
                                   .columns.count();
        return least.in_parts(is_dot_ ? wanted
                                      : std::min(wanted, std::max({least.count(), strips, int64_t{2}})));
    }

    void run(const Partition& columns, int64_t first, int64_t end) const {
        const int64_t a_bytes = round_up(packer_.a_bytes(problem_.m, problem_.k), kCacheLine);
        const int64_t sums_bytes = problem_.m * columns.largest() * int64_t{sizeof(float)};
        with_scratch(a_bytes + 2 * sums_bytes, [&](char* scratch) {
            TileRun run{};
            for (int64_t task = first; task < end; ++task) {
                const Item item = item_at(problem_, task / columns.count());
                if (task == first || task % columns.count() == 0)
                    packer_.pack_a(run, item, {0, problem_.m}, {0, problem_.k}, scratch);
                const Range some = columns[task % columns.count()];
                auto* const sums = reinterpret_cast<float*>(scratch + a_bytes);
                is_dot_ ? run_dots(run, item, some, sums) : run_outer(run, item, some, sums);
            }
        });
    }

private:
    void run_dots(TileRun run, const Item& item, Range all_columns, float* sums) const {
        alignas(kCacheLine) float scales[kScaledDotColumns * kScaledDotBlocks];
        const int64_t blocks = ceil_div(problem_.k, block_);
        for (int64_t first = all_columns.first; first < all_columns.end(); first += kScaledDotColumns) {
            const Range columns{first, std::min<int64_t>(kScaledDotColumns, all_columns.end() - first)};
            std::fill_n(sums, problem_.m * columns.size, 0.0F);
            for (int64_t block = 0; block < blocks; block += kScaledDotBlocks) {
                const Range some{block, std::min<int64_t>(kScaledDotBlocks, blocks - block)};
                gather_scales(item, columns, some, scales);
                packer_.point_at_b(run, item, columns.first, block * block_);
                add_dots({reinterpret_cast<const float*>(run.a) + block * block_, run.b, problem_.k,
                          run.b_column, problem_.m, columns.size, some.size, block_, scales, sums},
                         std::min(some.size * block_, problem_.k - block * block_));
            }
            epilogue_.apply(item, {0, problem_.m}, columns, sums, columns.size * int64_t{sizeof(float)});
        }
    }

    // The last block may be short. Its terms that fill no vector are padded with zeros.
    void add_dots(ScaledDots job, int64_t terms) const {
        const bmm_dtype type = problem_.b().type;
        const auto add = [&](int64_t blocks, int64_t block_terms) {
            job.blocks = blocks;
            job.block_terms = block_terms;
            if (blocks * block_terms > 0) isa_.weights->add_scaled_dots(type, job);
            job.a += blocks * block_terms;
            job.b += blocks * block_terms * size_of(type);
        };
        add(terms / block_, block_);
        job.scales += terms / block_;
        const int64_t lanes = tiles_.lanes, loose = terms % lanes;
        add(1, terms % block_ - loose);
        if (loose == 0) return;
        constexpr int64_t kMostLanes = 16;
        float a[kMostRows * kMostLanes] = {}, b[kScaledDotColumns * kMostLanes] = {};
        copy_block(isa_, {const_cast<float*>(job.a), job.a_row, 1, BMM_F32, false},
                   {a, lanes, 1, BMM_F32, false}, job.rows, loose);
        copy_block(isa_, {const_cast<char*>(job.b), problem_.b().col_stride, 1, type, false},
                   {b, lanes, 1, type, false}, job.columns, loose);
        job.a = a;
        job.a_row = lanes;
        job.b = reinterpret_cast<const char*>(b);
        job.b_column = lanes * size_of(type);
        add(1, lanes);
    }

    void gather_scales(const Item& item, Range columns, Range blocks, float* to) const {
        const ScaleGrid grid(problem_, kScaleB);
        const bmm_dtype type = problem_.operand[kScaleB].type;
        // Columns that share their scales are copied together, with a stride of 0.
        for (int64_t j = 0, count = 0; j < columns.size; j += count) {
            const int64_t column = origin_.n + columns.first + j;
            count = grid.line_block == 1
                        ? columns.size
                        : std::min(columns.size - j, grid.line_block - column % grid.line_block);
            copy_block(
                isa_,
                {advance(item.data[kScaleB], type, grid.offset(column, origin_.k + blocks.first * block_)),
                 grid.line_block == 1 ? grid.line_stride : 0, grid.term_stride, type, false},
                {to + j * kScaledDotBlocks, kScaledDotBlocks, 1, BMM_F32, false}, count, blocks.size);
        }
        std::fill(to + columns.size * kScaledDotBlocks, to + round_up(columns.size, 4) * kScaledDotBlocks,
                  0.0F);
    }

    void run_outer(TileRun run, const Item& item, Range columns, float* sums) const {
        const int64_t outputs = problem_.m * columns.size;
        float* const partial = sums + outputs;
        const char* const a = run.a;
        Cover cover;
        cover.plan(tiles_, problem_.m, columns.size, 0);
        run.c_row = columns.size * int64_t{sizeof(float)};
        std::fill_n(sums, outputs, 0.0F);
        for (int64_t block = 0; block < ceil_div(problem_.k, block_); ++block) {
            const int64_t terms = std::min(block_, problem_.k - block * block_);
            for (int64_t term = 0; term < terms; term += kOuterTerms) {
                packer_.point_at_b(run, item, columns.first, block * block_ + term);
                run.a = a + (block * block_ + term) * run.a_depth;
                run.c = reinterpret_cast<char*>(partial);
                run.depth = std::min(kOuterTerms, terms - term);
                run.update = {.beta = 1, .adds = term > 0};
                cover.run(run, {1, 0, 0, 0});
            }
            add_scaled(item, block, columns, partial, sums);
        }
        epilogue_.apply(item, {0, problem_.m}, columns, sums, run.c_row);
    }

    void add_scaled(const Item& item, int64_t block, Range columns, const float* __restrict partial,
                    float* __restrict sums) const {
        const ScaleGrid grid(problem_, kScaleB);
        const int64_t width = grid.line_block, first = origin_.n + columns.first;
        const bmm_dtype type = problem_.operand[kScaleB].type;
        const void* const start =
            advance(item.data[kScaleB], type, grid.offset(first, origin_.k + block * block_));
        const int64_t count = (first % width + columns.size - 1) / width + 1;
        alignas(kCacheLine) float scales[kOuterColumns + kColumnUnit];
        copy_block(isa_, {const_cast<void*>(start), 0, grid.line_stride, type, false},
                   {scales, 0, 1, BMM_F32, false}, 1, count);
        for (int64_t row = 0; row < problem_.m; ++row, partial += columns.size, sums += columns.size) {
            if (width == 1) {
                for (int64_t j = 0; j < columns.size; ++j) sums[j] += partial[j] * scales[j];
                continue;
            }
            for (int64_t j = 0, at = 0, end = width - first % width; j < columns.size;
                 ++at, end += std::min(width, columns.size)) {
                for (const float factor = scales[at]; j < std::min(end, columns.size); ++j)
                    sums[j] += partial[j] * factor;
            }
        }
    }

    const Problem& problem_;
    const InstructionSet& isa_;
    const TileSet& tiles_;
    const Origin& origin_;
    Packer packer_;
    Epilogue epilogue_;
    bool is_dot_;
    int64_t block_;
};

bool flips(const Problem& problem) {
    return problem.m > problem.n;
}

Features features(const Variant& variant) {
    return converting_features(variant) | feature::kScalesWithinSum;
}

const char* refusal(const Problem& problem, const Variant& variant) {
    if (problem.operand[kScaleB].row_stride == 0 || problem.block_b[0] < kLeastBlock)
        return "it needs the larger operand to have scales for blocks of at least 16 terms of k";
    if (problem.m > kMostRows || problem.m * problem.k > kMostPackedFloats)
        return "it needs one operand to be small";
    const TileSet* const tiles = variant.reading[problem.b().type];
    if (tiles == nullptr || !reads_b_in_place(problem, *tiles) || problem.n < tiles->least_columns())
        return "it cannot read the larger operand in place";
    return tiles->form == Form::kDot && problem.block_b[0] % tiles->lanes != 0
               ? "it needs blocks of whole vectors"
               : nullptr;
}

Estimate estimate(const Problem& problem, const Variant& variant) {
    const TileSet& tiles = *variant.reading[problem.b().type];
    const double blocks_per_term = 1 / static_cast<double>(problem.block_b[0]),
                 outputs = static_cast<double>(problem.m * problem.n);
    double per_term = 0;
    if (tiles.form == Form::kDot) {
        // Each band of up to three rows widens B again.
        constexpr double kToWiden = 0.75, kToWidenFp8 = 1.75, kToEndOutput = 4;
        const double widening = (is_fp8(problem.b().type) ? kToWidenFp8 : kToWiden) *
                                static_cast<double>(ceil_div(problem.m, 3) * problem.n);
        per_term = (widening + outputs / kMultiplyAddsPerCycle) / tiles.lanes +
                   outputs * (blocks_per_term + kToEndOutput / static_cast<double>(problem.k));
    } else {
        Cover cover;
        cover.plan(tiles, problem.m, problem.n, 0);
        per_term = tile_cycles(tiles, cover, kOuterTerms) / kOuterTerms + outputs * blocks_per_term;
    }
    return {(kPlanningCycles + product_count(problem) * static_cast<double>(problem.k) * per_term) *
            kSecondsPerCycle};
}

void run(const Problem& problem, const Variant& variant, const Launch& launch) {
    // Only a product that is ragged in k can start inside a block.
    if (launch.origin.k % problem.block_b[0] != 0) return run_with_scales_packed(problem, variant, launch);
    const Scaled scaled(problem, variant, launch.origin);
    const double seconds = least_seconds(problem, variant);
    const Partition columns = scaled.cut_columns(launch.pool.threads_for(seconds));
    launch.pool.run(problem.batch_count() * columns.count(), seconds,
                    [&](int64_t first, int64_t end) { scaled.run(columns, first, end); });
}

}  // namespace

constinit const Family kScaledFamily = oriented<flips, features, refusal, estimate, run>();

}  // namespace bmm::cpu
