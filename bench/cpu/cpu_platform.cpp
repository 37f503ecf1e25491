// Measuring on the CPU. Operands lie in memory shared with the peers' processes, so that every contestant
// works on the same pages.
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <list>
#include <system_error>
#include <thread>
#include <utility>

#include "cpu/peer_process.hpp"
#include "platform.hpp"
#include "shapes/element.hpp"
#include "workload.hpp"

namespace bench {
namespace {

// Pages are only taken when they are touched.
class SharedArena {
public:
    SharedArena()
        : capacity_(sysconf(_SC_PHYS_PAGES) / 4 * 3 * sysconf(_SC_PAGESIZE)),
          base_(mmap(nullptr, capacity_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE,
                     -1, 0)) {
        if (base_ == MAP_FAILED)
            throw std::system_error(errno, std::generic_category(), "mapping shared memory");
    }
    SharedArena(const SharedArena&) = delete;
    SharedArena& operator=(const SharedArena&) = delete;
    ~SharedArena() { munmap(base_, capacity_); }

    void require(double bytes) const {
        if (bytes <= capacity_ - used_) return;
        throw std::runtime_error(
            fmt::format("the operands need {:.1f} GB, but the limit is {:.1f} GB, three quarters of memory",
                        (used_ + bytes) * 1e-9, capacity_ * 1e-9));
    }

    char* take(int64_t bytes) {
        const int64_t padded = (bytes / kAlignment + 1) * kAlignment;
        require(padded);
        used_ += padded;
        return static_cast<char*>(base_) + used_ - padded;
    }

    void clear() { used_ = 0; }

private:
    static constexpr int64_t kAlignment = 256;
    int64_t capacity_;
    void* base_;
    int64_t used_ = 0;
};

class CpuPlatform : public Platform {
public:
    CpuPlatform(bmm_context* context, bool with_peers, const std::string& prefix)
        : context_(context), threads_(bmm_context_threads(context)) {
        peak_flops_ = processes_.emplace_back(kMover, PeerProcess::Recipe{load_ceilings, "", threads_, false})
                          .second.peak_flops();
        if (threads_ > 1)
            processes_.emplace_back(kMover, PeerProcess::Recipe{load_ceilings, "", threads_, true});
        if (!with_peers) return;
        const std::string folder = prefix.empty() ? "" : prefix + "/lib/";
        add_peer("OpenBLAS", {load_openblas, folder, threads_, true});
        add_peer("MKL", {load_mkl, folder, threads_, true});
        add_peer("LIBXSMM", {load_libxsmm, folder, threads_, true});
    }

    bmm_stream* stream() override { return bmm_context_default_stream(context_); }
    std::vector<PeerStatus> peers() override { return peers_; }

    std::vector<Figure> figures() override {
        constexpr int64_t kBytes = 256 << 20;
        char* memory = arena_.take(kBytes);
        std::memset(memory, 1, kBytes);
        PeerProcess& mover = processes_.front().second;
        mover.prepare({{}, false, memory, memory + kBytes / 2, memory, kBytes / 2, kBytes / 2, 0});
        double seconds = mover.time(0, {});
        for (int round = 0; round < 4; ++round) seconds = std::min(seconds, mover.time(0, {}));
        arena_.clear();
        return {{"f32 peak", peak_flops_ * 1e-9, "GFLOP/s"},
                {"memory reads", kBytes / seconds * 1e-9, "GB/s"}};
    }

    // Generating all of a large operand would take longer than timing it, so the values repeat, with a prime
    // period.
    Tensor random_vector(bmm_dtype dtype, int64_t length, double bound, uint64_t seed) override {
        const int64_t size = element(dtype).bytes;
        const int64_t period = std::min<int64_t>(length, 65521);
        char* data = arena_.take(length * size);
        Tensor vector = make<Tensor>(bmm_tensor_wrap, context_, data, dtype, 1, &length, nullptr);
        check(bmm_tensor_fill_uniform(stream(), make_view(vector.get(), 0, {period}, {1}).get(), -bound,
                                      bound, seed));
        for (int64_t done = period; done < length; done += period) {
            std::memcpy(data + done * size, data, std::min(period, length - done) * size);
        }
        return vector;
    }

    Tensor output_vector(bmm_dtype dtype, int64_t length) override {
        return random_vector(dtype, length, 1, 0);
    }

    std::vector<char> gather(const bmm_tensor* tensor, const std::vector<int64_t>& offsets) override {
        const int64_t size = element(bmm_tensor_dtype(tensor)).bytes;
        std::vector<char> bytes;
        for (const int64_t offset : offsets) {
            const char* first = static_cast<const char*>(bmm_tensor_data(tensor)) + offset * size;
            bytes.insert(bytes.end(), first, first + size);
        }
        return bytes;
    }

    void reclaim() override { arena_.clear(); }

    int64_t copies(double bytes) override {
        arena_.require(bytes);
        return 1;
    }

    int64_t max_calls() override { return 1'000'000; }

    Timer timer(std::function<void()> call) override {
        return [this, call = std::move(call)](Sample sample) {
            // Until the workers of the build that ran last have stopped spinning.
            if (threads_ > 1) std::this_thread::sleep_for(std::chrono::microseconds(200));
            return time_on_host(sample, threads_, call);
        };
    }

    std::vector<Entry> peer_entries(Workload& workload) override {
        const Layout& layout = workload.layout();
        const Operands& operands = workload.first();
        const auto bytes = [](const OperandLayout& operand) {
            return operand.elements * element(operand.dtype).bytes;
        };
        const Job job{blas_call(layout, 0),
                      layout.shape.is_plain_blas() && !layout.shape.has_pointer_arrays(),
                      static_cast<char*>(operands.a_data),
                      static_cast<char*>(operands.b_data),
                      static_cast<char*>(operands.c_data),
                      bytes(layout.a),
                      bytes(layout.b),
                      bytes(layout.c)};
        std::vector<Entry> entries;
        for (auto& [name, process] : processes_) {
            size_t index = 0;
            for (const std::string& method : process.prepare(job)) {
                entries.push_back({name, method, [peer = &process, index](Sample sample) {
                                       return peer->time(index, sample);
                                   }});
                ++index;
            }
        }
        return entries;
    }

    // Integer dot products can beat the f32 peak, so only moving the operands bounds them.
    double ceiling_seconds(const Layout& layout) override {
        const Shape& shape = layout.shape;
        if (is_integer_byte(shape.a_type) && is_integer_byte(shape.b_type)) return 0;
        return layout.flops() / peak_flops_ * (is_double(shape.a_type) ? 2 : 1);
    }

private:
    // Each library runs on its own threads (LIBXSMM has none), and also single-threaded, spread over the
    // batch.
    void add_peer(const char* name, PeerProcess::Recipe recipe) {
        try {
            const std::string version = processes_.emplace_back(name, recipe).second.version();
            if (threads_ > 1 && std::exchange(recipe.own_threads, false))
                processes_.emplace_back(name, recipe);
            peers_.push_back({name, true, version});
        } catch (const std::runtime_error& error) {
            peers_.push_back({name, false, error.what()});
        }
    }

    bmm_context* context_;
    int64_t threads_;
    SharedArena arena_;
    std::list<std::pair<std::string, PeerProcess>> processes_;
    std::vector<PeerStatus> peers_;
    double peak_flops_ = 0;
};

}  // namespace

std::unique_ptr<Platform> make_cpu_platform(bmm_context* context, bool with_peers,
                                            const std::string& peer_prefix) {
    return std::make_unique<CpuPlatform>(context, with_peers, peer_prefix);
}

}  // namespace bench
