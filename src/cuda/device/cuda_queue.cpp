#include "cuda/device/cuda_queue.hpp"

#include <nvtx3/nvToolsExt.h>

#include <algorithm>

#include "core/support/fail.hpp"
#include "cuda/device/launch_record.hpp"
#include "cuda/panel_kernel.hpp"
#include "cuda/support/support.hpp"
#include "cuda/support/weight_packing.hpp"

namespace bmm::cuda {
namespace {

// Shows a product by its kernel's name in NVIDIA's profilers; without one attached, it costs two branches.
class ProfilerRange {
public:
    explicit ProfilerRange(const char* name) {
        nvtxEventAttributes_t attributes{};
        attributes.version = NVTX_VERSION;
        attributes.size = sizeof attributes;
        attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
        attributes.message.ascii = name;
        nvtxDomainRangePushEx(domain(), &attributes);
    }
    ProfilerRange(const ProfilerRange&) = delete;
    ProfilerRange& operator=(const ProfilerRange&) = delete;
    ~ProfilerRange() { nvtxDomainRangePop(domain()); }

private:
    static nvtxDomainHandle_t domain() {
        static const nvtxDomainHandle_t handle = nvtxDomainCreateA("libbmm");
        return handle;
    }
};

bool has_faulted(cudaStream_t stream) {
    const cudaError_t result = cudaStreamQuery(stream);
    cudaGetLastError();
    return result != cudaSuccess && result != cudaErrorNotReady;
}

}  // namespace

// The scope of a call that leaves work on the stream.
class CudaQueue::Queuing {
public:
    // A stream that is wrapped for a capture may be released during it, when no event could mark its end. So
    // captured calls do not count until some other call has; only a stream's first call pays for asking.
    explicit Queuing(CudaQueue& queue)
        : scope_(queue.gpu_),
          trail_(queue.trail_->length() == 0 && queue.is_capturing() ? nullptr : queue.trail_.get()) {}
    Queuing(const Queuing&) = delete;
    Queuing& operator=(const Queuing&) = delete;
    ~Queuing() {
        if (trail_ != nullptr) trail_->extend();
    }

private:
    Gpu::Scope scope_;
    Trail* trail_;
};

CudaQueue::CudaQueue(Gpu& gpu, const Settings& settings, std::optional<cudaStream_t> stream)
    : gpu_(gpu), settings_(settings), notifier_(std::make_shared<Notifier>()), owns_stream_(!stream) {
    if (stream) {
        stream_ = *stream;
    } else {
        const Gpu::Scope scope(gpu_);
        check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
    }
    try {
        trail_ = gpu_.releases.open_trail(stream_);
    } catch (...) {
        destroy_own_stream();
        throw;
    }
}

CudaQueue::~CudaQueue() {
    release_kept_scratch();
    gpu_.releases.close_trail(*trail_);
    destroy_own_stream();
}

void CudaQueue::destroy_own_stream() const noexcept {
    if (owns_stream_) gpu_.clean_up([&] { return cudaStreamDestroy(stream_); });
}

void CudaQueue::release_kept_scratch() noexcept {
    if (kept_scratch_ == nullptr) return;
    gpu_.clean_up([&] {
        if (!trail_->is_capturing()) return cudaFreeAsync(kept_scratch_, stream_);
        // A capture takes no free, and hides the work before it. The memory is handed over last, so that
        // running out of memory here cannot free it early.
        const auto free = [gpu = &gpu_](void* memory) { gpu->clean_up([=] { return cudaFree(memory); }); };
        const auto owner = std::make_shared<std::unique_ptr<void, decltype(free)>>(nullptr, free);
        const std::shared_ptr<Loan> held = gpu_.releases.hold(owner, Releases::Users::kEveryStream);
        owner->reset(kept_scratch_);
        return cudaSuccess;
    });
}

std::shared_ptr<void> CudaQueue::allocate(size_t bytes) {
    const Queuing queuing(*this);
    const Gpu::BesideCapture beside_capture;
    void* data = nullptr;
    check(cudaMalloc(&data, bytes), fmt::format("cudaMalloc of {} bytes", bytes).c_str());
    std::shared_ptr<void> storage(
        data, [gpu = &gpu_](void* memory) { gpu->clean_up([=] { return cudaFree(memory); }); });
    // Any stream may have met it as a raw pointer.
    const std::shared_ptr<Loan> held = gpu_.releases.hold(std::move(storage), Releases::Users::kEveryStream);
    check(cudaMemsetAsync(data, 0, bytes, stream_), "cudaMemsetAsync");
    return {held, data};
}

std::shared_ptr<void> CudaQueue::temporary(size_t bytes) {
    const Gpu::Scope scope(gpu_);
    const Gpu::BesideCapture beside_capture;
    void* data = nullptr;
    if (const cudaError_t result = cudaMallocFromPoolAsync(&data, bytes, gpu_.scratch_pool, stream_))
        check(result, fmt::format("cudaMallocFromPoolAsync of {} bytes", bytes).c_str());
    return {data, [gpu = &gpu_, stream = stream_](void* memory) {
                gpu->clean_up([=] { return cudaFreeAsync(memory, stream); });
            }};
}

void CudaQueue::upload(const View& destination, const void* host) {
    transfer(destination, const_cast<void*>(host), cudaMemcpyHostToDevice);
}

void CudaQueue::download(const View& source, void* host) {
    transfer(source, host, cudaMemcpyDeviceToHost);
}

// A strided view goes through scratch, a part at a time.
void CudaQueue::transfer(const View& view, void* host, cudaMemcpyKind direction) {
    const Gpu::Scope scope(gpu_);
    const Gpu::BesideCapture beside_capture;
    const bool uploads = direction == cudaMemcpyHostToDevice;
    const int64_t total = element_count(view), size = size_of(view.type);
    const auto copy = [&](void* device, int64_t first, int64_t count) {
        // A tensor may lie in pinned host memory, so CUDA must find the direction itself.
        void* const part = advance(host, view.type, first);
        check(cudaMemcpyAsync(uploads ? device : part, uploads ? part : device, count * size,
                              cudaMemcpyDefault, stream_),
              "cudaMemcpyAsync");
    };
    try {
        if (is_contiguous(view)) {
            copy(view.data, 0, total);
        } else {
            const int64_t most = std::min(total, kMostScratchBytes / size);
            const Scratch staging(*this, most * size);
            for (int64_t first = 0; first < total; first += most) {
                const int64_t count = std::min(most, total - first);
                const View dense = contiguous_like(view, advance(staging.data(), view.type, -first));
                if (uploads) copy(staging.data(), first, count);
                run_range(uploads ? copy_operation(view, dense) : copy_operation(dense, view), first, count);
                if (!uploads) copy(staging.data(), first, count);
            }
        }
    } catch (...) {
        cudaStreamSynchronize(stream_);  // the host buffer is free on return, also from a failure
        throw;
    }
    wait_for_stream();
}

void CudaQueue::run(const Elementwise& operation) {
    const Queuing queuing(*this);
    const View &to = operation.destination, &from = operation.source;
    if (operation.kind == Elementwise::Kind::kCopy && to.type == from.type && to.data != from.data &&
        is_contiguous(to) && is_contiguous(from)) {
        check(cudaMemcpyAsync(to.data, from.data, operation.count * size_of(to.type), cudaMemcpyDefault,
                              stream_),
              "cudaMemcpyAsync");
        return;
    }
    run_range(operation, 0, operation.count);
}

void CudaQueue::run_range(const Elementwise& operation, int64_t first, int64_t count) {
    const ElementwiseParams params{operation, first, first + count};
    cuda::launch(*this,
                 {elementwise_kernel(), blocks_for_loop(*this, count, kSupportThreads), kSupportThreads},
                 &params);
}

void CudaQueue::pack(Packing& packing) {
    const Queuing queuing(*this);
    check(cudaMemsetAsync(packing.to, 0, packing.matrices * packing.layout.matrix_bytes, stream_),
          "cudaMemsetAsync");
    pack_weights(*this, packing);
}

void CudaQueue::unpack(const Unpacking& unpacking) {
    const Queuing queuing(*this);
    unpack_weights(*this, unpacking);
}

const char* CudaQueue::prepare(Launcher& launcher, const Problem& problem) {
    const Kernel& kernel = *launcher.kernel;
    const bool is_for_plan = launcher.keeper == Keeper::kPlan;
    // This counts as a call on the stream, so that a plan's first run there need not ask whether it is
    // captured.
    const Queuing queuing(*this);
    if (const char* declined = Queue::prepare(launcher, problem)) return declined;
    if (launcher.record != nullptr || kernel.is_vendor) return nullptr;
    auto record = std::make_unique<LaunchRecord>(kernel, launcher.pieces);
    if (const char* declined = is_for_plan ? record->rehearse(problem, *this) : nullptr) return declined;
    launcher.record = std::move(record);
    return nullptr;
}

const char* CudaQueue::launch(const Launcher& launcher, const Problem& problem) {
    const Kernel& kernel = *launcher.kernel;
    const Queuing queuing(*this);
    const ProfilerRange range(kernel.name);
    // A plan keeps its bits, and so its pieces, whatever that costs a graph.
    if (launcher.pieces > 1 && launcher.keeper != Keeper::kPlan &&
        should_not_split(kernel, problem, launcher.pieces))
        return kernel.implementation->launch(problem, 1, *this);
    if (const auto bytes = static_cast<size_t>(panel_bytes(kernel, problem));
        bytes > 0 && launcher.keeper != Keeper::kPlan && would_allocate_in_graph(bytes))
        return "under capture it needs a plan or a workspace";
    return launcher.launch(problem, *this);
}

// Under capture, scratch that is not lent becomes allocation nodes, and a graph with those can be neither
// cloned nor instantiated twice.
bool CudaQueue::would_allocate_in_graph(size_t scratch_bytes) {
    if (const std::lock_guard lock(workspace_mutex_); scratch_bytes <= workspace_bytes_) return false;
    return is_capturing();
}

// Avoiding that is worth some time, but not any amount.
bool CudaQueue::should_not_split(const Kernel& kernel, const Problem& problem, int32_t pieces) {
    constexpr double kMostSecondsLost = 1e-3;
    if (problem.split_k != 0 || !kernel.implementation->splits_into_scratch()) return false;
    const size_t bytes = pieces * problem.batch_count() * problem.m * problem.n * size_of(problem.sum_type());
    if (!would_allocate_in_graph(bytes)) return false;
    Problem whole = problem;
    whole.split_k = 1;
    const DeviceProperties& device = gpu_.properties;
    return kernel.accepts(whole, device) &&
           kernel.implementation->estimate(whole, device).seconds <=
               kernel.implementation->estimate(problem, device).seconds + kMostSecondsLost;
}

void CudaQueue::synchronize() {
    wait_for_stream();
    gpu_.releases.resume(Releases::Waiting::kNo);
}

void CudaQueue::wait_for_stream() {
    const Gpu::Scope scope(gpu_);
    if (is_capturing())
        fail(BMM_ERROR_UNSUPPORTED, "stream is being captured, and waiting for it would break the capture");
    const Gpu::BesideCapture beside_capture;
    const uint64_t length = trail_->length();
    check(cudaStreamSynchronize(stream_), "cudaStreamSynchronize");
    if (stream_ != cudaStreamPerThread) trail_->finish_up_to(length);  // that one shares its trail
}

void CudaQueue::wait(Marker& marker) {
    const auto* const event = dynamic_cast<CudaMarker*>(&marker);
    if (event == nullptr) return marker.synchronize();
    const Gpu::Scope scope(gpu_);
    check(cudaStreamWaitEvent(stream_, event->event(), 0), "cudaStreamWaitEvent");
}

void CudaQueue::notify(DoneCallback done, void* user) {
    const Gpu::Scope scope(gpu_);
    Notifier::Request request{nullptr, done, user, {}};
    try {
        if (is_capturing())
            fail(BMM_ERROR_UNSUPPORTED,
                 "stream is being captured, but a notification cannot be part of a CUDA graph");
        request.marker = std::make_unique<CudaMarker>(gpu_, cudaEventBlockingSync | cudaEventDisableTiming);
        request.marker->record(*this);
    } catch (const Error& error) {
        // After a device fault every CUDA call fails, and that is what the callback is there to hear. After
        // any other failure the work goes on, and the callback must not be told that it is over.
        if (error.status() != BMM_ERROR_DEVICE || !has_faulted(stream_)) throw;
        request.earlier_fault = error.what();
    }
    notifier_->add(std::move(request));
}

void CudaQueue::set_workspace(void* data, size_t bytes) {
    const std::lock_guard lock(workspace_mutex_);
    workspace_ = data;
    // That handle means another stream on each thread, so nothing would order their use of one workspace.
    workspace_bytes_ = stream_ == cudaStreamPerThread ? 0 : bytes;
}

bool CudaQueue::is_capturing() {
    if (stream_ == nullptr || stream_ == cudaStreamLegacy) return false;
    const Gpu::Scope scope(gpu_);
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    check(cudaStreamIsCapturing(stream_, &status), "cudaStreamIsCapturing");
    return status != cudaStreamCaptureStatusNone;
}

void CudaQueue::check_reachable(const void* pointer, const char* name) {
    gpu_.check_reachable(pointer, name, [&] { return is_capturing(); });
}

KeptScratch::KeptScratch(CudaQueue& queue, size_t bytes, bool is_capturing) {
    if (bytes == 0) return;
    if (is_capturing || queue.stream_ == cudaStreamPerThread) {  // which is another stream on each thread
        data_ = passing_.emplace(queue, bytes).data();
        return;
    }
    lock_ = std::unique_lock(queue.workspace_mutex_);
    if (bytes <= queue.workspace_bytes_) {
        data_ = queue.workspace_;
        return;
    }
    if (bytes > queue.kept_scratch_bytes_) {
        const Gpu::BesideCapture beside_capture;
        void* larger = nullptr;
        check(cudaMallocFromPoolAsync(&larger, bytes, queue.gpu_.scratch_pool, queue.stream_),
              "cudaMallocFromPoolAsync");
        queue.release_kept_scratch();
        queue.kept_scratch_ = larger;
        queue.kept_scratch_bytes_ = bytes;
    }
    data_ = queue.kept_scratch_;
}

CudaMarker::CudaMarker(Gpu& gpu, unsigned flags) : gpu_(gpu) {
    const Gpu::Scope scope(gpu_);
    check(cudaEventCreateWithFlags(&event_, flags), "cudaEventCreateWithFlags");
}

CudaMarker::~CudaMarker() {
    gpu_.clean_up([&] { return cudaEventDestroy(event_); });
}

void CudaMarker::record(Queue& queue) {
    const Gpu::Scope scope(gpu_);
    check(cudaEventRecord(event_, static_cast<CudaQueue&>(queue).stream()), "cudaEventRecord");
}

void CudaMarker::synchronize() {
    const Gpu::Scope scope(gpu_);
    const Gpu::BesideCapture beside_capture;
    check(cudaEventSynchronize(event_), "cudaEventSynchronize");
}

bool CudaMarker::is_complete() {
    const Gpu::Scope scope(gpu_);
    const Gpu::BesideCapture beside_capture;
    const cudaError_t result = cudaEventQuery(event_);
    if (result != cudaErrorNotReady) check(result, "cudaEventQuery");
    return result == cudaSuccess;
}

double CudaMarker::seconds_since(Marker& start) {
    const Gpu::Scope scope(gpu_);
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, static_cast<CudaMarker&>(start).event_, event_),
          "cudaEventElapsedTime");
    return milliseconds / 1000.0;
}

}  // namespace bmm::cuda
