// Allocation, pools, copies and fills.
#include <cstring>

#include "machine/memory.hpp"
#include "runtime/streams.hpp"

using namespace sim;

// Nothing is cached in a pool, so it has only a device.
struct CUmemPoolHandle_st {
    int device;
};

namespace {

uint64_t address_of(const void* pointer) {
    return reinterpret_cast<uint64_t>(pointer);
}

double transfer_ms(size_t bytes) {
    const Gpu& gpu = settings().gpu;
    return 0.002 + static_cast<double>(bytes) / (gpu.memory_clock_khz * (gpu.bus_bits / 4.0));
}

size_t free_bytes() {
    return settings().gpu.memory_bytes() - std::min(memory().live_bytes(), settings().gpu.memory_bytes());
}

Allocation& reserve(void** pointer, MemoryKind kind, int device, size_t bytes) {
    require(bytes <= std::min(free_bytes(), Memory::kLargest), cudaErrorMemoryAllocation);
    Allocation& allocation = memory().reserve(kind, device, bytes);
    *pointer = reinterpret_cast<void*>(allocation.address);
    ++runtime().usage.allocations;
    return allocation;
}

cudaError_t allocate(const char* name, void** pointer, MemoryKind kind, size_t bytes) {
    return api(name, kOrdinary, [&] {
        forbid_during_capture();
        if (bytes == 0) {
            *pointer = nullptr;
        } else if (Allocation& allocation = reserve(pointer, kind, current_device(), bytes);
                   allocation.host == nullptr) {
            memory().commit(allocation);
        }
    });
}

Allocation& allocation_at(const char* name, const void* pointer, bool pinned) {
    Allocation* allocation = memory().find(address_of(pointer));
    const bool valid = allocation != nullptr && allocation->address == address_of(pointer) &&
                       !allocation->freed && (allocation->kind == MemoryKind::kPinned) == pinned;
    require(valid, cudaErrorInvalidValue, name, "the pointer is not a live allocation of this kind");
    return *allocation;
}

// The manual says only that these may wait for the device, so they do not.
cudaError_t release(const char* name, void* pointer, bool pinned) {
    return api(name, kReleases, [&] {
        if (pointer == nullptr) return;
        forbid_during_capture();
        memory().release(allocation_at(name, pointer, pinned).address);
    });
}

// A graph's allocation keeps its address for as long as a node refers to it.
struct GraphMemory {
    uint64_t address;

    ~GraphMemory() {
        const Allocation* allocation = memory().find(address);
        if (allocation != nullptr && allocation->host == nullptr) memory().release(address);
    }
};

void allocate_in_order(void** pointer, size_t bytes, int device, Stream& stream) {
    *pointer = nullptr;
    if (bytes == 0) return;
    Allocation& allocation = reserve(pointer, MemoryKind::kDevice, device, bytes);
    allocation.in_graph = stream.capture != nullptr;
    std::shared_ptr<GraphMemory> owner;
    if (stream.capture) {
        stream.capture->graph.owns_memory = true;
        owner = std::make_shared<GraphMemory>(allocation.address);
    }
    const auto commit = [address = allocation.address, owner] {
        if (Allocation* found = memory().find(address)) memory().commit(*found);
        return 0.0;
    };
    enqueue(stream, {commit, Work::kBookkeeping});
}

enum class Side : uint8_t { kPageable, kHostVisible, kDevice };

// As on hardware, a range that leaves its allocation is refused at the call.
Side classify(const char* name, const void* pointer, size_t bytes) {
    const Allocation* allocation = memory().find(address_of(pointer));
    if (allocation == nullptr && pointer != nullptr && !Memory::is_device_address(address_of(pointer)))
        return Side::kPageable;
    require(allocation != nullptr && allocation->holds(address_of(pointer), bytes), cudaErrorInvalidValue,
            name, "the bytes do not lie within one live allocation");
    return allocation->kind == MemoryKind::kPinned || allocation->kind == MemoryKind::kManaged
               ? Side::kHostVisible
               : Side::kDevice;
}

void* host_view(const void* pointer, size_t bytes, Side side) {
    if (side == Side::kPageable) return const_cast<void*>(pointer);
    return memory().reach(address_of(pointer), bytes, Memory::kAnyDevice, kAnyLane);
}

// The host waits only where the manual says that it must. In particular, a copy from pageable memory returns
// once the bytes are staged, before the device has them.
void copy(const char* name, void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
          cudaStream_t handle, bool asynchronous) {
    require(kind >= cudaMemcpyHostToHost && kind <= cudaMemcpyDefault, cudaErrorInvalidMemcpyDirection);
    Stream& stream = use_stream(handle);
    if (bytes == 0) return;
    const Side target = classify(name, to, bytes), source = classify(name, from, bytes);
    const auto agrees = [](Side side, bool on_device) {
        return side != (on_device ? Side::kPageable : Side::kDevice);
    };
    require(kind == cudaMemcpyDefault || (agrees(target, (kind & 1) != 0) && agrees(source, (kind & 2) != 0)),
            cudaErrorInvalidValue, name, "the direction does not match the pointers");
    if (!asynchronous) forbid_during_capture();

    std::shared_ptr<std::string> staged;
    if (source == Side::kPageable && !stream.capture) {
        if (!asynchronous && target == Side::kDevice) synchronise(end_of(stream));
        staged = std::make_shared<std::string>(static_cast<const char*>(from), bytes);
    }
    const auto run = [=] {
        std::memmove(host_view(to, bytes, target), staged ? staged->data() : host_view(from, bytes, source),
                     bytes);
        return transfer_ms(bytes);
    };
    enqueue(stream, {run, Work::kDevice, name});
    const bool touches_host = target != Side::kDevice || source == Side::kHostVisible;
    if (!stream.capture && (asynchronous ? target == Side::kPageable : touches_host))
        synchronise(stream.tail());
}

void fill(const char* name, void* to, int value, size_t bytes, cudaStream_t handle, bool asynchronous) {
    Stream& stream = use_stream(handle);
    if (bytes == 0) return;
    const Side side = classify(name, to, bytes);
    require(side != Side::kPageable, cudaErrorInvalidValue, name, "the memory is pageable");
    const auto run = [=] {
        std::memset(host_view(to, bytes, side), value, bytes);
        return transfer_ms(bytes);
    };
    enqueue(stream, {run, Work::kDevice, name});
    if (!asynchronous && side == Side::kHostVisible) synchronise(stream.tail());
}

std::set<cudaMemPool_t>& live_pools() {
    static auto& pools = *new std::set<cudaMemPool_t>;
    return pools;
}

}  // namespace

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
    return allocate(__func__, pointer, MemoryKind::kDevice, bytes);
}

cudaError_t cudaMallocHost(void** pointer, size_t bytes) {
    return allocate(__func__, pointer, MemoryKind::kPinned, bytes);
}

cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned) {
    return allocate(__func__, pointer, MemoryKind::kPinned, bytes);
}

cudaError_t cudaMallocManaged(void** pointer, size_t bytes, unsigned) {
    return allocate(__func__, pointer, MemoryKind::kManaged, bytes);
}

cudaError_t cudaFree(void* pointer) {
    return release(__func__, pointer, false);
}

cudaError_t cudaFreeHost(void* pointer) {
    return release(__func__, pointer, true);
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
    return api(__func__, kOrdinary, [&] {
        *free = free_bytes();
        *total = settings().gpu.memory_bytes();
    });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
    return api(__func__, kQuery, [&] {
        *attributes = {};
        attributes->device = cudaInvalidDeviceId;
        attributes->hostPointer = const_cast<void*>(pointer);
        const Allocation* allocation = memory().find(address_of(pointer));
        // A graph's memory has no more than an address until the graph runs.
        if (allocation == nullptr || (allocation->in_graph && allocation->host == nullptr)) return;
        constexpr cudaMemoryType kTypes[] = {cudaMemoryTypeDevice, cudaMemoryTypeHost, cudaMemoryTypeManaged,
                                             cudaMemoryTypeDevice};
        attributes->type = kTypes[static_cast<int>(allocation->kind)];
        attributes->device = allocation->device;
        attributes->devicePointer = attributes->hostPointer;
        if (attributes->type == cudaMemoryTypeDevice) attributes->hostPointer = nullptr;
    });
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
    return api(__func__, kOrdinary, [&] {
        forbid_during_capture();
        require(properties->allocType == cudaMemAllocationTypePinned &&
                properties->location.type == cudaMemLocationTypeDevice);
        require_device(properties->location.id);
        *pool = *live_pools().insert(new CUmemPoolHandle_st{properties->location.id}).first;
        ++runtime().usage.live_pools;
    });
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
    return api(__func__, kQuery | kReleases, [&] {
        require(live_pools().erase(pool) == 1);
        delete pool;
        --runtime().usage.live_pools;
    });
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr, void* value) {
    return api(__func__, kOrdinary, [&] { require(live_pools().contains(pool) && value != nullptr); });
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t) {
    return api(__func__, kReleases, [&] { require(live_pools().contains(pool)); });
}

cudaError_t cudaMallocAsync(void** pointer, size_t bytes, cudaStream_t handle) {
    return api(__func__, kOrdinary, [&] {
        Stream& stream = use_stream(handle);
        allocate_in_order(pointer, bytes, stream.device, stream);
    });
}

cudaError_t cudaMallocFromPoolAsync(void** pointer, size_t bytes, cudaMemPool_t pool, cudaStream_t stream) {
    return api(__func__, kOrdinary, [&] {
        require(live_pools().contains(pool));
        allocate_in_order(pointer, bytes, pool->device, use_stream(stream));
    });
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t handle) {
    return api(__func__, kReleases, [&] {
        Stream& stream = use_stream(handle);
        if (pointer == nullptr) return;
        Allocation& allocation = allocation_at("cudaFreeAsync", pointer, false);
        require(!stream.capture || allocation.in_graph, cudaErrorInvalidValue, "cudaFreeAsync",
                "under capture, only memory allocated under capture can be freed");
        allocation.freed = !allocation.in_graph || stream.capture;
        const auto run = [address = allocation.address] {
            Allocation* found = memory().find(address);
            if (found == nullptr) return 0.0;
            if (found->host == nullptr)
                fail(FaultCode::kIllegalAddress, kAnyLane, "a free is not ordered after its allocation");
            found->in_graph ? memory().decommit(*found) : memory().release(address);
            return 0.0;
        };
        enqueue(stream, {run, Work::kBookkeeping, "cudaFreeAsync"});
    });
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
    return api(__func__, kOrdinary, [&] { copy("cudaMemcpy", to, from, bytes, kind, nullptr, false); });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
    return api(__func__, kOrdinary, [&] { copy("cudaMemcpyAsync", to, from, bytes, kind, stream, true); });
}

cudaError_t cudaMemset(void* to, int value, size_t bytes) {
    return api(__func__, kOrdinary, [&] { fill("cudaMemset", to, value, bytes, nullptr, false); });
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
    return api(__func__, kOrdinary, [&] { fill("cudaMemsetAsync", to, value, bytes, stream, true); });
}
