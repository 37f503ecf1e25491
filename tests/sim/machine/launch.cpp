// The grid scheduler. One cluster runs at a time, its warps in a random order and each as far as it can go,
// which is the schedule least forgiving of a missing barrier. More clusters join while one polls global
// memory.
#include <algorithm>
#include <memory>
#include <numeric>

#include "instructions/rules.hpp"
#include "machine/state.hpp"

namespace sim {
namespace {

// Without progress, this much polling or computing is a deadlock.
constexpr uint64_t kIdleRounds = 1 << 14;
constexpr uint64_t kIdleSteps = 1 << 27;
constexpr int kPollsBeforeAdmission = 8;

Extent unflatten(uint64_t index, const Extent& extent) {
    return {static_cast<unsigned>(index % extent[0]), static_cast<unsigned>(index / extent[0] % extent[1]),
            static_cast<unsigned>(index / extent[0] / extent[1])};
}

std::string describe(const Extent& id) {
    return format("(%u,%u,%u)", id[0], id[1], id[2]);
}

std::string locate(const Warp& warp, int lane, const Instruction* instruction) {
    const Grid& grid = *warp.grid;
    const std::string text(grid.program.sources[instruction - grid.program.code.data()].text);
    return format("\n  block %s, thread %s\n  instruction: %.300s", describe(warp.block->id).c_str(),
                  describe(unflatten(warp.thread(lane), grid.launch.block)).c_str(), text.c_str());
}

template <class T>
void grow(std::vector<T>& vector, size_t size) {
    if (vector.size() < size) vector.resize(size);
}

void start_warp(Warp& warp, Grid& grid, Block& block, int index) {
    const Program& program = grid.program;
    grow(warp.registers, program.register_bytes / sizeof(Program::Line));
    warp.storage[0] = reinterpret_cast<uint8_t*>(warp.registers.data());
    warp.storage[1] = const_cast<uint8_t*>(program.constants[0].bytes);
    for (const auto& [operand, bytes] : program.unwritten)
        std::memset(warp.storage[0] + operand, kPoison, bytes);
    warp.local.assign(program.local_bytes * kLanes, kPoison);

    const uint64_t threads = volume(grid.launch.block) - index * kLanes;
    warp.grid = &grid;
    warp.block = &block;
    warp.index = index;
    warp.first_writer = block.cluster->writers;
    block.cluster->writers += kLanes;
    warp.alive = threads >= kLanes ? kAllLanes : (Mask{1} << threads) - 1;
    warp.paths.assign(1, {0, warp.alive});
    warp.sync = {};
    warp.observers.resize(1);
    warp.observers[0].lanes = kAllLanes;
    warp.observers[0].knowledge.clear();
    warp.copies.clear();
    warp.bulk_stores.clear();
}

void start_block(Block& block, Grid& grid) {
    const size_t dynamic = grid.launch.dynamic_shared_bytes;
    block.shared_end = dynamic != 0 ? grid.program.dynamic_shared_start + dynamic
                                    : kSharedStart + grid.program.static_shared_bytes;
    const size_t words = block.shared_end / 4 + 1;
    grow(block.shared, 4 * words);
    grow(block.written_at, words);
    grow(block.written_by, words);
    std::memset(block.shared.data() + kSharedStart, kPoison, block.shared_end - kSharedStart);
    std::fill(block.written_at.data() + kSharedStart / 4, block.written_at.data() + words, 0);
    block.synced_at = 1;

    for (Barrier& barrier : block.barriers) barrier = {};
    for (Warpgroup& group : block.warpgroups) group = {};
    block.transfers.clear();
    block.live_warps = static_cast<int>((volume(grid.launch.block) + kLanes - 1) / kLanes);
    block.warps.resize(block.live_warps);
    for (int index = 0; index < block.live_warps; ++index) {
        start_warp(block.warps[index], grid, block, index);
        block.cluster->warps.push_back(&block.warps[index]);
    }
}

class Scheduler {
public:
    Scheduler(Grid& grid, uint64_t seed) : grid_(grid), random_state_(seed) {
        for (int axis = 0; axis < 3; ++axis)
            clusters_[axis] = grid.launch.grid[axis] / grid.launch.cluster[axis];
        first_ = random() % volume(clusters_);
        backwards_ = random() % 2 != 0;
    }

    void run() {
        uint64_t idle_rounds = 0, busy_step = 0;
        int polls = 0;
        while (!resident_.empty() || admit()) {
            grid_.progressed = grid_.polled_global = false;
            bool ran = false;
            for (const auto& cluster : resident_) ran |= run_round(*cluster);
            for (auto& cluster : resident_) {
                if (cluster->warps.empty()) spare().push_back(std::move(cluster));
            }
            std::erase(resident_, nullptr);

            if (grid_.polled_global && ++polls % kPollsBeforeAdmission == 0 && admit())
                grid_.progressed = true;
            if (grid_.progressed) {
                idle_rounds = 0;
                busy_step = grid_.counters.steps;
            } else if (!ran || ++idle_rounds > kIdleRounds || grid_.counters.steps - busy_step > kIdleSteps) {
                report_deadlock();
            }
        }
    }

private:
    using Clusters = std::vector<std::unique_ptr<Cluster>>;

    // Finished clusters keep their storage for later blocks and launches.
    static Clusters& spare() {
        static Clusters& clusters = *new Clusters;
        return clusters;
    }

    uint64_t random() {
        random_state_ += 0x9E3779B97F4A7C15;
        uint64_t mixed = (random_state_ ^ random_state_ >> 30) * 0xBF58476D1CE4E5B9;
        mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB;
        return mixed ^ mixed >> 31;
    }

    bool admit() {
        const uint64_t total = volume(clusters_);
        if (started_ == total || resident_.size() >= grid_.launch.resident_clusters) return false;
        if (spare().empty()) spare().push_back(std::make_unique<Cluster>());
        Cluster& cluster = *resident_.emplace_back(std::move(spare().back()));
        spare().pop_back();

        const Extent& shape = grid_.launch.cluster;
        cluster.id =
            unflatten((backwards_ ? first_ + total - started_ : first_ + started_) % total, clusters_);
        ++started_;
        cluster.clock = 1;
        cluster.writers = 0;
        cluster.barrier = {};
        cluster.signals.clear();
        cluster.blocks.resize(volume(shape));
        int rank = 0;
        for (Block& block : cluster.blocks) {
            block.cluster = &cluster;
            block.rank = rank++;
            block.id_in_cluster = unflatten(block.rank, shape);
            for (int axis = 0; axis < 3; ++axis)
                block.id[axis] = cluster.id[axis] * shape[axis] + block.id_in_cluster[axis];
            start_block(block, grid_);
        }
        return true;
    }

    bool run_round(Cluster& cluster) {
        std::vector<Warp*>& warps = cluster.warps;
        for (size_t i = 1; i < warps.size(); ++i) std::swap(warps[i], warps[random() % (i + 1)]);
        bool ran = false;
        for (Warp* warp : warps) {
            try {
                ran |= run_warp(*warp);
            } catch (Fault& fault) {
                const int lane = fault.lane != kAnyLane ? fault.lane : std::countr_zero(warp->alive) % kLanes;
                fault.message += locate(*warp, lane, warp->current);
                throw;
            }
        }
        std::erase_if(warps, [](const Warp* warp) { return warp->alive == 0; });
        return ran;
    }

    // Names one waiting thread for each distinct instruction.
    [[noreturn]] void report_deadlock() const {
        std::string message = "deadlock: no thread can make progress";
        std::vector<const Instruction*> listed;
        for (const Warp* warp : resident_.front()->warps) {
            for (const Path& path : warp->paths) {
                const Instruction* at = &grid_.program.code[path.pc - (path.state == Path::kBlocked ? 1 : 0)];
                const bool polling = path.state == Path::kYielded && warp->sync.polled_at != nullptr;
                if (polling) at = warp->sync.polled_at;
                if (std::find(listed.begin(), listed.end(), at) != listed.end()) continue;
                listed.push_back(at);
                message += locate(*warp, std::countr_zero(path.lanes), at);
                if (polling && warp->sync.polled_mbarrier != 0) {
                    message += "\n  " + describe_mbarrier(*warp->block, warp->sync.polled_mbarrier);
                }
            }
        }
        throw Fault{FaultCode::kTimeout, message, kAnyLane};
    }

    Grid& grid_;
    uint64_t random_state_;
    Extent clusters_{};
    uint64_t first_ = 0, started_ = 0;
    bool backwards_ = false;
    Clusters resident_;
};

}  // namespace

void run_grid(const Launch& launch, uint64_t seed, Counters& counters) {
    counters.steps = 0;
    counters.loads = counters.stores = {};
    counters.executions.assign(launch.program->code.size() + 1, 0);
    counters.bank_conflicts.assign(launch.program->code.size(), 0);
    Grid grid{launch, *launch.program, counters};
    Scheduler(grid, seed).run();
    std::partial_sum(counters.executions.begin(), counters.executions.end(), counters.executions.begin());
}

}  // namespace sim
