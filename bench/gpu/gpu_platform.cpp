// Measuring on a GPU: events around calls that take their operands in turn from more than L2 can hold.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "gpu/bare_launch.hpp"
#include "gpu/cublas_peer.hpp"
#include "libbmm_call.hpp"
#include "platform.hpp"
#include "shapes/element.hpp"

namespace bench {
namespace {

void check_cuda(cudaError_t error) {
    if (error != cudaSuccess) throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(error));
}

// Nominal dense operations for each SM and cycle, on the fastest unit that serves the type.
struct Rates {
    int architecture;
    double f32, f64, tf32, half, eight_bit;
};
constexpr std::array<Rates, 6> kRates{{{75, 128, 4, 128, 1024, 2048},
                                       {80, 128, 128, 1024, 2048, 4096},
                                       {86, 256, 4, 512, 1024, 2048},
                                       {90, 256, 256, 2048, 4096, 8192},
                                       {100, 256, 128, 4096, 8192, 16384},
                                       {120, 256, 4, 512, 1024, 2048}}};

double rate_for(const Rates& rates, const Shape& shape) {
    const int64_t bytes = std::max(element(shape.a_type).bytes, element(shape.b_type).bytes);
    if (is_double(shape.a_type)) return rates.f64;
    if (bytes <= 2) return bytes == 2 ? rates.half : rates.eight_bit;
    if (shape.precision == BMM_PRECISION_TF32) return rates.tf32;
    return shape.precision == BMM_PRECISION_TF32X3 ? std::max(rates.f32, rates.tf32 / 3) : rates.f32;
}

class GpuPlatform : public Platform {
public:
    GpuPlatform(bmm_context* context, bool with_peers, int64_t cache_bytes)
        : ordinal_(std::stoi(bmm_context_device(context) + std::string_view("cuda:").size())),
          stream_(make<Stream>(bmm_stream_create, context)),
          start_(make<Event>(bmm_event_create, context)),
          end_(make<Event>(bmm_event_create, context)),
          cache_bytes_(cache_bytes > 0 ? cache_bytes : attribute(cudaDevAttrL2CacheSize)),
          copy_space_(make_vector(stream(), BMM_I8, 2 * copy_bytes())) {
        check_cuda(cudaSetDevice(ordinal_));
        const int architecture =
            10 * attribute(cudaDevAttrComputeCapabilityMajor) + attribute(cudaDevAttrComputeCapabilityMinor);
        for (const Rates& rates : kRates) {
            if (rates.architecture <= architecture) rates_ = rates;
        }
        cycles_per_second_ =
            1e3 * attribute(cudaDevAttrClockRate) * attribute(cudaDevAttrMultiProcessorCount);
        for (int round = 0; round < 10; ++round) {
            bandwidth_ = std::max(bandwidth_, 2.0 * copy_bytes() / time({}, [this] { copy(); }));
        }
        if (!with_peers) return;
        try {
            peers_.push_back({"cuBLAS", true, cublas_.emplace(stream()).version()});
        } catch (const std::runtime_error& error) {
            peers_.push_back({"cuBLAS", false, error.what()});
        }
    }

    bmm_stream* stream() final { return stream_.get(); }
    std::vector<PeerStatus> peers() override { return peers_; }

    std::vector<Figure> figures() override {
        Workload workload(*this, parse_shape("4x8x8x8"), 1);
        const Build build(stream());
        std::vector<Figure> figures{
            {"copy bandwidth", bandwidth_ * 1e-9, "GB/s"},
            {"nominal f32 peak", rates_.f32 * cycles_per_second_ * 1e-9, "GFLOP/s"},
            {"nominal f16 peak", rates_.half * cycles_per_second_ * 1e-9, "GFLOP/s"},
            host_time("a bare launch", [this] { check_cuda(launch_empty_kernel(native_stream())); }),
            host_time("libbmm", libbmm_call(build, workload, ""))};
        if (cublas_) figures.push_back(host_time("cuBLAS", cublas_->methods(workload).front().call));
        return figures;
    }

    Tensor random_vector(bmm_dtype dtype, int64_t length, double bound, uint64_t seed) override {
        Tensor vector = make_vector(stream(), dtype, length);
        check(bmm_tensor_fill_uniform(stream(), vector.get(), -bound, bound, seed));
        return vector;
    }

    int64_t copies(double bytes) override {
        size_t free = 0, total = 0;
        check_cuda(cudaMemGetInfo(&free, &total));
        if (bytes > total) throw Refusal("the operands do not fit this GPU's memory");
        return static_cast<int64_t>(std::min(std::ceil(2 * cache_bytes_ / bytes), kMaxCopies));
    }

    int64_t max_calls() override { return 40; }

    double time(Sample sample, const std::function<void()>& call) final {
        if (sample.warm_up) {
            // The host queues the calls during this copy, so the events time the GPU and not the launching.
            copy();
            call();
        }
        check(bmm_event_record(start_.get(), stream()));
        for (int64_t i = 0; i < sample.calls; ++i) call();
        check(bmm_event_record(end_.get(), stream()));
        double milliseconds = 0;
        check(bmm_event_elapsed_ms(start_.get(), end_.get(), &milliseconds));
        return milliseconds * 1e-3;
    }

    std::vector<Entry> peer_entries(Workload& workload) override {
        std::vector<Entry> entries;
        if (!cublas_) return entries;
        for (const Method& method : cublas_->methods(workload)) {
            entries.push_back({"cuBLAS", method.name,
                               [this, call = method.call](Sample sample) { return time(sample, call); }});
        }
        return entries;
    }

    double ceiling_seconds(const Layout& layout) override {
        return std::max(layout.bytes() / bandwidth_,
                        layout.flops() / (rate_for(rates_, layout.shape) * cycles_per_second_));
    }

private:
    static constexpr double kMaxCopies = 512;

    int attribute(cudaDeviceAttr which) const {
        int value = 0;
        check_cuda(cudaDeviceGetAttribute(&value, which, ordinal_));
        return value;
    }

    cudaStream_t native_stream() { return static_cast<cudaStream_t>(bmm_stream_native_handle(stream())); }
    int64_t copy_bytes() const { return 16 * cache_bytes_; }

    void copy() {
        char* source = static_cast<char*>(bmm_tensor_data(copy_space_.get()));
        check_cuda(cudaMemcpyAsync(source + copy_bytes(), source, copy_bytes(), cudaMemcpyDeviceToDevice,
                                   native_stream()));
    }

    // Too few calls in a round to fill the launch queue, which would make the host wait.
    Figure host_time(const std::string& name, const std::function<void()>& call) {
        constexpr int kCalls = 100;
        double best = std::numeric_limits<double>::infinity();
        for (int round = 0; round < 10; ++round) {
            const double start = read_clock(CLOCK_MONOTONIC);
            for (int i = 0; i < kCalls; ++i) call();
            best = std::min(best, read_clock(CLOCK_MONOTONIC) - start);
            check(bmm_stream_synchronize(stream()));
        }
        return {"host time per call, " + name, best / kCalls * 1e6, "us"};
    }

    int ordinal_;
    Stream stream_;
    Event start_, end_;
    int64_t cache_bytes_;
    Tensor copy_space_;
    Rates rates_ = kRates.front();
    double cycles_per_second_ = 0;  // over all SMs
    double bandwidth_ = 0;
    std::optional<CublasPeer> cublas_;
    std::vector<PeerStatus> peers_;
};

}  // namespace

std::unique_ptr<Platform> make_gpu_platform(bmm_context* context, bool with_peers, int64_t cache_bytes) {
    return std::make_unique<GpuPlatform>(context, with_peers, cache_bytes);
}

}  // namespace bench
