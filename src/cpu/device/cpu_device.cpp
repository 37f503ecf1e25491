// The CPU as a Device: a thread pool, and the kernels of one instruction set.
#include "cpu/device/cpu_device.hpp"

#include <chrono>

#include "cpu/device/cpu_queue.hpp"
#include "cpu/device/host.hpp"
#include "cpu/table.hpp"

namespace bmm::cpu {
namespace {

// Beyond this, threads that wait for a CPU cost more than they add.
constexpr int64_t kMostThreadsPerCpu = 2;

PoolSettings settings_for(const ThreadOptions& options) {
    if (options.threads == 1) return {};
    const Placement placement = Placement::for_workers(options.threads);
    const Topology cpus = host_topology(placement.cpus);
    const int64_t available = available_threads(placement.cpus);
    // A core's second thread adds no multipliers, and takes half of its caches.
    const int64_t usual = std::min({available, cpus.empty() ? available : count_cores(cpus), kMostThreads});
    const int64_t wanted = options.threads > 0 ? options.threads : usual;
    if (options.loop.run != nullptr) return {.threads = wanted, .loop = options.loop};
    const int64_t threads = std::min(wanted, kMostThreadsPerCpu * available);
    return {threads, placement, seat_threads(cpus, threads, options.pinning), options.spin_time,
            threads > available};
}

class CpuMarker final : public Marker {
public:
    void record(Queue& /*queue*/) override { time_ = Clock::now(); }
    void synchronize() override {}
    bool is_complete() override { return true; }
    double seconds_since(Marker& start) override {
        return std::chrono::duration<double>(time_.load() - static_cast<CpuMarker&>(start).time_.load())
            .count();
    }

private:
    using Clock = std::chrono::steady_clock;
    std::atomic<Clock::time_point> time_{};
};

class CpuDevice final : public Device {
public:
    CpuDevice(const ThreadOptions& options, const InstructionSet& isa)
        : isa_(isa),
          table_(Table::of(isa)),
          pool_(settings_for(options)),
          threads_(options.threads > 0 ? options.threads : pool_.threads()) {}

    int ordinal() const override { return kCpu; }
    int64_t threads() const override { return threads_; }
    const DeviceProperties& properties() const override { return host_properties(); }
    std::span<const Kernel> kernels() const override { return table_.kernels(); }
    const Kernel* shortcut(const Problem& problem) const override { return table_.shortcut(problem); }
    void make_routine(const Kernel& kernel, const Problem& problem, Routine& routine) const override {
        const CpuKernel& own = CpuKernel::of(kernel);
        if (own.family->make_routine != nullptr && problem.k <= kChainSteps)
            own.family->make_routine(problem, own.variant, pool_, routine);
    }

    std::unique_ptr<Queue> default_queue() override { return create_queue(); }
    std::unique_ptr<Queue> create_queue() override { return std::make_unique<CpuQueue>(pool_, isa_); }
    std::unique_ptr<Marker> create_marker() override { return std::make_unique<CpuMarker>(); }

private:
    const InstructionSet& isa_;
    const Table& table_;
    Pool pool_;
    const int64_t threads_;
};

}  // namespace

std::unique_ptr<Device> open_device(const ThreadOptions& options, std::string_view instruction_set) {
    return std::make_unique<CpuDevice>(options, choose_instruction_set(instruction_set));
}

}  // namespace bmm::cpu
