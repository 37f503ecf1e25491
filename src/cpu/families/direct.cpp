// The direct family, for batches of matrices that fit in a core's own caches. There is no blocking: one
// kernel runs whole items, or else one cover serves the whole batch. Tiny items go a chunk at a time, so that
// a kernel's loop runs over the batch:
//
//     chunk:  [item][item][item][item]     1. pack the chunk's A or B, only if its type or order needs it
//     tile 1   ---->---->---->---->        2. run each tile of the cover through the chunk
//     tile 2   ---->---->---->---->        3. run the epilogue, if the tiles could not finish C

#include "cpu/device/scratch.hpp"
#include "cpu/driver/cost.hpp"
#include "cpu/driver/epilogue.hpp"
#include "cpu/driver/packing.hpp"
#include "cpu/driver/partition.hpp"
#include "cpu/driver/prefetcher.hpp"
#include "cpu/families/routines.hpp"

namespace bmm::cpu {
namespace {

constexpr int64_t kTallestBand = 8;  // rows

// Several chains add up in C, so there alpha and beta would come too early.
bool finishes_in_c(const Problem& problem, bmm_dtype sum_type) {
    return tiles_can_finish(problem, sum_type) &&
           (!has_several_chains(problem, sum_type) || (problem.alpha.re == 1 && !problem.reads_addend()));
}

// Whatever the scalars, since a kernel that was chosen for one pair of them is kept for the next.
bool always_finishes_in_c(const Problem& problem, bmm_dtype sum_type) {
    return !is_complex(sum_type) && !has_several_chains(problem, sum_type) &&
           tiles_can_finish(problem, sum_type);
}

class Direct {
public:
    Direct(const Problem& problem, const Variant& variant, const Origin& origin)
        : problem_(problem),
          variant_(variant),
          origin_(origin),
          packer_(problem, variant, *variant.tiles, origin),
          finishes_(finishes_in_c(problem, variant.sum_type)) {
        const TileSet& tiles = *variant.tiles;
        const int64_t columns = problem.n * parts_of(variant.sum_type),
                      depth = tile_depth(problem, tiles, problem.k);
        // Only the cover can prefetch between tiles, which a shallow sum has no time to hide.
        if (depth <= kShallowDepth || is_short_item(problem) || !is_far())
            block_ = tiles.block_kernel(problem.m, columns, depth);
        if (block_ == tiles.banded && is_better_by_columns()) block_ = nullptr;
        if (block_ != nullptr && block_ == tiles.banded && gains_from_fetching_b())
            block_ = tiles.banded_fetching;
        if (block_ == nullptr) cover_.plan(tiles, problem.m, columns, 0);
        // Rows of a packed B start on a vector, so that their loads do not straddle cache lines.
        const int64_t lanes = tiles.lanes / parts_of(variant.sum_type);
        b_width_ = problem.n < lanes ? problem.n : (problem.n + lanes - 1) & -lanes;
        if (crowds_sets(b_width_ * size_of(variant.sum_type)))
            b_width_ += kCacheLine / size_of(variant.sum_type);
        if (!reads_a_in_place(problem, tiles)) a_bytes_ = packer_.a_bytes(problem.m, problem.k);
        if (!reads_b_in_place(problem, tiles))
            b_bytes_ = packer_.b_bytes(tiles.form == Form::kDot ? problem.n : b_width_, problem.k);
        if (!finishes_) sums_bytes_ = problem.m * problem.n * size_of(variant.sum_type);
    }

    bool fetches_b() const { return block_ != nullptr && block_ == variant_.tiles->banded_fetching; }

    double cycles_per_item() const {
        const TileSet& tiles = *variant_.tiles;
        const auto m = static_cast<double>(problem_.m), n = static_cast<double>(problem_.n),
                   k = static_cast<double>(problem_.k);
        double cycles = sum_cycles();
        if (a_bytes_ != 0) cycles += packing_cycles(problem_, variant_, tiles, kA, m, k);
        if (b_bytes_ != 0) cycles += packing_cycles(problem_, variant_, tiles, kB, n, k);
        return cycles + (finishes_ ? 0 : kCallCycles + m * n * epilogue_cycles(problem_, variant_));
    }

    double cycles_per_run() const {
        return kCallCycles * (2 + (a_bytes_ != 0 ? 1 : 0) + (b_bytes_ != 0 ? 1 : 0) + (finishes_ ? 0 : 2));
    }

    void run(int64_t first, int64_t end) const {
        const Pace pace = pace_for(end - first);
        const int64_t scratch_bytes = (a_bytes_ + b_bytes_ + sums_bytes_) * pace.chunk;
        const auto run_all = [&](char* scratch) {
            for (int64_t index = first; index < end;) {
                const ItemRun items = run_at(problem_, index, end - index);
                run_items(items, index, pace, scratch);
                index += items.count;
            }
        };
        scratch_bytes == 0 ? run_all(nullptr) : with_scratch(scratch_bytes + 2 * kCacheLine, run_all);
    }

    // What run(0, 1) does for one real item that the tiles finish, and whose B at most needs transposing.
    void make_routine(Routine& routine) const {
        const bmm_dtype type = variant_.sum_type;
        const Operand& b = problem_.b();
        if (!finishes_ || is_complex(type) || problem_.a().type != type || b.type != type || a_bytes_ != 0)
            return;
        const int size = size_of(type);
        const Item item = item_at(problem_, 0);
        TileRun run{};
        packer_.point_at_a(run, item, 0, 0);
        packer_.point_at_b(run, item, 0, 0);
        run.c = static_cast<char*>(item.data[kC]);
        run.c_row = problem_.c().row_stride * size;
        run.depth = problem_.k;
        run.columns = problem_.n;
        run.steps.count = 1;
        run.update = finishing_update(problem_);
        if (b_bytes_ == 0) return with_step(run, [&](const auto& step) { routine.set(step); });

        if (variant_.tiles->form != Form::kOuter || b.row_stride != 1 || problem_.k == 1 ||
            b_bytes_ > static_cast<int64_t>(kStackScratchBytes))
            return;
        run.b_depth = b_width_ * size;
        const BlockMove move{nullptr, nullptr, b.col_stride * size, run.b_depth, problem_.n, problem_.k};
        with_step(run, [&]<class Step>(const Step& step) {
            routine.set(TransposingStep<Step>{variant_.isa->real(size).transpose, move, step});
        });
    }

private:
    template <class Action>
    void with_step(const TileRun& run, Action action) const {
        if (block_ != nullptr) return action(BlockStep{run, block_, problem_.m});
        TileCallsStep listed;
        listed.count = cover_.list_calls(run, listed.calls);
        listed.count <= TileCallsStep::kMostCalls ? action(listed) : action(CoverStep{run, cover_});
    }

    // How a batch that comes from memory is fetched ahead of its use.
    enum class Lookahead { kNone, kByChunk, kByTile };

    struct Pace {
        int64_t chunk;  // items
        Lookahead lookahead;
    };

    double sum_cycles() const {
        const TileSet& tiles = *variant_.tiles;
        const int64_t columns = problem_.n * parts_of(variant_.sum_type),
                      depth = tile_depth(problem_, tiles, problem_.k);
        if (block_ == nullptr) return tile_cycles(tiles, cover_, depth);
        if (block_ == tiles.banded || fetches_b()) return banded_cycles(tiles, problem_.m, columns, depth);
        Cover replaced;
        replaced.plan(tiles, problem_.m, columns, 0);
        constexpr double kShallowGain = 0.9;  // it keeps B in registers across the rows of tiles
        return kShallowGain * tile_cycles(tiles, replaced, depth);
    }

    // With vectors as long as a line, a B that leaves L1 comes back too slowly for each band. The cover
    // keeps a strip of it there.
    bool is_better_by_columns() const {
        return variant_.isa->has_line_vectors() && problem_.m > kTallestBand &&
               problem_.k * problem_.n > variant_.host->l1_bytes * 3 / 4 / size_of(variant_.sum_type);
    }

    // Crowded lines would leave L1 before their use. With short vectors, one row has no loads to spare for
    // it.
    bool gains_from_fetching_b() const {
        const int64_t size = size_of(variant_.sum_type), stride = problem_.b().row_stride * size;
        const bool is_in_place = reads_b_in_place(problem_, *variant_.tiles);
        if (is_in_place && crowds_sets(stride)) return false;
        if (!variant_.isa->has_line_vectors())
            return problem_.m > 1 && problem_.k * problem_.n > variant_.host->l1_bytes / size;
        return is_in_place && problem_.n > variant_.tiles->lanes &&
               exceeds(problem_, variant_.host->l1_bytes) && problem_.m <= kTallestBand &&
               stride % kCacheLine != 0;
    }

    bool is_far() const { return exceeds(problem_, variant_.host->l3_bytes / 2); }

    Pace pace_for(int64_t count) const {
        constexpr double kFetchedChunkBytes = 5 << 10;
        if (count == 1) return {1, Lookahead::kNone};
        const auto scratch = static_cast<double>(a_bytes_ + b_bytes_ + sums_bytes_);
        const double bytes = item_bytes(problem_);
        // One pass reads memory in order, which the hardware foresees.
        if ((cover_.tile_count() == 1 || block_ != nullptr) && scratch == 0) return {count, Lookahead::kNone};
        const double near_bytes =
            0.375 * static_cast<double>(std::min<int64_t>(variant_.host->l1_bytes, 48 << 10));
        const bool far = is_far();
        const auto chunk =
            static_cast<int64_t>(far ? kFetchedChunkBytes / bytes : near_bytes / (bytes + scratch));
        const bool is_small =
            bytes < static_cast<double>(variant_.host->l2_bytes) / 2 && problem_.m > 2 && block_ == nullptr;
        return {std::clamp<int64_t>(chunk, 1, count), far && chunk > 0  ? Lookahead::kByChunk
                                                      : far && is_small ? Lookahead::kByTile
                                                                        : Lookahead::kNone};
    }

    Region region_in(const Item& item, Role role) const {
        return region_of(operand_at(problem_, item, role, 0, 0), problem_.rows_of(role),
                         problem_.columns_of(role));
    }

    // Only for operands whose items lie close together.
    static void fetch_next_chunk(const Item& item, const ItemRun& items, int64_t chunk) {
        for (const Role role : {kA, kB, kC}) {
            const int64_t bytes = chunk * items.step[role];
            if (bytes > 8 << 10) continue;
            const uintptr_t start = reinterpret_cast<uintptr_t>(item.data[role]) + bytes;
            for (int64_t at = 0; at < bytes; at += kCacheLine)
                __builtin_prefetch(reinterpret_cast<const void*>(start + at));
        }
    }

    void aim_at_next(Prefetcher& prefetcher, const Item& item, const ItemRun& items) const {
        for (const Role role : {kA, kB, kC}) {
            Region region = region_in(item, role);
            region.start += items.step[role];
            prefetcher.aim(role, region, cover_.tile_count());
        }
    }

    void run_items(const ItemRun& items, int64_t index, const Pace& pace, char* scratch) const {
        const auto on_line = [](int64_t bytes) { return (bytes + kCacheLine - 1) & -kCacheLine; };
        char* const packed_a = scratch;
        char* const packed_b = packed_a + on_line(a_bytes_ * pace.chunk);
        char* const sums = packed_b + on_line(b_bytes_ * pace.chunk);
        const bool shares_a = items.step[kA] == 0, shares_b = items.step[kB] == 0;
        TileRun run;
        run.depth = tile_depth(problem_, *variant_.tiles, problem_.k);
        run.update = finishes_ ? finishing_update(problem_) : Update{};
        run.c_row = (finishes_ ? problem_.c().row_stride : problem_.n) * size_of(variant_.sum_type);
        run.steps = {};
        Prefetcher prefetcher;
        Epilogue::Patterns patterns;

        Item item = items.first;
        for (int64_t done = 0; done < items.count; done += pace.chunk) {
            const int64_t count = std::min(pace.chunk, items.count - done);
            for (const Role role : {kA, kB, kC})
                item.data[role] = static_cast<char*>(items.first.data[role]) + done * items.step[role];
            const bool fetches_by_tile = pace.lookahead == Lookahead::kByTile && done + 1 < items.count;
            if (fetches_by_tile) aim_at_next(prefetcher, item, items);
            if (pace.lookahead == Lookahead::kByChunk) fetch_next_chunk(item, items, count);
            // A shared operand is packed once.
            TileSteps steps{count, items.step[kA], items.step[kB], finishes_ ? items.step[kC] : sums_bytes_};
            if (a_bytes_ == 0) {
                packer_.point_at_a(run, item, 0, 0);
            } else {
                if (done == 0 || !shares_a)
                    packer_.pack_a(run, item, {0, problem_.m}, {0, problem_.k}, packed_a,
                                   {shares_a ? 1 : count, steps.a, a_bytes_});
                run.a = packed_a;
                steps.a = shares_a ? 0 : a_bytes_;
            }
            if (b_bytes_ == 0) {
                packer_.point_at_b(run, item, 0, 0);
            } else {
                if (done == 0 || !shares_b)
                    packer_.pack_b(run, item, {0, problem_.n}, {0, problem_.k}, b_width_, packed_b,
                                   {shares_b ? 1 : count, steps.b, b_bytes_});
                run.b = packed_b;
                steps.b = shares_b ? 0 : b_bytes_;
            }
            run.c = finishes_ ? static_cast<char*>(item.data[kC]) : sums;
            Prefetcher* const fetcher = fetches_by_tile ? &prefetcher : nullptr;
            has_several_chains(problem_, variant_.sum_type) ? run_chains(run, steps, fetcher)
                                                            : run_tiles(run, steps, fetcher);
            if (!finishes_) finish(index + done, items.step, count, sums, run.c_row, patterns);
        }
    }

    BMM_INLINE void run_tiles(TileRun& run, const TileSteps& steps, Prefetcher* prefetcher) const {
        if (block_ != nullptr) {
            run.steps = steps;
            run.columns = problem_.n * parts_of(variant_.sum_type);
            block_(run, problem_.m, run.a, run.b, run.c);
        } else if (prefetcher != nullptr) {
            cover_.run(run, *prefetcher);
        } else {
            cover_.run(run, steps);
        }
    }

    void run_chains(const TileRun& whole, const TileSteps& steps, Prefetcher* prefetcher) const {
        for (int64_t first = 0; first < whole.depth; first += kChainSteps) {
            TileRun chain = whole;
            chain.a += first * whole.a_depth;
            chain.b += first * whole.b_depth;
            chain.depth = std::min(kChainSteps, whole.depth - first);
            chain.update = {.beta = 1, .adds = first > 0};
            run_tiles(chain, steps, first == 0 ? prefetcher : nullptr);
        }
    }

    void finish(int64_t index, const ItemSteps& steps, int64_t count, char* sums, int64_t sums_row,
                Epilogue::Patterns& patterns) const {
        Epilogue(problem_, variant_, origin_)
            .apply({item_at(problem_, index), steps, count, {0, problem_.m}, {0, problem_.n}},
                   {sums, variant_.sum_type, {sums_bytes_, sums_row, size_of(variant_.sum_type)}}, patterns);
    }

    const Problem& problem_;
    const Variant& variant_;
    const Origin& origin_;
    Packer packer_;
    Cover cover_;
    BlockKernel block_ = nullptr;  // if there is one, it replaces the cover
    bool finishes_;
    int64_t b_width_;
    int64_t a_bytes_ = 0, b_bytes_ = 0, sums_bytes_ = 0;  // of scratch, for each item
};

Features features(const Variant& variant) {
    return converting_features(variant) | feature::kFixedOrder.only_if(variant.tiles->form == Form::kOuter);
}

const char* refusal(const Problem& problem, const Variant& variant) {
    if (const char* reason = depth_refusal(problem, *variant.tiles)) return reason;
    const auto m = static_cast<double>(problem.m), n = static_cast<double>(problem.n),
               k = static_cast<double>(problem.k);
    const TileSet& tiles = *variant.tiles;
    const double most_bytes = ((reads_a_in_place(problem, tiles) ? 0 : m * k) +
                               (reads_b_in_place(problem, tiles) ? 0 : 2 * k * (n + n / 8 + tiles.lanes)) +
                               (always_finishes_in_c(problem, variant.sum_type) ? 0 : m * n)) *
                              size_of(variant.sum_type);
    return most_bytes > kScratchBytes - kReservedBytes - kStackScratchBytes ? "an item is too large for it"
                                                                            : nullptr;
}

// Without blocking, B is read again for each row of tiles, from as far away as its size puts it.
double unblocked_slowdown(const Problem& problem, const Variant& variant, bool fetches_b) {
    // What is lost for each L2's worth of B.
    constexpr double kByRows = 0.4, kByDots = 0.2, kFetchedAhead = 0.1;
    constexpr double kCrowdedTwiceSlowdown = 1.35, kFetchingGain = 0.97;
    constexpr int64_t kMostRowsToFetchFor = 64;
    const double b_bytes = static_cast<double>(problem.k * problem.n) * size_of(variant.sum_type);
    const bool rereads_in_place = variant.tiles->form == Form::kOuter && problem.m > kFewRows &&
                                  reads_b_in_place(problem, *variant.tiles);
    const double of_l2 = b_bytes / static_cast<double>(variant.host->l2_bytes);
    const double rereading = rereads_in_place ? in_place_slowdown(problem, variant) : 1;
    if (crowds_l1(problem, variant, *variant.tiles, problem.k)) {
        const bool crowds_twice = crowds_l1(problem, variant, *variant.tiles, problem.k / 2);
        return (crowds_twice ? kCrowdedTwiceSlowdown : kCrowdedL1Slowdown) *
               std::max(1 + kByRows * of_l2, rereading);
    }
    // The dot form reads B in long sequences, which the hardware fetches ahead.
    if (variant.tiles->form == Form::kDot) return 1 + kByDots * of_l2;
    // Prefetching hides most of that, though with many rows packing does better still.
    if (fetches_b && problem.m <= kMostRowsToFetchFor)
        return kFetchingGain * std::max(1 + kFetchedAhead * of_l2, rereading);
    // With vectors as long as a line, a large B goes by strips.
    return std::max(1 + (variant.isa->has_line_vectors() ? kFetchedAhead : kByRows) * of_l2, rereading);
}

Estimate estimate(const Problem& problem, const Variant& variant) {
    const Origin origin;
    const Direct direct(problem, variant, origin);
    const double cycles = direct.cycles_per_item() * unblocked_slowdown(problem, variant, direct.fetches_b());
    // A long sum in one piece leaves threads idle.
    constexpr int64_t kLongSum = 4096, kEnoughItems = 16;
    constexpr double kIdleSlowdown = 1.25;
    const double idleness = problem.k >= kLongSum && problem.batch_count() < kEnoughItems ? kIdleSlowdown : 1;
    // Pointer arrays that are not evenly spaced leave runs of two items.
    const int64_t run = problem.has_pointer_arrays() ? 2
                        : problem.batch_rank > 1     ? problem.dimension[problem.batch_rank - 1].extent
                                                     : 0;
    const double between_runs = run == 0 ? 0 : direct.cycles_per_run() / static_cast<double>(run);
    return {(kDirectPlanningCycles + product_count(problem) * (cycles * idleness + between_runs)) *
            kSecondsPerCycle};
}

// Too few items for the threads are cut into bands, along their longer side.
void run_in_bands(const Problem& problem, const Variant& variant, const Launch& launch, int64_t threads,
                  double seconds) {
    const TileShape& tile = variant.tiles->main();
    const bool cuts_rows = problem.m > problem.n * (reads_b_in_place(problem, *variant.tiles) ? 1 : 2);
    const int64_t items = problem.batch_count();
    const int64_t count = cuts_to_share(items, threads);
    const Partition bands =
        cuts_rows ? Partition(problem.m, tile.most_rows, count) : Partition(problem.n, 16, count);
    launch.pool.run(items * bands.count(), seconds, [&](int64_t first, int64_t end) {
        for (int64_t task = first; task < end; ++task) {
            const Range band = bands[task % bands.count()];
            Origin origin = launch.origin;
            const Problem slice =
                slice_of(problem, task / bands.count(), cuts_rows ? band : Range{0, problem.m},
                         cuts_rows ? Range{0, problem.n} : band, {0, problem.k}, origin);
            Direct(slice, variant, origin).run(0, 1);
        }
    });
}

void run(const Problem& problem, const Variant& variant, const Launch& launch) {
    const int64_t count = problem.batch_count();
    const double seconds = least_seconds(problem, variant);
    const int64_t threads = launch.pool.threads_for(seconds);
    if (!divides_well(count, threads)) return run_in_bands(problem, variant, launch, threads, seconds);
    const Direct direct(problem, variant, launch.origin);
    launch.pool.run(count, seconds, [&](int64_t first, int64_t end) { direct.run(first, end); });
}

void make_routine(const Problem& problem, const Variant& variant, const Pool& pool, Routine& routine) {
    if (problem.batch_rank != 0 || pool.threads_for(least_seconds(problem, variant)) > 1) return;
    const Origin origin;
    Direct(problem, variant, origin).make_routine(routine);
}

}  // namespace

constinit const Family kDirectFamily{features, refusal, estimate, run, make_routine};

}  // namespace bmm::cpu
