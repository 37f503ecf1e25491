// A CUDA stream and a CUDA event, as the runtime sees them.
#pragma once

#include <optional>

#include "core/backend/device.hpp"
#include "cuda/device/gpu.hpp"
#include "cuda/device/launch.hpp"
#include "cuda/device/notifier.hpp"
#include "cuda/device/settings.hpp"

namespace bmm::cuda {

class CudaQueue final : public Queue {
public:
    // Borrows `stream`, or without one makes its own. The settings are the device's.
    CudaQueue(Gpu& gpu, const Settings& settings, std::optional<cudaStream_t> stream);
    ~CudaQueue() override;

    std::shared_ptr<void> allocate(size_t bytes) override;
    std::shared_ptr<void> temporary(size_t bytes) override;
    void upload(const View& destination, const void* host) override;
    void download(const View& source, void* host) override;
    void run(const Elementwise& operation) override;
    void pack(Packing& packing) override;
    void unpack(const Unpacking& unpacking) override;
    const char* prepare(Launcher& launcher, const Problem& problem) override;
    const char* launch(const Launcher& launcher, const Problem& problem) override;
    void synchronize() override;
    void wait(Marker& marker) override;
    void notify(DoneCallback done, void* user) override;
    void set_workspace(void* data, size_t bytes) override;
    bool is_capturing() override;
    void* native_handle() const override { return stream_; }
    void check_reachable(const void* pointer, const char* name) override;

    Gpu& gpu() const { return gpu_; }
    cudaStream_t stream() const { return stream_; }
    const Trail& trail() const { return *trail_; }
    const Settings& settings() const { return settings_; }

private:
    friend class KeptScratch;
    friend class Scratch;
    class Queuing;

    void destroy_own_stream() const noexcept;
    void release_kept_scratch() noexcept;
    void wait_for_stream();
    bool would_allocate_in_graph(size_t scratch_bytes);
    bool should_not_split(const Kernel& kernel, const Problem& problem, int32_t pieces);
    void transfer(const View& view, void* host, cudaMemcpyKind direction);
    void run_range(const Elementwise& operation, int64_t first, int64_t count);

    Gpu& gpu_;
    const Settings& settings_;
    std::shared_ptr<Notifier> notifier_;
    cudaStream_t stream_ = nullptr;
    bool owns_stream_;
    std::shared_ptr<Trail> trail_;

    std::mutex workspace_mutex_;  // held while one product's launches use either of these
    void *workspace_ = nullptr, *kept_scratch_ = nullptr;
    size_t workspace_bytes_ = 0, kept_scratch_bytes_ = 0;
};

// As Scratch, but what the caller's workspace cannot give stays with the stream, so that later calls allocate
// nothing. Under capture it is just Scratch, since a graph may outlive the stream.
class KeptScratch {
public:
    KeptScratch(CudaQueue& queue, size_t bytes, bool is_capturing);

    void* data() const { return data_; }

private:
    std::optional<Scratch> passing_;
    std::unique_lock<std::mutex> lock_;
    void* data_ = nullptr;
};

class CudaMarker final : public Marker {
public:
    explicit CudaMarker(Gpu& gpu, unsigned flags = cudaEventDefault);
    ~CudaMarker() override;

    void record(Queue& queue) override;
    void synchronize() override;
    bool is_complete() override;
    double seconds_since(Marker& start) override;

    cudaEvent_t event() const { return event_; }

private:
    Gpu& gpu_;
    cudaEvent_t event_ = nullptr;
};

}  // namespace bmm::cuda
